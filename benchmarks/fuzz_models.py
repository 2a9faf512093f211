"""Alter saved models at random for some seconds: each must be refused clearly, or load and work.

    python benchmarks/fuzz_models.py [SECONDS]

The checksum is renewed after each change, so that the checks behind it are reached.
"""

import base64
import hashlib
import json
import random
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

import subcurve
from subcurve import datasets
from subcurve.diagnostics import describe_fit
from subcurve.io.model_file import VERSION

VERSION_1 = Path(__file__).parents[1] / "tests/io/fixtures/version1_loop.subcurve"
METHODS = ("transform", "score", "position_interval", "reconstruction_error", "adjusted", "predict", "predict_proba")
CLEAR_ERRORS = ("too large to work with", "The model was fitted with")
ODD_NUMBERS = [0, -1, 1, 2, 1e-320, 1e308, -1e308, 10**30, 10**400, float("nan"), float("inf")]
ODD_VALUES = [*ODD_NUMBERS, None, True, "", "auto", [], [0], [0, 10**15], [-1, 1], [[]], {}, {"shape": [], "data": ""}]


def alter(node, rng):
    key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
    key = "fit" if isinstance(node, dict) and "fit" in node and rng.random() < 0.8 else key
    if key == "data" and isinstance(node[key], str) and len(node[key]) > 8:
        values = np.frombuffer(base64.b64decode(node[key]), "<f8").copy()
        values[rng.choice([slice(None), rng.randrange(len(values))])] = rng.choice([*ODD_NUMBERS[:7], 1e-30, 1e30])
        node[key] = base64.b64encode(values.tobytes()).decode()
    elif isinstance(node[key], bool) and rng.random() < 0.5:
        node[key] = not node[key]
    elif isinstance(node[key], dict | list) and node[key] and rng.random() < 0.85:
        alter(node[key], rng)
    elif rng.random() < 0.2:
        del node[key]
    else:
        node[key] = json.loads(json.dumps(rng.choice(ODD_VALUES)))


def exercise(model, X, known):
    """Kernels do not check indexes, so run with NUMBA_BOUNDSCHECK=1 to see a read out of bounds."""
    for name in METHODS:
        if hasattr(model, name):
            getattr(model, name)(X, **known)
    if not hasattr(model, "project"):
        return
    model.project(X, **known).point, model.sample(3), describe_fit(model)
    if model._model.clock is not None:
        model.predict_time(X, **known)
    model.orient(X, start=0, **known).transform(X, **known)
    if isinstance(model, subcurve.SubspaceTree):
        model.branches_, model.lineage(0).project(X, **known)
    else:
        model.reverse().inverse_transform([0.5])


def use(path, X, known):
    with warnings.catch_warnings(action="ignore"):  # Absurd but finite numbers may overflow.
        try:
            model = subcurve.load(path)
        except ValueError as error:
            if "damaged" not in str(error):
                raise
            return "refused"
        try:
            exercise(model, X, known)
        except ValueError as error:
            if not any(words in str(error) for words in CLEAR_ERRORS):
                raise
    return "loaded"


def originals(path):
    """The version and body of each file, with rows for it and what is known of them."""
    rng, loop, fork = (
        np.random.default_rng(0),
        datasets.make_curve("ellipse", 90, n_noise=2),
        datasets.make_tree(300, n_noise=2, noise_scale=0.1),
    )
    gappy = np.where(rng.random(fork.X.shape) < 0.03, np.nan, fork.X)
    counts = rng.poisson(30 * np.exp(-np.square((rng.random((90, 1)) - np.linspace(0, 1, 12)) / 0.15)))
    known = {"batch": np.arange(300) % 2, "covariates": rng.normal(size=300), "errors": np.full((300, 1), 0.01)}
    fits = [
        (getattr(subcurve, name)().fit(loop.X), loop.X, {})
        for name in ("PrincipalCurve", "KernelSubspace", "CurveDecomposition")
    ]
    fits += [
        (subcurve.SubspaceCurve().fit(loop.X, time=loop.position, period=1), loop.X, {}),
        (subcurve.SubspaceCurve().fit(counts), counts, {}),
        (subcurve.SubspaceTree().fit(fork.X), gappy, {}),
        (
            subcurve.SubspaceTree().fit(gappy, time=fork.position, **known),
            gappy,
            known | {"batch": np.arange(300) % 2 * 2},
        ),
    ]
    for model, X, given in fits:
        model.save(path)
        yield VERSION, path.read_bytes().split(b"\n")[1], X[:16], {name: values[:16] for name, values in given.items()}
    yield 1, VERSION_1.read_bytes().split(b"\n")[1], loop.X[:16], {}


def main(seconds):
    rng, outcomes = random.Random(0), Counter()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        files, end = list(originals(path)), time.monotonic() + seconds
        while time.monotonic() < end:
            version, original, X, known = rng.choice(files)
            document = json.loads(original)
            for _ in range(rng.randint(1, 2)):
                alter(document, rng)
            body = bytearray(json.dumps(document).encode())
            if rng.random() < 0.1:
                body[rng.randrange(len(body))] = rng.randrange(256)
            path.write_bytes(b"subcurve-model %d %s\n%s" % (version, hashlib.sha256(body).hexdigest().encode(), body))
            try:
                outcomes[use(path, X, known)] += 1
            except Exception as error:
                place = [
                    step for step in traceback.extract_tb(error.__traceback__) if "site-packages" not in step.filename
                ][-1]
                outcomes[f"{type(error).__name__} in {place.name}: {str(error)[:60]}"] += 1
    print(*(f"{count:8} {outcome}" for outcome, count in outcomes.most_common()), sep="\n")
    return bool(set(outcomes) - {"refused", "loaded"})


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1]) if len(sys.argv) > 1 else 180))
