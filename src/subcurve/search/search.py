"""Propose subspaces and starts, screen them quickly, and improve the best few."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import subspace_angles

from subcurve.arrays import Array, orthonormal
from subcurve.fitting import em, subspace
from subcurve.fitting.em import Fit
from subcurve.fitting.mixture import MAX_DIMS
from subcurve.fitting.sample import Sample
from subcurve.ranks import unit_ranks
from subcurve.search import moves, starts
from subcurve.search.axes import LEADING_DIMS, is_leading
from subcurve.search.branching import sprout
from subcurve.search.guidance import find_guide
from subcurve.search.independence import flatness, unmix
from subcurve.search.nuisance import SearchSpace, without_nuisance
from subcurve.search.proposals import partners, propose
from subcurve.search.score import Candidate, clarity, coverage, disorder, judge, missed_share, subspace_for
from subcurve.settings import Settings

SEARCH_ROWS = 1_000
GRAPH_ROWS = 4_000
SUBSPACE_ROWS = 5_000
_ROWS_PER_DIM = 40
_ROWS_PER_DF = 25
_START_DF = 21.0
_FINE_DF = 48.0
_START_STEPS = 3
_SAME_ANGLE = np.radians(10)
_WITHIN_ANGLE = np.radians(30)


class Finalist(NamedTuple):
    chosen: Candidate
    trials: list[Candidate]


@dataclass(frozen=True)
class Search:
    """`sample` holds principal components, and `typical` marks the rows that are no gross outliers among them.

    A `plain` search keeps to the leading components, with round noise.
    """

    sample: Sample
    typical: Array
    settings: Settings
    plain: bool = False

    @cached_property
    def finalists(self) -> list[Finalist]:
        pool: list[Candidate] = []
        for axes in self.leading_axes():
            pool.append(self.screen("leading", axes, 0))
            if self.leaves_only_noise(moves.best(pool)):
                return [self.improve(self.restarted(moves.best(pool)))]
        pool = [self.restarted(candidate) for candidate in pool]
        if self.plain or len(self.space.variances) < 3 or self.leaves_only_noise(moves.best(pool)):
            return [self.improve(moves.best(pool))]
        proposed = propose(
            self.space.sample.mapped(self.to_white), self.space.variances, self.space.unmixed, self.settings.n_dims
        )
        pool += map(self.screen_hidden, [*proposed, *self.guided_bases()])
        revisited: list[Candidate] = []
        for _ in range(2):
            for candidate in self.shortlist(pool):
                if not any(candidate is seen for seen in revisited):
                    revisited.append(candidate)
                    pool += self.neighbours(candidate)
        return [self.improve(self.restarted(c) if c.subspace.n_fitted else c) for c in self.shortlist(pool)]

    def best(self) -> Candidate:
        """Of the skeletons that are there, the one that is worth most. If none is, the one that scores best."""
        chosen = distinct([finalist.chosen for finalist in self.finalists], self.rows)
        return max(chosen, key=lambda candidate: (candidate.worth * candidate.shows_bend, candidate.score))

    def guided_bases(self) -> list[Array]:
        """The two or three directions that predict the rows' times best."""
        guide = None if self.sample.time is None else find_guide(self.sample.mapped(self.to_white))
        if guide is None or guide.directions.shape[1] < 2:
            return (
                []
                if guide is None
                else [
                    orthonormal(np.column_stack([d, other]))
                    for d in orthonormal(guide.directions).T
                    for other in partners(self.white, d)
                ]
            )
        directions = np.linalg.svd(guide.directions, full_matrices=False)[0]
        return [directions[:, :k] for k in range(2, min(directions.shape[1], 3) + 1)]

    def leaves_only_noise(self, candidate: Candidate) -> bool:
        """Whether it is strong, and no other direction is much wider than its noise. Then no search can beat it."""
        n_dims, variances = candidate.subspace.inside.n_dims, self.rows.covariance.diagonal()
        if not is_leading(candidate.subspace.projection):
            return False
        noise = np.trace(candidate.fit.mixture.noise) / n_dims
        return candidate.is_clear and candidate.is_unbroken and variances[n_dims:].max(initial=0) < 2.5 * noise

    @cached_property
    def rng(self) -> np.random.Generator:
        return self.settings.rng()

    @cached_property
    def rows(self) -> Sample:
        return self.sample.head(min(max(SEARCH_ROWS, _ROWS_PER_DIM * self.sample.n_dims), SUBSPACE_ROWS))

    @cached_property
    def space(self) -> SearchSpace:
        least_dims = max(self.settings.n_dims or [2])
        return without_nuisance(self.rows.subset(self.typical[: len(self.rows)]), least_dims)

    @cached_property
    def to_white(self) -> Array:
        return self.space.axes / np.sqrt(self.space.variances)

    @cached_property
    def white(self) -> Sample:
        return self.rows.mapped(self.to_white)

    @property
    def roundness(self) -> float:
        return float(self.plain)

    def leading_axes(self) -> list[Array]:
        sizes = {min(k, self.sample.n_dims) for k in self.settings.n_dims or LEADING_DIMS} - {1}
        return [np.eye(self.sample.n_dims, k) for k in sorted(sizes)]

    def own_view(self, projection: Array) -> Array:
        """Coordinates within the subspace in which lengths are the table's own."""
        return np.linalg.qr(subspace.lift(self.rows, projection).T)[1].T

    def start(self, projection: Array) -> Fit:
        inside, closed = self.rows.head(SEARCH_ROWS).mapped(projection), bool(self.settings.closed)
        df, view = (
            min(_START_DF, moves.ladder(inside.size)[-1], *(self.settings.dfs or [])[-1:]),
            self.own_view(projection),
        )
        if self.settings.init != "auto":
            place = starts.named_places(inside.mapped(view), self.settings.init, closed, self.rng)
            return em.refine(starts.at_places(inside, place, df, closed, self.roundness, view), inside, _START_STEPS)
        head = inside.head(SEARCH_ROWS // 2)
        routes = list(starts.tour_starts(head, view, df, closed, self.roundness, self.rng))
        if is_leading(projection):  # Here the widest spread may well be the curve.
            routes.append(replace(em.with_df(starts.stiff_curve(head, closed), min(df, 9.0)), roundness=self.roundness))

        def promise(fit: Fit) -> float:
            """The score, but against a normal distribution, which is quicker and the same for every start."""
            gain = fit.log_likelihood - head.normal_likelihood
            return gain - disorder(gain, coverage(fit, head) * clarity(fit))

        return max((em.refine(fit, head, _START_STEPS) for fit in routes), key=promise)

    def screen(self, source: str, projection: Array, n_fitted: int, fit: Fit | None = None) -> Candidate:
        fit = fit or self.start(projection)
        rows = self.rows_for(fit)
        fit = em.refine(fit, rows.mapped(projection), _START_STEPS)
        return judge(subspace_for(fit, source, rows, projection, n_fitted, False), fit)

    def rows_for(self, fit: Fit) -> Sample:
        return self.sample.head(max(SEARCH_ROWS, round(_ROWS_PER_DF * fit.df)))

    def restarted(self, candidate: Candidate) -> Candidate:
        """Try the starts that can follow a long curve, which a route through a few centres cuts across."""
        if self.settings.init != "auto":
            return candidate
        old, closed = candidate.subspace, bool(self.settings.closed)
        inside, view = self.sample.head(GRAPH_ROWS).mapped(old.projection), self.own_view(old.projection)
        if (share := candidate.fit.mixture.clutter_share) > 0.1:  # By now it is known which rows to go through.
            inside = inside.subset(em.expect(candidate.fit.mixture, inside).membership > 0.5)
        fits = [starts.graph_start(inside, view, closed, self.roundness)]
        if inside.n_dims <= 3 and inside.size > _ROWS_PER_DF * _FINE_DF / 4:
            fits.append(starts.along_tour(inside.head(SEARCH_ROWS), view, _FINE_DF, closed, self.roundness, self.rng))
        if share > 0.1:
            fits = [fit and replace(fit, mixture=replace(fit.mixture, clutter_share=share)) for fit in fits]
        if missed_share(em.expect(candidate.fit.mixture, old.inside).membership, old.inside):
            place = unit_ranks(candidate.fit.place(old.inside.points)) + candidate.fit.place(old.inside.points)
            fits.append(starts.at_places(old.inside, place / 2, candidate.fit.df, closed, self.roundness, view))
        for fit in filter(None, fits):
            challenger = self.screen(old.source, old.projection, old.n_fitted, fit)
            candidate = challenger if moves.improves_on(challenger, candidate) else candidate
        return candidate

    def screen_hidden(self, basis: Array, fit: Fit | None = None) -> Candidate:
        fit, basis = subspace.turn(fit or self.start(self.to_white @ basis), self.white, basis)
        n_fitted = basis.shape[1] * (len(basis) - basis.shape[1]) * SEARCH_ROWS / max(len(self.white), SEARCH_ROWS)
        return self.screen("hidden", self.to_white @ basis, n_fitted, fit)

    def neighbours(self, candidate: Candidate) -> Iterator[Candidate]:
        """A fresh start in its own subspace; the directions that it explains; and one direction fewer."""
        white, fit, projection = self.white, candidate.fit, candidate.subspace.projection
        inside, n_dims = self.rows.mapped(projection), projection.shape[1]
        basis = orthonormal(white.points.T @ (white.shares[:, None] * inside.points))
        sizes = [k for k in self.settings.n_dims or range(2, MAX_DIMS + 1) if 2 <= k <= white.n_dims]
        if n_dims in sizes:
            yield self.screen_hidden(basis)
        residual, total = subspace.unexplained(fit, inside, white)
        directions, count = subspace.explained_directions(residual, total, fit.df, white.size)
        if sizes and ((size := min(sizes, key=lambda k: abs(k - count))) != n_dims or not candidate.subspace.n_fitted):
            explained = orthonormal(directions[:, :size])
            yield self.screen_hidden(explained, subspace.carry(fit, inside, white.mapped(explained)))
            if size != n_dims:
                yield self.screen_hidden(explained)
        if n_dims - 1 in sizes and n_dims <= white.n_dims:
            axes = basis @ unmix(white.points @ basis, white.shares, np.eye(n_dims), 12)
            yield self.screen_hidden(
                np.delete(axes, np.abs(flatness(white.points @ axes, white.shares)).argmin(), axis=1)
            )

    def shortlist(self, pool: list[Candidate]) -> list[Candidate]:
        """The best, and the one that is worth most of the others."""
        sizes = self.settings.n_dims
        ranked = distinct([c for c in pool if not sizes or c.subspace.inside.n_dims in sizes] or pool, self.rows)
        return ranked[:1] + sorted(ranked[1:], key=lambda c: (c.score < 0, -c.worth, -c.score))[:1]

    def improve(self, candidate: Candidate) -> Finalist:
        """Try every move, scoring on held-out rows."""
        old, settings = candidate.subspace, self.settings
        space = subspace_for(candidate.fit, old.source, old.whole, old.projection, old.n_fitted, True)
        trials = moves.loosen(space, candidate.fit, settings.dfs)
        chosen = moves.plainest(trials)
        if settings.closed is None and not settings.branching and not self.sample.pins:
            chosen, others = moves.closed_if_fitting(chosen, settings.dfs)
            trials += others
        for move in (moves.straight_on, moves.rejoined) if settings.init == "auto" and not self.sample.pins else ():
            if straighter := move(chosen):
                trials += (others := moves.loosen(space, straighter, settings.dfs))
                chosen = (
                    moves.plainest(others)
                    if max(other.merit for other in others) > chosen.merit - 2 * chosen.error
                    else chosen
                )
        # A flawless curve that leaves no rows over has nothing for a limb to explain.
        may_branch = settings.branching or chosen.flaws > 0.01 or chosen.fit.mixture.clutter_share > 0.005
        may_branch &= settings.init == "auto"
        if (
            may_branch
            and not settings.closed
            and not self.sample.pins
            and (tree := sprout(chosen, settings.n_tips, self.rng))
        ):
            trials += (others := moves.loosen(space, tree, settings.dfs))
            tree_trial = moves.plainest(others)
            chosen = tree_trial if settings.n_tips or moves.improves_on(tree_trial, chosen) else chosen
        return Finalist(chosen, trials)


def distinct(candidates: Sequence[Candidate], sample: Sample) -> list[Candidate]:
    """Best score first, without those that hold a better candidate's subspace.

    A curve can zigzag through a loud extra direction, and so seem to explain more.
    """
    root = np.linalg.cholesky(sample.spread).T

    def holds(outer: Array, inner: Array) -> bool:
        limit = _SAME_ANGLE if inner.shape == outer.shape else _WITHIN_ANGLE
        return inner.shape[1] <= outer.shape[1] and subspace_angles(root @ outer, root @ inner).max() < limit

    kept: list[Candidate] = []
    for candidate in sorted(candidates, key=lambda candidate: -candidate.score):
        if not any(holds(candidate.subspace.projection, better.subspace.projection) for better in kept):
            kept.append(candidate)
    return kept
