"""Fit a curve or a tree to the cells of an AnnData."""

from typing import TYPE_CHECKING, Any

import numpy as np

from subcurve.estimators.checks import check_per_row
from subcurve.estimators.curves import SubspaceCurve
from subcurve.estimators.tree import SubspaceTree
from subcurve.tl import fields
from subcurve.tl.stored import KEY, record

if TYPE_CHECKING:
    from anndata import AnnData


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
    covariate_keys: str | list[str] | None = None,
    groups_key: str | None = None,
    time_key: str | None = None,
    period: Any = None,
    errors_key: str | None = None,
    **settings: Any,
) -> "AnnData | None":
    """Fit a `SubspaceCurve` to the cells and give each its position, or pseudotime.

    Parameters
    ----------
    adata : AnnData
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
        A column of `obs`, such as donors. Each batch has an offset, which is learned together with the curve.
    covariate_keys : str or list of str, optional
        Numeric columns of `obs`, such as log depth, whose linear effect is removed likewise.
    groups_key : str, optional
        A column of `obs`, such as donors, whose cells cross-validation holds out together. They are also the
        unit of the tests in `rank_genes`.
    time_key, period : optional
        A column of `obs` with rough times, which shape the fit and set its direction. `period` makes them cyclic.
    errors_key : str, optional
        The standard deviation of each fitted value: a key of `layers`, or of `obsm` if the fit is to an entry of it.
    **settings
        For `SubspaceCurve`, such as `closed`, `df`, `standardize` or `random_state`.

    Returns
    -------
    None, or the copy. These fields are set:

    obs["subcurve_position"], obs["subcurve_distance"], obs["subcurve_outlier"]
        As from `SubspaceCurve.project`.
    obs["subcurve_time"]
        With `time_key` or `orient_by`: the position on that scale, as from `predict_time`.
    uns["subcurve"]
        "params"; the "model", which `tl.model` opens; the fit's "shape", "curved", "nonlinearity", "closed",
        "length", "df", "n_dims", "converged", "components" and "cv_results"; and "points" of the curve at even
        steps, in the fitted columns.

    Examples
    --------
    >>> import anndata
    >>> from subcurve import datasets, tl
    >>> data = datasets.make_curve("arc")
    >>> adata = anndata.AnnData(data.X, obs={"day": data.position.round(1)})
    >>> tl.curve(adata, orient_by="day")
    >>> bool(adata.obs["subcurve_position"].corr(adata.obs["day"]) > 0.95)
    True
    """
    params = {"use_rep": use_rep, "layer": layer, "n_pcs": n_pcs, "groupby": groupby, "root": root}
    params |= {"orient_by": orient_by, "batch_key": batch_key, "covariate_keys": covariate_keys}
    params |= {"groups_key": groups_key, "time_key": time_key, "period": period, "errors_key": errors_key}
    return _fit(adata, SubspaceCurve(**settings), params, key_added or KEY, copy)


def tree(
    adata: "AnnData", use_rep: str | None = None, key_added: str | None = None, copy: bool = False, **options: Any
) -> "AnnData | None":
    """Fit a `SubspaceTree` to the cells, and give each its distance from the root, its branch and its lineages.

    Parameters
    ----------
    adata, use_rep, key_added, copy
        As for `curve`.
    **options
        The keywords of `curve`, but for `period`; `groupby` and `root`, or `orient_by`, set the root. The rest
        are for `SubspaceTree`, such as `n_tips`.

    Returns
    -------
    None, or the copy. The fields of `curve` are set, but for "points", and also:

    obs["subcurve_branch"]
        A row of `uns["subcurve"]["branches"]`, which is the tree's `branches_`.
    obsm["subcurve_lineages"]
        Each cell's probability for each lineage.

    Examples
    --------
    >>> import anndata
    >>> from subcurve import datasets, tl
    >>> data = datasets.make_tree(n_noise=2)
    >>> adata = anndata.AnnData(data.X, obs={"is_stem": data.position < 0.05})
    >>> tl.tree(adata, groupby="is_stem", root=True)
    >>> adata.obsm["subcurve_lineages"].shape
    (600, 2)
    """
    params = {"use_rep": use_rep} | {name: options.pop(name, None) for name in curve.__kwdefaults__ or ()}
    return _fit(adata, SubspaceTree(**options), params, key_added or KEY, copy)


def _fit(adata: "AnnData", model: Any, params: dict[str, Any], key: str, copy: bool) -> "AnnData | None":
    fields.check_anndata(adata, writable=not copy)
    params["use_rep"], X = fields.representation(adata, params["use_rep"], params["layer"], params["n_pcs"])
    start = fields.root_cells(adata, params["groupby"], params["root"])
    by, groups, time = (
        fields.obs_column(adata, params[name], name) for name in ("orient_by", "groups_key", "time_key")
    )
    if by is not None:
        by = check_per_row("orient_by", by, adata.n_obs)
    params = {name: value for name, value in params.items() if value is not None}
    known = fields.offset_columns(adata, params) | {"errors": fields.error_table(adata, params)}

    model.fit(X, groups=groups, time=time, period=params.get("period"), **known)
    if by is not None or start is not None:
        model.orient(X, by=by, start=start, **known)
    results, kept = fields.cell_results(model, X, known, key), record(model, params)
    if params["use_rep"] == "X":
        kept["var_names"] = np.array(adata.var_names, object)

    adata = fields.copied(adata) if copy else adata
    fields.write_cell_results(adata, *results, key)
    adata.uns[key] = kept
    return adata if copy else None
