"""The mixture, its EM sums, its posterior and the completion of inexact rows, against SciPy and plain NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.stats import multivariate_normal, multivariate_t
from support import SKELETONS, random_skeleton

from subcurve.fitting.em import residual_covariance
from subcurve.fitting.mixture import Clutter, Mixture, tail_df
from subcurve.fitting.sample import Sample
from subcurve.known.completion import Factors, as_observations, fit_factors
from subcurve.posterior import expected_points, position_quantiles, posteriors
from subcurve.skeleton.skeleton import through

each_kind = pytest.mark.parametrize("kind", SKELETONS)


def random_covariance(n_dims, rng):
    root = rng.normal(size=(3 * n_dims, n_dims))
    return root.T @ root / len(root)


def random_mixture(kind, n_dims, rng, heavy=False):
    skeleton = random_skeleton(kind, 7, n_dims, rng)
    count, clutter = len(skeleton.lengths), Clutter(rng.normal(size=n_dims) / 3, random_covariance(n_dims, rng))
    mass, width = rng.dirichlet(np.ones(count)), rng.uniform(0.6, 1.5, count)
    return Mixture(skeleton, mass, 0.2 * random_covariance(n_dims, rng), width, clutter, 0.15, tail_df(n_dims, heavy))


def parts(mixture, doubt=0):
    """Each edge's Student t."""
    skeleton = mixture.skeleton
    return [
        multivariate_t(
            centre, width**2 * (mixture.noise + doubt) + mixture.edge_spread**2 * np.outer(step, step), mixture.tail
        )
        for centre, step, width in zip(skeleton.midpoints, skeleton.steps, mixture.width, strict=True)
    ]


def hidden_moments(mixture, part, step, points):
    """Given each point: the mean of the t's precision factor, and the mean and scale of the place from the midpoint."""
    offsets, inverse, prior = points - part.loc, np.linalg.inv(part.shape), mixture.edge_spread**2
    trust = (mixture.tail + len(step)) / (mixture.tail + np.sum(offsets @ inverse * offsets, axis=1))
    return trust, prior * offsets @ inverse @ step, prior - prior**2 * step @ inverse @ step


@each_kind
@pytest.mark.parametrize("heavy", [False, True])
@pytest.mark.parametrize("n_dims", [1, 2, 5, 30])
def test_density_membership_and_slope_match_scipy(kind, n_dims, heavy):
    rng = np.random.default_rng(0)
    mixture, points = random_mixture(kind, n_dims, rng, heavy), rng.normal(size=(200, n_dims))
    clutter = mixture.clutter_share * np.exp(mixture.clutter.log_density(points))

    def members(points):
        return (1 - mixture.clutter_share) * mixture.mass @ [part.pdf(points) for part in parts(mixture)]

    np.testing.assert_allclose(mixture.log_density(points), np.log(members(points) + clutter))
    np.testing.assert_allclose(mixture.evaluate(points).membership, members(points) / (members(points) + clutter))
    slope = approx_fprime(points[150], lambda point: np.log(members(point) + clutter[150]), 1e-7)
    np.testing.assert_allclose(mixture.slope(points)[150], slope, atol=1e-4)


@pytest.mark.parametrize("share", [0, 0.3, 0.999])
@pytest.mark.parametrize("n_dims", [1, 2, 3])
def test_density_integrates_to_one_and_matches_its_samples(n_dims, share):
    rng = np.random.default_rng(0)
    mixture = replace(random_mixture("tree", n_dims, rng), clutter_share=share)
    even = np.linspace(-5, 5, (4000, 400, 90)[n_dims - 1])  # Its sinh is fine near zero, and reaches the tails.
    grid = np.stack(np.meshgrid(*[even] * n_dims), axis=-1).reshape(-1, n_dims)
    points = np.sinh(grid)
    probability = np.exp(mixture.log_density(points)) * np.prod(np.cosh(grid) * (even[1] - even[0]), axis=1)
    assert probability.sum() == pytest.approx(1, abs=1e-3)
    waves, phases = rng.normal(size=(n_dims, 8)), rng.uniform(0, 6, 8)
    drawn = np.cos(mixture.sample(200_000, rng) @ waves + phases).mean(axis=0)
    np.testing.assert_allclose(drawn, probability @ np.cos(points @ waves + phases), atol=0.007)


