"""The principal curve in all columns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from subcurve.arrays import Array
from subcurve.fitting import em, hastie_stuetzle
from subcurve.fitting.cloud import Cloud
from subcurve.fitting.hastie_stuetzle import PrincipalFit
from subcurve.geometry.polyline import Polyline, occupied_span
from subcurve.outcome import Outcome, Verdict
from subcurve.procedures.finish import build_model, insists_on_curve, straight_line, wants_line
from subcurve.procedures.study import SEARCH_ROWS, Settings, Study
from subcurve.search.axes import LEADING_DIMS, MAX_CURVE_DIMS, supported_dims
from subcurve.search.starts import named_start
from subcurve.selection.candidates import rival_price
from subcurve.selection.shape import Shape, choose_df, choose_start, choose_topology, start_dfs
from subcurve.selection.verdict import records, verdict_on
from subcurve.smoothing import smoother_weights

_SCREEN_ROWS = 384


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
    rungs = start_dfs(cloud.size)
    if settings.dfs and settings.dfs[-1] < rungs[-1]:
        rungs = [df for df in rungs if df < settings.dfs[-1]] + [settings.dfs[-1]]
    # A bend shows best in the axes that it occupies, and few rows cannot show it in more.
    shown = []
    for n_dims in sorted({min(k, cloud.n_dims) for k in LEADING_DIMS}):
        inside = cloud.leading(n_dims)
        fit, is_route = choose_start(inside, settings.init, rungs, closed, 1.0, rng)
        shape = choose_df(fit, inside, settings.dfs)
        if shape.is_curved:
            price = rival_price("route" if is_route else "leading", shape.gain(shape.chosen)[0], n_dims)
            shown.append((shape.merit - price, shape))
    shape = max(shown, key=lambda entry: entry[0])[1] if shown else shape
    if settings.closed is None and not cloud.pins:
        shape = choose_topology(shape, settings.dfs)
    fit = shape.chosen.fit
    return Opening(fit.place(shape.cloud.points), fit.df, fit.curve.closed, shape)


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
    first = hastie_stuetzle.smooth_rows(head, opening.place, head.shares, df, opening.closed)
    part = whole.subset(slice(max(2 * SEARCH_ROWS, len(whole) // 3)))
    fit = settled = hastie_stuetzle.iterate(first.curve, part, df, settings.max_iter)
    if len(whole) > len(part):
        fit = hastie_stuetzle.iterate(fit.curve, whole, df, 1)
    vertices, reader = fit.curve.vertices, study.axes if basis is None else study.axes @ basis
    if basis is None and whole.n_dims > 4 and not (whole.pins and study.is_complete):
        # Keeping only the directions that the curve occupies makes projection quick in a wide table.
        nodes = vertices @ reader.T if study.is_complete or whole.pins else _smooth_all_columns(study, fit, df)
        reader = occupied_span(nodes)[:, : whole.n_dims]
        vertices = nodes @ reader
    curve = Polyline(vertices, opening.closed)

    cloud = study.head_cloud(reader).subset(slice(_SCREEN_ROWS))
    variance = cloud.shares @ curve.project(cloud.points)[1] / max(cloud.n_dims - 1, 1)
    mixture = em.free_noise(em.around(curve, variance * np.eye(cloud.n_dims), cloud, df), cloud, 2)
    mixture = em.for_new_rows(mixture, whole, df)
    model = build_model(study, settings, reader, reader.T, curve, np.eye(cloud.n_dims), mixture)
    return Outcome(model, df, settled.n_iter, settled.converged, verdict)


def _smooth_all_columns(study: Study, fit: PrincipalFit, df: float) -> Array:
    weights = smoother_weights(fit.place, fit.weights, len(fit.curve.vertices), df, fit.curve.closed)
    return study.sample.weighted_sums(weights) - (study.frame.centre - study.census.frame.centre) / study.frame.scale


def _judge_later(cloud: Cloud, opening: Opening) -> Verdict:
    fit = em.start(cloud, opening.place, opening.df, opening.closed, 1.0)
    shape = choose_df(fit, cloud, [opening.df])
    return verdict_on(shape, records(shape, True))
