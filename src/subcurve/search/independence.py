"""Non-Gaussian directions of whitened data, and how much each depends on the others."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import chdtri

from subcurve.arrays import Array, orthonormal
from subcurve.blocks.threads import in_threads
from subcurve.compiled import kernel

DEPENDENCE_ROWS = 2_000
_WORK = 8e9  # multiplications for all steps together: about half a second
_KURTOSIS_STEPS = 3
_PART = 48  # directions. Fewer are not worth a thread.
_FLAT_WEIGHT = 24 / (16 * 3**0.5 - 27)
_SKEW_WEIGHT = 36 / (8 * 3**0.5 - 9)
_SPAN = 2.2  # standard deviations each side over which dependence is measured
_RIDGE = 0.02  # keeps the small wobble within the levels of a discrete direction from counting


def non_gaussian_directions(points: Array, shares: Array, n_threads: int) -> Array:
    """A basis of unit columns for whitened principal axes, those farthest from normal first."""
    # Directions that find nothing keep wandering, so more steps act as more starts.
    n_steps = int(np.clip(min(3 * points.shape[1], _WORK / points.size / points.shape[1]), 18, 150))
    directions = sharpen(points, shares, unmix(points, shares, np.eye(points.shape[1]), n_steps, n_threads), n_threads)
    return directions[:, np.argsort(-np.abs(flatness(points @ directions, shares)), kind="stable")]


def flatness(values: Array, shares: Array) -> Array:
    """For standardised columns: 0 if normal, above for flat or two-humped ones, as a curve's mostly are."""
    return np.sqrt(0.5) - shares @ np.exp(-0.5 * values * values)


def unmix(points: Array, shares: Array, directions: Array, n_steps: int, n_threads: int = 1) -> Array:
    """FastICA from orthonormal `directions`.

    Kurtosis comes first, since it has no false optima; then a bounded contrast, which is more exact.
    """
    points, shares = points.astype(np.float32), shares.astype(np.float32)
    for step in range(n_steps):
        move = partial(_fixed_point, points, shares, by_kurtosis=step < _KURTOSIS_STEPS)
        directions = orthonormal(by_direction(move, directions.astype(np.float32), n_threads).astype(float))
    return directions


def sharpen(points: Array, shares: Array, directions: Array, n_threads: int = 1) -> Array:
    """Let each direction leave the right angles to the others, which a finite sample only nearly has.

    A discrete direction is then found exactly. One that runs off towards another stays as it was.
    """
    moved = directions
    for _ in range(3):
        moved = by_direction(partial(_fixed_point, points, shares, by_kurtosis=False), moved, n_threads)
        moved /= np.maximum(np.linalg.norm(moved, axis=0), 1e-300)
    return np.where(np.abs(np.sum(moved * directions, axis=0)) > 0.9, moved, directions)


def by_direction(function: Callable[[Array], Array], directions: Array, n_threads: int) -> Array:
    """The results for a few dozen columns at a time, side by side. Rounding then does not depend on the threads."""
    if (n_parts := directions.shape[1] // _PART) < 2:
        return function(directions)
    return np.hstack(list(in_threads(function, np.array_split(directions, n_parts, axis=1), n_threads)))


def _fixed_point(points: Array, shares: Array, directions: Array, by_kurtosis: bool) -> Array:
    values = directions.T @ points.T
    squares = values * values
    if by_kurtosis:
        return ((values * squares * shares) @ points).T - 3 * directions
    slopes = _weigh_rows(values, np.exp(np.multiply(squares, -0.5, out=squares), out=squares), shares)
    moved = (values @ points).T - directions * slopes
    return moved / np.sqrt(np.linalg.norm(moved, axis=0) + 1e-30)


@kernel
def _weigh_rows(values: Array, bells: Array, shares: Array) -> Array:
    """Climb Hyvarinen's estimate of negentropy: one bounded term for flatness and one for skew.

    Each row of `values` is overwritten with the contrast's derivative, times `shares`. Gives its mean slope.
    """
    slopes = np.zeros(len(values), values.dtype)
    for direction in range(len(values)):
        value, bell = values[direction], bells[direction]
        mean_bell, mean_odd, mean_even, mean_cubic = 0.0, 0.0, 0.0, 0.0
        for i in range(len(shares)):
            weighted = shares[i] * bell[i]
            mean_bell += weighted
            mean_odd += weighted * value[i]
            mean_even += weighted * (1 - value[i] * value[i])
            mean_cubic += weighted * value[i] * (value[i] * value[i] - 3)
        flat, skew = _FLAT_WEIGHT * (0.5**0.5 - mean_bell), _SKEW_WEIGHT * mean_odd
        slopes[direction] = flat * mean_even + skew * mean_cubic
        for i in range(len(shares)):
            value[i] = shares[i] * bell[i] * (flat * value[i] + skew * (1 - value[i] * value[i]))
    return slopes


def count_waves(size: float) -> int:
    return int(np.clip(np.sqrt(size) / 2.2, 5, 10))


def waves(values: Array, shares: Array, size: float) -> Array:
    """Uncorrelated cosines of each standardised column, as (columns, waves, rows), times root shares."""
    cosines = np.empty((values.shape[1], count_waves(size) + 1, len(values)), np.float32)
    cosines[:, 0] = 1
    cosines[:, 1] = np.sin(np.clip(values.T, -_SPAN, _SPAN) * (np.pi / 2 / _SPAN))
    for wave in range(2, cosines.shape[1]):
        cosines[:, wave] = 2 * cosines[:, 1] * cosines[:, wave - 1] - cosines[:, wave - 2]
    centred = cosines[:, 1:]
    centred -= centred @ shares.astype(np.float32)[:, None]
    centred *= np.sqrt(shares).astype(np.float32)
    covariance = centred @ centred.transpose(0, 2, 1) + _RIDGE * np.eye(centred.shape[1])
    return np.linalg.inv(np.linalg.cholesky(covariance)).astype(np.float32) @ centred


def dependence(features: Array) -> Array:
    """For each pair of columns, the summed squared correlations of their `waves`."""
    n_columns, n_waves, _ = features.shape
    flat = features.reshape(n_columns * n_waves, -1)
    pairs = np.square(flat @ flat.T).reshape(n_columns, n_waves, n_columns, n_waves).sum(axis=(1, 3), dtype=float)
    np.fill_diagonal(pairs, 0)
    return pairs


def chance_dependence(size: float, n_tests: int, n_pairs: int = 1) -> float:
    """What `dependence`, summed over `n_pairs`, reaches by chance in one search in a thousand."""
    return float(chdtri(n_pairs * count_waves(size) ** 2, 1e-3 / n_tests)) / size
