"""Check that PrincipalCurve(df=5, init="pca") agrees with R's princurve on smooth arcs."""

import sys

import numpy as np
from peers import princurve_fit

from subcurve import PrincipalCurve

ARCS = {
    "third of a circle": lambda u: np.c_[np.cos(2.1 * u), np.sin(2.1 * u)],
    "half circle": lambda u: np.c_[np.cos(np.pi * u), np.sin(np.pi * u)],
    "parabola": lambda u: np.c_[4 * u - 2, (2 * u - 1) ** 2],
    "twisted cubic": lambda u: np.c_[4 * u - 2, (2 * u - 1) ** 2, (2 * u - 1) ** 3],
}

if __name__ == "__main__":
    worst = 1.0
    for name, arc in ARCS.items():
        for n_rows, noise in [(100, 0.05), (1000, 0.1), (10_000, 0.1)]:
            rng = np.random.default_rng(n_rows)
            X = arc(rng.random(n_rows))
            X += rng.normal(0, noise, X.shape)
            ours = PrincipalCurve(df=5, init="pca").fit_transform(X)[:, 0]
            correlation = abs(np.corrcoef(ours, princurve_fit(X, max_iter=50)[0])[0, 1])
            worst = min(worst, correlation)
            print(f"{name:18} {n_rows:6} rows  correlation {correlation:.6f}")
    sys.exit(bool(worst <= 0.999))
