"""Tangent, curvature, width and offset, against circles, helices and a sine wave."""

import numpy as np
import pytest
from support import rotation

from subcurve import PrincipalCurve, SubspaceCurve


def ring(n, sd, seed=0, turn=2 * np.pi):
    rng = np.random.default_rng(seed)
    angle = rng.uniform(0, turn, n)
    spread = sd(angle)[:, None] if callable(sd) else sd
    return 10 * np.c_[np.cos(angle), np.sin(angle)] + spread * rng.normal(size=(n, 2)), angle


def inner(model):
    return np.linspace(0.15, 0.85, 100) * model.length_


@pytest.fixture(scope="module")
def circle():
    table, angle = ring(2_000, 0.3)
    return PrincipalCurve().fit(table).orient(table, by=angle), table


def test_a_circle_has_its_tangent_curvature_and_width_all_round(circle):
    model = circle[0]
    position = np.linspace(-1, 1, 301) * model.length_
    x, y = model.inverse_transform(position).T
    np.testing.assert_allclose(model.tangent(position), np.c_[-y, x] / np.hypot(x, y)[:, None], atol=0.02)
    np.testing.assert_allclose(model.curvature(position), 0.1, rtol=0.06)
    np.testing.assert_allclose(model.width(position), 0.3, rtol=0.08)


def test_offset_is_positive_to_the_left(circle):
    model, table = circle
    offset = model.project(table).offset
    np.testing.assert_allclose(offset, 10 - np.hypot(*table.T), atol=0.15)
    np.testing.assert_allclose(model.reverse().project(table).offset, -offset, atol=0.01)
    model.reverse()


def test_a_helix_behind_louder_columns():
    rng = np.random.default_rng(0)
    angle = rng.uniform(0, 4 * np.pi, 2_000)
    helix = np.c_[10 * np.cos(angle), 10 * np.sin(angle), 5 * angle] + rng.normal(0, 0.3, (2_000, 3))
    table = np.c_[helix, rng.normal(0, 30, 2_000)] @ rotation(4)
    model = SubspaceCurve().fit(table).orient(table, by=angle)
    at = (model.inverse_transform(inner(model)) @ rotation(4).T)[:, 2] / 5
    expected = np.c_[-10 * np.sin(at), 10 * np.cos(at), 5 + 0 * at, 0 * at] / np.sqrt(125)
    np.testing.assert_allclose(model.tangent(inner(model)) @ rotation(4).T, expected, atol=0.06)
    np.testing.assert_allclose(model.curvature(inner(model)), 10 / 125, rtol=0.1)
    np.testing.assert_allclose(model.width(inner(model)), 0.3, rtol=0.1)
    with pytest.raises(ValueError, match="no left or right"):
        _ = model.project(table).offset


def test_curvature_follows_a_bend_that_changes():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 4 * np.pi, 3_000)
    model = PrincipalCurve().fit(np.c_[x, np.sin(x)] + rng.normal(0, 0.05, (3_000, 2)))
    x = model.inverse_transform(inner(model))[:, 0]
    np.testing.assert_allclose(model.curvature(inner(model)), np.abs(np.sin(x)) / (1 + np.cos(x) ** 2) ** 1.5, atol=0.2)
    past = [-1, model.length_ + 1]
    assert not model.curvature(past).any()
    np.testing.assert_allclose(model.tangent(past), model.tangent([0, model.length_]))


def test_width_follows_the_noise_and_ignores_clutter():
    table = ring(3_000, lambda angle: 0.2 + 0.2 * angle, turn=np.pi)[0]
    strays = np.random.default_rng(1).uniform([-14, -4], [14, 14], (500, 2))
    model = PrincipalCurve().fit(np.vstack([table, strays]))
    angle = np.linspace(0.15, 0.85, 100) * np.pi
    position = model.transform(10 * np.c_[np.cos(angle), np.sin(angle)])
    np.testing.assert_allclose(model.width(position), 0.2 + 0.2 * angle, rtol=0.2)


def test_scaled_columns_are_reported_in_their_own_units():
    table = ring(2_000, 0.3)[0] * [3, 1]
    model = SubspaceCurve(standardize=True).fit(table)
    position = model.transform([[0, 10], [30, 0]])
    np.testing.assert_allclose(model.curvature(position), [10 / 30**2, 30 / 10**2], rtol=0.15)
    np.testing.assert_allclose(model.width(position), [0.3, 0.9], rtol=0.15)
    np.testing.assert_allclose(np.abs(model.project([[0, 11], [32, 0]]).offset), [1, 2], rtol=0.15)


def test_a_line_has_a_width_and_two_sides():
    rng = np.random.default_rng(0)
    along, across = rng.uniform(0, 20, 1_000), rng.normal(0, 0.5, 1_000)
    table = np.c_[along, across] @ [[0.6, 0.8], [-0.8, 0.6]]
    model = SubspaceCurve(n_dims=1).fit(table).orient(table, by=along)
    np.testing.assert_allclose(model.curvature(inner(model)), 0, atol=1e-9)
    np.testing.assert_allclose(model.width(inner(model)), 0.5, rtol=0.1)
    np.testing.assert_allclose(model.project(table).offset, across, atol=0.1)
