"""The fit for a table with no thin skeleton: a line, stiff curve or tree through the average of simple ones."""

from dataclasses import dataclass, replace
from operator import itemgetter

import numpy as np

from subcurve.arrays import Array, mean_and_covariance, rounder, whitener
from subcurve.blocks import scalings
from subcurve.caching import cached_property
from subcurve.fitting import em
from subcurve.fitting.sample import Sample
from subcurve.procedures.finish import build_model, density_round
from subcurve.procedures.line import straight_line
from subcurve.procedures.study import Study
from subcurve.procedures.views import past_loud_column, views_of
from subcurve.result import Result, Verdict
from subcurve.search import consensus, constants, moves, starts
from subcurve.search.axes import MAX_CURVE_DIMS, supported_dims
from subcurve.search.branching import DF_PER_TIP
from subcurve.search.guidance import Guide, bent_guess, find_guide, place_from, time_agreement
from subcurve.search.score import Candidate, judge, subspace_for
from subcurve.search.screening import SEARCH_ROWS
from subcurve.search.thick_tree import average_tree
from subcurve.settings import Settings
from subcurve.skeleton.graph import Graph, chain
from subcurve.skeleton.skeleton import Location, Skeleton
from subcurve.skeleton.smoothing import on_chain, share_rows, smooth

_DF = 6.0
_TIMED_DF = 14.0
_EDGES = 48
_ROUNDNESS = 0.1


