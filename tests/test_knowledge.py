"""Fits that are given batches, covariates, missing cells, errors and times."""

import numpy as np
import pandas as pd
import pytest
from shapes import findings, follows, half_circle, noisy
from support import CURVES, order, rotation

from subcurve import SubspaceCurve, SubspaceTree, datasets

pytestmark = pytest.mark.filterwarnings("error")


def among_factors(points, n_columns, rng):
    """Beside two louder factors, mixed into columns that each have a little noise."""
    return noisy(np.c_[points, rng.normal(0, 2, (len(points), 2))], 0.05, rng, n_columns - 4)


@pytest.mark.parametrize("estimator", CURVES)
def test_donors_do_no_harm(estimator):
    rng = np.random.default_rng(0)
    (X, t), donor = half_circle(rng), rng.choice(["a", "b"], 600)
    X = X + (donor == "a")[:, None] * [0.3, -0.4]
    model = estimator().fit(X, batch=donor)
    assert order(model.transform(X, batch=donor), t) > 0.99
    assert model.batches_ == ["a", "b"]
    assert "confounded_batch" not in findings(model)


def test_batches_on_different_stretches_stay_apart():
    rng = np.random.default_rng(0)
    data = datasets.make_curve("arc", 900, random_state=rng)
    batch = np.clip(3 * data.position + rng.normal(0, 0.6, 900), 0, 2).astype(int)
    X = among_factors(data.X, 10, rng) + rng.normal(size=(3, 10))[batch]
    assert order(SubspaceCurve().fit_transform(X, batch=batch), data.position) > 0.98
    centred = X - pd.DataFrame(X).groupby(batch).transform("mean").to_numpy()
    assert order(SubspaceCurve().fit_transform(centred), data.position) < 0.9


def test_a_batch_that_cannot_be_told_from_position_is_reported():
    rng = np.random.default_rng(0)
    u = rng.random(400)
    X = np.outer(u, np.ones(5)) + rng.normal(0, 0.1, (400, 5))
    assert "confounded_batch" in findings(SubspaceCurve().fit(X, batch=u > 0.5))
    assert "confounded_batch" not in findings(SubspaceCurve().fit(X, batch=rng.random(400) > 0.5))


def test_a_covariate_is_removed():
    rng = np.random.default_rng(0)
    (X, t), depth = half_circle(rng), rng.normal(size=600)
    X = X + np.outer(depth, [0.8, 0.5])
    model = SubspaceCurve().fit(X, covariates=depth)
    assert order(model.transform(X, covariates=depth), t) > 0.99
    assert (
        np.abs(np.linalg.norm(model.adjusted(X, covariates=depth) - depth.mean() * np.r_[0.8, 0.5], axis=1) - 1).mean()
        < 0.06
    )


@pytest.mark.parametrize("share", [0.1, 0.5])
def test_missing_cells(share):
    rng = np.random.default_rng(0)
    data = datasets.make_curve("spiral", 600, random_state=rng)
    X = among_factors(data.X, 30, rng)
    X = np.where(rng.random(X.shape) < share, np.nan, X)
    X[7] = np.nan
    model = SubspaceCurve().fit(X)
    placed, seen = model.project(X), np.arange(600) != 7
    assert order(placed.position[seen], data.position[seen]) > 0.98
    assert np.isnan([placed.position[7], placed.distance[7], *model.position_interval(X)[7]]).all()


def test_intervals_widen_with_missing_cells_and_still_cover():
    rng = np.random.default_rng(0)
    data = datasets.make_curve("arc", 2400, random_state=rng)
    whole = among_factors(data.X, 8, rng)
    clean = np.pad(datasets.SHAPES["arc"][0](data.position), ((0, 0), (0, 6))) @ rotation(8)
    X = np.where(rng.random(whole.shape) < 0.3, np.nan, whole)
    model, n_missing = SubspaceCurve().fit(X), np.isnan(X).sum(axis=1)
    truth, (low, high) = model.transform(clean)[:, 0], model.position_interval(X).T
    assert 0.85 <= ((low <= truth) & (truth <= high))[n_missing > 0].mean() <= 0.95
    assert np.median((high - low)[n_missing >= 5]) > 2 * np.median((high - low)[n_missing == 0])


def test_errors_let_the_precise_rows_show_the_curve():
    rng = np.random.default_rng(0)
    data = datasets.make_curve("spiral", 1200, n_noise=3, random_state=rng)
    errors = np.c_[np.where(rng.random((1200, 2)) < 0.5, 1.3, 0.02), np.full((1200, 3), 0.02)]
    X, precise = data.X + errors * rng.normal(size=errors.shape), errors.max(axis=1) < 0.1
    model = SubspaceCurve().fit(X, errors=errors)
    assert order(model.transform(X, errors=errors)[precise], data.position[precise]) > 0.98
    width = np.diff(model.position_interval(X, errors=errors))[:, 0]
    assert np.median(width[~precise]) > 5 * np.median(width[precise])


