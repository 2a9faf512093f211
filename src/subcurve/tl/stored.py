"""Keep a fitted model in `uns`, in a form that survives a file."""

import io
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from subcurve.diagnostics.tables import subset
from subcurve.estimators.loading import rebuilt
from subcurve.estimators.tree import SubspaceTree
from subcurve.io.messages import listed, quoted
from subcurve.io.model_file import model_bytes, parse_model
from subcurve.tl import fields

if TYPE_CHECKING:
    from anndata import AnnData

KEY = "subcurve"
_RESULTS = ("curved", "nonlinearity", "closed", "length", "df", "n_dims", "converged", "components", "cv_results")
_CURVE_POINTS = 200
_CHECKED_CELLS = 100


class Fitted(NamedTuple):
    """A stored model with its table, and the keywords that place the rows of that table."""

    model: Any
    X: Any
    known: dict[str, Any]
    params: dict[str, Any]


def model(adata: "AnnData", key: str = KEY) -> Any:
    """The estimator that `curve` or `tree` fitted, rebuilt from `uns`.

    Parameters
    ----------
    adata : AnnData
    key : str
        The `key_added` of that fit.

    Returns
    -------
    SubspaceCurve or SubspaceTree
        A copy: changing it leaves `adata` alone.

    Examples
    --------
    >>> import anndata
    >>> from subcurve import datasets, tl
    >>> adata = tl.curve(anndata.AnnData(datasets.make_curve("ellipse").X), copy=True)
    >>> tl.model(adata).shape_
    'loop'
    """
    fields.check_anndata(adata)
    fits = [name for name, value in adata.uns.items() if hasattr(value, "keys") and "nonlinearity" in value]
    if key not in fits:
        remedy = f"Give key= as one of {listed(fits)}" if fits else "Run subcurve.tl.curve or subcurve.tl.tree first"
        raise KeyError(f"adata.uns holds no fit named {quoted(key)}. {remedy}.")
    if "model" not in adata.uns[key]:
        raise ValueError(
            f"adata.uns[{quoted(key)}] was written by subcurve 0.1, which kept no model. Run subcurve.tl.curve again, "
            'with the settings in its "params"; what was batch_key is now groups_key.'
        )
    contents, name = np.asarray(adata.uns[key]["model"], np.uint8).tobytes(), f"in adata.uns[{key}]"
    return rebuilt(parse_model(io.BytesIO(contents), len(contents), name), name)


def fitted(adata: "AnnData", key: str = KEY) -> Fitted:
    estimator, params = model(adata, key), dict(adata.uns[key]["params"])
    X = fields.representation(adata, params["use_rep"], params.get("layer"), params.get("n_pcs"))[1]
    known = fields.offset_columns(adata, params) | {"errors": fields.error_table(adata, params)}
    position = np.asarray(fields.obs_column(adata, f"{key}_position", "the fit's positions"))
    if X.shape[1] != estimator.n_features_in_ or not _places_alike(estimator, X, known, position):
        raise ValueError(
            f"The cells' values in {quoted(params.get('layer', params['use_rep']))} have changed since the fit "
            f"{quoted(key)}, as they do when genes are dropped or components are computed anew. Fit again."
        )
    return Fitted(estimator, X, known, params)


def record(estimator: Any, params: dict[str, Any]) -> dict[str, Any]:
    """What `uns` keeps of a fit."""
    settings, names = estimator.get_params(), getattr(estimator, "feature_names_in_", None)
    contents = model_bytes(type(estimator).__name__, settings, names, estimator._fitted())
    kept = {name: getattr(estimator, f"{name}_") for name in (*_RESULTS, "shape")}
    kept = _storable({"params": params | settings, **kept, "model": np.frombuffer(contents, np.uint8).copy()})
    if isinstance(estimator, SubspaceTree):
        return kept | {"n_tips": estimator.n_tips_, "branches": estimator.branches_.rename(index=str)}
    return kept | {"points": estimator.inverse_transform(np.linspace(0, estimator.length_, _CURVE_POINTS))}


def _places_alike(estimator: Any, X: Any, known: dict[str, Any], position: Any) -> bool:
    fit, rows = estimator._read(X, **known)
    index = np.arange(min(len(rows), _CHECKED_CELLS))
    again = subset(rows, index).stack(fit.position)[:, 0]
    return bool(np.isclose(again, position[index], atol=1e-3 * fit.length, equal_nan=True).mean() > 0.9)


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
