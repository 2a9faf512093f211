"""Trends, shares of variance, the bootstrap and the comparison, against simulation and scikit-learn."""

import inspect
import os
import warnings

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from joblib import parallel_config
from scipy import sparse
from scipy.stats import multivariate_normal
from sklearn import config_context
from sklearn.decomposition import PCA, FactorAnalysis
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from support import CURVES, arc

import subcurve
from subcurve import PrincipalCurve, SubspaceCurve, SubspaceTree, datasets
from subcurve.diagnostics import bootstrap, compare, comparison, describe_fit, explained_variance, rivals, trends

CONTAINERS = {
    "pandas": pd.DataFrame,
    "polars": lambda table: pl.DataFrame(table, orient="row"),
    "sparse": sparse.csc_matrix,
    "dask": lambda table: da.from_array(table, (70, 1)),
}
containers = pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
pytestmark = pytest.mark.filterwarnings("ignore:X has feature names")


@pytest.fixture(scope="module")
def loop():
    data = datasets.make_curve("ellipse", 2_000, noise=0.05, n_noise=2)
    return SubspaceCurve().fit(data.X), data


@pytest.fixture(scope="module")
def bend():
    table, angle = arc(200)
    return PrincipalCurve(df=6, closed=False).fit(table), table, angle


def noise(n_rows, n_columns, seed=1):
    return np.random.default_rng(seed).normal(size=(n_rows, n_columns))


def test_explained_variance_is_near_the_known_share(loop):
    model, data = loop
    shares = np.array([0, 0.2, 0.5, 0.9])
    wave = np.sqrt(2) * np.sin(2 * np.pi * data.position)[:, None]
    values = np.sqrt(shares) * wave + np.sqrt(1 - shares) * noise(2_000, 4)
    np.testing.assert_allclose(explained_variance(model, data.X, values), shares, atol=0.04)
    np.testing.assert_allclose(explained_variance(model, data.X), [1, 1, 0, 0], atol=0.015)


def test_chance_explains_nothing_even_in_few_rows(bend):
    model, table, _ = bend
    shares = explained_variance(model, table[:60], noise(60, 500))
    assert shares.median() < 0.02  # Unadjusted, 12 degrees of freedom would explain a fifth.


def test_shares_ignore_units_and_a_constant_gets_zero(bend):
    model, table, angle = bend
    shares = explained_variance(model, table, np.c_[angle, 1e9 + angle, -1e-9 * angle, np.full(200, 0.1)])
    np.testing.assert_allclose(shares, [shares.iloc[0]] * 3 + [0], atol=1e-6)


def test_trends_recover_a_known_function(bend):
    model, table, _ = bend
    found = trends(model, table, pd.Series(50 + np.sin(2 * model.transform(table)[:, 0]), name="wave"))
    np.testing.assert_allclose(found["wave"].iloc[5:-5], 50 + np.sin(2 * found.index[5:-5]), atol=0.03)


def test_trends_on_a_loop_are_periodic(loop):
    model, data = loop
    turn = 2 * np.pi / model.length_
    found = trends(model, data.X, np.sin(turn * model.transform(data.X) + 1) + 0.2 * noise(2_000, 1))["x0"]
    assert (found.index[0], found.index[-1], found.iloc[0]) == (0, model.length_, found.iloc[-1])
    np.testing.assert_allclose(found, np.sin(turn * found.index + 1), atol=0.06)


def test_the_total_share_weighs_columns_as_the_fit_does():
    table = np.c_[arc(1_000, 0.02)[0], 0.8 * noise(1_000, 1)]
    by_variance, evenly = table[:, :2].var(axis=0).sum() / table.var(axis=0).sum(), 2 / 3
    for standardize, share in ((False, by_variance), (True, evenly)):
        model = SubspaceCurve(standardize=standardize).fit(table)
        assert explained_variance(model, table).attrs["total"] == pytest.approx(share, abs=0.02)


def test_trends_leave_out_offsets_and_missing_cells(bend):
    model, table, angle = bend
    batch, depth = angle + noise(200, 1)[:, 0] > 1.5, noise(200, 1, 2)[:, 0] + angle
    wave = np.sin(2 * model.transform(table)[:, 0])
    values = np.tile(wave + 5 * (batch - batch.mean()) + depth - depth.mean(), (2, 1)).T
    values[::9, 1], known = np.nan, {"batch": batch, "covariates": depth}
    found = trends(model, table, values, **known).iloc[5:-5]
    np.testing.assert_allclose(found, np.tile(np.sin(2 * found.index), (2, 1)).T, atol=0.05)
    assert explained_variance(model, table, values, **known).min() > 0.99


