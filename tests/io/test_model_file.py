"""Saved models: exact round trips, the version 1 fixture, and damaged files."""

import hashlib
import json
from copy import deepcopy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import quick

import subcurve
from subcurve import CurveDecomposition, KernelSubspace, PrincipalCurve, SubspaceCurve, datasets

FIXTURES = Path(__file__).parent / "fixtures"
VERSION_1 = FIXTURES / "version1.subcurve"
TABLE = pd.DataFrame(datasets.make_curve("ellipse", 200, n_noise=4).X, columns=list("abcdeé"))


def signed(body):
    return b"subcurve-model 1 %s\n%s" % (hashlib.sha256(body).hexdigest().encode(), body)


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
    model.fit(TABLE).save(tmp_path / "model")
    loaded = subcurve.load(tmp_path / "model")
    assert type(loaded) is type(model)
    np.testing.assert_array_equal(loaded.transform(TABLE), model.transform(TABLE))
    for name in ("score_samples", "position_interval", "reconstruction_error"):
        if hasattr(model, name):
            np.testing.assert_array_equal(getattr(loaded, name)(TABLE), getattr(model, name)(TABLE))
    for name in dir(model):
        if name.endswith("_") and not name.startswith("_") and name != "curves_":
            np.testing.assert_equal(getattr(loaded, name), getattr(model, name))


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


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: b"", "not a subcurve model"),
        (lambda data: b"\x80\x04pickle", "not a subcurve model"),
        (lambda data: data[:-100], "damaged"),
        (lambda data: data.replace(b'"df"', b'"dg"'), "checksum"),
        (lambda data: data.replace(b"model 1", b"model 2"), "newer subcurve"),
        (lambda data: signed(b"[" * 100_000), "damaged"),
        (lambda data: signed(data.split(b"\n")[1].replace(b'"shape": [3]', b'"shape": [99999999999]')), "damaged"),
    ],
)
def test_bad_files_get_a_clear_error(change, cause, tmp_path):
    (tmp_path / "model").write_bytes(change(VERSION_1.read_bytes()))
    with pytest.raises(ValueError, match=cause):
        subcurve.load(tmp_path / "model")


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=2),
    max_leaves=4,
)


@quick(300)
@given(data=st.data())
def test_any_altered_field_is_refused_or_gives_a_usable_model(data, tmp_path_factory):
    document = part = json.loads(VERSION_1.read_bytes().split(b"\n")[1])
    key = data.draw(st.sampled_from(["fit"] * 8 + list(part)))
    while isinstance(part[key], dict) and data.draw(st.integers(0, 3)):
        part = part[key]
        key = data.draw(st.sampled_from(list(part)))
    part[key] = deepcopy(data.draw(json_values | st.sampled_from(list(document["fit"].values()))))
    path = tmp_path_factory.getbasetemp() / "altered"
    path.write_bytes(signed(json.dumps(document).encode()))
    try:
        model = subcurve.load(path)
    except ValueError as error:
        if "damaged" in str(error):
            return
        raise
    rows = pd.DataFrame(np.ones((2, 3)), columns=getattr(model, "feature_names_in_", None))
    with np.errstate(all="ignore"):
        assert model.transform(rows).shape[0] == 2
