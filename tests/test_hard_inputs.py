"""Kinds of input that break curve-fitting tools."""

import subprocess
import sys
from warnings import catch_warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from support import CURVES, arc, order, points_along, quick

from subcurve import CurveDecomposition, KernelSubspace, SubspaceCurve, SubspaceTree, datasets

pytestmark = pytest.mark.filterwarnings("error")
each_curve = pytest.mark.parametrize("estimator", CURVES)
each_estimator = pytest.mark.parametrize("estimator", [*CURVES, KernelSubspace, CurveDecomposition])
X, T = arc()


@each_curve
def test_position_does_not_depend_on_the_batch(estimator):
    model = estimator().fit(X)
    np.testing.assert_allclose(model.transform(X[:150]), model.transform(X)[:150], atol=1e-9 * model.length_)
    assert model.transform([[0, 1]])[0, 0] == pytest.approx(model.length_ / 2, rel=0.08)


@each_curve
def test_callers_arrays_are_not_changed(estimator):
    table, start, weights = X.copy(), np.array([[1.0, 0], [0, 1], [-1, 0]]), np.ones(len(X))
    for array in (table, start, weights):
        array.setflags(write=False)
    position = estimator(init=start).fit(table, sample_weight=weights).transform(table)
    assert np.corrcoef(position[:, 0], T)[0, 1] > 0.99


@each_curve
def test_rows_past_an_end_stay_in_order(estimator):
    model = estimator().fit(X)
    projection = model.project(np.c_[np.ones(8), -np.linspace(0.3, 1, 8)])
    assert abs(np.sign(np.diff(projection.position)).sum()) == 7
    assert projection.beyond_end.all()
    assert model.project(X).beyond_end.sum() <= 1


@each_curve
@pytest.mark.parametrize("closed", [False, "auto"])
def test_open_curve_does_not_join_up(estimator, closed):
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 0.92 * 2 * np.pi, 500)
    table = np.c_[np.cos(t), np.sin(t)] + rng.normal(0, 0.04, (500, 2))
    model = estimator(closed=closed).fit(table)
    assert not model.closed_
    assert order(model.transform(table), t) > 0.99


@each_curve
@pytest.mark.parametrize("seed", range(3))
def test_pinned_end_takes_in_a_sparse_tail(estimator, seed):
    rng = np.random.default_rng(seed)
    tail = np.c_[rng.uniform(2, 6, 60), rng.normal(0, 0.05, 60)]
    model = estimator(end=(6, 0)).fit(np.vstack([rng.normal(size=(1000, 2)) * [1, 1.5], tail]))
    assert np.median(model.project(tail).distance) < 0.3
    np.testing.assert_allclose(model.inverse_transform([model.length_]), [[6, 0]], atol=1e-6)


@each_curve
def test_both_ends_pinned(estimator):
    model = estimator(start=(-1, 0), end=(1, 0)).fit(X)
    np.testing.assert_allclose(points_along(model, 3), [[-1, 0], [0, 1], [1, 0]], atol=0.05)


@pytest.mark.parametrize("n_noise", [0, 1, 3, 8])
def test_extra_components_do_not_matter(n_noise):
    noise = np.random.default_rng(1).normal(0, 3, (len(X), n_noise))
    assert order(SubspaceCurve().fit_transform(np.c_[X, noise]), T) > 0.95


@each_curve
def test_oriented_fits_agree_in_direction(estimator):
    for seed in range(20):
        rows, t = arc(seed=seed)
        model = estimator().fit(rows).orient(rows, by=t + np.random.default_rng(seed).normal(size=len(t)))
        assert np.corrcoef(model.transform(rows)[:, 0], t)[0, 1] > 0.98


def test_two_processes_agree_and_leave_the_global_state_alone():
    program = """
import pickle, numpy as np, subcurve
state = pickle.dumps(np.random.get_state())
X = subcurve.datasets.make_curve("arc", 200, n_noise=3).X
print(subcurve.SubspaceCurve().fit_transform(X).tobytes().hex())
subcurve.SubspaceCurve(random_state=None).fit(X)
assert state == pickle.dumps(np.random.get_state())
"""
    first, second = (subprocess.check_output([sys.executable, "-c", program]) for _ in range(2))
    assert first == second != b""


