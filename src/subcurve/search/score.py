"""The one score by which all fits are compared, wherever they came from."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.ndimage import median_filter
from scipy.spatial.distance import cdist

from subcurve.arrays import Array, mean_and_covariance, squared_norms, whitener
from subcurve.fitting import em
from subcurve.fitting.em import Fit
from subcurve.fitting.sample import Sample
from subcurve.fitting.subspace import lift
from subcurve.search import constants
from subcurve.search.baseline import straight_densities
from subcurve.search.guidance import time_agreement
from subcurve.skeleton.skeleton import Location

_FOLD_STEPS = 2
_CLARITY_EDGES = 64
_NEARBY_GAPS, _SPARSE_GAP = 21, 7


@dataclass(frozen=True)
class Subspace:
    """The coordinates `points @ projection` of a sample, which give the rows `inside`.

    `baseline` is the log density of the judged rows under the best straight model there. `n_fitted` counts
    the numbers in the projection that were fitted to those rows. Unless `held_out`, fits are scored quickly,
    on their own rows. `source` is a label for people.
    """

    source: str
    whole: Sample
    projection: Array
    inside: Sample
    baseline: Array
    log_clutter: Array
    n_fitted: int
    held_out: bool


def subspace_for(fit: Fit, source: str, whole: Sample, projection: Array, n_fitted: int, held_out: bool) -> Subspace:
    inside = (whole if held_out else replace(whole, validation=None)).mapped(projection)
    return Subspace(
        source, whole, projection, inside, *straight_densities(inside.judged, fit, held_out), n_fitted, held_out
    )


@dataclass(frozen=True)
class Candidate:
    """`gain` is the log-likelihood per new row over the best straight model, and `error` its standard error.

    `thinness` is the same over a normal distribution.
    """

    subspace: Subspace
    fit: Fit
    gain: float
    error: float
    thinness: float

    @cached_property
    def score(self) -> float:
        """Its `merit`, less a price for what a likelihood does not mind but an order does."""
        return self.merit - disorder(self.strength * self.timeliness**2, self.coverage * self.clarity)

    @property
    def merit(self) -> float:
        """Its `strength`, as far as it follows any times, less the prices of its directions and its tips."""
        return self.strength * self.timeliness**2 - self.price

    @property
    def price(self) -> float:
        n_dims, n_tips = self.subspace.inside.n_dims, self.fit.skeleton.graph.n_tips
        # A limb leaves the trunk in a few directions, however many there are.
        return constants.DIRECTION_PRICE * (n_dims - 1) + constants.TIP_PRICE * max(n_tips - 2, 0) * min(n_dims - 1, 6)

    @property
    def strength(self) -> float:
        """The geometric mean of gain and thinness. A hairpin is plain to see, though its legs are nearly independent axes."""
        gain = self.gain - constants.STANDARD_ERRORS * self.error
        return math.sqrt(gain * max(self.thinness, gain)) if gain > 0 else gain

    @property
    def shows_bend(self) -> bool:
        evidence = self.gain * self.subspace.inside.judged.size
        return (
            self.strength > constants.DIRECTION_PRICE * (self.subspace.inside.n_dims - 1)
            and evidence > constants.LEAST_EVIDENCE
        )

    @property
    def is_thin(self) -> bool:
        return self.shows_bend and self.score > 0

    @property
    def is_clear(self) -> bool:
        """Thin beyond doubt, in every direction across it."""
        members = 1 - self.fit.mixture.clutter_share
        score = self.score / members if self.has_flat_clutter else self.score * members
        return self.is_thin and score > constants.CLEAR * (self.subspace.inside.n_dims - 1)

    @cached_property
    def has_flat_clutter(self) -> bool:
        """Whether its clutter is scattered evenly, by Mardia's kurtosis. The outer rows of a thick cloud are not."""
        sample = self.subspace.inside
        strays = sample.shares * (1 - em.expect(self.fit.mixture, sample).membership) + 1e-300
        mean, covariance = mean_and_covariance(sample.points, strays)
        distance = squared_norms((sample.points - mean) @ whitener(covariance + 1e-6 * sample.spread).T)
        return bool(strays @ distance**2 < 0.85 * sample.n_dims * (sample.n_dims + 2) * strays.sum())

    @property
    def slenderness(self) -> float:
        """Its length in units of its noise, for each direction across it."""
        return self.fit.skeleton.mapped(self.fit.mixture.metric.T).length / (self.subspace.inside.n_dims - 1)

    @property
    def flaws(self) -> float:
        return 1 - self.coverage * self.clarity

    @property
    def is_unbroken(self) -> bool:
        return self.flaws < 1 - constants.UNBROKEN

    @cached_property
    def timeliness(self) -> float:
        """How well its order agrees with the rows' times, if they have any."""
        inside = self.subspace.inside
        if inside.time is None:
            return 1.0
        skeleton, where = self.fit.skeleton, self.fit.locate(inside.points)
        if skeleton.graph.n_tips <= 2:
            return time_agreement(skeleton.position(where), inside.time, skeleton.closed, inside.period)
        roots = Location(np.arange(len(skeleton.lengths))[:: len(skeleton.lengths) // 16 + 1, None], np.array(0.0))
        return max(
            time_agreement(position, inside.time, False, None) for position in skeleton.path_distance(roots, where)
        )

    @property
    def worth(self) -> float:
        """For choosing between skeletons that are both there. The best in a real table may be a detail of it."""
        return max(self.score, 0) * self.explained

    @cached_property
    def coverage(self) -> float:
        return coverage(self.fit, self.subspace.inside)

    @cached_property
    def clarity(self) -> float:
        return clarity(self.fit)

    @cached_property
    def explained(self) -> float:
        """The variance of the sample that place on the skeleton accounts for."""
        mixture = self.fit.mixture
        points = mixture.skeleton.midpoints @ lift(self.subspace.whole, self.subspace.projection)
        return (1 - mixture.clutter_share) * float(mixture.mass @ np.square(points - mixture.mass @ points).sum(axis=1))


def disorder(gain: float, order: float) -> float:
    """What a skeleton pays when its coverage times its clarity is `order`: soon all of its gain, and then some."""
    order = min(order + constants.FREE_FLAWS, 1)
    return abs(gain) * (1 - order**constants.ORDER_POWER) + (1 - order)


def judge(subspace: Subspace, fit: Fit) -> Candidate:
    inside = subspace.inside
    judged, n_free = inside.judged, fit.df * (inside.n_dims - 1)
    # By chance alone, each number that was fitted to the judged rows is worth one nat over them all (AIC).
    if subspace.held_out or inside.validation is not None:
        density = held_out_density(fit, inside, subspace.log_clutter)
        n_seen = 0.0 if inside.validation is not None else constants.LEAK * n_free + subspace.n_fitted
    else:
        density = (
            _freed(fit, inside)
            .assign(inside.columns, inside.shares, subspace.log_clutter, inside.columns[:0])
            .log_density
        )
        n_seen = n_free + subspace.n_fitted
    density = density - n_seen / inside.size
    thinness = float(judged.shares @ density) - judged.normal_likelihood
    return Candidate(subspace, fit, *mean_and_error(density - subspace.baseline, judged), thinness)


def held_out_density(fit: Fit, sample: Sample, log_clutter: Array | None = None) -> Array:
    """Of the validation rows; or else of each fold, after a refit without it that starts from `fit`."""
    judged = sample.judged
    density, log_clutter = np.empty(len(judged)), judged.log_clutter if log_clutter is None else log_clutter
    if sample.validation is None:
        tests = [(_refitted(fit, rest), held) for rest, held in sample.splits]
    else:
        tests = [(em.for_new_rows(_freed(fit, sample), sample, fit.df), np.ones(len(judged), bool))]
    for mixture, rows in tests:
        columns = judged.columns.compress(rows, axis=1)
        density[rows] = mixture.assign(columns, judged.shares[rows], log_clutter[rows], columns[:0]).log_density
    return density


def mean_and_error(values: Array, sample: Sample) -> tuple[float, float]:
    mean = float(sample.shares @ values)
    return mean, float(np.linalg.norm(sample.shares * (values - mean)))


def _refitted(fit: Fit, sample: Sample) -> em.Mixture:
    for _ in range(_FOLD_STEPS):
        fit = em.step(fit, sample)
    return em.for_new_rows(_freed(fit, sample), sample, fit.df)


def _freed(fit: Fit, sample: Sample) -> em.Mixture:
    """Round noise steers a fit, but says nothing against its bend. So it is scored with noise of any shape."""
    return em.step(replace(fit, roundness=0.0), sample, move=False).mixture if fit.roundness else fit.mixture


def coverage(fit: Fit, sample: Sample) -> float:
    """The share of the length that holds rows. A jump ruins an order at little cost in likelihood.

    The widest gap counts by half, since a real curve may well have one. A loop with a gap is no loop.
    """
    assignment = em.expect(fit.mixture, sample)
    where = fit.locate(sample.points[assignment.membership > 0.5])
    n_edges = len(fit.mixture.mass)
    place = np.sort(np.r_[0, where.edge + np.clip(where.share, 0, 1), n_edges]) / n_edges
    gaps = np.diff(place)
    # A stretch is not empty if its rows, though sparse, are regular and within reach of each other's noise.
    noise = 2 * constants.CLEARANCE / fit.skeleton.mapped(fit.mixture.metric.T).length
    sparse = np.minimum(_SPARSE_GAP * median_filter(gaps, _NEARBY_GAPS, mode="mirror"), noise)
    gaps = np.maximum(gaps - np.maximum(sparse, math.log(len(place)) / len(place)), 0)
    empty = float(gaps.sum() - (0 if fit.skeleton.closed else gaps.max() / 2))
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
