"""A steady order for a thick cloud: the average of a few simple ones.

In such a cloud many curves are about as likely as each other, so choosing one is a lottery.
"""

from collections.abc import Sequence
from typing import NamedTuple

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
LANDMARKS = 48


class View(NamedTuple):
    """The rows in one scaling, in its first few principal axes; and how much that scaling counts."""

    sample: Sample
    vote: float = 1.0


def across_scalings(views: Sequence[View], closed: bool, thinness: float) -> Array:
    """The average for the same rows in several scalings. One counts for more if its own two bent orders agree.

    The lower the `thinness` of a stiff curve, the more its bends are chance, and the more the straight order counts.
    """
    orders, votes, shares = [], [], np.array([1, 1, 1 / (max(thinness, 0) + constants.DIRECTION_PRICE)])
    for sample, vote in views:
        stiff, along_graph, straight = simple_orders(sample, closed)
        orders += [stiff, along_graph, straight]
        votes += list(shares * (vote * agreement(stiff, along_graph, closed) ** 2 + 1e-9))
    return average(orders, views[0].sample.weights, closed, np.array(votes))


def simple_orders(sample: Sample, closed: bool) -> list[Array]:
    """Places along a stiff curve, along the neighbour graph, and along the first axis or round the first two."""
    leading = sample.leading(_STIFF_DIMS)
    stiff = starts.stiff_curve(leading, closed).place(leading.points)
    return [stiff, _along_graph(sample, closed), starts.plain_places(sample, closed)]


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


def classical_scaling(distances: Array, shares: Array) -> Array:
    """Coordinates, widest first, that keep these distances from each row to each landmark as well as they can."""
    squared = distances**2 - shares @ distances**2
    left, values, _ = np.linalg.svd(squared - squared.mean(axis=1, keepdims=True), full_matrices=False)
    return left * np.sqrt(values)


def _along_graph(sample: Sample, closed: bool) -> Array:
    """Isomap, from the distances to a few landmark rows. The spanning tree keeps the graph in one piece."""
    distance, n_rows = cdist(sample.points, sample.points) + 1e-300, len(sample)
    n_neighbours = min(int(np.clip(n_rows // 10, 4, _NEIGHBOURS)), n_rows - 1)
    joined = distance <= np.partition(distance, n_neighbours)[:, [n_neighbours]]
    joined[tuple(spanning_edges(sample.points).T)] = True
    one, other = np.nonzero(joined)
    graph = sparse.csr_matrix((distance[one, other], (one, other)), distance.shape)
    distances = dijkstra(graph, directed=False, indices=np.arange(min(LANDMARKS, n_rows))).T
    return starts.from_coordinates(classical_scaling(distances, sample.shares), closed)