@each_curve
@pytest.mark.parametrize("distance", [30, 1e4, 1e36])
@pytest.mark.parametrize("standardize", [False, True])
def test_outliers_do_not_capture_the_curve(estimator, distance, standardize):
    table = np.vstack([X, np.random.default_rng(0).normal(0, 0.3, (3, 2)) + np.array([0, distance])])
    projection = estimator(standardize=standardize).fit(table).project(table)
    assert order(projection.position[:-3], T) > 0.98
    assert projection.outlier[-3:].all()
    assert projection.outlier[:-3].mean() < 0.02


def test_outlier_outside_the_subspace_is_flagged():
    table = np.c_[X, np.random.default_rng(1).normal(0, 3, len(X))]
    assert SubspaceCurve().fit(table).project([[0, 1, 3], [0, 1, 40]]).outlier.tolist() == [False, True]


@each_curve
@pytest.mark.parametrize("df", [2, 2.001, 2.5, 3, 30, 100, 250])
def test_any_allowed_df_gives_finite_results(estimator, df):
    with catch_warnings(action="ignore", category=ConvergenceWarning):
        model = estimator(df=df).fit(X)
    assert model.df_ == df
    assert np.isfinite([*model.transform(X)[:, 0], model.score(X), model.nonlinearity_]).all()


@each_curve
def test_singular_covariance(estimator):
    assert order(estimator().fit_transform(np.c_[X, X[:, 0], X.sum(axis=1)]), T) > 0.98


@each_curve
@pytest.mark.parametrize(
    ("shape", "most"), [(lambda t: (t, 2 * t, -t), 1e-20), (lambda t: (t, np.sin(2 * np.pi * t)), 1e-4)]
)
def test_noise_free_data(estimator, shape, most):
    t = np.linspace(0, 1, 200)
    table = np.column_stack(shape(t))
    model = estimator().fit(table)
    assert model.reconstruction_error(table) < most
    assert order(model.transform(table), t) > 0.999
    assert np.isfinite(model.score(table))


@each_curve
def test_many_copies_of_one_row(estimator):
    copies = estimator().fit(np.vstack([X[:100], np.tile(X[0], (400, 1))]))
    weighted = estimator().fit(X[:100], sample_weight=np.r_[401, np.ones(99)])
    np.testing.assert_allclose(copies.transform(X), weighted.transform(X), atol=1e-6)
    assert order(copies.transform(X), T) > 0.98
    assert estimator().fit(np.repeat(X[:3], 40, axis=0)).df_ == 2


@each_curve
def test_too_few_rows(estimator):
    for n_rows in (0, 1):
        with pytest.raises(ValueError, match="at least 2 rows"):
            estimator().fit(X[:n_rows])
    for n_rows in range(2, 8):
        model = estimator().fit(X[:n_rows])
        assert (model.curved_, model.df_) == (False, 2)
        assert np.isfinite(model.score(X[:n_rows]))


@each_curve
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_constant_columns(estimator, form):
    table = form(np.c_[X, np.full(len(X), 7.3), np.zeros(len(X))])
    model = estimator(standardize=True).fit(table)
    np.testing.assert_allclose(model.transform(table), estimator(standardize=True).fit_transform(X), atol=1e-6)
    np.testing.assert_allclose(points_along(model)[:, 2:], np.tile([7.3, 0], (200, 1)), atol=1e-12)
    assert model.project(table).outlier.mean() < 0.02


@pytest.mark.parametrize(
    ("estimator", "value", "kind"),
    [(estimator, np.inf, "infinite") for estimator in CURVES]
    + [
        (other, value, "NaN or infinite")
        for other in (KernelSubspace, CurveDecomposition)
        for value in (np.nan, np.inf)
    ],
)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, lambda table: pd.DataFrame(table, columns=["a", "b"])])
def test_unusable_values_are_counted_and_located(estimator, value, kind, form):
    table = X.copy()
    table[[17, 40], 1] = value
    for call in (estimator().fit, estimator().fit(form(X)).transform):
        with pytest.raises(ValueError, match=f"2 {kind} values, the first in row 17, column 1"):
            call(form(table))


