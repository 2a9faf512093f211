"""The classical principal curve: project the rows, smooth each column against position, repeat."""

import math
from dataclasses import dataclass

import numpy as np

from subcurve.arrays import Array, far_fence, squared_norms
from subcurve.fitting.em import smoothed
from subcurve.fitting.sample import Sample
from subcurve.skeleton.skeleton import Skeleton, occupied_span

TOLERANCE = 2e-3  # change in mean squared distance, as a share of it
_FEW_DIMS = 12


@dataclass(frozen=True)
class PrincipalFit:
    """`curve` smooths the rows at `place`, with `weights` that leave outliers out."""

    curve: Skeleton
    place: Array
    weights: Array
    n_iter: int = 0
    converged: bool = False


def count_vertices(df: float) -> int:
    return 16 * math.ceil(max(min(8 * df, 256), 2 * df, 64) / 16)


def smooth_rows(sample: Sample, place: Array, weights: Array, df: float, closed: bool) -> PrincipalFit:
    return PrincipalFit(smoothed(sample, place, df, closed, count_vertices(df) - (not closed), weights), place, weights)


def iterate(curve: Skeleton, sample: Sample, df: float, max_iter: int) -> PrincipalFit:
    """At least one and at most `max_iter` rounds from `curve`."""
    last, calm_steps, reach = math.inf, 0, None
    n_iter = 0
    while n_iter < max_iter and calm_steps < 2:
        position, distance = _project(curve, sample.points)
        if reach is None:
            reach = outlier_reach(distance, sample.weights, curve.vertices)
        # Weight fades out between one and two times the reach, so that the rounds can settle.
        weights = sample.shares * (2 - np.sqrt(distance / reach)).clip(0.0, 1.0)
        first, end = 0.0, curve.length
        if not curve.closed:
            counted = position[weights > 0]
            first = first if 0 in sample.pins else counted.min()
            end = end if -1 in sample.pins else counted.max()
        fit = smooth_rows(sample, (position - first) / (end - first or 1), weights, df, curve.closed)
        curve, error = fit.curve, float(sample.shares @ np.minimum(distance, 4 * reach))
        # One small change can be the error turning round, so wait for two.
        calm_steps = calm_steps + 1 if abs(last - error) <= TOLERANCE * (error + 1e-3 * reach) else 0
        last, n_iter = error, n_iter + 1
    return PrincipalFit(curve, fit.place, fit.weights, n_iter, calm_steps == 2)


def _project(curve: Skeleton, points: Array) -> tuple[Array, Array]:
    if points.shape[1] <= _FEW_DIMS:
        return curve.project(points)
    span = occupied_span(curve.vertices)
    inside = points @ span
    position, distance = curve.mapped(span).project(inside)
    return position, distance + np.maximum(squared_norms(points) - squared_norms(inside), 0)


def outlier_reach(distance: Array, weights: Array, vertices: Array) -> float:
    """The squared distance past which a row no longer looks like noise round the curve.

    The floor keeps the rows of a noise-free corner, which the smoother cuts, from being dropped.
    """
    offsets = (vertices - vertices.sum(axis=0) / len(vertices)).ravel()
    return max(far_fence(distance, weights), 0.15**2 * float(offsets @ offsets) / len(vertices), 1e-300)
