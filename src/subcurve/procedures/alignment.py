"""Learn the effects of batches and covariates together with the skeleton.

Giving every batch the same mean is right only if they all cover the same stretch. Where a thin skeleton shows,
each batch is laid on it wherever it fits.
"""

from dataclasses import replace

import numpy as np

from subcurve.arrays import Array
from subcurve.fitting import em
from subcurve.fitting.em import Fit
from subcurve.fitting.sample import Sample
from subcurve.known.effects import register
from subcurve.procedures.study import Study
from subcurve.search import constants
from subcurve.search.score import Candidate
from subcurve.search.screening import GRAPH_ROWS, SEARCH_ROWS
from subcurve.settings import Settings
from subcurve.skeleton.smoothing import smoother_matrix, vertex_shares

_SEEDS = 3
_LEAST_SEED_ROWS = 60
_MOST_REGISTERED = 40
_ROUNDS = 2
_LEAST_OVERLAP = 0.15  # the share of a batch's labels that place must leave open
_REGRESSIONS = 3


def aligned(study: Study, settings: Settings, plain: bool) -> Study:
    """The study with the effects under which a thin skeleton scores best. If none shows, it is unchanged."""
    assert study.effects is not None
    batches = study.drawn.design[:, : len(study.effects.labels)] > 0
    centred = study.search(settings, plain).best()
    options = [_register_all(study, batches, centred, settings, plain)] if centred.is_thin else []
    # Batches on different stretches hide the skeleton when they are centred, but each shows a part of it.
    n_seeds = 0 if options and _was_aligned(centred, options[0][0]) else _SEEDS
    for batch in np.argsort(-batches.sum(axis=0), kind="stable")[:n_seeds]:
        if _LEAST_SEED_ROWS <= batches[:, batch].sum() < len(batches):
            seed = study.search(replace(settings, closed=None), plain, batches[:, batch]).best()
            options += [_register_all(study, batches, seed, settings, plain)] if seed.is_thin else []
    best, shifts = max(
        (option for option in options if option[0].is_thin),
        key=lambda option: _likelihood(option[0]),
        default=(centred, None),
    )
    return study if shifts is None or best.score < centred.score / 2 else study.with_effects(shifts)


def _likelihood(candidate: Candidate) -> float:
    """Of whole rows, which favours laying batches on each other; and some score, which favours a longer bend."""
    whole = candidate.subspace.whole.normal_likelihood + candidate.thinness
    return whole + candidate.score - candidate.strength / 2


def _was_aligned(centred: Candidate, registered: Candidate) -> bool:
    """Whether the centred batches already lay on one clear strand, which laying them on it hardly improved."""
    is_whole = (
        centred.flaws < 2 * constants.FREE_FLAWS and centred.fit.mixture.clutter_share < 0.03 and centred.n_tips <= 2
    )
    return is_whole and registered.thinness < centred.thinness + constants.CLEAR


def _register_all(
    study: Study, batches: Array, seed: Candidate, settings: Settings, plain: bool
) -> tuple[Candidate, Array]:
    """Lay each batch on the seed's skeleton, fit again, and repeat. Returns the last fit and the further effects."""
    whole, design, batches = study.sample.head(GRAPH_ROWS), study.drawn.design[:GRAPH_ROWS], batches[:GRAPH_ROWS]
    projection = np.pad(seed.subspace.projection, ((0, whole.n_dims - len(seed.subspace.projection)), (0, 0)))
    lifted, shifts, candidate = np.linalg.pinv(projection), np.zeros((design.shape[1], whole.n_dims)), seed
    for _ in range(_ROUNDS):
        points = (whole.points - design @ shifts) @ projection
        for batch in np.argsort(-batches.sum(axis=0), kind="stable")[:_MOST_REGISTERED]:
            if batches[:, batch].sum() > 2:
                shifts[batch] += register(candidate.fit.mixture, points[batches[:, batch]][:SEARCH_ROWS]) @ lifted
        moved = replace(whole, points=whole.points - design @ shifts)
        search = replace(study.search(settings, plain), sample=moved, typical=np.ones(len(moved), bool))
        candidate = search.screen("hidden", projection, 0)
        fit = candidate.fit
        for _ in range(_REGRESSIONS):
            shifts += _given_places(fit, moved, projection, design)[0]
            moved = replace(whole, points=whole.points - design @ shifts)
            fit = em.refine(fit, moved.mapped(projection), 3)
        candidate = replace(search, sample=moved).screen("hidden", projection, 0, fit)
    return candidate, shifts


def _given_places(fit: Fit, sample: Sample, projection: Array, design: Array) -> tuple[Array, Array]:
    """Least-squares effects beside a smooth function of place; and the share of each that place leaves open."""
    inside, graph = sample.mapped(projection), fit.skeleton.graph
    weights = sample.shares * (em.expect(fit.mixture, inside).trust + 1e-3)
    shares = vertex_shares(graph, fit.locate(inside.points))
    smoother = smoother_matrix(graph, shares.T @ weights, fit.df)
    left_design, left = (
        values - shares @ (smoother @ (shares.T @ (values * weights[:, None]))) for values in (design, sample.points)
    )
    spread = weights @ np.square(design - weights @ design / weights.sum()) + 1e-300
    normal = (left_design.T * weights) @ left_design
    return np.linalg.solve(
        normal + 1e-3 * np.diag(spread), (left_design.T * weights) @ left
    ), normal.diagonal() / spread


def confounded_batch(study: Study, chosen: Candidate | None) -> int | None:
    """The batch whose offset can least be told from position, if any cannot."""
    assert study.effects is not None
    n_labels = len(study.effects.labels)
    if n_labels < 2:
        return None
    if chosen is not None:  # It shares no stretch of the skeleton with another batch.
        sample, projection = study.sample.head(GRAPH_ROWS), chosen.subspace.projection
        left = _given_places(chosen.fit, sample.leading(len(projection)), projection, study.drawn.design[:GRAPH_ROWS])[
            1
        ][:n_labels]
        left[~study.drawn.design[:GRAPH_ROWS, :n_labels].any(axis=0)] = 1
        return int(left.argmin()) if left.min() < _LEAST_OVERLAP else None
    # With no shape to go by, it was centred; and that moved it mostly along the order, by more than the rows spread.
    shifts = study.effects.shifts[:n_labels] @ study.axes
    along = np.abs(shifts[:, 0]) * (shifts[:, 0] ** 2 > np.square(shifts).sum(axis=1) / 2)
    return int(along.argmax()) if along.max() > np.sqrt(study.sample.covariance[0, 0]) else None
