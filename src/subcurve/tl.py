"""Tools for AnnData, in the manner of scanpy's `tl`."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from subcurve.estimators.checks import check_count, check_per_row
from subcurve.estimators.curves import SubspaceCurve
from subcurve.io.extras import require
from subcurve.io.messages import listed, quoted

if TYPE_CHECKING:
    from anndata import AnnData

__all__ = ["curve"]

_RESULTS = ("curved", "nonlinearity", "closed", "length", "df", "n_dims", "converged", "components", "cv_results")
_CURVE_POINTS = 200


def curve(
    adata: "AnnData",
    use_rep: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
    *,
    layer: str | None = None,
    n_pcs: int | None = None,
    groupby: str | None = None,
    root: Any = None,
    orient_by: str | None = None,
    batch_key: str | None = None,
    **settings: Any,
) -> "AnnData | None":
    """Fit a `SubspaceCurve` to the cells and give each its position, or pseudotime.

    Parameters
    ----------
    use_rep : "X" or a key of `obsm`, optional
        Much as in scanpy, the default is `obsm["X_pca"]` if there is one and `X` has more than 50
        variables, and otherwise `X`. A sparse matrix stays sparse.
    key_added : str, optional
        Replaces "subcurve" in the keys that are written.
    copy : bool
        Return a changed copy, and leave `adata` alone.
    layer : str, optional
        A key of `layers`, to use in place of `X`.
    n_pcs : int, optional
        Use only the first columns of the `obsm` entry, by default "X_pca". 0 means `X`.
    groupby, root : optional
        The curve starts at the cells whose `obs[groupby]` is `root`, which is one label or a list.
        Without `groupby`, `root` holds names of cells.
    orient_by : str, optional
        A column of `obs`, of numbers, dates, durations or ordered categories, that should rise along the curve.
    batch_key : str, optional
        A column of `obs`, such as donors, whose cells cross-validation holds out together.
    **settings
        For `SubspaceCurve`, such as `closed`, `df`, `standardize` or `random_state`.

    Returns
    -------
    None, or the copy. These fields are set:

    obs["subcurve_position"], obs["subcurve_distance"], obs["subcurve_outlier"]
        As from `SubspaceCurve.project`.
    uns["subcurve"]
        "params"; the fit's "curved", "nonlinearity", "closed", "length", "df", "n_dims", "converged",
        "components" and "cv_results"; and "points" of the curve at even steps, in the fitted columns.
    """
    if not isinstance(adata, require("anndata", "anndata").AnnData):
        raise TypeError(f"adata must be an AnnData, not {type(adata).__name__}. For a table, use SubspaceCurve.")
    if adata.isbacked and adata.is_view and not copy:
        raise ValueError("A view of a backed AnnData cannot hold results. Use copy=True, or adata.to_memory().")
    use_rep, X = _representation(adata, use_rep, layer, n_pcs)
    start = _root_cells(adata, groupby, root)
    by, groups = _obs_column(adata, orient_by, "orient_by"), _obs_column(adata, batch_key, "batch_key")
    if by is not None:
        by = check_per_row("orient_by", by, adata.n_obs)

    model = SubspaceCurve(**settings).fit(X, groups=groups)
    if by is not None or start is not None:
        model.orient(X, by=by, start=start)
    projection = model.project(X)

    if copy:
        adata = adata.to_memory(copy=True) if adata.isbacked else adata.copy()
    key = key_added or "subcurve"
    # Assigning whole fields turns a view into an object of its own, and leaves its parent alone.
    adata.obs = _in_memory(adata.obs).assign(
        **{f"{key}_{name}": getattr(projection, name) for name in ("position", "distance", "outlier")}
    )
    params = {"use_rep": use_rep, "layer": layer, "n_pcs": n_pcs, "groupby": groupby, "root": root}
    params |= {"orient_by": orient_by, "batch_key": batch_key, **model.get_params()}
    adata.uns[key] = _storable(
        {
            "params": params,
            **{name: getattr(model, f"{name}_") for name in _RESULTS},
            "points": model.inverse_transform(np.linspace(0, model.length_, _CURVE_POINTS)),
        }
    )
    return adata if copy else None


def _representation(adata: "AnnData", use_rep: str | None, layer: str | None, n_pcs: int | None) -> tuple[str, Any]:
    if n_pcs is not None:
        check_count("n_pcs", n_pcs, 0)
    if use_rep is None:
        has_pca = layer is None and "X_pca" in adata.obsm and adata.n_vars > 50
        use_rep = "X_pca" if n_pcs or (has_pca and n_pcs is None) else "X"
    if use_rep == "X":
        if n_pcs:
            raise ValueError('n_pcs counts columns of an obsm entry, and does not apply to use_rep="X".')
        X = adata.X if layer is None else _entry(adata.layers, layer, "layer", "layers")
        if X is None:
            raise ValueError("adata.X is empty. Name an obsm entry with use_rep, or a layer.")
        return use_rep, _in_memory(X)
    if layer is not None:
        raise ValueError("layer takes the place of X, and does not go with n_pcs or an obsm key in use_rep.")
    X = _in_memory(_entry(adata.obsm, use_rep, "use_rep", "obsm"))
    if not n_pcs:
        return use_rep, X
    if n_pcs > X.shape[1]:
        raise ValueError(f"n_pcs is {n_pcs}, but obsm[{use_rep!r}] has only {X.shape[1]} columns.")
    return use_rep, X.iloc[:, :n_pcs] if isinstance(X, pd.DataFrame) else X[:, :n_pcs]


def _in_memory(element: Any) -> Any:
    """Read an element that is on disk once, and not in every pass. A Dask array stays as it is."""
    if hasattr(element, "to_memory"):
        return element.to_memory()
    return element[:] if type(element).__module__.startswith(("h5py", "zarr")) else element


def _entry(mapping: Any, key: str, parameter: str, field: str) -> Any:
    if key not in mapping:
        raise KeyError(f"No {quoted(key)} in adata.{field} ({parameter}). It has: {listed(list(mapping)) or 'none'}.")
    return mapping[key]


def _obs_column(adata: "AnnData", key: str | None, parameter: str) -> Any:
    return None if key is None else _entry(_in_memory(adata.obs), key, parameter, "obs")


def _root_cells(adata: "AnnData", groupby: str | None, root: Any) -> np.ndarray | None:
    if root is None:
        if groupby is not None:
            raise ValueError("groupby needs root, the group at which the curve starts.")
        return None
    labels = pd.Index(adata.obs_names if groupby is None else _obs_column(adata, groupby, "groupby"))
    cells = np.zeros(adata.n_obs, bool)
    for label in np.atleast_1d(root).tolist():
        # Clusterings label their groups "0", "1" or 0, 1, and users type either for both.
        found = labels.isin([label]) | (labels.astype(str) == str(label))
        if not found.any():
            where = "obs_names (for a group, give groupby)" if groupby is None else f"obs[{groupby!r}]"
            raise ValueError(f"root {quoted(label)} is not in {where}, which holds {listed(list(labels.unique()))}.")
        cells |= found
    return cells


def _storable(value: Any) -> Any:
    """Only what h5ad can hold: no None, tuples or objects such as a random generator."""
    if isinstance(value, dict):
        return {key: _storable(entry) for key, entry in value.items() if entry is not None}
    if isinstance(value, str | bool | int | float):
        return value
    if np.ndim(value) == 0:
        return value.item() if isinstance(value, np.generic) else repr(value)
    array = np.asarray(value)
    return array if array.dtype.kind in "biuf" else array.astype(str).astype(object)
