"""What ruins an order while it costs little likelihood: jumps, missed parts, and strands side by side."""

import math

import numpy as np
from scipy.spatial.distance import cdist

from subcurve.arrays import Array, mean_and_covariance, squared_norms, whitener
from subcurve.fitting import em
from subcurve.fitting.em import Fit
from subcurve.fitting.sample import Sample
from subcurve.search import constants
from subcurve.skeleton.skeleton import Location

_CLARITY_EDGES = 64
_NEARBY_GAPS = 21
_SPARSE_GAP = 7  # times the median: one gap in a hundred is longer by chance


def flaws_of(fit: Fit, sample: Sample) -> float:
    """From 0 for a flawless skeleton towards 1."""
    return 1 - coverage(fit, sample) * clarity(fit)


def disorder(gain: float, flaws: float) -> float:
    """What a skeleton pays for its flaws: soon all of its gain, and then some."""
    flaws = max(flaws - constants.FREE_FLAWS, 0)
    return abs(gain) * (1 - (1 - flaws) ** constants.ORDER_POWER) + flaws


def coverage(fit: Fit, sample: Sample) -> float:
    """The share of the length that holds rows, less the share of the rows that it misses.

    The widest gap counts for a quarter, since a real curve may well have one. A loop with a gap is no loop.
    """
    assignment = em.expect(fit.mixture, sample)
    where = fit.locate(sample.points[assignment.membership > 0.5])
    n_edges = len(fit.mixture.mass)
    place = np.sort(np.r_[0, where.edge + np.clip(where.share, 0, 1), n_edges]) / n_edges
    gaps = np.diff(place)
    # A stretch is not empty if its rows, though sparse, are regular and within reach of each other's noise.
    noise = 2 * constants.CLEARANCE / (fit.skeleton.mapped(fit.mixture.metric.T).length + 1e-300)
    by_chance = math.log(len(place)) / len(place)
    wide = np.flatnonzero(gaps > by_chance)
    nearby = np.pad(gaps, _NEARBY_GAPS // 2, "reflect")[wide[:, None] + np.arange(_NEARBY_GAPS)]
    sparse = np.minimum(_SPARSE_GAP * np.sort(nearby)[:, _NEARBY_GAPS // 2], noise)
    gaps = np.maximum(gaps[wide] - np.maximum(sparse, by_chance), 0)
    empty = float(gaps.sum() - (0 if fit.skeleton.closed else gaps.max(initial=0) * 3 / 4))
    return max(1 - empty - missed_share(assignment.membership, sample), 0.1)


def missed_share(membership: Array, sample: Sample) -> float:
    """The share of clutter, if it lies all to one side. It is then a part of the data that the skeleton missed."""
    strays = sample.shares * (1 - membership)
    if strays.sum() * sample.size < 3 * (sample.n_dims + 1):
        return 0.0
    mean, covariance = mean_and_covariance(sample.points, strays)
    offset = mean - sample.shares * membership @ sample.points / (1 - strays.sum() + 1e-300)
    return float(strays.sum()) if offset @ np.linalg.solve(covariance + 0.1 * sample.spread, offset) > 1.5 else 0.0


def clarity(fit: Fit) -> float:
    """How much of what lies near a place, within a few times the noise, is also near it along the skeleton.

    It is near 1 for a real curve. It is low for one that fills a sheet or a cloud with strands side by side.
    """
    white, mass = fit.skeleton.mapped(fit.mixture.metric.T), fit.mixture.mass
    edges = np.arange(len(mass))
    some = edges[:: -(-len(mass) // _CLARITY_EDGES)]
    reach = 2 * constants.CLEARANCE**2 * min(white.vertices.shape[1] - 1, 3) + np.mean(white.lengths) ** 2
    along = white.path_distance(Location(some[:, None], np.array(0.5)), Location(edges, np.array(0.5)))
    direct = cdist(white.midpoints[some], white.midpoints, "sqeuclidean")
    # Round a bend or a fork the way along is longer than the direct one, but not by half.
    near, own = (np.exp(-squared / reach) for squared in (direct, np.maximum(direct, along * along / 2)))
    headings = white.steps / (white.lengths[:, None] + 1e-300)
    # Strands that cross do no harm. Those that run side by side do.
    beside, own = ((near - own) * np.square(headings[some] @ headings.T)) @ mass, own @ mass
    return float(mass[some] @ (own / (own + beside)) / mass[some].sum())


def has_flat_clutter(fit: Fit, sample: Sample) -> bool:
    """Whether the clutter is scattered evenly, by Mardia's kurtosis. The outer rows of a thick cloud are not."""
    strays = sample.shares * (1 - em.expect(fit.mixture, sample).membership) + 1e-300
    mean, covariance = mean_and_covariance(sample.points, strays)
    distance = squared_norms((sample.points - mean) @ whitener(covariance + 1e-6 * sample.spread).T)
    return bool(strays @ distance**2 < 0.85 * sample.n_dims * (sample.n_dims + 2) * strays.sum())
