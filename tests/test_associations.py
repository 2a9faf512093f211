"""Tests of which columns change: their error rates by simulation, and their arithmetic against textbook tests."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.decomposition import PCA
from support import arc

from subcurve import PrincipalCurve, SubspaceCurve, SubspaceTree, datasets
from subcurve.blocks.rows import Rows
from subcurve.diagnostics import associations, differences
from subcurve.diagnostics.places import place_rows
from subcurve.diagnostics.significance import Hypothesis, judge
from subcurve.diagnostics.sums import Columns


def noise(*shape, seed=1):
    return np.random.default_rng(seed).normal(size=shape)


def counts(time, n_changing, n_flat, rng):
    peaks = np.exp(-(((time[:, None] - rng.random(n_changing)) / 0.25) ** 2))
    mean = np.c_[0.5 + 4 * peaks, np.tile(rng.lognormal(0, 1, n_flat), (len(time), 1))]
    return np.log1p(rng.poisson(mean * rng.gamma(4, 1 / 4, mean.shape)))


def alarms(table, level=0.05):
    return np.mean(table["p_value"] < level)


@pytest.fixture(scope="module")
def bend():
    table, angle = arc(600)
    return PrincipalCurve(df=6, closed=False).fit(table).orient(table, by=angle), table, angle[:, None]


@pytest.fixture(scope="module")
def fork():
    data = datasets.make_tree(900, n_noise=2)
    tree = SubspaceTree().fit(data.X).orient(data.X, by=data.position)
    ends = [tree.predict_proba(data.X[(data.branch == arm) & (data.position > 0.8)]).mean(0).argmax() for arm in (1, 2)]
    return tree, data, ends


def test_one_regressor_over_equal_groups_is_a_t_test_of_their_means():
    groups, values = np.repeat(np.arange(8), 5), noise(40, 6) + np.repeat(noise(8, 6, seed=2), 5, axis=0)
    hypothesis = Hypothesis(sparse.csr_array(np.ones((40, 1))), (groups < 4)[:, None] * 1.0, groups, are_groups=True)
    means = values.reshape(8, 5, 6).mean(axis=1)
    outcome = judge(hypothesis, Columns(Rows(values), np.arange(40), np.arange(6)))
    np.testing.assert_allclose(outcome.p_value, stats.ttest_ind(means[:4], means[4:]).pvalue)
    np.testing.assert_allclose(outcome.slopes[0], means[:4].mean(axis=0) - means[4:].mean(axis=0))


def test_outside_noise_gets_uniform_p_values(bend):
    model, table, _ = bend
    found = associations(model, table, noise(600, 3_000), independent=True)
    assert stats.kstest(found["p_value"], "uniform").statistic < 0.03
    np.testing.assert_allclose(found["q_value"], stats.false_discovery_control(found["p_value"]))


def test_genes_seen_in_a_few_rows_give_no_tiny_p_values(bend):
    model, table, _ = bend
    genes = sparse.csr_array(np.random.default_rng(0).poisson(3 / 600, (600, 5_000)))
    assert associations(model, table, genes)["p_value"].min() > 1e-3


@pytest.mark.parametrize(("n_changing", "n_flat", "n_components"), [(15, 45, 0), (15, 45, 10), (50, 450, 20)])
def test_columns_behind_the_fit_keep_their_error_rate(n_changing, n_flat, n_components):
    found, plain = [], []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        genes = counts(rng.random(300), n_changing, n_flat, rng)
        table = PCA(n_components, random_state=0).fit_transform(genes) if n_components else genes
        model = SubspaceCurve().fit(table)
        found.append(associations(model, table, genes if n_components else None))
        plain.append(associations(model, table, genes, independent=True)[n_changing:])
    assert np.mean([part["q_value"][:n_changing] < 0.05 for part in found]) > 0.9
    assert alarms(pd.concat(part[n_changing:] for part in found)) < min(0.08, 0.75 * alarms(pd.concat(plain)))


@pytest.mark.parametrize("scale", [np.ones(40), np.array([8.0, 3, 1, 1])])
def test_an_order_made_of_noise_finds_nothing(scale):
    tables = [noise(200, len(scale), seed=seed) * scale for seed in range(6)]
    assert alarms(pd.concat(associations(SubspaceCurve().fit(table), table) for table in tables), 0.01) < 0.05


def test_both_columns_of_a_hidden_loop_are_found():
    table = datasets.make_curve("ellipse", 400, n_noise=3).X
    assert (associations(SubspaceCurve().fit(table), table)["q_value"] < 1e-3).tolist() == [True] * 2 + [False] * 3


def test_peak_amplitude_and_a_constant(bend):
    model, table, angle = bend
    found = associations(model, table, np.c_[3 * np.exp(-((angle - 2) ** 2)), 0 * angle + 0.1], df=12)
    assert found["peak"].iloc[0] == pytest.approx(model.transform([[np.cos(2), np.sin(2)]])[0, 0], abs=0.08)
    assert found["amplitude"].iloc[0] == pytest.approx(3 * (1 - np.exp(-4)), abs=0.15)
    assert found["peak_time"].iloc[0] == pytest.approx(2, abs=0.1)
    assert found.iloc[1].fillna(-1).tolist() == [1, 1, 0, -1, 0, -1]


def test_peak_hours_with_donors():
    rng = np.random.default_rng(0)
    hour, donor, peaks = rng.uniform(0, 24, 240), np.arange(240) % 8, np.array([0.0, 4, 9, 13, 17, 21])
    table = np.cos((hour[:, None] - peaks) * np.pi / 12) + 0.15 * noise(240, 6) + 2 * noise(8, 6, seed=3)[donor]
    model = SubspaceCurve().fit(table, batch=donor, time=hour, period=24)
    found = associations(model, table, batch=donor, groups=donor)
    assert np.abs((found["peak_time"] - peaks + 12) % 24 - 12).max() < 0.8
    np.testing.assert_allclose(found["amplitude"], 2, rtol=0.15)
    assert found["q_value"].max() < 1e-4


def test_a_trend_must_be_one_that_donors_share(bend):
    model, table, angle = bend
    donor = np.arange(600) % 10
    own = noise(10, 1_000, seed=2)[donor] * np.cos(angle) + noise(600, 1_000)
    assert alarms(associations(model, table, own)) > 0.4
    assert 0.02 < alarms(associations(model, table, own, groups=donor)) < 0.08
    assert alarms(associations(model, table, own + 2 * np.cos(angle), groups=donor)) > 0.95


def test_offsets_are_no_trend(bend):
    model, table, angle = bend
    batch, depth = (angle + noise(600, 1, seed=2) > 1.5)[:, 0], angle + noise(600, 1, seed=3)
    values = noise(600, 300) + batch[:, None] + depth
    assert alarms(associations(model, table, values)) == 1
    assert alarms(associations(model, table, values, batch=batch, covariates=depth)) < 0.1


def test_missing_cells_are_left_out(bend):
    model, table, angle = bend
    values = np.c_[np.sin(angle) + noise(600, 1), noise(600, 200, seed=2) + 50, np.full(600, np.nan)]
    values[(angle > 2) & (noise(600, 202, seed=3) > 0)] = np.nan
    found = associations(model, table, values)
    assert found["p_value"].iloc[0] < 1e-4
    assert alarms(found[1:-1]) < 0.1
    assert np.isnan(found["q_value"].iloc[-1])
    early = associations(model, table, np.where(angle < 2, angle, np.nan)).iloc[0]
    assert (early["peak_time"], early["amplitude"]) == pytest.approx((2, 2), abs=0.2)


@pytest.mark.parametrize("container", [sparse.csc_matrix, lambda table: da.from_array(table, (170, 2))])
def test_neither_the_container_nor_the_order_of_rows_matters(bend, container):
    model, table, angle = bend
    values, label = np.c_[angle > 2, noise(600, 2).clip(0)], np.arange(600) % 3
    values[::7, 1] = np.nan
    back = container(table[::-1]), container(values[::-1])
    pd.testing.assert_frame_equal(associations(model, *back), associations(model, table, values))
    pd.testing.assert_frame_equal(differences(model, *back, label[::-1]), differences(model, table, values, label))


def test_differences_between_conditions(bend):
    model, table, angle = bend
    rng = np.random.default_rng(5)
    label = np.where(rng.random(600) < 0.3, "treated", "control")
    shared = np.log1p(rng.poisson(5 * np.exp(-(((angle - rng.uniform(0, 3, 1_000)) / 0.7) ** 2))))
    assert 0.02 < alarms(differences(model, table, shared, label)) < 0.08
    bump = 2 * np.exp(-((angle - 1.5) ** 2)) * (label == "treated")[:, None] + np.cos(angle) + 0.3 * noise(600, 1)
    found = differences(model, table, bump, label).iloc[0]
    assert (found["highest"], found["p_value"] < 1e-10) == ("treated", True)
    assert (found["peak"], found["amplitude"]) == pytest.approx((1.55, 2), abs=0.25)


def test_donors_are_the_unit_of_a_difference(bend):
    model, table, angle = bend
    donor = np.arange(600) % 8
    values, treated = noise(600, 1_000) + 0.5 * noise(8, 1_000, seed=2)[donor], donor < 4
    assert alarms(differences(model, table, values, treated)) > 0.4
    assert 0.02 < alarms(differences(model, table, values, treated, groups=donor)) < 0.08
    assert alarms(differences(model, table, values + angle * treated[:, None], treated, groups=donor)) > 0.9


def test_lineages_differ_only_in_what_tells_them_apart(fork):
    tree, data, ends = fork
    late = (data.position - 0.5).clip(0) * (data.branch == 2)
    shared = np.cos(3 * data.position[:, None] + noise(500, seed=2)) + noise(900, 500)
    found = differences(tree, data.X, np.c_[4 * late + 0.3 * noise(900), shared])
    assert (found["highest"].iloc[0], found["q_value"].iloc[0] < 1e-10) == (ends[1], True)
    assert found["amplitude"].iloc[0] == pytest.approx(2, rel=0.2)
    assert alarms(found[1:]) < 0.08


def test_a_tree_says_on_which_branch_a_peak_lies_and_a_lineage_ignores_the_others(fork):
    tree, data, ends = fork
    values = (data.position - 0.6).clip(0) * (data.branch == 2) + 0.05 * noise(900)
    found = associations(tree, data.X, values).iloc[0]
    assert tree.branches_["lineage"][found["peak_branch"]] == ends[1]
    other, own = (associations(tree.lineage(end), data.X, values).iloc[0] for end in ends)
    assert other["p_value"] > 0.01 > 1e-10 > own["p_value"]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda model, X: associations(model, X, independent=True), "not independent"),
        (lambda model, X: associations(model, X, groups=np.zeros(600)), "only one group"),
        (lambda model, X: differences(model, X), "nothing to compare"),
        (lambda model, X: differences(model, X, by=np.zeros(600)), "2 to 30 labels"),
        (lambda model, X: differences(model, X, by=X[:, 0] > 0, groups=X[:, 0] > 0), "needs 2 groups"),
        (lambda model, X: differences(model, X, by=X[:, 0] > 0, lineages=[0, 1]), "not both"),
    ],
)
def test_bad_arguments_are_named(bend, call, words):
    with pytest.raises(ValueError, match=words):
        call(*bend[:2])


def test_unknown_lineages_are_named(fork):
    with pytest.raises(ValueError, match="2 or more of '0', '1'"):
        differences(fork[0], fork[1].X, lineages=[0, 2])


def test_rows_at_one_place_are_ordered_by_their_distance():
    data = datasets.make_tree(400)
    table = np.vstack([data.X, data.X[:50], 3 * data.X[:100]])
    places = place_rows(SubspaceTree().fit(data.X), table)
    expected = np.lexsort((places.distance[places.used], places.where.share, places.where.edge))
    np.testing.assert_array_equal(places.order, expected)
