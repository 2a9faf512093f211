"""`subcurve.tl` on AnnData."""

import sys

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.stats import spearmanr
from sklearn.decomposition import PCA

from subcurve import SubspaceCurve, datasets, diagnostics, tl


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
        {"df": 2, "groups_key": "stage"},
        {"covariate_keys": ["time"], "batch_key": "stage"},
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


def reopened(cells, folder):
    cells.write_h5ad(folder / "cells.h5ad")
    return anndata.read_h5ad(folder / "cells.h5ad")


@pytest.fixture(scope="module")
def genes():
    """Reference cells fitted on their components, with 60 genes that change and 40 that do not; and further cells."""
    rng = np.random.default_rng(0)
    time = rng.random(600)
    means = np.c_[6 * np.exp(-(((time[:, None] - rng.random(60)) / 0.25) ** 2)), np.ones((600, 40))]
    cells = anndata.AnnData(sparse.csr_matrix(np.log1p(rng.poisson(means))), obs={"time": time})
    cells.var_names = [f"gene{number}" for number in range(100)]
    reference, pca = cells[:400].copy(), PCA(10, random_state=0)
    reference.obsm["X_pca"], reference.varm["PCs"] = pca.fit_transform(reference.X), pca.components_.T
    tl.curve(reference, orient_by="time")
    return reference, cells[400:].copy(), pca


def test_the_model_and_ranked_genes_survive_a_file(genes, tmp_path):
    saved = reopened(genes[0].copy(), tmp_path)
    model, table = tl.model(saved), saved.obsm["X_pca"]
    np.testing.assert_array_equal(model.transform(table)[:, 0], saved.obs["subcurve_position"])
    np.testing.assert_array_equal(model.predict_time(table), saved.obs["subcurve_time"])
    ranked = tl.rank_genes(saved)
    assert set(ranked.index[:60]) == set(saved.var_names[:60])
    expected = diagnostics.associations(model, table, saved.X, feature_names=saved.var_names)
    pd.testing.assert_frame_equal(ranked.loc[saved.var_names], expected)
    pd.testing.assert_frame_equal(reopened(saved, tmp_path).uns["subcurve"]["genes"], ranked)


def test_genes_that_differ_between_conditions(genes):
    cells = genes[0].copy()
    cells.obs["donor"] = np.arange(400) % 8
    cells.obs["treated"] = cells.obs["donor"] < 4
    cells.layers["changed"] = cells.X.toarray() + np.outer(cells.obs["treated"], cells.var_names == "gene7")
    ranked = tl.rank_genes(cells, by="treated", groups_key="donor", layer="changed")
    assert ranked.query("q_value < 0.05")["highest"].to_dict() == {"gene7": True}


@pytest.mark.parametrize("has_loadings", [True, False])
def test_a_query_goes_through_the_components_of_the_reference(genes, has_loadings, tmp_path):
    reference, query, pca = reopened(genes[0].copy(), tmp_path), *genes[1:]
    if not has_loadings:
        del reference.varm["PCs"]
    expected = tl.model(reference).transform(pca.transform(query.X))[:, 0]
    np.testing.assert_allclose(
        tl.project(query[:, ::-1], reference, copy=True).obs["subcurve_position"], expected, atol=1e-3
    )
    with pytest.warns(UserWarning, match="lacks 25 of"):
        placed = tl.project(query[:, np.arange(100) % 4 > 0], reference, copy=True)
    assert np.polyfit(expected, placed.obs["subcurve_position"], 1)[0] == pytest.approx(1, abs=0.05)


def test_a_query_on_a_fit_to_the_genes(genes):
    reference, query = tl.curve(genes[0], "X", orient_by="time", copy=True), genes[1]
    with pytest.warns(UserWarning, match="lacks 10 of"):
        assert agreement(tl.project(query[:, :9:-1], reference, copy=True)) > 0.95


