"""Saved models: exact round trips, the version 1 fixtures, and damaged files."""

import hashlib
import json
from copy import deepcopy
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import arc, quick

import subcurve
from subcurve import CurveDecomposition, KernelSubspace, PrincipalCurve, SubspaceCurve, SubspaceTree, datasets
from subcurve.diagnostics import describe_fit
from subcurve.io.model_fields import encode

FIXTURES = Path(__file__).parent / "fixtures"
VERSION_1 = FIXTURES / "version1.subcurve"
LOOP = datasets.make_curve("ellipse", 200, n_noise=4)
TABLE = pd.DataFrame(LOOP.X, columns=list("abcdeé"))
FORK = datasets.make_tree(400, n_noise=1, noise_scale=0.1)
GAPPY = np.where(np.random.default_rng(0).random(FORK.X.shape) < 0.02, np.nan, FORK.X)
KNOWN = {"batch": ["a", "é"] * 200, "covariates": np.random.default_rng(1).normal(size=400), "errors": 0.01}
METHODS = ("transform", "score_samples", "position_interval", "reconstruction_error", "predict_proba", "adjusted")


def signed(body, version=1):
    return b"subcurve-model %d %s\n%s" % (version, hashlib.sha256(body).hexdigest().encode(), body)


def assert_round_trip(model, X, folder, **known):
    model.save(folder / "model")
    loaded = subcurve.load(folder / "model")
    assert type(loaded) is type(model)
    methods = [name for name in METHODS if hasattr(model, name)]
    if hasattr(model, "project"):
        methods += ["predict_time"] * (model._model.clock is not None)
        np.testing.assert_array_equal(loaded.project(X, **known).membership, model.project(X, **known).membership)
        assert describe_fit(loaded) == describe_fit(model)
    for name in methods:
        np.testing.assert_array_equal(getattr(loaded, name)(X, **known), getattr(model, name)(X, **known))
    for name in dir(model):
        if name == "branches_":
            pd.testing.assert_frame_equal(loaded.branches_, model.branches_, check_exact=True)
        elif name.endswith("_") and not name.startswith("_") and name != "curves_":
            np.testing.assert_equal(getattr(loaded, name), getattr(model, name))
    return loaded


@pytest.fixture(scope="module")
def tree():
    return SubspaceTree().fit(GAPPY, time=FORK.position, **KNOWN)


@pytest.fixture(scope="module")
def tree_file(tree, tmp_path_factory):
    tree.save(path := tmp_path_factory.mktemp("tree") / "model")
    return path


@pytest.mark.parametrize(
    "model",
    [
        SubspaceCurve(standardize=True),
        SubspaceCurve(method="eigenvalue", sigma=[1, 2], df=np.array([6, 9])),
        SubspaceCurve(n_dims=1, random_state=np.random.default_rng(0)),
        PrincipalCurve(df=np.float32(5), closed=False, init=TABLE.c, end=TABLE.iloc[0]),
        KernelSubspace(sigma=1),
        CurveDecomposition(n_linear=2),
        CurveDecomposition(),
    ],
)
def test_round_trip_is_exact(model, tmp_path):
    assert_round_trip(model.fit(TABLE), TABLE, tmp_path)


def test_a_tree_with_everything_known_and_its_lineage(tree, tmp_path):
    assert (tree.n_tips_, tree.batches_, tree.n_covariates_) == (3, ["a", "é"], 1)
    for model in (tree, tree.lineage(1)):
        assert_round_trip(model, GAPPY, tmp_path, **KNOWN)


@pytest.mark.parametrize("factor", [1e-120, 1e120])
def test_extreme_units(factor, tmp_path):
    X = LOOP.X * factor
    assert_round_trip(SubspaceCurve().fit(X, time=LOOP.position * factor), X, tmp_path)


def test_abundances(tmp_path):
    rng = np.random.default_rng(0)
    counts = rng.poisson(30 * np.exp(-np.square((rng.random((150, 1)) - np.linspace(0, 1, 20)) / 0.12)))
    assert assert_round_trip(SubspaceCurve().fit(counts), counts, tmp_path).scaling_ == "abundance"


@pytest.mark.parametrize(
    ("time", "period", "kind"),
    [
        (24 * LOOP.position, 24, "number"),
        (pd.to_timedelta(LOOP.position, "D"), pd.Timedelta(days=1), "duration"),
        (pd.Timestamp("2024") + pd.to_timedelta(LOOP.position, "D"), None, "date"),
    ],
)
def test_clocks_keep_their_kind(time, period, kind, tmp_path):
    model = SubspaceCurve().fit(TABLE, time=time, period=period)
    assert assert_round_trip(model, TABLE, tmp_path)._model.clock.kind == kind
    assert assert_round_trip(model.orient(TABLE, by=LOOP.position), TABLE, tmp_path)._model.clock.kind == "number"
    assert assert_round_trip(model.orient(TABLE, by=time), TABLE, tmp_path)._model.clock.kind == kind


def test_a_loaded_model_forgets_the_findings_of_an_earlier_orientation(tmp_path):
    X, t = arc()
    with pytest.warns(UserWarning, match="not at an end"):
        model = SubspaceCurve().fit(X).orient(X, start=np.abs(t - 1.5) < 0.1)
    loaded = assert_round_trip(model, X, tmp_path)
    assert "given as the start" in describe_fit(loaded)
    assert "given as the start" not in describe_fit(loaded.orient(X, start=t < 0.1))


def test_orientation_is_saved(tmp_path):
    model = SubspaceCurve().fit(TABLE).orient(TABLE, start=5).reverse()
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(subcurve.load(tmp_path / "model").transform(TABLE), model.transform(TABLE))


