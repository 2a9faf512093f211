"""Array types, and the few weighted summaries that every stage needs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

Array = NDArray[Any]


def weighted_quantiles(values: Array, weights: Array, shares: tuple[float, ...]) -> Array:
    """For each share, the smallest value with at least that share of the weight at or below it."""
    order = np.argsort(values)
    below = np.cumsum(weights[order])
    # The allowance keeps rounding from deciding when a value has exactly that share below it.
    return values[order[np.searchsorted(below, (np.array(shares) - 1e-9) * below[-1])]]


def far_fence(squared_distances: Array, weights: Array) -> float:
    """Tukey's fence for far outliers, squared: 3.6 standard deviations of normal noise in one direction.

    In many directions distances bunch together, so it is also at least 1.5 times their median.
    """
    low, middle, high = np.sqrt(weighted_quantiles(squared_distances, weights, (0.25, 0.5, 0.75)))
    return float(max(high + 3 * (high - low), 1.5 * middle)) ** 2


def mean_and_covariance(points: Array, weights: Array) -> tuple[Array, Array]:
    shares = weights / weights.sum()
    mean = shares @ points
    centred = points - mean
    centred *= np.sqrt(shares)[:, None]
    return mean, centred.T @ centred


def rounder(covariance: Array, roundness: float) -> Array:
    """With this share of it spread evenly over all directions."""
    return (1 - roundness) * covariance + roundness * np.trace(covariance) / len(covariance) * np.eye(len(covariance))


def whitener(covariance: Array) -> Array:
    """The lower-triangular L with L @ covariance @ L.T = I."""
    # LAPACK directly: NumPy's checks cost more than the work on matrices this small.
    root, _ = lapack.dpotrf(covariance, lower=1)
    return lapack.dtrtri(root, lower=1)[0]


def squared_norms(points: Array) -> Array:
    return np.einsum("ij,ij->i", points, points)


def orthonormal(matrix: Array) -> Array:
    """The nearest matrix with orthonormal columns."""
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right
