"""The ways to put a table's columns on one footing, and which of them suit a table."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from subcurve.arrays import Array
from subcurve.blocks.scaler import Centred, NotFiniteError, Scaler, root_shares, row_totals

SCALINGS = NONE, COLUMNS, ABUNDANCE = "none", "columns", "abundance"
_UNLIKE_SPREADS = 100.0
_FEW_COLUMNS = 200
_LEAST_SPECIES = 5
_SPARSE = 1 / 3  # the share of zeros above which a table of amounts is mostly about what is present


def variance_beyond_rounding(mean: Array, variance: Array) -> Array:
    return np.where(np.sqrt(variance) <= 4 * np.finfo(float).eps * np.abs(mean), 0, variance)


def scaler_for(mean: Array, variance: Array, standardize: bool) -> tuple[Scaler, float]:
    """In the scaler the rows have mean zero and mean square one. The number turns its lengths into the user's."""
    variance = variance_beyond_rounding(mean, variance)
    varies = variance > 0
    unit = float(np.sqrt(varies.sum() if standardize else variance.sum()))
    scale = np.where(varies, np.sqrt(variance), np.maximum(np.abs(mean), 1)) if standardize else np.ones(len(mean))
    return Scaler(mean, scale * unit), unit


def has_mixed_units(variance: Array) -> bool:
    """Whether one column dwarfs a typical one. In a narrow table, one that is dwarfed counts too."""
    spreads = np.sqrt(variance[variance > 0])
    if not len(spreads):
        return False
    typical = np.quantile(spreads, 0.5, method="lower")
    least = spreads.min() * 10 if len(spreads) <= _FEW_COLUMNS else typical
    return bool(spreads.max() > _UNLIKE_SPREADS * min(typical, least))


def block_moments(block: Any, weights: Array, allow_missing: bool) -> tuple[Array, Array, Array]:
    """For each column: the weight of the cells that are there, their mean, and their sum of squares about it."""
    weights = np.array(weights)
    some_row, ones = block[[weights.argmax()]], np.ones(block.shape[1])
    # Differences from one of the rows keep their digits, and are exactly zero in a constant column.
    shift = (some_row.toarray() if sparse.issparse(block) else some_row)[0].astype(float)
    if allow_missing and (gaps := np.isnan(shift)).any():
        others = block[:, np.flatnonzero(gaps)]
        shift[gaps] = np.fmax.reduce(others.toarray() if sparse.issparse(block) else others, axis=0)
        shift[np.isnan(shift)] = 0
    if np.isinf(shift).any():
        raise NotFiniteError
    with np.errstate(over="ignore", invalid="ignore"):
        centred = Scaler(shift, ones).apply(block, allow_missing=allow_missing)
        total = weights.sum() * ones if centred.missing is None else weights @ ~centred.missing
        step = centred.weighted_sums(weights) / np.where(total > 0, total, 1)
        squares = centred.column_squares(weights) - total * step**2
    if not squares.sum() < 1e300:
        raise NotFiniteError
    return total, shift + step, np.maximum(squares, 0)


def moments(block: Any, shares: Array) -> tuple[Array, Array]:
    """Each column's mean and variance."""
    weight, mean, squares = block_moments(block, shares, True)
    return mean, squares / np.maximum(weight, 1e-300)


def abundance_scaler(block: Any, shares: Array) -> tuple[Scaler, float]:
    scaler, unit = scaler_for(*moments(root_shares(block), shares), False)
    return replace(scaler, total=float(np.median(row_totals(block)))), unit


def holds_abundances(block: Any, shares: Array) -> bool:
    """Whether rows are amounts of things, so that their shares say more than their totals.

    That is so if many are zero. Dense counts qualify if their shares vary together, which ratings on a scale do not.
    """
    values = block.data if sparse.issparse(block) else block
    values = values[~np.isnan(values)]
    if not values.size or not values.min() >= 0:
        return False
    present = 1 - np.mean(block == 0, axis=0) if isinstance(block, np.ndarray) else (block != 0).mean(axis=0)
    if np.sum(present > 0) < _LEAST_SPECIES:
        return False
    # A column that is never empty and outweighs all others together is an age or a depth, not one more amount.
    means = moments(block, shares)[0]
    if present[means.argmax()] == 1 and means.max() > 10 * (means.sum() - means.max()):
        return False
    rough = np.all(values == np.rint(values))
    # Yes-or-no columns beside measurements are no abundances: there, every column is either full or half empty.
    if present[present > 0].mean() < 1 - _SPARSE:
        return bool(abundance_scaler(block, shares)[1] > 1e-6 and (rough or np.mean(present == 1) < 0.5))
    if not rough or values.max() <= 10:
        return False
    totals = np.maximum(row_totals(block), 1)
    # Counting noise alone gives totals a variance equal to their mean, and unequal effort far more.
    uneven = totals.var() > 10 * totals.mean() and totals.std() > 0.3 * totals.mean()
    return bool(uneven and shared_variance(standardized(root_shares(block), shares), shares)[1])


def standardized(block: Any, shares: Array) -> Centred:
    return scaler_for(*moments(block, shares), True)[0].apply(block, allow_missing=True)


def shared_variance(rows: Centred, shares: Array, scores: Array | None = None) -> tuple[float, bool]:
    """For `standardized` rows: how many columns' worth of variance the `scores` explain, and if that beats chance.

    The default is the first principal component.
    """
    n_columns = max(int(np.count_nonzero(rows.column_squares(shares) > 1e-20)), 1)
    if scores is None:
        scores = rows.times(rows.weighted_sums(shares * np.sin(np.arange(len(shares)) ** 2)))
        for _ in range(20):
            scores = rows.times(rows.weighted_sums(shares * scores / (np.linalg.norm(scores) + 1e-300)))
    loadings = rows.weighted_sums(shares * scores) / np.sqrt(shares @ scores**2 + 1e-300)
    explained = n_columns * float(loadings @ loadings)
    return explained, explained > 1.25 * (1 + np.sqrt(n_columns * shares @ shares)) ** 2
