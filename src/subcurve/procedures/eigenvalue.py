"""Chang and Kustra's procedure: the kernel subspace for each sigma, tuned by reconstruction error."""

from dataclasses import dataclass, replace

import numpy as np

from subcurve.arrays import Array
from subcurve.fitting import hastie_stuetzle
from subcurve.fitting.cloud import Cloud
from subcurve.outcome import LinearMap, Outcome, SubspaceOutcome, Verdict
from subcurve.procedures.finish import check_feasible, insists_on_curve, straight_line, wants_line
from subcurve.procedures.plain import Opening, fit_principal, open_with
from subcurve.procedures.study import SEARCH_ROWS, Settings, Study
from subcurve.search import kernel_criterion
from subcurve.search.axes import own_axes
from subcurve.selection import held_out
from subcurve.selection.shape import Shape, chance_gain
from subcurve.selection.verdict import Record, as_columns, verdict_on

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
    shape: Shape
    table: list[Record]


def fit_kernel_subspace(study: Study, settings: Settings) -> SubspaceOutcome:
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
    found = _climb(study, settings, study.cloud.rounded(), found.sigma, [found.basis])
    linear = LinearMap(study.census.frame, study.census.unit, (study.axes @ found.basis).T)
    return SubspaceOutcome(linear, found.sigma, found.eigenvalue, found.n_iter, found.converged, results)


def fit_eigenvalue(study: Study, settings: Settings) -> Outcome:
    if wants_line(study, settings):
        return straight_line(study, settings, Verdict())
    settings.report("searching")
    tuning = _tune(study, settings)
    kept = tuning.shape.is_curved or insists_on_curve(study, settings)
    verdict = verdict_on(tuning.shape, ({**row, "chosen": row["chosen"] and kept} for row in tuning.table))
    if not kept:
        return straight_line(study, settings, verdict)
    found = tuning.subspace
    if len(study.cloud) > SEARCH_ROWS:
        found = _climb(study, settings, study.typical_cloud(len(study.cloud)).rounded(), found.sigma, [found.basis])
    return replace(fit_principal(study, settings, found.basis, tuning.opening, verdict), sigma=found.sigma)


def _sizes(study: Study, settings: Settings) -> list[int]:
    return [k for k in settings.n_dims or [2] if k <= study.cloud.n_dims] or [study.cloud.n_dims]


def _sigmas(study: Study, settings: Settings) -> list[float]:
    """By default, from half the narrowest axis's variance to the widest's; beyond that the criterion is PCA."""
    if settings.sigmas:
        return list(settings.sigmas)
    variances = study.typical_cloud(len(study.cloud)).covariance.diagonal() * study.census.unit**2
    return np.geomspace(max(variances[-1], variances[0] / 1e3) / 2, variances[0], _N_SIGMAS).tolist()


def _climb(study: Study, settings: Settings, cloud: Cloud, sigma: float, starts: list[Array]) -> KernelFit:
    width = float(np.float32(sigma / study.census.unit**2))  # Rounded like the cloud, and for the same reason.
    value, basis, n_iter, converged = kernel_criterion.maximise(
        cloud.points, cloud.shares, width, starts, settings.max_iter
    )
    # Within the subspace, use its principal axes, so that the coordinates do not depend on the start.
    return KernelFit(basis @ own_axes(cloud.points @ basis, cloud.weights), sigma, value, n_iter, converged)


def _search(study: Study, settings: Settings, n_dims: int, sigma: float) -> KernelFit:
    """Compare starts on a few rows, then climb from the best on more."""
    cloud = study.search_cloud(SEARCH_ROWS, study.cloud.n_dims)
    starts = kernel_criterion.starting_bases(cloud.n_dims, n_dims, settings.rng())
    found = _climb(study, settings, cloud.subset(slice(_START_ROWS)), sigma, starts)
    return _climb(study, settings, cloud, sigma, [found.basis]) if len(cloud) > _START_ROWS else found


def _tune(study: Study, settings: Settings) -> Tuning:
    cloud = study.search_cloud(SEARCH_ROWS, study.cloud.n_dims)
    dfs = settings.dfs or [df for df in held_out.default_dfs(cloud.size) if df <= _MOST_DF]
    table, options = [], []
    for n_dims in [k for k in _sizes(study, settings) if k > 1]:
        for sigma in _sigmas(study, settings):
            found = _search(study, settings, n_dims, sigma)
            inside = cloud.mapped(found.basis)
            opening = open_with(inside, replace(settings, dfs=None))
            for df in [df for df in dfs if df >= held_out.LEAST_LOOP_DF or not opening.closed] or dfs:
                trial = replace(opening, df=df, closed=opening.closed and df >= held_out.LEAST_LOOP_DF)
                error = _reconstruction_error(inside, trial) * study.census.unit**2
                table.append({"sigma": sigma, "n_dims": n_dims, "df": df, "closed": trial.closed, "error": error})
                options.append((found, trial))
    # A larger subspace leaves more directions to err in, so compare per direction across the curve.
    best = min(range(len(table)), key=lambda i: table[i]["error"] / (table[i]["n_dims"] - 1))
    found, opening = options[best]
    assert opening.shape is not None
    shape = replace(opening.shape, baseline=opening.shape.baseline + chance_gain(cloud, found.basis.shape[1]))
    return Tuning(found, opening, shape, [{**row, "chosen": i == best} for i, row in enumerate(table)])


def _reconstruction_error(inside: Cloud, opening: Opening) -> float:
    """Mean squared distance of held-out rows from the curve, within the subspace."""
    distances = []
    for fitted, held in replace(inside, given=opening.place).splits:
        assert fitted.given is not None
        curve = hastie_stuetzle.smooth_rows(fitted, fitted.given, fitted.shares, opening.df, opening.closed).curve
        curve = hastie_stuetzle.iterate(curve, fitted, opening.df, _FOLD_ROUNDS).curve
        distances.append(curve.project(held.points)[1])
    return float(inside.held_shares @ np.concatenate(distances))
