"""Trees: their shape, root, lineages and distances, and every kind of input."""

from copy import copy

import dask.array as da
import numpy as np
import pytest
from scipy import sparse
from support import arc, order

from subcurve import SubspaceTree, datasets

DATA = datasets.make_tree(900, n_noise=2)
X, BRANCH, DEPTH = DATA.X, DATA.branch, 4 * DATA.position  # The trunk and each arm have length 2.
CLEAR = np.abs(DEPTH - 2) > 0.4  # of the fork
BATCH = np.arange(len(X)) % 2
SHIFT = np.array([0.8, -0.6, 1, 0])


def true_distance(one, other):
    parted = (BRANCH[one] != BRANCH[other]) & (BRANCH[one] > 0) & (BRANCH[other] > 0)
    return np.where(parted, DEPTH[one] + DEPTH[other] - 4, np.abs(DEPTH[one] - DEPTH[other]))


def miss(position, truth=DEPTH):
    """The typical error in position, apart from where the root tip ends."""
    error = np.ravel(position) - truth
    return np.mean(np.abs(error - np.median(error)))


def lineage_of(model, arm):
    return int(model.predict_proba(X[(arm == BRANCH) & CLEAR]).mean(axis=0).argmax())


@pytest.fixture(scope="module")
def tree():
    return SubspaceTree().fit(X).orient(X, start=DEPTH < 0.2)


@pytest.fixture(scope="module")
def batched():
    return SubspaceTree().fit(X + np.outer(BATCH, SHIFT), batch=BATCH, time=DEPTH)


def test_a_fork_is_found_among_louder_noise(tree):
    assert (tree.shape_, tree.n_tips_, tree.n_dims_) == ("tree", 3, 2)
    assert tree.length_ == pytest.approx(6, rel=0.1)
    assert miss(tree.transform(X)) < 0.12
    assert len(set(zip(tree.predict(X)[CLEAR], BRANCH[CLEAR], strict=True))) == 3
    branches = tree.branches_
    assert (branches.parent.tolist(), branches.lineage.tolist()) == ([-1, 0, 0], [-1, 0, 1])
    assert (branches.end - branches.start).sum() == pytest.approx(tree.length_)
    np.testing.assert_allclose(branches.share, np.bincount(tree.predict(X)) / len(X), atol=0.03)
    assert branches.support.min() > 0.9


def test_the_number_of_tips_is_chosen_or_given():
    star = datasets.make_tree(900, n_arms=3).X
    assert SubspaceTree().fit(star).n_tips_ == 4
    assert [SubspaceTree(n_tips).fit(star).n_tips_ for n_tips in (2, 3)] == [2, 3]
    assert SubspaceTree(3).fit(arc()[0]).n_tips_ == 3


def test_a_curve_gets_no_fork():
    points, t = arc()
    model = SubspaceTree().fit(points)
    assert (model.shape_, model.n_tips_) == ("curve", 2)
    assert order(model.transform(points), t) > 0.99
    np.testing.assert_allclose(model.predict_proba(points), np.ones((300, 1)))


@pytest.mark.parametrize("how", ["start", "by"])
@pytest.mark.parametrize(("branch", "depth", "n_lineages"), [(0, 0, 2), (2, 4, 2), (1, 3, 3)])
def test_root_at_a_tip_or_inside_a_branch(tree, how, branch, depth, n_lineages):
    truth = true_distance(np.argmin(np.abs(DEPTH - depth) + 9 * (branch != BRANCH)), slice(None))
    rough = truth + np.random.default_rng(0).normal(0, 0.3, len(X))
    model = copy(tree).orient(X, **{how: truth < 0.15 if how == "start" else rough})
    assert miss(model.transform(X), truth) < 0.12
    assert np.median(model.transform(X[truth < 0.15])) < 0.4  # A tip reaches to its farthest row.
    assert model.predict_proba(X).shape == (len(X), n_lineages)
    assert (model.n_tips_, model.length_) == pytest.approx((3, tree.length_))
    np.testing.assert_allclose(model.path_distance(X, X[::-1]), tree.path_distance(X, X[::-1]), atol=1e-9)


def test_lineage_probabilities(tree):
    chances = tree.predict_proba(X)
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    for arm in (1, 2):
        chance = chances[:, lineage_of(tree, arm)]
        assert np.quantile(chance[(arm == BRANCH) & CLEAR], 0.02) > 0.95
        np.testing.assert_allclose(chance[(BRANCH == 0) & CLEAR], np.mean(BRANCH[BRANCH > 0] == arm), atol=0.03)


def test_a_lineage_is_a_curve_without_the_other_arm(tree):
    timed = copy(tree).orient(X, by=10 * DEPTH)
    for arm in (1, 2):
        curve, own = timed.lineage(lineage_of(timed, arm)), np.isin(BRANCH, (0, arm)) & CLEAR
        projection = curve.project(X)
        np.testing.assert_allclose(projection.position[own], timed.transform(X)[own, 0], atol=1e-9)
        assert np.abs(curve.predict_time(X[own]) - timed.predict_time(X[own])).mean() < 0.1
        assert projection.outlier[own].mean() < 0.03
        assert projection.outlier[(3 - arm == BRANCH) & (DEPTH > 2.6)].mean() > 0.97
    with pytest.raises(ValueError, match="lineages 0 to 1"):
        tree.lineage(2)