def test_counts_are_followed_as_shares():
    rng = np.random.default_rng(0)
    time, effort = rng.random((400, 1)), rng.lognormal(4, 1, (400, 1))
    table = rng.poisson(effort * np.exp(-(((time - np.linspace(0, 1, 12)) / 0.15) ** 2)))
    model = SubspaceCurve().fit(table)
    assert model.scaling_ == "abundance"
    assert explained_variance(model, table).min() > 0.8
    np.testing.assert_allclose(trends(model, table).sum(axis=1), model.inverse_transform([0]).sum())
    assert bootstrap(model, table, n_resamples=2).order_stability > 0.98
    result = compare(table[:80], standardize="auto")
    assert result.attrs["scaling"] == "abundance"
    assert result.loc["PCA", "reconstruction_error"] < 1  # Roots of shares have length 1.


def test_what_is_known_of_the_rows_reaches_every_refit_and_method():
    table, angle = arc(240)
    batch = np.arange(240) % 2
    table = np.c_[table, np.cos(2 * angle)] + 3 * batch[:, None]
    table[::10, 2], table[5] = np.nan, np.nan
    known = {"batch": batch, "errors": 0.01}
    model = SubspaceCurve().fit(table, **known)
    assert bootstrap(model, table, n_resamples=2, **known).order_stability > 0.98
    assert explained_variance(model, table, **known).min() > 0.9
    result = compare(table[:80], batch=batch[:80], errors=0.01, closed=False)
    assert result.attrs["n_rows"] == 79
    assert result.loc["constrained curve", "reconstruction_error"] < 0.05


def test_refits_need_the_times_that_the_fit_had(bend):
    _, table, angle = bend
    model = PrincipalCurve(df=6, closed=False).fit(table, time=angle)
    assert bootstrap(model, table, n_resamples=2, time=angle).order_stability > 0.99
    with pytest.warns(UserWarning, match="Give time here too"):
        bootstrap(model, table, n_resamples=2)


def test_a_tree_has_trends_and_a_band_for_each_lineage():
    data = datasets.make_tree(900, n_noise=2)
    tree = SubspaceTree().fit(data.X).orient(data.X, by=data.position)
    found, result = trends(tree, data.X), bootstrap(tree, data.X, n_resamples=3)
    for lineage in (0, 1):
        points = tree.lineage(lineage).inverse_transform(found.loc[lineage].index)
        np.testing.assert_allclose(found.loc[lineage].iloc[:, :2], points[:, :2], atol=0.15)
    assert result.curve.index.names == ["lineage", "position"]
    assert min(result.order_stability, result.shape_stability) > 0.97
    assert np.median(np.abs(result.deviations[..., :2])) < 0.05


def test_a_lineage_is_refitted_to_its_own_rows():
    data = datasets.make_tree(900)
    tree = SubspaceTree().fit(data.X).orient(data.X, by=data.position)
    for lineage in (0, 1):
        assert bootstrap(tree.lineage(lineage), data.X, n_resamples=2).order_stability > 0.97


def only_from_pandas(*_):
    """Filters are shared between threads, so we must set none. pandas 3 sets its own when a column is looked up."""
    assert inspect.currentframe().f_back.f_globals["__name__"].startswith("pandas.")


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_workers_change_nothing_and_unsettled_refits_are_silent(bend, monkeypatch, backend):
    table = bend[1]
    with pytest.warns(ConvergenceWarning):
        model = PrincipalCurve(df=12, closed=False, max_iter=1).fit(table)
    with warnings.catch_warnings(action="error"), monkeypatch.context() as patch, parallel_config(backend):
        patch.setattr(warnings, "simplefilter", only_from_pandas)
        one, three = (bootstrap(model, table, n_resamples=5, n_jobs=n_jobs) for n_jobs in (1, 3))
    np.testing.assert_array_equal(one.deviations, three.deviations)
    assert one.refits.equals(three.refits)


@pytest.mark.parametrize("case", ["known", "tree", "order", "dask", "sparse"])
def test_processes_give_the_same_bootstrap(bend, case):
    (model, table, angle), known = bend, {}
    if case == "known":
        known = {"batch": np.arange(200) % 2, "errors": 0.01, "time": angle, "groups": np.arange(200) % 20}
        model = SubspaceCurve().fit(table, **known)
    elif case == "tree":
        model = SubspaceTree().fit(table := datasets.make_tree(300).X)
    elif case == "order":
        model = PrincipalCurve(df=6, closed=False, init=angle).fit(table)
    else:
        table = CONTAINERS[case](table)
    one, two = (bootstrap(model, table, n_resamples=3, n_jobs=n_jobs, **known) for n_jobs in (1, 2))
    np.testing.assert_array_equal(one.deviations, two.deviations)
    assert one.refits.equals(two.refits)


