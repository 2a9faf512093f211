"""The fitted estimators' methods, and their place in scikit-learn."""

import os
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import CURVES, arc, order

from subcurve import CurveDecomposition, KernelSubspace, PrincipalCurve, SubspaceCurve, SubspaceTree, datasets

# Without this, scikit-learn 1.6 cannot import its checks beside array-api-compat, which anndata brings.
with mock.patch.dict(os.environ, SCIPY_ARRAY_API="1"):
    from sklearn.utils import estimator_checks

ESTIMATORS = [PrincipalCurve(), SubspaceCurve(), SubspaceTree(), KernelSubspace(), CurveDecomposition()]
each_curve = pytest.mark.parametrize("estimator", CURVES)


def checks_for_classifiers(estimator):
    """These take whatever has predict_proba for a classifier of y. test_tree.py covers sparse tables."""
    names = ("check_estimator_sparse_array", "check_estimator_sparse_matrix")
    return dict.fromkeys(names if isinstance(estimator, SubspaceTree) else (), "lineages are no classes of y")


@estimator_checks.parametrize_with_checks(ESTIMATORS, expected_failed_checks=checks_for_classifiers)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
    ],
)
def test_scikit_learn_checks_of_names_and_output(estimator, check):
    getattr(estimator_checks, check)(type(estimator).__name__, estimator)


@pytest.mark.parametrize(("frame", "kind"), [(pd.DataFrame, "pandas"), (pl.DataFrame, "polars")])
def test_frames_keep_their_names(frame, kind):
    X, _ = arc()
    table = frame({"east": X[:, 0], "north": X[:, 1]})
    model = SubspaceCurve().set_output(transform=kind)
    assert list(model.fit_transform(table).columns) == ["position"]
    assert list(model.feature_names_in_) == ["east", "north"]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_infinity_is_an_error_and_only_curves_and_trees_take_missing_cells(estimator, form):
    X, _ = arc()
    model, takes_missing = clone(estimator).fit(X), hasattr(estimator, "project")
    for value in (np.nan, np.inf):
        X[7, 1] = value
        for call in (model.transform, clone(estimator).fit_transform):
            if takes_missing and np.isnan(value):
                assert np.isfinite(call(form(X))).all()
            else:
                with pytest.raises(ValueError, match="row 7, column 1"):
                    call(form(X))


@pytest.mark.parametrize("estimator", [KernelSubspace, CurveDecomposition])
def test_linear_estimators_refuse_the_automatic_scaling(estimator):
    with pytest.raises(ValueError, match="standardize must be True or False"):
        estimator(standardize="auto").fit(arc()[0])


def test_an_overflow_is_not_blamed_on_a_missing_cell():
    with pytest.raises(ValueError, match="too large"):
        SubspaceCurve().fit(arc()[0] / 1e9).transform([[np.nan, 1e308]])


def test_a_covariate_leaves_nothing_of_two_rows():
    with pytest.raises(ValueError, match="would explain most of the 2 rows"):
        SubspaceCurve().fit([[0, 1], [2, 5]], covariates=[1, 2])


def test_grid_search_in_a_pipeline_prefers_a_bend():
    search = GridSearchCV(make_pipeline(StandardScaler(), SubspaceCurve()), {"subspacecurve__df": [2, 6]}, cv=3)
    assert search.fit(arc()[0]).best_params_ == {"subspacecurve__df": 6}


@each_curve
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("curved", [False, True])
def test_density_integrates_to_one_and_matches_its_samples(estimator, standardize, curved):
    rng = np.random.default_rng(0)
    X = np.c_[arc()[0] if curved else rng.normal(size=(300, 2)) / 2, rng.normal(0, 0.1, 300)] * [1, 2, 1]
    model = estimator(standardize=standardize).fit(X)
    steps = np.array([0.04, 0.06, 0.05])
    grid = np.stack(np.meshgrid(*map(np.arange, (-3, -5, -0.7), (3, 5, 0.7), steps)), axis=-1).reshape(-1, 3)
    probability = np.exp(model.score_samples(grid)) * steps.prod()
    assert probability.sum() == pytest.approx(1, abs=0.01)
    draws = model.sample(50_000)
    np.testing.assert_allclose(draws.mean(axis=0), probability @ grid, atol=0.02)
    np.testing.assert_allclose(np.cov(draws.T), np.cov(grid.T, aweights=probability, ddof=0), atol=0.03)


