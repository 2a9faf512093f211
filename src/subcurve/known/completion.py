"""What a row with measurement errors would be without them. A missing cell is an infinite error.

Each cell is taken to be a few shared normal factors plus noise of its own. That gives the expected row, and the
covariance of what is still in doubt.
"""

import math
from dataclasses import dataclass

import numpy as np

from subcurve.arrays import Array
from subcurve.caching import cached_property
from subcurve.compiled import kernel

_MOST_FACTORS = 24
_ROWS = 1_500
_STEPS = 60
_PRIOR_ROWS = 5
_LEAST_NOISE = 1e-8  # of a column's variance


@dataclass(frozen=True)
class Factors:
    """Centred rows have covariance loadings @ loadings.T + diag(uniqueness)."""

    loadings: Array
    uniqueness: Array

    def complete(self, rows: Array, errors: Array, projection: Array, scored: bool = False) -> tuple[Array, Array]:
        """Overwrite `rows` with their expected values. Returns each one's covariance in `rows @ projection`.

        `errors` are variances. Cells with an infinite one must hold zero. If `scored`, it also returns the log
        density of what was seen of each row that has an error.
        """
        doubt, density = np.zeros((len(rows), *projection.shape[1:] * 2)), np.zeros(len(rows) * scored)
        if scored:
            seen, variance = np.isfinite(errors), self.uniqueness + errors
            density -= np.sum(rows * rows / variance + np.log(np.where(seen, 2 * np.pi * variance, 1)), axis=1) / 2
        loadings, projection = np.ascontiguousarray(self.loadings), np.ascontiguousarray(projection)
        _complete(rows, errors, loadings, self.uniqueness, self._precision, projection, doubt, density)
        return doubt, density

    @cached_property
    def _precision(self) -> Array:
        """Of the factors, given a row without errors."""
        return np.eye(self.loadings.shape[1]) + (self.loadings.T / self.uniqueness) @ self.loadings


def count_factors(variances: Array, rest: float, n_columns: int, size: float) -> tuple[int, float]:
    """How many of these descending variances stand above the noise, and the mean variance of all other directions.

    `rest` is the variance of each direction that is not listed.
    """
    n_left = n_columns - np.arange(len(variances))
    means = (np.cumsum(variances[::-1])[::-1] + rest * (n_columns - len(variances))) / n_left
    is_noise = variances <= means * (1 + np.sqrt(n_left / size)) ** 2 * 1.1  # Marchenko and Pastur's edge
    return (int(is_noise.argmax()), float(means[is_noise.argmax()])) if is_noise.any() else (len(variances), rest)


def from_spectrum(axes: Array, variances: Array, rest: float, size: float) -> Factors:
    count, noise = count_factors(variances, rest, len(axes), size)
    return Factors(axes[:, :count] * np.sqrt(np.maximum(variances[:count] - noise, 0)), np.full(len(axes), noise))


