"""A path, a cycle or a tree of straight edges, and exact projection onto it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from subcurve.arrays import Array
from subcurve.compiled import kernel
from subcurve.skeleton.graph import Graph, chain, rooted

_NEGLIGIBLE_EXTENT = 1e-3
_TILE = 256  # Rows handled together, so that the inner loops run over rows and stay in cache.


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
    def steps(self) -> Array:
        """Each edge, as a vector."""
        return self.vertices[self.graph.edges[:, 1]] - self.vertices[self.graph.edges[:, 0]]

    @cached_property
    def midpoints(self) -> Array:
        return self.vertices[self.graph.edges[:, 0]] + self.steps / 2

    @cached_property
    def lengths(self) -> Array:
        return np.sqrt(np.einsum("ij,ij->i", self.steps, self.steps))

    @cached_property
    def arc(self) -> Array:
        """The position of each vertex. A cycle has one more, for its return to the root."""
        return _depths(self.graph.edges, self.lengths)

    @cached_property
    def length(self) -> float:
        """Of all edges together."""
        return float(np.cumsum(self.lengths)[-1])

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
        edge, share, distance = np.empty(len(points), np.int64), np.empty(len(points)), np.empty(len(points))
        vertices, graph = np.array(vertices, float, order="C"), self.graph
        _locate(np.ascontiguousarray(points), vertices, graph.edges, graph.degree, edge, share, distance)
        return Location(edge, share), distance

    def position(self, where: Location) -> Array:
        position = self.arc[self.graph.edges[:, 0]][where.edge] + where.share * self.lengths[where.edge]
        return np.where(position >= self.length, 0.0, position) if self.closed else position

    def project(self, points: Array, metric: Array | None = None) -> tuple[Array, Array]:
        """As `locate`, with positions."""
        where, distance = self.locate(points, metric)
        return self.position(where), distance

    def point(self, where: Location) -> Array:
        return self.vertices[self.graph.edges[:, 0]][where.edge] + where.share[:, None] * self.steps[where.edge]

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

    def divided(self, counts: Array, metric: Array) -> tuple["Skeleton", Array]:
        """With this many edges in each branch, of even length under `metric`.

        Also gives the places where the new edges begin and end, counted in old edges.
        """
        vertices, marks = _divide(self.vertices, self.graph.edges, self.graph.breaks, counts, metric)
        return Skeleton(vertices[: len(vertices) - self.closed], self.graph.divided(counts)), marks

    def share_out(self, n_edges: int, metric: Array) -> Array:
        """Counts of edges for the branches that make about `n_edges` of one length under `metric`."""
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
        edge = np.searchsorted(self.arc[1:-1], position, side="right")
        return Location(edge, (position - self.arc[edge]) / np.maximum(self.lengths[edge], 1e-300))

    def at(self, position: Array) -> Array:
        return self.point(self.find(position))

    def between(self, start: float, end: float) -> "Skeleton":
        """The path from one position to another, cut short or continued as needed."""
        margin = 1e-6 * (end - start)  # A shorter end edge would have no reliable direction.
        arc = self.arc[: len(self.vertices)]
        first, last = self.at(np.array([start, end]))
        return through(np.vstack([first, self.vertices[(arc > start + margin) & (arc < end - margin)], last]))

    def reversed(self) -> "Skeleton":
        """The other direction. A cycle keeps its origin."""
        return through(np.roll(self.vertices[::-1], int(self.closed), axis=0), self.closed)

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
def _depths(edges: Array, lengths: Array) -> Array:
    depths = np.zeros(len(edges) + 1)
    for edge in range(len(edges)):
        depths[edge + 1] = depths[edges[edge, 0]] + lengths[edge]
    return depths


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
def _locate(
    points: Array, vertices: Array, edges: Array, degree: Array, edge_of: Array, share_of: Array, distance: Array
) -> None:
    n_rows, n_columns = points.shape
    # Per edge from a to b: b - a, |b - a|^2, a.(b - a) and |a|^2. The spare column lets a loop take two at a time.
    steps = np.zeros((len(edges), n_columns + 1))
    span, offset, norm = np.zeros(len(edges)), np.zeros(len(edges)), np.zeros(len(edges))
    for edge in range(len(edges)):
        for column in range(n_columns):
            start = vertices[edges[edge, 0], column]
            steps[edge, column] = vertices[edges[edge, 1], column] - start
            span[edge] += steps[edge, column] * steps[edge, column]
            offset[edge] += start * steps[edge, column]
            norm[edge] += start * start

    tile = np.zeros((n_columns + 1, _TILE))
    to_start, along = np.zeros(_TILE), np.zeros(_TILE)
    least, nearest = np.zeros(_TILE), np.zeros(_TILE)
    for first in range(0, n_rows, _TILE):
        count = min(_TILE, n_rows - first)
        for i in range(count):
            least[i], nearest[i] = np.inf, 0.0
            for column in range(n_columns):
                tile[column, i] = points[first + i, column]
        for edge in range(len(edges)):
            if edge == 0 or edges[edge, 0] != edge:  # Otherwise the last edge has led to this one's start.
                for i in range(count):
                    to_start[i] = 0.0
                for column in range(n_columns):
                    start = vertices[edges[edge, 0], column]
                    for i in range(count):
                        to_start[i] += start * tile[column, i]
            for column in range(0, n_columns, 2):
                step, next_step = steps[edge, column], steps[edge, column + 1]
                for i in range(count):
                    along[i] += step * tile[column, i] + next_step * tile[column + 1, i]
            squared, reach, base = span[edge], offset[edge], norm[edge]
            per_squared = 1.0 / max(squared, 1e-300)
            for i in range(count):
                ahead = along[i] - reach
                share = min(max(ahead * per_squared, 0.0), 1.0)
                # The squared distance, less |x|^2, which is the same for every edge.
                gap = base - 2 * to_start[i] + share * (share * squared - 2 * ahead)
                nearest[i] = edge if gap < least[i] else nearest[i]
                least[i] = min(gap, least[i])
                to_start[i] += along[i]
                along[i] = 0.0

        # The expansion above loses digits, so measure the chosen edge again from differences.
        for i in range(count):
            row, edge, ahead = first + i, int(nearest[i]), 0.0
            tail, head = edges[edge, 0], edges[edge, 1]
            for column in range(n_columns):
                ahead += (points[row, column] - vertices[tail, column]) * steps[edge, column]
            free = ahead / max(span[edge], 1e-300)
            share, gap = min(max(free, 0.0), 1.0), 0.0
            for column in range(n_columns):
                miss = points[row, column] - vertices[tail, column] - share * steps[edge, column]
                gap += miss * miss
            if (free < 0 and degree[tail] == 1) or (free > 1 and degree[head] == 1):
                share = free
            edge_of[row], share_of[row], distance[row] = edge, share, gap
