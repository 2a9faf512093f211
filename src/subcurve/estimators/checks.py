"""Turn the user's settings and side inputs into checked values, or say what is wrong with them."""

from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from joblib import cpu_count

from subcurve.arrays import Array
from subcurve.blocks.threads import MOST_THREADS
from subcurve.fitting.mixture import MAX_DIMS
from subcurve.search.starts import EMBEDDINGS
from subcurve.settings import Settings
from subcurve.skeleton.smoothing import LEAST_LOOP_DF, LINE_DF

MAX_DF = 5_000


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def check_settings(params: dict[str, Any]) -> Settings:
    """`params` are an estimator's; those that it lacks count as automatic."""
    closed, init = params.get("closed", "auto"), params.get("init", "auto")
    closed = None if is_auto(closed) else check_flag("closed", closed, ' or "auto"')
    if isinstance(init, str) and init not in ("auto", "pca", *EMBEDDINGS):
        names = ", ".join(f'"{name}"' for name in ("auto", "pca", *EMBEDDINGS))
        raise ValueError(f"init must be one of {names}, one value for each row, or a curve; got {init!r}.")
    if closed and (params.get("start") is not None or params.get("end") is not None):
        raise ValueError("A closed curve has no ends to pin. Leave out start and end, and use orient(X, start=row).")
    n_dims = _choices("n_dims", params.get("n_dims", "auto"), 1, MAX_DIMS, whole=True)
    return Settings(
        dfs=_choices("df", params.get("df", "auto"), LEAST_LOOP_DF if closed else LINE_DF, MAX_DF),
        closed=closed,
        n_dims=None if n_dims is None else tuple(map(int, n_dims)),
        sigmas=_choices("sigma", params.get("sigma", "auto"), 1e-300, 1e300),
        init=init if isinstance(init, str) else "given",
        max_iter=check_count("max_iter", params["max_iter"], 1),
        seed=check_seed(params["random_state"]),
        n_threads=count_threads(params["n_jobs"]),
    )


def check_flag(name: str, value: Any, alternative: str = "") -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False{alternative}; got {value!r}.")
    return bool(value)


def check_standardize(value: Any) -> bool | None:
    return None if is_auto(value) else check_flag("standardize", value, ' or "auto"')


def check_count(name: str, value: Any, least: int) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}; got {value!r}.")
    return int(value)


def count_threads(n_jobs: Any) -> int:
    if n_jobs is None:
        return 1
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None, a number of threads, or -1 for all cores; got {n_jobs!r}.")
    return min(int(n_jobs), MOST_THREADS) if int(n_jobs) > 0 else max(cpu_count() + 1 + int(n_jobs), 1)


def check_seed(random_state: Any) -> int:
    """None draws from the system, so that NumPy's global state is never touched."""
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31))
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    return check_count("random_state", random_state, 0)


def _choices(name: str, value: Any, least: float, most: float, whole: bool = False) -> tuple[float, ...] | None:
    if is_auto(value):
        return None
    values = list(value) if isinstance(value, list | tuple | range) or np.ndim(value) == 1 else [value]
    kind: Any = Integral if whole else Real
    if not values or not all(isinstance(v, kind) and not isinstance(v, bool) and least <= v <= most for v in values):
        limits = "above 0" if least < 1 else f"from {least:g} to {most:g}"
        raise ValueError(
            f'{name} must be "auto", a {"whole " * whole}number {limits}, or a list of them; got {value!r}.'
        )
    return tuple(sorted({float(v) for v in values}))


def check_per_row(name: str, values: Any, n_rows: int, numeric: bool = True) -> Array:
    """One value for each row. As floats, NaN is unknown, times are seconds and ordered categories are ranks."""
    try:
        values = _as_floats(values)[0] if numeric else np.asarray(values)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be numbers, dates, durations or an ordered categorical ({error}).") from None
    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"{name} must have one value for each of the {n_rows} rows of X; got shape {values.shape}.")
    return values.ravel()


def check_row_choice(name: str, rows: Any, n_rows: int) -> Array:
    """Row numbers, from a number, numbers or a mask."""
    try:
        picked = np.atleast_1d(np.arange(n_rows)[np.asarray(rows)])
    except IndexError as error:
        raise ValueError(f"{name} must be a row number, row numbers or a boolean mask for X ({error}).") from None
    if not picked.size:
        raise ValueError(f"{name} selects no rows of X.")
    return picked


def time_kind(values: Any) -> str:
    """Whether values that `check_per_row` accepts are numbers, dates or durations."""
    return _as_floats(values)[1]


def _as_floats(values: Any) -> tuple[Array, str]:
    """NumPy's own cast would make a missing date a huge negative number, and would ignore a mask."""
    if hasattr(values, "to_pandas"):  # polars, Arrow and xarray
        values = values.to_pandas()
    if not hasattr(values, "dtype") and not isinstance(values, pd.DataFrame):
        values = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values.iloc[:, 0] if isinstance(values, pd.DataFrame) else values[:, 0]
    if values.ndim != 1:
        return np.asarray(values, dtype=float), "number"
    column = pd.Series(
        values if np.ma.isMaskedArray(values) or not isinstance(values.dtype, np.dtype) else np.asarray(values)
    )
    if isinstance(column.dtype, pd.CategoricalDtype):
        if column.cat.ordered:
            return np.where(column.isna(), np.nan, column.cat.codes), "number"
        column = column.astype(object)
    known = column.notna().to_numpy()
    column, floats = column[known].infer_objects(), np.full(len(known), np.nan)
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    kind = "duration" if column.dtype.kind == "m" else "number"
    if column.dtype.kind == "M" or pd.api.types.infer_dtype(column) in ("date", "datetime"):
        kind, column = "date", pd.to_datetime(column, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")
    floats[known] = column.to_numpy(float) if kind == "number" else column.dt.total_seconds()
    return floats, kind


def check_weights(sample_weight: Any, n_rows: int) -> Array:
    if sample_weight is None:
        return np.broadcast_to(1.0, n_rows)
    weights = np.full(n_rows, sample_weight, float) if isinstance(sample_weight, Real) else sample_weight
    weights = check_per_row("sample_weight", weights, n_rows)
    bad = np.flatnonzero(~np.isfinite(weights) | (weights < 0))
    if len(bad):
        raise ValueError(f"sample_weight must be finite and not negative, but row {bad[0]} has {weights[bad[0]]}.")
    if not weights.any():
        raise ValueError("sample_weight is zero for every row. Give some rows a positive weight.")
    return np.ldexp(weights, -np.frexp(weights.max())[1])  # A power of two changes no ratio.


def check_groups(groups: Any, n_rows: int) -> Array | None:
    if groups is None:
        return None
    codes, labels = pd.factorize(check_per_row("groups", groups, n_rows, numeric=False), use_na_sentinel=False)
    if len(labels) < 2:
        raise ValueError("groups has only one group, so none can be held out. Give at least 2, or leave it out.")
    return codes


def check_points(name: str, points: Any, n_columns: int, table: str = "X") -> Array:
    """Finite points in the table's columns, one in each row of the result."""
    try:
        points = np.array(points, dtype=float, ndmin=2)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be numbers ({error}).") from None
    if points.ndim != 2 or points.shape[1] != n_columns or not np.isfinite(points).all():
        raise ValueError(f"{name} must have a finite value for each of the {n_columns} columns of {table}.")
    return points
