"""What subcurve assumes about the libraries that it works with."""

import datetime
import errno
import os
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import anndata
import dask.array as da
import h5py
import matplotlib
import matplotlib.style
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from numba.core import caching
from scipy import sparse
from sklearn.manifold import Isomap, SpectralEmbedding
from support import arc, order

from subcurve import PrincipalCurve, SubspaceCurve, tl
from subcurve.compiled import kernel
from subcurve.embeddings import embed
from subcurve.estimators.checks import check_per_row, time_kind
from subcurve.report import write_report

X, T = arc(200)
EMBEDDINGS = ["isomap", "lle", "spectral", "kernel_pca"]
DAYS = pd.Series(pd.to_datetime(["1970-01-02", None, "1970-01-04"]))
SPANS = DAYS - pd.Timestamp(0)
TIMES = {
    "pandas dates": DAYS,
    "a frame of one column": DAYS.to_frame(),
    "zoned": DAYS.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
    "NumPy days": DAYS.to_numpy().astype("datetime64[D]"),
    "NumPy column": DAYS.to_numpy()[:, None],
    "periods": DAYS.dt.to_period("D"),
    "categories of dates": DAYS.astype("category"),
    "date objects": [datetime.date(1970, 1, 2), None, datetime.date(1970, 1, 4)],
    "timestamps": DAYS.tolist(),
    "NumPy scalars": list(DAYS.to_numpy()),
    "durations": SPANS,
    "duration objects": [datetime.timedelta(1), pd.NaT, datetime.timedelta(3)],
    "polars dates": pl.Series(DAYS).cast(pl.Date),
    "polars durations": pl.Series(SPANS),
    "polars integers": pl.Series([86400, None, 259200]),
    "Arrow dates": pa.array(DAYS),
    "Arrow in pandas": DAYS.astype("timestamp[us][pyarrow]"),
    "nullable": pd.array([86400, None, 259200], "Int64"),
    "pandas NA": [86400, pd.NA, 259200],
    "masked": np.ma.masked_equal([86400, -1, 259200], -1),
    "Dask": da.from_array(np.array([86400, np.nan, 259200])),
}


@pytest.fixture(scope="module")
def model():
    return SubspaceCurve().fit(X)


@pytest.mark.parametrize("kind", TIMES)
def test_a_missing_time_is_unknown(kind):
    np.testing.assert_array_equal(check_per_row("by", TIMES[kind], 3), [86400, np.nan, 259200])


@pytest.mark.parametrize("kind", TIMES)
def test_dates_and_durations_are_told_from_numbers(kind):
    is_number = kind in ("polars integers", "nullable", "pandas NA", "masked", "Dask")
    assert time_kind(TIMES[kind]) == ("number" if is_number else "duration" if "duration" in kind else "date")


def test_ordered_categories_are_ranks():
    labels, levels = ["late", None, "early"], ["early", "late"]
    for values in (pd.Categorical(labels, levels, ordered=True), pl.Series(labels, dtype=pl.Enum(levels))):
        np.testing.assert_array_equal(check_per_row("by", values, 3), [1, np.nan, 0])
    with pytest.raises(ValueError, match="ordered categorical"):
        check_per_row("by", pd.Categorical(labels), 3)


def test_missing_dates_do_not_reverse_the_curve():
    dates = pd.Series(pd.Timestamp("2024") + pd.to_timedelta(T, "D")).mask(np.median(T) < T)
    position = SubspaceCurve().fit(X).orient(X, by=dates).transform(X)[:, 0]
    assert np.corrcoef(position, T)[0, 1] > 0.98


def test_blas_is_restored_when_another_thread_leaves_last():
    script = """
from concurrent.futures import ThreadPoolExecutor
import numpy, threadpoolctl
from subcurve.blocks.threads import one_blas_thread

def counts():
    return [pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"]

before, first, second = counts(), one_blas_thread(), one_blas_thread()
with ThreadPoolExecutor(1) as a, ThreadPoolExecutor(1) as b:
    a.submit(first.__enter__).result()
    b.submit(second.__enter__).result()
    a.submit(first.__exit__, None, None, None).result()
    assert set(b.submit(counts).result()) <= {1}
    b.submit(second.__exit__, None, None, None).result()
    assert counts() == a.submit(counts).result() == before
    with threadpoolctl.threadpool_limits(1):
        assert set(counts()) <= {1}
"""
    done = subprocess.run([sys.executable, "-c", script], env=os.environ | {"OPENBLAS_NUM_THREADS": "2"})
    assert done.returncode == 0


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table])
def test_reordered_columns_are_refused(make, model):
    named = SubspaceCurve().fit(make({"x": X[:, 0], "y": X[:, 1]}))
    np.testing.assert_allclose(named.transform(make({"x": X[:, 0], "y": X[:, 1]})), model.transform(X), atol=1e-9)
    with pytest.raises(ValueError, match="same order"):
        named.transform(make({"y": X[:, 1], "x": X[:, 0]}))


def with_repeats(block):
    once = sparse.csr_matrix(block / 2)
    return sparse.csr_matrix((once.data.repeat(2), once.indices.repeat(2), 2 * once.indptr), once.shape)


