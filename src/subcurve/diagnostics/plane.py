"""The plane in which a fitted curve or tree shows best."""

import numpy as np

from subcurve.arrays import Array, orthonormal, squared_norms
from subcurve.model import CurveModel

_TILTS = 100
_NEAR = 0.003  # of the mean squared distance between points; closer ones count as touching


def curve_plane(curve: CurveModel) -> tuple[Array, Array]:
    """The curve's two leading principal axes, as `projection` (columns, 2) and `loadings` (2, columns) in its scaler.

    A straight line is paired with the widest direction across it, or with zeros if there is none. A tree's
    plane is then tilted, since its principal axes often lay one branch on top of another.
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
    if curve.curve.graph.n_tips > 2 and len(loadings) > 2:
        turn = _spread_out(points, turn)
    turn = turn * np.where((points[len(points) // 2] - points[0]) @ turn < 0, -1, 1)
    return projection @ turn, turn.T @ loadings


def _spread_out(points: Array, plane: Array) -> Array:
    """Tilt the plane as if the points repelled each other in it, like charges."""
    first, second = np.triu_indices(len(points), 1)
    steps = points[first] - points[second]
    near = _NEAR * np.mean(squared_norms(steps))
    plane = orthonormal(plane + 0.05 * np.sin(np.arange(plane.size) ** 2).reshape(plane.shape))  # off any saddle
    for _ in range(_TILTS):
        seen = steps @ plane
        closeness = (squared_norms(seen) + near)[:, None] ** -0.5
        plane = orthonormal(plane + 0.5 * steps.T @ (seen * closeness**3) / closeness.sum())
    return plane @ np.linalg.eigh(np.cov((points @ plane).T))[1][:, ::-1]