def test_warnings_and_errors_of_other_processes_reach_the_caller(bend):
    class Troubled(PrincipalCurve):
        def _fit_study(self, study, settings):
            if os.getpid() != caller:
                if self.max_iter == 99:
                    raise RuntimeError("broken")
                warnings.warn("from afar", DeprecationWarning, stacklevel=1)
            return super()._fit_study(study, settings)

    caller, table = os.getpid(), bend[1]
    model = Troubled(df=6, closed=False).fit(table)
    with pytest.warns(DeprecationWarning, match="from afar"):
        bootstrap(model, table, n_resamples=2, n_jobs=2)
    with pytest.raises(RuntimeError, match="broken"):
        bootstrap(model.set_params(max_iter=99), table, n_resamples=2, n_jobs=2)


@containers
def test_every_container_gives_the_same_diagnostics(bend, container):
    model, table, angle = bend
    values = np.c_[angle, angle > 2, np.zeros(200)]
    for function in (trends, explained_variance):
        for given in ([table], [table, values]):
            np.testing.assert_allclose(function(model, *map(container, given)), function(model, *given), atol=1e-9)
    bands = [bootstrap(model, rows, n_resamples=2).upper for rows in (container(table), table)]
    np.testing.assert_allclose(*bands, atol=1e-4)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_names_come_from_frames_and_series(frame):
    table = frame(dict(zip("ab", arc(60)[0].T, strict=True)))
    model = PrincipalCurve(df=5, closed=False).fit(table)
    assert list(trends(model, table)) == list(bootstrap(model, table, n_resamples=2).curve) == ["a", "b"]
    assert list(trends(model, table, table["b"])) == ["b"]
    assert list(trends(model, table, feature_names=["c", "d"])) == ["c", "d"]


@pytest.mark.parametrize("estimator", CURVES)
def test_a_loaded_model_gives_the_same_diagnostics(estimator, tmp_path):
    table = arc(80)[0]
    model = estimator(df=5, closed=False).fit(table)
    model.save(tmp_path / "model")
    loaded = subcurve.load(tmp_path / "model")
    assert describe_fit(loaded) == describe_fit(model)
    assert trends(loaded, table).equals(trends(model, table))
    assert bootstrap(loaded, table, n_resamples=2).lower.equals(bootstrap(model, table, n_resamples=2).lower)


def test_band_covers_the_true_curve():
    covered = []
    for seed in range(6):
        table = arc(200, seed=seed)[0]
        result = bootstrap(SubspaceCurve(n_dims=2, df=8, closed=False).fit(table), table, n_resamples=20)
        points, low, high = (frame.to_numpy()[5:-5] for frame in (result.curve, result.lower, result.upper))
        truth = points / np.linalg.norm(points, axis=1, keepdims=True)
        across = np.abs(truth) > 0.95  # Along the curve, the nearest true point would be covered for free.
        covered.extend(((low < truth) & (truth < high))[across])
        assert np.median((high - low)[across]) < 0.06  # The rows themselves spread over 0.16.
        assert result.order_stability > 0.99
    assert 0.75 < np.mean(covered) < 0.99


def test_a_loop_is_stable_whatever_its_origin_and_direction(loop):
    table = loop[1].X[:300]
    model = SubspaceCurve().fit(table).orient(table, start=7).reverse()
    result = bootstrap(model, table, n_resamples=4)
    assert min(result.order_stability, result.subspace_stability, result.shape_stability) > 0.97
    assert np.abs(result.deviations[..., :2]).max() < 0.8


def test_an_order_given_as_init_stays_with_its_rows(bend):
    _, table, angle = bend
    model = PrincipalCurve(df=6, closed=False, init=angle).fit(table)
    assert bootstrap(model, table, n_resamples=3).order_stability > 0.99


def test_noise_is_unstable():
    table = noise(150, 8)
    result = bootstrap(SubspaceCurve().fit(table), table, n_resamples=10)
    assert result.order_stability < 0.8
    assert result.subspace_stability < 0.7


def test_rows_without_weight_do_not_move_the_band(bend):
    model, table, _ = bend
    weights = np.r_[np.ones(200), np.zeros(50)]
    result = bootstrap(model, np.vstack([table, 5 * noise(50, 2)]), n_resamples=3, sample_weight=weights)
    np.testing.assert_allclose(result.upper, bootstrap(model, table, n_resamples=3).upper, atol=1e-6)


def test_groups_that_differ_widen_the_band():
    groups = np.arange(300) % 6
    table = arc(300)[0] * np.linspace(0.9, 1.1, 6)[groups, None]
    model = PrincipalCurve(df=6, closed=False).fit(table)
    results = [bootstrap(model, table, n_resamples=10, groups=given) for given in (None, groups.astype(str))]
    by_row, by_group = (result.deviations[:, 45:55, 1].std(axis=0).mean() for result in results)
    assert by_group > 1.5 * by_row


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_refits_that_fail_score_zero(n_jobs):
    table = np.array([[0.0, 0], [1, 1], [2, 3]])
    with pytest.warns(UserWarning, match="refits failed"):
        result = bootstrap(PrincipalCurve().fit(table), table, n_jobs=n_jobs)
    assert result.order_stability == pytest.approx(result.refits["curved"].notna().mean())