def test_score_prefers_the_right_subspace_on_new_rows():
    train, new = datasets.make_ellipse(300, 0).X, datasets.make_ellipse(300, 1).X
    assert SubspaceCurve().fit(train).score(new) > PrincipalCurve(df=8).fit(train).score(new) + 0.8


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("standardize", [False, True])
def test_projection_and_remainder_are_as_defined(form, standardize):
    X = datasets.make_curve("arc", 300, n_noise=2).X
    model = SubspaceCurve(standardize=standardize).fit(X)
    projection, basis = model.project(form(X)), model.components_
    np.testing.assert_allclose(projection.point, model.inverse_transform(model.transform(X)), atol=1e-9)
    np.testing.assert_allclose(projection.distance, np.linalg.norm(X - projection.point, axis=1))
    assert model.reconstruction_error(X) == pytest.approx(np.mean(projection.distance**2))
    np.testing.assert_allclose(basis @ basis.T, np.eye(2), atol=1e-12)
    outside = (X - model.mean_) / model.scale_ @ (np.eye(4) - basis.T @ basis) * model.scale_
    np.testing.assert_allclose(model.remainder(form(X)), outside, atol=1e-9)


@each_curve
def test_position_is_arc_length_and_wraps_on_a_loop(estimator):
    X = datasets.make_curve("ellipse", 400).X
    model = estimator().fit(X)
    points = model.inverse_transform(np.linspace(0, model.length_, 3000))
    assert np.linalg.norm(np.diff(points, axis=0), axis=1).sum() == pytest.approx(model.length_, rel=1e-3)
    assert model.length_ == pytest.approx(9.69, rel=0.04)
    assert 0 <= model.transform(X).min() <= model.transform(X).max() < model.length_
    np.testing.assert_allclose(model.inverse_transform([1 + model.length_]), model.inverse_transform([1]))


@each_curve
def test_direction_of_an_open_curve(estimator):
    X, t = arc()
    model = estimator().fit(X)
    before = model.transform(X)
    np.testing.assert_allclose(model.reverse().transform(X), model.length_ - before, atol=1e-9)
    stage = pd.Series(pd.cut(t, 3, labels=["z", "y", "x"]))
    for sign, how in [(-1, {"by": -t}), (1, {"start": t.argmin()}), (-1, {"start": t > 3}), (1, {"by": stage})]:
        assert sign * np.corrcoef(model.orient(X, **how).transform(X)[:, 0], t)[0, 1] > 0.99


@pytest.mark.parametrize("sign", [1, -1])
def test_direction_and_origin_of_a_loop(sign):
    data = datasets.make_curve("ellipse", 400)
    model, phase = SubspaceCurve().fit(data.X), (sign * data.position + 0.3) % 1
    position = model.orient(data.X, by=24 * phase).transform(data.X)[:, 0] / model.length_
    assert np.abs((position - phase + 0.5) % 1 - 0.5).mean() < 0.04
    assert model.orient(data.X, start=7).transform(data.X)[7, 0] == pytest.approx(0, abs=1e-6)


@each_curve
@pytest.mark.parametrize("shape", ["arc", "ellipse", "spiral", "helix", "hairpin"])
def test_ninety_percent_intervals_cover(estimator, shape):
    data = datasets.make_curve(shape, 1500)
    model = estimator().fit(data.X)
    truth = model.transform(datasets.SHAPES[shape][0](data.position))[:, 0]
    low, high = model.position_interval(data.X).T
    covered = (truth - low) % model.length_ <= high - low if data.closed else (low <= truth) & (truth <= high)
    assert 0.85 <= covered.mean() <= 0.95


@each_curve
def test_every_listed_df_is_scored(estimator):
    model = estimator(df=[3, 7, 40], closed=False).fit(arc()[0])
    results = pd.DataFrame(model.cv_results_)
    assert set(results.df) == {3, 7, 40}
    assert results.df[results.chosen].tolist() == [model.df_] == [7]


@each_curve
def test_groups_keep_near_copies_from_vouching_for_each_other(estimator):
    rng = np.random.default_rng(0)
    donor = np.repeat(np.arange(25), 12)
    X = rng.normal(size=(25, 3))[donor] + rng.normal(0, 0.03, (300, 3))
    assert estimator().fit(X).nonlinearity_ > 0.3
    grouped = estimator().fit(X, groups=donor)
    assert (grouped.curved_, grouped.nonlinearity_) == (False, pytest.approx(0, abs=0.05))


@each_curve
def test_validation_rows_decide_the_verdict(estimator):
    X, t = arc()
    assert order(estimator().fit(X, X_val=arc(seed=1)[0]).transform(X), t) > 0.99
    blob = np.random.default_rng(0).multivariate_normal(X.mean(axis=0), np.cov(X.T), 300)
    assert not estimator().fit(X, X_val=blob).curved_


def test_fixed_df_still_reports_a_verdict():
    assert PrincipalCurve(df=5, closed=False).fit(arc()[0]).curved_
    assert not PrincipalCurve(df=5, closed=False).fit(np.random.default_rng(0).normal(size=(300, 2))).curved_
