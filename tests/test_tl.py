"""`subcurve.tl.curve` on AnnData."""

import sys

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.stats import spearmanr

from subcurve import SubspaceCurve, datasets, tl


@pytest.fixture
def adata():
    arc = datasets.make_curve("arc", 200, n_noise=2, noise_scale=0.1)
    cells = anndata.AnnData(arc.X, obsm={"X_pca": arc.X[:, [1, 0, 2]] * 2}, layers={"scaled": arc.X * 3})
    cells.obs["time"] = arc.position
    cells.obs["stage"] = pd.cut(arc.position, 3, labels=["2", "0", "1"])
    return cells


def positions(X, **settings):
    return SubspaceCurve(**settings).fit_transform(X)[:, 0]


def agreement(cells):
    return spearmanr(cells.obs["subcurve_position"], cells.obs["time"])[0]


def test_writes_what_the_estimator_finds(adata):
    assert tl.curve(adata, df=6, closed=False) is None
    model = SubspaceCurve(df=6, closed=False).fit(adata.X)
    for name in ("position", "distance", "outlier"):
        np.testing.assert_array_equal(adata.obs[f"subcurve_{name}"], getattr(model.project(adata.X), name))
    result = adata.uns["subcurve"]
    assert (result["params"]["df"], result["params"]["use_rep"], result["length"]) == (6, "X", model.length_)


@pytest.mark.parametrize(
    ("options", "matrix"),
    [
        ({"use_rep": "X_pca"}, lambda cells: cells.obsm["X_pca"]),
        ({"n_pcs": 2}, lambda cells: cells.obsm["X_pca"][:, :2]),
        ({"n_pcs": 0}, lambda cells: cells.X),
        ({"layer": "scaled"}, lambda cells: cells.layers["scaled"]),
    ],
)
def test_representation(adata, options, matrix):
    tl.curve(adata, **options)
    np.testing.assert_allclose(adata.obs["subcurve_position"], positions(matrix(adata)))


def test_many_genes_default_to_the_components(adata):
    wide = anndata.AnnData(np.zeros((200, 51)), obsm=dict(adata.obsm))
    tl.curve(wide)
    assert wide.uns["subcurve"]["params"]["use_rep"] == "X_pca"


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_array])
def test_sparse(adata, kind):
    adata.X = kind(adata.X)
    tl.curve(adata, orient_by="time")
    assert agreement(adata) > 0.98
    assert sparse.issparse(adata.X)


def test_direction(adata):
    adata.obs["countdown"] = -adata.obs["time"]
    for options, sign in [
        ({"groupby": "stage", "root": "2"}, 1),
        ({"groupby": "stage", "root": 1}, -1),
        ({"groupby": "stage", "root": ["0", "1"]}, -1),
        ({"root": adata.obs["time"].idxmax()}, -1),
        ({"orient_by": "stage"}, 1),
        ({"orient_by": "countdown"}, -1),
    ]:
        assert sign * agreement(tl.curve(adata, copy=True, **options)) > 0.98, options


def test_copy_and_key(adata):
    result = tl.curve(adata, key_added="path", copy=True)
    assert {"path_position", "path_distance", "path_outlier"} < set(result.obs)
    assert list(result.uns) == ["path"]
    assert (list(adata.obs), list(adata.uns)) == (["time", "stage"], [])


def test_view_leaves_its_parent_alone(adata):
    view = adata[adata.obs["time"] < 0.8]
    tl.curve(view, orient_by="time")
    assert agreement(view) > 0.97
    assert "subcurve" in view.uns
    assert (list(adata.obs), list(adata.uns)) == (["time", "stage"], [])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"df": (5, 8), "groupby": "stage", "root": ["2"], "random_state": np.random.RandomState(0)},
        {"method": "eigenvalue", "sigma": 1.0, "start": [1, 0, 0, 0]},
        {"df": 2, "batch_key": "stage"},
    ],
)
def test_survives_h5ad(adata, options, tmp_path):
    tl.curve(adata, **options)
    adata.write_h5ad(tmp_path / "cells.h5ad")
    saved = anndata.read_h5ad(tmp_path / "cells.h5ad")
    pd.testing.assert_frame_equal(saved.obs, adata.obs)
    np.testing.assert_equal(dict(saved.uns), dict(adata.uns))


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("copy", [False, True])
def test_backed(adata, kind, copy, tmp_path):
    adata.X = kind(adata.X)
    adata.write_h5ad(tmp_path / "cells.h5ad")
    backed = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    result = tl.curve(backed, orient_by="time", copy=copy)
    assert agreement(result if copy else backed) > 0.98


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"use_rep": "X_umap"}, "No 'X_umap' in adata.obsm .* 'X_pca'"),
        ({"layer": "counts"}, "No 'counts' in adata.layers"),
        ({"layer": "scaled", "use_rep": "X_pca"}, "does not go with"),
        ({"n_pcs": 9}, "only 3 columns"),
        ({"groupby": "stage"}, "needs root"),
        ({"groupby": "stage", "root": "stem"}, "'stem' is not in obs"),
        ({"root": "stem"}, "give groupby"),
        ({"orient_by": "day"}, "No 'day' in adata.obs"),
    ],
)
def test_errors_name_the_cause_and_change_nothing(adata, options, message):
    with pytest.raises((KeyError, ValueError), match=message):
        tl.curve(adata, **options)
    assert (list(adata.obs), list(adata.uns)) == (["time", "stage"], [])


def test_missing_extra_gives_the_install_command(adata, monkeypatch):
    monkeypatch.setitem(sys.modules, "anndata", None)
    with pytest.raises(ImportError, match=r"pip install .*\[anndata\]"):
        tl.curve(adata)
