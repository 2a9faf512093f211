"""Refit the chosen skeleton and its subspace to the whole sample."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import uniform_filter1d

from subcurve.arrays import Array, orthonormal
from subcurve.fitting import em, subspace
from subcurve.fitting.em import Fit
from subcurve.fitting.mixture import MAX_DIMS, Mixture
from subcurve.fitting.sample import Sample
from subcurve.model import CurveModel
from subcurve.procedures.finish import build_model, density_round
from subcurve.procedures.study import Study
from subcurve.result import Result, Verdict
from subcurve.search import constants, moves
from subcurve.search.axes import is_leading, own_axes, whitening
from subcurve.search.branching import main_path
from subcurve.search.score import Candidate
from subcurve.search.screening import SEARCH_ROWS, SUBSPACE_ROWS
from subcurve.settings import Settings
from subcurve.skeleton.skeleton import Skeleton, occupied_span
from subcurve.skeleton.smoothing import smooth

_WHOLE_SAMPLE_STEPS = 3


def refit(study: Study, settings: Settings, chosen: Candidate, verdict: Verdict) -> Result:
    settings.report("fitting")
    fit, projection, plain = chosen.fit, chosen.subspace.projection, chosen.fit.roundness == 1
    whole, axes = study.sample.leading(len(projection)), study.axes[:, : len(projection)]
    loadings = projection.T
    if not plain:
        typical = whole.subset(np.flatnonzero(study.typical)[:SUBSPACE_ROWS])
        fit, projection, loadings = _settle_subspace(fit, typical, projection)
    inside = whole.mapped(projection)
    head = inside.head(max(2 * SEARCH_ROWS, len(chosen.subspace.inside)))
    side_share = 0.0
    if fit.skeleton.graph.n_tips > 2 and not settings.branching:
        fit, on_path = _along_main_path(fit, inside)
        side_share, inside = 1 - inside.shares @ on_path, inside.subset(on_path)
        head, whole = inside.head(len(head)), whole.subset(on_path)
    if settings.dfs is None and len(inside) > len(chosen.subspace.inside):
        fit = _loosened(fit, inside.head(max(4 * SEARCH_ROWS, round(100 * fit.df))))
    fit = settled = em.refine(em.with_df(fit, fit.df, em.count_fine_edges(fit.df)), head, settings.max_iter - 1)
    fit = moves.enrich_noise(fit, head)
    if fit.varying and settings.dfs is None:
        fit = _tightened(fit, head)
    # Noise along a straight stretch is hard to measure, so take it to be round unless BIC objects,
    # or that fits only by calling more rows clutter.
    if not plain:
        round_fit = em.refine(replace(fit, roundness=1.0), head, settings.max_iter - 1)
        keeps_rows = round_fit.mixture.clutter_share < fit.mixture.clutter_share + constants.BROKEN
        if keeps_rows and _is_no_worse(round_fit, fit, head, head.n_dims * (head.n_dims + 1) / 2 - 1):
            fit = round_fit
    if len(inside) > len(head):
        fit = em.refine(fit, inside, _WHOLE_SAMPLE_STEPS)

    study = _with_rare_stretches(study, fit, study.sample.leading(len(projection)).mapped(projection))
    curve, metric, projection, loadings = fit.skeleton, fit.mixture.metric, axes @ projection, loadings @ axes.T
    mixture = em.refine(replace(fit, roundness=0.0), head, 3, move=False).mixture if fit.roundness else fit.mixture
    if plain:
        metric = np.eye(inside.n_dims)
        if study.sample.n_dims > inside.n_dims and not side_share:
            curve, mixture, span = _through_all_columns(fit, inside, study.sample)
            metric, projection = np.eye(span.shape[1]), study.axes @ span
            loadings = projection.T
    mixture = replace(
        em.for_new_rows(mixture, inside, fit.df), clutter_share=min(mixture.clutter_share + side_share, 0.9)
    )
    model = build_model(study, settings, projection, loadings, curve, metric, mixture)
    if not curve.closed and curve.graph.n_tips == 2:
        verdict = replace(verdict, findings=verdict.findings | _gap(model, study))
    return Result(model, fit.df, settled.n_iter + 1, settled.converged, verdict, scaling=study.scaling)


def _with_rare_stretches(study: Study, fit: Fit, inside: Sample) -> Study:
    """Rows that are unusual for the table but usual at their place, as at a gradient's end, are typical after all."""
    if study.typical.all():
        return study
    where, members = fit.locate(inside.points), em.expect(fit.mixture, inside).membership > 0.5
    order = np.flatnonzero(members)[np.argsort((where.edge + where.share)[members])]
    typical = study.typical.copy()
    typical[order] |= uniform_filter1d(1.0 * typical[order], 7) < 0.5
    return replace(study, typical=typical)