@pytest.mark.parametrize("n_columns", [1, 2])
@pytest.mark.parametrize(
    "convert", [sparse.csc_matrix, sparse.csc_array, sparse.coo_matrix, sparse.lil_matrix, np.ma.array, with_repeats]
)
def test_any_dask_chunks_give_the_positions_in_memory(convert, n_columns, model):
    lazy = da.from_array(X, (70, n_columns)).map_blocks(convert, meta=convert(X[:1]))
    np.testing.assert_allclose(model.project(lazy).distance, model.project(X).distance, atol=1e-7)
    np.testing.assert_allclose(SubspaceCurve().fit_transform(lazy).compute(), model.transform(X), atol=1e-6)


def test_a_masked_dask_cell_is_missing(model):
    masked = model.transform(da.ma.masked_equal(da.from_array(X, 70), X[150, 1])).compute()
    np.testing.assert_allclose(masked, model.transform(np.where(X[150, 1] == X, np.nan, X)))
    assert masked[150] != model.transform(X)[150]


@pytest.mark.parametrize("init", EMBEDDINGS)
def test_starts_ignore_the_output_setting(init):
    expected = PrincipalCurve(init=init).fit(X).project(X).position
    with sklearn.config_context(transform_output="pandas"):
        np.testing.assert_array_equal(PrincipalCurve(init=init).fit(X).project(X).position, expected)


@pytest.mark.filterwarnings("error")
def test_embeddings_on_threads_neither_warn_nor_change_filters():
    apart = np.vstack([X, X + 50])
    embed("isomap", X, 1, 10, 1, 0)  # Imports may add filters.
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda name: embed(name, apart, 1, 10, 1, 0), EMBEDDINGS * 3))
    assert warnings.filters == before
    assert np.isfinite(results).all()


def test_embeddings_agree_with_scikit_learn():
    isomap = Isomap(n_neighbors=12, n_components=1, eigen_solver="dense")
    expected = np.vstack([isomap.fit_transform(X[:150]), isomap.transform(X[150:])])
    np.testing.assert_allclose(embed("isomap", X[:150], 1, 12, 1, 0, X[150:]), expected, atol=1e-9)
    expected = SpectralEmbedding(1, n_neighbors=12, random_state=0).fit_transform(X)
    np.testing.assert_allclose(embed("spectral", X, 1, 12, 1, 0), expected, atol=1e-9)


@pytest.fixture(params=[np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def stored(request, tmp_path):
    obs = pd.DataFrame({"stage": pd.Categorical((T < 0.5).astype(int)), "time": -T}, map(str, range(len(T))))
    anndata.AnnData(request.param(X), obs, obsm={"X_pca": X}).write_h5ad(tmp_path / "cells.h5ad")
    return tmp_path / "cells.h5ad"


def test_backed_views(stored):
    view = anndata.read_h5ad(stored, backed="r")[20:]
    with pytest.raises(ValueError, match="copy=True"):
        tl.curve(view)
    for cells in (tl.curve(view, copy=True), tl.curve(view.to_memory(), copy=True)):
        assert order(cells.obs["subcurve_position"], T[20:]) > 0.98


@pytest.mark.parametrize("options", [{"orient_by": "time"}, {"groupby": "stage", "root": "0", "n_pcs": 2}])
@pytest.mark.parametrize("copy", [False, True])
@pytest.mark.parametrize("rows", [None, slice(20, None)])
def test_lazy_anndata(stored, options, copy, rows):
    if not hasattr(anndata.experimental, "read_lazy"):
        pytest.skip("needs anndata 0.12")
    with h5py.File(stored) as file:
        cells = anndata.experimental.read_lazy(file)
        cells = cells if rows is None else cells[rows]
        cells = tl.curve(cells, copy=copy, **options) or cells
        assert np.corrcoef(cells.obs["subcurve_position"], T[rows or slice(None)])[0, 1] < -0.98


def test_a_matrix_on_disk(stored, model):
    with h5py.File(stored) as file:
        matrix = file["X"] if isinstance(file["X"], h5py.Dataset) else anndata.io.sparse_dataset(file["X"])
        np.testing.assert_allclose(SubspaceCurve().fit_transform(matrix), model.transform(X), atol=1e-6)
        cells = anndata.AnnData(matrix)
        tl.curve(cells)
        assert order(cells.obs["subcurve_position"], T) > 0.98


@pytest.mark.parametrize(("table", "remedy"), [(anndata.AnnData(X), "tl.curve"), (pl.LazyFrame(X), "collect")])
def test_other_containers_name_the_remedy(table, remedy):
    with pytest.raises(TypeError, match=remedy):
        SubspaceCurve().fit(table)


def test_the_report_ignores_the_users_style(model, tmp_path):
    write_report(model, X, tmp_path / "plain.html")
    with matplotlib.style.context(["dark_background", {"font.size": 30, "savefig.bbox": "tight"}]):
        write_report(model, X, tmp_path / "dark.html")
        assert matplotlib.rcParams["text.color"] == "white"
    assert (tmp_path / "dark.html").read_bytes() == (tmp_path / "plain.html").read_bytes()


def doubled(x):
    return 2 * x


def test_kernels_run_on_a_full_disk_and_are_cached_otherwise(monkeypatch, tmp_path):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(caching.config, "CACHE_DIR", str(tmp_path))
    with monkeypatch.context() as patch:
        patch.setattr(caching.IndexDataCacheFile, "_open_for_write", full)
        assert kernel(doubled)(2) == 4
    assert kernel(doubled)(2) == 4
    again = kernel(doubled)
    assert (again(2), sum(again.stats.cache_hits.values())) == (4, 1)
