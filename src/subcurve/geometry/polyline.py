"""A curve as a chain of straight segments, and exact projection onto it."""

import math
from dataclasses import dataclass, field

import numpy as np

from subcurve.arrays import Array
from subcurve.compiled import kernel

_NEGLIGIBLE_EXTENT = 1e-3
_TILE = 256  # Rows handled together, so that the inner loops run over rows and stay in cache.


@dataclass(frozen=True)
class Polyline:
    """`vertices` in order, one per row. A closed curve joins the last to the first."""

    vertices: Array
    closed: bool
    path: Array = field(init=False, repr=False)  # From start to end: a loop's first vertex is repeated.
    arc: Array = field(init=False, repr=False)  # Arc length at each vertex of `path`.

    def __post_init__(self) -> None:
        path = np.concatenate([self.vertices, self.vertices[: int(self.closed)]], dtype=float)
        vars(self).update(path=np.ascontiguousarray(path), arc=np.zeros(len(path)))
        _measure(self.path, self.arc)

    @property
    def length(self) -> float:
        return float(self.arc[-1])

    def project(self, points: Array, metric: Array | None = None) -> tuple[Array, Array]:
        """Position of the nearest point of the curve, and the squared distance to it.

        Distances are |metric @ difference|. A row whose nearest point is an end takes its position
        on the straight continuation; its distance is still the one to that end.
        """
        path = self.path
        if metric is not None:
            path, points = path @ metric.T, points @ metric.T
        position, distance = np.empty(len(points)), np.empty(len(points))
        _project(np.ascontiguousarray(points), np.array(path), self.arc, self.closed, position, distance)
        return position, distance

    def at(self, position: Array) -> Array:
        """The points at these positions: a loop wraps, an open curve continues straight."""
        position = np.array(position % self.length if self.closed else position, dtype=float)
        points = np.empty((len(position), self.vertices.shape[1]))
        _interpolate(np.array(self.path), self.arc, position, points)
        return points

    def resampled(self, n_vertices: int) -> "Polyline":
        """The same curve with evenly spaced vertices."""
        step = self.length / (n_vertices if self.closed else n_vertices - 1)
        return Polyline(self.at(step * np.arange(n_vertices)), self.closed)

    def between(self, start: float, end: float) -> "Polyline":
        """The open curve from one position to another, cut short or continued as needed."""
        margin = 1e-6 * (end - start)  # A shorter end segment would have no reliable direction.
        inside = self.path[(self.arc > start + margin) & (self.arc < end - margin)]
        first, last = self.at(np.array([start, end]))
        return Polyline(np.vstack([first, inside, last]), False)

    def reversed(self) -> "Polyline":
        """The other direction. A loop keeps its origin."""
        return Polyline(self.path[:0:-1].copy() if self.closed else self.path[::-1].copy(), self.closed)

    def starting_at(self, origin: float) -> "Polyline":
        """The same loop with another origin."""
        ahead = (self.arc[:-1] - origin) % self.length
        margin = 1e-9 * self.length
        order = np.argsort(ahead)
        order = order[(ahead[order] > margin) & (ahead[order] < self.length - margin)]
        return Polyline(np.vstack([self.at(np.array([origin])), self.vertices[order]]), True)


def occupied_span(vertices: Array) -> Array:
    """Orthonormal columns for the few directions in which a smooth curve extends, widest first."""
    if vertices.shape[1] > len(vertices):
        basis = np.linalg.qr(vertices.T)[0]
        return basis @ occupied_span(vertices @ basis)
    extents, directions = np.linalg.eigh(vertices.T @ vertices)
    return directions[:, ::-1][:, : max(np.sum(extents > _NEGLIGIBLE_EXTENT**2 * extents[-1]), 2)]


@kernel
def _measure(path: Array, arc: Array) -> None:
    for vertex in range(1, len(path)):
        squared = 0.0
        for column in range(path.shape[1]):
            step = path[vertex, column] - path[vertex - 1, column]
            squared += step * step
        arc[vertex] = arc[vertex - 1] + math.sqrt(squared)


@kernel
def _interpolate(path: Array, arc: Array, position: Array, points: Array) -> None:
    for row in range(len(position)):
        low, high = 0, len(arc) - 1
        while high - low > 1:
            middle = (low + high) // 2
            if arc[middle] <= position[row]:
                low = middle
            else:
                high = middle
        share = (position[row] - arc[low]) / max(arc[high] - arc[low], 1e-300)
        for column in range(path.shape[1]):
            points[row, column] = path[low, column] + share * (path[high, column] - path[low, column])


@kernel
def _project(points: Array, path: Array, arc: Array, closed: bool, position: Array, distance: Array) -> None:
    n_rows, n_columns = points.shape
    n_segments = len(path) - 1
    # Per segment from a to b: |b - a|^2, a.(b - a) and |a|^2.
    span, offset, norm = np.zeros(n_segments), np.zeros(n_segments), np.zeros(n_segments)
    for segment in range(n_segments):
        for column in range(n_columns):
            step = path[segment + 1, column] - path[segment, column]
            span[segment] += step * step
            offset[segment] += path[segment, column] * step
            norm[segment] += path[segment, column] * path[segment, column]

    tile = np.zeros((n_columns + 1, _TILE))  # The spare column lets the loop below take two at a time.
    to_start, along = np.zeros(_TILE), np.zeros(_TILE)
    least, nearest = np.zeros(_TILE), np.zeros(_TILE)
    for first in range(0, n_rows, _TILE):
        count = min(_TILE, n_rows - first)
        for i in range(count):
            to_start[i], least[i], nearest[i] = 0.0, np.inf, 0.0
            for column in range(n_columns):
                tile[column, i] = points[first + i, column]
                to_start[i] += points[first + i, column] * path[0, column]
        for segment in range(n_segments):
            for column in range(0, n_columns, 2):
                other = min(column + 1, n_columns - 1)
                step = path[segment + 1, column] - path[segment, column]
                next_step = path[segment + 1, other] - path[segment, other]
                for i in range(count):
                    along[i] += step * tile[column, i] + next_step * tile[column + 1, i]
            squared, reach, base = span[segment], offset[segment], norm[segment]
            per_squared = 1.0 / max(squared, 1e-300)
            for i in range(count):
                ahead = along[i] - reach
                share = min(max(ahead * per_squared, 0.0), 1.0)
                # The squared distance, less |x|^2, which is the same for every segment.
                gap = base - 2 * to_start[i] + share * (share * squared - 2 * ahead)
                nearest[i] = segment if gap < least[i] else nearest[i]
                least[i] = min(gap, least[i])
                to_start[i] += along[i]
                along[i] = 0.0

        # The expansion above loses digits, so measure the chosen segment again from differences.
        for i in range(count):
            row, segment, ahead = first + i, int(nearest[i]), 0.0
            for column in range(n_columns):
                step = path[segment + 1, column] - path[segment, column]
                ahead += (points[row, column] - path[segment, column]) * step
            free = ahead / max(span[segment], 1e-300)
            share, gap = min(max(free, 0.0), 1.0), 0.0
            for column in range(n_columns):
                step = path[segment + 1, column] - path[segment, column]
                miss = points[row, column] - path[segment, column] - share * step
                gap += miss * miss
            if not closed and ((segment == 0 and free < 0) or (segment == n_segments - 1 and free > 1)):
                share = free
            place = arc[segment] + share * (arc[segment + 1] - arc[segment])
            position[row] = 0.0 if closed and place >= arc[n_segments] else place
            distance[row] = gap
