"""Checked models and tables, their column names, and samples of bounded size."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from subcurve.arrays import Array
from subcurve.blocks.rows import Rows
from subcurve.blocks.scaler import Centred, Scaler
from subcurve.estimators.curves import PrincipalCurve
from subcurve.estimators.fitted_curve import FittedCurve
from subcurve.model import CurveModel

_SAMPLE_VALUES = 10_000_000
_LEAST_SAMPLE_ROWS = 500


def fitted_model(model: Any) -> CurveModel:
    if not isinstance(model, FittedCurve):
        raise TypeError(
            f"model must be a fitted SubspaceCurve or PrincipalCurve; got {type(model).__name__}. "
            "Pass the last step of a Pipeline, or one of a CurveDecomposition's curves_."
        )
    return model._model


def model_rows(model: Any, X: Any) -> Rows:
    """`X`, which must be finite and have the columns that `model` was fitted to."""
    fitted_model(model)
    return _finite(model._rows(X))


def table_rows(table: Any, name: str, n_rows: int | None = None) -> Rows:
    """Any finite table, or a single column."""
    if hasattr(table, "to_frame") and np.ndim(table) == 1:
        table = table.to_frame()
    elif not sparse.issparse(table) and np.ndim(table) == 1:
        table = np.asarray(table)[:, None]
    rows = PrincipalCurve()._rows(table, reset=True, name=name)
    if n_rows is not None and len(rows) != n_rows:
        raise ValueError(f"{name} must have one row for each of the {n_rows} rows of X; got {len(rows)}.")
    return _finite(rows)


def column_names(rows: Rows, feature_names: Any = None) -> pd.Index:
    n_columns = rows.table.shape[1]
    names = rows.column_names if feature_names is None else feature_names
    if names is None:
        return pd.Index([f"x{column}" for column in range(n_columns)])
    if np.shape(names) != (n_columns,):
        raise ValueError(f"feature_names must be one name for each of the {n_columns} columns; got {np.size(names)}.")
    return pd.Index(list(names))


def positions(curve: CurveModel, rows: Rows) -> Array:
    return rows.stack(curve.position)[:, 0]


def affordable_rows(rows: Rows, most: int) -> int:
    """`most`, or fewer where the rows are so wide that a copy of that many would be large."""
    return min(most, max(int(_SAMPLE_VALUES / rows.values_per_row), _LEAST_SAMPLE_ROWS))


def sample_index(rows: Rows, most: int, seed: int = 0) -> Array:
    """Ascending row numbers: all of them, or a random sample."""
    size = min(affordable_rows(rows, most), len(rows))
    return np.sort(np.random.default_rng(seed).choice(len(rows), size, replace=False))


def shifted(block: Any, centre: Array) -> Centred:
    return Scaler(centre, np.ones(len(centre))).apply(block)


def dense(block: Any) -> Array:
    return np.asarray(block.toarray() if sparse.issparse(block) else block, dtype=float)


def _finite(rows: Rows) -> Rows:
    """Look at every row now: a later pass over a sample would miss a gap, or give the wrong row number."""
    origin = np.zeros(rows.table.shape[1])
    rows.map(lambda block: shifted(block, origin) is None)
    return rows
