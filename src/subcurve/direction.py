"""Set a fitted curve's direction, and a loop's origin, from what the user knows about some rows."""

from typing import Any

import numpy as np
from scipy.stats import rankdata

from subcurve.arrays import Array
from subcurve.model import CurveModel


def oriented(model: CurveModel, position: Array, by: Array | None, start: Any) -> CurveModel:
    """`by` should rise along the result, and the rows `start` should be at its start."""
    known = None if by is None else np.isfinite(by)
    if by is not None and len(np.unique(by[known])) < 2:
        raise ValueError("by needs at least 2 different finite values to give a direction.")
    first = None if start is None else _pick(position, start)
    if not model.curve.closed:
        if by is not None and first is not None:
            raise ValueError("Either by or start fixes the direction of an open curve. Give one of them.")
        if by is not None:
            forward = np.cov(rankdata(position[known]), rankdata(by[known]))[0, 1] >= 0
        else:
            forward = first is not None and np.median(first) <= model.length / 2
        return model if forward else model.reversed()

    origin, forward = 0.0, True
    if by is not None:
        origin, forward = _match_cycle(position[known], by[known])
    if first is not None:
        origin = np.angle(np.exp(2j * np.pi * first / model.length).sum()) / (2 * np.pi) * model.length
    # Start a hair early, or rounding could put the first row at the very end.
    model = model.starting_at(origin - (1 if forward else -1) * 1e-9 * model.length)
    return model if forward else model.reversed()


def _pick(position: Array, start: Any) -> Array:
    try:
        picked = np.atleast_1d(position[np.asarray(start)])
    except IndexError as error:
        raise ValueError(f"start must be a row number, row numbers or a boolean mask for X ({error}).") from None
    if not picked.size:
        raise ValueError("start selects no rows of X.")
    return picked


def _match_cycle(position: Array, by: Array) -> tuple[float, bool]:
    """The position at which `by` starts again, and whether it rises with position."""
    ours, theirs = (2 * np.pi * (rankdata(values) - 0.5) / len(values) for values in (position, by))
    along, against = np.exp(1j * (ours - theirs)).mean(), np.exp(1j * (ours + theirs)).mean()
    forward = bool(abs(along) >= abs(against) - 1e-12)
    rank = np.angle(along if forward else against) / (2 * np.pi) % 1 * len(position)
    return float(np.sort(position)[(int(rank + 0.5) - (not forward)) % len(position)]), forward
