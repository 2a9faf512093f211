"""Place the cells of one AnnData on the curve or tree that was fitted to another."""

import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from subcurve.arrays import Array
from subcurve.blocks.rows import Rows
from subcurve.diagnostics.sums import Columns
from subcurve.diagnostics.tables import affordable_rows, table_rows
from subcurve.io.messages import listed, quoted
from subcurve.tl import fields
from subcurve.tl.stored import KEY, model

if TYPE_CHECKING:
    from anndata import AnnData

_LEAST_SHARED = 0.5
_CHECKED_CELLS = 2_000
_MOST_MISFIT = 0.02  # of the components' variance


def project(
    query: "AnnData",
    reference: "AnnData",
    key: str = KEY,
    *,
    use_rep: str | None = None,
    layer: str | None = None,
    key_added: str | None = None,
    copy: bool = False,
) -> "AnnData | None":
    """Place new cells on the fit that `reference` holds, without changing it.

    Genes are matched by name, and go through the reference's principal components if the fit was to those.
    Normalise, and scale, both in the same way first.

    Parameters
    ----------
    query : AnnData
        The new cells. It may lack some genes. If the fit had batches, those that are new get offsets of their
        own, and a query without that column of `obs` is one new batch.
    reference : AnnData
        With the results of `curve` or `tree`.
    key : str
        The `key_added` of that fit.
    use_rep : str, optional
        A key of `query.obsm` that already holds the cells in the fitted space, as from scVI or Harmony.
    layer : str, optional
        A key of `query.layers`. The default is the layer that the reference used, or `X`.
    key_added : str, optional
        Replaces `key` in the keys that are written.
    copy : bool
        Return a changed copy of `query`, and leave it alone.

    Returns
    -------
    None, or the copy. The fields of `obs` and `obsm` are set as by `curve` or `tree`.

    Examples
    --------
    >>> import anndata
    >>> from subcurve import datasets, tl
    >>> cells = anndata.AnnData(datasets.make_curve("arc").X)
    >>> reference = tl.curve(cells[:400], copy=True)
    >>> tl.project(cells[400:, ::-1], reference, copy=True).obs["subcurve_position"].shape
    (100,)
    """
    fields.check_anndata(query, "query", writable=not copy)
    fields.check_anndata(reference, "reference")
    estimator, params = model(reference, key), dict(reference.uns[key]["params"])
    errors = fields.error_table(query, params) if params.get("errors_key") in {*query.layers, *query.obsm} else None
    if use_rep not in (None, "X"):
        X = fields.representation(query, use_rep, layer, params.get("n_pcs"))[1]
    elif params["use_rep"] == "X":
        found = _match(reference.uns[key]["var_names"], query, np.ones(estimator.n_features_in_))
        X = _reordered(_genes(query, layer or params.get("layer")), found)
        errors = None if errors is None else errors[:, found]
    else:
        X = _on_components(query, reference, params, layer)
    if hasattr(estimator, "feature_names_in_") and not isinstance(X, pd.DataFrame):
        X = pd.DataFrame(X, columns=estimator.feature_names_in_)

    is_one_batch = "batch_key" in params and params["batch_key"] not in query.obs
    known = fields.offset_columns(query, params | ({"batch_key": None} if is_one_batch else {}))
    if is_one_batch:
        known["batch"] = np.full(query.n_obs, max(estimator.batches_) + " (query)")  # a label that none of them has
    key = key_added or key
    obs, obsm = fields.cell_results(estimator, X, known | {"errors": errors}, key)
    if (share := obs[f"{key}_outlier"].mean()) > 0.5:
        message = f"{share:.0%} of the query's cells are unlike the reference's. Were both normalised in the same way?"
        warnings.warn(message, stacklevel=2)
    query = fields.copied(query) if copy else query
    fields.write_cell_results(query, obs, obsm, key)
    return query if copy else None


def _genes(adata: "AnnData", layer: str | None) -> Rows:
    return table_rows(fields.representation(adata, "X", layer, None)[1], "X")


