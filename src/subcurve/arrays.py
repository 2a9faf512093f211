"""Array types, and the few weighted summaries that every stage needs."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from subcurve.compiled import kernel

Array = NDArray[Any]

_VALUES_AT_ONCE = 16_000


def is_even(values: Array) -> bool:
    return not np.count_nonzero(values != values[0])


def weighted_quantiles(values: Array, weights: Array, shares: tuple[float, ...]) -> Array:
    """For each share, the smallest value with at least that share of the weight at or below it."""
    # The allowance keeps rounding from deciding when a value has exactly that share below it.
    goals = [share - 1e-9 for share in shares]
    if weights[0] and is_even(weights):  # Sorting is much quicker than ranking.
        return np.sort(values).take([max(math.ceil(goal * len(values)) - 1, 0) for goal in goals])
    order = values.argsort()
    below = weights[order].cumsum()
    return values[order[below.searchsorted(np.array(goals) * below[-1])]]


def far_fence(squared_distances: Array, weights: Array) -> float:
    """Tukey's fence for far outliers, squared: 3.6 standard deviations of normal noise in one direction.

    In many directions distances bunch together, so it is also at least 1.5 times their median.
    """
    low, middle, high = np.sqrt(weighted_quantiles(squared_distances, weights, (0.25, 0.5, 0.75)))
    return float(max(high + 3 * (high - low), 1.5 * middle)) ** 2


def mean_and_covariance(points: Array, weights: Array) -> tuple[Array, Array]:
    shares, centred = weights / weights.sum(), np.array(points, float, order="C")
    mean = shares @ centred
    _centre_and_weigh(centred, mean, np.sqrt(shares, dtype=float))
    return mean, centred.T @ centred


@kernel
def _centre_and_weigh(points: Array, mean: Array, factors: Array) -> None:
    for row in range(len(points)):
        for column in range(len(mean)):
            points[row, column] = (points[row, column] - mean[column]) * factors[row]


def centred_times(points: Array, origin: Array, matrix: Array) -> Array:
    """(points - origin) @ matrix, a few rows at a time: fresh memory for all of them costs more than the sums."""
    product, size = np.empty((len(points), matrix.shape[1])), max(_VALUES_AT_ONCE // max(len(matrix), 1), 256)
    for first in range(0, len(points), size):
        np.matmul(points[first : first + size] - origin, matrix, out=product[first : first + size])
    return product


def take_rows(table: Any, rows: Array | slice) -> Any:
    """table[rows], which for short rows of an array is several times slower than `take`."""
    if (
        type(table) is np.ndarray
        and table.flags.c_contiguous
        and not isinstance(rows, slice)
        and rows.dtype.kind == "i"
    ):
        return table.take(rows, axis=0)
    return table[rows]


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
