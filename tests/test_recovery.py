"""The estimators find curves that are there, and none that are not."""

import numpy as np
import pytest
from scipy.linalg import subspace_angles
from support import CURVES, arc, order, points_along, rotation

from subcurve import CurveDecomposition, KernelSubspace, PrincipalCurve, SubspaceCurve, datasets
from subcurve.fitting.tails import follow_tail
from subcurve.skeleton.skeleton import through


def angle(components, truth):
    return np.degrees(subspace_angles(components.T, truth.T).max())


@pytest.mark.parametrize("shape", datasets.SHAPES)
def test_principal_curve_follows_folded_shapes(shape):
    data = datasets.make_curve(shape, 600)
    model = PrincipalCurve().fit(data.X)
    assert model.closed_ == data.closed
    assert order(model.transform(data.X), data.position, data.closed) > 0.98


@pytest.mark.parametrize("shape", datasets.SHAPES)
def test_hidden_curve_is_found_among_louder_and_quieter_noise(shape):
    data = datasets.make_curve(shape, 600, n_noise=8, noise_scale=np.geomspace(0.1, 5, 8), rotate=True)
    model = SubspaceCurve().fit(data.X)
    assert (model.curved_, model.closed_, model.n_dims_) == (True, data.closed, len(data.components))
    assert order(model.transform(data.X), data.position, data.closed) > 0.98
    assert angle(model.components_, data.components) < 8


def test_columns_in_mixed_units_are_no_obstacle():
    data = datasets.make_curve("ellipse", 600, n_noise=4, rotate=True)
    units = np.geomspace(0.01, 100, 6)
    model = SubspaceCurve().fit(data.X * units)
    assert order(model.transform(data.X * units), data.position, True) > 0.98
    position = np.linspace(0, model.length_, 50, endpoint=False)[1:, None]
    np.testing.assert_allclose(model.transform(model.inverse_transform(position)), position, rtol=1e-6)


NUISANCES = {
    "normal": lambda rng, n: rng.normal(size=(n, 4)),
    "uniform": lambda rng, n: rng.uniform(-2, 2, (n, 4)),
    "skewed": lambda rng, n: rng.lognormal(size=(n, 4)),
    "shared heavy tails": lambda rng, n: rng.normal(size=(n, 4)) / np.sqrt(rng.chisquare(4, (n, 1)) / 4),
    "counts": lambda rng, n: rng.poisson(1, (n, 4)),
    "exponential": lambda rng, n: rng.exponential(size=(n, 4)),
    "batches": lambda rng, n: rng.normal(size=(n, 4)) + [9, 0, 0, 0] * rng.integers(2, size=(n, 1)),
    "yes or no": lambda rng, n: 4.0 * (rng.random((n, 4)) < 0.4) + [0, 0, 1, 1] * rng.normal(size=(n, 4)),
}


@pytest.mark.parametrize("kind", NUISANCES)
def test_nuisance_columns_neither_hide_a_curve_nor_make_one(kind):
    data, noise = datasets.make_curve("arc", 500), NUISANCES[kind](np.random.default_rng(1), 500)
    assert order(SubspaceCurve().fit_transform(np.c_[data.X, noise] @ rotation(6)), data.position) > 0.98
    assert not SubspaceCurve().fit(noise @ rotation(4)).curved_


@pytest.mark.parametrize("estimator", CURVES)
@pytest.mark.parametrize("shape", [(200, 5), (40, 300)])
def test_noise_gives_the_first_principal_component(estimator, shape):
    X = np.random.default_rng(0).normal(size=shape) * np.r_[9, np.ones(shape[1] - 1)]
    model = estimator().fit(X)
    assert (model.curved_, model.df_, model.closed_) == (False, 2, False)
    first = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)[0][:, 0]
    assert abs(np.corrcoef(model.transform(X)[:, 0], first)[0, 1]) > 0.999


@pytest.mark.parametrize("estimator", CURVES)
def test_more_columns_than_rows(estimator):
    rng = np.random.default_rng(0)
    t = rng.random(150)
    clean = np.exp(-(((t[:, None] - rng.random(800)) / 0.3) ** 2))
    X = clean + rng.normal(0, 0.3, clean.shape)
    model = estimator().fit(X)
    assert model.curved_
    assert order(model.transform(X), t) > 0.99
    assert np.std(model.project(X).point - clean) < 0.15


