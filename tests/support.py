"""Small tables and measures that several test files share."""

import numpy as np
from hypothesis import settings
from scipy.stats import rankdata, spearmanr

from subcurve import PrincipalCurve, SubspaceCurve

CURVES = [PrincipalCurve, SubspaceCurve]


def quick(examples):
    return settings(max_examples=examples, deadline=None, derandomize=True, database=None)


def arc(n=300, sd=0.05, seed=0):
    """Rows round the upper half of the unit circle, and their angles."""
    rng = np.random.default_rng(seed)
    t = rng.uniform(0, np.pi, n)
    return np.c_[np.cos(t), np.sin(t)] + rng.normal(0, sd, (n, 2)), t


def order(position, truth, closed=False):
    """Rank agreement from 0 to 1, ignoring direction and a loop's origin."""
    position = np.ravel(position)
    if not closed:
        return abs(spearmanr(position, truth)[0])
    a, b = (2 * np.pi * rankdata(v) / len(v) for v in (position, truth))
    return max(abs(np.exp(1j * (a + sign * b)).mean()) for sign in (1, -1))


def rotation(n_columns, seed=0):
    return np.linalg.qr(np.random.default_rng(seed).normal(size=(n_columns, n_columns)))[0]


def points_along(model, count=200):
    return model.inverse_transform(np.linspace(0, model.length_, count))
