"""The one score by which all fits are compared, wherever they came from."""

import math
from dataclasses import dataclass, replace

import numpy as np

from subcurve.arrays import Array
from subcurve.caching import cached_property
from subcurve.fitting import em
from subcurve.fitting.em import Fit
from subcurve.fitting.sample import Sample
from subcurve.fitting.subspace import lift
from subcurve.search import constants
from subcurve.search.baseline import straight_densities
from subcurve.search.flaws import clarity, coverage, disorder, has_flat_clutter
from subcurve.search.guidance import time_agreement, time_explained

_FOLD_STEPS = 2


@dataclass(frozen=True)
class Subspace:
    """The coordinates `points @ projection` of a sample, which give the rows `inside`.

    `baseline` is the log density of the judged rows under the best straight model there, and `log_clutter`
    that as clutter. `n_fitted` counts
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
        return self.merit - disorder(self.strength * self.timeliness, self.flaws)

    @property
    def merit(self) -> float:
        """Its `strength`, as far as it follows any times, less the prices of its directions and its tips."""
        return self.strength * self.timeliness - self.price

    @property
    def price(self) -> float:
        # A limb leaves the trunk in a few directions, however many there are.
        return constants.DIRECTION_PRICE * self.n_across + constants.TIP_PRICE * max(self.n_tips - 2, 0) * min(
            self.n_across, 6
        )

    @property
    def strength(self) -> float:
        """The geometric mean of its assured gain and its thinness.

        Gain alone would miss a hairpin, which is plain to see though its legs are nearly independent axes.
        """
        gain = self.gain - constants.STANDARD_ERRORS * self.error
        return math.sqrt(gain * max(self.thinness, gain)) if gain > 0 else gain

    @property
    def shows_bend(self) -> bool:
        return self.strength > constants.DIRECTION_PRICE * self.n_across

    @property
    def is_thin(self) -> bool:
        # One that shrinks onto many copies of a row is very likely, and orders nothing.
        return self.shows_bend and self.clearness > constants.DIRECTION_PRICE / 2 and self.length > constants.CLEARANCE

    @property
    def clearness(self) -> float:
        """The score for each direction across it; and for each member, if the other rows are true clutter."""
        members = 1 - self.fit.mixture.clutter_share
        return (self.score / members if self.has_flat_clutter else self.score * members) / self.n_across

    @property
    def is_clear(self) -> bool:
        return self.is_thin and self.clearness > constants.CLEAR

    @property
    def n_across(self) -> int:
        """The number of directions across it."""
        return self.subspace.inside.n_dims - 1

    @property
    def n_tips(self) -> int:
        return self.fit.skeleton.graph.n_tips

    @cached_property
    def has_flat_clutter(self) -> bool:
        return has_flat_clutter(self.fit, self.subspace.inside)

    @property
    def length(self) -> float:
        """In units of its noise."""
        return self.fit.skeleton.mapped(self.fit.mixture.metric.T).length

    @property
    def slenderness(self) -> float:
        """Its `length` for each direction across it."""
        return self.length / self.n_across

    @cached_property
    def flaws(self) -> float:
        return 1 - self.coverage * clarity(self.fit)

    @property
    def is_unbroken(self) -> bool:
        return self.flaws < constants.BROKEN

    @cached_property
    def timeliness(self) -> float:
        """The share of the spread of the rows' times, if they have any, that place accounts for."""
        inside = self.subspace.inside
        if inside.time is None:
            return 1.0
        where = self.fit.locate(inside.points)
        return time_explained(where.edge + where.share, inside.time, inside.period)

    @property
    def time_agreement(self) -> float:
        """How well its order agrees with the rows' times, from the best root if it is a tree."""
        inside = self.subspace.inside
        skeleton, where = self.fit.skeleton, self.fit.locate(inside.points)
        if skeleton.graph.n_tips <= 2:
            return time_agreement(skeleton.position(where), inside.time, skeleton.closed, inside.period)
        positions = skeleton.path_distance(skeleton.landmarks(16), where)
        return max(time_agreement(position, inside.time, False, None) for position in positions)

    def worth_at(self, score: float) -> float:
        """For choosing between skeletons that are both there. The best in a real table may be a detail of it."""
        return math.sqrt(max(score, 0) * self.timeliness) * self.explained

    @cached_property
    def coverage(self) -> float:
        return coverage(self.fit, self.subspace.inside)

    @cached_property
    def explained(self) -> float:
        """The variance of the sample that place on the skeleton accounts for."""
        mixture = self.fit.mixture
        points = mixture.skeleton.midpoints @ lift(self.subspace.whole, self.subspace.projection)
        return (1 - mixture.clutter_share) * float(mixture.mass @ np.square(points - mixture.mass @ points).sum(axis=1))


def judge(subspace: Subspace, fit: Fit) -> Candidate:
    inside = subspace.inside
    judged, n_free = inside.judged, fit.df * (inside.n_dims - 1)
    # By chance alone, each number that was fitted to the judged rows is worth one nat over them all (AIC).
    if subspace.held_out or inside.validation is not None:
        density = held_out_density(fit, inside, subspace.log_clutter)
        n_seen = 0.0 if inside.validation is not None else constants.LEAK * n_free + subspace.n_fitted
    else:
        mixture = _freed(fit, inside)
        density = mixture.assign(inside.columns, inside.shares, subspace.log_clutter, inside.columns[:0]).log_density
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
