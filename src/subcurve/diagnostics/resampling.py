"""Refit to resampled rows, to see how far the curve, the order and the subspace would move."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from subcurve.arrays import Array
from subcurve.blocks.rows import Rows
from subcurve.diagnostics.plane import curve_plane
from subcurve.diagnostics.tables import (
    affordable_rows,
    column_names,
    dense,
    fitted_skeleton,
    read_rows,
    sample_index,
    subset,
)
from subcurve.diagnostics.workers import run_all
from subcurve.estimators import checks
from subcurve.estimators.knowledge import Knowledge
from subcurve.estimators.projection import project_rows
from subcurve.estimators.tree import SubspaceTree
from subcurve.lineages import along_lineage
from subcurve.model import CurveModel
from subcurve.procedures.study import SAMPLE_ROWS
from subcurve.ranks import agreement, match, unit_ranks
from subcurve.skeleton.skeleton import Location

_N_POINTS = 100
_JUDGING_ROWS = 2_000
_PAIRS = 5_000
_FAILED = {"order": 0.0, "subspace": 0.0, "same_shape": False}


@dataclass(frozen=True)
class Bootstrap:
    """What refits to resampled rows say about a fit. Each stability is a mean over all refits, and 1 at best.

    Attributes
    ----------
    order_stability : rank correlation with the fit's order; circular for a loop. For a tree, that of the
        distances along it between pairs of rows, which do not depend on its root
    subspace_stability : mean squared cosine of the angles to the fit's subspace; an unmatched dimension counts as 0
    shape_stability : share of refits that agree with the fit on `curved_`, `closed_` and the number of tips
    level : the share of refits that the band holds at each point
    curve, lower, upper : the fitted curve and its band in the original columns, indexed by position, and for
        a tree by lineage first
    refits : for each refit, its `order`, `subspace`, `same_shape`, `curved`, `closed`, `n_tips`, `n_dims` and `df`
    deviations : (refits, positions, columns) each aligned refit less `curve`
    """

    order_stability: float
    subspace_stability: float
    shape_stability: float
    level: float
    curve: pd.DataFrame = field(repr=False)
    lower: pd.DataFrame = field(repr=False)
    upper: pd.DataFrame = field(repr=False)
    refits: pd.DataFrame = field(repr=False)
    deviations: Array = field(repr=False)


def bootstrap(
    model: Any,
    X: Any,
    *,
    n_resamples: int = 30,
    level: float = 0.9,
    sample_weight: Any = None,
    groups: Any = None,
    max_rows: int = SAMPLE_ROWS,
    random_state: Any = 0,
    feature_names: Any = None,
    batch: Any = None,
    covariates: Any = None,
    errors: Any = None,
    time: Any = None,
    period: Any = None,
    n_jobs: int | None = None,
) -> Bootstrap:
    """Repeat the whole fit, with its search and tuning, on rows of `X` drawn with replacement.

    No refit is left out for disagreeing. One that cannot be fitted scores 0, with a warning.

    Parameters
    ----------
    model : fitted SubspaceCurve, PrincipalCurve or SubspaceTree
        It is not changed. A curve through data that branches, such as one lineage, is refitted to its own rows.
    X : the table that it was fitted to
    n_resamples : int
    level : float
        The share of the refits within the band.
    sample_weight, groups, batch, covariates, errors, time, period : optional
        As given to `fit`. Groups are drawn whole.
    max_rows : int
        Most rows in one refit. The default is as many as a fit itself uses.
    random_state : int, generator or None
    feature_names : names for the columns, in place of the table's own
    n_jobs : int, optional
        Processes for the refits, by default as many as the model's `n_jobs`. They take a second or two to
        start, and later calls use them again. The result does not depend on it.

    Returns
    -------
    Bootstrap

    Examples
    --------
    >>> from subcurve import SubspaceCurve, datasets
    >>> X = datasets.make_curve("arc", 300).X
    >>> bootstrap(SubspaceCurve().fit(X), X, n_resamples=3).order_stability > 0.99
    True
    """
    fitted, rows = read_rows(model, X, batch, covariates, errors)
    names, seed = column_names(rows, feature_names), checks.check_seed(random_state)
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.9; got {level!r}.")
    n_resamples = checks.check_count("n_resamples", n_resamples, 2)
    n_workers = min(rows.n_threads if n_jobs is None else checks.count_threads(n_jobs), n_resamples)
    size = affordable_rows(rows, checks.check_count("max_rows", max_rows, 2))
    weights, groups = checks.check_weights(sample_weight, len(rows)), checks.check_groups(groups, len(rows))
    if time is None and "time_agreement" in model._fitted().judged.findings:
        warnings.warn("The model was fitted with time, and the refits have none. Give time here too.", stacklevel=2)
    time = None if time is None else checks.check_per_row("time", time, len(rows))
    projection = project_rows(fitted, rows)
    weights = weights * np.isfinite(projection.position)
    if model.shape_ == "tree" and not isinstance(model, SubspaceTree):  # A refit to all rows might take another path.
        weights = weights * ~projection.outlier

    weighted = np.flatnonzero(weights)
    judges = subset(rows, weighted[sample_index(Rows(weighted[:, None]), affordable_rows(rows, _JUDGING_ROWS))])
    index, points = band_points(fitted)
    trial = Trial(model, fitted, period, judges, Location.of(judges.stack(fitted.place)), index, points)
    resamples = (Resample(rows, draw, groups, time) for draw in _draws(weights, groups, n_resamples, size, seed))
    # An order given as init belongs to the whole table, so then the rows not drawn stay, with no weight.
    init = getattr(model, "init", "auto")
    is_order = not isinstance(init, str) and np.size(init) == len(init)
    results = run_all(trial.run, resamples if is_order else map(Resample.drawn, resamples), n_workers, is_order)
    failures = [result for result in results if isinstance(result, ValueError)]
    if len(results) - len(failures) < 2:
        raise ValueError(f"The model could not be refitted to resampled rows of X. {failures[0]}")
    if failures:
        warnings.warn(f"{len(failures)} of {n_resamples} refits failed and score 0. {failures[0]}", stacklevel=2)

    refits = pd.DataFrame([_FAILED if isinstance(result, ValueError) else result[0] for result in results])
    deviations = np.array([result[1] for result in results if not isinstance(result, ValueError)])
    curve, lower, upper = (pd.DataFrame(points + step, index, names) for step in (0, *band_limits(deviations, level)))
    order, subspace, shape = (float(refits[name].mean()) for name in ("order", "subspace", "same_shape"))
    return Bootstrap(order, subspace, shape, level, curve, lower, upper, refits, deviations)


class Resample(NamedTuple):
    """The rows of one refit, which are all that a worker needs of the table."""

    rows: Rows
    weights: Array
    groups: Array | None
    time: Array | None

    def drawn(self) -> "Resample":
        """Without the rows of no weight."""
        index = np.flatnonzero(self.weights)
        groups, time = (None if values is None else values[index] for values in (self.groups, self.time))
        return Resample(subset(self.rows, index), self.weights[index], groups, time)


@dataclass(frozen=True)
class Trial:
    """What every refit starts from and is compared with: `where` the fit has the `judges`, and its `points`."""

    model: Any
    fitted: CurveModel
    period: Any
    judges: Rows
    where: Location
    index: pd.Index
    points: Array

    def run(self, resample: Resample) -> tuple[dict[str, Any], Array] | ValueError:
        """The scores of a refit to these rows and its deviations from `points`, or why there is none."""
        try:
            refit = self._refit(resample)
            theirs, judges = refit._read(_plain(self.judges.table), *self._known(self.judges))
            where = Location.of(judges.stack(theirs.place))
        except ValueError as error:
            return error
        compare = self._as_trees if isinstance(refit, SubspaceTree) else self._as_curves
        order, points = compare(theirs, where)
        return {"order": order, **_likeness(self.model, refit)}, (points - self.points).astype(np.float32)

    def _refit(self, resample: Resample) -> Any:
        refit, (rows, weights, groups, time) = clone(self.model).set_params(verbose=False, n_jobs=None), resample
        knowledge = Knowledge(*self._known(rows), time, self.period)
        # No warning: an unsettled refit shows as instability.
        refit._fit(_plain(rows.table), weights, None, groups, knowledge, stacklevel=0)
        return refit

    def _known(self, rows: Rows) -> tuple[Any, Any, Any]:
        """Their batch, covariates and errors, as a user would give them."""
        if not rows.known:
            return None, None, None
        (codes, covariates, errors), effects = rows.known, self.fitted.effects
        batch = np.array(effects.labels, object)[codes] if effects is not None and effects.labels else None
        return batch, covariates if covariates.size else None, errors if errors.size else None

    def _as_curves(self, theirs: CurveModel, where: Location) -> tuple[float, Array]:
        """The points that match are those with the same share of the rows before them."""
        ours = self.fitted
        position, other = ours.curve.position(self.where) * ours.unit, theirs.curve.position(where) * theirs.unit
        order, sign, shift = match(unit_ranks(position), unit_ranks(other), ours.curve.closed or theirs.curve.closed)
        ranks = 0.5 + sign * (np.interp(self.index, *_rank_scale(position, ours)) - 0.5) + shift
        scale, scale_ranks = _rank_scale(other, theirs)
        return order, theirs.point(np.interp(ranks % 1 if shift else ranks, scale_ranks, scale))

    def _as_trees(self, theirs: CurveModel, where: Location) -> tuple[float, Array]:
        """The points that match are the nearest."""
        pairs = np.random.default_rng(0).integers(len(where.edge), size=(2, _PAIRS))
        distances = (
            fit.curve.path_distance(*(Location(at.edge[side], at.share[side]) for side in pairs))
            for fit, at in ((self.fitted, self.where), (theirs, where))
        )
        nearest = Location.of(theirs.place(self.points))
        order = agreement(next(distances), next(distances), False)
        return order, theirs.point_at(Location(nearest.edge, nearest.share.clip(0, 1)))


def _plain(table: Any) -> Any:
    """Floats skip scikit-learn's checks, which swap the warning filters and so are not safe on threads."""
    return dense(table) if isinstance(table, np.ndarray) else table


