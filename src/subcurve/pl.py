"""Pictures of the fit that an AnnData holds, in the manner of scanpy's `pl`."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from subcurve import plot
from subcurve.arrays import Array
from subcurve.diagnostics.tables import dense, table_rows
from subcurve.io.messages import listed, not_found, quoted
from subcurve.tl import fields
from subcurve.tl.genes import gene_values
from subcurve.tl.stored import KEY, Fitted, fitted

if TYPE_CHECKING:
    from anndata import AnnData

__all__ = ["curve", "dendrogram", "heatmap", "trends"]


def curve(
    adata: "AnnData",
    basis: str | None = None,
    color: str | None = None,
    *,
    key: str = KEY,
    layer: str | None = None,
    use_raw: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """The cells with the curve or tree that `tl.curve` or `tl.tree` fitted.

    Parameters
    ----------
    adata : AnnData
    basis : str, optional
        An embedding to draw in, such as "umap" for `obsm["X_umap"]`. The default is the fit's own plane.
    color : str, optional
        A column of `obs` or a gene to colour by, in place of position. Colours in `uns[color + "_colors"]` are used.
    key : str
        The `key_added` of the fit.
    layer, use_raw : optional
        Where the genes' values are, as for `tl.rank_genes`.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import anndata
    >>> from subcurve import datasets, tl
    >>> data = datasets.make_curve("arc", 200, n_noise=2)
    >>> adata = anndata.AnnData(data.X, obs={"day": data.position}, obsm={"X_umap": data.X[:, :2]})
    >>> curve(tl.curve(adata, copy=True), basis="umap", color="day").get_xlabel()
    'UMAP1'
    """
    fit = fitted(adata, key)
    names = adata.var_names if fit.params["use_rep"] == "X" else None
    embedding = None if basis is None else _embedding(adata, basis)
    colours = _colours(adata, fit, color, layer, use_raw)
    return plot.curve(fit.model, fit.X, embedding=embedding, feature_names=names, ax=ax, **fit.known, **colours)


def dendrogram(
    adata: "AnnData",
    color: str | None = None,
    *,
    key: str = KEY,
    layer: str | None = None,
    use_raw: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """The tree that `tl.tree` fitted, laid out against position, with each cell beside its branch.

    Parameters
    ----------
    adata, color, key, layer, use_raw, ax
        As for `curve`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import anndata
    >>> from subcurve import datasets, tl
    >>> adata = tl.tree(anndata.AnnData(datasets.make_tree(400, n_noise=2).X), copy=True)
    >>> len(dendrogram(adata, color="subcurve_branch").get_yticks())
    2
    """
    fit = fitted(adata, key)
    return plot.dendrogram(fit.model, fit.X, ax=ax, **fit.known, **_colours(adata, fit, color, layer, use_raw))


def trends(
    adata: "AnnData",
    genes: Any = 6,
    color: str | None = None,
    *,
    key: str = KEY,
    layer: str | None = None,
    use_raw: bool = False,
    ax: Any = None,
) -> Array:
    """Genes against position with their trends, one to a panel. On a tree, the trend forks into the lineages.

    Parameters
    ----------
    adata, color, key, layer, use_raw
        As for `curve`.
    genes : int, str or sequence of str
        How many of the best explained genes to show, or their names.
    ax : matplotlib.axes.Axes or array of them, optional
        One subplot to divide, or one for each panel.

    Returns
    -------
    array of matplotlib.axes.Axes, three across

    Examples
    --------
    >>> import anndata
    >>> from subcurve import datasets, tl
    >>> adata = tl.curve(anndata.AnnData(datasets.make_curve("arc", 200, n_noise=2).X), copy=True)
    >>> trends(adata, ["0", "1"]).shape
    (1, 2)
    """
    return plot.trends(ax=ax, **_of_genes(adata, genes, color, key, layer, use_raw))


def heatmap(
    adata: "AnnData",
    genes: Any = 30,
    color: str | None = None,
    *,
    key: str = KEY,
    layer: str | None = None,
    use_raw: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Standardised genes, sorted by where they peak, with the cells in order: on a tree, branch by branch.

    Parameters
    ----------
    adata, genes, key, layer, use_raw
        As for `trends`.
    color : str, optional
        A column of `obs` or a gene to show in a strip along the top.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import anndata
    >>> from subcurve import datasets, tl
    >>> adata = tl.curve(anndata.AnnData(datasets.make_curve("arc", 200, n_noise=2).X), copy=True)
    >>> len(heatmap(adata, 3).get_yticks())
    3
    """
    return plot.heatmap(ax=ax, **_of_genes(adata, genes, color, key, layer, use_raw))


def _of_genes(
    adata: "AnnData", genes: Any, color: str | None, key: str, layer: str | None, use_raw: bool
) -> dict[str, Any]:
    fit = fitted(adata, key)
    values, names = gene_values(adata, fit.params, layer, use_raw)
    if not isinstance(genes, int | np.integer):
        numbers = _gene_numbers(names, [genes] if isinstance(genes, str) else list(genes), "genes")
        if values is not None:  # Only these need smoothing.
            values, names, numbers = _columns(values, numbers), names[numbers], np.arange(len(numbers))
        genes = numbers
    table = {"model": fit.model, "X": fit.X, "values": values, "columns": genes, "feature_names": names}
    return table | fit.known | _colours(adata, fit, color, layer, use_raw)


def _embedding(adata: "AnnData", basis: str) -> pd.DataFrame:
    if (name := next((name for name in (basis, f"X_{basis}") if name in adata.obsm), None)) is None:
        raise KeyError(f"No {quoted(basis)} in adata.obsm (basis). It has: {listed(list(adata.obsm)) or 'none'}.")
    stem = name.removeprefix("X_")
    # A diffusion map's first component is constant, and scanpy leaves it out too.
    coordinates = np.asarray(fields.in_memory(adata.obsm[name]))[:, int(stem == "diffmap") :][:, :2]
    stem = {"pca": "PC", "diffmap": "DC"}.get(stem, stem.upper())
    return pd.DataFrame(coordinates, columns=[f"{stem}{axis + 1}" for axis in range(coordinates.shape[1])])


def _colours(adata: "AnnData", fit: Fitted, color: str | None, layer: str | None, use_raw: bool) -> dict[str, Any]:
    if color is None:
        return {}
    if not isinstance(color, str):
        raise TypeError(f"color must be one column of obs or one gene; got {color!r}. For several, draw each on an ax.")
    if color not in adata.obs.columns:
        values, names = gene_values(adata, fit.params, layer, use_raw)
        if color not in names:
            raise not_found("column of obs or gene", [color], [*adata.obs.columns, *names], "color")
        column = _columns(fit.X if values is None else values, _gene_numbers(names, [color], "color"))
        return {"label": pd.Series(column[:, 0], name=color)}
    label, stored = fields.obs_column(adata, color, "color"), adata.uns.get(f"{color}_colors", ())
    if isinstance(label.dtype, pd.CategoricalDtype) and len(stored) >= len(label.cat.categories) > 0:
        return {"label": label, "palette": dict(zip(label.cat.categories, stored, strict=False))}
    return {"label": label, "period": fit.params.get("period") if color == fit.params.get("time_key") else None}


def _gene_numbers(names: pd.Index, wanted: list[str], parameter: str) -> Array:
    if missing := [str(name) for name in wanted if name not in names]:
        raise not_found("gene", missing, list(names), parameter)
    return np.array([np.argmax(names == name) for name in wanted], int)


def _columns(table: Any, numbers: Array) -> Array:
    rows = table_rows(table[:, numbers], "X")
    return dense(rows.take(np.arange(len(rows))))