@each_curve
def test_masked_values_count_as_missing(estimator):
    masked = np.ma.masked_greater(X, 1.05)
    np.testing.assert_array_equal(estimator().fit_transform(masked), estimator().fit_transform(masked.filled(np.nan)))


@each_curve
def test_map_coordinates(estimator):
    model, shifted = estimator().fit(100 * X), 100 * X + [5e5, 5e6]
    np.testing.assert_allclose(estimator().fit_transform(shifted), model.transform(100 * X), atol=1e-5 * model.length_)


@each_curve
def test_zero_weights_are_as_if_absent(estimator):
    model = estimator().fit(np.vstack([X, np.full((50, 2), 20)]), sample_weight=np.r_[np.ones(300), np.zeros(50)])
    np.testing.assert_allclose(model.transform(X), estimator().fit_transform(X), atol=1e-6)


@each_curve
def test_reconstruction_keeps_units(estimator):
    table = X * [0.1, 10] + 100
    model = estimator(standardize=True).fit(table)
    assert (np.std(model.project(table).point - table, axis=0) < [0.006, 0.6]).all()
    position = np.linspace(-0.2, model.length_ + 0.2, 50)[:, None]
    np.testing.assert_allclose(model.transform(model.inverse_transform(position)), position, atol=1e-8)


@each_curve
def test_crossing_keeps_its_strands_and_widens_the_intervals(estimator):
    rng = np.random.default_rng(0)
    t = rng.uniform(-1.6, 1.6, 800)
    table = np.c_[t**2 - 1, t**3 - t] + rng.normal(0, 0.02, (800, 2))
    model = estimator(init=t).fit(table)
    assert order(model.transform(table), t) > 0.95
    width = np.diff(model.position_interval(table))[:, 0]
    assert np.median(width[np.linalg.norm(table, axis=1) < 0.04]) > 10 * np.median(width)


@each_curve
@pytest.mark.parametrize("seed", range(5))
def test_tuning_does_not_reward_wiggles(estimator, seed):
    model = estimator().fit(arc(300, 0.2, seed)[0])
    assert model.length_ < 1.3 * np.pi
    assert np.abs(np.linalg.norm(points_along(model), axis=1) - 1).mean() < 0.08


@pytest.mark.parametrize("estimator", [*CURVES, CurveDecomposition])
def test_stopping_early_warns_once(estimator):
    with pytest.warns(ConvergenceWarning) as caught:
        model = estimator(max_iter=2).fit(datasets.make_curve("spiral", 600).X)
    assert len(caught) == 1
    assert not model.converged_


@pytest.mark.parametrize(
    ("settings", "inputs", "cause"),
    [
        ({"df": 1}, {}, "df must"),
        ({"df": "many"}, {}, "df must"),
        ({"df": []}, {}, "df must"),
        ({"df": np.nan}, {}, "df must"),
        ({"df": 60}, {"X": X[:50]}, "df=60"),
        ({"df": 2, "closed": True}, {}, "df must"),
        ({"closed": "yes"}, {}, "closed must"),
        ({"closed": True}, {"X": X[:5]}, "at least 8"),
        ({"closed": True, "end": (1, 0)}, {}, "no ends"),
        ({"n_dims": 3}, {}, "n_dims=3"),
        ({"n_dims": 1.5}, {}, "n_dims must"),
        ({"method": "best"}, {}, "method must"),
        ({"sigma": 2}, {}, "eigenvalue"),
        ({"sigma": 0, "method": "eigenvalue"}, {}, "sigma must"),
        ({"init": "tsne"}, {}, "init must"),
        ({"init": T[:5]}, {}, "300 rows"),
        ({"start": (1, 2, 3)}, {}, "2 columns"),
        ({"max_iter": 0}, {}, "max_iter"),
        ({"n_jobs": 0}, {}, "n_jobs"),
        ({}, {"X": T}, "2D"),
        ({}, {"X": np.ones((20, 2))}, "rows are the same"),
        ({}, {"X": X * 1e200}, "too large"),
        ({}, {"X": pd.DataFrame({"a": T, "name": "007"})}, "'name'"),
        ({}, {"sample_weight": -T}, "not negative"),
        ({}, {"sample_weight": 0 * T}, "zero for every row"),
        ({}, {"groups": ["a"] * 300}, "one group"),
        ({}, {"X_val": X[:, :1]}, "features"),
        ({}, {"X_val": X * np.nan}, "X_val"),
    ],
)
def test_errors_name_their_cause(settings, inputs, cause):
    with pytest.raises(ValueError, match=cause):
        SubspaceCurve(**settings).fit(**{"X": X, **inputs})