def band_points(fitted: CurveModel) -> tuple[pd.Index, Array]:
    count = len(fitted.curve.graph.lineages)
    curves = [fitted] if count == 1 else [along_lineage(fitted, lineage) for lineage in range(count)]
    grids = [np.linspace(0, curve.length, _N_POINTS) for curve in curves]
    levels = {"lineage": np.repeat(np.arange(count), _N_POINTS), "position": np.concatenate(grids)}
    index = pd.MultiIndex.from_frame(pd.DataFrame(levels))
    points = np.vstack([curve.point(grid) for curve, grid in zip(curves, grids, strict=True)])
    return index.droplevel("lineage") if count == 1 else index, points


def band_limits(deviations: Array, level: float) -> Array:
    # Weibull's quantiles hold `level` of further refits; NumPy's default holds less when refits are few.
    return np.quantile(deviations, [(1 - level) / 2, (1 + level) / 2], axis=0, method="weibull")


def _draws(weights: Array, groups: Array | None, n_resamples: int, size: int, seed: int) -> Iterator[Array]:
    """Weights for all rows, with at most `size` above zero. A row drawn twice has twice its weight."""
    rng = np.random.default_rng(seed)
    unit = np.arange(len(weights)) if groups is None else groups
    units = np.flatnonzero(np.bincount(unit[weights > 0]))
    for _ in range(n_resamples):
        draw = weights * np.bincount(rng.choice(units, len(units)), minlength=unit.max() + 1)[unit]
        drawn = np.flatnonzero(draw)
        kept = rng.choice(drawn, min(size, len(drawn)), replace=False)
        yield np.bincount(kept, draw[kept], len(draw))


