"""Refit to resampled rows, to see how far the curve, the order and the subspace would move."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from subcurve.arrays import Array
from subcurve.blocks.rows import Rows
from subcurve.diagnostics.plane import curve_plane
from subcurve.diagnostics.tables import affordable_rows, column_names, fitted_model, model_rows, positions, sample_index
from subcurve.estimators import checks
from subcurve.procedures.study import SAMPLE_ROWS
from subcurve.ranks import match, unit_ranks

_N_POINTS = 100
_JUDGING_ROWS = 2_000


@dataclass(frozen=True)
class Bootstrap:
    """What refits to resampled rows say about a fit. Each stability is a mean over all refits, and 1 at best.

    Attributes
    ----------
    order_stability : rank correlation with the fit's order; circular for a loop
    subspace_stability : mean squared cosine of the angles to the fit's subspace; an unmatched dimension counts as 0
    shape_stability : share of refits that agree with the fit on `curved_` and `closed_`
    level : the share of refits that the band holds at each point
    curve, lower, upper : the fitted curve and its band in the original columns, indexed by position
    refits : for each refit, its `order`, `subspace`, `same_shape`, `curved`, `closed`, `n_dims` and `df`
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
) -> Bootstrap:
    """Repeat the whole fit, with its search and tuning, on rows of `X` drawn with replacement.

    No refit is left out for disagreeing. One that cannot be fitted scores 0, with a warning.

    Parameters
    ----------
    model : fitted SubspaceCurve or PrincipalCurve, which is not changed
    X : the table that it was fitted to
    level : share of the refits within the band
    sample_weight, groups : as given to `fit`; groups are drawn whole
    max_rows : most rows in one refit; the default is as many as a fit itself uses
    """
    curve, rows = fitted_model(model), model_rows(model, X)
    names, seed = column_names(rows, feature_names), checks.check_seed(random_state)
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.9; got {level!r}.")
    n_resamples = checks.check_count("n_resamples", n_resamples, 2)
    size = affordable_rows(rows, checks.check_count("max_rows", max_rows, 2))
    weights, groups = checks.check_weights(sample_weight, len(rows)), checks.check_groups(groups, len(rows))

    weighted = np.flatnonzero(weights)
    judges = Rows(rows.take(weighted[sample_index(Rows(weighted[:, None]), affordable_rows(rows, _JUDGING_ROWS))]))
    position, grid = positions(curve, judges), np.linspace(0, curve.length, _N_POINTS)
    points = curve.point(grid)
    grid_ranks = np.interp(grid, *_rank_scale(position, model))
    records, deviations, failures = [], [], []
    for draw in _draws(weights, groups, n_resamples, size, seed):
        try:
            refit = _refit(model, rows, draw, groups)
        except ValueError as error:
            failures.append(error)
            records.append({"order": 0.0, "subspace": 0.0, "same_shape": False})
            continue
        other = positions(fitted_model(refit), judges)
        order, sign, shift = match(unit_ranks(position), unit_ranks(other), model.closed_ or refit.closed_)
        # The points that match are those with the same share of the rows before them.
        ranks = 0.5 + sign * (grid_ranks - 0.5) + shift
        scale, scale_ranks = _rank_scale(other, refit)
        matched = np.interp(ranks % 1 if shift else ranks, scale_ranks, scale)
        deviations.append((refit.inverse_transform(matched) - points).astype(np.float32))
        records.append({"order": order, **_likeness(model, refit)})
    if len(deviations) < 2:
        raise ValueError(f"The model could not be refitted to resampled rows of X. {failures[0]}")
    if failures:
        warnings.warn(f"{len(failures)} of {n_resamples} refits failed and score 0. {failures[0]}", stacklevel=2)

    refits, stacked = pd.DataFrame(records), np.array(deviations)
    index = pd.Index(grid, name="position")
    fitted, lower, upper = (pd.DataFrame(points + step, index, names) for step in (0, *band_limits(stacked, level)))
    order, subspace, shape = (float(refits[name].mean()) for name in ("order", "subspace", "same_shape"))
    return Bootstrap(order, subspace, shape, level, fitted, lower, upper, refits, stacked)


def band_limits(deviations: Array, level: float) -> Array:
    # Weibull's quantiles hold `level` of further refits; NumPy's default holds less when refits are few.
    return np.quantile(deviations, [(1 - level) / 2, (1 + level) / 2], axis=0, method="weibull")


def _draws(weights: Array, groups: Array | None, n_resamples: int, size: int, seed: int) -> Iterator[Array]:
    """Weights for all rows, with at most `size` above zero. A row drawn twice has twice its weight."""
    rng = np.random.default_rng(seed)
    unit = np.arange(len(weights)) if groups is None else groups
    units = np.unique(unit[weights > 0])
    for _ in range(n_resamples):
        draw = weights * np.bincount(rng.choice(units, len(units)), minlength=unit.max() + 1)[unit]
        drawn = np.flatnonzero(draw)
        kept = rng.choice(drawn, min(size, len(drawn)), replace=False)
        yield np.bincount(kept, draw[kept], len(draw))


def _refit(model: Any, rows: Rows, draw: Array, groups: Array | None) -> Any:
    refit = clone(model).set_params(verbose=False)
    # An order given as init belongs to the whole table, so then the rows not drawn stay, with no weight.
    is_order = not isinstance(model.init, str) and np.size(model.init) == len(model.init)
    index = np.arange(len(draw)) if is_order else np.flatnonzero(draw)
    table = rows.table if is_order else rows.take(index)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # An unsettled refit shows as instability.
        return refit.fit(table, sample_weight=draw[index], groups=None if groups is None else groups[index])


def _rank_scale(position: Array, model: Any) -> tuple[Array, Array]:
    """Ascending positions and their ranks from 0 to 1. A loop's continue for a turn on either side."""
    position, ranks = np.sort(position), (np.arange(len(position)) + 0.5) / len(position)
    turns = np.array([[-1], [0], [1]] if model.closed_ else [[0]])
    return (position + turns * model.length_).ravel(), (ranks + turns).ravel()


def _likeness(model: Any, refit: Any) -> dict[str, Any]:
    ours, theirs = (_subspace(fit) for fit in (model, refit))
    return {
        "subspace": min(np.sum((ours @ theirs.T) ** 2) / max(len(ours), len(theirs)), 1.0),
        "same_shape": (refit.curved_, refit.closed_) == (model.curved_, model.closed_),
        "curved": refit.curved_,
        "closed": refit.closed_,
        "n_dims": refit.n_dims_,
        "df": refit.df_,
    }


def _subspace(model: Any) -> Array:
    """A plain curve has no subspace of its own, so it is judged by the plane in which it is drawn."""
    if hasattr(model, "components_"):
        return model.components_
    return curve_plane(fitted_model(model))[1][: model.n_dims_]
