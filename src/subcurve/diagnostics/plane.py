"""The plane in which a fitted curve shows best."""

import numpy as np

from subcurve.arrays import Array, orthonormal
from subcurve.model import CurveModel


def curve_plane(curve: CurveModel) -> tuple[Array, Array]:
    """The curve's two leading principal axes, as `projection` (columns, 2) and `loadings` (2, columns) in its scaler.

    A straight line is paired with the widest direction across it, or with zeros if there is none.
    """
    projection, loadings = curve.projection, curve.loadings
    if len(loadings) == 1:
        across = curve.background.axes[:, :2] - loadings.T @ (loadings @ curve.background.axes[:, :2])
        across = across[:, [np.linalg.norm(across, axis=0).argmax()]]
        across = orthonormal(across) * (np.linalg.norm(across) > 1e-6)
        return np.hstack([projection, across]), np.vstack([loadings, across.T])
    points = curve.curve.resampled(100).vertices
    # The rows' own spread settles the directions in which the curve has no extent.
    spread = np.cov(points.T) + 1e-6 * projection.T @ curve.background.times(projection)
    turn = np.linalg.eigh(spread)[1][:, :-3:-1]
    turn = turn * np.where((points[len(points) // 2] - points[0]) @ turn < 0, -1, 1)
    return projection @ turn, turn.T @ loadings
