"""The fit for a table with no thin skeleton: a stiff curve, or a line, through the average of simple orders."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from subcurve.arrays import Array, mean_and_covariance, whitener
from subcurve.blocks import scalings
from subcurve.blocks.scaler import Centred, Scaler
from subcurve.fitting import em
from subcurve.fitting.sample import Sample
from subcurve.fitting.subspace import lift
from subcurve.procedures.finish import build_model, density_round
from subcurve.procedures.preparation import prepare
from subcurve.procedures.study import Study
from subcurve.result import Result, Verdict
from subcurve.search import consensus, constants, moves, starts
from subcurve.search.axes import MAX_CURVE_DIMS, leading_axes, principal_axes, supported_dims
from subcurve.search.branching import grow
from subcurve.search.guidance import Guide, find_guide, place_from, time_agreement
from subcurve.search.score import Candidate, judge, subspace_for
from subcurve.search.screening import SEARCH_ROWS
from subcurve.settings import Settings
from subcurve.skeleton.skeleton import through
from subcurve.skeleton.smoothing import LINE_DF, on_chain

_DF = 6.0
_EDGES = 48
_TREE_CENTRES = 16
_TREE_STARTS = 4
_ROUNDNESS = 0.3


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
        study = study.among(np.ones(len(study.sample), bool))
        if self.whole.inputs.standardize is None and study.scaling == scalings.NONE and _follows_one_column(study):
            study = prepare(replace(self.whole.inputs, standardize=True), self.settings)
        return study

    @cached_property
    def sample(self) -> Sample:
        study = self.study
        n_dims = max(self.settings.n_dims or [min(supported_dims(study.sample.size), MAX_CURVE_DIMS)])
        return study.search_sample(SEARCH_ROWS, n_dims)

    @cached_property
    def guide(self) -> Guide | None:
        sample = self.study.sample
        return None if sample.time is None else find_guide(sample.rounded())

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
        guided = place_from(self.study.sample.head(SEARCH_ROWS).points @ self.guide.directions, closed)
        unguided = time_agreement(self._unguided, sample.time, closed, sample.period)
        odds = ((1.001 - self.guide.agreement**2) / (1.001 - unguided**2)) ** min(
            constants.VOTE_POWER, self.guide.n_timed / 10
        )
        return consensus.average([guided, self._unguided], sample.weights, closed, np.array([1, odds]))

    @property
    def time_agreement(self) -> float:
        """How well this order would agree with times that it had not seen."""
        unguided = time_agreement(self._unguided, self.sample.time, self.closed, self.sample.period)
        return max(unguided, 0.0 if self.guide is None else self.guide.agreement)

    @cached_property
    def _unguided(self) -> Array:
        sample, closed, init = self.sample, self.closed, self.settings.init
        if init != "auto":
            return starts.named_places(sample, init, closed, self.settings.rng())
        if sample.pins:
            return starts.plain_places(sample, closed)
        views = [sample, *map(self._in_axes, self._other_scalings())]
        return consensus.across_scalings([view for view in views if view.n_dims > 1], closed)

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
        return self._is_ring

    @property
    def shows_bend(self) -> bool:
        return any(trial.shows_bend for trial in self.trials) or (self.closed and self._is_ring)

    @cached_property
    def _is_ring(self) -> bool:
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
            or self.tree.thinness > constants.DIRECTION_PRICE * (self.sample.n_dims - 1)
        )

    @cached_property
    def tree(self) -> Candidate:
        """A stiff tree with round noise, through a few centres in the leading axes."""
        sample, rng, axes = replace(self.sample, validation=None), self.settings.rng(), np.eye(self.sample.n_dims)
        space = subspace_for(starts.stiff_curve(sample, False), "stiff", sample, axes, 0, False)
        # Gaps are what a thick tree is made of: cell types, with little between them. So it is chosen by merit alone.
        merit, n_tips = lambda tree: tree.thinness - tree.price, self.settings.n_tips
        tree = max(
            (grow(space, axes, sample.weights, _TREE_CENTRES, n_tips, 1.0, rng, merit) for _ in range(_TREE_STARTS)),
            key=merit,
        )
        if self.whole.inputs.groups is None:
            return tree
        # AIC takes the rows to be independent, and those of one group are not.
        return judge(subspace_for(tree.fit, "stiff", sample, axes, 0, True), tree.fit)

    def _fit_tree(self, verdict: Verdict) -> Result:
        study, sample, fit = self.study, self.sample, self.tree.fit
        self.settings.report("fitting")
        fit = em.refine(em.with_df(fit, fit.df, em.count_fine_edges(fit.df)), sample, moves.RUNG_STEPS)
        mixture = density_round(fit.skeleton, fit.mixture.noise, sample, fit.df, has_clutter=False, varying=True)
        projection = study.axes[:, : sample.n_dims]
        model = build_model(
            study, self.settings, projection, projection.T, fit.skeleton, np.eye(sample.n_dims), mixture
        )
        return Result(model, fit.df, 1, True, verdict, scaling=study.scaling)

    def fit(self, verdict: Verdict, curved: bool) -> Result:
        if self.is_tree and (curved or self.settings.n_tips):
            return self._fit_tree(verdict)
        study, settings = self.study, self.settings
        sample = study.typical_sample(SEARCH_ROWS).mapped(self.projection).rounded()
        settings.report("fitting")
        if not curved:
            direction = (
                None
                if not self.is_ordered
                else np.linalg.solve(
                    sample.spread, sample.columns @ (sample.shares * (self.place - sample.shares @ self.place))
                )
            )
            return straight_line(study, settings, verdict, None if direction is None else self.projection @ direction)
        df = min(settings.dfs or [max(min(_DF, sample.size / 3), 3.0)], key=lambda df: abs(np.log(df / _DF)))
        curve = em.smoothed(sample, self.place, df, self.closed, max(_EDGES, em.count_edges(df)))
        residuals = sample.points - curve.point(on_chain(curve.graph, self.place))
        noise = mean_and_covariance(residuals, sample.weights)[1] + 1e-6 * sample.spread
        roundness = (
            1.0 if self.plain else _ROUNDNESS if self.guide is None else min(sample.n_dims / sample.size, _ROUNDNESS)
        )
        noise = (1 - roundness) * noise + roundness * np.trace(noise) / len(noise) * np.eye(len(noise))
        projection = study.axes @ self.projection
        mixture = density_round(curve, noise, sample, df, has_clutter=False)
        model = build_model(study, settings, projection, projection.T, curve, whitener(noise), mixture)
        return Result(model, df, 1, True, verdict, scaling=study.scaling)

    @cached_property
    def is_ordered(self) -> bool:
        """Whether the columns have more in common than chance gives, and so might have an order to average."""
        shares, scaled = self.sample.shares, self.study.head
        return (
            self.settings.init != "auto"
            or self.guide is not None
            or scalings.shared_variance(scalings.standardized(scaled.values, shares), shares)[1]
        )

    def _other_scalings(self) -> Iterator[Centred]:
        """No scaling suits all tables, so each that could suit this one has a vote."""
        rows, shares, scaling = self.study.head, self.sample.shares, self.study.scaling
        if self.whole.inputs.standardize is not None or scaling == scalings.COLUMNS:
            return
        if scaling == scalings.NONE:
            yield scalings.standardized(rows.values, shares)
        else:  # Correspondence analysis: shares, with more weight on rare columns.
            scaler = self.study.scaler
            parts = (rows.values + scaler.centre / scaler.scale if rows.offset is None else rows.values) ** 2
            mean = np.asarray(shares @ parts)
            yield Scaler(mean, np.sqrt(mean + 1e-300)).apply(parts)

    def _in_axes(self, rows: Centred) -> Sample:
        sample = self.sample
        scores = rows.times(leading_axes(rows, sample.shares, self.settings.rng(), 3 * MAX_CURVE_DIMS))
        mean, axes, _ = principal_axes(scores, sample.weights)
        return Sample((scores - mean) @ axes[:, : sample.n_dims], sample.weights, sample.fold).rounded()


def _follows_one_column(study: Study) -> bool:
    """Whether the first axis is a loud column that has little to do with what the other columns share."""
    head = study.sample.head(SEARCH_ROWS)
    rows = scalings.standardized(study.head.values, head.shares)
    best, is_real = scalings.shared_variance(rows, head.shares)
    first, _ = scalings.shared_variance(rows, head.shares, head.points[:, 0] - head.shares @ head.points[:, 0])
    return is_real and first - 1 < (best - 1) / 4


def straight_line(study: Study, settings: Settings, verdict: Verdict, direction: Array | None = None) -> Result:
    """Positions are the first principal component, or else the scores `points @ direction`."""
    n_dims, sample = min(settings.n_dims or [1]), study.typical_sample(len(study.sample))
    projection = loadings = np.eye(sample.n_dims, n_dims)
    if direction is not None and n_dims == 1 and direction.any():
        projection = direction[:, None]
        loadings = lift(sample, projection).T
        projection, loadings = projection * np.linalg.norm(loadings), loadings / np.linalg.norm(loadings)
    sample = sample.mapped(projection)
    variances = sample.covariance.diagonal()
    line = through(np.outer([sample.points[:, 0].min(), sample.points[:, 0].max()], np.eye(n_dims)[0]))
    # A line cannot tell noise along it from spread, so take that noise to be as large as across it.
    across = max(study.total_variance - variances[0], 0) / max(len(study.axes) - 1, 1)
    noise = np.diag([min(across, variances[0] / 2), *variances[1:]])
    mixture = density_round(
        line, noise, replace(sample.head(SEARCH_ROWS), pins={}), LINE_DF, has_clutter=False, keep_noise=True
    )
    projection, loadings = study.axes @ projection, (study.axes @ loadings).T
    model = build_model(study, settings, projection, loadings, line, np.eye(n_dims), mixture, 4 * variances[0])
    return Result(model, LINE_DF, 1, True, verdict, scaling=study.scaling)
