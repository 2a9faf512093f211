"""Accuracy beside PCA and the peers, on simulated curves and on any real tables with a known order.

    python benchmarks/accuracy.py [FOLDER ...]

With no folder it runs the simulations. A FOLDER holds NAME.csv.gz files, each with a `truth` column, and an
index.json that lists each one's `name` and `topology` ("closed" for a cycle).
An entry's `peers` are printed beside ours.
FOLDER/trees is alike, but each row has a `group`, and each entry the `edges` between groups, a `root` and `tips`.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from peers import elpigraph_positions, has_elpigraph, has_princurve, princurve_fit
from scipy.sparse.csgraph import shortest_path
from scipy.stats import spearmanr

from subcurve import PrincipalCurve, SubspaceCurve, SubspaceTree, datasets, plot
from subcurve.ranks import agreement

EMBRYO_PLOT = Path(__file__).parent.parent / "docs" / "images" / "embryo.png"


def pca_positions(X, closed):
    scores = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)[0]
    return np.arctan2(scores[:, 1], scores[:, 0]) if closed else scores[:, 0]


def simulated():
    methods = {
        "SubspaceCurve": lambda X, closed: SubspaceCurve().fit_transform(X),
        "PrincipalCurve": lambda X, closed: PrincipalCurve().fit_transform(X),
        "PCA": pca_positions,
    }
    if has_princurve():
        methods["princurve"] = lambda X, closed: princurve_fit(X, closed)[0]
    if has_elpigraph():
        methods["elpigraph"] = lambda X, closed: elpigraph_positions(X)
    records = []
    for n_noise in (0, 12):
        for shape in datasets.SHAPES:
            for seed in range(3):
                scales = np.geomspace(0.1, 5, n_noise)
                data = datasets.make_curve(
                    shape, 600, n_noise=n_noise, noise_scale=scales, rotate=True, random_state=seed
                )
                scores = {
                    name: agreement(np.ravel(fit(data.X, data.closed)), data.position, data.closed)
                    for name, fit in methods.items()
                }
                records.append({"noise columns": n_noise, "shape": shape, **scores})
    table = pd.DataFrame(records)
    print(table.groupby(["noise columns", "shape"]).mean().round(2).to_string(), end="\n\n")
    print(table.drop(columns="shape").groupby("noise columns").mean().round(2), end="\n\n")


def honesty():
    noises = {
        "normal": lambda rng, shape: rng.normal(size=shape),
        "uniform": lambda rng, shape: rng.random(shape),
        "heavy-tailed": lambda rng, shape: rng.standard_t(3, shape),
        "skewed": lambda rng, shape: rng.exponential(size=shape),
        "count": lambda rng, shape: rng.poisson(1, shape),
    }
    for name, noise in noises.items():
        for shape in [(50, 3), (500, 6), (100, 200)]:
            rngs = map(np.random.default_rng, range(25))
            tables = (noise(rng, shape) @ rng.normal(size=(shape[1], shape[1])) for rng in rngs)
            print(f"{name} noise {shape}: {sum(SubspaceCurve().fit(X).curved_ for X in tables)} of 25 called curved")
    for name, (trace, _, closed) in datasets.SHAPES.items():
        data = datasets.make_curve(name, 2000, n_noise=3, random_state=1)
        model, clean = SubspaceCurve().fit(data.X), trace(data.position) @ data.components
        truth, (low, high) = model.transform(clean)[:, 0], model.position_interval(data.X).T
        offset = (truth - low) % model.length_ if closed else truth - low
        print(f"{name}: 90% intervals cover {np.mean((offset >= 0) & (offset <= high - low)):.1%}")


def entries_of(folder):
    for entry in json.loads((folder / "index.json").read_text()):
        yield entry, pd.read_csv(folder / f"{entry['name']}.csv.gz", dtype={"group": str})


def summarise(records):
    table = pd.DataFrame(records).T.sort_index().astype(float)
    for part in (table.round(2), table.mean().round(3)):
        print(part.to_string(), end="\n\n")


def real(folder):
    records = {}
    for entry, table in entries_of(folder):
        X = table.drop(columns=["truth", "branch", "batch", "capture"], errors="ignore")
        X, closed = X.fillna(X.median()), entry["topology"] == "closed"  # The peers had medians too.
        records[entry["name"]] = {"rows": len(X), "columns": X.shape[1]} | entry.get("peers", {})
        for name, topology in {"told of loops": closed or "auto", "no settings": "auto"}.items():
            orders = [SubspaceCurve(closed=topology, random_state=seed).fit_transform(X)[:, 0] for seed in range(3)]
            records[entry["name"]][name] = np.mean(
                [agreement(order, table["truth"].to_numpy(), closed) for order in orders]
            )
    summarise(records)


def real_trees(folder):
    records = {}
    for entry, X in entries_of(folder):
        names, label = pd.Index(np.unique(entry["edges"])), X.pop("group")
        links, groups = np.zeros((len(names), len(names))), names.get_indexer(label)
        links[tuple(names.get_indexer(side) for side in zip(*entry["edges"], strict=True))] = 1
        steps, root = shortest_path(links, directed=False), names.get_loc(entry["root"])
        first, second = np.random.default_rng(0).integers(len(X), size=(2, 20_000))
        models = [SubspaceTree(random_state=seed).fit(X).orient(X, start=groups == root) for seed in range(3)]
        scores = [
            {
                "time": spearmanr(model.transform(X), steps[root, groups])[0],
                "paths": spearmanr(
                    model.path_distance(X.iloc[first], X.iloc[second]), steps[groups[first], groups[second]]
                )[0],
                "tips": model.n_tips_,
                "tips off": abs(model.n_tips_ - entry["tips"]),
            }
            for model in models
        ]
        peers = {
            f"{peer} {score}": of[score] for peer, of in entry.get("peers", {}).items() for score in ("time", "paths")
        }
        records[entry["name"]] = pd.DataFrame(scores).mean().to_dict() | {"true tips": entry["tips"]} | peers
        if entry["name"] == "guo_embryo":
            draw_embryo(models[0], X, pd.Categorical(label, pd.unique(np.ravel(entry["edges"]))))
    summarise(records)


def draw_embryo(model, X, stage):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.6), layout="constrained")
    left, right = figure.subplots(1, 2)
    plot.curve(model, X, label=stage, ax=left).get_legend().remove()
    plot.dendrogram(model, X, label=stage, ax=right)
    figure.savefig(EMBRYO_PLOT, dpi=100)


if __name__ == "__main__":
    for folder in map(Path, sys.argv[1:]):
        for measure, part in ((real, folder), (real_trees, folder / "trees")):
            if (part / "index.json").exists():
                measure(part)
    if not sys.argv[1:]:
        simulated()
        honesty()
