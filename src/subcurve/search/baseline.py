"""The best account of a sample that has no bend in it.

A bend is dependence that no linear map removes. So a skeleton has to beat a model with independent axes
of any distribution, which takes the credit for skew, batches and flat tops, and a straight line with
the skeleton's own kind of noise and clutter, which takes the credit for heavy tails.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.special import digamma

from subcurve.arrays import Array, orthonormal, whitener
from subcurve.compiled import kernel
from subcurve.fitting import em
from subcurve.fitting.sample import Sample
from subcurve.search.independence import sharpen, unmix
from subcurve.skeleton.skeleton import through
from subcurve.skeleton.smoothing import LINE_DF

_LINE_EDGES = 32
_LEAST_STRAYS = 100  # for their distribution to be worth estimating


def straight_densities(sample: Sample, rival: em.Fit, thorough: bool) -> tuple[Array, Array]:
    """Each row's log density under the best straight model, and under the best one for the `rival`'s clutter.

    The second keeps a skeleton from losing because its clutter fills a box and not a disc.
    """
    n_dims, metric = sample.n_dims, whitener(sample.spread)
    white, resolution = (sample.points - sample.clutter.centre) @ metric.T, rival.resolution
    starts = [np.eye(n_dims), orthonormal(np.eye(n_dims) + np.sin(np.arange(n_dims**2)).reshape(n_dims, -1))]
    bases = [unmix(white, sample.shares, start, 10) for start in starts[: 1 + thorough]]
    bases += [sharpen(white, sample.shares, basis) for basis in bases if thorough]
    # A curve finds the exact direction of a discrete column, where ICA only comes close.
    bases.append(np.linalg.eigh(metric @ rival.mixture.noise @ metric.T)[1])

    def independent(basis: Array, shares: Array) -> Array:
        return (
            marginal_densities(white @ basis, shares, resolution).sum(axis=0) + np.linalg.slogdet(metric.T @ basis)[1]
        )

    densities = [independent(basis, sample.shares) for basis in bases]
    if thorough:
        densities.append(_line_density(replace(sample, pins={})))
    # Each has fitted a mean and a matrix to these rows (AIC).
    baseline = max(densities, key=lambda density: sample.shares @ density) - n_dims * (n_dims + 1) / sample.size
    strays = sample.shares * (1 - em.expect(rival.mixture, sample).membership)
    if strays.sum() * sample.size < _LEAST_STRAYS:
        return baseline, sample.log_clutter
    strays /= strays.sum()
    axes = unmix(white, strays, bases[0], 10)
    values = (white - strays @ white) @ axes
    half_widths = np.sqrt(3.2 * strays @ values**2)
    box = -np.sum(
        np.minimum(np.abs(values) / half_widths, 10) ** 16 + np.log(2 * math.gamma(17 / 16) * half_widths), axis=1
    )
    boxed = np.logaddexp(box + np.linalg.slogdet(metric)[1] + math.log(0.95), sample.log_clutter + math.log(0.05))
    return baseline, max(sample.log_clutter, boxed, key=lambda density: strays @ density)


def marginal_densities(values: Array, shares: Array, resolution: float) -> Array:
    """Log densities of standardised columns, as (columns, rows): from the spacing of the values, or else normal."""
    columns = np.ascontiguousarray(values.T)
    reach = max(round(math.sqrt(len(shares))), 3)
    spaced = _spacing_density(columns, np.argsort(columns), shares, reach, 1.25 * resolution)
    # The log of a spacing is biased, and the estimate has as good as fitted one level for each window.
    spaced += digamma(2 * reach) - math.log(2 * reach) - 1 / reach / 4
    normal = -0.5 * (columns * columns + np.log(2 * np.pi))
    return np.where((spaced @ shares > normal @ shares)[:, None], spaced, normal)


def _line_density(sample: Sample) -> Array:
    variances, axes = np.linalg.eigh(sample.spread)
    ends = sample.clutter.centre + np.outer([-2, 2], axes[:, -1] * np.sqrt(variances[-1]))
    line = em.refine(em.with_df(em.start(through(ends), sample, LINE_DF, 0.0), LINE_DF, _LINE_EDGES), sample, 8)
    return em.expect(line.mixture, sample).log_density


@kernel
def _spacing_density(columns: Array, orders: Array, shares: Array, reach: int, least_half_width: float) -> Array:
    """The weight between the neighbours `reach` ranks to either side, over the distance between them."""
    n_rows = len(shares)
    density, below, values = np.zeros(columns.shape), np.zeros(n_rows), np.zeros(n_rows)
    for column in range(len(columns)):
        order, passed = orders[column], 0.0
        for rank in range(n_rows):
            values[rank], below[rank] = columns[column, order[rank]], passed + shares[order[rank]] / 2
            passed += shares[order[rank]]
        near_low, near_high = 0, 0
        for rank in range(n_rows):
            while values[near_low] < values[rank] - least_half_width:
                near_low += 1
            while near_high + 1 < n_rows and values[near_high + 1] <= values[rank] + least_half_width:
                near_high += 1
            low, high = max(rank - reach, 0), min(rank + reach, n_rows - 1)
            # A window stops short of a wide gap, or the edges of separate levels would look empty.
            while (
                low < rank - 2
                and values[rank] - values[low] > 8 * (values[high] - values[rank]) + least_half_width
                and high >= rank + reach
            ):
                low += 1
            while (
                high > rank + 2
                and values[high] - values[rank] > 8 * (values[rank] - values[low]) + least_half_width
                and low <= rank - reach
            ):
                high -= 1
            low, high = min(low, near_low), max(high, near_high)
            width = max(values[high] - values[low], 2 * least_half_width)
            density[column, order[rank]] = math.log((below[high] - below[low]) / width + 1e-300)
    return density
