"""Pictures of an AnnData show its stored fit and name its genes, also after a trip through a file."""

import anndata
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from scipy import sparse

import subcurve
from subcurve import datasets, tl

pytestmark = pytest.mark.filterwarnings("ignore:Transforming to str index", "error::RuntimeWarning")


@pytest.fixture(scope="module", params=["memory", "backed"])
def adata(request, file):
    return anndata.read_h5ad(file, backed="r" if request.param == "backed" else None)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    data, donor = datasets.make_tree(600, n_noise=2), np.arange(600) % 2
    genes = np.c_[np.eye(3)[data.branch] * data.position[:, None], np.random.default_rng(0).random(600)]
    obs = pd.DataFrame({"type": pd.Categorical(data.branch.astype(str)), "day": data.position, "donor": donor})
    obsm = {"X_pca": data.X + np.outer(donor, [0, 0, 3, 0]), "X_umap": data.X[:, :2] + donor[:, None]}
    cells = anndata.AnnData(
        sparse.csr_matrix(genes), obs, pd.DataFrame(index=["Kit", "Gata1", "Mpo", "Actb"]), obsm=obsm
    )
    cells.layers["double"], cells.uns["type_colors"] = 2 * genes, ["#ff0000", "#00ff00", "#0000ff"]
    tl.tree(cells, "X_pca", orient_by="day", batch_key="donor")
    tl.curve(cells, "X_pca", "path")
    cells.write_h5ad(path := tmp_path_factory.mktemp("pl") / "cells.h5ad")
    return path


def blank():
    return Figure().add_subplot()


def drawn(ax, axis):
    return np.sort(np.asarray(ax.collections[0].get_offsets())[:, axis])


def test_curve_draws_on_a_basis_in_scanpys_colours(adata):
    ax = subcurve.pl.curve(adata, basis="umap", color="type", ax=blank())
    np.testing.assert_allclose(drawn(ax, 0), np.sort(adata.obsm["X_umap"][:, 0]))
    assert (ax.get_xlabel(), [tip.get_text() for tip in ax.texts]) == ("UMAP1", ["0", "1"])
    assert {to_hex(colour) for colour in ax.collections[0].get_facecolors()} == set(adata.uns["type_colors"])
    assert subcurve.pl.curve(adata, key="path", ax=blank()).get_xlabel() == "curve axis 1"


def test_color_may_be_a_gene(adata):
    ax = subcurve.pl.dendrogram(adata, color="Mpo", layer="double", ax=blank())
    np.testing.assert_allclose(drawn(ax, 0), np.sort(adata.obs["subcurve_position"]))
    assert ax.child_axes[0].get_ylabel() == "Mpo"
    assert ax.child_axes[0].get_ylim()[1] == pytest.approx(np.max(adata.layers["double"][:, 2]))


def test_trends_and_heatmap_name_genes_and_not_components(adata):
    panels = subcurve.pl.trends(adata, ["Mpo", "Kit"], key="path", layer="double", ax=blank())[0]
    assert [panel.get_title().split()[0] for panel in panels] == ["Mpo", "Kit"]
    assert np.isin(drawn(panels[0], 1), adata.layers["double"][:, 2]).all()
    names = [name.get_text() for name in subcurve.pl.heatmap(adata, 3, "type", ax=blank()).get_yticklabels()]
    assert (names[0], set(names[1:])) == ("Kit", {"Gata1", "Mpo"})


@pytest.mark.parametrize(
    ("picture", "options", "error", "words"),
    [
        ("curve", {"basis": "tsne"}, KeyError, "X_umap"),
        ("curve", {"color": "gata1"}, ValueError, "Did you mean 'Gata1'"),
        ("curve", {"color": ["type", "day"]}, TypeError, "one column"),
        ("trends", {"genes": "mpo"}, ValueError, "Did you mean 'Mpo'"),
        ("dendrogram", {"key": "path"}, TypeError, "SubspaceTree"),
    ],
)
def test_bad_arguments_are_named(adata, picture, options, error, words):
    with pytest.raises(error, match=words):
        getattr(subcurve.pl, picture)(adata, **options)
