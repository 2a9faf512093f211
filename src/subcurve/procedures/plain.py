"""The principal curve in all columns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from subcurve.arrays import Array
from subcurve.fitting import em, hastie_stuetzle
from subcurve.fitting.cloud import Cloud
from subcurve.fitting.hastie_stuetzle import PrincipalFit
from subcurve.geometry.polyline import Polyline
from subcurve.outcome import Outcome, Verdict
from subcurve.procedures.finish import build_model, insists_on_curve, straight_line, wants_line
from subcurve.procedures.study import SEARCH_ROWS, Settings, Study
from subcurve.search.axes import MAX_CURVE_DIMS, supported_dims
from subcurve.search.starts import named_start
from subcurve.selection import held_out
from subcurve.selection.shape import Shape, choose_df, choose_start, choose_topology, tour_df
from subcurve.selection.verdict import records, verdict_on
from subcurve.smoothing import smoother_weights

_SCREEN_ROWS = 384
_POLISH_ROUNDS = 1
_NEGLIGIBLE_EXTENT = 1e-3  # of the curve's widest direction


@dataclass(frozen=True)
class Opening:
    """Where the Hastie-Stuetzle rounds start. `shape` is None if there was nothing to choose."""

    place: Array
    df: float
    closed: bool
    shape: Shape | None = None


def fit_plain(study: Study, settings: Settings) -> Outcome:
    if wants_line(study, settings):
        return straight_line(study, settings, Verdict())
    settings.report("searching")
    cloud = study.search_cloud(SEARCH_ROWS, min(supported_dims(study.cloud.size), MAX_CURVE_DIMS))
    opening = open_with(cloud, settings)
    if opening.shape is None:
        return fit_principal(study, settings, None, opening, partial(_judge_later, cloud, opening))
    kept = opening.shape.is_curved or insists_on_curve(study, settings)
    verdict = verdict_on(opening.shape, records(opening.shape, kept))
    return fit_principal(study, settings, None, opening, verdict) if kept else straight_line(study, settings, verdict)


def open_with(cloud: Cloud, settings: Settings) -> Opening:
    """Choose the start, and the df and topology where the settings leave them open."""
    closed, rng = bool(settings.closed), settings.rng()
    if settings.dfs and len(settings.dfs) == 1 and (settings.closed is not None or cloud.pins):
        df = settings.dfs[0]
        if settings.init != "auto":
            return Opening(named_start(cloud, settings.init, closed, rng), df, closed)
        fit, _ = choose_start(cloud.subset(slice(_SCREEN_ROWS)), "auto", [min(df, 32)], closed, 1.0, rng)
        return Opening(fit.place(cloud.points), df, closed)
    rungs = [df for df in held_out.DF_LADDER if df <= tour_df(cloud.size)]
    if settings.dfs and settings.dfs[-1] < rungs[-1]:
        rungs = [df for df in rungs if df < settings.dfs[-1]] + [settings.dfs[-1]]
    shape = choose_df(choose_start(cloud, settings.init, rungs, closed, 1.0, rng)[0], cloud, settings.dfs)
    if settings.closed is None and not cloud.pins:
        shape = choose_topology(shape, settings.dfs)
    fit = shape.chosen.fit
    return Opening(fit.place(cloud.points), fit.df, fit.curve.closed, shape)


def rounds_from(cloud: Cloud, opening: Opening, max_iter: int) -> PrincipalFit:
    first = hastie_stuetzle.smooth_rows(cloud, opening.place, cloud.shares, opening.df, opening.closed)
    return hastie_stuetzle.iterate(first.curve, cloud, opening.df, max_iter)


def fit_principal(
    study: Study,
    settings: Settings,
    basis: Array | None,
    opening: Opening,
    verdict: Verdict | Callable[[], Verdict],
) -> Outcome:
    """Run the rounds within `basis`, in the study's axes, or in all columns if that is None."""
    settings.report("fitting")
    df, whole = opening.df, replace(study.cloud, weights=study.sample_weights)
    whole = whole if basis is None else whole.mapped(basis)
    head = whole.subset(np.flatnonzero(study.typical)[: len(opening.place)])
    fit = settled = rounds_from(head, opening, settings.max_iter)
    if len(whole) > len(head):
        fit = hastie_stuetzle.iterate(fit.curve, whole, df, _POLISH_ROUNDS)
    vertices, reader = fit.curve.vertices, study.axes if basis is None else study.axes @ basis
    if basis is None and whole.n_dims > MAX_CURVE_DIMS:
        vertices, reader = _own_span(study, fit, df)
    curve = Polyline(vertices, opening.closed)

    weights = study.cloud.weights[study.typical][: len(study.head)]
    rows = study.frame.apply(study.head.table[:_SCREEN_ROWS]).times(reader)
    cloud = Cloud(rows, weights[:_SCREEN_ROWS], np.zeros(len(rows), int))
    variance = cloud.shares @ curve.project(rows)[1] / max(cloud.n_dims - 1, 1)
    mixture = em.free_noise(em.around(curve, variance * np.eye(cloud.n_dims), cloud, df), cloud, 2)
    mixture = em.for_new_rows(mixture, whole, df)
    model = build_model(study, settings, reader, reader.T, curve, np.eye(cloud.n_dims), mixture)
    return Outcome(model, df, settled.n_iter, settled.converged, verdict)


def _own_span(study: Study, fit: PrincipalFit, df: float) -> tuple[Array, Array]:
    """The curve in the few directions that it occupies, which keeps projection quick in a wide table."""
    if study.total_variance - np.trace(study.typical_cloud(len(study.cloud)).covariance) < 1e-9 or study.cloud.pins:
        nodes = fit.curve.vertices @ study.axes.T
    else:  # The axes leave some directions out, so smooth the columns themselves.
        weights = smoother_weights(fit.place, fit.weights, len(fit.curve.vertices), df, fit.curve.closed)
        shift = (study.frame.centre - study.census.frame.centre) / study.frame.scale
        nodes = study.sample.weighted_sums(weights) - shift
    extents, mixtures = np.linalg.eigh(nodes @ nodes.T)
    kept = np.flatnonzero(extents > _NEGLIGIBLE_EXTENT**2 * extents[-1])[::-1][: study.cloud.n_dims]
    reader = np.linalg.qr(nodes.T @ mixtures[:, kept])[0]
    return nodes @ reader, reader


def _judge_later(cloud: Cloud, opening: Opening) -> Verdict:
    fit = em.start(cloud, opening.place, opening.df, opening.closed, 1.0)
    shape = choose_df(fit, cloud, [opening.df])
    return verdict_on(shape, records(shape, True))