def test_what_cannot_be_mapped_or_ranked_is_refused(genes):
    reference, query = genes[0].copy(), genes[1].copy()
    query.X = query.X * 5
    with pytest.warns(UserWarning, match="normalised in the same way"):
        tl.project(query, reference)
    query.var_names = query.var_names.str.upper()
    with pytest.raises(ValueError, match="same kind of var_names"):
        tl.project(query, reference)
    with pytest.raises(ValueError, match="no lineages"):
        tl.rank_genes(reference, lineage=0)
    with pytest.raises(ValueError, match="replace a part of the fit"):
        tl.rank_genes(reference, key_added="model")
    reference.obsm["X_pca"] = -reference.obsm["X_pca"]
    with pytest.raises(ValueError, match="not the principal components"):
        tl.project(genes[1], reference, copy=True)
    with pytest.raises(ValueError, match="have changed since the fit"):
        tl.rank_genes(reference)


def test_a_missing_old_or_damaged_model_is_named(genes):
    cells = genes[0].copy()
    with pytest.raises(KeyError, match="one of 'subcurve'"):
        tl.model(cells, "cycle")
    cells.uns["subcurve"]["model"] = cells.uns["subcurve"]["model"][:-9]
    with pytest.raises(ValueError, match="damaged"):
        tl.model(cells)
    del cells.uns["subcurve"]["model"]
    with pytest.raises(ValueError, match=r"kept no model\. Run subcurve\.tl\.curve again"):
        tl.rank_genes(cells)


def test_batches_get_offsets_and_a_query_is_a_new_one(adata):
    query = anndata.AnnData(adata.X - 2, obs=adata.obs[["time"]])
    adata.obs["donor"] = np.arange(200) % 2
    adata.X = adata.X + 1.5 * adata.obs[["donor"]].to_numpy()
    tl.curve(adata, batch_key="donor", orient_by="time")
    tl.project(query, adata)
    assert min(agreement(adata), agreement(query)) > 0.98
    assert set(tl.rank_genes(adata).query("q_value < 0.001").index) == {"0", "1"}


def test_covariates_errors_and_cyclic_times_reach_the_fit():
    data, depth = datasets.make_curve("ellipse", 300), np.random.default_rng(1).normal(size=300)
    cells = anndata.AnnData(data.X + depth[:, None], obs={"hour": 24 * data.position, "depth": depth})
    cells.layers["sd"] = np.full(cells.shape, 0.05)
    tl.curve(cells, covariate_keys="depth", errors_key="sd", time_key="hour", period=24)
    known = {"covariates": depth, "errors": 0.05}
    model = SubspaceCurve().fit(cells.X, time=24 * data.position, period=24, **known)
    np.testing.assert_allclose(cells.obs["subcurve_time"], model.predict_time(cells.X, **known), atol=1e-6)


def test_a_tree_from_the_fit_to_its_genes(tmp_path):
    data = datasets.make_tree(n_noise=2)
    cells = anndata.AnnData(data.X, obs={"time": data.position})
    tl.tree(cells, orient_by="time")
    tl.rank_genes(cells, lineages="all")
    cells = reopened(cells, tmp_path)
    tree = tl.model(cells)
    assert (agreement(cells) > 0.97, cells.uns["subcurve"]["n_tips"]) == (True, 3)
    assert cells.uns["subcurve"]["genes"].index[0] == "1"
    np.testing.assert_array_equal(cells.obs["subcurve_branch"].astype(int), tree.predict(data.X))
    np.testing.assert_array_equal(cells.obsm["subcurve_lineages"], tree.predict_proba(data.X))
    assert set(tl.rank_genes(cells, lineage=0).index[:2]) == {"0", "1"}
    tl.curve(cells)
    assert not {"subcurve_branch", "subcurve_time", "subcurve_lineages"} & {*cells.obs, *cells.obsm}


def test_missing_extra_gives_the_install_command(adata, monkeypatch):
    monkeypatch.setitem(sys.modules, "anndata", None)
    with pytest.raises(ImportError, match=r"pip install .*\[anndata\]"):
        tl.curve(adata)
