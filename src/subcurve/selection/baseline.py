"""The best account of a cloud that has no bend in it.

A bend is dependence that no linear map removes. So a curve has to beat a model with independent axes
of any distribution, which takes the credit for skew, batches and flat tops, and a straight line with
the curve's own noise, which takes the credit for heavy tails.
"""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy import fft

from subcurve.arrays import Array, orthonormal, whitener
from subcurve.fitting import em
from subcurve.fitting.cloud import Cloud
from subcurve.search.independence import sharpen, unmix
from subcurve.search.starts import plain_start
from subcurve.selection.held_out import held_out_density
from subcurve.smoothing import LINE_DF

_N_BINS = 512
_BANDWIDTHS = em.RESOLUTION * 2.0 ** np.arange(5)


def baseline_density(cloud: Cloud, noise: Array, thorough: bool = True) -> Array:
    """Log density of the held-out rows under the best straight model.

    The axes of a rival curve's `noise` are tried too: a curve finds the exact direction of a discrete
    column, where ICA only comes close, and would otherwise take the credit for its levels.
    """
    n_dims, metric = cloud.n_dims, whitener(cloud.covariance)
    white = cloud.mapped(metric.T, cloud.shares @ cloud.points)
    starts = [np.eye(n_dims), orthonormal(np.eye(n_dims) + np.sin(np.arange(n_dims**2)).reshape(n_dims, -1))]
    bases = [unmix(white.points, white.shares, start, 12) for start in starts[: 1 + thorough]]
    bases += [sharpen(white.points, white.shares, basis) for basis in bases]
    bases.append(np.linalg.eigh(metric @ noise @ metric.T)[1])
    # The axes were fitted to the rows that judge them, unless those are validation rows (AIC).
    leak = n_dims * (n_dims + 3) / 2 / cloud.size if cloud.validation is None else 0
    densities = [
        marginal_densities(white, basis).sum(axis=0) + np.linalg.slogdet(metric.T @ basis)[1] - leak for basis in bases
    ]
    if thorough:
        free = replace(cloud, pins={})
        line = em.start(free, plain_start(free, False), LINE_DF, False, 0.0)
        densities.append(held_out_density(em.refine(line, free, 8), free))
    return max(densities, key=lambda density: cloud.held_shares @ density)


def normal_density(values: Array) -> Array:
    return -0.5 * (values * values + np.log(2 * np.pi))


def marginal_densities(white: Cloud, directions: Array) -> Array:
    """Held-out log density along each unit direction, as (directions, rows).

    Each takes the best of the normal and of kernel estimates at several bandwidths.
    """
    n_directions, parts = directions.shape[1], []
    row_starts = _N_BINS * np.arange(n_directions)[:, None]
    for fitted, held in white.splits:
        bins = _bins(directions.T @ fitted.points.T) + row_starts
        counts = np.bincount(bins.ravel(), np.tile(fitted.shares, n_directions), n_directions * _N_BINS)
        spectra = fft.rfft(counts.reshape(n_directions, -1), 2 * _N_BINS) * _kernel_spectra()[:, None]
        values = directions.T @ held.points.T
        density = fft.irfft(spectra)[:, np.arange(n_directions)[:, None], _bins(values)]
        # Two rows' worth of a broad density covers values where the fitted rows have none.
        broad = 2 / fitted.size * 0.375 * (1 + values * values / 4) ** -2.5
        density = np.log((np.maximum(density, 0) + broad) / (1 + 2 / fitted.size))
        parts.append(np.concatenate([density, normal_density(values)[None]]))
    densities = np.concatenate(parts, axis=2)
    return densities[(densities @ white.held_shares).argmax(axis=0), np.arange(n_directions)]


def _bins(values: Array) -> Array:
    return np.clip(values / em.RESOLUTION + _N_BINS / 2, 0, _N_BINS - 1).astype(np.intp)


@cache
def _kernel_spectra() -> Array:
    """Student t kernels, like the curve's noise, so that neither model wins on its tails."""
    steps = fft.fftfreq(2 * _N_BINS, 1 / (2 * _N_BINS)) * em.RESOLUTION
    kernels = (1 + (steps / _BANDWIDTHS[:, None]) ** 2 / 6) ** -3.5
    return fft.rfft(kernels / (kernels.sum(axis=1, keepdims=True) * em.RESOLUTION))
