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

ODD_NUMBERS = [0, -1, 1, 2, 1e-320, 1e308, -1e308, 10**30, 10**400, float("nan"), float("inf")]
ODD_VALUES = [*ODD_NUMBERS, None, True, "", "auto", [], [0], [0, 10**15], [-1, 1], [[]], {}, {"shape": [], "data": ""}]


def alter(node, rng):
    key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
    key = "fit" if "fit" in node and rng.random() < 0.8 else key
    if key == "data" and isinstance(node[key], str) and len(node[key]) > 8:
        values = np.frombuffer(base64.b64decode(node[key]), "<f8").copy()
        values[rng.choice([slice(None), rng.randrange(len(values))])] = rng.choice(ODD_NUMBERS[:7])
        node[key] = base64.b64encode(values.tobytes()).decode()
    elif isinstance(node[key], dict | list) and node[key] and rng.random() < 0.85:
        alter(node[key], rng)
    elif rng.random() < 0.2:
        del node[key]
    else:
        node[key] = json.loads(json.dumps(rng.choice(ODD_VALUES)))


def use(path, X):
    try:
        model = subcurve.load(path)
    except ValueError as error:
        if "damaged" not in str(error):
            raise
        return "refused"
    with warnings.catch_warnings(action="ignore"):  # Absurd but finite numbers may overflow.
        try:
            for name in ("transform", "project", "score", "position_interval", "reconstruction_error"):
                getattr(model, name, len)(X)
        except ValueError as error:
            if "too large to work with" not in str(error):
                raise
    return "loaded"


def main(seconds):
    X, rng, outcomes = subcurve.datasets.make_curve("ellipse", 60, n_noise=2).X, random.Random(0), Counter()
    with tempfile.TemporaryDirectory() as folder:
        path, bodies = Path(folder, "model"), []
        for name in ("PrincipalCurve", "SubspaceCurve", "KernelSubspace", "CurveDecomposition"):
            getattr(subcurve, name)().fit(X).save(path)
            bodies.append(path.read_bytes().split(b"\n")[1])
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            document = json.loads(rng.choice(bodies))
            for _ in range(rng.randint(1, 2)):
                alter(document, rng)
            body = bytearray(json.dumps(document).encode())
            if rng.random() < 0.1:
                body[rng.randrange(len(body))] = rng.randrange(256)
            path.write_bytes(b"subcurve-model 1 %s\n%s" % (hashlib.sha256(body).hexdigest().encode(), body))
            try:
                outcomes[use(path, X[:5])] += 1
            except Exception as error:
                place = traceback.extract_tb(error.__traceback__)[-1]
                outcomes[f"{type(error).__name__} in {place.name}: {str(error)[:60]}"] += 1
    print(*(f"{count:8} {outcome}" for outcome, count in outcomes.most_common()), sep="\n")
    return bool(set(outcomes) - {"refused", "loaded"})


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1]) if len(sys.argv) > 1 else 180))
