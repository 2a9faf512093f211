"""The smoother: a penalised spline on an even grid, solved from sums at the grid's nodes.

It minimises sum(weight * (mean - f)^2) + penalty * sum(second difference of f)^2, which tends to the
cubic smoothing spline as the grid gets finer. The system is banded, so a solve and its trace are
linear in the number of nodes.
"""

import math
from functools import cache

import numpy as np

from subcurve.arrays import Array
from subcurve.compiled import kernel

LINE_DF = 2.0


def smooth(weight: Array, sums: Array, df: float, closed: bool) -> Array:
    """Smooth values at each node, from the weight (nodes,) and weighted sums (nodes, columns) there.

    `df` is the trace of the smoother. Where too few nodes are occupied to reach it, the result
    interpolates them.
    """
    if df <= LINE_DF and not closed:
        grid = np.arange(len(weight)) - weight @ np.arange(len(weight)) / weight.sum()
        slope = grid @ sums / max(weight @ grid**2, 1e-12 * weight.sum())
        return sums.sum(axis=0) / weight.sum() + np.outer(grid, slope)
    order, bands = _penalty_bands(len(weight), closed)
    return _solve_for_df(weight, sums, order, bands, float(df), 1.0 if closed else LINE_DF)


def node_sums(place: Array, weights: Array, values: Array, n_nodes: int, closed: bool) -> tuple[Array, Array]:
    """Share each row between the two nodes beside its `place`, which runs from 0 to 1."""
    weight, sums = np.zeros(n_nodes), np.zeros((n_nodes, values.shape[1]))
    _share_between_nodes(place, weights, np.ascontiguousarray(values), closed, weight, sums)
    return weight, sums


def smoother_weights(place: Array, weights: Array, n_nodes: int, df: float, closed: bool) -> Array:
    """The (rows, nodes) matrix W for which W.T @ values is the smooth of any columns at the nodes."""
    rows = np.arange(len(place))
    shared = np.zeros((len(place), n_nodes + 1))
    along = np.clip(place, 0, 1) * (n_nodes - (not closed))
    left = np.minimum(along.astype(int), n_nodes - 1)
    shared[rows, left], shared[rows, left + 1] = 1 - (along - left), along - left
    shared[:, 0] += shared[:, -1]
    shared = shared[:, :-1] * weights[:, None]
    return shared @ smooth(shared.sum(axis=0), np.eye(n_nodes), df, closed).T


@cache
def _penalty_bands(n_nodes: int, closed: bool) -> tuple[Array, Array]:
    """An order of the nodes in which the penalty is banded, and its diagonals in that order."""
    identity, order = np.eye(n_nodes), np.arange(n_nodes)
    if closed:
        differences = np.diff(np.vstack([identity, identity[:2]]), 2, axis=0)
        order = np.column_stack([order, order[::-1]]).ravel()[:n_nodes]  # Down both sides of the loop.
    else:
        differences = np.diff(identity, 2, axis=0)
    penalty = (differences.T @ differences)[np.ix_(order, order)]
    bands = np.zeros((n_nodes, 5 if closed else 3))
    for offset in range(bands.shape[1]):
        bands[: n_nodes - offset, offset] = np.diag(penalty, offset)
    return order, bands


@kernel
def _share_between_nodes(place: Array, weights: Array, values: Array, closed: bool, weight: Array, sums: Array) -> None:
    n_steps = len(weight) if closed else len(weight) - 1
    for row in range(len(place)):
        along = min(max(place[row], 0.0), 1.0) * n_steps
        left = min(int(along), n_steps - 1)
        right = (left + 1) % len(weight)
        to_right = weights[row] * (along - left)
        to_left = weights[row] - to_right
        weight[left] += to_left
        weight[right] += to_right
        for column in range(values.shape[1]):
            sums[left, column] += to_left * values[row, column]
        for column in range(values.shape[1]):
            sums[right, column] += to_right * values[row, column]


@kernel
def _factor(weight: Array, order: Array, bands: Array, penalty: float, factor: Array, inverse: Array) -> float:
    """Write L D L' of the system into `factor` (1/D, then L by columns); return the smoother's trace."""
    n, width = bands.shape
    for i in range(n):
        for a in range(width):
            factor[i, a] = penalty * bands[i, a]
        factor[i, 0] += weight[order[i]]
    for i in range(n):
        pivot = 1.0 / max(factor[i, 0], 1e-14 * penalty)
        factor[i, 0] = pivot
        for a in range(1, width):
            multiplier = factor[i, a] * pivot
            for b in range(a, width):
                factor[i + a, b - a] -= multiplier * factor[i, b]
            factor[i, a] = multiplier
    # Takahashi's recursion gives the inverse within the band, which is all that the trace needs.
    trace = 0.0
    for i in range(n - 1, -1, -1):
        diagonal = factor[i, 0]
        for a in range(1, width):
            entry = 0.0
            for b in range(1, width):
                entry -= factor[i, b] * inverse[i + min(a, b), abs(a - b)]
            inverse[i, a] = entry
            diagonal -= factor[i, a] * entry
        inverse[i, 0] = diagonal
        trace += diagonal * weight[order[i]]
    return trace


@kernel
def _solve_for_df(weight: Array, sums: Array, order: Array, bands: Array, df: float, least_df: float) -> Array:
    n, width = bands.shape
    factor, inverse = np.zeros((n + width, width)), np.zeros((n + width, width))
    typical = 0.0
    for i in range(n):
        typical += weight[i] / n
    # The trace above its least value is close to a power of the penalty, so search on log scales.
    goal = math.log(max(df - least_df, 1e-3))
    level, slope = 4 * math.log(n / (2.83 * (df - 1))), -0.25
    lowest, highest = -14.0, 4 * math.log(n) + 3
    last_level, last_miss = 0.0, 0.0
    for step in range(40):
        trace = _factor(weight, order, bands, typical * math.exp(level), factor, inverse)
        miss = math.log(max(trace - least_df, 1e-9)) - goal
        if step > 0:
            slope = min((miss - last_miss) / (level - last_level), -0.01)
        last_level, last_miss = level, miss
        level = min(max(level + min(max(-miss / slope, -5.0), 5.0), lowest), highest)
        if abs(miss) < 1e-5 or level == last_level:
            break

    n_columns = sums.shape[1]
    solution = np.zeros((n, n_columns))
    for i in range(n):
        for column in range(n_columns):
            value = sums[order[i], column]
            for a in range(1, min(width, i + 1)):
                value -= factor[i - a, a] * solution[order[i - a], column]
            solution[order[i], column] = value
    for i in range(n - 1, -1, -1):
        for column in range(n_columns):
            value = solution[order[i], column] * factor[i, 0]
            for a in range(1, min(width, n - i)):
                value -= factor[i, a] * solution[order[i + a], column]
            solution[order[i], column] = value
    return solution
