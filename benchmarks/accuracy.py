"""Accuracy beside PCA and the peers, on simulated curves and on any real tables with a known order.

    python benchmarks/accuracy.py [FOLDER]

FOLDER holds NAME.csv.gz files, each with a `truth` column, and an index.json that lists each one's
`name` and `topology` ("closed" for a cycle). An entry's `peers` are printed beside ours.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from peers import elpigraph_positions, has_elpigraph, has_princurve, princurve_fit

from subcurve import PrincipalCurve, SubspaceCurve, datasets
from subcurve.ranks import agreement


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
                    name: agreement(fit(data.X, data.closed), data.position, data.closed)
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


def real(folder):
    """Every third table by name was set aside while the method was tuned."""
    entries, records = json.loads((folder / "index.json").read_text()), {}
    for number, entry in enumerate(sorted(entries, key=lambda entry: entry["name"])):
        table = pd.read_csv(folder / f"{entry['name']}.csv.gz")
        X, closed = (
            table.drop(columns=["truth", "branch", "batch", "capture"], errors="ignore"),
            entry["topology"] == "closed",
        )
        X, record = X.fillna(X.median()), {"rows": len(X), "columns": X.shape[1]}  # The peers had medians too.
        for name, topology in {"told of loops": closed or "auto", "no settings": "auto"}.items():
            models = [SubspaceCurve(closed=topology, random_state=seed) for seed in range(3)]
            record[name] = np.mean([agreement(model.fit_transform(X), table["truth"], closed) for model in models])
        records["set aside" if number % 3 == 1 else "tuned on", entry["name"]] = record | entry.get("peers", {})
    table = pd.DataFrame(records).T.sort_index()
    print(
        table.round(2).to_string(),
        table.groupby(level=0).mean().round(3).to_string(),
        table.mean().round(3),
        sep="\n\n",
    )


if __name__ == "__main__":
    simulated()
    honesty()
    if len(sys.argv) > 1:
        real(Path(sys.argv[1]))
