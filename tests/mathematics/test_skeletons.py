"""Projection, distances and routes, against brute force and SciPy's graph algorithms."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist
from support import SKELETONS, quick, random_skeleton, seeds

from subcurve.skeleton.routes import centres_of, longest_path, pieces_of, spanning_edges, tour
from subcurve.skeleton.skeleton import Location, through

each_kind = pytest.mark.parametrize("kind", SKELETONS)


def shortest_ways(points, edges):
    lengths = np.zeros((len(points),) * 2)
    lengths[tuple(edges.T)] = cdist(points, points)[tuple(edges.T)]
    return csgraph.shortest_path(lengths, directed=False)


def all_pairs(skeleton, where):
    return skeleton.path_distance(Location(where.edge[:, None], where.share[:, None]), where)


@each_kind
@quick(10)
@given(seeds, st.integers(2, 7))
def test_projection_matches_brute_force(kind, seed, n_dims):
    rng = np.random.default_rng(seed)
    skeleton, points = random_skeleton(kind, 9, n_dims, rng), rng.normal(size=(300, n_dims)) * 2
    metric = np.eye(n_dims) + 0.2 * rng.normal(size=(n_dims, n_dims))
    dense = np.linspace(*skeleton.vertices[skeleton.graph.edges.T], 400).reshape(-1, n_dims)
    nearest = cdist(points @ metric.T, dense @ metric.T, "sqeuclidean").min(axis=1)
    where, distance = skeleton.locate(points, metric)
    assert (distance <= nearest + 1e-12).all()
    np.testing.assert_allclose(distance, nearest, atol=1e-3)
    within = skeleton.point(Location(where.edge, np.clip(where.share, 0, 1)))
    np.testing.assert_allclose(np.square((points - within) @ metric.T).sum(axis=1), distance, atol=1e-9)
    passed = skeleton.graph.edges[where.edge, np.int64(where.share > 1)][np.abs(where.share - 0.5) > 0.5]
    assert (skeleton.graph.degree[passed] == 1).all()
    if kind != "tree":
        np.testing.assert_allclose(skeleton.at(skeleton.position(where)), skeleton.point(where), atol=1e-9)


@each_kind
@pytest.mark.parametrize("n_dims", [3, 4, 9])
def test_projection_of_a_row_does_not_depend_on_the_others(kind, n_dims):
    rng = np.random.default_rng(0)
    skeleton, points = random_skeleton(kind, 9, n_dims, rng), rng.normal(size=(1000, n_dims))
    apart = np.hstack([skeleton.project(part) for part in np.array_split(points, 7)])
    np.testing.assert_allclose(skeleton.project(points), apart, atol=1e-9)


@each_kind
@quick(15)
@given(seeds)
def test_positions_and_path_distances_are_shortest_paths(kind, seed):
    rng = np.random.default_rng(seed)
    skeleton = random_skeleton(kind, 20, 3, rng)
    tails, heads = skeleton.graph.edges.T
    where, added = Location(np.arange(len(tails)), rng.random(len(tails))), 20 + np.arange(len(tails))
    ways = shortest_ways(
        np.vstack([skeleton.vertices, skeleton.point(where)]), np.r_[np.c_[tails, added], np.c_[added, heads]]
    )
    np.testing.assert_allclose(all_pairs(skeleton, where), ways[20:, 20:], atol=1e-9)
    if kind != "cycle":
        np.testing.assert_allclose(skeleton.position(where), ways[0, 20:])


@quick(30)
@given(seeds, st.sampled_from([0, 0.3, 1]))
def test_a_new_root_changes_positions_and_nothing_else(seed, share):
    rng = np.random.default_rng(seed)
    old, edge = random_skeleton("tree", 20, 3, rng), int(rng.integers(19))
    new, before = old.rooted_at(edge, share), Location(np.arange(19), rng.uniform(0.1, 0.9, 19))
    after, distance = new.locate(old.point(before))
    assert distance.max() < 1e-20
    assert (new.length, new.graph.n_tips) == pytest.approx((old.length, old.graph.n_tips))
    assert len(new.graph.lineages) == new.graph.n_tips - (new.graph.degree[0] == 1)
    np.testing.assert_allclose(all_pairs(new, after), all_pairs(old, before), atol=1e-9)
    np.testing.assert_allclose(new.position(after), old.path_distance(Location(edge, share), before), atol=1e-9)


@quick(15)
@given(seeds)
def test_a_lineage_is_the_way_from_the_root_to_a_tip(seed):
    skeleton = random_skeleton("tree", 20, 3, np.random.default_rng(seed))
    tips = 1 + np.flatnonzero(skeleton.graph.degree[1:] == 1)
    paths = [skeleton.keeping(branches) for branches in skeleton.graph.lineages]
    np.testing.assert_array_equal([path.vertices[-1] for path in paths], skeleton.vertices[tips])
    ways = shortest_ways(skeleton.vertices, skeleton.graph.edges)
    np.testing.assert_allclose([path.length for path in paths], ways[0, tips])


@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_tour_of_a_few_points_is_the_shortest(seed, closed):
    points = np.random.default_rng(seed).random((7, 2))
    shortest = min(through(points[list(route)], closed).length for route in permutations(range(7)))
    rng = np.random.default_rng(0)
    assert tour(centres_of(points, np.ones(7), 7, rng)[0], closed, rng).length == pytest.approx(shortest)


@quick(30)
@given(seeds, st.integers(20, 200), st.integers(4, 20))
def test_pieces_share_out_the_rows_and_form_a_tree(seed, n_points, count):
    rng = np.random.default_rng(seed)
    points, weights = rng.normal(size=(n_points, 3)), rng.uniform(0.5, 2, n_points)
    means, held, edges = pieces_of(points, weights, count)
    np.testing.assert_allclose(held @ means, weights @ points, atol=1e-9)
    assert held.sum() == pytest.approx(weights.sum())
    assert held[2:].min(initial=np.inf) >= weights.sum() / count * (1 - 1e-9)
    assert edges[:, 1].tolist() == list(range(1, len(means)))
    assert (edges[:, 0] < edges[:, 1]).all()


@quick(30)
@given(seeds, st.integers(2, 60), st.integers(1, 4))
def test_spanning_edges_and_their_longest_path_match_scipy(seed, n_points, n_dims):
    points = np.random.default_rng(seed).normal(size=(n_points, n_dims))
    edges, expected = spanning_edges(points), csgraph.minimum_spanning_tree(cdist(points, points))
    assert set(map(frozenset, edges)) == set(map(frozenset, np.transpose(expected.nonzero())))
    ways, (path, joins) = shortest_ways(points, edges), longest_path(points, edges)
    assert through(points[path]).length == pytest.approx(ways.max())
    assert ways[path[0], path[-1]] == pytest.approx(ways.max())
    np.testing.assert_array_equal(joins, ways[:, path].argmin(axis=1))