def _rank_scale(position: Array, model: CurveModel) -> tuple[Array, Array]:
    """Ascending positions and their ranks from 0 to 1. A loop's continue for a turn on either side."""
    position, ranks = np.sort(position), (np.arange(len(position)) + 0.5) / len(position)
    turns = np.array([[-1], [0], [1]] if model.curve.closed else [[0]])
    return (position + turns * model.length).ravel(), (ranks + turns).ravel()


def _likeness(model: Any, refit: Any) -> dict[str, Any]:
    ours, theirs = (_subspace(fit) for fit in (model, refit))
    return {
        "subspace": min(np.sum((ours @ theirs.T) ** 2) / max(len(ours), len(theirs)), 1.0),
        "same_shape": _shape(refit) == _shape(model),
        "curved": refit.curved_,
        "closed": refit.closed_,
        "n_tips": _shape(refit)[2],
        "n_dims": refit.n_dims_,
        "df": refit.df_,
    }


def _shape(model: Any) -> tuple[bool, bool, int]:
    return model.curved_, model.closed_, fitted_skeleton(model).curve.graph.n_tips


def _subspace(model: Any) -> Array:
    """A plain curve has no subspace of its own, so it is judged by the plane in which it is drawn."""
    if hasattr(model, "components_"):
        return model.components_
    return curve_plane(fitted_skeleton(model))[1][: model.n_dims_]
