"""The numerical parts, each against an independent calculation."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import make_smoothing_spline
from scipy.linalg import subspace_angles
from scipy.optimize import approx_fprime, brentq
from scipy.stats import multivariate_t
from sklearn.decomposition import KernelPCA
from support import quick, rotation

from subcurve import KernelSubspace, datasets
from subcurve.fitting.subspace import envelope
from subcurve.fitting.mixture import Mixture, tail_df
from subcurve.skeleton.skeleton import Skeleton
from subcurve.skeleton.routes import tour
from subcurve.classic.kernel_criterion import top_eigenvalue
from subcurve.skeleton.smoothing import node_sums, smooth, smoother_weights

seeds = st.integers(0, 10**6)


@pytest.mark.parametrize("df", [4, 9])
def test_smoother_matches_scipy_spline_of_the_same_trace(df):
    rng = np.random.default_rng(0)
    x = np.r_[0, np.sort(rng.random(58)), 1]
    y, w = np.sin(6 * x) + rng.normal(0, 0.2, 60), rng.uniform(0.5, 2, 60)

    def trace(log_penalty):
        return np.trace(make_smoothing_spline(x, np.eye(60), w, np.exp(log_penalty))(x))

    expected = make_smoothing_spline(x, y, w, np.exp(brentq(lambda level: trace(level) - df, -15, 2)))
    ours = smooth(*node_sums(x, w, y[:, None], 256, False), df, False)
    np.testing.assert_allclose(ours[:, 0], expected(np.linspace(0, 1, 256)), atol=3e-3)


@quick(30)
@given(seeds, st.floats(3, 20), st.booleans())
def test_df_is_the_trace_of_the_smoother(seed, df, closed):
    weight = np.random.default_rng(seed).exponential(size=48)
    weight[10:15] = 0
    assert np.trace(smooth(weight, np.diag(weight), df, closed)) == pytest.approx(df, rel=1e-4)


def test_closed_smoother_damps_each_wave_as_theory_says():
    turns = np.arange(64) / 64
    roughness = (2 - 2 * np.cos(2 * np.pi * turns)) ** 2
    penalty = brentq(lambda value: np.sum(1 / (1 + value * roughness)) - 7, 1e-3, 1e6)
    wave = np.cos(2 * np.pi * 3 * turns)[:, None]
    np.testing.assert_allclose(smooth(np.ones(64), wave, 7, True), wave / (1 + penalty * roughness[3]), atol=1e-4)


def test_two_df_is_the_least_squares_line():
    rng = np.random.default_rng(0)
    weight, mean = rng.exponential(size=20), rng.normal(size=20)
    line = np.polyval(np.polyfit(np.arange(20), mean, 1, w=np.sqrt(weight)), np.arange(20))
    np.testing.assert_allclose(smooth(weight, (weight * mean)[:, None], 2, False)[:, 0], line)


@pytest.mark.parametrize("closed", [False, True])
def test_smoother_weights_give_the_same_smooth(closed):
    rng = np.random.default_rng(0)
    place, w, values = np.r_[0, rng.random(98), 1], rng.random(100), rng.normal(size=(100, 3))
    direct = smooth(*node_sums(place, w, values, 32, closed), 6, closed)
    np.testing.assert_allclose(smoother_weights(place, w, 32, 6, closed).T @ values, direct, atol=1e-9)


@quick(30)
@given(seeds, st.integers(2, 7), st.booleans())
def test_projection_matches_brute_force(seed, n_dims, closed):
    rng = np.random.default_rng(seed)
    curve, points = Skeleton(rng.normal(size=(9, n_dims)), closed), rng.normal(size=(300, n_dims)) * 2
    metric = np.eye(n_dims) + 0.2 * rng.normal(size=(n_dims, n_dims))
    share = np.linspace(0, 1, 400)[:, None, None]
    dense = ((1 - share) * curve.path[:-1] + share * curve.path[1:]).reshape(-1, n_dims)
    nearest = np.square((points[:, None] - dense) @ metric.T).sum(axis=2).min(axis=1)
    position, distance = curve.project(points, metric)
    assert (distance <= nearest + 1e-12).all()
    np.testing.assert_allclose(distance, nearest, atol=1e-3)
    on_curve = curve.at(np.clip(position, 0, curve.length))
    np.testing.assert_allclose(np.square((points - on_curve) @ metric.T).sum(axis=1), distance, atol=1e-9)


@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_tour_of_a_few_points_is_the_shortest(seed, closed):
    points = np.random.default_rng(seed).random((7, 2))
    shortest = min(Skeleton(points[list(route)], closed).length for route in permutations(range(7)))
    assert tour(points, np.ones(7), 7, closed, np.random.default_rng(0)).length == pytest.approx(shortest)


@pytest.mark.parametrize("n_dims", [1, 2, 5, 30])
def test_mixture_density_and_slope_match_scipy(n_dims):
    rng = np.random.default_rng(0)
    nodes, points, root = (rng.normal(size=(n, n_dims)) for n in (5, 200, 2 * n_dims))
    mixture = Mixture(Skeleton(nodes, False), rng.dirichlet(np.ones(5)), root.T @ root)
    parts = [multivariate_t(node, mixture.noise, df=tail_df(n_dims)).pdf(points) for node in nodes]
    np.testing.assert_allclose(mixture.log_density(points), np.log(mixture.mass @ parts))
    slope = approx_fprime(points[0], lambda point: mixture.log_density(point[None])[0], 1e-6)
    np.testing.assert_allclose(mixture.slope(points)[0], slope, atol=1e-4)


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
