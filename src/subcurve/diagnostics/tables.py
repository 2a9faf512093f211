"""Checked models and tables, their column names, and samples of bounded size."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from subcurve.arrays import Array
from subcurve.blocks.rows import Rows
from subcurve.blocks.scaler import Centred, NotFiniteError, Scaler
from subcurve.estimators.curves import PrincipalCurve
from subcurve.estimators.fitted_curve import FittedCurve
from subcurve.estimators.fitted_skeleton import FittedSkeleton
from subcurve.model import CurveModel

_SAMPLE_VALUES = 10_000_000
_LEAST_SAMPLE_ROWS = 500


def fitted_model(model: Any) -> CurveModel:
    """For what only a curve has."""
    fitted = fitted_skeleton(model)
    if not isinstance(model, FittedCurve):
        raise TypeError("This needs a curve, and model is a tree. Pass one of its lineages: model.lineage(i).")
    return fitted


def fitted_skeleton(model: Any) -> CurveModel:
    if not isinstance(model, FittedSkeleton):
        raise TypeError(
            f"model must be a fitted SubspaceCurve, PrincipalCurve or SubspaceTree; got {type(model).__name__}. "
            "Pass the last step of a Pipeline, or one of a CurveDecomposition's curves_."
        )
    return model._model


def read_rows(model: Any, X: Any, batch: Any, covariates: Any, errors: Any) -> tuple[CurveModel, Rows]:
    """The fit, and `X` with what is known of it. Offsets that the fit did not have are for other columns."""
    fitted_skeleton(model)
    return model._read(X, batch if model.batches_ else None, covariates if model.n_covariates_ else None, errors)


def subset(rows: Rows, index: Array) -> Rows:
    """These rows in memory, with what is known of them."""
    return replace(rows, table=rows.take(index), known=tuple(values[index] for values in rows.known))


def model_rows(model: Any, X: Any) -> Rows:
    """`X`, which must have the columns that `model` was fitted to."""
    fitted_skeleton(model)
    return _finite(model._rows(X))


def table_rows(table: Any, name: str, n_rows: int | None = None) -> Rows:
    """Any table, or a single column."""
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


def shifted(block: Any, centre: Array, scale: Array | None = None) -> Centred:
    return Scaler(centre, np.ones(len(centre)) if scale is None else scale).apply(block)


def dense(block: Any) -> Array:
    return np.asarray(block.toarray() if sparse.issparse(block) else block, dtype=float)


def _finite(rows: Rows) -> Rows:
    """Look at every row now: a later pass over a sample would miss an infinity, or misnumber its row."""
    rows.map(_refuse_infinity)
    return rows


def _refuse_infinity(block: Any) -> None:
    if np.isinf(block.data if sparse.issparse(block) else block).any():
        raise NotFiniteError
