"""Continue a curve along a thin trail of rows that a sample, or the smoother, passed over."""

import numpy as np

from subcurve.arrays import Array, squared_norms
from subcurve.skeleton.skeleton import Skeleton, through

_LEAST_ROWS = 3  # to support one step
_LEAST_STEPS = 2  # to be a tail, and not the noise at the end of the curve
_CLEARANCE = 1.5  # radii from the curve that a tail must reach; the edge of the noise lies just past one
_ANCHORS = 6
_CONTRAST = 3  # rows on the trail for each one beside it


def follow_tail(curve: Skeleton, metric: Array, body: Array, strays: Array, radius: float) -> Skeleton:
    """Extend the end of `curve` through `strays`, for as long as they form a trail of that radius.

    `body` is a sample of the rows that the curve already fits, which guides the first steps.
    """
    points = np.vstack([body, strays])
    white = curve.mapped(metric.T)
    best, most = curve, 0
    # The curve may have run straight on where the trail turns off, so also try from before its end.
    for back in range(_ANCHORS):
        last = int(np.searchsorted(white.arc, white.length - back * radius, side="right")) - 1
        if last < len(white.arc) // 2:
            break
        tip = white.vertices[last]
        steps = _walk(tip, tip - white.vertices[last - 1], points @ metric.T, radius)
        is_new = [np.median(rows) >= len(body) for rows in steps]
        if sum(is_new) < _LEAST_STEPS:
            continue
        # Stop where the trail meets the body again, or the curve would run along itself.
        first_new = is_new.index(True)
        steps = steps[: [*is_new, False].index(False, first_new)]
        trail = np.array([points[rows].mean(axis=0) for rows in steps])
        followed = sum(map(len, steps[first_new:]))
        if followed > most and white.project(trail @ metric.T)[1].max() > (_CLEARANCE * radius) ** 2:
            best, most = through(np.vstack([curve.vertices[: last + 1], trail])), followed
    return best


def _walk(tip: Array, heading: Array, points: Array, radius: float) -> list[Array]:
    """The rows of each step along the trail."""
    steps: list[Array] = []
    unused = np.arange(len(points))
    while True:
        offsets = points[unused] - tip
        distance = squared_norms(offsets)
        near = (distance < (2 * radius) ** 2) & (offsets @ heading > 0)
        if near.sum() < _LEAST_ROWS:
            return steps
        heading = offsets[near].mean(axis=0)
        along = offsets @ heading / np.linalg.norm(heading)
        aside = np.sqrt(np.maximum(distance - along**2, 0))
        ahead = (along > 0) & (along < 2 * radius) & (aside < 2 * radius)
        on_trail = ahead & (aside < radius)
        if on_trail.sum() < max(_LEAST_ROWS, _CONTRAST * np.sum(ahead & ~on_trail)):
            return steps
        steps.append(unused[on_trail])
        heading, unused = offsets[on_trail].mean(axis=0), unused[~on_trail]
        tip = tip + heading
