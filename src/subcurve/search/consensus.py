"""A steady order for a thick cloud: the average of a few simple ones.

In such a cloud many curves are about as likely as each other, so choosing one is a lottery.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist

from subcurve.arrays import Array
from subcurve.fitting import em
from subcurve.fitting.sample import Sample
from subcurve.ranks import agreement, match, turned_to, unit_ranks
from subcurve.search import constants, starts
from subcurve.skeleton.routes import spanning_edges

_STIFF_DIMS = 3
_NEIGHBOURS = 10
_LANDMARKS = 48


def across_scalings(views: Sequence[Sample], closed: bool) -> Array:
    """The average for the same rows in several scalings. One counts for more if its own two orders agree."""
    pairs = [simple_orders(view, closed) for view in views]
    votes = np.array([agreement(one, other, closed) for one, other in pairs]) ** constants.VOTE_POWER + 1e-9
    return average([order for pair in pairs for order in pair], views[0].weights, closed, np.repeat(votes, 2))


def simple_orders(sample: Sample, closed: bool) -> list[Array]:
    """Places along a stiff curve and along the neighbour graph, for a sample in its first few principal axes."""
    leading = sample.leading(_STIFF_DIMS)
    return [starts.stiff_curve(leading, closed).place(leading.points), _along_graph(sample, closed)]


def average(orders: Sequence[Array], weights: Array, closed: bool, votes: Array | None = None) -> Array:
    """Places from 0 to 1. Each order is first turned, and on a loop shifted, to match the others."""
    ranks = [unit_ranks(order, weights) for order in orders]
    votes = np.ones(len(ranks)) if votes is None else votes
    mean = max(ranks, key=lambda one: votes @ [turned_to(one, other, closed)[1] for other in ranks])
    for _ in range(3):
        turned = np.array([turned_to(mean, one, closed)[0] for one in ranks])
        mean = np.angle(votes @ np.exp(2j * np.pi * turned)) / (2 * np.pi) % 1 if closed else votes @ turned
    if closed:
        return mean
    # Ranks squeeze a sparse end together, so go back to the spacing of the first order.
    first = orders[0] * match(ranks[0], mean, False)[1]
    return em.unit_range(np.sort(first)[np.argsort(np.argsort(mean))])


def _along_graph(sample: Sample, closed: bool) -> Array:
    """Isomap, from the distances to a few landmark rows. The spanning tree keeps the graph in one piece."""
    distance, n_rows = cdist(sample.points, sample.points) + 1e-300, len(sample)
    n_neighbours = min(int(np.clip(n_rows // 10, 4, _NEIGHBOURS)), n_rows - 1)
    joined = distance <= np.partition(distance, n_neighbours)[:, [n_neighbours]]
    joined[tuple(spanning_edges(sample.points).T)] = True
    one, other = np.nonzero(joined)
    graph = sparse.csr_matrix((distance[one, other], (one, other)), distance.shape)
    squared = dijkstra(graph, directed=False, indices=np.arange(min(_LANDMARKS, n_rows))).T ** 2
    squared -= sample.shares @ squared
    squared -= squared.mean(axis=1, keepdims=True)
    return starts.from_coordinates(np.linalg.svd(squared, full_matrices=False)[0], closed)