@each_kind
def test_sums_of_an_em_step_match_plain_numpy(kind):
    rng = np.random.default_rng(0)
    mixture = random_mixture(kind, 3, rng)
    sample = Sample(rng.normal(size=(300, 3)), rng.exponential(size=300), np.zeros(300, int))
    points, graph, moved = sample.points, mixture.skeleton.graph, rng.normal(size=(7, 3))
    log_clutter = mixture.clutter.log_density(points)
    odds = (1 - mixture.clutter_share) * mixture.mass[:, None] * [part.pdf(points) for part in parts(mixture)]
    chances = odds / (odds.sum(axis=0) + mixture.clutter_share * np.exp(log_clutter))
    normal, totals, squares, trusts, scatter = np.zeros((7, 7)), np.zeros((7, 3)), np.zeros((3, 3)), 0, []
    for edge, part in enumerate(parts(mixture)):
        trust, place, doubt = hidden_moments(mixture, part, mixture.skeleton.steps[edge], points)
        (tail, head), held = np.eye(7)[graph.edges[edge]], sample.shares * chances[edge] / mixture.width[edge] ** 2
        design, along = (tail + head) / 2 + np.outer(place, head - tail), head - tail
        normal += (design.T * held * trust) @ design + held.sum() * doubt * np.outer(along, along)
        totals += (design.T * held * trust) @ points
        old, new = (
            ((points - design @ at).T * held * trust) @ (points - design @ at)
            + held.sum() * doubt * np.outer(along @ at, along @ at)
            for at in (mixture.skeleton.vertices, moved)
        )
        scatter.append(np.trace(np.linalg.solve(mixture.noise, old)))
        squares, trusts = squares + new, trusts + chances[edge] * trust

    ours = mixture.assign(sample.columns, sample.shares, log_clutter, sample.columns)
    np.testing.assert_allclose(ours.mass, chances @ sample.shares)
    np.testing.assert_allclose(ours.sums.weight, normal.diagonal())
    np.testing.assert_allclose(ours.sums.coupling, normal[tuple(graph.edges.T)])
    np.testing.assert_allclose(ours.sums.totals, totals)
    np.testing.assert_allclose(ours.scatter, scatter)
    np.testing.assert_allclose(ours.total_trust, sample.shares @ trusts)
    np.testing.assert_allclose(residual_covariance(ours, graph.edges, moved, sample), squares / ours.total_trust)


@each_kind
@pytest.mark.parametrize("n_dims", [1, 2, 5])
def test_posterior_with_doubt_matches_scipy(kind, n_dims):
    rng = np.random.default_rng(0)
    mixture, points = random_mixture(kind, n_dims, rng), rng.normal(size=(6, n_dims))
    doubt, skeleton = np.array([size * random_covariance(n_dims, rng) for size in range(6)]), mixture.skeleton
    [(_, ours)], (expected, density) = posteriors(mixture, points, doubt), expected_points(mixture, points, doubt)
    for row, point in enumerate(points):
        blurred = parts(mixture, doubt[row])
        odds = mixture.mass * [part.pdf(point) for part in blurred]
        moments = [hidden_moments(mixture, *pair, point[None]) for pair in zip(blurred, skeleton.steps, strict=True)]
        (trust, place, scale), freedom = map(np.hstack, zip(*moments, strict=True)), mixture.tail + n_dims
        np.testing.assert_allclose(ours.weight[row], odds / odds.sum(), atol=1e-12)
        np.testing.assert_allclose(ours.shift[row], place)
        np.testing.assert_allclose(ours.spread[row] ** 2, scale / trust * freedom / (freedom - 2))
        np.testing.assert_allclose(
            expected[row], odds @ (skeleton.midpoints + place[:, None] * skeleton.steps) / odds.sum()
        )
        assert density[row] == pytest.approx(np.log(odds.sum()))


@each_kind
def test_posterior_of_exact_rows_is_that_of_rows_with_no_doubt(kind):
    rng = np.random.default_rng(0)
    mixture, points = random_mixture(kind, 3, rng), rng.normal(size=(20, 3))
    [(_, exact)], [(_, doubted)] = (posteriors(mixture, points, doubt) for doubt in (None, np.zeros((20, 3, 3))))
    for one, other in zip(exact, doubted, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-12)


