"""Time every public feature, through Python, the command line and AnnData, beside the peers.

    python benchmarks/speed.py [SECTION ...]

With no sections, all run except `cluster`. Everything is on one thread unless a line says otherwise.
A peer that is not installed is left out.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
import timeit
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from peers import elpigraph_positions, has_elpigraph, has_princurve, princurve_fit
from scipy import sparse
from scipy.stats import spearmanr
from sklearn.decomposition import PCA, KernelPCA
from threadpoolctl import threadpool_limits

import subcurve
from subcurve import CurveDecomposition, KernelSubspace, PrincipalCurve, SubspaceCurve, SubspaceTree, datasets
from subcurve.classic.kernel_criterion import top_eigenvalue

SCALING_PLOT = Path(__file__).parent.parent / "docs" / "images" / "scaling.png"


def seconds(call, *arguments):
    """The median of up to 9 runs, as many as fit in about three seconds."""
    times = []
    while len(times) < 9 and sum(times) < 3:
        start = time.perf_counter()
        call(*arguments)
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def show(label, value, unit="s"):
    print(f"  {label:58} {value:10.4g} {unit}", flush=True)
    return value


def arc(n_rows, n_columns):
    return datasets.make_curve("arc", n_rows, n_noise=n_columns - 2, noise_scale=0.1, rotate=True, random_state=7)


def fixed_df():
    return PrincipalCurve(df=6, closed=False)


def scaling():
    from matplotlib.figure import Figure

    tools = {
        "PrincipalCurve, df=6": partial(seconds, fixed_df().fit_transform),
        "SubspaceCurve": partial(seconds, SubspaceCurve().fit_transform),
    }
    if has_elpigraph():
        elpigraph_positions(arc(20_000, 3).X)
        tools["elpigraph, 10 nodes"] = partial(seconds, elpigraph_positions)
    if has_princurve():
        tools["princurve"] = lambda X: princurve_fit(X)[1] if len(X) <= 10**5 else np.nan
    times = {}
    for size in [(1000, 3), (10**4, 50), *((10**power, 10) for power in range(3, 8))]:
        X = arc(*size).X
        times[size] = {name: tool(X) for name, tool in tools.items() if size[0] <= 10**6 or "Curve" in name}
    table = pd.DataFrame(times).T
    print(table.to_string(float_format="%.4g"))
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    for name, marker, colour in zip(table, "osD^", ["#0072B2", "#009E73", "#D55E00", "#CC79A7"], strict=False):
        axes.loglog(table.xs(10, level=1)[name], marker=marker, color=colour, label=name)
    axes.set(xlabel="rows (10 columns)", ylabel="seconds to fit and place every row")
    axes.legend(frameon=False)
    figure.savefig(SCALING_PLOT, dpi=110)


def trees():
    if has_elpigraph():
        elpigraph_positions(arc(2000, 3).X, tree=True)
    for n_rows in (1000, 10**4, 10**5, 10**6):
        data = datasets.make_tree(n_rows, n_arms=3, n_noise=8, noise_scale=0.1, random_state=7)
        X, model = data.X, SubspaceTree()
        show(f"SubspaceTree, {n_rows:,} x 10", seconds(model.fit_transform, X))
        if has_elpigraph() and n_rows < 10**5:
            show("  elpigraph, 30 nodes", seconds(partial(elpigraph_positions, tree=True), X))
    show("transform", len(X) / seconds(model.transform, X) / 1e6, "million rows/s")
    for name in ("predict_proba", "project", "position_interval"):
        show(f"{name}, 1,000,000 x 10", seconds(getattr(model, name), X))
    show("orient, 1,000,000 x 10", seconds(partial(model.orient, start=data.position < 0.05), X))


def behind_factors(n_rows, n_columns, rng):
    """A curve beside three louder factors, so that the whole search runs."""
    data = datasets.make_curve("arc", n_rows, n_noise=3, random_state=7)
    X = data.X @ np.linalg.qr(rng.normal(size=(n_columns, 5)))[0].T + rng.normal(0, 0.05, (n_rows, n_columns))
    return X, data.position


def threads():
    for size in ((10**4, 10), (10**4, 50), (10**4, 200), (10**4, 500)):
        X = behind_factors(*size, np.random.default_rng(7))[0]
        one, two = (seconds(SubspaceCurve(n_jobs=n_jobs).fit, X) for n_jobs in (1, 2))
        show(f"fit, {size[0]:,} x {size[1]}", one)
        show("  two threads", one / two, "x")


def knowledge():
    rng = np.random.default_rng(7)
    for n_rows, n_columns in ((10**4, 50), (10**5, 50), (10**4, 500)):
        X, position = behind_factors(n_rows, n_columns, rng)
        batch, time = rng.integers(4, size=n_rows), np.where(rng.random(n_rows) < 0.2, np.floor(5 * position), np.nan)
        cases = {
            "nothing known": (X, {}),
            "4 batches": (X + rng.normal(size=(4, n_columns))[batch], {"batch": batch}),
            "10% of cells missing": (np.where(rng.random(X.shape) < 0.1, np.nan, X), {}),
            "errors": (X, {"errors": rng.uniform(0, 0.05, X.shape)}),
            "times": (X, {"time": time}),
        }
        for label, (table, known) in cases.items():
            show(f"fit, {label}, {n_rows:,} x {n_columns}", seconds(partial(SubspaceCurve().fit, table, **known)))


def features():
    for n_rows in (500, 10**6):
        data, size = datasets.make_curve("arc", n_rows, n_noise=8), f"{n_rows:,} x 10"
        X, model = data.X, SubspaceCurve().fit(data.X)
        with tempfile.TemporaryDirectory() as folder:
            for label, call in features_of(model, data, Path(folder)).items():
                show(f"{label}, {size}", seconds(call))
    for n_jobs in (1, 2):
        rate = len(X) / seconds(model.set_params(n_jobs=n_jobs).transform, X)
        show(f"transform, {n_jobs} thread(s)", rate / 1e6, "million rows/s")


def features_of(model, data, folder):
    import anndata
    from matplotlib.figure import Figure

    def draw(plot, *arguments):
        figure = Figure()
        plot(*arguments, ax=figure.subplots())
        figure.savefig(folder / "figure.png")

    X, diagnostics, adata = data.X, subcurve.diagnostics, anndata.AnnData(data.X)
    return {
        "SubspaceCurve fit": lambda: SubspaceCurve().fit(X),
        "PrincipalCurve fit, automatic df": lambda: PrincipalCurve().fit(X),
        "CurveDecomposition fit": lambda: CurveDecomposition(n_linear=2).fit(X),
        "tl.curve": lambda: subcurve.tl.curve(adata),
        "project": lambda: model.project(X),
        "score": lambda: model.score(X),
        "position_interval": lambda: model.position_interval(X),
        "orient": lambda: model.orient(X, by=data.position),
        "save and load": lambda: (model.save(folder / "model"), subcurve.load(folder / "model")),
        "trends": lambda: diagnostics.trends(model, X),
        "associations": lambda: diagnostics.associations(model, X),
        "differences": lambda: diagnostics.differences(model, X, by=np.arange(len(X)) % 2),
        "curvature and width": lambda: (model.curvature(data.position), model.width(data.position)),
        "compare": lambda: diagnostics.compare(X),
        "plot.curve": lambda: draw(subcurve.plot.curve, model, X),
        "report": lambda: subcurve.report.write_report(model, X, folder / "report.html"),
    }


def resampling():
    for n_rows in (500, 10**6):
        X = datasets.make_curve("arc", n_rows, n_noise=8).X
        run = partial(subcurve.diagnostics.bootstrap, SubspaceCurve().fit(X), X)
        alone = show(f"bootstrap, {n_rows:,} x 10", seconds(run))
        if n_rows == 500:
            show("  two processes, which must start", alone / timeit.timeit(partial(run, n_jobs=2), number=1), "x")
        show("  two processes, already running", alone / seconds(partial(run, n_jobs=2)), "x")


def kernel():
    X = datasets.make_curve("sinusoid", 5000, n_noise=8).X
    X, shares, basis = X - X.mean(axis=0), np.full(5000, 1 / 5000), np.eye(10, 2)
    solvers = [KernelPCA(1, kernel="rbf", gamma=1 / 3, eigen_solver=name) for name in ("arpack", "randomized")]
    theirs = show("KernelPCA, best solver, 5,000 rows", min(seconds(solver.fit, X @ basis) for solver in solvers))
    ours = show("criterion and gradient, 5,000 rows", seconds(top_eigenvalue, X, shares, basis, 3))
    show("ratio", theirs / ours, "x")
    show("difference", 100 * abs(top_eigenvalue(X, shares, basis, 3)[0] * 5000 / solvers[0].eigenvalues_[0] - 1), "%")
    X = datasets.make_curve("sinusoid", 10**5, n_noise=8).X
    show("KernelSubspace fit, 100,000 x 10", seconds(KernelSubspace().fit, X))
    show('method="eigenvalue" fit, 100,000 x 10', seconds(SubspaceCurve(method="eigenvalue").fit, X))


def memory():
    table = arc(10**6, 50).X
    for dtype in (np.float32, np.float64):
        X = table.astype(dtype)
        for model in (fixed_df(), SubspaceCurve()):
            tracemalloc.start()
            model.fit_transform(X)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            show(f"{type(model).__name__} peak, 1,000,000 x 50 {dtype.__name__}", peak / 1e6, "MB")


def wide():
    rng = np.random.default_rng(0)
    t = rng.random(200_000)
    dense = np.exp(-(((t[:5000, None] - rng.random(20_000)) / 0.3) ** 2)) + rng.normal(size=(5000, 20_000))
    columns = np.clip(2000 * t[:, None] + rng.normal(0, 500, (len(t), 110)), 0, 1999).astype(np.int32)
    counts = sparse.csr_array((np.ones(columns.size), columns.ravel(), np.arange(0, columns.size + 1, 110)))
    counts.sum_duplicates()
    for label, X in (("5,000 x 20,000 dense", dense), ("200,000 x 2,000 sparse, 5%", counts)):
        show(f"PCA(50), {label}", seconds(PCA(50, random_state=0).fit_transform, X))
        for model in (PrincipalCurve(), SubspaceCurve()):
            show(f"{type(model).__name__}, {label}", seconds(model.fit_transform, X))
            show("  order", abs(spearmanr(model.transform(X), t[: X.shape[0]])[0]), "")


def command():
    """The command uses its default threads, which are as many as there are cores, up to four."""
    with tempfile.TemporaryDirectory() as folder:
        environment = {**os.environ, "NUMBA_CACHE_DIR": folder, "OPENBLAS_NUM_THREADS": "1"}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.

        def run(*words):
            line = [sys.executable, "-m", "subcurve", *words]
            subprocess.run(line, cwd=folder, env=environment, check=True, capture_output=True)

        for name, n_rows in (("small", 500), ("large", 10**6)):
            pd.DataFrame(arc(n_rows, 10).X).add_prefix("x").to_csv(Path(folder, f"{name}.csv"), index=False)
        show("--help", seconds(run, "--help"))
        show("fit, 500 x 10, first run with compilation", seconds(run, "fit", "small.csv", "--save", "model"))
        show("fit, 500 x 10", seconds(run, "fit", "small.csv"))
        show("fit --report, 500 x 10", seconds(run, "fit", "small.csv", "--report", "report.html"))
        show("compare, 500 x 10", seconds(run, "compare", "small.csv"))
        theirs = show("pandas.read_csv, 1,000,000 x 10", seconds(pd.read_csv, Path(folder, "large.csv")))
        for label, jobs in (("the default threads", ()), ("--jobs 1", ("--jobs", "1"))):
            times = timeit.repeat(partial(run, "fit", "large.csv", "-o", "out.csv", *jobs), number=1, repeat=7)
            show("  as a multiple of pandas", show(f"fit, 1,000,000 x 10, {label}", np.median(times)) / theirs, "x")
        show("project, 1,000,000 x 10", seconds(run, "project", "model", "large.csv", "-o", "out.csv"))
        show("demo", seconds(run, "demo"))


def cluster():
    """50,000,000 x 20 (8 GB) from disk, on two workers of 2 GB each."""
    import dask
    import dask.array as da
    from distributed import Client, LocalCluster

    def write(path, seed):
        np.save(path, datasets.make_tree(500_000, n_noise=18, random_state=seed).X)

    def with_gaps_and_batches(chunk):
        """The trunk and one arm, folded onto the other, make a curve."""
        chunk = np.c_[chunk[:, 0], np.abs(chunk[:, 1]), chunk[:, 2:]] + (np.arange(len(chunk)) % 2)[:, None]
        return np.where(np.random.default_rng(0).random(chunk.shape) < 0.01, np.nan, chunk)

    workers = LocalCluster(
        n_workers=2, threads_per_worker=1, memory_limit="2GB", host="127.0.0.1", dashboard_address=None
    )
    with workers, Client(workers), tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{part}.npy") for part in range(100)]
        dask.compute(*(dask.delayed(write)(path, seed) for seed, path in enumerate(paths)))
        X = da.concatenate([da.from_delayed(dask.delayed(np.load)(path), (500_000, 20), float) for path in paths])
        cases = {
            "tree": (SubspaceTree(), X, {}),
            "curve with batches and gaps": (
                SubspaceCurve(),
                X.map_blocks(with_gaps_and_batches, dtype=float),
                {"batch": np.arange(len(X), dtype=np.int32) % 2},
            ),
        }
        truth = datasets.make_tree(500_000, random_state=0).position
        for label, (model, table, known) in cases.items():
            show(f"fit, {label}, 50,000,000 x 20", seconds(partial(model.fit, table, **known)))
            show("  transform", seconds(model.transform(table, **known).mean().compute))
            first, known = table[:500_000].compute(), {name: values[:500_000] for name, values in known.items()}
            position = model.orient(first, by=truth, **known).transform(first, **known)
            show("  order", abs(spearmanr(position, truth)[0]), "")
        show("peak in the calling process", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3, "MB")


SECTIONS = {
    section.__name__: section
    for section in (scaling, trees, threads, knowledge, features, resampling, kernel, memory, wide, command, cluster)
}

if __name__ == "__main__":
    chosen = sys.argv[1:] or list(SECTIONS)[:-1]
    if not set(chosen) <= set(SECTIONS):
        sys.exit(f"The sections are: {', '.join(SECTIONS)}.")
    SubspaceCurve().fit_transform(arc(500, 4).X)  # Load the compiled kernels before any timing.
    with threadpool_limits(1):
        for name in chosen:
            print(name, flush=True)
            SECTIONS[name]()
