"""A steady order for a thick cloud: the average of a few simple ones.

In such a cloud many curves are about as likely as each other, so choosing one is a lottery.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist

from subcurve.arrays import Array, squared_norms, weighted_quantiles
from subcurve.fitting import em
from subcurve.fitting.sample import Sample
from subcurve.ranks import agreement, turned_to, unit_ranks
from subcurve.search import constants, starts
from subcurve.search.axes import LEADING_DIMS, own_axes
from subcurve.skeleton.routes import spanning_edges

_NEIGHBOURS = 10
_REACH = 2.0  # times the median distance from the mean
LANDMARKS = 48


class View(NamedTuple):
    """The rows in one scaling, in its first few principal axes; and how much that scaling counts."""

    sample: Sample
    vote: float = 1.0


def across_scalings(views: Sequence[View], closed: bool, thinness: float) -> Array:
    """The average of places along stiff curves, along the neighbour graph and along the first axis, in each scaling.

    A scaling counts for more if its own orders agree. The lower the `thinness` of a stiff curve, the more its bends
    are chance, and the more the straight order counts.
    """
    orders, votes = [], []
    for number, (sample, vote) in enumerate(views):
        if closed or number:  # In the table's own scaling, far rows may be the end of the gradient.
            sample = _reined_in(sample)
        leading = [sample.leading(k) for k in sorted({min(k, sample.n_dims) for k in LEADING_DIMS})]
        stiff = [starts.stiff_curve(rows, closed).place(rows.points) for rows in leading]
        along_graph = _along_graph(sample, closed)
        vote *= np.mean([agreement(order, along_graph, closed) for order in stiff]) ** 2 + 1e-9
        orders += [*stiff[::-1], along_graph, starts.plain_places(sample, closed)]
        votes += [vote] * (len(stiff) + 1) + [vote / (max(thinness, 0) + constants.DIRECTION_PRICE)]
    return average(orders, views[0].sample.weights, closed, np.array(votes))


def average(orders: Sequence[Array], weights: Array, closed: bool, votes: Array) -> Array:
    """Places from 0 to 1, from the ranks of several orders that may run either way, and on a loop start anywhere."""
    ranks = np.array([unit_ranks(order, weights) for order in orders])
    if closed:
        mean = max(ranks, key=lambda one: votes @ [turned_to(one, other, True)[1] for other in ranks])
        for _ in range(3):
            turned = np.array([turned_to(mean, one, True)[0] for one in ranks])
            mean = np.angle(votes @ np.exp(2j * np.pi * turned)) / (2 * np.pi) % 1
        return mean
    # Their first principal component. An order that fits neither way round then has no say, rather than a random one.
    ranks = (ranks - 0.5) * np.sqrt(votes)[:, None]
    loadings = np.linalg.eigh((ranks * weights) @ ranks.T)[1][:, -1]
    mean = np.copysign(1, loadings[0]) * loadings @ ranks
    # Ranks squeeze a sparse end together, so go back to the spacing of the first order.
    return em.unit_range(np.sort(orders[0])[np.argsort(np.argsort(mean))])


def classical_scaling(distances: Array, shares: Array) -> Array:
    """Coordinates, widest first, that keep these distances from each row to each landmark as well as they can."""
    squared = distances**2 - shares @ distances**2
    left, values, _ = np.linalg.svd(squared - squared.mean(axis=1, keepdims=True), full_matrices=False)
    return left * np.sqrt(values)


def _reined_in(sample: Sample) -> Sample:
    """With far rows drawn towards the middle, in new principal axes. Otherwise one of them can be a whole axis."""
    radius = np.sqrt(squared_norms(sample.points)) + 1e-100
    excess = np.maximum(radius / (_REACH * weighted_quantiles(radius, sample.weights, (0.5,))[0]), 1)
    points = sample.points * ((1 + np.log(excess)) / excess)[:, None]  # They stay in order.
    return replace(sample, points=(points - sample.shares @ points) @ own_axes(points, sample.weights)).rounded()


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