def test_version_1_file_still_gives_its_results():
    model, expected = subcurve.load(VERSION_1), pd.read_csv(FIXTURES / "version1_results.csv")
    rows = expected[model.feature_names_in_]
    projection = model.project(rows)
    np.testing.assert_allclose(projection.position, expected.position, atol=1e-9)
    np.testing.assert_allclose(projection.distance, expected.distance, atol=1e-9)
    np.testing.assert_array_equal(projection.outlier, expected.outlier)
    np.testing.assert_allclose(model.score_samples(rows), expected.log_density, atol=1e-9)
    assert (model.curved_, model.closed_, model.standardize) == (True, False, True)


@pytest.mark.parametrize("name", ["loop", "line", "plain", "eigenvalue", "kernel", "decomposition"])
def test_version_1_files_of_every_kind_give_what_that_release_gave(name, tmp_path):
    model, expected = subcurve.load(FIXTURES / f"version1_{name}.subcurve"), np.load(FIXTURES / f"version1_{name}.npz")
    X = expected["X"]
    np.testing.assert_allclose(model.transform(X), expected["transform"], atol=1e-9)
    if "distance" in expected:
        np.testing.assert_allclose(model.project(X).distance, expected["distance"], atol=1e-9)
        np.testing.assert_array_equal(model.project(X).outlier, expected["outlier"])
        np.testing.assert_allclose(model.score_samples(X), expected["log_density"], atol=1e-9)
        # That release cut intervals off at the ends of the curve.
        change = np.abs(model.position_interval(X) - expected["interval"]) / np.diff(expected["interval"])
        assert np.median(change) < 0.02
        assert change.max() < 0.25
    assert_round_trip(model, X, tmp_path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: b"", "not a subcurve model"),
        (lambda data: b"\x80\x04pickle", "not a subcurve model"),
        (lambda data: data[:-100], "damaged"),
        (lambda data: data.replace(b'"df"', b'"dg"'), "checksum"),
        (lambda data: data.replace(b"model 1", b"model 3"), "newer subcurve"),
        (lambda data: signed(b"[" * 100_000), "damaged"),
        (lambda data: signed(data.split(b"\n")[1].replace(b'"shape": [3]', b'"shape": [99999999999]')), "damaged"),
    ],
)
def test_bad_files_get_a_clear_error(change, cause, tmp_path):
    (tmp_path / "model").write_bytes(change(VERSION_1.read_bytes()))
    with pytest.raises(ValueError, match=cause):
        subcurve.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("field", "change"),
    [
        ("skeleton.parents", lambda old: encode(np.arange(old["shape"][0]) + 1)),
        ("mixture.parents", lambda old: encode(np.arange(old["shape"][0]) - 1)),
        ("mixture.parents", lambda old: encode(np.arange(old["shape"][0]) / 2)),
        ("skeleton.closed", lambda old: True),
        ("mixture.tail", lambda old: old + 1),
        ("mixture.width", lambda old: encode(np.full(old["shape"], 1e-320))),
        ("metric", lambda old: encode(np.full(old["shape"], 1e308))),
        ("cv_results.df", lambda old: [10**400] * len(old)),
        ("mixture.noise", lambda old: encode(np.full(old["shape"], 2))),
        ("factors", lambda old: {"loadings": encode(np.eye(3, 2)), "uniqueness": encode(np.full(3, 1e-30))}),
        ("clock.times", lambda old: encode(np.ones(2))),
        ("clock.kind", lambda old: "moon"),
        ("effects.labels", lambda old: ["a", "a"]),
        ("shape", lambda old: "groups"),
        ("findings", lambda old: {"groups": 2, "group_column": 3}),
        ("findings", lambda old: {"gap_share": 0.1}),
        ("orientation", lambda old: {"confounded_batch": 2}),
        ("cv_results.chosen", lambda old: ["yes"] * len(old)),
        ("cv_results", lambda old: {name: column for name, column in old.items() if name != "score"}),
    ],
)
def test_impossible_fields_are_refused(field, change, tree_file, tmp_path):
    document = json.loads(tree_file.read_bytes().split(b"\n")[1])
    *way, name = field.split(".")
    part = reduce(dict.get, way, document["fit"])
    part[name] = change(part[name])
    (tmp_path / "model").write_bytes(signed(json.dumps(document).encode(), 2))
    with pytest.raises(ValueError, match="damaged"):
        subcurve.load(tmp_path / "model")


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=2),
    max_leaves=4,
)


@pytest.mark.parametrize("version", [1, 2])
@quick(200)
@given(data=st.data())
def test_any_altered_field_is_refused_or_gives_a_usable_model(version, data, tree_file, tmp_path_factory):
    document = part = json.loads((VERSION_1 if version == 1 else tree_file).read_bytes().split(b"\n")[1])
    key = data.draw(st.sampled_from(["fit"] * 8 + list(part)))
    while isinstance(part[key], dict) and part[key] and data.draw(st.integers(0, 3)):
        part = part[key]
        key = data.draw(st.sampled_from(list(part)))
    part[key] = deepcopy(data.draw(json_values | st.sampled_from(list(document["fit"].values()))))
    path = tmp_path_factory.getbasetemp() / "altered"
    path.write_bytes(signed(json.dumps(document).encode(), version))
    try:
        model = subcurve.load(path)
    except ValueError as error:
        if "damaged" in str(error):
            return
        raise
    rows = pd.DataFrame(np.ones((2, 3)), columns=getattr(model, "feature_names_in_", None))
    known = {"batch": model.batches_[:1] * 2, "covariates": [0, 1]} if getattr(model, "batches_", None) else {}
    with np.errstate(all="ignore"):
        assert model.transform(rows, **known).shape[0] == 2
