"""Rank the genes of an AnnData by how surely they change along a stored fit."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from subcurve.diagnostics.association import TEST_DF, associations
from subcurve.diagnostics.difference import differences
from subcurve.estimators.tree import SubspaceTree
from subcurve.tl import fields
from subcurve.tl.stored import KEY, fitted

if TYPE_CHECKING:
    from anndata import AnnData


def rank_genes(
    adata: "AnnData",
    key: str = KEY,
    *,
    lineage: int | None = None,
    lineages: Any = None,
    by: str | None = None,
    groups_key: str | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    df: float = TEST_DF,
    key_added: str = "genes",
) -> pd.DataFrame:
    """Test every gene for a change along the curve or tree, or for trends that differ.

    The fit's batches and covariates are removed from each gene.

    Parameters
    ----------
    adata : AnnData
    key : str
        The `key_added` of the fit.
    lineage : int, optional
        Use only this lineage of a tree.
    lineages : list of int or "all", optional
        Test for trends that differ between these lineages of a tree.
    by : str, optional
        A column of `obs`, such as the condition. Test for trends that differ between its labels.
    groups_key : str, optional
        A column of `obs`, such as donors, that is the unit of the test. The default is that of the fit.
    layer : str, optional
        A key of `layers` that holds the genes' values, best log-normalised. The default is the fit's, or `X`.
    use_raw : bool
        Test the genes of `adata.raw`.
    df : float
        Degrees of freedom of each trend.
    key_added : str
        The table is also kept in `uns[key][key_added]`.

    Returns
    -------
    pandas.DataFrame
        That of `diagnostics.associations`, or with `by` or `lineages` that of `diagnostics.differences`,
        with the surest genes first.

    Examples
    --------
    >>> import anndata
    >>> from subcurve import datasets, tl
    >>> adata = tl.curve(anndata.AnnData(datasets.make_curve("arc", n_noise=3).X), copy=True)
    >>> sorted(tl.rank_genes(adata).query("q_value < 0.001").index)
    ['0', '1']
    """
    model, X, known, params = fitted(adata, key)
    if key_added in adata.uns[key] and "p_value" not in getattr(adata.uns[key][key_added], "columns", ()):
        raise ValueError(f"key_added={key_added!r} would replace a part of the fit. Choose another name.")
    if (lineage is not None or lineages is not None) and not isinstance(model, SubspaceTree):
        raise ValueError("This fit is a curve, which has no lineages. Fit subcurve.tl.tree, or leave that out.")
    if lineage is not None and lineages is not None:
        raise ValueError("lineage follows one lineage, and lineages compares several. Give one of them.")
    values, names = gene_values(adata, params, layer, use_raw)
    options = {"groups": fields.obs_column(adata, groups_key or params.get("groups_key"), "groups_key")}
    options |= {"df": df, "feature_names": names, **known}
    model = model if lineage is None else model.lineage(lineage)
    if by is None and lineages is None:
        table = associations(model, X, values, **options)
    else:
        chosen = None if isinstance(lineages, str) and lineages == "all" else lineages
        table = differences(model, X, values, fields.obs_column(adata, by, "by"), lineages=chosen, **options)
    table = table.sort_values(["p_value", "explained"], ascending=[True, False])
    if not (adata.isbacked and adata.is_view):
        adata.uns = {**adata.uns, key: {**adata.uns[key], key_added: table}}  # A view's parent stays as it is.
    return table


def gene_values(adata: "AnnData", params: dict[str, Any], layer: str | None, use_raw: bool) -> tuple[Any, Any]:
    """Their values, or None if those are the fitted table; and their names."""
    if use_raw:
        if adata.raw is None or layer is not None:
            raise ValueError("use_raw needs adata.raw, and does not go with layer. Leave it out.")
        return fields.in_memory(adata.raw.X), adata.raw.var_names
    if params["use_rep"] == "X" and layer in (None, params.get("layer")):
        return None, adata.var_names
    return fields.representation(adata, "X", layer, None)[1], adata.var_names
