"""A steady tree for a thick cloud: the one that keeps the average distances along a dozen rough ones.

A spanning tree through a few centres changes with every draw of the centres. The average of many does not.
"""

import numpy as np
from scipy.spatial.distance import cdist

from subcurve.arrays import Array, mean_and_covariance, rounder, whitener
from subcurve.fitting.sample import Sample
from subcurve.search import constants
from subcurve.search.branching import MAX_TIPS, nested_trees
from subcurve.search.consensus import LANDMARKS, classical_scaling
from subcurve.skeleton.graph import Graph
from subcurve.skeleton.routes import centres_of, spanning_edges
from subcurve.skeleton.skeleton import Location, Skeleton

_ROUGH_CENTRES = (8, 10, 12, 14, 16, 20) * 2
_CENTRES = 16
_ROWS_PER_CENTRE = 4
_DIMS = 6  # in which the average distances are laid out
_ROUNDNESS = 0.5  # Few centres leave part of the tree itself in the noise round them.


def average_tree(sample: Sample, n_tips: int | None, n_edges: int, rng: np.random.Generator) -> tuple[Graph, Location]:
    """The graph of a tree with about `n_edges` edges, and each row's place on it."""
    distances = np.mean([_rough_distances(sample, count, rng) for count in _ROUGH_CENTRES], axis=0)
    laid_out = classical_scaling(distances, sample.shares)[:, :_DIMS]
    # Limbs that were asked for, though the rough trees left them out, show once the rows' own coordinates count.
    own = sample.points * (laid_out[:, 0].std() / sample.points[:, 0].std())
    for share in (0.0, 0.25, 1.0, 4.0):
        seen = np.hstack([laid_out, share * own]) if share else laid_out
        centres, held = _centres(seen, sample, max(_CENTRES, round((4 + share) * (n_tips or 0))), rng)
        tree = _pruned(centres, held, _in_noise_units(seen, centres, sample)[0], n_tips).resampled(n_edges)
        if tree.graph.n_tips >= (n_tips or 0):
            break
    return tree.graph, _within(tree, seen)


def _rough_distances(sample: Sample, n_centres: int, rng: np.random.Generator) -> Array:
    """From each row to each landmark row, along one spanning tree. Their mean is 1."""
    centres, held = _centres(sample.points, sample, n_centres, rng)
    means, points = _in_noise_units(sample.points, centres, sample)
    tree = _pruned(means, held, means, None)
    edge, share = _within(tree, points)
    landmarks = Location(edge[:LANDMARKS], share[:LANDMARKS])
    distances = tree.path_distance(Location(edge[:, None], share[:, None]), landmarks)
    return distances / (distances.mean() or 1)


def _centres(seen: Array, sample: Sample, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    return centres_of(seen, sample.weights, max(min(count, len(sample) // _ROWS_PER_CENTRE), count // 2, 3), rng)


def _in_noise_units(seen: Array, centres: Array, sample: Sample) -> tuple[Array, Array]:
    """The mean of the rows that are `seen` nearest to each centre, and the rows, where the noise has spread one."""
    nearest = cdist(seen, centres, "sqeuclidean").argmin(axis=1)
    shares = (nearest == np.arange(len(centres))[:, None]) * sample.shares
    means = shares @ sample.points / (shares.sum(axis=1, keepdims=True) + 1e-300)
    noise = mean_and_covariance(sample.points - means[nearest], sample.weights)[1] + 1e-6 * sample.spread
    matrix = whitener(rounder(noise, _ROUNDNESS)).T
    return means @ matrix, sample.points @ matrix


def _pruned(centres: Array, held: Array, means: Array, n_tips: int | None) -> Skeleton:
    """The spanning tree of the centres, with `n_tips`, or else with the limbs whose `means` reach out of the noise."""
    kept, length = None, 0.0
    for tree in nested_trees(centres, held, spanning_edges(centres)):
        longer = Skeleton(means[cdist(tree.vertices, centres).argmin(axis=1)], tree.graph).length
        if kept and (tree.graph.n_tips > (n_tips or MAX_TIPS) or (not n_tips and longer < length + constants.LIMB)):
            break
        kept, length = tree, longer
    assert kept is not None
    return kept


def _within(tree: Skeleton, points: Array) -> Location:
    edge, share = tree.locate(points)[0]
    return Location(edge, np.clip(share, 0, 1))