def test_path_distance_runs_through_the_fork(tree):
    other = np.roll(np.arange(len(X)), 1)
    assert np.abs(tree.path_distance(X, X[other]) - true_distance(slice(None), other)).mean() < 0.18
    assert np.isnan(tree.path_distance(X[:1], np.full((1, 4), np.nan))).all()
    with pytest.raises(ValueError, match="in pairs"):
        tree.path_distance(X, X[:5])


def test_path_distance_takes_the_batches_of_both_tables(batched):
    zeros = np.zeros(len(X))
    without_offset = batched.adjusted(X + SHIFT, batch=zeros + 1) + (X - batched.adjusted(X, batch=zeros))
    expected = batched.path_distance(X, without_offset, batch=(zeros, zeros))
    np.testing.assert_allclose(batched.path_distance(X, X + SHIFT, batch=(zeros, zeros + 1)), expected, atol=1e-9)
    assert expected.mean() < batched.path_distance(X, X + SHIFT, batch=(zeros, zeros)).mean() / 3
    with pytest.raises(ValueError, match="fitted with batches"):
        batched.path_distance(X, X)
    with pytest.raises(ValueError, match="as a tuple"):
        batched.path_distance(X, X, batch=BATCH)


def test_ninety_percent_intervals_cover(tree):
    low, high = tree.position_interval(X).T
    truth = tree.transform(datasets.make_tree(900, noise=0, n_noise=2).X)[:, 0]
    assert 0.85 <= np.mean((low <= truth) & (truth <= high)) <= 0.95


def test_clutter_grows_no_branch():
    strays = np.random.default_rng(0).uniform(-2, 2, (150, 2))
    model = SubspaceTree().fit(np.vstack([X[:, :2], strays])).orient(X[:, :2], start=DEPTH < 0.2)
    assert model.n_tips_ == 3
    assert miss(model.transform(X[:, :2])) < 0.12
    assert model.project(X[:, :2]).outlier.mean() < 0.03
    far = model.project(strays).distance > 0.6
    assert model.project(strays).outlier[far].all()


def test_an_arm_without_weight_is_absent():
    assert SubspaceTree().fit(X, sample_weight=BRANCH < 2).n_tips_ == 2


def test_groups_keep_near_copies_from_making_a_tree():
    rng = np.random.default_rng(0)
    donor = np.repeat(np.arange(25), 12)
    copies = rng.normal(size=(25, 3))[donor] + rng.normal(0, 0.03, (300, 3))
    model = SubspaceTree().fit(copies, groups=donor)
    assert (model.curved_, model.n_tips_) == (False, 2)
    assert SubspaceTree().fit(X, groups=np.arange(len(X)) % 10).n_tips_ == 3


@pytest.mark.parametrize("seed", range(6))
def test_a_tree_follows_its_times_whichever_tip_it_was_grown_from(seed):
    assert SubspaceTree(random_state=seed).fit(X, time=DEPTH).n_tips_ == 3


def test_batches_are_aligned(batched):
    assert (batched.n_tips_, batched.batches_) == (3, ["0", "1"])
    assert miss(batched.transform(X + np.outer(BATCH, SHIFT), batch=BATCH)) < 0.12


@pytest.mark.parametrize("branches", [(0, 1, 2), (0, 1)])
def test_a_batch_first_seen_at_transform_gets_its_offset(batched, branches):
    new = datasets.make_tree(300, n_noise=2, random_state=1)
    rows = new.X[np.isin(new.branch, branches)]
    moved, label = rows + np.array([-1.5, 2, 0, 4]), np.full(len(rows), "new")
    expected = batched.transform(rows, batch=np.zeros(len(rows)))
    assert np.abs(batched.transform(moved, batch=label) - expected).mean() < 0.1
    assert batched.batches_ == ["0", "1"]


def test_a_row_with_no_cell_has_no_place(tree):
    rows = np.vstack([X[0], np.full(4, np.nan), [*X[0, :2], np.nan, np.nan]])
    assert tree.predict(rows).tolist() == [tree.predict(X)[0], -1, tree.predict(X)[0]]
    for method in (tree.transform, tree.predict_proba, tree.position_interval):
        assert np.isnan(method(rows)).any(axis=1).tolist() == [False, True, False]


@pytest.mark.parametrize(
    "form", [sparse.csr_array, lambda table: da.from_array(table, (350, 3))], ids=["sparse", "Dask"]
)
@pytest.mark.parametrize("extra", ["nothing", "batches", "errors", "gaps", "all"])
def test_sparse_and_dask_tables_equal_memory(form, extra):
    rng, table, known = np.random.default_rng(0), X * [1, 1, 0.05, 0.05], {}
    if extra in ("batches", "all"):
        table, known = table + np.outer(BATCH, SHIFT), {"batch": BATCH, "covariates": rng.normal(size=len(X))}
    if extra in ("errors", "all"):
        known["errors"] = rng.uniform(0, 0.05, X.shape)
    if extra in ("gaps", "all"):
        table = np.where(rng.random(X.shape) < 0.03, np.nan, table)
    memory, other = SubspaceTree().fit(table, **known), SubspaceTree().fit(form(table), **known)
    assert memory.n_tips_ == 3
    for name in ("transform", "predict_proba", "position_interval", "score_samples", "adjusted"):
        actual, expected = getattr(other, name)(form(table), **known), getattr(memory, name)(table, **known)
        np.testing.assert_allclose(np.asarray(actual), expected, atol=1e-5, err_msg=name)
    for name in ("distance", "membership"):
        actual, expected = other.project(form(table), **known), memory.project(table, **known)
        np.testing.assert_allclose(getattr(actual, name), getattr(expected, name), atol=1e-5, err_msg=name)
