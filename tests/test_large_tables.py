"""Memory maps, sparse matrices, Dask, threads and processes."""

import multiprocessing
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from joblib import Parallel, delayed
from scipy import sparse
from support import order
from threadpoolctl import threadpool_info

from subcurve import PrincipalCurve, SubspaceCurve, datasets

DATA = datasets.make_curve("arc", 50_000, n_noise=3)


def positions(seed):
    return SubspaceCurve(n_jobs=2).fit_transform(datasets.make_curve("arc", 300, n_noise=2, random_state=seed).X)


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture(scope="module")
def expected():
    return SubspaceCurve().fit_transform(DATA.X)


def test_memory_map_is_not_copied(tmp_path):
    data = datasets.make_curve("arc", 400_000, n_noise=48, noise_scale=0.1)
    np.save(tmp_path / "table.npy", np.float32(data.X))
    mapped, model = np.load(tmp_path / "table.npy", mmap_mode="r"), PrincipalCurve(df=6, closed=False)
    model.fit(mapped[:1000])
    assert peak_bytes(lambda: model.fit_transform(mapped)) < 0.8 * mapped.nbytes
    assert order(model.transform(mapped), data.position) > 0.99


@pytest.mark.parametrize("estimator", [PrincipalCurve, SubspaceCurve])
def test_sparse_table_is_not_made_dense(estimator):
    rng = np.random.default_rng(0)
    t = rng.random(8000)
    columns = np.clip(t[:, None] * 6000 + rng.normal(0, 1200, (8000, 60)), 0, 5999).astype(int)
    X = sparse.csr_array((np.ones(columns.size), columns.ravel(), np.arange(0, columns.size + 1, 60)))
    model = estimator()
    assert peak_bytes(lambda: model.fit(X).project(X)) < 0.4 * 8 * 8000 * 6000
    assert order(model.transform(X), t) > 0.97
    assert X.nnz == columns.size  # Repeated entries were summed in a copy.


def test_dask_takes_few_passes_and_transforms_lazily(expected):
    reads = []
    lazy = da.from_array(DATA.X, chunks=(25_000, 5)).map_blocks(lambda chunk: reads.append(1) or chunk, meta=DATA.X[:0])
    model = SubspaceCurve().fit(lazy)
    assert len(reads) <= 2 * 6
    reads.clear()
    result = model.transform(lazy)
    assert not reads
    np.testing.assert_allclose(result.compute(), expected, atol=1e-6)


def test_dask_with_awkward_chunks_weights_and_a_missing_value():
    X, weights = DATA.X[:3000].copy(), np.arange(3000) % 3
    lazy = da.from_array(X, chunks=((1000, 0, 2000), (2, 3)))
    model = SubspaceCurve().fit(lazy[lazy[:, 0] < 99], sample_weight=weights)
    np.testing.assert_allclose(
        model.transform(lazy).compute(), SubspaceCurve().fit_transform(X, sample_weight=weights), atol=1e-6
    )
    X[2500, 3] = np.nan
    np.testing.assert_allclose(
        SubspaceCurve().fit_transform(da.from_array(X, chunks=1000)).compute(),
        SubspaceCurve().fit_transform(X),
        atol=1e-6,
    )
    X[2500, 3] = np.inf
    for call in (SubspaceCurve().fit, lambda table: model.transform(table).compute()):
        with pytest.raises(ValueError, match="row 2500, column 3"):
            call(da.from_array(X, chunks=1000))


def test_cluster_matches_memory_and_survives_a_worker_dying(expected, tmp_path):
    reads = tmp_path / "reads"

    def die_on_a_later_pass(chunk):
        import os

        with reads.open("a") as file:
            file.write(".")
        if reads.stat().st_size > 6:
            try:
                (reads.parent / "died").touch(exist_ok=False)
            except FileExistsError:
                return chunk
            os._exit(1)
        return chunk

    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster):
        lazy = da.from_array(DATA.X, chunks=(10_000, 5)).map_blocks(die_on_a_later_pass, meta=DATA.X[:0])
        np.testing.assert_allclose(SubspaceCurve().fit_transform(lazy).compute(), expected, atol=1e-6)
    assert (tmp_path / "died").exists()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_threads_joblib_and_fork_give_the_same_fits():
    blas_threads = [pool["num_threads"] for pool in threadpool_info()]
    alone = [positions(seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(positions, range(4))), alone)
    assert [pool["num_threads"] for pool in threadpool_info()][: len(blas_threads)] == blas_threads
    np.testing.assert_array_equal(Parallel(2)(delayed(positions)(seed) for seed in range(4)), alone)
    if "fork" in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context("fork").Pool(2) as pool:
            np.testing.assert_array_equal(pool.map_async(positions, range(4)).get(120), alone)
