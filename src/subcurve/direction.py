"""Set a fitted curve's direction, and a loop's origin, from what the user knows about some rows."""

import numpy as np

from subcurve.arrays import Array
from subcurve.model import CurveModel
from subcurve.ranks import match, unit_ranks


def oriented(model: CurveModel, position: Array, by: Array | None, start: Array | None) -> CurveModel:
    """`by` should rise along the result, and the rows numbered `start` should be at its start."""
    known = None if by is None else np.isfinite(by)
    first = None if start is None else position[start]
    if not model.curve.closed:
        if by is not None:
            forward = match(unit_ranks(position[known]), unit_ranks(by[known]), False)[1] > 0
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


def _match_cycle(position: Array, by: Array) -> tuple[float, bool]:
    """The position at which `by` starts again, and whether it rises with position."""
    _, sign, shift = match(unit_ranks(by), unit_ranks(position), True)
    rank, forward = shift % 1 * len(position), sign > 0
    return float(np.sort(position)[(int(rank + 0.5) - (not forward)) % len(position)]), forward
