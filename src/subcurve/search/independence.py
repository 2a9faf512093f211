"""Non-Gaussian directions of whitened data, and how much each depends on the others."""

import numpy as np
from scipy.special import chdtri

from subcurve.arrays import Array, orthonormal

_UNMIX_STEPS = 18
_WINDOW = 10
_SPAN = 2.2  # standard deviations each side over which dependence is measured
_RIDGE = 0.02  # keeps the small wobble within the levels of a discrete direction from counting


def non_gaussian_directions(points: Array, shares: Array) -> Array:
    """A basis of unit columns for whitened principal axes, those farthest from normal first.

    In many dimensions ICA loses a faint direction among chance ones. But a curve's directions
    mostly mix only with axes of about their own variance, so it also runs in windows of neighbours.
    """
    n_dims = points.shape[1]
    pool = [unmix(points, shares, np.eye(n_dims), _UNMIX_STEPS)]
    for first in range(0, n_dims - _WINDOW // 2, _WINDOW // 2) if n_dims > _WINDOW else ():
        window = np.eye(n_dims)[:, first : first + _WINDOW]
        pool.append(window @ unmix(points @ window, shares, np.eye(window.shape[1]), _UNMIX_STEPS))
    directions = sharpen(points, shares, np.hstack(pool))
    directions = directions[:, np.argsort(-np.abs(flatness(points @ directions, shares)), kind="stable")]
    chosen, left = [], directions.copy()
    for _ in range(n_dims):
        novelty = np.sum(left * left, axis=0)
        chosen.append(int(np.argmax(novelty >= 0.5 * novelty.max())))
        new = left[:, chosen[-1]] / np.sqrt(novelty[chosen[-1]])
        left -= np.outer(new, new @ left)
    return directions[:, chosen]


def flatness(values: Array, shares: Array) -> Array:
    """For standardised columns: 0 if normal, above for flat or two-humped ones, as a curve's mostly are."""
    return np.sqrt(0.5) - shares @ np.exp(-0.5 * values * values)


def unmix(points: Array, shares: Array, directions: Array, n_steps: int) -> Array:
    """FastICA from orthonormal `directions`.

    Kurtosis comes first, since it has no false optima; then a bounded contrast, which is more exact.
    """
    for step in range(n_steps):
        directions = orthonormal(_fixed_point(points, shares, directions, by_kurtosis=step < n_steps // 6))
    return directions


def sharpen(points: Array, shares: Array, directions: Array) -> Array:
    """Let each direction leave the right angles to the others, which a finite sample only nearly has.

    A discrete direction is then found exactly. One that runs off towards another stays as it was.
    """
    moved = directions
    for _ in range(3):
        moved = _fixed_point(points, shares, moved, by_kurtosis=False)
        moved /= np.maximum(np.linalg.norm(moved, axis=0), 1e-300)
    return np.where(np.abs(np.sum(moved * directions, axis=0)) > 0.9, moved, directions)


def _fixed_point(points: Array, shares: Array, directions: Array, by_kurtosis: bool) -> Array:
    values = points @ directions
    squares = values * values
    if by_kurtosis:
        return (points.T * shares) @ (values * squares) - 3 * directions
    bell = np.exp(-0.5 * squares)
    return (points.T * shares) @ (values * bell) - directions * (shares @ bell - shares @ (squares * bell))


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
