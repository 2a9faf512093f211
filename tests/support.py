"""Small tables and measures that several test files share."""

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from scipy.stats import rankdata, spearmanr

from subcurve import PrincipalCurve, SubspaceCurve
from subcurve.fitting.sample import Sample, assign_folds
from subcurve.search.axes import principal_axes
from subcurve.skeleton.skeleton import through, tree

CURVES = [PrincipalCurve, SubspaceCurve]
SKELETONS = ["path", "cycle", "tree"]
seeds = st.integers(0, 10**6)


def quick(examples):
    return settings(max_examples=examples, deadline=None, derandomize=True, database=None)


def arc(n=300, sd=0.05, seed=0):
    """Rows round the upper half of the unit circle, and their angles."""
    rng = np.random.default_rng(seed)
    t = rng.uniform(0, np.pi, n)
    return np.c_[np.cos(t), np.sin(t)] + rng.normal(0, sd, (n, 2)), t


def order(position, truth, closed=False):
    """Rank agreement from 0 to 1, ignoring direction and a loop's origin."""
    position = np.ravel(position)
    if not closed:
        return abs(spearmanr(position, truth)[0])
    a, b = (2 * np.pi * rankdata(v) / len(v) for v in (position, truth))
    return max(abs(np.exp(1j * (a + sign * b)).mean()) for sign in (1, -1))


def rotation(n_columns, seed=0):
    return np.linalg.qr(np.random.default_rng(seed).normal(size=(n_columns, n_columns)))[0]


def points_along(model, count=200):
    return model.inverse_transform(np.linspace(0, model.length_, count))


def random_skeleton(kind, n_vertices, n_dims, rng):
    """One of `SKELETONS`. A tree has at least one fork, and its root may be any vertex."""
    points = rng.normal(size=(n_vertices, n_dims))
    if kind != "tree":
        return through(points, kind == "cycle")
    parents = [0, 0, 0] + [
        vertex - 1 if rng.random() < 0.8 else rng.integers(vertex) for vertex in range(4, n_vertices)
    ]
    return tree(points, np.c_[parents, 1:n_vertices], int(rng.integers(n_vertices)))


def sample_of(X, **known):
    weights = np.ones(len(X))
    mean, axes, _ = principal_axes(X, weights)
    return Sample((X - mean) @ axes, weights, assign_folds(np.arange(len(X))), **known)
