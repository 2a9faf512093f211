"""Each column's trend along the curve, and the share of its variance that the trend explains."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from subcurve.arrays import Array
from subcurve.blocks.rows import Rows
from subcurve.blocks.threads import one_blas_thread
from subcurve.caching import cached_property
from subcurve.diagnostics.places import N_NODES, Places, node_smoother, place_rows
from subcurve.diagnostics.sums import Columns, whitening
from subcurve.diagnostics.tables import column_names, table_rows
from subcurve.skeleton.smoothing import LINE_DF

TREND_DF = 12.0
_LEAST_ROWS = 4
_MOST_COLUMNS = 100_000


@dataclass(frozen=True)
class Smooths:
    """The columns of `rows`, smoothed against each row's `position`: their values at the grid's `nodes`."""

    rows: Rows
    places: Places
    nodes: Array
    explained: pd.Series
    total_explained: float
    covered: Array  # like `nodes`: whether the column has cells about there, or its trend is only continued

    @property
    def position(self) -> Array:
        return self.places.position

    @cached_property
    def trends(self) -> pd.DataFrame:
        grid, names = self.places.grid, self.explained.index
        if len(grid.lineages) == 1:
            return pd.DataFrame(self.nodes[grid.lineages[0]], pd.Index(grid.position, name="position"), names)
        parts = [pd.DataFrame(self.nodes[on], grid.position[on], names) for on in grid.lineages]
        return pd.concat(dict(enumerate(parts)), names=["lineage", "position"])


def trends(
    model: Any,
    X: Any,
    values: Any = None,
    *,
    df: float = TREND_DF,
    feature_names: Any = None,
    batch: Any = None,
    covariates: Any = None,
    errors: Any = None,
) -> pd.DataFrame:
    """Each column's smooth against position, in its own units. Missing cells are left out.

    Parameters
    ----------
    model : fitted SubspaceCurve, PrincipalCurve or SubspaceTree
    X : table with the model's columns, which gives each row its position
    values : table or column with the rows of `X`, optional
        What to smooth in place of `X`, such as all genes or a UMAP. It may be sparse.
    df : float
        Degrees of freedom of the smooth, lowered to a quarter of the number of rows. Each further tip of a
        tree adds half as many.
    feature_names : names for the smoothed columns, in place of the table's own
    batch, covariates, errors : optional
        As given to `fit`. Each column's offsets for `batch` and `covariates` are removed, even if the fit had none.

    Returns
    -------
    pandas.DataFrame
        Indexed by evenly spaced positions, and for a tree by lineage first. On a loop the last row repeats the first.

    Examples
    --------
    >>> from subcurve import SubspaceCurve, datasets
    >>> X = datasets.make_curve("arc", 300, n_noise=2).X
    >>> trends(SubspaceCurve().fit(X), X).shape
    (100, 4)
    """
    return smooth_columns(model, X, values, df, feature_names, batch, covariates, errors).trends


def explained_variance(
    model: Any,
    X: Any,
    values: Any = None,
    *,
    df: float = TREND_DF,
    feature_names: Any = None,
    batch: Any = None,
    covariates: Any = None,
    errors: Any = None,
) -> pd.Series:
    """The share of each column's variance that its trend explains, once any offsets are removed.

    Fits compare, because the smoother does not depend on the model's `df_`, and because the share is
    adjusted for what that smoother would explain by chance.

    Parameters
    ----------
    model, X, values, df, feature_names, batch, covariates, errors
        As for `trends`.

    Returns
    -------
    pandas.Series
        From 0 to 1; a constant column gets 0. `attrs["total"]` is the share of all columns together. For the
        fitted columns it weighs each as the model's scaling does.

    Examples
    --------
    >>> from subcurve import SubspaceCurve, datasets
    >>> X = datasets.make_curve("arc", 300, n_noise=1, noise_scale=1).X
    >>> shares = explained_variance(SubspaceCurve().fit(X), X)
    >>> shares.round(1).tolist(), round(shares.attrs["total"], 1)
    ([1.0, 1.0, 0.0], 0.5)
    """
    return smooth_columns(model, X, values, df, feature_names, batch, covariates, errors).explained


def smooth_columns(
    model: Any,
    X: Any,
    values: Any = None,
    df: float = TREND_DF,
    feature_names: Any = None,
    batch: Any = None,
    covariates: Any = None,
    errors: Any = None,
) -> Smooths:
    check_df(df)
    places = place_rows(model, X, batch, covariates, errors)
    columns = chosen_columns(values, places)
    return smoothed(places, columns, df, column_names(columns.rows, feature_names), is_own=values is None)


def check_df(df: Any) -> None:
    if not isinstance(df, Real) or not LINE_DF <= float(df) <= N_NODES / 2:
        raise ValueError(f"df must be a number from {LINE_DF:g} to {N_NODES / 2:g}; got {df!r}.")


def chosen_columns(values: Any, places: Places) -> Columns:
    """Counts that the model took as shares are followed as shares, of the total that its points have."""
    rows = places.rows if values is None else table_rows(values, "values", len(places.position))
    columns, total = Columns(rows, places.used, np.arange(rows.table.shape[1])), places.grid.model.scaler.total
    return replace(columns, total=total) if values is None and total is not None and columns.are_whole() else columns


def smoothed(places: Places, columns: Columns, df: float, names: pd.Index, is_own: bool) -> Smooths:
    nodes, variances = np.full((places.grid.graph.n_vertices, len(names)), np.nan), np.zeros((2, len(names)))
    typical, covered = places.offsets.mean(axis=0), np.zeros(nodes.shape, bool)
    with one_blas_thread():
        for index, seen, part in columns.complete_parts(_MOST_COLUMNS):
            own = places if seen.all() else places.among(seen)
            nodes[:, index], variances[:, index] = _smooth(own, part, df, typical)
            covered[:, index] = own.covered[:, None]
    left, total = variances
    explained = np.clip(1 - np.divide(left, total, out=np.ones(len(names)), where=total > 0), 0, 1)
    weights = places.grid.model.scaler.scale**-2.0 if is_own else np.ones(len(names))
    overall = float(np.clip(1 - weights @ left / (weights @ total), 0, 1)) if total.any() else 0.0
    shares = pd.Series(explained, names, name="explained_variance")
    shares.attrs["total"] = overall
    return Smooths(columns.rows, places, nodes, shares, overall, covered)


def _smooth(places: Places, columns: Columns, df: float, typical: Array) -> tuple[Array, Array]:
    """Values at the nodes for a row with `typical` offsets; and the variances left with and without that trend."""
    design, (n_rows, n_nodes) = sparse.hstack([places.shares, places.offsets], "csr"), places.shares.shape
    centre, sums, squares = columns.sums(design)
    gram = (design.T @ design).toarray()
    cross, offsets, least = gram[:n_nodes, n_nodes:], gram[n_nodes:, n_nodes:], 1e-7 * n_rows
    counts = cross[:, 0]
    is_spread = np.count_nonzero(counts) > 2
    smoother = node_smoother(places.grid.graph, counts, df) if is_spread else np.full((n_nodes, n_nodes), 1 / n_rows)

    # These two turn the sums into offsets, by regression on what the smoother leaves, and then into nodes.
    root = whitening((offsets - cross.T @ smoother @ cross)[1:, 1:], least)
    root = np.vstack([np.zeros((1, root.shape[1])), root])
    to_offsets = root @ root.T @ np.hstack([-cross.T @ smoother, np.eye(len(offsets))])
    solution = np.vstack([smoother @ (np.eye(n_nodes, len(gram)) - cross @ to_offsets), to_offsets])
    fitted, hat, plain = solution @ sums, solution @ gram, whitening(offsets, least)

    left = squares + np.einsum("ij,ij->j", fitted, gram @ fitted - 2 * sums)
    total = squares - np.square(plain.T @ sums[n_nodes:]).sum(axis=0)
    left_df, total_df = n_rows - 2 * np.trace(hat) + np.sum(hat * hat.T), n_rows - plain.shape[1]
    defined = (total > 1e-12 * squares) & (n_rows >= _LEAST_ROWS and min(left_df, total_df) > 0.5)
    variances = np.array([left / max(left_df, 0.5), total / max(total_df, 0.5)]) * defined
    return fitted[:n_nodes] + typical @ fitted[n_nodes:] + centre, variances