@pytest.mark.parametrize(("shape", "period"), [("spiral", None), ("ellipse", 24)])
def test_rough_times_choose_the_curve_and_its_direction(shape, period):
    rng = np.random.default_rng(0)
    quiet, loud = (datasets.make_curve(name, 800, random_state=rng) for name in (shape, "sinusoid"))
    X, hour = noisy(np.c_[quiet.X, 3 * loud.X], 0.02, rng, 1), 24 * quiet.position
    rough = np.where(rng.random(800) < 0.3, 4 * np.rint(hour / 4 + rng.normal(0, 0.2, 800)), np.nan)
    model = SubspaceCurve().fit(X, time=rough, period=period)
    assert follows(model, X, hour, closed=period is not None)
    assert np.abs((model.predict_time(X) - hour + 12) % 24 - 12).mean() < 1
    assert findings(model)["times_followed"]
    assert follows(SubspaceCurve().fit(X), X, loud.position)


def test_times_order_a_thick_cloud_better_than_its_widest_spread():
    rng = np.random.default_rng(0)
    u = rng.random(400)
    X = np.c_[3 * rng.normal(size=(400, 3)), np.outer(u, np.ones(6)) + rng.normal(0, 0.15, (400, 6))] @ rotation(9)
    day = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(np.floor(4 * u), "D")).where(np.arange(400) < 200)
    assert np.corrcoef(SubspaceCurve().fit_transform(X, time=day)[200:, 0], u[200:])[0, 1] > 0.95


def test_times_that_rows_do_not_follow_are_reported_and_do_no_harm():
    rng = np.random.default_rng(0)
    X, t = half_circle(rng)
    model = SubspaceCurve().fit(X, time=rng.integers(4, size=600))
    assert not findings(model)["times_followed"]
    assert follows(model, X, t, least=0.99)


def test_a_tree_takes_batches_gaps_and_times():
    rng = np.random.default_rng(0)
    data, batch = datasets.make_tree(900, random_state=rng), rng.integers(2, size=900)
    X = among_factors(data.X, 12, rng) + rng.normal(size=(2, 12))[batch]
    X = np.where(rng.random(X.shape) < 0.1, np.nan, X)
    model = SubspaceTree().fit(X, batch=batch, time=np.floor(4 * data.position))
    assert model.n_tips_ == 3
    assert np.corrcoef(model.transform(X, batch=batch)[:, 0], data.position)[0, 1] > 0.98


def test_a_root_in_the_middle_and_an_unrelated_direction_are_reported():
    rng = np.random.default_rng(0)
    X, t = half_circle(rng)
    model = SubspaceCurve().fit(X)
    with pytest.warns(UserWarning, match=r"4\d% of the way along.*tree"):
        model.orient(X, start=np.abs(t / np.pi - 0.45) < 0.02)
    with pytest.warns(UserWarning, match=r"rank correlation 0\.0\d.*time"):
        model.orient(X, by=rng.random(600))
    model.orient(X, start=t < 0.2).orient(X, by=t)


@pytest.mark.parametrize(
    ("fitted", "placed", "cause"),
    [
        ({"batch": np.arange(600) % 2}, {}, "fitted with batches"),
        ({}, {"batch": np.arange(600) % 2}, "without batches"),
        ({"covariates": np.arange(600)}, {}, "1 covariate"),
        ({"batch": np.arange(600)}, {}, "belongs in covariates"),
        ({"batch": [None] * 600}, {}, "batch is missing in row 0"),
        ({"covariates": np.full(600, np.nan)}, {}, "must be finite"),
        ({"errors": np.ones(600)}, {}, "give a column"),
        ({"errors": -1}, {}, "cannot be negative"),
        ({"time": np.ones(600)}, {}, "2 different"),
        ({"period": 24}, {}, "Give time too"),
    ],
)
def test_errors_name_their_cause(fitted, placed, cause):
    X, _ = half_circle(np.random.default_rng(0))
    with pytest.raises(ValueError, match=cause):
        SubspaceCurve().fit(X, **fitted).transform(X, **placed)


@pytest.mark.parametrize("errors", [None, 0.01])
def test_covariates_that_explain_everything_are_refused(errors):
    c = np.random.default_rng(0).normal(size=100)
    with pytest.raises(ValueError, match="nothing left to follow"):
        SubspaceCurve().fit(np.c_[c, 2 * c], covariates=c, errors=errors)