@dataclass(frozen=True)
class SteadyOrder:
    """Each part is worked out when it is first needed. `body` marks the rows of the sample that are no strays."""

    whole: Study
    body: Array
    settings: Settings
    plain: bool

    @cached_property
    def study(self) -> Study:
        """Every row of the body is typical here: the rare ones may be the end of the gradient."""
        study = self.whole.keeping(self.body)
        return past_loud_column(study.among(np.ones(len(study.sample), bool)), self.settings)

    @cached_property
    def sample(self) -> Sample:
        study = self.study
        n_dims = max(self.settings.n_dims or [min(supported_dims(study.sample.size), MAX_CURVE_DIMS)])
        return study.search_sample(SEARCH_ROWS, n_dims)

    @cached_property
    def guide(self) -> Guide | None:
        return None if self.sample.time is None else find_guide(self._in_all_axes)

    @cached_property
    def _in_all_axes(self) -> Sample:
        """Its head has the rows of `sample`."""
        return self.study.typical_sample(len(self.study.sample)).rounded()

    @cached_property
    def projection(self) -> Array:
        """The first few axes; and with times, whatever else predicts them."""
        axes = np.eye(self.study.sample.n_dims, self.sample.n_dims)
        if self.guide is None or self.settings.n_dims or self.plain:
            return axes
        rest, sizes, _ = np.linalg.svd(
            self.guide.directions[self.sample.n_dims :, : 1 + (self.sample.period is not None)], full_matrices=False
        )
        return np.hstack([axes, np.pad(rest[:, sizes > 0], ((self.sample.n_dims, 0), (0, 0)))])

    @cached_property
    def place(self) -> Array:
        sample, closed = self.sample, self.closed
        if self.guide is None or (closed and sample.period is None):
            return self._unguided
        # Each order counts by how well it foretells the times.
        guided, agreement = self._guided
        unguided = time_agreement(self._unguided, sample.time, closed, sample.period)
        odds = ((1.001 - agreement**2) / (1.001 - unguided**2)) ** min(constants.VOTE_POWER, self.guide.n_timed / 10)
        return consensus.average([guided, self._unguided], sample.weights, closed, np.array([1, odds]))

    @property
    def time_agreement(self) -> float:
        """How well this order would agree with times that it had not seen."""
        unguided = time_agreement(self._unguided, self.sample.time, self.closed, self.sample.period)
        return max(unguided, 0.0 if self.guide is None else self._guided[1])

    @cached_property
    def _guided(self) -> tuple[Array, float]:
        """The straight or the bent guess at the times, whichever agrees better with those left out; and how well."""
        assert self.guide is not None
        sample = self._in_all_axes
        straight = place_from(sample.head(SEARCH_ROWS).points @ self.guide.directions, sample.period is not None)
        return max((straight, self.guide.agreement), bent_guess(sample, SEARCH_ROWS), key=itemgetter(1))

    @cached_property
    def _unguided(self) -> Array:
        sample, closed, init = self.sample, self.closed, self.settings.init
        if init != "auto":
            return starts.named_places(sample, init, closed, self.settings.rng())
        if sample.pins:
            return starts.plain_places(sample, closed)
        # A curve that jumps from group to group is thin, but says little about their order.
        thinness = max(trial.thinness * (1 - trial.flaws) ** 3 for trial in self.trials if trial.n_tips <= 2)
        return consensus.across_scalings(views_of(self.study, sample, self.settings), closed, thinness)

    @cached_property
    def trials(self) -> list[Candidate]:
        """The plainest curves there are, judged as any other: in the first two or three axes, and stiff."""
        sizes = sorted({min(k, self.sample.n_dims) for k in self.settings.n_dims or (2, 3)} - {1})
        trials = (
            [self._ring]
            if self.closed and self.settings.closed is None
            else [self._stiff(k, self.closed) for k in sizes]
        )
        return [*trials, self.tree] if self.settings.branching else trials

    @cached_property
    def closed(self) -> bool:
        if self.settings.closed is not None or self.sample.pins or self.settings.init != "auto":
            return bool(self.settings.closed)
        return self.is_ring

    @property
    def shows_bend(self) -> bool:
        return any(trial.shows_bend for trial in self.trials) or (self.closed and self.is_ring) or self._times_bend

    @property
    def forks_clearly(self) -> bool:
        """Whether the table is a thick tree, whatever is being fitted. It pays for flaws, but not for directions."""
        return self.tree.n_tips > 2 and self.tree.score + self.tree.price > constants.CLEAR

    def is_fuller_than(self, thin: Candidate) -> bool:
        """Whether the table is a thick tree, of which `thin` may be the part that shows in a few directions."""
        return self.forks_clearly and thin.explained > self.tree.explained / 2

    @property
    def _times_bend(self) -> bool:
        """Whether neighbours foretell the times that were left out better than a direction does, beyond chance."""
        if self.guide is None:
            return False
        straight, bent = (1.001 - agreement**2 for agreement in (self.guide.agreement, self._guided[1]))
        return bent < straight * (1 - constants.STANDARD_ERRORS / np.sqrt(self.guide.n_timed))

    @cached_property
    def is_ring(self) -> bool:
        """Whether the first two axes hold an unbroken ring round a hole.

        This is one fixed question, not the best of many, so a few dozen rows can answer it.
        """
        ring = self._ring
        white, slack = ring.fit.skeleton.midpoints @ ring.fit.mixture.metric.T, ring.error / 2
        has_hole = np.linalg.norm(white - white.mean(axis=0), axis=1).min() > constants.CLEARANCE
        is_whole = ring.is_unbroken and ring.fit.mixture.clutter_share < constants.BROKEN and not moves.has_gap(ring)
        is_thin = ring.gain > -slack and ring.thinness > constants.CLEAR / 2
        return bool(has_hole and is_whole and is_thin and ring.gain > self._stiff(2, False).gain - slack)

    @cached_property
    def _ring(self) -> Candidate:
        return self._stiff(2, True)

    def _stiff(self, n_dims: int, closed: bool) -> Candidate:
        axes = np.eye(self.sample.n_dims, n_dims)
        fit = starts.stiff_curve(inside := self.sample.mapped(axes), closed)
        fit = em.refine(
            em.with_df(replace(fit, roundness=0.5), max(min(_DF, inside.size / 3), 3.0)), inside, moves.RUNG_STEPS
        )
        return judge(subspace_for(fit, "stiff", self.sample, axes, 0, True), fit)

    @property
    def curve(self) -> Candidate:
        if self.is_tree:
            return self.tree
        return max(self.trials, key=lambda trial: (trial.shows_bend, trial.strength))

    @property
    def is_tree(self) -> bool:
        if not self.settings.branching or self.tree.n_tips == 2:
            return False
        return (
            bool(self.settings.n_tips)
            or self.tree.strength > 0
            or self.tree.thinness > constants.DIRECTION_PRICE / 2 * self.tree.n_across
        )

    @cached_property
    def tree(self) -> Candidate:
        """The average tree in the leading axes, judged as any other."""
        sample, axes = replace(self.sample, validation=None, pins={}), np.eye(self.sample.n_dims)
        skeleton, noise, df = self._tree
        fit = em.refine(em.around(skeleton, noise, sample, df, 1.0), sample, moves.RUNG_STEPS, move=False)
        return judge(subspace_for(fit, "stiff", sample, axes, 0, True), fit)

    @cached_property
    def _tree(self) -> tuple[Skeleton, Array, float]:
        """The skeleton, its noise and its df."""
        sample, n_tips = replace(self.sample, pins={}), self.settings.n_tips
        graph, where = average_tree(sample, n_tips, max(_EDGES, 8 * (n_tips or 0)), self.settings.rng())
        df = max(min(DF_PER_TIP * graph.n_tips, sample.size / 3), graph.n_tips + 1)
        return *_through_places(sample, graph, where, df, _ROUNDNESS), df

    def fit(self, verdict: Verdict, curved: bool) -> Result:
        study, settings = self.study, self.settings
        settings.report("fitting")
        if self.is_tree and (curved or settings.n_tips):
            return self._result(verdict, self.sample, study.axes[:, : self.sample.n_dims], *self._tree)
        sample = study.typical_sample(SEARCH_ROWS).mapped(self.projection).rounded()
        if not curved:
            if not self.is_ordered:
                return straight_line(study, settings, verdict)
            moments = sample.columns @ (sample.shares * (self.place - sample.shares @ self.place))
            return straight_line(study, settings, verdict, self.projection @ np.linalg.solve(sample.spread, moments))
        wanted = max(min(_DF, sample.size / 3), min(_TIMED_DF, sample.size / 12) * self._times_bend, 3.0)
        df = min(settings.dfs or [wanted], key=lambda df: abs(np.log(df / wanted)))
        graph = chain(max(_EDGES, em.count_edges(df)) + (not self.closed), self.closed)
        # The direction that foretells the times may be very quiet, and round noise would drown it.
        roundness = 1.0 if self.plain else _ROUNDNESS if self.guide is None else min(sample.n_dims / sample.size, 0.3)
        curve, noise = _through_places(sample, graph, on_chain(graph, self.place), df, roundness)
        return self._result(verdict, sample, study.axes @ self.projection, curve, noise, df)

    def _result(
        self, verdict: Verdict, sample: Sample, projection: Array, skeleton: Skeleton, noise: Array, df: float
    ) -> Result:
        mixture = density_round(skeleton, noise, sample, df, has_clutter=False, varying=skeleton.graph.n_tips > 2)
        model = build_model(self.study, self.settings, projection, projection.T, skeleton, whitener(noise), mixture)
        return Result(model, df, 1, True, verdict, scaling=self.study.scaling)

    @cached_property
    def is_ordered(self) -> bool:
        """Whether the columns have more in common than chance gives, and so might have an order to average."""
        shares, scaled = self.sample.shares, self.study.head
        return (
            self.settings.init != "auto"
            or self.guide is not None
            or scalings.shared_variance(scalings.standardized(scaled.values, shares), shares)[1]
        )


def _through_places(
    sample: Sample, graph: Graph, where: Location, df: float, roundness: float
) -> tuple[Skeleton, Array]:
    """The smooth skeleton through rows at these places, and the noise round it."""
    skeleton = Skeleton(smooth(graph, share_rows(graph, where, sample.shares, sample.points), df, sample.pins), graph)
    noise = mean_and_covariance(sample.points - skeleton.point(where), sample.weights)[1] + 1e-6 * sample.spread
    return skeleton, rounder(noise, roundness)
