"""The verdict opens with the shape of the data, says what was fitted, and puts every finding into words."""

import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import CURVES, arc

from subcurve import PrincipalCurve, SubspaceCurve, SubspaceTree, datasets, lineages
from subcurve.diagnostics import describe_fit

NOISE = np.random.default_rng(0).normal(size=(120, 3))


@pytest.fixture(scope="module")
def curve():
    return SubspaceCurve().fit(arc()[0])


def judged(model, **changes):
    changed, state = copy.copy(model), model._fitted()
    changed._state = replace(state, verdict=replace(state.judged, **changes))
    return changed


@pytest.mark.parametrize(
    ("table", "opening"),
    [
        (arc()[0], "The rows follow an open curve. The evidence against a straight line is strong"),
        (datasets.make_curve("ellipse", 200).X, "The rows follow a closed loop. "),
        (NOISE, "The rows form a cloud with no single order. "),
        (NOISE * 0.1 + NOISE[:, :1], "The rows lie along a straight line. "),
        (NOISE[:5], "No bend could be tested"),
    ],
)
def test_it_opens_with_the_shape_and_has_no_nats(table, opening):
    verdict = describe_fit(SubspaceCurve().fit(table))
    assert verdict.startswith(opening)
    assert "nats" not in verdict


@pytest.mark.parametrize("estimator", CURVES)
@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({}, "The fit is a straight line"),
        ({"closed": True}, "only because a loop was asked for"),
        ({"df": 8, "closed": False}, "only because its df was fixed"),
        ({"start": [-3, 0, 0]}, "pinned"),
    ],
)
def test_verdict_on_noise_says_what_forced_a_curve(estimator, settings, words):
    verdict = describe_fit(estimator(**settings).fit(NOISE))
    assert verdict.startswith(("The rows form a cloud", "The rows do not support a bend. "))
    assert words in verdict


def test_a_line_that_was_asked_for_is_no_finding():
    assert describe_fit(PrincipalCurve(df=2).fit(arc()[0])).startswith("No bend was tested")


def test_a_curve_on_a_tree_says_what_it_left_out():
    table = datasets.make_tree(400, n_noise=2).X
    tree, path = describe_fit(SubspaceTree().fit(table)), describe_fit(SubspaceCurve().fit(table))
    assert tree.startswith("The rows follow a branching tree with 3 ends. ")
    assert not any(words in tree for words in ("main path", "in doubt", "may not be real"))
    assert path.startswith("The rows follow a branching tree. ")
    assert all(words in path for words in ("main path", "SubspaceTree"))


@pytest.mark.parametrize(
    ("gain", "error", "words"),
    [
        (np.log(1.25), 0.1, "weak: a typical held-out row is 25% more likely"),
        (np.log(3), 0.2, "moderate: a typical held-out row is 3 times as likely"),
        (np.log(250), 0.1, "strong: a typical held-out row is 250 times as likely"),
        (800, 0.1, "over 1,000 times as likely"),
    ],
)
def test_evidence_is_graded_by_its_standard_error(curve, gain, error, words):
    results = {"chosen": np.array([True]), "standard_error": np.array([error])}  # An old file has no score or n_tips.
    assert words in describe_fit(judged(curve, nonlinearity=gain, results=results))


def test_branches_that_gain_little_are_doubted(curve):
    results = {"chosen": [True, False], "standard_error": [0.1, 0.1], "n_tips": [3, 2]}
    for score, gain, doubted in ((0.95, 0.95, True), (0.5, 0.95, False), (0.95, 0.5, False)):
        scored = results | {"score": [1, score], "nonlinearity": [1, gain]}
        assert ("in doubt" in describe_fit(judged(curve, shape="tree", results=scored))) == doubted


def test_a_tree_without_a_fork_says_so():
    table, angle = arc()
    model = SubspaceTree().fit(table)
    assert "No fork was found. " in describe_fit(model)
    assert "two lineages" in describe_fit(model.orient(table, start=np.abs(angle - 1.5) < 0.1))


def test_a_short_branch_is_doubted(monkeypatch):
    model = SubspaceTree().fit(datasets.make_tree(400, n_noise=2).X)
    monkeypatch.setattr(lineages, "branch_support", lambda model: np.array([0.9, 0.9, 0.6]))
    assert "lineage 1 is hardly longer than the noise" in describe_fit(model)


def test_groups_are_told_apart_by_a_named_column():
    table = pd.DataFrame(NOISE + np.outer(np.arange(120) % 2, [0, 30, 0]), columns=["a", "head\ning", "c"])
    model = SubspaceCurve().fit(table)
    opening, finding = describe_fit(model).split("\n")
    assert opening.startswith("The rows fall into 2 separate groups. ")
    assert r"'head\ning'" in finding
    assert "'y'" in describe_fit(model, list("xyz"))
    with pytest.raises(ValueError, match="each of the 3 columns"):
        describe_fit(model, ["x"])


def test_a_confounded_batch_is_named():
    model = SubspaceCurve(df=4).fit(arc(60)[0], batch=["a", "b"] * 30)
    assert "Batch 'b' cannot be told" in describe_fit(judged(model, findings={"confounded_batch": 1}))


def test_the_scaling_is_named(curve):
    assert "their own units" in describe_fit(curve)
    assert "unit variance" in describe_fit(SubspaceCurve(df=4, standardize=True).fit(arc()[0]))


@pytest.mark.parametrize(
    ("findings", "words"),
    [
        ({"gap_share": 0.15, "gap_from_end": 0.3}, "15% of its length, which begins 30%"),
        ({"groups": 2, "group_column": 1}, "column 1 (counting from 0)"),
        ({"searched": 50, "directions": 1200}, "50 widest of 1,200"),
        ({"most_df": 96}, "df 96"),
        ({"time_agreement": 0.9, "times_followed": 1}, "rows follow their known times (rank agreement 0.90"),
        ({"time_agreement": 0.1, "times_followed": 0}, "do not follow their known times"),
        ({"orient_agreement": 0.9}, "Position follows"),
        ({"orient_agreement": 0.1}, "time="),
        ({"root_share": 0.45}, "45% of the way"),
    ],
)
def test_each_finding_gets_a_line(curve, findings, words):
    _, line = describe_fit(judged(curve, findings=findings)).split("\n")
    assert words in line
