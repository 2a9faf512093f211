"""The time, or other outside value, that goes with each position."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression

from subcurve.arrays import Array
from subcurve.ranks import unit_ranks
from subcurve.skeleton.graph import chain
from subcurve.skeleton.smoothing import LINE_DF, on_chain, share_rows, smooth

TIME_KINDS = ("number", "date", "duration")
_N_VERTICES = 48
_MOST_DF = 8
_ROWS_PER_DF = 12


@dataclass(frozen=True)
class Clock:
    """`times` are those at the midpoints of the mixture's edges, which stay put when a fit is oriented.

    `kind` is what the user gave. Dates are held as seconds since 1970, and durations as seconds.
    """

    times: Array
    period: float | None
    kind: str = "number"

    def read(self, position: Array, at: Array, length: float) -> Array:
        """`at` are the positions of those midpoints, and `length` is that of a loop."""
        order = np.argsort(at)
        if self.period is None:
            return np.interp(position, at[order], self.times[order])
        order = np.r_[order[-1], order, order[0]]
        at = at[order] + np.r_[-length, np.zeros(len(at)), length]
        return np.interp(position, at, np.unwrap(self.times[order], period=self.period)) % self.period


def fit_clock(position: Array, times: Array, at: Array, period: float | None) -> Clock:
    """A smooth of `times` against `position`, which runs the same way, and never falls. NaN is skipped."""
    known = np.isfinite(times) & np.isfinite(position)
    position, times, closed = position[known], times[known], period is not None
    ranks, graph = unit_ranks(position), chain(_N_VERTICES, closed)
    wanted = np.interp(at, np.sort(position), np.sort(ranks))
    # A few separate times say nothing about the pace between them.
    df = float(np.clip(min(len(np.unique(times)) - 1, len(times) / _ROWS_PER_DF), LINE_DF, _MOST_DF))
    if period is not None:  # Smooth the departure from an even pace, which has no jump in it.
        turn = np.exp(2j * np.pi * (times / period - ranks))
        times = (np.angle(turn.sum()) + np.angle(turn * turn.sum().conj())) * period / (2 * np.pi)
    values = smooth(graph, share_rows(graph, on_chain(graph, ranks), np.ones(len(ranks)), times[:, None]), df)[:, 0]
    grid = np.linspace(0, 1, _N_VERTICES + closed)
    values = values if period is None else np.append(values, values[0]) + period * grid
    return Clock(np.interp(wanted, grid, isotonic_regression(values).x), period)
