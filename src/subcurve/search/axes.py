"""Principal axes of a sample, and which of its rows are typical enough to steer a search."""

import numpy as np
from scipy.linalg import lu
from scipy.special import chdtri

from subcurve.arrays import Array, mean_and_covariance, squared_norms, weighted_quantiles, whitener
from subcurve.blocks.scaler import Centred

MAX_AXES = 200
MAX_CURVE_DIMS = 10
LEADING_DIMS = (2, 3, 5, MAX_CURVE_DIMS)
_POWER_STEPS = 3
_RANK_TOLERANCE = 1e-12  # of the largest variance: about the rounding of single precision
_MOST_TRIMMED = 0.1


def supported_dims(size: float) -> int:
    """How many leading axes this many rows can give a covariance for."""
    return int(max(size // 10, min(MAX_CURVE_DIMS, size // 4), 2))


def searchable_dims(size: float) -> int:
    """How many leading axes this many rows can be searched in before chance patterns take over."""
    return int(max(size // 4, 2))


def is_leading(projection: Array) -> bool:
    """Whether it simply takes the first few axes."""
    return np.array_equal(projection, np.eye(*projection.shape))


def leading_axes(sample: Centred, shares: Array, rng: np.random.Generator, n_axes: int = MAX_AXES) -> Array:
    """Orthonormal columns that span the sample, or else about its `n_axes` widest directions."""
    n_rows, n_columns = sample.values.shape
    if n_columns <= n_axes:
        return np.eye(n_columns)
    if n_columns <= min(3 * n_axes, n_rows):
        return np.linalg.eigh(sample.second_moments(shares))[1][:, : -n_axes - 1 : -1]
    # Random mixtures of rows, unlike random directions, turn with the data.
    mixtures = rng.normal(size=(n_rows, min(n_axes, n_rows)))
    for _ in range(_POWER_STEPS if n_rows > n_axes else 0):
        mixtures = lu(sample.times(sample.weighted_sums(mixtures * shares[:, None]).T), permute_l=True)[0]
    return np.linalg.qr(sample.weighted_sums(mixtures * shares[:, None]).T)[0]


def principal_axes(points: Array, weights: Array) -> tuple[Array, Array, Array]:
    """The mean, the axes along which the points vary as columns, and their variances, widest first."""
    mean, covariance = mean_and_covariance(points, weights)
    variances, axes = np.linalg.eigh(covariance)
    kept = np.flatnonzero(variances > _RANK_TOLERANCE * max(variances[-1], 0))[::-1]
    # A fixed mixture of the rows gives each axis a sign that turns with the data.
    mixture = np.sin(np.arange(1, min(len(points), 64) + 1) ** 2)
    signs = np.where(mixture @ (points[:64] - mean) @ axes[:, kept] < 0, -1, 1)
    return mean, axes[:, kept] * signs, variances[kept]


def own_axes(points: Array, weights: Array) -> Array:
    """The rotation onto the principal axes, or none if the points are flat in some direction."""
    axes = principal_axes(points, weights)[1]
    return axes if axes.shape[1] == len(axes) else np.eye(len(axes))


def whitening(points: Array, weights: Array) -> tuple[Array, Array]:
    """The matrix that gives principal components of spread one, and their variances before."""
    _, axes, variances = principal_axes(points, weights)
    return axes / np.sqrt(variances), variances


def typical_rows(points: Array, weights: Array, n_judges: int) -> Array:
    """A mask without the rows far outside the ellipsoid that the first `n_judges` centred rows fill."""
    n_dims = points.shape[1]
    judges, weights = points[:n_judges], weights[:n_judges]
    fence_ratio = 1.5 * chdtri(n_dims, 1e-3) / chdtri(n_dims, 0.5)
    # Start without the farthest rows, or a cluster of outliers would stretch the ellipsoid round itself.
    distance = squared_norms(judges)
    kept = distance <= weighted_quantiles(distance, weights, (1 - _MOST_TRIMMED,)) * (1 + 1e-9)
    for _ in range(4):
        mean, covariance = mean_and_covariance(judges, weights * kept)
        metric = whitener(covariance + _RANK_TOLERANCE * (np.trace(covariance) or 1) * np.eye(n_dims))
        distance = squared_norms((judges - mean) @ metric.T)
        median, most = weighted_quantiles(distance, weights, (0.5, 1 - _MOST_TRIMMED))
        fence = max(fence_ratio * median, most * (1 + 1e-9))
        if np.array_equal(kept, kept := distance <= fence):
            break
    return np.concatenate([kept, squared_norms((points[n_judges:] - mean) @ metric.T) <= fence])
