"""A short route through the centres of a cloud: a start for curves that fold back."""

import numpy as np

from subcurve.arrays import Array
from subcurve.compiled import kernel
from subcurve.geometry.polyline import Polyline

_LLOYD_STEPS = 6
_ROUTE_STARTS = 4
_LEAST_SHARE = 0.21  # of the rows that a typical centre holds


def tour(points: Array, weights: Array, n_centres: int, closed: bool, rng: np.random.Generator) -> Polyline:
    """The shortest route found through weighted k-means centres."""
    centres, held = _k_means(np.array(points.T, order="C"), weights, rng.random(min(n_centres, len(points))))
    if len(centres) < len(points):  # A route through the centres of a few stray rows would detour to each.
        centres = centres[held >= _LEAST_SHARE * np.median(held)]
    # An open route is a loop through one extra stop that is no distance from any other.
    n_stops = len(centres) + (not closed)
    cost = np.zeros((n_stops, n_stops))
    cost[: len(centres), : len(centres)] = np.linalg.norm(centres[:, None] - centres, axis=2)
    route = _shortest_loop(cost / cost.max(), rng.integers(n_stops, size=_ROUTE_STARTS))
    if not closed:
        extra = int(route.argmax())
        route = np.concatenate([route[extra + 1 :], route[:extra]])
    return Polyline(centres[route], closed)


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
