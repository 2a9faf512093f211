"""Tables with no thin skeleton: the averaged order, the averaged tree, and what times add to them."""

import itertools

import numpy as np
import pytest
import shapes
from support import order, sample_of

from subcurve import SubspaceCurve, SubspaceTree
from subcurve.search import consensus
from subcurve.search.guidance import bent_guess, find_guide


def test_classical_scaling_recovers_points_from_their_distances():
    points = np.random.default_rng(0).normal(size=(40, 2)) * [3, 1]
    apart = np.linalg.norm(points[:, None] - points, axis=2)
    found = consensus.classical_scaling(apart, np.full(40, 1 / 40))[:, :2] / np.sqrt(2)
    np.testing.assert_allclose(np.linalg.norm(found[:, None] - found, axis=2), apart, atol=1e-6)


@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_the_average_beats_its_orders_whichever_way_they_run(closed, seed):
    rng = np.random.default_rng(seed)
    u, weights = rng.random(400), np.ones(400)
    orders = u + rng.normal(0, 0.1, (4, 400)) + rng.random((4, 1))
    orders = orders % 1 if closed else orders
    mean = consensus.average(orders, weights, closed, np.ones(4))
    assert order(mean, u, closed) > max(order(one, u, closed) for one in orders) + 0.02
    turned = consensus.average([orders[0], -orders[1], orders[2], -orders[3]], weights, closed, np.ones(4))
    assert order(turned, mean, closed) > 0.999


def test_an_unrelated_order_has_no_say():
    rng = np.random.default_rng(0)
    u = rng.random(400)
    assert order(consensus.average([u, u, rng.random(400)], np.ones(400), False, np.ones(3)), u) > 0.99


def test_one_far_row_does_not_take_over_a_scaling():
    """As a site with a species of its own does in correspondence analysis."""
    rng = np.random.default_rng(0)
    u = rng.normal(size=200)
    X = np.c_[3 * u, rng.normal(size=(200, 5))]
    rescaled = X.copy()
    rescaled[0, 1] = 200
    views = [consensus.View(sample_of(X)), consensus.View(sample_of(rescaled), 100)]
    assert order(consensus.across_scalings(views, False, 0.0)[1:], u[1:]) > 0.95


def test_the_straight_order_counts_most_where_nothing_bends():
    X = np.random.default_rng(0).normal(size=(200, 6)) * [1.5, 1.2, 1, 1, 1, 1]
    sample = sample_of(X)
    flat, bent = (consensus.across_scalings([consensus.View(sample)], False, thinness) for thinness in (0.0, 2.0))
    assert 1 - order(flat, sample.points[:, 0]) < (1 - order(bent, sample.points[:, 0])) / 3


def test_a_thick_tree_is_the_same_for_every_seed():
    X, position, tips = shapes.thick_fork(np.random.default_rng(0))
    models = [SubspaceTree(random_state=seed).fit(X).orient(X, start=position < 0.1) for seed in range(4)]
    assert [(model.n_tips_, model.n_iter_) for model in models] == [(tips, 1)] * 4
    places = [model.transform(X) for model in models]
    assert min(order(a, b) for a, b in itertools.combinations(places, 2)) > 0.97
    assert order(places[0], position) > 0.9


@pytest.mark.parametrize("n_tips", [2, 4, 6])
def test_a_thick_tree_has_the_tips_that_were_asked_for(n_tips):
    assert SubspaceTree(n_tips=n_tips).fit(shapes.thick_fork(np.random.default_rng(0))[0]).n_tips_ == n_tips


@pytest.mark.parametrize("period", [None, 4])
def test_unrelated_times_are_not_foretold_in_a_wide_table(period):
    """With more columns than timed rows, a regression fits any times exactly."""
    rng = np.random.default_rng(0)
    tables = [(rng.normal(size=(40, 150)), 1.0 * rng.integers(4, size=40)) for _ in range(40)]
    guides = [find_guide(sample_of(X, time=time, period=period)) for X, time in tables]
    assert np.mean([guide.is_real for guide in guides]) <= 0.1
    assert np.median([guide.agreement for guide in guides]) < 0.2
    assert not shapes.findings(SubspaceCurve().fit(tables[0][0], time=tables[0][1], period=period))["times_followed"]


@pytest.mark.parametrize("period", [None, 1.0])
def test_neighbours_foretell_times_that_no_direction_does(period):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 2))
    u = np.arctan2(*X.T) / np.pi % 1 if period else np.linalg.norm(X, axis=1)
    sample = sample_of(X, time=np.where(np.arange(500) < 250, u, np.nan), period=period)
    place, agreement = bent_guess(sample, 500)
    assert order(place[250:], u[250:], bool(period)) == pytest.approx(agreement, abs=0.05)
    assert agreement > 0.9 > 0.3 > abs(order(sample.points @ find_guide(sample).directions[:, 0], u))


def awkward_table(seed):
    """Small and full of ties or far rows, with rough times and uneven weights."""
    rng = np.random.default_rng(seed)
    n, p = rng.choice([12, 20, 40, 100]), rng.choice([2, 3, 30])
    X = [rng.poisson(0.4, (n, p)), np.outer(rng.random(n), rng.normal(size=p)) + 50 * (rng.random((n, p)) < 0.03)]
    X = 1.0 * X[seed % 2]
    time = np.where(rng.random(n) < 0.8, np.argsort(np.argsort(X[:, 0], kind="stable")) * 4 // n, np.nan)
    return X, {"time": time, "sample_weight": rng.random(n) ** (4 * (seed % 3 == 0))}


@pytest.mark.parametrize("seed", [5, 11, 130, 618])
def test_an_awkward_table_gets_an_order(seed):
    X, known = awkward_table(seed)
    assert np.ptp(SubspaceTree().fit(X, **known).transform(X)) > 0


def test_a_long_table_with_a_loud_column_and_far_rows_gets_an_order():
    """The far rows are left out once the columns are standardised, and later rows take their places."""
    rng = np.random.default_rng(0)
    u = rng.normal(size=1500)
    X = np.c_[u[:, None] + rng.standard_t(3, (1500, 6)), 8 * rng.normal(size=1500)]
    assert order(SubspaceCurve().fit_transform(X), u) > 0.8
