"""A fitted tree seen from its root: branches, lineages, and where the root lies."""

from dataclasses import replace

import numpy as np
from scipy.stats import rankdata

from subcurve.arrays import Array
from subcurve.model import CurveModel
from subcurve.posterior import edge_places, posteriors
from subcurve.skeleton.graph import chain
from subcurve.skeleton.skeleton import Location, Skeleton

_ROOT_ROWS = 2_000
_ROOT_PLACES = 150
_NEAR_TIP = 0.06  # of the longest way from it
_SUPPORT_ROWS = 4_000


def branch_shares(model: CurveModel) -> Array:
    """The share of the rows on each branch."""
    graph = model.curve.graph
    on = graph.branch_of[edge_places(model.mixture, model.curve, model.metric)[0].edge]
    return np.bincount(on, model.mixture.mass, len(graph.counts))


def lineage_shares(model: CurveModel) -> Array:
    """[b, i] is the chance that a row on branch b goes on to tip i, if it chooses at each fork as the rows did."""
    graph = model.curve.graph
    beyond = (branch_shares(model) + 1e-9) @ graph.ancestry
    siblings = graph.branch_parents[:, None] == graph.branch_parents
    chosen = np.log(beyond / (siblings @ beyond))
    reached = np.exp(graph.lineages @ chosen)[None] * graph.lineages.T
    return reached / reached.sum(axis=1, keepdims=True)


def branch_support(model: CurveModel) -> Array:
    """For each branch, the chance that a row from it is told apart from the rest of the tree.

    Near 1, the branch stands clear of the noise. Below about 0.7 it is hardly longer than the noise is wide.
    """
    mixture, graph = replace(model.mixture, clutter_share=0.0), model.curve.graph
    on_branch = np.eye(len(graph.counts))[graph.branch_of[edge_places(mixture, model.curve, model.metric)[0].edge]]
    draws = mixture.sample(_SUPPORT_ROWS, np.random.default_rng(0))
    chances = np.vstack([posterior.weight @ on_branch for _, posterior in posteriors(mixture, draws, None)])
    return np.square(chances).sum(axis=0) / np.maximum(chances.sum(axis=0), 1e-300)


def along_lineage(model: CurveModel, lineage: int) -> CurveModel:
    """The path from the root to one tip. Rows of the other branches count as its clutter."""
    tree, mixture = model.curve, model.mixture
    path = tree.keeping(tree.graph.lineages[lineage])
    where = edge_places(mixture, tree, model.metric)[0]
    on_path = tree.graph.lineages[lineage][tree.graph.branch_of[where.edge]]
    on_path = on_path if on_path.any() else ~on_path
    along, order = tree.position(where)[on_path], np.argsort(tree.position(where)[on_path])
    even = path.resampled(max(int(on_path.sum()), 2))

    def carried(values: Array) -> Array:
        return np.interp(even.arc[1:] - even.lengths / 2, along[order], values[on_path][order])

    mass, width = carried(mixture.mass), carried(mixture.width)
    clock = model.clock and replace(model.clock, times=carried(model.clock.times))
    share = 1 - (1 - mixture.clutter_share) * mixture.mass[on_path].sum()
    mixture = replace(
        mixture, skeleton=even, mass=mass / mass.sum(), width=width, clutter_share=min(max(share, 0.0), 0.99)
    )
    return replace(model, curve=Skeleton(path.vertices, chain(len(path.vertices), False)), mixture=mixture, clock=clock)


def rooted(model: CurveModel, where: Location, by: Array | None, start: Array | None) -> CurveModel:
    """With the root among the rows `start`, or else where distance from it rises best with `by`."""
    tree = model.curve
    where = Location(where.edge, np.clip(where.share, 0, 1))
    places, n_tips = tree.landmarks(_ROOT_PLACES), tree.graph.n_tips

    def distances(rows: Array) -> Array:
        return tree.path_distance(places, Location(where.edge[rows], where.share[rows]))

    if start is None:
        assert by is not None
        rows = _some(np.flatnonzero(np.isfinite(by)))
        ranks = rankdata(distances(rows), axis=1)
        fit = (
            (ranks - ranks.mean())
            @ rankdata(by[rows])
            / np.sqrt(ranks.var(axis=1) * rankdata(by[rows]).var() + 1e-300)
            / len(rows)
        )
        best = int(fit.argmax())
        # Early rows are often tied, which leaves the root anywhere among them. A tip that does as well is likelier.
        best = int(tip) if fit[tip := fit[:n_tips].argmax()] > fit[best] - 0.01 else best
    else:
        to_start = distances(_some(start))
        best = int(to_start.mean(axis=1).argmin())
        tip = int(to_start[:n_tips].mean(axis=1).argmin())
        # The root is that tip if it is close by, or if the rows nearest to it are mostly given ones.
        everyone, middle = distances(_some(np.arange(len(where.edge))))[tip], np.median(to_start[tip])
        given = np.mean(to_start[tip] <= middle / 2) * len(start) / len(where.edge)
        is_end = middle < _NEAR_TIP * everyone.max() or 2 * given >= np.mean(everyone <= middle / 2)
        best = tip if is_end else best
    return replace(model, curve=tree.rooted_at(int(places.edge[best, 0]), float(places.share[best, 0])))


def _some(rows: Array) -> Array:
    return rows[:: -(-len(rows) // _ROOT_ROWS)]