@pytest.mark.parametrize("make", [datasets.make_sinusoid, datasets.make_ellipse])
def test_eigenvalue_method_solves_the_simulations(make):
    train, held = make(50, 1), make(500, 2)
    model = SubspaceCurve(method="eigenvalue", n_dims=2, closed=train.closed).fit(train.X, X_val=held.X)
    assert angle(model.components_, train.components) < 10
    assert order(model.transform(held.X), held.position, train.closed) > 0.95
    results = model.cv_results_
    assert len(results["error"]) == len(set(results["sigma"])) * len(set(results["df"]))
    best = results["error"].argmin()
    assert (model.sigma_, model.df_) == (results["sigma"][best], results["df"][best])


def test_kernel_subspace_chooses_sigma_by_cross_validation():
    data = datasets.make_ellipse(150)
    assert angle(KernelSubspace().fit(data.X).components_, data.components) < 8


@pytest.mark.parametrize("init", ["pca", "isomap", "lle", "spectral", "kernel_pca"])
@pytest.mark.parametrize("estimator", CURVES)
def test_named_starts(estimator, init):
    X, t = arc()
    assert order(estimator(init=init).fit_transform(X), t) > 0.99


@pytest.mark.parametrize("form", [lambda t: t, np.argsort, lambda t: np.argsort(np.argsort(t))])
def test_given_order_may_be_values_row_numbers_or_ranks(form):
    data = datasets.make_curve("spiral", 400)
    position = PrincipalCurve(df=25, closed=False, init=form(data.position)).fit_transform(data.X)
    assert np.corrcoef(position[:, 0], data.position)[0, 1] > 0.99


def test_self_consistency():
    """Each point of a principal curve is the mean of the rows that project onto it."""
    X, _ = arc(20_000, 0.15)  # The mean of 1,000 of these rows has a standard error of 0.005.
    projection = PrincipalCurve(df=10, closed=False).fit(X).project(X)
    for rows in np.array_split(np.argsort(projection.position), 20):
        assert np.linalg.norm((X - projection.point)[rows].mean(axis=0)) < 0.02


@pytest.mark.parametrize("shapes", [("ellipse", "sinusoid"), ("arc", "ellipse"), ("spiral", "arc")])
def test_decomposition_recovers_two_curves_in_orthogonal_planes(shapes):
    parts = [datasets.make_curve(shape, 800, random_state=seed) for seed, shape in enumerate(shapes)]
    X = np.c_[parts[0].X, parts[1].X, np.random.default_rng(5).normal(size=(800, 2)) * [4, 0.5]] @ rotation(6)
    model = CurveDecomposition(n_curves=2, n_linear=2).fit(X)
    T = model.transform(X)
    for part in parts:
        assert max(order(position, part.position, part.closed) for position in T.T[:2]) > 0.98
    bases = np.vstack([curve.components_ for curve in model.curves_] + [model.linear_components_])
    np.testing.assert_allclose(bases @ bases.T, np.eye(6), atol=1e-9)
    error = np.square(X - model.inverse_transform(T)).sum(axis=1).mean()
    assert model.reconstruction_error(X) == pytest.approx(error)
    assert error < 0.1


@pytest.mark.parametrize("estimator", [SubspaceCurve(), PrincipalCurve(), PrincipalCurve(df=6, closed=False)])
@pytest.mark.parametrize("bend", [0, 1.5, -1])
def test_thin_tail_is_followed(estimator, bend):
    X, _ = arc(200_000)
    rng = np.random.default_rng(1)
    along = rng.uniform(0, 2, 400)
    tail = np.c_[1 + bend * along**2 / 2, -along] + rng.normal(0, 0.05, (400, 2))
    projection = estimator.fit(np.vstack([X, tail])).project(tail)
    assert np.quantile(projection.distance, 0.9) < 0.15
    assert order(projection.position, along) > 0.98


def test_trail_does_not_cross_between_the_noisy_ends_of_an_arc():
    data = datasets.make_curve("arc", 1000)
    curve = through(data.curve)
    strays = np.repeat([[1, -0.47], [0.47, -1]], 20, axis=0) + np.random.default_rng(0).normal(0, 0.02, (40, 2))
    assert follow_tail(curve, np.eye(2), data.X, strays, 0.45) is curve


@pytest.mark.parametrize("estimator", CURVES)
def test_scattered_outliers_are_not_taken_for_a_tail(estimator):
    X, _ = arc(100_000)
    X[:3000] = np.random.default_rng(1).uniform(-4, 4, (3000, 2))
    assert points_along(estimator().fit(X))[:, 1].min() > -0.7
