"""A path, a cycle or a tree of straight edges, and exact projection onto it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from subcurve.arrays import Array
from subcurve.caching import cached_property
from subcurve.compiled import kernel
from subcurve.skeleton.graph import Graph, chain, rooted

_NEGLIGIBLE_EXTENT = 1e-3
_TILE = 384  # Rows handled together, so that the inner loops run over rows and stay in cache.


class Location(NamedTuple):
    """Places on a skeleton: an edge, and the share of the way along it. Past a tip that is outside 0 to 1."""

    edge: Array
    share: Array

    @classmethod
    def of(cls, columns: Array) -> "Location":
        return cls(columns[:, 0].astype(np.int64), np.ascontiguousarray(columns[:, 1]))


@dataclass(frozen=True)
class Skeleton:
    """Position is the distance along the edges from the root, which is the first of the `vertices`."""

    vertices: Array
    graph: Graph

    @property
    def closed(self) -> bool:
        return self.graph.closed

    @cached_property
    def _measures(self) -> tuple[Array, Array, Array, float]:
        return _measure(np.array(self.vertices, float, order="C"), self.graph.edges)

    @property
    def steps(self) -> Array:
        """Each edge, as a vector."""
        return self._measures[0]

    @property
    def lengths(self) -> Array:
        return self._measures[1]

    @property
    def arc(self) -> Array:
        """The position of each vertex. A cycle has one more, for its return to the root."""
        return self._measures[2]

    @property
    def length(self) -> float:
        """Of all edges together."""
        return self._measures[3]

    @cached_property
    def midpoints(self) -> Array:
        return self.vertices[self.graph.edges[:, 0]] + self.steps / 2

    def mapped(self, matrix: Array) -> "Skeleton":
        return Skeleton(self.vertices @ matrix, self.graph)

    def locate(self, points: Array, metric: Array | None = None) -> tuple[Location, Array]:
        """The nearest place, and the squared distance |metric @ difference|^2 to it.

        A row whose nearest point is a tip is placed on the straight continuation; its distance is
        still the one to that tip.
        """
        vertices = self.vertices
        if metric is not None:
            vertices, points = vertices @ metric.T, points @ metric.T
        vertices, graph = np.array(vertices, float, order="C"), self.graph
        edge, share, distance = _locate(np.ascontiguousarray(points), vertices, graph.edges, graph.degree)
        return Location(edge, share), distance

    def position(self, where: Location) -> Array:
        position = self.arc[self.graph.edges[:, 0]][where.edge] + where.share * self.lengths[where.edge]
        return np.where(position >= self.length, 0.0, position) if self.closed else position

    def project(self, points: Array, metric: Array | None = None) -> tuple[Array, Array]:
        """As `locate`, with positions."""
        where, distance = self.locate(points, metric)
        return self.position(where), distance

    def point(self, where: Location) -> Array:
        tails = self.vertices.take(self.graph.edges[:, 0], axis=0)  # Indexing is several times slower for short rows.
        return tails.take(where.edge, axis=0) + where.share[:, None] * self.steps.take(where.edge, axis=0)

    def path_distance(self, one: Location, other: Location) -> Array:
        """Distance along the edges between paired places, which broadcast."""
        here, there = self.position(one), self.position(other)
        if self.closed:
            return np.minimum(np.abs(here - there), self.length - np.abs(here - there))
        graph = self.graph
        ends = self.arc[graph.breaks[1:]]
        parting = (graph.ancestry[:, None] * graph.ancestry * ends).max(axis=2)  # of each pair of branches
        shared = parting[graph.branch_of[one.edge], graph.branch_of[other.edge]]
        return here + there - 2 * np.minimum(shared, np.minimum(here, there))

    def landmarks(self, count: int) -> Location:
        """The tips, and then up to `count` places spread along the edges, as a column."""
        tips = np.argwhere(self.graph.degree[self.graph.edges] == 1)
        inner = np.arange(len(self.lengths))[:: -(-len(self.lengths) // count)]
        return Location(np.r_[tips[:, 0], inner][:, None], np.r_[tips[:, 1], np.full(len(inner), 0.5)][:, None])

    def divided(self, counts: Array, metric: Array) -> tuple["Skeleton", Array]:
        """With this many edges in each branch, of even length under `metric`.

        Also gives the places where the new edges begin and end, counted in old edges.
        """
        vertices, marks = _divide(self.vertices, self.graph.edges, self.graph.breaks, counts, metric)
        return Skeleton(vertices[: len(vertices) - self.closed], self.graph.divided(counts)), marks

    def share_out(self, n_edges: int, metric: Array) -> Array:
        """Counts of edges for the branches that make about `n_edges` of one length under `metric`."""
        if len(self.graph.counts) == 1:
            return np.array([n_edges], np.int64)
        lengths = np.add.reduceat(self.mapped(metric.T).lengths + 1e-300, self.graph.breaks[:-1])
        return np.maximum(np.rint(n_edges * lengths / lengths.sum()), 1).astype(np.int64)

    def resampled(self, n_edges: int) -> "Skeleton":
        metric = np.eye(self.vertices.shape[1])
        return self.divided(self.share_out(n_edges, metric), metric)[0]

    def rooted_at(self, edge: int, share: float) -> "Skeleton":
        """The same tree with its root at this place."""
        edges, vertices = self.graph.edges, self.vertices
        root = int(edges[edge, int(share > 0.5)])
        if 1e-6 < share < 1 - 1e-6:
            root, (tail, head) = len(vertices), edges[edge]
            vertices = np.vstack([vertices, vertices[tail] + share * self.steps[edge]])
            edges = np.vstack([edges[:edge], [tail, root], [root, head], edges[edge + 1 :]])
        return tree(vertices, edges, root)

    def keeping(self, branches: Array) -> "Skeleton":
        """Only the branches of this mask, which must hang together. A lost root moves to a tip."""
        edges = self.graph.edges[branches[self.graph.branch_of]]
        degree = np.bincount(edges.ravel())
        return tree(self.vertices, edges, int(np.argmax(degree == 1)) if degree[0] == 0 else 0)

    # The rest is for a path or a cycle, on which a position says where a place is.

    def find(self, position: Array) -> Location:
        """A cycle wraps, and a path continues straight."""
        position = np.asarray(position % self.length if self.closed else position, dtype=float)
        edge = self.arc[1:-1].searchsorted(position, side="right")
        return Location(edge, (position - self.arc[edge]) / np.maximum(self.lengths[edge], 1e-300))

    def at(self, position: Array) -> Array:
        return self.point(self.find(position))

    def between(self, start: float, end: float) -> "Skeleton":
        """The path from one position to another, cut short or continued as needed."""
        margin = 1e-6 * (end - start)  # A shorter end edge would have no reliable direction.
        arc = self.arc[: len(self.vertices)]
        ends = self.at(np.array([start, end]))
        return through(
            np.concatenate([ends[:1], self.vertices[(arc > start + margin) & (arc < end - margin)], ends[1:]])
        )

    def reversed(self) -> "Skeleton":
        """The other direction. A cycle keeps its origin."""
        return through(np.roll(self.vertices[::-1], 1, axis=0) if self.closed else self.vertices[::-1], self.closed)

    def starting_at(self, origin: float) -> "Skeleton":
        """The same cycle with another origin."""
        ahead = (self.arc[:-1] - origin) % self.length
        margin = 1e-9 * self.length
        order = np.argsort(ahead)
        order = order[(ahead[order] > margin) & (ahead[order] < self.length - margin)]
        return through(np.vstack([self.at(np.array([origin])), self.vertices[order]]), True)


def through(points: Array, closed: bool = False) -> Skeleton:
    """The path or cycle through these points, in order."""
    return Skeleton(np.array(points, float, order="C"), chain(len(points), closed))


def tree(points: Array, edges: Array, root: int) -> Skeleton:
    graph, order = rooted(edges, root)
    return Skeleton(points[order], graph)


def occupied_span(vertices: Array) -> Array:
    """Orthonormal columns for the few directions in which a smooth curve extends, widest first."""
    if vertices.shape[1] > len(vertices):
        basis = np.linalg.qr(vertices.T)[0]
        return basis @ occupied_span(vertices @ basis)
    extents, directions = np.linalg.eigh(vertices.T @ vertices)
    return directions[:, ::-1][:, : max(np.sum(extents > _NEGLIGIBLE_EXTENT**2 * extents[-1]), 2)]


@kernel
def _measure(vertices: Array, edges: Array) -> tuple[Array, Array, Array, float]:
    steps, lengths = np.zeros((len(edges), vertices.shape[1])), np.zeros(len(edges))
    depths, passed = np.zeros(len(edges) + 1), np.zeros(len(edges) + 1)
    for edge in range(len(edges)):
        for column in range(vertices.shape[1]):
            steps[edge, column] = vertices[edges[edge, 1], column] - vertices[edges[edge, 0], column]
            lengths[edge] += steps[edge, column] * steps[edge, column]
        lengths[edge] = math.sqrt(lengths[edge])
    # Both sums run in one order, so that a path's length is exactly the position of its end.
    for edge in range(len(edges)):
        depths[edge + 1], passed[edge + 1] = depths[edges[edge, 0]] + lengths[edge], passed[edge] + lengths[edge]
    return steps, lengths, depths, passed[len(edges)]


@kernel
def _divide(vertices: Array, edges: Array, breaks: Array, counts: Array, metric: Array) -> tuple[Array, Array]:
    n_dims, lengths, n_new = vertices.shape[1], np.zeros(len(edges)), 0
    for edge in range(len(edges)):
        for a in range(n_dims):
            step = 0.0
            for b in range(n_dims):
                step += metric[a, b] * (vertices[edges[edge, 1], b] - vertices[edges[edge, 0], b])
            lengths[edge] += step * step
        lengths[edge] = math.sqrt(lengths[edge]) + 1e-100
    for branch in range(len(counts)):
        n_new += counts[branch]
    moved, marks, new = np.zeros((n_new + 1, n_dims)), np.zeros(n_new + 1), 0
    for a in range(n_dims):
        moved[0, a] = vertices[0, a]
    for branch in range(len(counts)):
        total, edge, passed = 0.0, breaks[branch], 0.0
        for inner in range(breaks[branch], breaks[branch + 1]):
            total += lengths[inner]
        for count in range(1, counts[branch] + 1):
            goal = total * count / counts[branch]
            while passed + lengths[edge] < goal and edge + 1 < breaks[branch + 1]:
                passed, edge = passed + lengths[edge], edge + 1
            share, new = min((goal - passed) / lengths[edge], 1.0), new + 1
            marks[new] = edge + share
            for a in range(n_dims):
                moved[new, a] = (1 - share) * vertices[edges[edge, 0], a] + share * vertices[edges[edge, 1], a]
    return moved, marks


@kernel
def _locate(points: Array, vertices: Array, edges: Array, degree: Array) -> tuple[Array, Array, Array]:
    (n_rows, n_columns), n_edges = points.shape, len(edges)
    n_padded = (n_columns + 3) // 4 * 4  # so that a loop can take four columns at a time
    # Per edge from a to b: a, b - a, |b - a|^2, a.(b - a), |a|^2, and the range of a share.
    starts, steps, parts = np.zeros((n_padded, n_edges)), np.zeros((n_padded, n_edges)), np.zeros((6, n_edges))
    span, per_span, offset, norm, lowest, highest = parts[0], parts[1], parts[2], parts[3], parts[4], parts[5]
    for edge in range(n_edges):
        tail, head = edges[edge, 0], edges[edge, 1]
        for column in range(n_columns):
            starts[column, edge] = start = vertices[tail, column]
            steps[column, edge] = step = vertices[head, column] - start
            span[edge] += step * step
            offset[edge] += start * step
            norm[edge] += start * start
        span[edge] = max(span[edge], 1e-300)
        per_span[edge] = 1 / span[edge]  # Unless it is stored, the compiler divides again for every row.
        lowest[edge], highest[edge] = -np.inf if degree[tail] == 1 else 0.0, np.inf if degree[head] == 1 else 1.0

    edge_of, share_of, distance = np.empty(n_rows, np.int64), np.empty(n_rows), np.empty(n_rows)
    # Begin at a cache line of 64 bytes, or the widest loads would each straddle two.
    room = np.zeros((n_padded + 4) * _TILE + 8)
    skip = -np.int64(room.ctypes.data) // 8 % 8
    lines = room[skip : skip + len(room) - 8].reshape(n_padded + 4, _TILE)
    tile, to_start, along, least = lines[4:], lines[0], lines[1], lines[2]
    nearest = lines[3].view(np.uint64)  # An index with no sign needs no test for one.
    for first in range(0, n_rows, _TILE):
        count, block = min(_TILE, n_rows - first), points[first:]
        for column in range(n_columns):
            for i in range(count):
                tile[column, i] = block[i, column]
        for i in range(count):
            least[i], nearest[i] = np.inf, 0
        for edge in range(n_edges):
            if edge == 0 or edges[edge, 0] != edge:  # Otherwise the last edge has led to this one's start.
                for column in range(n_columns):
                    start = starts[column, edge]
                    for i in range(count):
                        to_start[i] = (to_start[i] if column else 0.0) + start * tile[column, i]
            for column in range(0, n_padded, 4):
                w, x, y, z = tile[column], tile[column + 1], tile[column + 2], tile[column + 3]
                four = steps[column:, edge]
                a, b, c, d = four[0], four[1], four[2], four[3]
                for i in range(count):
                    along[i] = (along[i] if column else 0.0) + a * w[i] + b * x[i] + c * y[i] + d * z[i]
            squared, per_squared, reach, base = span[edge], per_span[edge], offset[edge], norm[edge]
            for i in range(count):
                ahead, best, best_edge = along[i] - reach, least[i], nearest[i]
                share = min(max(ahead * per_squared, 0.0), 1.0)
                # The squared distance, less |x|^2, which is the same for every edge.
                gap = base - 2 * to_start[i] + share * (share * squared - 2 * ahead)
                nearest[i] = np.uint64(edge) if gap < best else best_edge
                least[i] = gap if gap < best else best
                to_start[i] += along[i]

        # The expansion above loses digits, so measure the chosen edge again from differences.
        for column in range(n_columns):
            for i in range(count):
                tile[column, i] -= starts[column, nearest[i]]
                along[i] = (along[i] if column else 0.0) + tile[column, i] * steps[column, nearest[i]]
        for i in range(count):
            along[i] /= span[nearest[i]]
        for column in range(n_columns):
            for i in range(count):
                miss = tile[column, i] - min(max(along[i], 0.0), 1.0) * steps[column, nearest[i]]
                least[i] = (least[i] if column else 0.0) + miss * miss
        for i in range(count):
            row, share = np.uint64(first + i), min(max(along[i], lowest[nearest[i]]), highest[nearest[i]])
            edge_of[row], share_of[row], distance[row] = nearest[i], share, least[i]
    return edge_of, share_of, distance
