"""Rough skeletons through a set of points: a short tour, and the minimum spanning tree."""

import math
import statistics

import numpy as np

from subcurve.arrays import Array
from subcurve.compiled import kernel
from subcurve.skeleton.skeleton import Skeleton, through

_LLOYD_STEPS = 5
_ROUTE_STARTS = 3
_LEAST_SHARE = 0.21  # of the rows that a typical centre holds


def centres_of(points: Array, weights: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """K-means centres and their weights, without those of a few stray rows, to each of which a route would detour."""
    centres, held = _k_means(np.array(points.T, order="C"), weights, rng.random(min(count, len(points))))
    kept = held >= _LEAST_SHARE * statistics.median(held.tolist()) * (len(centres) < len(points))
    return centres[kept], held[kept]


def pieces_of(points: Array, weights: Array, count: int) -> tuple[Array, Array, Array]:
    """The rows' spanning tree, cut into about `count` pieces: their means, their weights and the edges between."""
    edges, least = spanning_edges(points).tolist(), weights.sum() / count
    load, piece = weights.tolist(), np.zeros(len(points), np.int64)
    links: list[tuple[int, int]] = []
    load[edges[0][1]] = least  # There are always two, even if all rows hang from the first.
    for parent, child in reversed(edges):
        load[parent] += load[child] * (load[child] < least)
    for parent, child in edges:
        if load[child] >= least:
            links.append((piece[parent], len(links) + 1))
        piece[child] = len(links) if load[child] >= least else piece[parent]
    held = np.bincount(piece, weights)
    means = np.column_stack([np.bincount(piece, weights * column) for column in points.T]) / held[:, None]
    return means, held, np.array(links, np.int64)


def tour(centres: Array, closed: bool, rng: np.random.Generator) -> Skeleton:
    """The shortest route found through these few points."""
    # An open route is a loop through one extra stop that is no distance from any other.
    n_stops = len(centres) + (not closed)
    route = _shortest_loop(
        _costs(np.array(centres, float, order="C"), n_stops), rng.integers(n_stops, size=_ROUTE_STARTS)
    )
    if not closed:
        extra = int(route.argmax())
        route = np.concatenate([route[extra + 1 :], route[:extra]])
    return through(centres[route], closed)


def spanning_edges(points: Array) -> Array:
    """The minimum spanning tree, as (parent, child) from the first point, with each parent listed before its child."""
    return _prim(np.array(points.T, order="C"))


def longest_path(points: Array, edges: Array) -> tuple[Array, Array]:
    """The points along the longest path of `spanning_edges`; and the step of that path at which each point joins it."""
    return _longest_path(edges, np.linalg.norm(points[edges[:, 0]] - points[edges[:, 1]], axis=1))


@kernel
def _prim(columns: Array) -> Array:
    """The points still to join are kept at the front of `columns`, which is overwritten."""
    n_dims, n = columns.shape
    edges, point = np.zeros((n - 1, 2), np.int64), np.zeros(n_dims)
    names, sources, least, gap = np.zeros(n, np.int64), np.zeros(n, np.int64), np.zeros(n), np.zeros(n)
    for i in range(n):
        names[i], least[i] = i, np.inf
    chosen = 0
    for left in range(n - 1, 0, -1):
        joined = names[chosen]
        for dim in range(n_dims):
            point[dim], columns[dim, chosen] = columns[dim, chosen], columns[dim, left]
        names[chosen], sources[chosen], least[chosen] = names[left], sources[left], least[left]
        for dim in range(n_dims):
            value, values = point[dim], columns[dim]
            for i in range(left):
                gap[i] = (gap[i] if dim else 0.0) + (values[i] - value) * (values[i] - value)
        for i in range(left):
            sources[i] = joined if gap[i] < least[i] else sources[i]
            least[i] = min(gap[i], least[i])
        # Positive floats sort as their bits do, and a minimum of integers is vectorised.
        bits, nearest = least.view(np.int64), np.int64(2**63 - 1)
        for i in range(left):
            nearest = min(nearest, bits[i])
        chosen = 0
        while bits[chosen] != nearest:
            chosen += 1
        edges[n - 1 - left, 0], edges[n - 1 - left, 1] = sources[chosen], names[chosen]
    return edges


@kernel
def _longest_path(edges: Array, lengths: Array) -> tuple[Array, Array]:
    n = len(edges) + 1
    parent, deepest, joins = np.zeros(n, np.int64), np.zeros(n, np.int64), np.zeros(n, np.int64)
    depth, longest, one, other, top = np.zeros(n), -1.0, 0, 0, 0
    for point in range(n):
        deepest[point], joins[point] = point, -1
    for edge in range(n - 2, -1, -1):
        above, below = edges[edge, 0], edges[edge, 1]
        parent[below], reach = above, depth[below] + lengths[edge]
        if depth[above] + reach > longest:
            longest, one, other, top = depth[above] + reach, deepest[above], deepest[below], above
        if reach > depth[above]:
            depth[above], deepest[above] = reach, deepest[below]
    path, count, back = np.zeros(n, np.int64), 0, n
    while one != top:
        path[count], count, one = one, count + 1, parent[one]
    path[count], count = top, count + 1
    while other != top:
        path[back - 1], back, other = other, back - 1, parent[other]
    for i in range(back, n):
        path[count], count = path[i], count + 1
    for i in range(count):
        joins[path[i]] = i
    joins[0] = joins[top]
    for edge in range(n - 1):
        if joins[edges[edge, 1]] < 0:
            joins[edges[edge, 1]] = joins[edges[edge, 0]]
    return path[:count], joins


@kernel
def _claim(columns: Array, centres: Array, centre: int, gap: Array, least: Array, owner: Array) -> None:
    """Give `centre` the rows that are nearer to it than to their present owner."""
    for column in range(len(columns)):
        value = centres[centre, column]
        for row in range(len(gap)):
            gap[row] += (columns[column, row] - value) * (columns[column, row] - value)
    for row in range(len(gap)):
        owner[row] = centre if gap[row] < least[row] else owner[row]
        least[row] = min(gap[row], least[row])
        gap[row] = 0.0


@kernel
def _k_means(columns: Array, weights: Array, draws: Array) -> tuple[Array, Array]:
    """Lloyd's steps from a k-means++ start, one centre for each uniform draw; and the weight of each."""
    n_columns, n_rows = columns.shape
    centres = np.zeros((len(draws), n_columns))
    gap, least, owner = np.zeros(n_rows), np.zeros(n_rows), np.zeros(n_rows)
    for row in range(n_rows):
        least[row] = 1e100
    for centre in range(len(draws)):
        remaining = 0.0
        for row in range(n_rows):
            remaining += draws[centre] * weights[row] * least[row]
        chosen = 0
        while chosen < n_rows - 1 and remaining >= weights[chosen] * least[chosen]:
            remaining -= weights[chosen] * least[chosen]
            chosen += 1
        for column in range(n_columns):
            centres[centre, column] = columns[column, chosen]
        _claim(columns, centres, centre, gap, least, owner)
    for _ in range(_LLOYD_STEPS):
        held = np.zeros(len(draws))
        sums = np.zeros((len(draws), n_columns))
        for row in range(n_rows):
            centre = int(owner[row])
            held[centre] += weights[row]
            least[row] = 1e100
            for column in range(n_columns):
                sums[centre, column] += weights[row] * columns[column, row]
        for centre in range(len(draws)):
            if held[centre] > 0:
                for column in range(n_columns):
                    centres[centre, column] = sums[centre, column] / held[centre]
            _claim(columns, centres, centre, gap, least, owner)
    return centres, held


@kernel
def _costs(points: Array, n_stops: int) -> Array:
    """The distances between stops, as shares of the longest. Stops beyond the points cost nothing."""
    cost, longest = np.zeros((n_stops, n_stops)), 1e-300
    for i in range(len(points)):
        for j in range(i):
            for column in range(points.shape[1]):
                cost[i, j] += (points[i, column] - points[j, column]) * (points[i, column] - points[j, column])
            cost[i, j] = math.sqrt(cost[i, j])
            longest = max(longest, cost[i, j])
    for i in range(len(points)):
        for j in range(i):
            cost[i, j] = cost[j, i] = cost[i, j] / longest
    return cost


@kernel
def _flip(route: Array, first: int, last: int) -> None:
    while first < last:
        route[first], route[last] = route[last], route[first]
        first, last = first + 1, last - 1


@kernel
def _shorten(cost: Array, route: Array) -> bool:
    """One sweep of reversing a stretch (2-opt) and moving a short one (Or-opt); True if any helped."""
    n, helped = len(cost), False
    for i in range(1, n):
        for j in range(i + 1, n):
            before, after = route[i - 1], route[j + 1]
            change = cost[before, route[j]] + cost[route[i], after]
            if change < cost[before, route[i]] + cost[route[j], after] - 1e-9:
                _flip(route, i, j)
                helped = True
        for j in range(i, min(i + 3, n)):
            head, tail = route[i], route[j]
            saving = cost[route[i - 1], head] + cost[tail, route[j + 1]] - cost[route[i - 1], route[j + 1]]
            for gap in range(n):
                left, right = route[gap], route[gap + 1]
                forward, backward = cost[left, head] + cost[tail, right], cost[left, tail] + cost[head, right]
                if (gap < i - 1 or gap > j) and min(forward, backward) - cost[left, right] < saving - 1e-9:
                    if forward < backward - 1e-9:
                        _flip(route, i, j)
                    low, high = (j + 1, gap) if gap > j else (gap + 1, i - 1)
                    _flip(route, low, high)
                    _flip(route, min(i, low), max(j, high))
                    helped = True
                    break
    return helped


@kernel
def _shortest_loop(cost: Array, starts: Array) -> Array:
    """The best of nearest-neighbour loops from each start, each shortened until nothing helps."""
    n = len(cost)
    best, route, least = np.zeros(n, np.int64), np.zeros(n + 1, np.int64), np.inf
    for start in starts:
        for i in range(n + 1):
            route[i] = (start + i) % n
        for i in range(1, n):
            for j in range(i + 1, n):
                if cost[route[i - 1], route[j]] < cost[route[i - 1], route[i]] - 1e-9:
                    route[i], route[j] = route[j], route[i]
        while _shorten(cost, route):
            pass
        length = 0.0
        for i in range(n):
            length += cost[route[i], route[i + 1]]
        if length < least - 1e-9:
            least = length
            for i in range(n):
                best[i] = route[i]
    return best