def _match(names: Any, query: "AnnData", weights: Array) -> Array:
    """The query's column for each of the reference's genes, or -1. `weights` say how much each matters."""
    names = pd.Index(names)
    if names.equals(query.var_names):
        return np.arange(len(names))
    if not (names.is_unique and query.var_names.is_unique):
        raise ValueError("Genes cannot be matched, since some share a name. Call var_names_make_unique() on both.")
    found = query.var_names.get_indexer(names)
    lacking, share = names[(found < 0) & (weights > 0)], weights[found >= 0].sum() / weights.sum()
    if share < _LEAST_SHARED:
        raise ValueError(
            f"The query lacks most of the genes that the fit rests on, such as {listed(lacking, 3)}; it has "
            f"{listed(query.var_names, 3)}. Give both the same kind of var_names."
        )
    if len(lacking):
        message = (
            f"The query lacks {len(lacking):,} of the fit's genes ({listed(lacking, 3)}), and is placed without them."
        )
        warnings.warn(message, stacklevel=3)
    return found


def _reordered(genes: Rows, found: Array) -> Any:
    """With missing cells for the genes that were not found."""
    table, lacking = genes.table[:, np.maximum(found, 0)], np.flatnonzero(found < 0)
    if not len(lacking):
        return table
    if not sparse.issparse(table):
        return table + np.where(found < 0, np.nan, 0).astype(np.float32)
    cells = np.full(len(genes) * len(lacking), np.nan), np.tile(lacking, len(genes))
    return table + sparse.csr_array((*cells, len(lacking) * np.arange(len(genes) + 1)), table.shape)


def _on_components(query: "AnnData", reference: "AnnData", params: dict[str, Any], layer: str | None) -> Array:
    source = reference.uns.get("pca", {}).get("params", {}).get("layer")
    loadings, mean, centre = _components(reference, params["use_rep"], _genes(reference, source))
    found = _match(reference.var_names, query, np.square(loadings).sum(axis=1))
    shared, there = loadings[found >= 0], found[found >= 0]
    # Least squares on the shared genes. Filling the others with their means would draw every cell to the centre.
    weights = shared @ np.linalg.pinv(shared.T @ shared, hermitian=True) @ (loadings.T @ loadings)
    by_column = np.zeros((query.n_vars, loadings.shape[1]))
    by_column[there] = weights
    scores = _genes(query, layer or source).stack(lambda block: block @ by_column) - mean[found >= 0] @ weights
    return (scores + centre)[:, : params.get("n_pcs") or None]


def _components(reference: "AnnData", name: str, genes: Rows) -> tuple[Array, Array, Array]:
    """Loadings, the genes' means and the scores' means, with which the genes give the scores in `obsm[name]`."""
    scores = np.asarray(fields.representation(reference, name, None, None)[1], float)
    centre, n_cells = scores.mean(axis=0), len(scores)
    stored = reference.varm.get("PCs" if name == "X_pca" else name)
    # Without stored loadings, regression finds them: the components are uncorrelated with what they leave.
    weights = np.full((n_cells, 1), 1 / n_cells)
    if stored is None:
        weights = np.hstack([weights, np.linalg.pinv(scores - centre).T])
    sums: Any = 0
    for part, block in Columns(genes, np.arange(n_cells), np.arange(reference.n_vars)).blocks():
        sums = sums + block.T @ weights[part]
    mean, loadings = sums[:, 0], sums[:, 1:] if stored is None else np.asarray(stored, float)[:, : scores.shape[1]]
    some = np.arange(n_cells)[:: -(-n_cells // affordable_rows(genes, _CHECKED_CELLS))]
    if loadings.shape[1] == scores.shape[1]:
        misfit = genes.take(some) @ loadings - mean @ loadings + centre - scores[some]
        if np.square(misfit).sum(axis=1).mean() <= _MOST_MISFIT * scores.var(axis=0).sum():
            return loadings, mean, centre
    raise ValueError(
        f"reference.obsm[{quoted(name)}] is not the principal components of the reference's genes as they are now. "
        "Bring the query into that space with the tool that made it, and name that entry of query.obsm in use_rep."
    )
