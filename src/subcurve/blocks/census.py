"""Passes over all rows that find the scaler, and an order of the rows that the data itself defines.

Rows are ranked by their distance from the mean. Samples, folds and starts are drawn by that rank and
never by row number, so they ignore row order, rotation, shift and scale. Equal rows become one row
with their summed weight, so repeating a row is the same as weighting it.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from subcurve.arrays import Array
from subcurve.blocks.rows import Rows
from subcurve.blocks.scaler import Scaler
from subcurve.blocks.scalings import block_moments, has_mixed_units, scaler_for, variance_beyond_rounding

# Squared distances, in units of that of the row at the 90th percentile.
_SUSPECT = 1e2
_GROSS = 1e6


@dataclass(frozen=True)
class Ranking:
    """The distinct rows of positive weight, nearest to the mean first."""

    index: Array
    weights: Array

    def draw(self, size: int, rng: np.random.Generator) -> "Ranking":
        """At most `size` rows that stand for all, in random order."""
        chosen, weights = np.arange(len(self.index)), self.weights
        if len(chosen) > size:
            below = np.cumsum(capped(weights))
            marks = (np.arange(size) + rng.random()) * (below[-1] / size)
            chosen, weights = np.unique(np.searchsorted(below, marks), return_counts=True)
        order = rng.permutation(len(chosen))
        return Ranking(self.index[chosen[order]], weights[order] / (weights.mean() if len(weights) else 1))

    def among(self, wanted: Array) -> "Ranking":
        keep = wanted[self.index]
        return Ranking(self.index[keep], self.weights[keep])


@dataclass(frozen=True)
class Census:
    """In `scaler` the rows have mean zero and mean square one. `unit` turns its lengths into the user's."""

    scaler: Scaler
    unit: float
    ranking: Ranking
    standardized: bool


def capped(weights: Array) -> Array:
    """Weights in which no row has more than a twentieth, so that no density can collapse onto one row."""
    share = max(0.05, 4 / len(weights))
    while weights.max() > 1.01 * share * weights.sum():
        weights = np.minimum(weights, share * weights.sum())
    return weights


def take_census(rows: Rows, weights: Array, standardize: bool | None, *telling: Array) -> Census:
    """Two passes; more if some rows, such as codes for a missing value, are too far out to compute with.

    If `standardize` is None, columns are scaled only where their spreads are too unlike to share a unit.
    Equal rows are not merged if they differ in one of the `telling` arrays.
    """
    while True:
        scaler, unit, standardized = _find_scaler(rows, weights, standardize)
        if unit == 0:
            raise ValueError(
                "All rows are the same (or differ by less than 1e-150), so there is no direction to follow. "
                "Give at least 2 distinct rows with positive weight."
            )
        keys = _row_keys(rows, scaler, *telling)
        ranking = _rank(keys, weights)
        suspect = keys > _SUSPECT * _most_keys(keys, ranking)
        if not suspect[ranking.index[-1]]:
            return Census(scaler, unit, ranking, standardized)
        inner_scaler, inner_unit, _ = _find_scaler(rows, weights * ~suspect, standardize)
        if inner_unit == 0:
            return Census(scaler, unit, ranking, standardized)
        keys = _row_keys(rows, inner_scaler)
        gross = (keys > _GROSS * max(_most_keys(keys, _rank(keys, weights)), 1)) & (weights > 0)
        if not gross.any():
            return Census(scaler, unit, ranking, standardized)
        weights = weights * ~gross


def rank_rows(rows: Rows, scaler: Scaler) -> Ranking:
    return _rank(_row_keys(rows, scaler), np.ones(len(rows)))


def _find_scaler(rows: Rows, weights: Array, standardize: bool | None) -> tuple[Scaler, float, bool]:
    total, mean, squares = np.zeros((3, rows.table.shape[1]))
    for weight, block_mean, block_squares in rows.map(
        partial(block_moments, allow_missing=rows.allows_missing), weights
    ):
        share, step = weight / np.maximum(total + weight, 1e-300), block_mean - mean
        squares += block_squares + total * share * step * step
        total, mean = total + weight, mean + share * step
    if not total.any():
        raise ValueError(f"Every cell of {rows.name} is missing. Give a table with numbers in it.")
    variance = squares / np.maximum(total, 1e-300)
    standardize = has_mixed_units(variance_beyond_rounding(mean, variance)) if standardize is None else standardize
    return *scaler_for(mean, variance, standardize), standardize


def _row_keys(rows: Rows, scaler: Scaler, *telling: Array) -> Array:
    return np.concatenate(rows.map(partial(_keys, scaler, rows.allows_missing), *telling))


def _keys(scaler: Scaler, allow_missing: bool, block: Any, *known: Array) -> Array:
    """NaN for a row with no cell. Equal rows get different keys if what is known about them differs."""
    # Measuring from slightly off the mean separates the rows of a symmetric table.
    nudge = 1e-9 * np.sin(np.arange(1, len(scaler.centre) + 1) ** 2)
    centred = scaler.apply(block, allow_missing=allow_missing)
    keys = centred.row_squares() + centred.row_products(nudge)
    if centred.missing is not None:
        keys[centred.missing.all(axis=1)] = np.nan
    for values in known:
        keys += 1e-8 * np.sin(np.nan_to_num(np.column_stack([values])[:, :8], nan=0.5, posinf=0.25)).sum(axis=1)
    return keys


def _rank(keys: Array, weights: Array) -> Ranking:
    order = np.argsort(keys)
    if weights.min() == 0 or np.isnan(keys[order[-1]]):
        order = order[(weights[order] > 0) & ~np.isnan(keys[order])]
    ascending = keys[order]
    is_new = np.ones(len(order), bool)
    np.not_equal(ascending[1:], ascending[:-1], out=is_new[1:])
    if is_new.all():
        return Ranking(order, weights[order])
    return Ranking(order[is_new], np.add.reduceat(weights[order], np.flatnonzero(is_new)))


def _most_keys(keys: Array, ranking: Ranking) -> float:
    below = np.cumsum(ranking.weights)
    return float(keys[ranking.index[np.searchsorted(below, 0.9 * below[-1])]])
