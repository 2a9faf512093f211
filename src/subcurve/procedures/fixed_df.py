"""Hastie and Stuetzle's principal curve, for a given df."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from subcurve.arrays import Array
from subcurve.classic import hastie_stuetzle
from subcurve.classic.hastie_stuetzle import PrincipalFit
from subcurve.fitting import em
from subcurve.fitting.sample import Sample
from subcurve.procedures.finish import build_model, density_round, wants_line
from subcurve.procedures.line import straight_line
from subcurve.procedures.study import Study
from subcurve.procedures.verdict import as_columns, records, shape_of
from subcurve.result import Result, Verdict
from subcurve.search import moves, starts
from subcurve.search.axes import MAX_CURVE_DIMS, supported_dims
from subcurve.search.score import Candidate, judge, subspace_for
from subcurve.search.screening import SEARCH_ROWS
from subcurve.settings import Settings
from subcurve.skeleton.skeleton import Skeleton, occupied_span
from subcurve.skeleton.smoothing import LEAST_LOOP_DF, on_chain, smoother_matrix, vertex_shares

_SCREEN_ROWS = 384
_ROUTE_PRICE = 0.3  # nats per row, for each direction across the curve


@dataclass(frozen=True)
class Opening:
    """Where the Hastie-Stuetzle rounds start."""

    place: Array
    df: float
    closed: bool


def fit_fixed_df(study: Study, settings: Settings) -> Result:
    if wants_line(study, settings):
        return straight_line(study, settings, Verdict())
    assert settings.dfs is not None
    settings.report("searching")
    sample = study.search_sample(SEARCH_ROWS, min(supported_dims(study.sample.size), MAX_CURVE_DIMS))
    opening = open_with(sample, settings, settings.dfs[0])
    return fit_principal(study, settings, None, opening, partial(_verdict, sample, opening, study.total_variance))


def open_with(sample: Sample, settings: Settings, df: float, n_steps: int = 1) -> Opening:
    """Choose the start, and the topology where the settings leave it open."""
    closed, rng, head, start_df = bool(settings.closed), settings.rng(), sample.head(_SCREEN_ROWS), min(df, 32.0)
    chooses_topology = settings.closed is None and not sample.pins and df >= LEAST_LOOP_DF
    if settings.init != "auto":
        place = starts.named_places(sample, settings.init, closed, rng)
        if not chooses_topology:
            return Opening(place, df, closed)
        fit = starts.at_places(sample, place, start_df, closed, 1.0)
    else:
        fit = em.refine(starts.at_places(head, starts.plain_places(head, closed), start_df, closed, 1.0), head, n_steps)
        views = [np.eye(head.n_dims), starts.whitening_view(head)]
        routes = [em.refine(starts.along_tour(head, view, start_df, closed, 1.0, rng), head, n_steps) for view in views]
        route = max(routes, key=lambda route: route.log_likelihood)
        # A route can thread any wide cloud, in an order that means nothing. The wider the cloud, the more it pays.
        across, thinness = head.n_dims - 1, max(route.log_likelihood - head.normal_likelihood, 0)
        price = _ROUTE_PRICE * across * math.exp(-2 * thinness / across)
        fit = route if route.log_likelihood - price > fit.log_likelihood else fit
    if chooses_topology:
        fit = moves.closed_if_fitting(_judged(em.refine(fit, sample, moves.RUNG_STEPS), sample), [start_df])[0].fit
    return Opening(fit.place(sample.points), df, fit.skeleton.closed)


def judge_opening(sample: Sample, opening: Opening, n_fitted: int = 0) -> Candidate:
    fit = starts.at_places(sample, opening.place, opening.df, opening.closed, 0.0)
    return _judged(em.refine(fit, sample, moves.RUNG_STEPS), sample, n_fitted)


def _judged(fit: em.Fit, sample: Sample, n_fitted: int = 0) -> Candidate:
    return judge(subspace_for(fit, "leading", sample, np.eye(sample.n_dims), n_fitted, True), fit)


def _verdict(sample: Sample, opening: Opening, total_variance: float) -> Verdict:
    trial = judge_opening(sample, opening)
    table = as_columns(records([trial], trial, total_variance))
    return Verdict(trial.shows_bend, max(trial.gain, 0.0), table, shape_of(trial) if trial.shows_bend else "line")


def fit_principal(
    study: Study,
    settings: Settings,
    basis: Array | None,
    opening: Opening,
    verdict: Verdict | Callable[[], Verdict],
) -> Result:
    """Run the rounds within `basis`, in the study's axes, or in all columns if that is None."""
    settings.report("fitting")
    df, whole = opening.df, replace(study.sample, weights=study.drawn.weights)
    whole = whole if basis is None else whole.mapped(basis)
    head = whole.subset(np.flatnonzero(study.typical)[: len(opening.place)])
    first = hastie_stuetzle.smooth_rows(head, opening.place, head.shares, df, opening.closed)
    part = whole.subset(slice(max(2 * SEARCH_ROWS, len(whole) // 3)))
    fit = settled = hastie_stuetzle.iterate(first.curve, part, df, settings.max_iter)
    if len(whole) > len(part):
        fit = hastie_stuetzle.iterate(fit.curve, whole, df, 1)
    vertices, projection = fit.curve.vertices, study.axes if basis is None else study.axes @ basis
    if basis is None and whole.n_dims > 4 and not (whole.pins and study.is_complete):
        # Keeping only the directions that the curve occupies makes projection quick in a wide table.
        nodes = vertices @ projection.T if study.is_complete or whole.pins else _smooth_all_columns(study, fit, df)
        projection = occupied_span(nodes)[:, : whole.n_dims]
        vertices = nodes @ projection
    curve = Skeleton(vertices, fit.curve.graph)

    sample = study.head_sample(projection).subset(slice(_SCREEN_ROWS))
    variance = sample.shares @ curve.project(sample.points)[1] / max(sample.n_dims - 1, 1)
    mixture = density_round(curve, variance * np.eye(sample.n_dims), sample, df, has_clutter=False)
    model = build_model(study, settings, projection, projection.T, curve, np.eye(sample.n_dims), mixture)
    return Result(model, df, settled.n_iter, settled.converged, verdict, scaling=study.scaling)


def _smooth_all_columns(study: Study, fit: PrincipalFit, df: float) -> Array:
    graph = fit.curve.graph
    shares = vertex_shares(graph, on_chain(graph, fit.place)).toarray() * fit.weights[:, None]
    return study.weighted_sums(shares @ smoother_matrix(graph, shares.sum(axis=0), df).T)
