"""Read a fit's inputs from the fields of an AnnData, and write its results for each cell."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from subcurve.estimators.checks import check_count
from subcurve.estimators.tree import SubspaceTree
from subcurve.io.extras import require
from subcurve.io.messages import listed, quoted

if TYPE_CHECKING:
    from anndata import AnnData


def check_anndata(adata: Any, name: str = "adata", writable: bool = False) -> None:
    if not isinstance(adata, require("anndata", "anndata").AnnData):
        raise TypeError(f"{name} must be an AnnData, not {type(adata).__name__}. For a table, use SubspaceCurve.")
    if writable and adata.isbacked and adata.is_view:
        raise ValueError(f"A view of a backed AnnData cannot hold results. Use copy=True, or {name}.to_memory().")


def copied(adata: "AnnData") -> "AnnData":
    return adata.to_memory(copy=True) if adata.isbacked else adata.copy()


def representation(adata: "AnnData", use_rep: str | None, layer: str | None, n_pcs: int | None) -> tuple[str, Any]:
    if n_pcs is not None:
        check_count("n_pcs", n_pcs, 0)
    if use_rep is None:
        has_pca = layer is None and "X_pca" in adata.obsm and adata.n_vars > 50
        use_rep = "X_pca" if n_pcs or (has_pca and n_pcs is None) else "X"
    if use_rep == "X":
        if n_pcs:
            raise ValueError('n_pcs counts columns of an obsm entry, and does not apply to use_rep="X".')
        X = adata.X if layer is None else entry(adata.layers, layer, "layer", "layers")
        if X is None:
            raise ValueError("adata.X is empty. Name an obsm entry with use_rep, or a layer.")
        return use_rep, in_memory(X)
    if layer is not None:
        raise ValueError("layer takes the place of X, and does not go with n_pcs or an obsm key in use_rep.")
    X = in_memory(entry(adata.obsm, use_rep, "use_rep", "obsm"))
    if not n_pcs:
        return use_rep, X
    if n_pcs > X.shape[1]:
        raise ValueError(f"n_pcs is {n_pcs}, but obsm[{use_rep!r}] has only {X.shape[1]} columns.")
    return use_rep, X.iloc[:, :n_pcs] if isinstance(X, pd.DataFrame) else X[:, :n_pcs]


def in_memory(element: Any) -> Any:
    """Read an element that is on disk once, and not in every pass. A Dask array stays as it is."""
    if hasattr(element, "to_memory"):
        return element.to_memory()
    return element[:] if type(element).__module__.startswith(("h5py", "zarr")) else element


def entry(mapping: Any, key: str, parameter: str, field: str) -> Any:
    if key not in mapping:
        raise KeyError(f"No {quoted(key)} in adata.{field} ({parameter}). It has: {listed(list(mapping)) or 'none'}.")
    return mapping[key]


def obs_column(adata: "AnnData", key: str | None, parameter: str) -> Any:
    return None if key is None else entry(in_memory(adata.obs), key, parameter, "obs")


def root_cells(adata: "AnnData", groupby: str | None, root: Any) -> np.ndarray | None:
    if root is None:
        if groupby is not None:
            raise ValueError("groupby needs root, the group at which the curve starts.")
        return None
    labels = pd.Index(adata.obs_names if groupby is None else obs_column(adata, groupby, "groupby"))
    cells = np.zeros(adata.n_obs, bool)
    for label in np.atleast_1d(root).tolist():
        # Clusterings label their groups "0", "1" or 0, 1, and users type either for both.
        found = labels.isin([label]) | (labels.astype(str) == str(label))
        if not found.any():
            where = "obs_names (for a group, give groupby)" if groupby is None else f"obs[{groupby!r}]"
            raise ValueError(f"root {quoted(label)} is not in {where}, which holds {listed(list(labels.unique()))}.")
        cells |= found
    return cells


def offset_columns(adata: "AnnData", params: dict[str, Any]) -> dict[str, Any]:
    """The `batch` and `covariates` that a fit's parameters name."""
    keys = np.atleast_1d(params.get("covariate_keys", [])).tolist()
    covariates = [obs_column(adata, key, "covariate_keys") for key in keys]
    batch = obs_column(adata, params.get("batch_key"), "batch_key")
    return {"batch": batch, "covariates": pd.concat(covariates, axis=1) if keys else None}


def error_table(adata: "AnnData", params: dict[str, Any]) -> Any:
    """From the field that goes with the fitted columns: a layer for genes, and otherwise an entry of `obsm`."""
    if (key := params.get("errors_key")) is None:
        return None
    field = "layers" if params["use_rep"] == "X" else "obsm"
    errors = in_memory(entry(getattr(adata, field), key, "errors_key", field))
    errors = errors.toarray() if sparse.issparse(errors) else np.asarray(errors)
    return errors[:, : params.get("n_pcs") or None] if errors.ndim == 2 else errors[:, None]


def cell_results(model: Any, X: Any, known: dict[str, Any], key: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """New columns of `obs`, and new entries of `obsm`."""
    projection, obsm = model.project(X, **known), {}
    obs = {name: getattr(projection, name) for name in ("position", "distance", "outlier")}
    if model._model.clock is not None:
        obs["time"] = model._model.times(projection.position)
    if isinstance(model, SubspaceTree):
        branches = [str(branch) for branch in range(len(model._model.curve.graph.counts))]
        obs["branch"] = pd.Categorical.from_codes(model.predict(X, **known), branches)
        obsm[f"{key}_lineages"] = model.predict_proba(X, **known)
    return {f"{key}_{name}": values for name, values in obs.items()}, obsm


def write_cell_results(adata: "AnnData", obs: dict[str, Any], obsm: dict[str, Any], key: str) -> None:
    # Assigning whole fields turns a view into an object of its own, and leaves its parent alone.
    adata.obs = in_memory(adata.obs).assign(**obs)
    if key in adata.uns:  # An earlier fit may have left results that this one does not replace.
        adata.obs = adata.obs.drop(columns=list({f"{key}_time", f"{key}_branch"} - set(obs)), errors="ignore")
        adata.obsm.pop(f"{key}_lineages", None)
    for name, values in obsm.items():
        adata.obsm[name] = values
