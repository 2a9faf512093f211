"""Each number and each rule that decides between candidates has a case that is right with it, and wrong without it."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import shapes
from support import order, rotation, sample_of

from subcurve import SubspaceCurve, SubspaceTree, datasets
from subcurve.procedures import choice
from subcurve.procedures.steady import SteadyOrder
from subcurve.search import constants
from subcurve.search.score import Candidate
from subcurve.search.search import Search
from subcurve.settings import Settings


def noise_with_few_rows(estimator, rng):
    return not any(estimator().fit(rng.normal(size=(40, 10))).curved_ for _ in range(12))


def fork_with_uneven_noise(estimator, rng):
    X = np.pad(datasets.make_tree(400, noise=0, random_state=rng).X, ((0, 0), (0, 8)))
    return SubspaceTree().fit(X + rng.normal(0, 0.15, X.shape) * rng.lognormal(0, 0.4, (400, 1))).n_tips_ == 3


def times_against_loud_noise(estimator, rng):
    u = rng.random(300)
    X = np.c_[3 * rng.normal(size=(300, 3)), np.outer(u, np.ones(6)) + rng.normal(0, 0.15, (300, 6))] @ rotation(9)
    return order(estimator().fit_transform(X, time=np.floor(4 * u)), u) > 0.95


# The value that turns each off, a case, and its seed.
RULES = {
    "STANDARD_ERRORS": (0, noise_with_few_rows, 1),
    "LEAK": (0, shapes.plain_arc, 1),
    "DIRECTION_PRICE": (0, shapes.heavy_tailed_noise, 0),
    "TIP_PRICE": (0, fork_with_uneven_noise, 1),
    "CLEARANCE": (0, shapes.filled_triangle, 0),
    "ORDER_POWER": (0, shapes.bowl, 0),
    "FREE_FLAWS": (0, shapes.fork, 0),
    "GAP_SURPRISE": (np.inf, shapes.gap, 0),
    "LIMB": (0, shapes.three_thick_limbs, 4),
    "CLEAR": (0, shapes.bowl, 1),
    "BROKEN": (1, shapes.clusters_on_a_gradient, 5),
    "SLENDER": (np.inf, shapes.two_turns, 5),
    "SAME_ORDER": (1, shapes.thick_arc, 0),
    "VOTE_POWER": (0, times_against_loud_noise, 0),
    "GROUP_GAP": (1e9, shapes.blobs, 0),
    "MAIN_GROUP": (1, shapes.unrelated_group, 0),
}


def test_every_number_has_a_case():
    assert set(RULES) == {name for name in vars(constants) if name.isupper()}


@pytest.mark.parametrize("name", RULES)
def test_the_case_needs_its_number(name, monkeypatch):
    off, case, seed = RULES[name]
    assert case(SubspaceCurve, np.random.default_rng(seed))
    monkeypatch.setattr(constants, name, off)
    assert not case(SubspaceCurve, np.random.default_rng(seed))


def scored(score, explained, merit=None, direction=0):
    """What a search looks at in a candidate, for one in a plane of its own."""
    subspace = SimpleNamespace(projection=np.eye(8)[:, [2 * direction, 2 * direction + 1]])
    candidate = SimpleNamespace(score=score, merit=merit or score, explained=explained, timeliness=1, subspace=subspace)
    candidate.worth_at = partial(Candidate.worth_at, candidate)
    return candidate


def test_a_very_thin_detail_is_worth_less_than_a_curve_through_the_whole_table():
    assert scored(4.5, 0.2).worth_at(4.5) < scored(1.1, 0.7).worth_at(1.1)


def test_a_large_curve_with_flaws_is_improved_before_a_second_detail():
    search = Search(sample_of(np.random.default_rng(0).normal(size=(50, 8))), np.ones(50, bool), Settings())
    detail, other, flawed = scored(0.5, 0.01), scored(0.3, 0.01, direction=1), scored(-0.1, 0.4, 0.3, direction=2)
    assert search._shortlist([other, flawed, detail]) == [detail, flawed]


@pytest.mark.parametrize(("scaling", "follows"), [("none", True), ("abundance", False)])
def test_a_faint_curve_does_not_overrule_the_main_axes_of_abundances(scaling, follows):
    thin = SimpleNamespace(clearness=0.2, score=0.4, n_across=2, n_tips=2, is_unbroken=True)
    no_clutter = SimpleNamespace(mixture=SimpleNamespace(clutter_share=0))
    stiff = SimpleNamespace(thinness=0.05, gain=0, strength=0, fit=no_clutter)
    assert choice._outscores(thin, stiff, SimpleNamespace(scaling=scaling)) == follows


@pytest.mark.parametrize(("explained", "is_part"), [(0.4, True), (0.05, False)])
def test_a_quiet_curve_is_no_part_of_a_loud_thick_tree(explained, is_part):
    steady = SimpleNamespace(forks_clearly=True, tree=scored(1.0, 0.5))
    assert SteadyOrder.is_fuller_than(steady, scored(1.0, explained)) == is_part


def test_a_loop_that_is_seen_edge_on_leads_to_its_ring():
    """The seasons: a loud direction, one that peaks twice a year, and a quiet one that tells spring from autumn."""
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 2 * np.pi, 1500)
    seasons = np.c_[6 * np.cos(t), 3 * np.cos(2 * t), 0.2 * np.sin(t)] + rng.normal(0, [0.6, 0.3, 0.05], (1500, 3))
    sample = sample_of(np.c_[seasons, rng.normal(size=(1500, 20))])
    search = Search(sample, np.ones(1500, bool), Settings(closed=True))
    places = [
        candidate.fit.place(sample.points @ candidate.subspace.projection)
        for candidate in map(search.turned, search.neighbours(search.screen("leading", np.eye(23, 2), 0)))
    ]
    assert max(order(place, t, True) for place in places) > 0.95
