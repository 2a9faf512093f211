"""Chang and Kustra's procedure: the kernel subspace for each sigma, tuned by reconstruction error."""

from dataclasses import dataclass, replace

import numpy as np

from subcurve.arrays import Array
from subcurve.classic import hastie_stuetzle, kernel_criterion
from subcurve.fitting.sample import Sample
from subcurve.procedures.finish import check_feasible, insists_on_curve, wants_line
from subcurve.procedures.fixed_df import Opening, fit_principal, judge_opening, open_with
from subcurve.procedures.line import straight_line
from subcurve.procedures.study import Study
from subcurve.procedures.verdict import Record, as_columns, shape_of
from subcurve.result import LinearMap, Result, SubspaceResult, Verdict
from subcurve.search import moves
from subcurve.search.axes import own_axes
from subcurve.search.score import Candidate
from subcurve.search.screening import SEARCH_ROWS
from subcurve.settings import Settings
from subcurve.skeleton.smoothing import LEAST_LOOP_DF

_N_SIGMAS = 7
_MOST_DF = 21  # Reconstruction error always favours more, so the list has to stop somewhere.
_START_ROWS = 300
_FOLD_ROUNDS = 5


@dataclass(frozen=True)
class KernelFit:
    """`basis` is in the study's axes, and `sigma` in the user's units."""

    basis: Array
    sigma: float
    eigenvalue: float
    n_iter: int
    converged: bool


@dataclass(frozen=True)
class Tuning:
    subspace: KernelFit
    opening: Opening
    judged: Candidate
    table: list[Record]


def fit_kernel_subspace(study: Study, settings: Settings) -> SubspaceResult:
    """The subspace alone, and how each candidate scored if there was a choice."""
    check_feasible(study, settings)
    sizes, sigmas = _sizes(study, settings), _sigmas(study, settings)
    settings.report("searching")
    if len(sizes) * len(sigmas) > 1 and study.can_bend and sizes != [1]:
        tuning = _tune(study, settings)
        found, results = tuning.subspace, as_columns(tuning.table)
    else:  # With no curve to validate, the middle of the range has to do.
        found, results = _search(study, settings, sizes[0], sigmas[len(sigmas) // 2]), {}
    settings.report("fitting")
    found = _climb(study, settings, study.sample.rounded(), found.sigma, [found.basis])
    linear = LinearMap(study.scaler.shifted(-study.centre), study.unit, (study.axes @ found.basis).T)
    return SubspaceResult(linear, found.sigma, found.eigenvalue, found.n_iter, found.converged, results)


def fit_eigenvalue(study: Study, settings: Settings) -> Result:
    if wants_line(study, settings):
        return straight_line(study, settings, Verdict())
    settings.report("searching")
    tuning = _tune(study, settings)
    judged = tuning.judged
    kept = judged.shows_bend or insists_on_curve(study, settings)
    table = as_columns({**row, "chosen": row["chosen"] and kept} for row in tuning.table)
    verdict = Verdict(
        judged.shows_bend, max(judged.gain, 0.0), table, shape_of(judged) if judged.shows_bend else "line"
    )
    if not kept:
        return straight_line(study, settings, verdict)
    found = tuning.subspace
    if len(study.sample) > SEARCH_ROWS:
        found = _climb(study, settings, study.typical_sample(len(study.sample)).rounded(), found.sigma, [found.basis])
    return replace(fit_principal(study, settings, found.basis, tuning.opening, verdict), sigma=found.sigma)


def _sizes(study: Study, settings: Settings) -> list[int]:
    return [k for k in settings.n_dims or [2] if k <= study.sample.n_dims] or [study.sample.n_dims]


def _sigmas(study: Study, settings: Settings) -> list[float]:
    """By default, from half the narrowest axis's variance to the widest's; beyond that the criterion is PCA."""
    if settings.sigmas:
        return list(settings.sigmas)
    variances = study.typical_sample(len(study.sample)).covariance.diagonal() * study.unit**2
    return np.geomspace(max(variances[-1], variances[0] / 1e3) / 2, variances[0], _N_SIGMAS).tolist()


def _climb(study: Study, settings: Settings, sample: Sample, sigma: float, starts: list[Array]) -> KernelFit:
    width = float(np.float32(sigma / study.unit**2))  # Rounded like the sample, and for the same reason.
    value, basis, n_iter, converged = kernel_criterion.maximise(
        sample.points, sample.shares, width, starts, settings.max_iter
    )
    # Within the subspace, use its principal axes, so that the coordinates do not depend on the start.
    return KernelFit(basis @ own_axes(sample.points @ basis, sample.weights), sigma, value, n_iter, converged)


def _search(study: Study, settings: Settings, n_dims: int, sigma: float) -> KernelFit:
    """Compare starts on a few rows, then climb from the best on more."""
    sample = study.search_sample(SEARCH_ROWS, study.sample.n_dims)
    starts = kernel_criterion.starting_bases(sample.n_dims, n_dims, settings.rng())
    found = _climb(study, settings, sample.subset(slice(_START_ROWS)), sigma, starts)
    return _climb(study, settings, sample, sigma, [found.basis]) if len(sample) > _START_ROWS else found


def _tune(study: Study, settings: Settings) -> Tuning:
    sample = study.search_sample(SEARCH_ROWS, study.sample.n_dims)
    dfs = settings.dfs or [df for df in moves.ladder(sample.size) if df <= _MOST_DF]
    table, options = [], []
    for n_dims in [k for k in _sizes(study, settings) if k > 1]:
        for sigma in _sigmas(study, settings):
            found = _search(study, settings, n_dims, sigma)
            inside = sample.mapped(found.basis)
            opening = open_with(inside, settings, min(_MOST_DF, moves.ladder(sample.size)[-1]), moves.RUNG_STEPS)
            for df in [df for df in dfs if df >= LEAST_LOOP_DF or not opening.closed] or dfs:
                trial = replace(opening, df=df, closed=opening.closed and df >= LEAST_LOOP_DF)
                error = _reconstruction_error(inside, trial) * study.unit**2
                table.append({"sigma": sigma, "n_dims": n_dims, "df": df, "closed": trial.closed, "error": error})
                options.append((found, trial))
    # A larger subspace leaves more directions to err in, so compare per direction across the curve.
    best = min(range(len(table)), key=lambda i: table[i]["error"] / (table[i]["n_dims"] - 1))
    found, opening = options[best]
    n_dims = found.basis.shape[1]
    judged = judge_opening(sample.mapped(found.basis), opening, n_dims * (sample.n_dims - n_dims))
    return Tuning(found, opening, judged, [{**row, "chosen": i == best} for i, row in enumerate(table)])


def _reconstruction_error(inside: Sample, opening: Opening) -> float:
    """Mean squared distance of held-out rows from the curve, within the subspace."""
    judged, inside = inside.judged, replace(inside, given=opening.place)
    distances = np.empty(len(judged))
    for fitted, held in inside.splits if inside.validation is None else [(inside, np.ones(len(judged), bool))]:
        assert fitted.given is not None
        curve = hastie_stuetzle.smooth_rows(fitted, fitted.given, fitted.shares, opening.df, opening.closed).curve
        curve = hastie_stuetzle.iterate(curve, fitted, opening.df, _FOLD_ROUNDS).curve
        distances[held] = curve.project(judged.points[held])[1]
    return float(judged.shares @ distances)
