"""Grow a tree: from the longest path of a spanning tree through the rows, add one limb at a time while that pays."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from subcurve.arrays import Array
from subcurve.fitting import em
from subcurve.fitting.em import Fit
from subcurve.search import moves
from subcurve.search.score import Candidate, judge
from subcurve.skeleton.routes import centres_of, longest_path, spanning_edges
from subcurve.skeleton.skeleton import Skeleton, tree

_CENTRES = 32
_LEAST_ROWS_PER_CENTRE = 6
_DF_PER_TIP = 4.5
_PATIENCE = 2  # limbs in a row that do not pay


def sprout(curve: Candidate, n_tips: int | None, rng: np.random.Generator) -> Fit | None:
    """The best tree in the curve's subspace, or the one with `n_tips`. None if no limb pays."""
    sample, mixture = curve.subspace.inside, curve.fit.mixture
    if n_tips == 2 or (not n_tips and curve.gain < 0):
        return None
    quick = replace(curve.subspace, held_out=False)
    # Rows that the curve took for clutter may be a limb, so all count unless there are many.
    weights = sample.weights * (em.expect(mixture, sample).membership + 0.1 if mixture.clutter_share > 0.4 else 1)
    n_centres = min(max(_CENTRES, round(curve.fit.df), 4 * (n_tips or 0)), len(sample) // _LEAST_ROWS_PER_CENTRE)
    centres, held = centres_of(sample.points @ mixture.metric.T, weights, max(n_centres, 4), rng)
    trials: list[Candidate] = []
    for rough in nested_trees(centres, held):
        tips = rough.graph.n_tips
        if tips < (n_tips or 2):
            continue
        df = max(min(_DF_PER_TIP * tips, sample.size / 3), tips + 1)
        trials.append(judge(quick, moves.refitted(curve, rough.mapped(np.linalg.inv(mixture.metric.T)), df)))
        if n_tips or tips >= moves.best(trials).fit.skeleton.graph.n_tips + _PATIENCE:
            break
    fit = moves.best(trials).fit if trials else None
    return fit if fit and fit.skeleton.graph.n_tips > 2 else None


def nested_trees(centres: Array, held: Array) -> Iterator[Skeleton]:
    """The spanning tree's longest path; then with the limb that holds most weight far from the rest; and so on."""
    edges = spanning_edges(centres)
    root = int(longest_path(centres, edges)[0][0])
    whole = tree(np.column_stack([centres, held]), edges, root)
    centres, held, parents = whole.vertices[:, :-1], whole.vertices[:, -1], whole.graph.parents
    above = np.eye(len(centres), dtype=bool)  # [a, b]: b lies on the way from the root to a
    for vertex, parent in enumerate(parents, 1):
        above[vertex] |= above[parent]
    apart = cdist(centres, centres, "sqeuclidean")
    kept = above[Skeleton(centres, whole.graph).arc.argmax()].copy()
    while True:
        yield tree(centres, whole.graph.edges[kept[1:]], 0)
        if kept.all():
            return
        missed = held * apart[:, kept].min(axis=1)
        kept |= above[np.argmax(above @ missed + 1e-300 * ~kept)]


def main_path(fit: Fit) -> Array:
    """A mask of the branches on the way between the two tips that has most rows on it."""
    graph = fit.skeleton.graph
    mass = np.add.reduceat(fit.mixture.mass, graph.breaks[:-1])
    ways = np.vstack([graph.lineages, np.zeros(len(mass), bool)])  # The root is a tip, too.
    between = (ways[:, None] ^ ways).reshape(-1, len(mass))
    return between[np.argmax(between @ mass)]
