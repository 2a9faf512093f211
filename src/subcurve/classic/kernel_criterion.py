"""Chang and Kustra's criterion: the top eigenvalue of the centred Gaussian kernel matrix of X @ H.

The matrix is never formed. Its top eigenfunction is sought among the kernels centred on a few
landmark rows (Nystrom), which makes the value and its gradient linear in the number of rows.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.linalg import eigh, solve_triangular
from scipy.optimize import minimize

from subcurve import compiled
from subcurve.arrays import Array, orthonormal, squared_norms

_CANDIDATE_ROWS = 512
_MOST_LANDMARKS = 256
_EXACT_ROWS = 128
_RANDOM_STARTS = 4


def top_eigenvalue(points: Array, shares: Array, basis: Array, sigma: float) -> tuple[float, Array]:
    """The eigenvalue per row (the variance of the first kernel component) and its gradient in `basis`.

    `points` are centred and in random order. `shares` are their weights, summing to one.
    """
    inside = points @ basis / np.sqrt(sigma)
    marks, root = _landmarks(inside[:_CANDIDATE_ROWS], 1e-9 if len(points) <= _EXACT_ROWS else 2e-3)
    kernel = _kernel(inside[marks], inside)
    centred = (kernel - (kernel @ shares)[:, None]) * np.sqrt(shares)
    inverse = solve_triangular(root, np.eye(len(marks)), lower=True, check_finite=False)
    features = inverse @ centred if len(points) <= _EXACT_ROWS else None
    covariance = inverse @ (centred @ centred.T) @ inverse.T if features is None else features @ features.T
    values, vectors = eigh(covariance, subset_by_index=[len(marks) - 1] * 2, check_finite=False)
    if not len(values):  # LAPACK finds none if the top ones are tied, as when no two rows are near each other.
        values, vectors = eigh(covariance, check_finite=False)
    value, mixture = float(values[-1]), inverse.T @ vectors[:, -1]

    # The value is var(f) / |f|^2 for f = mixture @ kernel, and each part is a sum over pairs of rows.
    component = np.sqrt(shares) * (mixture @ centred)
    at_marks = (points[marks], inside[marks], mixture)
    gradient = 2 * _pair_gradient(kernel, *at_marks, points, inside, component)
    gradient -= value * _pair_gradient(kernel[:, marks], *at_marks, *at_marks)
    return value, gradient / np.sqrt(sigma)


def maximise(
    points: Array, shares: Array, sigma: float, starts: Sequence[Array], max_iter: int
) -> tuple[float, Array, int, bool]:
    """L-BFGS from each start: the best value, its orthonormal basis, the steps taken and whether they settled."""
    shape = starts[0].shape

    def loss(flat: Array) -> tuple[float, Array]:
        # The criterion depends only on the span, so any matrix can stand for its orthonormal factor.
        basis, triangle = np.linalg.qr(flat.reshape(shape))
        value, gradient = top_eigenvalue(points, shares, basis, sigma)
        gradient = (gradient - basis @ (basis.T @ gradient)) @ np.linalg.inv(triangle).T
        value = max(value, 1e-300)
        return -np.log(value), -gradient.ravel() / value

    options = {"maxiter": max_iter, "ftol": 1e-6, "gtol": 1e-4, "maxls": 6}
    results = [minimize(loss, start.ravel(), jac=True, method="L-BFGS-B", options=options) for start in starts]
    best = min(results, key=lambda result: round(result.fun, 7))
    return float(np.exp(-best.fun)), orthonormal(best.x.reshape(shape)), max(best.nit, 1), best.status != 1


def starting_bases(n_dims: int, n_kept: int, rng: np.random.Generator) -> list[Array]:
    """Runs of neighbouring principal axes from the widest to the narrowest, and some random subspaces."""
    offsets = np.unique(np.linspace(0, n_dims - n_kept, 5).astype(int))
    randoms = [orthonormal(rng.normal(size=(n_dims, n_kept))) for _ in range(_RANDOM_STARTS * (n_dims > n_kept))]
    return [np.eye(n_dims, n_kept, -offset) for offset in offsets] + randoms


def _kernel(a: Array, b: Array) -> Array:
    left = np.column_stack([2 * a, -squared_norms(a), np.ones(len(a))])
    exponent = left @ np.column_stack([b, np.ones(len(b)), -squared_norms(b)]).T
    return np.exp(np.clip(exponent, -200, 0, out=exponent), out=exponent)


def _landmarks(candidates: Array, tolerance: float) -> tuple[Array, Array]:
    """Rows whose kernels nearly span those of all candidates, and the Cholesky factor of their matrix."""
    factor = np.zeros((min(len(candidates), _MOST_LANDMARKS), len(candidates)))
    marks = np.zeros(len(factor), np.int64)
    count = _pivoted_cholesky(np.array(candidates.T, order="C"), tolerance, factor, marks)
    return marks[:count], factor[:count, marks[:count]].T


def _pair_gradient(
    kernel: Array, rows_a: Array, inside_a: Array, a: Array, rows_b: Array, inside_b: Array, b: Array
) -> Array:
    """Gradient of sum_ij a_i b_j exp(-|inside_a_i - inside_b_j|^2) in the map from rows to `inside`."""
    pull_a = kernel @ np.column_stack([b, inside_b * b[:, None]]) * a[:, None]
    pull_b = kernel.T @ np.column_stack([a, inside_a * a[:, None]]) * b[:, None]
    from_a, from_b = pull_a[:, :1] * inside_a - pull_a[:, 1:], pull_b[:, :1] * inside_b - pull_b[:, 1:]
    return -2 * (rows_a.T @ from_a + rows_b.T @ from_b)


@compiled.kernel
def _pivoted_cholesky(columns: Array, tolerance: float, factor: Array, marks: Array) -> int:
    """Take the worst-covered row next, until the mean uncovered share is below `tolerance`."""
    n_rows = columns.shape[1]
    covered = np.zeros(n_rows)
    for step in range(len(marks)):
        pivot, uncovered = 0, 0.0
        for row in range(n_rows):
            uncovered += 1 - covered[row]
            if covered[row] < covered[pivot] - 1e-12:
                pivot = row
        if uncovered < tolerance * n_rows:
            return step
        marks[step], new, scale = pivot, factor[step], 1 / math.sqrt(1 - covered[pivot])
        for column in range(len(columns)):
            centre = columns[column, pivot]
            for row in range(n_rows):
                new[row] -= (columns[column, row] - centre) * (columns[column, row] - centre)
        for row in range(n_rows):
            new[row] = math.exp(max(new[row], -200.0))
        for earlier in range(step):
            old, share = factor[earlier], factor[earlier, pivot]
            for row in range(n_rows):
                new[row] -= share * old[row]
        for row in range(n_rows):
            new[row] *= scale
            covered[row] += new[row] * new[row]
    return len(marks)
