"""Grow a tree: from the longest path of a spanning tree through the rows, add one limb at a time while that pays."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from operator import attrgetter

import numpy as np
from scipy.spatial.distance import cdist

from subcurve.arrays import Array
from subcurve.fitting import em
from subcurve.fitting.em import Fit
from subcurve.fitting.subspace import own_view
from subcurve.search import constants, moves
from subcurve.search.score import Candidate, Subspace, judge
from subcurve.search.starts import crowding, whitening_view
from subcurve.skeleton.routes import centres_of, longest_path, pieces_of, spanning_edges
from subcurve.skeleton.skeleton import Skeleton, tree

_CENTRES = 32
_PIECES = 150
_LEAST_ROWS_PER_CENTRE = 6
MAX_TIPS = 50
DF_PER_TIP = 3.5
_PATIENCE = 2  # limbs in a row that do not pay


def sprout(curve: Candidate, n_tips: int | None, rng: np.random.Generator) -> Fit | None:
    """The best tree in the curve's subspace, or the one with `n_tips`. None if no limb pays."""
    sample, mixture = curve.subspace.inside, curve.fit.mixture
    if n_tips == 2 or (not n_tips and curve.gain < 0):
        return None
    # Rows that the curve took for clutter may be a limb, so all count unless there are many.
    weights = sample.weights * (em.expect(mixture, sample).membership + 0.1 if mixture.clutter_share > 0.4 else 1)
    view = whitening_view(sample) if curve.fit.roundness == 0 else np.eye(sample.n_dims)
    grow = partial(_grow, curve.subspace, n_tips=n_tips, roundness=curve.fit.roundness)

    def some(count: float) -> int:
        return max(min(round(count), len(sample) // _LEAST_ROWS_PER_CENTRE), 4 * (n_tips or 1))

    def through_centres(view: Array, count: float, weights: Array = weights, least_tips: int = 2) -> Candidate:
        centres, held = centres_of(sample.points @ view, weights, some(count), rng)
        return grow(nested_trees(centres, held, spanning_edges(centres)), view, least_tips)

    best = through_centres(view, _CENTRES)
    # A second try, with centres to spare, in the coordinates where the noise is round.
    count = max(_CENTRES, 1.5 * curve.fit.df, 3 * best.fit.df)
    best = moves.best([best, through_centres(best.fit.mixture.metric.T, count, least_tips=best.n_tips - 1)])
    if best.slenderness > constants.SLENDER:
        # Centres join the nearest limb. Where slender limbs pass close by, only the rows show which one is theirs.
        own = own_view(curve.subspace.whole, curve.subspace.projection)
        count = max(_PIECES, 2.6 * best.fit.df)  # They come out fewer, and two make a degree of freedom.
        pieces = pieces_of(sample.points @ own, sample.weights, some(count))
        traced = grow(nested_trees(*pieces), own, best.n_tips - 1)
        is_as_likely = traced.is_unbroken and traced.merit > best.merit - best.error
        best = traced if is_as_likely else moves.best([best, traced])
    if best.fit.mixture.clutter_share > constants.BROKEN and best.has_flat_clutter:
        # A limb through clutter costs next to nothing, so one that keeps to the crowded rows need only do as well.
        clean = through_centres(view, _CENTRES, sample.weights * ((crowding(sample) > 0.25) + 1e-9))
        best = clean if clean.score > best.score - best.error else best
    return best.fit if best.n_tips > 2 else None


def _grow(
    subspace: Subspace, nested: Iterable[Skeleton], view: Array, least_tips: int, n_tips: int | None, roundness: float
) -> Candidate:
    """Add limbs until they stop paying, or there are `n_tips`. The trees are in the coordinates `points @ view`."""
    sample, quick = subspace.inside, replace(subspace, held_out=False)

    def fitted(rough: Skeleton) -> Candidate:
        tips = rough.graph.n_tips
        df = max(DF_PER_TIP * tips * (1.3 - 0.3 * roundness), len(rough.vertices) / 2)
        df = max(min(df, sample.size / 3), tips + 1)
        fit = em.start(rough.mapped(np.linalg.inv(view)), sample, df, roundness, view)
        return judge(quick, em.refine(fit, sample, moves.RUNG_STEPS))

    trials: list[Candidate] = []
    for rough in nested:
        if rough.graph.n_tips >= (n_tips or least_tips):
            trials.append(fitted(rough))
            # By merit, since the last few limbs that are missing count as flaws.
            best_tips = max(trials, key=attrgetter("merit")).n_tips
            if rough.graph.n_tips >= (n_tips or min(best_tips + _PATIENCE, MAX_TIPS)):
                break
    return moves.best(trials or [fitted(rough)])


def nested_trees(centres: Array, held: Array, edges: Array) -> Iterator[Skeleton]:
    """A spanning tree's longest path; then with the limb that holds most weight far from the rest; and so on."""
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
    """A mask of the branches on the way between the two tips that is longest and has most rows on it."""
    graph = fit.skeleton.graph
    mass = np.add.reduceat(np.sqrt(fit.mixture.mass), graph.breaks[:-1])
    ways = np.vstack([graph.lineages, np.zeros(len(mass), bool)])  # The root is a tip, too.
    between = (ways[:, None] ^ ways).reshape(-1, len(mass))
    return between[np.argmax(between @ mass)]
