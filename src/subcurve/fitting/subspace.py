"""Move a subspace to where its curve fits best."""

from dataclasses import replace

import numpy as np
from scipy.linalg import eigh

from subcurve.arrays import Array, orthonormal
from subcurve.fitting import em
from subcurve.fitting.cloud import Cloud
from subcurve.fitting.em import CurveFit
from subcurve.smoothing import smooth

_MOST_TURNS = 12
_LEAST_TURN_GAIN = 0.01  # nats per row


def turn(fit: CurveFit, white: Cloud, basis: Array) -> tuple[CurveFit, Array]:
    """Alternate a Fisher scoring step for the orthonormal `basis` of whitened data with EM for the curve.

    EM alone would move the basis slowly wherever the curve is straight, because it takes noise
    along the curve for information.
    """
    for step in range(_MOST_TURNS if basis.shape[1] < white.n_dims else 0):
        slope = fit.mixture.slope(white.points @ basis)
        slope -= white.shares @ slope
        weighted = slope * white.shares[:, None]
        gradient = white.points.T @ weighted
        gradient -= basis @ (basis.T @ gradient)
        basis = orthonormal(basis + gradient @ np.linalg.inv(slope.T @ weighted + 1e-3 * np.eye(basis.shape[1])))
        last, fit = fit.log_likelihood, em.refine(fit, white.mapped(basis), 2)
        if step > 0 and fit.log_likelihood < last + _LEAST_TURN_GAIN:
            break
    return fit, basis


def unexplained(fit: CurveFit, cloud: Cloud, reader: Array) -> tuple[Array, Array]:
    """Covariance of all the cloud's coordinates about the curve, and about their mean."""
    assignment = fit.mixture.assign(cloud.points @ reader, cloud.shares, cloud.points)
    nodes = smooth(assignment.weight, assignment.sums, fit.df, fit.curve.closed)
    mean = np.broadcast_to(assignment.sums.sum(axis=0) / assignment.weight.sum(), nodes.shape)
    floor = 1e-6 * np.diag(cloud.covariance.diagonal())
    return (
        em.residual_covariance(assignment, nodes, cloud) + floor,
        em.residual_covariance(assignment, mean, cloud) + floor,
    )


def explained_directions(residual: Array, total: Array, df: float, size: float) -> tuple[Array, int]:
    """Directions, best explained by the curve first, and how many are explained better than chance."""
    left, directions = eigh(residual, total)
    # The largest share that `df` regressors explain in pure noise (Wachter's edge), with room to spare.
    chance = 1.5 * (np.sqrt(df) + np.sqrt(len(left))) ** 2 / size
    return directions, int(np.sum(1 - left > 0.1 + chance))


def lift(cloud: Cloud, reader: Array) -> Array:
    """The regression of all the cloud's coordinates on `points @ reader`."""
    return np.linalg.solve(reader.T @ cloud.covariance @ reader, reader.T @ cloud.covariance)


def carry(fit: CurveFit, old: Cloud, new: Cloud) -> CurveFit:
    """The same rows at the same places, fitted in other coordinates."""
    assignment = fit.mixture.assign(old.points, old.shares, new.points)
    return replace(fit, mixture=em.maximise(assignment, new, fit.df, fit.curve.closed, fit.roundness))


def envelope(residual: Array, total: Array, reader: Array, size: float) -> Array | None:
    """The orthonormal basis near `reader` across whose border the noise is uncorrelated, if there is one.

    Such a subspace (Cook's envelope) is estimated far more exactly than one with any noise. It
    minimises log|H' residual H| + log|H' inv(total) H|, and is refused if BIC prefers `reader`.
    """
    precision = np.linalg.inv(total)
    n_dims, n_kept = reader.shape

    def cost(basis: Array) -> float:
        return _log_det(basis.T @ residual @ basis) + _log_det(basis.T @ precision @ basis)

    best = min((_descend(orthonormal(guess), residual, precision) for guess in (reader, total @ reader)), key=cost)
    free_cost = _log_det(reader.T @ residual @ reader) - _log_det(reader.T @ total @ reader)
    return best if size * (cost(best) - free_cost) <= n_kept * (n_dims - n_kept) * np.log(size) + 1e-6 else None


def _log_det(matrix: Array) -> float:
    return float(np.linalg.slogdet(matrix)[1])


def _descend(basis: Array, residual: Array, precision: Array) -> Array:
    """Each step bounds both log determinants by their tangents and minimises the bound exactly."""
    for _ in range(20 if basis.shape[1] < len(basis) else 0):
        outside = np.linalg.qr(basis, mode="complete")[0][:, basis.shape[1] :]
        # In these coordinates the bound separates into one linear system for each direction.
        ratios, coordinates = eigh(basis.T @ precision @ basis, basis.T @ residual @ basis)
        inside = basis @ coordinates
        forms = outside.T @ residual * ratios[:, None, None] + outside.T @ precision
        steps = np.linalg.solve(forms @ outside, forms @ inside.T[:, :, None])[:, :, 0].T
        moved = np.linalg.qr(inside - outside @ steps)[0]
        shift, basis = np.abs(outside.T @ moved).max(), moved
        if shift < 1e-5:
            break
    return basis
