"""Columns as they are drawn: their trends, and their cells on the same footing."""

from typing import Any

import numpy as np

from subcurve.arrays import Array
from subcurve.diagnostics.columns import TREND_DF, Smooths, smooth_columns
from subcurve.diagnostics.places import N_NODES
from subcurve.diagnostics.sums import Columns
from subcurve.diagnostics.tables import dense


def trend_df(model: Any) -> float:
    """A trend that is stiffer than the fit would flatten the peaks that the fit follows."""
    n_tips = max(model._model.curve.graph.n_tips, 2)
    return float(np.clip(2 * model.df_ / n_tips, TREND_DF, N_NODES / 2))


def smooths_of(model: Any, X: Any, values: Any, feature_names: Any, *known: Any) -> Smooths:
    return smooth_columns(model, X, values, trend_df(model), feature_names, *known)


def cells(smooths: Smooths, index: Array, columns: Array, is_own: bool) -> Array:
    """Of the rows `index`, which the trends used, without their offsets.

    A missing cell stays missing: a filled one would flatter the fit.
    """
    places, total = smooths.places, smooths.places.grid.model.scaler.total if is_own else None
    (rows, row_order), (chosen, order) = (np.unique(numbers, return_inverse=True) for numbers in (index, columns))
    blocks = Columns(smooths.rows, rows, chosen, total).blocks()
    table = np.vstack([dense(block) for _, block in blocks])[np.ix_(row_order, order)]
    if places.offsets.shape[1] > 1:
        at = np.searchsorted(places.used, index)
        design, residuals = places.offsets[at], table - places.shares[at] @ smooths.nodes[:, columns]
        for column, residual in zip(table.T, residuals.T, strict=True):
            seen = design[np.isfinite(residual)]
            column -= design @ np.linalg.lstsq((seen.T @ seen).toarray(), seen.T @ residual[np.isfinite(residual)])[0]
    return table
