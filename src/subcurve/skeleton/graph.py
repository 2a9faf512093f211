"""Which vertices of a skeleton are joined, whatever their coordinates."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from subcurve.arrays import Array
from subcurve.caching import cached_property


@dataclass(frozen=True, eq=False)
class Graph:
    """Vertices in depth-first order from vertex 0, the root. Edge e runs from `parents[e]` to vertex e + 1.

    A path is a tree in which each vertex follows the one before. A cycle is a `closed` path: one more
    edge leads from the last vertex back to the root.
    """

    parents: Array
    closed: bool = False

    @property
    def n_vertices(self) -> int:
        return len(self.parents) + 1

    @cached_property
    def edges(self) -> Array:
        tails = np.append(self.parents, [len(self.parents)] * self.closed)
        return np.column_stack([tails, np.arange(1, len(tails) + 1) % self.n_vertices]).astype(np.int64)

    @cached_property
    def degree(self) -> Array:
        return np.bincount(self.edges.ravel())

    @cached_property
    def n_tips(self) -> int:
        return int(np.sum(self.degree == 1))

    @cached_property
    def breaks(self) -> Array:
        """Branch b holds the edges from breaks[b] up to breaks[b + 1]. It ends at a fork or a tip."""
        tails = self.edges[:, 0]
        return np.append(np.flatnonzero((tails == 0) | (self.degree[tails] != 2)), len(tails))

    @cached_property
    def counts(self) -> Array:
        """The number of edges in each branch."""
        return np.diff(self.breaks)

    @cached_property
    def branch_of(self) -> Array:
        return np.repeat(np.arange(len(self.counts)), self.counts)

    @cached_property
    def branch_parents(self) -> Array:
        """The branch that each grows from, or -1 at the root."""
        tails = self.edges[self.breaks[:-1], 0]
        return np.where(tails == 0, -1, self.branch_of[tails - 1])

    @cached_property
    def ancestry(self) -> Array:
        """[a, b] is whether branch b is branch a or lies between it and the root."""
        below = np.eye(len(self.branch_parents), dtype=bool)
        for branch, parent in enumerate(self.branch_parents):
            if parent >= 0:
                below[branch] |= below[parent]
        return below

    @cached_property
    def lineages(self) -> Array:
        """[i, b] is whether the way from the root to the i-th tip passes along branch b."""
        return self.ancestry[self.ancestry.sum(axis=0) == 1]

    def divided(self, counts: Array) -> "Graph":
        """The same branches, with this many edges in each."""
        if counts is self.counts:
            return self
        if len(counts) == 1:
            return chain(int(counts[0]) + (not self.closed), self.closed)
        ends = np.cumsum(counts)
        parents = np.arange(ends[-1])
        parents[ends - counts] = np.append(ends, 0)[self.branch_parents]
        return Graph(parents)

    @cached_property
    def penalty(self) -> tuple[Array, Array]:
        """Each vertex's rank in an order that makes the roughness penalty banded, and its diagonals in that order.

        Roughness is the squared distance of each inner vertex from the mean of its neighbours, times four.
        Along a branch that is the squared second difference.
        """
        n, (tails, heads) = self.n_vertices, self.edges.T
        hops = np.zeros(n, np.int64)
        for first, last in zip(self.breaks, self.breaks[1:], strict=False):
            count = min(last, n - 1) - first
            hops[first + 1 : first + 1 + count] = hops[tails[first]] + np.arange(1, count + 1)
        rank = np.argsort(np.argsort(np.minimum(hops, n - hops) if self.closed else hops, kind="stable"))
        # Each inner vertex has a stencil: itself and its neighbours, padded with itself at no weight.
        ends, others = np.concatenate([tails, heads]), np.concatenate([heads, tails])
        order = np.argsort(ends, kind="stable")
        ends, others = ends[order], others[order]
        slot = np.arange(len(ends)) - np.searchsorted(ends, ends) + 1
        members, shares = np.tile(rank[:, None], slot.max() + 1), np.zeros((n, slot.max() + 1))
        members[ends, slot], shares[ends, slot], shares[:, 0] = rank[others], 2 / self.degree[ends], -2
        shares[self.degree < 2] = 0
        offsets = members[:, None, :] - members[:, :, None]
        width, upper = offsets.max() + 1, offsets >= 0
        cells = (members[:, :, None] * width + offsets)[upper]
        return rank, np.bincount(cells, (shares[:, :, None] * shares[:, None, :])[upper], n * width).reshape(n, width)


@lru_cache(maxsize=512)
def chain(n_vertices: int, closed: bool) -> Graph:
    return Graph(np.arange(n_vertices - 1), closed)


def rooted(edges: Array, root: int) -> tuple[Graph, Array]:
    """The tree that these undirected edges join to `root`, and which of the given vertices each of its own is."""
    neighbours: dict[int, list[int]] = {root: []}
    for one, other in edges.tolist():
        neighbours.setdefault(one, []).append(other)
        neighbours.setdefault(other, []).append(one)
    order: list[int] = []
    parents, waiting = [], [(root, -1, -1)]
    while waiting:
        vertex, came_from, parent = waiting.pop()
        waiting += [(ahead, vertex, len(order)) for ahead in reversed(neighbours[vertex]) if ahead != came_from]
        order.append(vertex)
        parents.append(parent)
    return Graph(np.array(parents[1:], np.int64)), np.array(order)
