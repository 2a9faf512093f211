"""Orders as ranks from 0 to 1, and how well two of them agree along a line or round a loop."""

import numpy as np

from subcurve.arrays import Array


def unit_ranks(values: Array, weights: Array | None = None) -> Array:
    """The share of the weight below each value, counting ties by half."""
    _, level = np.unique(values, return_inverse=True)
    at_level = np.bincount(level, weights)
    return ((np.cumsum(at_level) - at_level / 2) / at_level.sum())[level]


def match(ours: Array, theirs: Array, closed: bool) -> tuple[float, int, float]:
    """For two sets of ranks: their agreement from 0 to 1, and the sign and shift that turn ours into theirs.

    That is, theirs = 0.5 + sign (ours - 0.5) + shift. Only a loop is shifted. Agreement is Spearman's
    correlation, or round a loop the length of the mean of the differences as unit vectors.
    """
    if not closed:
        spread = ours.std() * theirs.std()
        correlation = float(np.mean((ours - ours.mean()) * (theirs - theirs.mean())) / spread) if spread else 0.0
        return abs(correlation), 1 if correlation >= 0 else -1, 0.0
    along, against = (np.exp(2j * np.pi * (theirs - sign * ours)).mean() for sign in (1, -1))
    mean, sign = (along, 1) if abs(along) >= abs(against) - 1e-12 else (against, -1)
    return float(abs(mean)), sign, float(np.angle(mean) / (2 * np.pi))


def turned_to(model: Array, ranks: Array, closed: bool) -> tuple[Array, float]:
    """`ranks` running the same way as `model`, from the same origin; and how well they agree."""
    strength, sign, shift = match(ranks, model, closed)
    return 0.5 + sign * (ranks - 0.5) + shift, strength


def agreement(one: Array, other: Array, closed: bool) -> float:
    """Of two orders, from 0 to 1, ignoring direction and a loop's origin."""
    return match(unit_ranks(one), unit_ranks(other), closed)[0]