@each_kind
def test_quantiles_of_a_row_do_not_depend_on_the_others(kind):
    rng = np.random.default_rng(0)
    mixture, points = random_mixture(kind, 2, rng), 2 * rng.normal(size=(150, 2))

    def quantiles(rows):
        curve, shares = mixture.skeleton, np.array([0.1, 0.9])
        return position_quantiles(mixture, curve, mixture.metric, rows, None, np.zeros(len(rows)), shares)

    np.testing.assert_allclose(quantiles(points), np.vstack([quantiles(point[None]) for point in points]), atol=1e-9)


@pytest.mark.parametrize("blur", [0, 0.05])
def test_quantiles_of_position_are_those_of_the_posterior_on_a_fine_grid(blur):
    angle = np.linspace(0, 3, 41)
    curve, even, rng = through(np.c_[np.cos(angle), np.sin(angle)]), np.ones(40), np.random.default_rng(0)
    noise, shares = np.array([[0.02, 0.01], [0.01, 0.03]]), np.array([0.05, 0.5, 0.95])
    mixture = Mixture(curve, even / 40, noise, even, Clutter(np.zeros(2), np.eye(2)), 0, 10)
    near, grid = rng.uniform(1, 2, 10), np.linspace(0, curve.length, 3000)
    points, doubt = curve.at(near) + rng.normal(0, 0.1, (10, 2)), np.tile(np.diag([blur, 0.0]), (10, 1, 1))
    below = np.cumsum([multivariate_t(point, noise + doubt[0], 10).pdf(curve.at(grid)) for point in points], axis=1)
    expected = [np.interp(shares, row / row[-1], grid) for row in below]
    ours = position_quantiles(mixture, curve, mixture.metric, points, doubt, near, shares)
    np.testing.assert_allclose(ours, expected, atol=0.015)


@pytest.mark.parametrize("n_factors", [0, 1, 3])
def test_completed_rows_match_the_conditional_normal(n_factors):
    rng = np.random.default_rng(0)
    factors, projection = Factors(rng.normal(size=(6, n_factors)), rng.uniform(0.1, 1, 6)), rng.normal(size=(6, 2))
    covariance = factors.loadings @ factors.loadings.T + np.diag(factors.uniqueness)
    errors = rng.choice([0, 0.3, 2, np.inf], (30, 6))
    errors[:, 0], errors[0, 1:], errors[1, 1:] = 0.5, np.inf, 0
    given = rng.normal(size=(30, 6)) * np.isfinite(errors)
    rows = given.copy()
    doubt, density = factors.complete(rows, errors, projection, scored=True)
    for row, seen in enumerate(np.isfinite(errors)):
        spread = covariance[np.ix_(seen, seen)] + np.diag(errors[row, seen])
        gain = np.linalg.solve(spread, covariance[seen]).T
        np.testing.assert_allclose(rows[row], gain @ given[row, seen], atol=1e-10)
        np.testing.assert_allclose(doubt[row], projection.T @ (covariance - gain @ covariance[seen]) @ projection)
        assert density[row] == pytest.approx(multivariate_normal(cov=spread).logpdf(given[row, seen]))


def test_observations_undo_the_pull_towards_the_mean():
    rng = np.random.default_rng(0)
    prior, error, observed = random_covariance(3, rng), random_covariance(3, rng), rng.normal(size=3)
    gain = prior @ np.linalg.inv(prior + error)
    ours, spread = as_observations((gain @ observed)[None], (prior - gain @ prior)[None], prior)
    np.testing.assert_allclose(ours[0], observed, atol=2e-3)
    np.testing.assert_allclose(spread[0], error, atol=2e-3)


def test_factors_are_recovered_through_gaps_and_errors():
    rng = np.random.default_rng(0)
    loadings, errors = rng.normal(size=(12, 2)), rng.choice([0, 0, 1, np.inf], (1500, 12))
    rows = 0.2 + rng.normal(size=(1500, 2)) @ loadings.T + rng.normal(0, 0.5, (1500, 12))
    seen = np.where(np.isinf(errors), 0, rows + rng.normal(size=rows.shape) * (errors == 1))
    factors, mean = fit_factors(seen, errors, np.ones(1500))
    covariance = factors.loadings @ factors.loadings.T + np.diag(factors.uniqueness)
    np.testing.assert_allclose(covariance, np.cov(rows.T), atol=0.12)
    np.testing.assert_allclose(mean, rows.mean(axis=0), atol=0.05)
