"""The envelope and the kernel criterion, each against an independent calculation."""

import numpy as np
import pytest
from hypothesis import given
from scipy.linalg import subspace_angles
from scipy.optimize import approx_fprime
from sklearn.decomposition import KernelPCA
from support import quick, rotation, seeds

from subcurve import KernelSubspace, datasets
from subcurve.classic.kernel_criterion import top_eigenvalue
from subcurve.fitting.subspace import envelope


def test_envelope_is_found_when_there_is_one_and_refused_when_not():
    turn = rotation(5)
    residual = turn @ np.diag([0.01, 0.02, 9, 1, 0.1]) @ turn.T
    signal = turn[:, :2] @ np.diag([1.0, 4]) @ turn[:, :2].T
    found = envelope(residual, residual + signal, turn[:, :2] + 0.05 * turn[:, 2:4], 500)
    assert subspace_angles(found, turn[:, :2]).max() < 1e-4
    stretch = np.diag([1.0, 5, 0.2, 3, 1])
    reader = np.linalg.inv(stretch) @ turn[:, :2]
    assert envelope(stretch @ residual @ stretch, stretch @ (residual + signal) @ stretch, reader, 500) is None


def kernel_pca_eigenvalue(points, sigma):
    return KernelPCA(1, kernel="rbf", gamma=1 / sigma, random_state=0).fit(points).eigenvalues_[0] / len(points)


@pytest.mark.parametrize(("n_rows", "tolerance"), [(60, 1e-6), (1500, 5e-3)])
@pytest.mark.parametrize(("n_dims", "sigma"), [(2, 0.5), (2, 5), (3, 3)])
def test_criterion_matches_kernel_pca(n_rows, tolerance, n_dims, sigma):
    X, basis = datasets.make_curve("sinusoid", n_rows, n_noise=2).X, rotation(4)[:, :n_dims]
    value, _ = top_eigenvalue(X - X.mean(axis=0), np.full(n_rows, 1 / n_rows), basis, sigma)
    assert value == pytest.approx(kernel_pca_eigenvalue(X @ basis, sigma), rel=tolerance)


@quick(10)
@given(seeds)
def test_criterion_gradient_matches_finite_differences(seed):
    rng = np.random.default_rng(seed)
    X, shares, basis = rng.normal(size=(40, 4)), rng.dirichlet(np.ones(40)), rotation(4, seed)[:, :2]
    expected = approx_fprime(basis.ravel(), lambda flat: top_eigenvalue(X, shares, flat.reshape(4, 2), 2)[0], 1e-5)
    np.testing.assert_allclose(top_eigenvalue(X, shares, basis, 2)[1].ravel(), expected, atol=2e-5)


def test_kernel_subspace_reaches_the_best_plane():
    X = datasets.make_sinusoid(100).X
    model = KernelSubspace(sigma=3).fit(X)
    assert model.eigenvalue_ == pytest.approx(kernel_pca_eigenvalue(model.transform(X), 3), rel=1e-6)
    assert model.eigenvalue_ >= max(kernel_pca_eigenvalue(X @ rotation(3, seed)[:, :2], 3) for seed in range(100))
    np.testing.assert_allclose(model.transform(X), (X - X.mean(axis=0)) @ model.components_.T, atol=1e-10)
