"""Which limbs a tree gets, where they join, and when a table is called a tree."""

import numpy as np
import pytest
import shapes
from scipy.sparse.csgraph import shortest_path
from support import order

from subcurve import SubspaceCurve, SubspaceTree, datasets, diagnostics


def arbor(seed, n_tips, n_rows=600, noise=0.05):
    """Limbs that wander in three dimensions. Gives the rows and the distances between them along the limbs."""
    rng = np.random.default_rng(seed)
    points, parents, ends = [np.zeros(3)], [], [(0, np.ones(3))]
    for fork in range(n_tips - 1):
        start = ends.pop(rng.integers(len(ends)))
        for node, heading in [start] * (2 if fork else 1):
            for step in range(rng.integers(10, 30)):
                heading = heading / np.linalg.norm(heading) + (0.12 if step else 0.9) * rng.normal(size=3)
                points.append(points[node] + heading / np.linalg.norm(heading))
                parents.append(node)
                node = len(parents)
            ends.append((node, heading))
    points, parents, links = np.array(points), np.array(parents), np.zeros((len(points),) * 2)
    links[np.arange(1, len(points)), parents] = 1
    nodes, back = rng.integers(1, len(points), n_rows), rng.random((n_rows, 1))
    X = points[nodes] + back * (points[parents[nodes - 1]] - points[nodes]) + rng.normal(0, noise, (n_rows, 3))
    return X, shortest_path(links, directed=False)[np.ix_(nodes, nodes)]


@pytest.mark.parametrize("seed", [16, 17])
def test_limbs_are_added_though_the_missing_ones_make_each_step_look_flawed(seed):
    assert SubspaceTree().fit(arbor(seed, 9)[0]).n_tips_ == 9


@pytest.mark.parametrize("seed", [6, 10, 53])
def test_limbs_that_pass_close_by_are_not_joined(seed):
    X, apart = arbor(seed, 9)
    model, rows = SubspaceTree().fit(X), np.arange(len(X))
    assert model.n_tips_ == 9
    assert order(model.path_distance(X, X[::-1]), apart[rows, rows[::-1]]) > 0.99


@pytest.mark.parametrize("seed", [4, 6, 9])
def test_a_star_is_no_curve_that_runs_out_along_its_arms_and_back(seed):
    assert SubspaceTree().fit(datasets.make_tree(1000, n_arms=3, random_state=seed).X).n_tips_ == 4


def test_a_thick_tree_does_not_lose_a_limb_to_its_shadow_in_three_directions():
    rng = np.random.default_rng(5)
    limb, along = rng.integers(4, size=600), rng.random((600, 1))
    X = np.eye(10)[limb] * along * np.linspace(14, 7, 4)[limb, None] + np.eye(10)[limb + 5] * 14 * along * (1 - along)
    assert SubspaceTree().fit(X + rng.normal(size=(600, 10))).n_tips_ == 4


@pytest.mark.parametrize("seed", range(2))
def test_a_curve_that_is_fitted_to_a_thick_tree_says_that_it_is_one(seed):
    model = SubspaceCurve().fit(shapes.thick_fork(np.random.default_rng(seed))[0])
    assert (model.shape_, model.curved_) == ("tree", True)
    assert "SubspaceTree (--tree) gives the branches" in diagnostics.describe_fit(model)


def test_a_loop_that_is_forced_on_a_thick_tree_is_not_its_shape():
    assert SubspaceCurve(closed=True).fit(shapes.thick_fork(np.random.default_rng(0))[0]).shape_ == "tree"


def test_a_thin_curve_may_be_the_trunk_of_a_thick_tree():
    model = SubspaceCurve().fit(shapes.arc_with_a_quiet_limb(np.random.default_rng(0)))
    assert (model.shape_, model.n_dims_) == ("tree", 3)


@pytest.mark.parametrize("estimator", [SubspaceCurve, SubspaceTree])
def test_limbs_that_are_drawn_through_a_sheet_do_not_make_it_a_tree(estimator):
    assert estimator().fit(np.random.default_rng(1).dirichlet([1, 1, 1], 600)).shape_ == "cloud"
    assert all(shapes.bowl(estimator, np.random.default_rng(seed)) for seed in (4, 6))


def test_branches_are_in_doubt_where_the_shape_is_a_curve(monkeypatch):
    model = SubspaceTree().fit(datasets.make_tree(300).X)
    assert "its branches are in doubt" not in diagnostics.describe_fit(model)
    monkeypatch.setattr(SubspaceTree, "shape_", "curve")
    assert "its branches are in doubt" in diagnostics.describe_fit(model)


def test_the_root_stays_among_given_rows_that_are_most_of_the_table():
    """As stem cells are, with a few cells of each fate on either side."""
    rng = np.random.default_rng(0)
    t = np.r_[rng.uniform(-0.2, 0.2, 480), rng.uniform(-1, 1, 120)]
    X = np.c_[np.sin(t), np.cos(t)] + rng.normal(0, 0.01, (600, 2))
    assert order(SubspaceTree().fit(X).orient(X, start=np.abs(t) < 0.2).transform(X), np.abs(t)) > 0.9
