"""Each column's trend along the curve, and the share of its variance that the trend explains."""

from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from subcurve.arrays import Array
from subcurve.blocks.rows import Rows
from subcurve.diagnostics.tables import column_names, dense, fitted_model, model_rows, positions, shifted, table_rows
from subcurve.model import CurveModel
from subcurve.skeleton.graph import chain
from subcurve.skeleton.smoothing import LINE_DF, on_chain, smoother_matrix, vertex_shares

TREND_DF = 12.0
N_NODES = 100
_ROWS_PER_DF = 4
_LEAST_ROWS = 4
_OVERHANG = 0.1  # of the length; rows farther past an end count as being here, or one would stretch the grid
_STRETCH_VALUES = 10_000_000


@dataclass(frozen=True)
class Smooths:
    """The columns of `rows`, smoothed against each row's `position`."""

    rows: Rows
    position: Array
    trends: pd.DataFrame
    explained: pd.Series


def trends(model: Any, X: Any, values: Any = None, *, df: float = TREND_DF, feature_names: Any = None) -> pd.DataFrame:
    """Each column's smooth against position, in its own units.

    Parameters
    ----------
    model : fitted SubspaceCurve or PrincipalCurve
    X : table with the model's columns, which gives each row its position
    values : table or column with the rows of `X`, optional
        What to smooth in place of `X`, such as all genes or a UMAP. It may be sparse.
    df : degrees of freedom of the smooth, lowered to a quarter of the number of rows
    feature_names : names for the smoothed columns, in place of the table's own

    Returns
    -------
    A frame indexed by evenly spaced positions. On a loop the last row repeats the first.
    """
    return smooth_columns(model, X, values, df, feature_names).trends


def explained_variance(
    model: Any, X: Any, values: Any = None, *, df: float = TREND_DF, feature_names: Any = None
) -> pd.Series:
    """The share of each column's variance that its trend explains, from 0 to 1. Arguments are as for `trends`.

    Fits compare, because the smoother does not depend on the model's `df_`, and because the share is
    adjusted for what that smoother would explain by chance. A constant column gets 0.
    """
    return smooth_columns(model, X, values, df, feature_names).explained


def smooth_columns(model: Any, X: Any, values: Any = None, df: float = TREND_DF, feature_names: Any = None) -> Smooths:
    if not isinstance(df, Real) or not LINE_DF <= df <= N_NODES / 2:
        raise ValueError(f"df must be a number from {LINE_DF:g} to {N_NODES / 2:g}; got {df!r}.")
    curve, rows = fitted_model(model), model_rows(model, X)
    position, closed = positions(curve, rows), curve.curve.closed
    if len(rows) < 2 or np.ptp(position) == 0:
        raise ValueError("All rows of X have one position, so there is no trend to follow. Give more rows.")
    rows = rows if values is None else table_rows(values, "values", len(rows))
    names = column_names(rows, feature_names)
    start, end = _span(curve, position)
    place = (position - start) / (end - start)

    # Differences from one of the rows keep their digits, and are exactly zero in a constant column.
    centre = dense(rows.take(np.zeros(1, int)))[0]
    overlap, sums, squares = _summed(rows, place, centre, closed)
    smoother = node_smoother(overlap.sum(axis=0), df, closed)
    nodes = smoother @ sums

    total = squares - sums.sum(axis=0) ** 2 / len(rows)
    left = squares + np.einsum("ij,ij->j", nodes, overlap @ nodes - 2 * sums)
    hat = smoother @ overlap
    left_df = len(rows) - 2 * np.trace(hat) + np.sum(hat * hat.T)
    defined = (total > 0) & (len(rows) >= _LEAST_ROWS)
    unexplained = np.divide(left * (len(rows) - 1), total * left_df, out=np.ones(len(names)), where=defined)
    explained = np.clip(1 - unexplained, 0, 1)

    nodes = np.vstack([nodes, nodes[:1]]) if closed else nodes
    grid = pd.Index(np.linspace(start, end, len(nodes)), name="position")
    shares = pd.Series(explained, names, name="explained_variance")
    return Smooths(rows, position, pd.DataFrame(nodes + centre, grid, names), shares)


def node_shares(place: Array, closed: bool) -> Any:
    """The sparse (rows, nodes) matrix that interpolates between nodes at each `place` from 0 to 1."""
    return vertex_shares(chain(N_NODES, closed), on_chain(chain(N_NODES, closed), place))


def node_smoother(node_counts: Array, df: float, closed: bool) -> Array:
    """The matrix that turns sums at the nodes into smooth values there."""
    df = min(df, max(round(node_counts.sum()) / _ROWS_PER_DF, LINE_DF))
    return smoother_matrix(chain(N_NODES, closed), node_counts, df)


def _span(curve: CurveModel, position: Array) -> tuple[float, float]:
    if curve.curve.closed:
        return 0.0, curve.length
    start, end = np.clip([position.min(), position.max()], -_OVERHANG * curve.length, (1 + _OVERHANG) * curve.length)
    return (start, end) if start < end else (position.min(), position.max())


def _summed(rows: Rows, place: Array, centre: Array, closed: bool) -> list[Array]:
    """The sums of `_block_sums` over all rows, a stretch at a time: a wide block's sums are large."""
    totals: list[Any] = [0, 0, 0]
    step = max(_STRETCH_VALUES // len(centre), 1024)
    for start in range(0, len(rows), step):
        stretch = slice(start, start + step)
        blocks = replace(rows, table=rows.table[stretch]).map(partial(_block_sums, centre, closed), place[stretch])
        totals = [sum(parts) for parts in zip(totals, *blocks, strict=True)]
    return totals


def _block_sums(centre: Array, closed: bool, block: Any, place: Array) -> tuple[Array, Array, Array]:
    shares, centred = node_shares(place, closed), shifted(block, centre)
    return (shares.T @ shares).toarray(), centred.weighted_sums(shares), centred.column_squares(np.ones(len(place)))
