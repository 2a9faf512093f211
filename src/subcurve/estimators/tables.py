"""Bring each kind of table to a form that `Rows` takes, or say why it cannot be used."""

import sys
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import validate_data

from subcurve.blocks.rows import is_dask, plain_block, plain_chunks


def check_table(estimator: Any, X: Any, reset: bool, name: str) -> Any:
    """The table, uncopied where possible. `reset` records its columns on `estimator`; otherwise they must match."""
    if is_dask(X):  # scikit-learn's checks would load it.
        if X.ndim != 2 or X.dtype.kind not in "fiub":
            raise ValueError(f"{name} must be a 2-D table of real numbers; got {X.ndim}-D {X.dtype}.")
        return validate_data(estimator, plain_chunks(X), reset=reset, skip_check_array=True)
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind == "f":
        # The usual case needs none of scikit-learn's checks, which take a tenth of a small fit.
        if not reset:
            return validate_data(estimator, X, reset=False, skip_check_array=True)
        estimator.n_features_in_ = X.shape[1]
        vars(estimator).pop("feature_names_in_", None)
        return X
    X = validate_data(
        estimator,
        _familiar(X, name),
        reset=reset,
        accept_sparse="csr",
        ensure_all_finite=False,
        ensure_min_samples=int(not reset),
    )
    return plain_block(X) if sparse.issparse(X) or X.dtype.kind not in "fiub" else X


def _familiar(X: Any, name: str) -> Any:
    """A table that every supported version of scikit-learn reads rightly, with its column names."""
    if _is_a(X, "anndata", "AnnData"):
        raise TypeError(f"{name} is an AnnData. Use subcurve.tl.curve(adata), or pass adata.X or an entry of obsm.")
    if _is_a(X, "polars", "LazyFrame"):
        raise TypeError(f"{name} is a LazyFrame. Pass {name}.collect().")
    if hasattr(X, "to_memory"):  # AnnData's sparse matrices and data frames on disk
        X = X.to_memory()
    if _is_a(X, "pyarrow", "Table"):
        X = X.to_pandas()
    if np.ma.isMaskedArray(X):
        return plain_block(X)
    _refuse_text_columns(X, name)
    if _is_a(X, "polars", "DataFrame"):  # scikit-learn 1.6 does not see the column names of polars 2.
        return pd.DataFrame(X.to_numpy(), columns=X.columns, copy=False)
    return X


def _is_a(value: Any, module: str, kind: str) -> bool:
    """Without importing the module: if it is not loaded, nothing is of its kind."""
    return isinstance(value, getattr(sys.modules.get(module), kind, ()))


def _refuse_text_columns(X: Any, name: str) -> None:
    """scikit-learn would name only a value, and would read dates or ids such as "007" as measurements."""
    for column, dtype in zip(getattr(X, "columns", ()), getattr(X, "dtypes", ()), strict=False):
        if hasattr(dtype, "is_numeric"):  # polars
            numeric = dtype.is_numeric() or str(dtype) == "Boolean"
        else:
            numeric = dtype.kind in "fiub" or np.asarray(X[column].infer_objects()).dtype.kind in "fiub"
        if not numeric:
            raise ValueError(f"Column {column!r} of {name} holds {dtype}, not numbers. Drop it or convert it.")