@pytest.mark.parametrize("standardize", [False, True])
def test_linear_rivals_match_scikit_learn(standardize):
    table = noise(160, 1, 2) * [2, 1, -1, 0.5, 3] + noise(160, 5) * [0.5, 1, 0.7, 2, 1] + 10
    result = compare(table, standardize=standardize)
    table = table / table.std(axis=0) if standardize else table
    for name, rival in {"PCA": PCA(1), "factor analysis": FactorAnalysis(1, tol=1e-6, svd_method="lapack")}.items():
        errors, densities = [], []
        for held in comparison._held_out_masks(np.arange(160), 0):
            rival.fit(table[~held])
            rebuilt = rival.transform(table[held]) @ rival.components_ + rival.mean_
            errors.extend(np.sum((table[held] - rebuilt) ** 2, axis=1))
            densities.extend(rival.score_samples(table[held]))
        assert result.loc[name, "reconstruction_error"] == pytest.approx(np.mean(errors), rel=1e-3)
        assert result.loc[name, "log_likelihood"] == pytest.approx(np.mean(densities), abs=3e-3)
    normal = multivariate_normal(table.mean(axis=0), np.cov(table.T)).logpdf(table).mean()
    assert normal - 0.4 < result.loc["full normal", "log_likelihood"] < normal
    assert result.loc["constrained curve", "gain"] <= 3 * result.loc["constrained curve", "gain_standard_error"]


def test_likelihood_finds_the_curve_that_error_misses(loop):
    result = compare(loop[1].X, max_rows=240, groups=np.arange(2_000) % 8)
    curve = result.loc["constrained curve"]
    assert result["gain"].idxmax() == "constrained curve"
    assert curve["gain"] > 3 * curve["gain_standard_error"]
    assert curve["reconstruction_error"] > result.loc["PCA", "reconstruction_error"]
    assert curve["note"].startswith("a closed loop in 2 dimensions")
    assert result.loc["Isomap"].isna().tolist() == [False, True, True, True, False]
    assert result.attrs == {"n_rows": 240, "n_held_out": 240}


def test_groups_are_held_out_whole():
    groups = np.arange(100) % 7
    masks = comparison._held_out_masks(groups, 0)
    assert (np.sum(masks, axis=0) == 1).all()
    assert all(set(groups[held]).isdisjoint(groups[~held]) for held in masks)


@pytest.fixture(scope="module")
def small_comparison():
    table = np.c_[arc(48)[0], np.zeros(48)]
    return table, compare(table[:, :2], closed=False)


@containers
def test_comparison_ignores_the_container_and_constant_columns(small_comparison, container):
    table, expected = small_comparison
    assert not expected["note"].str.startswith("failed").any()
    with config_context(transform_output="pandas"):
        pd.testing.assert_frame_equal(compare(container(table), closed=False), expected, rtol=1e-3)


def test_a_method_that_fails_leaves_the_others(small_comparison, monkeypatch):
    table, expected = small_comparison
    monkeypatch.setattr(rivals, "_embed", lambda *_: np.linalg.inv([[0]]))
    result = compare(table, closed=False)
    assert result.loc["LLE", "note"] == "failed: Singular matrix"
    pd.testing.assert_series_equal(result["gain"], expected["gain"])


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda model, X: trends(PCA(), X), TypeError, "got PCA"),
        (lambda model, X: trends(SubspaceCurve(), X), NotFittedError, "not fitted"),
        (lambda model, X: trends(model, X, X[:9]), ValueError, "one row for each"),
        (lambda model, X: trends(model, X, X * [1, np.inf]), ValueError, "values holds 200 infinite"),
        (lambda model, X: trends(model, X, df=1), ValueError, "df must be"),
        (lambda model, X: trends(model, X[:1]), ValueError, "one position"),
        (lambda model, X: trends(model, X, feature_names=["a"]), ValueError, "one name for each"),
        (lambda model, X: bootstrap(model, X, level=90), ValueError, "level must"),
        (lambda model, X: compare(X[:11]), ValueError, "too few"),
        (lambda model, X: compare(0 * X), ValueError, "are the same"),
        (lambda model, X: compare(X, closed="yes"), ValueError, "closed"),
        (lambda model, X: compare(X, groups=np.zeros(200)), ValueError, "group"),
    ],
)
def test_bad_arguments_are_named(bend, call, error, words):
    with pytest.raises(error, match=words):
        call(*bend[:2])
