"""Move a subspace to where its curve fits best."""

from dataclasses import replace

import numpy as np
from scipy.linalg import eigh

from subcurve.arrays import Array, orthonormal
from subcurve.fitting import em
from subcurve.fitting.em import Fit
from subcurve.fitting.sample import Sample
from subcurve.skeleton.smoothing import smooth

_MOST_TURNS = 12
_LEAST_TURN_GAIN = 0.01  # nats per row


def turn(fit: Fit, white: Sample, basis: Array) -> tuple[Fit, Array]:
    """Alternate a Fisher scoring step for the orthonormal `basis` of whitened data with EM for the curve.

    EM alone would move the basis slowly wherever the curve is straight, because it takes noise
    along the curve for information.
    """
    inside = white.mapped(basis)
    for step in range(_MOST_TURNS if basis.shape[1] < white.n_dims else 0):
        slope = em.expect(fit.mixture, inside, pull=True).pull.T @ fit.mixture.metric
        slope -= white.shares @ slope
        weighted = slope * white.shares[:, None]
        gradient = np.dot(white.points.T, weighted)  # For so small a result, @ would keep other threads waiting.
        gradient -= basis @ (basis.T @ gradient)
        basis = orthonormal(basis + gradient @ np.linalg.inv(slope.T @ weighted + 1e-3 * np.eye(basis.shape[1])))
        inside = white.mapped(basis)
        last, fit = fit.log_likelihood, em.refine(fit, inside, 2)
        if step > 0 and fit.log_likelihood < last + _LEAST_TURN_GAIN:
            break
    return fit, basis


def unexplained(fit: Fit, inside: Sample, sample: Sample) -> tuple[Array, Array]:
    """Covariance of all the members' coordinates about the skeleton, and about their mean."""
    assignment, graph = em.expect(fit.mixture, inside, sample), fit.skeleton.graph
    vertices = smooth(graph, assignment.sums, fit.df)
    mean = np.tile(assignment.sums.totals.sum(axis=0) / (sample.shares @ assignment.trust), (len(vertices), 1))
    floor = 1e-6 * np.diag(sample.spread.diagonal())
    residual, total = (em.residual_covariance(assignment, graph.edges, about, sample) for about in (vertices, mean))
    return residual + floor, total + floor


def explained_directions(residual: Array, total: Array, df: float, size: float) -> tuple[Array, int]:
    """Directions, best explained by the curve first, and how many are explained better than chance."""
    left, directions = eigh(residual, total)
    # The largest share that `df` regressors explain in pure noise (Wachter's edge), with room to spare.
    chance = 1.5 * (np.sqrt(df) + np.sqrt(len(left))) ** 2 / size
    return directions, int(np.sum(1 - left > 0.1 + chance))


def lift(sample: Sample, projection: Array) -> Array:
    """The regression of all the sample's coordinates on `points @ projection`."""
    return np.linalg.solve(projection.T @ sample.spread @ projection, projection.T @ sample.spread)


def carry(fit: Fit, old: Sample, new: Sample) -> Fit:
    """The same rows at the same places, fitted in other coordinates."""
    return replace(fit, mixture=em.maximise(fit, em.expect(fit.mixture, old, new), new))


def envelope(residual: Array, total: Array, projection: Array, size: float) -> Array | None:
    """The orthonormal basis near `projection` across whose border the noise is uncorrelated, if there is one.

    Such a subspace (Cook's envelope) is estimated far more exactly than one with any noise. It
    minimises log|H' residual H| + log|H' inv(total) H|, and is refused if BIC prefers `projection`.
    """
    precision = np.linalg.inv(total)
    n_dims, n_kept = projection.shape

    def cost(basis: Array) -> float:
        return _log_det(basis.T @ residual @ basis) + _log_det(basis.T @ precision @ basis)

    best = min(
        (_descend(orthonormal(guess), residual, precision) for guess in (projection, total @ projection)), key=cost
    )
    free_cost = _log_det(projection.T @ residual @ projection) - _log_det(projection.T @ total @ projection)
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


def own_view(sample: Sample, projection: Array) -> Array:
    """Coordinates within the subspace in which lengths are the table's own."""
    return np.linalg.qr(lift(sample, projection).T)[1].T
