"""An interval for each row's position, from its posterior over the nodes of the fitted mixture."""

from typing import Any

import numpy as np

from subcurve.arrays import Array
from subcurve.model import CurveModel

_ROWS_AT_ONCE = 1024


def position_intervals(model: CurveModel, block: Any, level: float) -> Array:
    """Equal-tailed intervals as (rows, 2), widened where needed to hold the row's own position."""
    coordinates, curve = model.coordinates(block), model.curve
    position, at_node = model.locate(coordinates)[0], model.locate(model.mixture.curve.vertices)[0]
    order = np.argsort(at_node)
    at_node = at_node[order]
    # Each node stands for the stretch half way to its neighbours.
    before, after = (at_node[-1] - curve.length, at_node[0] + curve.length) if curve.closed else at_node[[0, -1]]
    edges = np.convolve(np.r_[before, at_node, after], [0.5, 0.5], "valid")
    tails = np.array([(1 - level) / 2, (1 + level) / 2])

    bounds = np.empty((len(position), 2))
    for first in range(0, len(position), _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        below = np.pad(np.cumsum(model.mixture.posterior(coordinates[rows])[order], axis=0), ((1, 0), (0, 0)))
        if curve.closed:  # Cut the loop opposite the row, and count whole turns.
            turns, cut = np.divmod(position[rows] - curve.length / 2 - edges[0], curve.length)
            cut_edge = np.minimum(np.searchsorted(edges, cut + edges[0]), len(edges) - 1)
            more_turns, shares = np.divmod(below[cut_edge, np.arange(len(cut))] + tails[:, None], 1)
            bounds[rows] = (_quantiles(below, edges, shares) + (turns + more_turns) * curve.length).T
        else:
            bounds[rows] = _quantiles(below, edges, np.broadcast_to(tails[:, None], (2, below.shape[1]))).T
    return np.column_stack([np.minimum(bounds[:, 0], position), np.maximum(bounds[:, 1], position)]) * model.unit


def _quantiles(below: Array, edges: Array, shares: Array) -> Array:
    """Invert each column of `below`, a distribution function at `edges`, at that column's `shares`."""
    cell = np.clip((below <= shares[:, None]).sum(axis=1) - 1, 0, len(edges) - 2)
    low, high = (np.take_along_axis(below, cell + step, axis=0) for step in (0, 1))
    return edges[cell] + np.diff(edges)[cell] * np.clip((shares - low) / np.maximum(high - low, 1e-300), 0, 1)
