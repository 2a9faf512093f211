"""Fit a rough skeleton in a subspace, and score it quickly, on its own rows."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from subcurve.arrays import Array, mean_and_covariance, orthonormal
from subcurve.blocks.threads import Result, Task, in_threads
from subcurve.caching import cached_property
from subcurve.fitting import em, subspace
from subcurve.fitting.em import Fit
from subcurve.fitting.mixture import MAX_DIMS
from subcurve.fitting.sample import Sample
from subcurve.ranks import unit_ranks
from subcurve.search import moves, starts
from subcurve.search.axes import is_leading
from subcurve.search.flaws import disorder, flaws_of, missed_share
from subcurve.search.guidance import find_guide
from subcurve.search.independence import flatness, unmix
from subcurve.search.nuisance import SearchSpace, without_nuisance
from subcurve.search.proposals import across_a_ring, partners, propose
from subcurve.search.score import Candidate, judge, subspace_for
from subcurve.settings import Settings

SEARCH_ROWS = 1_000
GRAPH_ROWS = 4_000
SUBSPACE_ROWS = 5_000
_ROWS_PER_DIM = 40
_ROWS_PER_DF = 25
_START_DF, _FINE_DF = 21.0, 48.0
_START_STEPS = 3
_MUCH_CLUTTER = 0.1


class Proposal(NamedTuple):
    """An orthonormal basis of the whitened rows, and any fit to start from there."""

    basis: Array
    fit: Fit | None = None


@dataclass(frozen=True)
class Screen:
    """`sample` holds principal components, and `typical` marks the rows that are no gross outliers among them.

    A `plain` search keeps to the leading components, with round noise.
    """

    sample: Sample
    typical: Array
    settings: Settings
    plain: bool = False

    def each(self, step: Callable[[Self, Task], Result], tasks: Sequence[Task]) -> Iterable[Result]:
        """Each task draws its own random numbers, so that it does not matter which thread gets there first."""
        copies = [copy(self) for _ in tasks]
        for own, rng in zip(copies, self.rng.spawn(len(tasks)), strict=True):
            vars(own)["rng"] = rng
        # In a narrow table, a third of the time is Python's own, and more threads would only queue for that.
        n_threads = min(self.settings.n_threads, 2 + self.sample.n_dims // 50)
        return in_threads(lambda i: step(copies[i], tasks[i]), range(len(tasks)), n_threads)

    def screen(self, source: str, projection: Array, n_fitted: int, fit: Fit | None = None) -> Candidate:
        """In the coordinates `points @ projection`, from `fit` or else from the best of a few starts."""
        fit = fit or self._start(projection)
        rows = self.sample.head(max(SEARCH_ROWS, round(_ROWS_PER_DF * fit.df)))
        fit = em.refine(fit, rows.mapped(projection), _START_STEPS)
        return judge(subspace_for(fit, source, rows, projection, n_fitted, False), fit)

    def restarted(self, candidate: Candidate) -> Candidate:
        """Try the dearer starts, which can follow a long curve where a route through a few centres cuts across."""
        old = candidate.subspace
        for fit in self._restarts(candidate) if self.settings.init == "auto" else ():
            challenger = self.screen(old.source, old.projection, old.n_fitted, fit)
            candidate = challenger if moves.improves_on(challenger, candidate) else candidate
        return candidate

    def hidden(self) -> list[Proposal]:
        """A few directions that depend on each other, or that predict the times."""
        space, white, settings = self.space, self.white, self.settings
        typical = white.subset(self.typical[: len(white)])
        bases = propose(typical, space.variances, space.unmixed, settings.n_dims, settings.n_threads)
        if self.sample.time is not None and (guide := find_guide(self.sample.mapped(self.to_white))):
            directions = np.linalg.svd(guide.directions, full_matrices=False)[0]
            bases += [directions[:, :k] for k in range(2, min(directions.shape[1], 3) + 1)]
            bases += [
                orthonormal(np.column_stack([directions[:, 0], other])) for other in partners(white, directions[:, 0])
            ]
        return [Proposal(basis) for basis in bases]

    def neighbours(self, candidate: Candidate) -> Iterator[Proposal]:
        """A fresh start in its own subspace; the directions that it explains; one direction fewer; and a ring."""
        white, fit, projection = self.white, candidate.fit, candidate.subspace.projection
        inside, n_dims = self.rows.mapped(projection), projection.shape[1]
        basis = orthonormal(white.points.T @ (white.shares[:, None] * inside.points))
        sizes = [k for k in self.settings.n_dims or range(2, MAX_DIMS + 1) if 2 <= k <= white.n_dims]
        if n_dims in sizes:
            yield Proposal(basis)
        residual, total = subspace.unexplained(fit, inside, white)
        directions, count = subspace.explained_directions(residual, total, fit.df, white.size)
        if sizes and ((size := min(sizes, key=lambda k: abs(k - count))) != n_dims or not candidate.subspace.n_fitted):
            explained = orthonormal(directions[:, :size])
            yield Proposal(explained, subspace.carry(fit, inside, white.mapped(explained)))
            if size != n_dims:
                yield Proposal(explained)
        if n_dims - 1 in sizes and n_dims <= white.n_dims:
            axes = basis @ unmix(white.points @ basis, white.shares, np.eye(n_dims), 12)
            yield Proposal(np.delete(axes, np.abs(flatness(white.points @ axes, white.shares)).argmin(), axis=1))
        if 2 in sizes and self.settings.closed:  # It may be a ring that is seen from the side.
            fitted = fit.skeleton.point(fit.locate(inside.points)) @ subspace.own_view(self.rows, projection)
            widest = fitted @ np.linalg.eigh(mean_and_covariance(fitted, inside.weights)[1])[1][:, -1]
            anchor = orthonormal(white.points.T @ (white.shares * (widest - white.shares @ widest))[:, None])[:, 0]
            if (other := across_a_ring(white, anchor)) is not None and np.linalg.norm(other @ basis) < 0.7:
                yield Proposal(np.column_stack([anchor, other]))

    def turned(self, proposal: Proposal) -> Candidate:
        """With its basis moved to where its skeleton fits best."""
        fit = proposal.fit or self._start(self.to_white @ proposal.basis)
        fit, basis = subspace.turn(fit, self.white, proposal.basis)
        n_fitted = basis.shape[1] * (len(basis) - basis.shape[1]) * SEARCH_ROWS / max(len(self.white), SEARCH_ROWS)
        return self.screen("hidden", self.to_white @ basis, math.ceil(n_fitted), fit)

    @cached_property
    def rng(self) -> np.random.Generator:
        return self.settings.rng()

    @cached_property
    def rows(self) -> Sample:
        """Enough to find a subspace among this many directions."""
        return self.sample.head(min(max(SEARCH_ROWS, _ROWS_PER_DIM * self.sample.n_dims), SUBSPACE_ROWS))

    @cached_property
    def space(self) -> SearchSpace:
        typical = self.rows.subset(self.typical[: len(self.rows)])
        return without_nuisance(typical, max(self.settings.n_dims or [2]), self.settings.n_threads)

    @cached_property
    def to_white(self) -> Array:
        return self.space.axes / np.sqrt(self.space.variances)

    @cached_property
    def white(self) -> Sample:
        return self.rows.mapped(self.to_white)

    def _start(self, projection: Array) -> Fit:
        settings, inside, view = (
            self.settings,
            self.rows.head(SEARCH_ROWS).mapped(projection),
            subspace.own_view(self.rows, projection),
        )
        df = min(_START_DF, moves.ladder(inside.size)[-1], *(settings.dfs or [])[-1:])
        closed, roundness = bool(settings.closed), float(self.plain)
        if settings.init != "auto":
            place = starts.named_places(inside.mapped(view), settings.init, closed, self.rng)
            return em.refine(starts.at_places(inside, place, df, closed, roundness, view), inside, _START_STEPS)
        head = inside.head(SEARCH_ROWS // 2)
        fits = list(starts.tour_starts(head, view, df, closed, roundness, self.rng))
        if is_leading(projection):  # Here the widest spread may well be the curve.
            fits.append(replace(em.with_df(starts.stiff_curve(head, closed), min(df, 9.0)), roundness=roundness))

        def promise(fit: Fit) -> float:
            """As the score, but against a normal distribution, which is quicker and the same for every start."""
            gain = fit.log_likelihood - head.normal_likelihood
            return gain - disorder(gain, flaws_of(fit, head))

        return max((em.refine(fit, head, _START_STEPS) for fit in fits), key=promise)

    def _restarts(self, candidate: Candidate) -> Iterator[Fit]:
        old, fit, closed, roundness = candidate.subspace, candidate.fit, bool(self.settings.closed), float(self.plain)
        inside, view = self.sample.head(GRAPH_ROWS).mapped(old.projection), subspace.own_view(self.rows, old.projection)
        share = em.FIRST_CLUTTER
        if along_graph := starts.graph_start(inside, view, closed, roundness, share):
            yield along_graph
        if fit.mixture.clutter_share > _MUCH_CLUTTER:  # By now it is known which rows to go through.
            share, members = fit.mixture.clutter_share, em.expect(fit.mixture, inside).membership > 0.5
            inside = inside.subset(members) if members.sum() > 8 else inside
            if along_graph := starts.graph_start(inside, view, closed, roundness, share):
                yield along_graph
        if inside.n_dims <= 3 and inside.size > _ROWS_PER_DF * _FINE_DF / 4:
            yield starts.along_tour(inside.head(SEARCH_ROWS), view, _FINE_DF, closed, roundness, self.rng, share)
        if missed_share(em.expect(fit.mixture, old.inside).membership, old.inside):  # Extend a tip to those rows.
            place = fit.place(old.inside.points)
            yield starts.at_places(old.inside, (place + unit_ranks(place)) / 2, fit.df, closed, roundness, view)
