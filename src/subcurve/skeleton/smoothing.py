"""The smoother: a penalised spline on a graph, solved from sums at its vertices.

It minimises the weighted squared error plus a multiple of `Graph.penalty`. On a path that tends to the cubic
smoothing spline as the edges get shorter. The system is banded, so a solve and its trace are linear in the
number of vertices.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from subcurve.arrays import Array
from subcurve.compiled import kernel
from subcurve.skeleton.graph import Graph
from subcurve.skeleton.skeleton import Location

LINE_DF = 2.0
LEAST_LOOP_DF = 3.0
_PIN_PULL = 1e4  # times the weight of all rows


class Sums(NamedTuple):
    """The normal equations for values at the vertices, when each row lies between the two ends of an edge."""

    weight: Array  # (vertices,) the diagonal
    coupling: Array  # (edges,) the entries between neighbours
    totals: Array  # (vertices, columns)


def smooth(graph: Graph, sums: Sums, df: float, pins: dict[int, Array] | None = None) -> Array:
    """Values at the vertices. `df` is the trace of the smoother; `pins` holds some vertices in place.

    Where too few vertices are occupied to reach that trace, the result interpolates them.
    """
    weight, coupling, totals = sums
    if pins:
        weight, totals, pull = weight.copy(), totals.copy(), _PIN_PULL * weight.sum()
        for vertex, pin in pins.items():
            weight[vertex] += pull
            totals[vertex] += pull * pin
    if df <= LINE_DF and graph.n_tips == 2:
        line = np.column_stack([np.ones(len(weight)), np.linspace(-1, 1, len(weight))])
        linked = (line[:-1].T * coupling) @ line[1:]
        values = line @ np.linalg.lstsq((line.T * weight) @ line + linked + linked.T, line.T @ totals, 1e-14)[0]
    else:
        values = _solve_for_df(weight, coupling, totals, graph.edges, *graph.penalty, float(df), max(graph.n_tips, 1))
    for vertex, pin in (pins or {}).items():
        values[vertex] = pin
    return values


def on_chain(graph: Graph, place: Array) -> Location:
    """Places from 0 to 1 along a path or round a cycle whose edges are of one length."""
    return Location(*_on_chain(np.array(place, float), len(graph.edges)))


def vertex_shares(graph: Graph, where: Location) -> sparse.csr_array:
    """The (rows, vertices) matrix that interpolates values at the vertices."""
    share = np.clip(where.share, 0, 1)
    entries = np.column_stack([1 - share, share]).ravel(), graph.edges[where.edge].ravel()
    return sparse.csr_array((*entries, 2 * np.arange(len(share) + 1)), (len(share), graph.n_vertices))


def share_rows(graph: Graph, where: Location, weights: Array, values: Array) -> Sums:
    """Share each row between the two ends of its edge."""
    weight, totals = np.zeros(graph.n_vertices), np.zeros((graph.n_vertices, values.shape[1]))
    _share_rows(graph.edges, *where, weights, np.ascontiguousarray(values), weight, totals)
    return Sums(weight, np.zeros(len(graph.edges)), totals)


def smoother_matrix(graph: Graph, weight: Array, df: float) -> Array:
    """The matrix that turns totals at the vertices, of rows with this `weight`, into smooth values there."""
    return smooth(graph, Sums(weight, np.zeros(len(graph.edges)), np.eye(graph.n_vertices)), df)


def blur(graph: Graph, values: Array, width: float) -> Array:
    """Values on the edges, spread over about `width` edges to either side. Their sum stays the same."""
    return _diffuse(graph.edges, graph.degree, values, 2 * width * width)


@kernel
def _on_chain(place: Array, n_edges: int) -> tuple[Array, Array]:
    """`place` is overwritten with the shares."""
    edge = np.empty(len(place), np.int64)
    for row in range(len(place)):
        along = min(max(place[row] * n_edges, 0.0), 1.0 * n_edges)
        edge[row] = min(max(int(along), 0), n_edges - 1)
        place[row] = along - edge[row]
    return edge, place


@kernel
def _diffuse(edges: Array, degree: Array, values: Array, n_passes: float) -> Array:
    spread, pooled = np.zeros(len(edges)), np.zeros(len(degree))
    for edge in range(len(edges)):
        spread[edge] = values[edge]
    for done in range(math.ceil(n_passes)):
        rate = min(n_passes - done, 1.0)
        for vertex in range(len(degree)):
            pooled[vertex] = 0.0
        for edge in range(len(edges)):
            for end in range(2):
                pooled[edges[edge, end]] += spread[edge] / degree[edges[edge, end]]
        for edge in range(len(edges)):
            spread[edge] += rate * ((pooled[edges[edge, 0]] + pooled[edges[edge, 1]]) / 2 - spread[edge])
    return spread


@kernel
def _share_rows(
    edges: Array, edge: Array, share: Array, weights: Array, values: Array, weight: Array, totals: Array
) -> None:
    for row in range(len(edge)):
        tail, head = edges[edge[row], 0], edges[edge[row], 1]
        to_head = weights[row] * min(max(share[row], 0.0), 1.0)
        to_tail = weights[row] - to_head
        weight[tail] += to_tail
        weight[head] += to_head
        for column in range(values.shape[1]):
            totals[tail, column] += to_tail * values[row, column]
        for column in range(values.shape[1]):
            totals[head, column] += to_head * values[row, column]


@kernel
def _factor(data: Array, bands: Array, penalty: float, factor: Array, inverse: Array) -> float:
    """Write L D L' of the system into `factor` (1/D, then L by columns); return the smoother's trace."""
    n, width = bands.shape
    for i in range(n):
        for a in range(width):
            factor[i, a] = penalty * bands[i, a] + data[i, a]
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
            trace += 2 * entry * data[i, a]
        inverse[i, 0] = diagonal
        trace += diagonal * data[i, 0]
    return trace


@kernel
def _solve_for_df(
    weight: Array, coupling: Array, totals: Array, edges: Array, rank: Array, bands: Array, df: float, least_df: int
) -> Array:
    (n, width), n_columns = bands.shape, totals.shape[1]
    data, factor, inverse = np.zeros((n, width)), np.zeros((n + width, width)), np.zeros((n + width, width))
    order, typical = np.zeros(n, np.int64), 0.0
    for vertex in range(n):
        data[rank[vertex], 0], order[rank[vertex]] = weight[vertex], vertex
        typical += weight[vertex] / n
    for edge in range(len(edges)):
        one, other = rank[edges[edge, 0]], rank[edges[edge, 1]]
        data[min(one, other), abs(one - other)] += coupling[edge]
    # The trace above its least value is close to a power of the penalty, so search on log scales.
    goal = math.log(max(df - least_df, 1e-3))
    level, slope = 4 * math.log(n / (2.83 * (df - 1))), -0.25
    lowest, highest = -14.0, 4 * math.log(n) + 3
    last_level, last_miss = 0.0, 0.0
    for step in range(40):
        trace = _factor(data, bands, typical * math.exp(level), factor, inverse)
        miss = math.log(max(trace - least_df, 1e-9)) - goal
        if step > 0:
            slope = min((miss - last_miss) / (level - last_level), -0.01)
        last_level, last_miss = level, miss
        level = min(max(level + min(max(-miss / slope, -5.0), 5.0), lowest), highest)
        if abs(miss) < 1e-5 or level == last_level:
            break

    solution = np.zeros((n, n_columns))
    for i in range(n):
        for column in range(n_columns):
            value = totals[order[i], column]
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
