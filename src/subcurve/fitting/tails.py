"""Continue a curve along a thin trail of rows that a sample, or the smoother, passed over."""

import numpy as np

from subcurve.arrays import Array, squared_norms
from subcurve.geometry.polyline import Polyline

_LEAST_ROWS = 3  # to support one step
_LEAST_STEPS = 3  # to be a tail, and not the noise at the end of the curve
_CONTRAST = 3  # rows on the trail for each one beside it


def follow_tail(curve: Polyline, metric: Array, strays: Array, radius: float) -> Polyline:
    """Extend the end of `curve` through `strays`, for as long as they form a trail of that radius."""
    white = strays @ metric.T
    tip = curve.vertices[-1] @ metric.T
    heading = tip - curve.vertices[-2] @ metric.T
    steps = []
    while True:
        offsets = white - tip
        distance = squared_norms(offsets)
        near = (distance < (3 * radius) ** 2) & (offsets @ heading > 0)
        if near.sum() < _LEAST_ROWS:
            break
        heading = offsets[near].mean(axis=0)
        along = offsets @ heading / np.linalg.norm(heading)
        aside = np.sqrt(np.maximum(distance - along**2, 0))
        ahead = (along > 0) & (along < 3 * radius)
        on_trail, beside = (
            ahead & (aside < 1.5 * radius),
            ahead & (aside >= 1.5 * radius) & (aside < 3 * radius),
        )
        if on_trail.sum() < max(_LEAST_ROWS, _CONTRAST * beside.sum()):
            break
        steps.append(strays[on_trail].mean(axis=0))
        tip, heading = steps[-1] @ metric.T, steps[-1] @ metric.T - tip
        strays, white = strays[~on_trail], white[~on_trail]
    return Polyline(np.vstack([curve.vertices, *steps]), False) if len(steps) >= _LEAST_STEPS else curve
