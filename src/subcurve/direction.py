"""Set a curve's direction, a loop's origin or a tree's root from what the user knows about some rows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from subcurve.arrays import Array
from subcurve.known.clock import fit_clock
from subcurve.lineages import rooted
from subcurve.model import CurveModel
from subcurve.ranks import agreement, match, unit_ranks
from subcurve.result import Result
from subcurve.skeleton.skeleton import Location

POOR_AGREEMENT = 0.3
_MIDDLE = 0.15  # the share of other rows that may lie before the start rows
_CLOCK_ROWS = 20_000


def oriented(
    result: Result, where: Location, by: Array | None, start: Array | None, branching: bool, period: float | None = None
) -> Result:
    """`by` should rise with position, and the rows numbered `start` should be at its start."""
    placed, old = np.isfinite(where.share), result.model
    if by is not None:
        by = np.where(placed & np.isfinite(by), by, np.nan)
        if len(np.unique(by[np.isfinite(by)])) < 2:
            raise ValueError("by needs at least 2 different finite values to give a direction.")
    if start is not None and not len(start := start[placed[start]]):
        raise ValueError("The rows of start have no cells. Choose others.")
    where, findings = Location(where.edge, np.nan_to_num(where.share)), {}
    if branching:  # Times that went with distance from another root no longer do.
        model = replace(rooted(old, where, by, start), clock=None)
    else:
        position = old.curve.position(where) * old.unit
        model = _directed(old, position, by, start)
        if start is not None and not old.curve.closed:
            inside = min(
                np.mean(position[placed] < np.median(position[start])),
                np.mean(position[placed] > np.median(position[start])),
            )
            if inside > len(start) / placed.sum() + _MIDDLE:
                along = float(np.median(position[start]) / old.length)
                findings["root_share"] = min(along, 1 - along)
    if by is not None:
        rows = np.flatnonzero(np.isfinite(by))
        rows = rows[:: -(-len(rows) // _CLOCK_ROWS)]
        position = model.locate(old.curve.point(Location(where.edge[rows], where.share[rows])))[0] * model.unit
        findings["orient_agreement"] = agreement(position, by[rows], model.curve.closed)
        model = replace(model, clock=fit_clock(position, by[rows], model.midpoint_positions, period))
    return replace(result, model=model, orientation=findings)


def orientation_warnings(findings: dict[str, float]) -> Iterator[str]:
    if "root_share" in findings:
        yield (
            f"The start rows lie {findings['root_share']:.0%} of the way along the curve, not at an end. Positions "
            "run from the nearer end; a tree gives the distance from those rows."
        )
    if findings.get("orient_agreement", 1) < POOR_AGREEMENT:
        yield (
            f"The values hardly follow position (rank correlation {findings['orient_agreement']:.2f}), so the "
            "direction means little. Given to the fit as time, they can shape it."
        )


def _directed(model: CurveModel, position: Array, by: Array | None, start: Array | None) -> CurveModel:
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
