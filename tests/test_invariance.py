"""What should never change a fit."""

import numpy as np
import pytest
from hypothesis import given
from scipy import sparse
from sklearn.base import clone
from support import quick, rotation, seeds

from subcurve import CurveDecomposition, KernelSubspace, PrincipalCurve, SubspaceCurve, SubspaceTree, datasets

MODELS = {
    "plain": PrincipalCurve(),
    "fixed df": PrincipalCurve(df=8, closed=False),
    "subspace": SubspaceCurve(),
    "tree": SubspaceTree(),
    "eigenvalue": SubspaceCurve(method="eigenvalue", sigma=1),
    "kernel": KernelSubspace(sigma=1),
    "decomposition": CurveDecomposition(n_linear=1),
}
each_model = pytest.mark.parametrize("name", MODELS)


def table(seed, name, n_rows=200):
    if name == "tree":
        return datasets.make_tree(n_rows, noise=0.05, n_noise=2, noise_scale=[2, 3], random_state=seed).X
    scale = 0.1 if name in ("plain", "fixed df") else [2, 3]
    return datasets.make_curve(("arc", "ellipse")[seed % 2], n_rows, n_noise=2, noise_scale=scale, random_state=seed).X


def fitted(name, X, **inputs):
    return clone(MODELS[name]).fit(X, **inputs)


def assert_same(actual, expected, tolerance=1e-6):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.ptp(expected))


@each_model
@quick(4)
@given(seeds)
def test_row_order(name, seed):
    X = table(seed, name)
    assert_same(fitted(name, np.random.default_rng(seed).permutation(X)).transform(X), fitted(name, X).transform(X))


@each_model
@quick(4)
@given(seeds)
def test_rotation_and_shift(name, seed):
    X = table(seed, name)
    moved = X @ rotation(4, seed) + np.random.default_rng(seed).normal(0, 100, 4)
    assert_same(fitted(name, moved).transform(moved), fitted(name, X).transform(X))


@each_model
@pytest.mark.parametrize("factor", [1e-8, 3.7, 1e8])
def test_overall_scale(name, factor):
    X, model = table(0, name), clone(MODELS[name])
    if name in ("eigenvalue", "kernel"):
        model.set_params(sigma=factor**2)
    assert_same(model.fit_transform(X * factor) / factor, fitted(name, X).transform(X))


@each_model
@pytest.mark.parametrize(
    "form",
    [np.float32, np.int32, np.asfortranarray, lambda X: np.repeat(X, 2, axis=1)[:, ::2], lambda X: X.astype(">f8"),
     sparse.csr_matrix, sparse.coo_array, np.ndarray.tolist],
)  # fmt: skip
def test_dtype_and_layout(name, form):
    X = np.rint(table(0, name) * 1000)
    model = clone(MODELS[name]).set_params(**({"sigma": 1e6} if name in ("eigenvalue", "kernel") else {}))
    assert_same(clone(model).fit_transform(form(X)), model.fit_transform(X))


@pytest.mark.parametrize("name", ["plain", "fixed df", "subspace", "tree"])
@quick(6)
@given(seeds)
def test_rounding_to_single_precision(name, seed):
    X = table(seed, name)
    assert_same(fitted(name, np.float32(X)).transform(X), fitted(name, X).transform(X), 1e-3)


@each_model
@quick(4)
@given(seeds)
def test_weights_are_repeated_rows(name, seed):
    X, counts = table(seed, name), np.random.default_rng(seed).integers(4, size=200)
    expected = fitted(name, np.repeat(X, counts, axis=0)).transform(X)
    assert_same(fitted(name, X, sample_weight=counts).transform(X), expected)
    assert_same(fitted(name, X, sample_weight=counts / counts.sum()).transform(X), expected)


@pytest.mark.parametrize("name", ["fixed df", "subspace", "tree"])
def test_a_table_larger_than_the_sample(name):
    X, rng = table(0, name, 60_000), np.random.default_rng(0)
    expected = fitted(name, X).transform(X)
    np.testing.assert_array_equal(clone(MODELS[name]).set_params(n_jobs=2).fit_transform(X), expected)
    assert_same(fitted(name, rng.permutation(X)).transform(X), expected)
    # A rotation may swap a few rows of the sample.
    assert_same(fitted(name, X @ rotation(4)).transform(X @ rotation(4)), expected, 1e-2)
    counts = rng.integers(3, size=len(X))
    repeated = fitted(name, np.repeat(X, counts, axis=0))
    assert_same(fitted(name, X, sample_weight=counts).transform(X), repeated.transform(X))


@pytest.mark.parametrize("name", ["plain", "subspace"])
def test_row_order_in_a_symmetric_table(name):
    t = np.linspace(0, np.pi, 101)
    X = np.c_[np.cos(t), np.sin(t)]
    for seed in range(5):
        assert_same(fitted(name, np.random.default_rng(seed).permutation(X)).transform(X), fitted(name, X).transform(X))