def _gap(model: CurveModel, study: Study) -> dict[str, float]:
    head = study.head_sample(model.projection)
    position = model.locate(head.points[model.mixture.evaluate(head.points).membership > 0.5])[0]
    gap = moves.widest_gap(position / model.curve.length, False)
    return {"gap_share": gap[1] - gap[0], "gap_from_end": min(gap[0], 1 - gap[1])} if gap else {}


def _is_no_worse(simpler: Fit, richer: Fit, sample: Sample, n_more: float) -> bool:
    return simpler.log_likelihood > richer.log_likelihood - n_more * np.log(sample.size) / 2 / sample.size


def _loosened(fit: Fit, sample: Sample) -> Fit:
    """More rows than the search saw may support more degrees of freedom."""
    fit = em.refine(fit, sample, 3)
    for df in [df for df in moves.ladder(sample.size) if df > fit.df]:
        looser = em.refine(em.with_df(fit, df), sample, 4)
        if _is_no_worse(fit, looser, sample, (df - fit.df) * (sample.n_dims - 1)):
            break
        fit = looser
    return fit


def _tightened(fit: Fit, sample: Sample) -> Fit:
    """With noise of one size, the curve may have wound through a wide stretch that wider noise explains."""
    for df in [df for df in moves.ladder(sample.size)[::-1] if max(fit.skeleton.graph.n_tips, 3) < df < fit.df]:
        stiffer = em.refine(em.with_df(fit, df, em.count_fine_edges(df)), sample, 3 * moves.RUNG_STEPS)
        if not _is_no_worse(stiffer, fit, sample, (fit.df - df) * (sample.n_dims - 1)):
            break
        fit = stiffer
    return fit


def _along_main_path(fit: Fit, sample: Sample) -> tuple[Fit, Array]:
    """The path through a tree that holds most rows, and a mask of those rows."""
    branches = main_path(fit)
    on_path = branches[fit.skeleton.graph.branch_of[fit.locate(sample.points).edge]]
    path = fit.skeleton.keeping(branches)
    df = max(fit.df * path.length / fit.skeleton.length, 4.0)
    return em.around(path, fit.mixture.noise, sample.subset(on_path), df, fit.roundness), on_path


def _through_all_columns(fit: Fit, inside: Sample, whole: Sample) -> tuple[Skeleton, Mixture, Array]:
    """Smooth every axis against the same places. Also gives the few directions in which that curve extends."""
    curve = replace(
        fit.skeleton,
        vertices=smooth(fit.skeleton.graph, em.expect(fit.mixture, inside, whole).sums, fit.df, whole.pins),
    )
    span = np.eye(whole.n_dims) if whole.n_dims <= 4 or whole.pins else occupied_span(curve.vertices)[:, :MAX_DIMS]
    curve, head = curve.mapped(span), whole.head(2 * SEARCH_ROWS).mapped(span)
    noise = em.start(curve, head, fit.df, 1.0).mixture.noise
    mixture = density_round(curve, noise, head, fit.df, has_clutter=True, varying=fit.varying)
    return curve, mixture, span


def _settle_subspace(fit: Fit, sample: Sample, projection: Array) -> tuple[Fit, Array, Array]:
    """The fit in coordinates with orthonormal loadings, with its projection and those loadings."""
    if is_leading(projection):
        return fit, projection, projection.T
    if projection.shape[1] < len(projection):
        matrix, _ = whitening(sample.points, sample.weights)
        basis = orthonormal(np.linalg.pinv(matrix) @ projection)
        fit = subspace.carry(fit, sample.mapped(projection), sample.mapped(matrix @ basis))
        fit, basis = subspace.turn(fit, sample.mapped(matrix), basis)
        projection = matrix @ basis
    inside = sample.mapped(projection)
    envelope = subspace.envelope(*subspace.unexplained(fit, inside, sample), projection, sample.size)
    if envelope is None:
        basis, triangle = np.linalg.qr(subspace.lift(sample, projection).T)
        settled = projection @ triangle.T
    else:
        basis = settled = envelope
    # Principal axes within the subspace make its coordinates the same whatever the search began from.
    turn = own_axes(sample.points @ settled, sample.weights)
    return subspace.carry(fit, inside, sample.mapped(settled @ turn)), settled @ turn, (basis @ turn).T
