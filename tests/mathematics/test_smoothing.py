"""The smoother, against SciPy's spline, a dense solve and theory."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import make_smoothing_spline
from scipy.optimize import brentq
from support import SKELETONS, quick, random_skeleton, seeds

from subcurve.skeleton.graph import chain
from subcurve.skeleton.skeleton import Location
from subcurve.skeleton.smoothing import Sums, blur, on_chain, share_rows, smooth, smoother_matrix, vertex_shares

each_kind = pytest.mark.parametrize("kind", SKELETONS)


def random_rows(graph, n_rows, rng):
    """Places, the matrix that interpolates at them, weights and values."""
    where = Location(rng.integers(len(graph.edges), size=n_rows), rng.random(n_rows))
    tails, heads = np.eye(graph.n_vertices)[graph.edges[where.edge].T]
    design = tails + where.share[:, None] * (heads - tails)
    return where, design, rng.exponential(size=n_rows), rng.normal(size=(n_rows, 2))


def roughness(graph):
    joined = np.zeros((graph.n_vertices,) * 2)
    joined[tuple(graph.edges.T)] = 1
    joined += joined.T
    degree = joined.sum(axis=1)
    bends = 2 * (joined / degree[:, None] - np.eye(len(joined)))[degree > 1]
    return bends.T @ bends


@pytest.mark.parametrize("df", [4, 9])
def test_smoother_matches_scipy_spline_of_the_same_trace(df):
    rng = np.random.default_rng(0)
    x = np.r_[0, np.sort(rng.random(58)), 1]
    y, w = np.sin(6 * x) + rng.normal(0, 0.2, 60), rng.uniform(0.5, 2, 60)

    def trace(log_penalty):
        return sum(make_smoothing_spline(x, unit, w, np.exp(log_penalty))(x) @ unit for unit in np.eye(60))

    expected = make_smoothing_spline(x, y, w, np.exp(brentq(lambda level: trace(level) - df, -15, 2, xtol=1e-4)))
    graph = chain(256, False)
    ours = smooth(graph, share_rows(graph, on_chain(graph, x), w, y[:, None]), df)
    np.testing.assert_allclose(ours[:, 0], expected(np.linspace(0, 1, 256)), atol=3e-3)


@each_kind
@quick(15)
@given(seeds, st.floats(3, 15))
def test_coupled_smoother_matches_a_dense_solve_of_the_same_trace(kind, seed, spare_df):
    rng = np.random.default_rng(seed)
    graph = random_skeleton(kind, 40, 1, rng).graph
    _, design, weights, values = random_rows(graph, 300, rng)
    normal, totals, df = (design.T * weights) @ design, (design.T * weights) @ values, graph.n_tips + spare_df

    def solved(level, sides):
        return np.linalg.solve(normal + np.exp(level) * roughness(graph), sides)

    level = brentq(lambda level: np.trace(solved(level, normal)) - df, -10, 20)
    ours = smooth(graph, Sums(normal.diagonal().copy(), normal[tuple(graph.edges.T)], totals), df)
    np.testing.assert_allclose(ours, solved(level, totals), atol=1e-4)


@each_kind
@quick(15)
@given(seeds, st.floats(3, 20))
def test_df_is_the_trace_where_some_vertices_are_empty(kind, seed, spare_df):
    rng = np.random.default_rng(seed)
    graph, weight = random_skeleton(kind, 48, 1, rng).graph, rng.exponential(size=48)
    weight[np.flatnonzero(graph.degree == 2)[10:15]] = 0
    df = graph.n_tips + spare_df
    assert smoother_matrix(graph, weight, df).diagonal() @ weight == pytest.approx(df, rel=1e-4)


def test_closed_smoother_damps_each_wave_as_theory_says():
    turns = np.arange(64) / 64
    bends = (2 - 2 * np.cos(2 * np.pi * turns)) ** 2
    penalty = brentq(lambda value: np.sum(1 / (1 + value * bends)) - 7, 1e-3, 1e6)
    wave = np.cos(2 * np.pi * 3 * turns)[:, None]
    ours = smooth(chain(64, True), Sums(np.ones(64), np.zeros(64), wave), 7)
    np.testing.assert_allclose(ours, wave / (1 + penalty * bends[3]), atol=1e-4)


def test_two_df_is_the_least_squares_line():
    graph = chain(20, False)
    where, design, weights, values = random_rows(graph, 50, np.random.default_rng(0))
    normal, line = (design.T * weights) @ design, np.polyfit(sum(where), values[:, 0], 1, w=np.sqrt(weights))
    ours = smooth(graph, Sums(normal.diagonal(), normal.diagonal(1), (design.T * weights) @ values), 2)
    np.testing.assert_allclose(ours[:, 0], np.polyval(line, np.arange(20)))


@each_kind
def test_rows_are_shared_between_the_ends_of_their_edges(kind):
    rng = np.random.default_rng(0)
    graph = random_skeleton(kind, 20, 1, rng).graph
    where, design, weights, values = random_rows(graph, 100, rng)
    sums = share_rows(graph, where, weights, values)
    np.testing.assert_allclose(vertex_shares(graph, where).toarray(), design)
    np.testing.assert_allclose(sums.weight, weights @ design)
    np.testing.assert_allclose(sums.totals, (design.T * weights) @ values)
    np.testing.assert_allclose(smoother_matrix(graph, sums.weight, 9) @ sums.totals, smooth(graph, sums, 9), atol=1e-9)


def test_blur_keeps_the_sum_and_has_the_width_asked_for():
    rng = np.random.default_rng(0)
    values = rng.random(29)
    assert blur(random_skeleton("tree", 30, 1, rng).graph, values, 1.7).sum() == pytest.approx(values.sum())
    assert blur(chain(62, False), np.eye(61)[30], 2.3) @ np.arange(-30, 31) ** 2 == pytest.approx(2.3**2)