def awkward_table(rng):
    shape = (int(rng.choice([2, 5, 8, 9, 12, 30, 90])), int(rng.choice([1, 2, 3, 6, 120])))
    table = [
        lambda: rng.normal(size=shape),
        lambda: rng.integers(rng.integers(2, 4), size=shape),
        lambda: rng.standard_cauchy(shape) ** 3,
        lambda: rng.normal(size=shape) * (rng.random(shape) < 0.1),
        lambda: np.linspace(0, 1, shape[0])[:, None] ** rng.integers(4, size=shape[1]),
        lambda: np.eye(shape[1])[rng.integers(shape[1], size=shape[0])],
        lambda: np.cos(2 * np.pi * (np.arange(shape[0])[:, None] / shape[0] + np.arange(shape[1]) / 4)),
    ][rng.integers(7)]()
    return table * 10.0 ** rng.choice([0, 0, -9, 9], size=shape[1] if rng.random() < 0.3 else 1)


def fits_or_explains(seed):
    """Any table and settings give finite results, or one of our own errors."""
    rng = np.random.default_rng(seed)
    table = awkward_table(rng)
    model = [*CURVES, SubspaceCurve, SubspaceTree, KernelSubspace, CurveDecomposition][rng.integers(6)]()
    choices = {
        "df": [2, 3, 7, [2, 5]],
        "closed": [True, False],
        "standardize": [True],
        "n_dims": [1, 2, 3, [1, 2, 4]],
        "method": ["eigenvalue"],
        "init": ["pca", "isomap", "lle", "spectral", "kernel_pca", rng.random(len(table))],
        "start": [table[0]],
        "end": [table[-1] * 2],
        "n_curves": [2],
        "n_linear": [1],
        "n_tips": [2, 3, 6],
    }
    allowed = [name for name in choices if name in model.get_params() and rng.random() < 0.2]
    model.set_params(**{name: choices[name][rng.integers(len(choices[name]))] for name in allowed})
    extras = {
        "sample_weight": rng.exponential(size=len(table)) ** 6,
        "groups": rng.integers(3, size=len(table)),
        "X_val": table[::2],
    }
    known = {}
    if hasattr(model, "score"):
        known = {
            "batch": rng.integers(2, size=len(table)),
            "covariates": rng.random(len(table)),
            "errors": np.abs(table) / 9,
        }
        known = {name: value for name, value in known.items() if rng.random() < 0.15}
        extras["time"] = np.where(rng.random(len(table)) < 0.7, rng.integers(4, size=len(table)), np.nan)
        if rng.random() < 0.2:
            table = np.where((rng.random(table.shape) < 0.2) & (np.arange(table.shape[1]) > 0), np.nan, table)
    try:
        model.fit(table, **known, **{name: value for name, value in extras.items() if rng.random() < 0.15})
    except ValueError as error:
        if type(error) is ValueError and any(
            word in str(error) for word in ("Give ", "Lower ", "Leave ", "df must", "Use ", "Drop ")
        ):
            return
        raise
    position = model.transform(table, **known)
    assert np.isfinite(position if isinstance(model, SubspaceTree) else model.inverse_transform(position)).all()
    if hasattr(model, "score"):
        bounds = model.position_interval(table, **known).ravel()
        assert np.isfinite([model.score(table, **known), model.nonlinearity_, *bounds]).all()


@quick(150)
@given(st.integers(0, 10**6))
def test_no_solver_error_reaches_the_user(seed):
    with catch_warnings(action="ignore", category=ConvergenceWarning):
        fits_or_explains(seed)