def fit_factors(rows: Array, errors: Array, shares: Array) -> tuple[Factors, Array]:
    """Factor analysis, by EM on the cells that were seen. Also gives the columns' means."""
    rows, errors, shares = rows[:_ROWS], errors[:_ROWS], shares[:_ROWS] / shares[:_ROWS].sum()
    seen, size, n_columns = np.isfinite(errors), 1 / (shares @ shares), rows.shape[1]
    spread = np.sqrt(shares @ rows**2 / np.maximum(shares @ seen, 1e-300))
    spread = np.where(spread > 0, spread, 1e-6 * spread.max())
    rows, errors = rows / spread, errors / spread**2
    _, roots, axes = np.linalg.svd(rows * np.sqrt(shares)[:, None], full_matrices=False)
    count = max(min(n_columns - 1, _MOST_FACTORS, int(size * seen.mean() // 4)), 0)
    loadings, noise, mean, last = axes[:count].T * roots[:count], np.full(n_columns, 0.1), np.zeros(n_columns), math.inf
    for step in range(_STEPS):
        count, weight = loadings.shape[1], 1 / (noise + errors)
        pairs = (loadings[:, :, None] * loadings[:, None, :]).reshape(n_columns, -1)
        doubt = np.linalg.inv((weight @ pairs).reshape(len(rows), count, count) + np.eye(count))
        scores = np.einsum("iab,ib->ia", doubt, (weight * (rows - mean)) @ loadings)
        # Regress each column on the factors and a constant.
        scores = np.column_stack([scores, np.ones(len(rows))])
        moments = scores[:, :, None] * scores[:, None, :]
        moments[:, :count, :count] += doubt
        weighted = weight * shares[:, None]
        normal = (weighted.T @ moments.reshape(len(rows), -1)).reshape(n_columns, count + 1, count + 1)
        normal += np.eye(count + 1) * (1e-12 + weighted.sum(axis=0) / size / 10)[:, None, None]
        fitted = np.linalg.solve(normal, ((weighted * rows).T @ scores)[:, :, None])[:, :, 0]
        loadings, mean = fitted[:, :count], fitted[:, count]
        pairs = (loadings[:, :, None] * loadings[:, None, :]).reshape(n_columns, -1)
        squares = np.square(rows - scores @ fitted.T) + doubt.reshape(len(rows), -1) @ pairs.T
        # A few rows' worth of the typical column's noise keeps any one from vanishing.
        change = (np.sum(weighted * weight * squares, axis=0) + 1e-300) / (weighted.sum(axis=0) + 1e-300)
        noise = np.maximum(
            (size * noise * change + _PRIOR_ROWS * np.median(noise)) / (size + _PRIOR_ROWS), _LEAST_NOISE
        )
        # Giving the factors mean zero and variance one at each step (parameter expansion) settles far sooner.
        centre, second = shares @ scores[:, :count], np.tensordot(shares, moments, 1)[:count, :count]
        mean, loadings = mean + loadings @ centre, loadings @ np.linalg.cholesky(second - np.outer(centre, centre))
        axes, roots, _ = np.linalg.svd(loadings / np.sqrt(noise)[:, None], full_matrices=False)
        # Factors that are no wider than chance makes them only slow the rest down.
        count = count_factors(roots**2 + 1, 1.0, n_columns, size * seen.mean() ** 2)[0] if step >= 2 else count
        loadings = axes[:, :count] * roots[:count] * np.sqrt(noise)[:, None]
        if abs((level := float(np.log(noise).mean())) - last) < 3e-3:
            break
        last = level
    return Factors(loadings * spread[:, None], noise * spread**2), mean * spread


def as_observations(coordinates: Array, doubt: Array, covariance: Array) -> tuple[Array, Array]:
    """What the cells alone say, and its error covariance: the expected coordinates less the pull towards their mean."""
    kept = (1 + 1e-4) * np.eye(len(covariance)) - doubt @ np.linalg.pinv(covariance, hermitian=True)
    both = np.linalg.solve(kept, np.concatenate([coordinates[:, :, None], doubt], axis=2))
    return both[:, :, 0], (both[:, :, 1:] + both[:, :, 1:].transpose(0, 2, 1)) / 2


@kernel
def _complete(
    rows: Array,
    errors: Array,
    loadings: Array,
    uniqueness: Array,
    precision: Array,
    projection: Array,
    doubt: Array,
    density: Array,
) -> None:
    (n_columns, count), n_dims = loadings.shape, projection.shape[1]
    root, sides = np.zeros((count, count)), np.zeros((n_dims + 1, count))
    lost = np.zeros(n_columns)  # the share of each cell's own noise that its error hides
    for row in range(len(rows)):
        n_affected = 0
        for column in range(n_columns):
            lost[column] = 1 - uniqueness[column] / (uniqueness[column] + errors[row, column])
            n_affected += lost[column] > 0
        if n_affected == 0:
            continue
        for a in range(count):
            for b in range(a + 1):
                root[a, b] = precision[a, b]
            for side in range(n_dims + 1):
                sides[side, a] = 0.0
        for column in range(n_columns):
            value = rows[row, column] * (1 - lost[column]) / uniqueness[column]
            for a in range(count):
                sides[n_dims, a] += value * loadings[column, a]
            if lost[column] > 0:
                for a in range(count):
                    removed = lost[column] / uniqueness[column] * loadings[column, a]
                    for b in range(a + 1):
                        root[a, b] -= removed * loadings[column, b]
                for dim in range(n_dims):
                    part = lost[column] * projection[column, dim]
                    for a in range(count):
                        sides[dim, a] += part * loadings[column, a]
                    for other in range(n_dims):
                        doubt[row, dim, other] += part * uniqueness[column] * projection[column, other]
        for a in range(count):  # Cholesky, with forward substitution on every side
            for b in range(a + 1):
                entry = root[a, b]
                for c in range(b):
                    entry -= root[a, c] * root[b, c]
                root[a, b] = entry / root[b, b] if b < a else math.sqrt(max(entry, 1.0))
            for side in range(n_dims + 1):
                entry = sides[side, a]
                for c in range(a):
                    entry -= root[a, c] * sides[side, c]
                sides[side, a] = entry / root[a, a]
        for dim in range(n_dims):
            for other in range(n_dims):
                for a in range(count):
                    doubt[row, dim, other] += sides[dim, a] * sides[other, a]
        for a in range(count if len(density) else 0):
            density[row] += sides[n_dims, a] * sides[n_dims, a] / 2 - math.log(root[a, a])
        for a in range(count - 1, -1, -1):
            sides[n_dims, a] /= root[a, a]
            for c in range(a):
                sides[n_dims, c] -= root[a, c] * sides[n_dims, a]
        for column in range(n_columns):
            if lost[column] > 0:
                expected = 0.0
                for a in range(count):
                    expected += loadings[column, a] * sides[n_dims, a]
                rows[row, column] += lost[column] * (expected - rows[row, column])
