"""Each number that decides between candidates has a case that is right with it, and wrong without it."""

import numpy as np
import pytest
import shapes
from support import order, rotation

from subcurve import SubspaceCurve, SubspaceTree, datasets
from subcurve.search import constants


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
    "STANDARD_ERRORS": (0, noise_with_few_rows, 0),
    "LEAK": (0, shapes.plain_arc, 1),
    "DIRECTION_PRICE": (0, shapes.heavy_tailed_noise, 0),
    "TIP_PRICE": (0, fork_with_uneven_noise, 1),
    "CLEARANCE": (0, shapes.filled_triangle, 0),
    "ORDER_POWER": (0, shapes.bowl, 0),
    "FREE_FLAWS": (0, shapes.fork, 0),
    "GAP_SURPRISE": (np.inf, shapes.gap, 0),
    "LIMB": (0, shapes.three_thick_limbs, 0),
    "CLEAR": (0, shapes.bowl, 1),
    "BROKEN": (1, shapes.clusters_on_a_gradient, 5),
    "SLENDER": (np.inf, shapes.two_turns, 0),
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
