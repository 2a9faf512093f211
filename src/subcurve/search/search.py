"""Screen many subspaces, and improve the best few."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from subcurve.arrays import Array, orthonormal
from subcurve.caching import cached_property
from subcurve.fitting.em import Fit
from subcurve.fitting.sample import Sample
from subcurve.search import constants, moves
from subcurve.search.axes import LEADING_DIMS, is_leading
from subcurve.search.branching import sprout
from subcurve.search.score import Candidate, subspace_for
from subcurve.search.screening import Screen

_ROUNDS = 2
_SAME_ANGLE = np.radians(10)
_WITHIN_ANGLE = np.radians(30)


class Finalist(NamedTuple):
    chosen: Candidate
    trials: list[Candidate]


@dataclass(frozen=True)
class Search(Screen):
    def best(self) -> Candidate:
        """Of the skeletons that are there, the one that is worth most. If none is, the one that scores best."""
        # A broken one pays its price twice here, since it may owe its lead to a jump along a further direction.
        finalists = [finalist.chosen for finalist in self.finalists]
        chosen = distinct(finalists, self.rows, lambda c: c.score - c.price * (not c.is_unbroken))
        return max(chosen, key=lambda c: (c.worth_at(c.score) * c.shows_bend, c.score))

    @cached_property
    def finalists(self) -> list[Finalist]:
        pool: list[Candidate] = []
        sizes = sorted({min(k, self.sample.n_dims) for k in self.settings.n_dims or LEADING_DIMS} - {1})
        for stage in (sizes[:1], sizes[1:]):  # The first often settles it.
            for candidate in self.each(Search._leading, stage):
                pool.append(candidate)
                if self.leaves_only_noise(moves.best(pool)):
                    return [self._improved(self.restarted(moves.best(pool)))]
        pool = list(self.each(Search.restarted, pool))
        if self.plain or self.leaves_only_noise(moves.best(pool)) or len(self.space.variances) < 3:
            return [self._improved(moves.best(pool))]
        pool += self.each(Search.turned, self.hidden())
        revisited: list[Candidate] = []
        for _ in range(_ROUNDS):
            fresh = [c for c in self._shortlist(pool) if not any(c is seen for seen in revisited)]
            revisited += fresh
            proposals = self.each(lambda search, candidate: list(search.neighbours(candidate)), fresh)
            pool += self.each(Search.turned, list(chain(*proposals)))
        return list(self.each(Search._finalist, self._shortlist(pool)))

    def forked(self, curve: Candidate) -> Candidate:
        """With a limb, if that scores any better. It is for a table that is known to branch."""
        # In more than three directions, one limb may pass for a tree that has several.
        may_fork = curve.n_tips == 2 and curve.n_across <= 2 and not self.settings.n_tips
        rough = sprout(curve, 3, self.rng) if may_fork else None
        return moves.best([curve, *(moves.loosen(curve.subspace, rough, self.settings.dfs) if rough else [])])

    def leaves_only_noise(self, candidate: Candidate) -> bool:
        """Whether it is clear, and no other direction is much wider than its noise. Then no search can beat it."""
        n_dims, variances = candidate.subspace.inside.n_dims, self.rows.covariance.diagonal()
        noise = np.trace(candidate.fit.mixture.noise) / n_dims
        is_widest = is_leading(candidate.subspace.projection) and variances[n_dims:].max(initial=0) < 2.5 * noise
        return bool(is_widest and candidate.is_clear and candidate.is_unbroken)

    def _leading(self, n_dims: int) -> Candidate:
        return self.screen("leading", np.eye(self.sample.n_dims, n_dims), 0)

    def _finalist(self, candidate: Candidate) -> Finalist:
        return self._improved(self.restarted(candidate) if candidate.subspace.n_fitted else candidate)

    def _shortlist(self, pool: list[Candidate]) -> list[Candidate]:
        """The best; and of the others, the one that is worth most. Its flaws may be mended, so count by half."""
        sizes = self.settings.n_dims
        ranked = distinct([c for c in pool if not sizes or c.subspace.inside.n_dims in sizes] or pool, self.rows)
        return ranked[:1] + sorted(ranked[1:], key=lambda c: (-c.worth_at((c.score + c.merit) / 2), -c.score))[:1]

    def _improved(self, candidate: Candidate) -> Finalist:
        """Try every move that the settings allow, scoring on held-out rows."""
        old, settings, trials = candidate.subspace, self.settings, []
        space = subspace_for(candidate.fit, old.source, old.whole, old.projection, old.n_fitted, True)

        def loosened(fit: Fit) -> Candidate:
            trials.extend(rungs := moves.loosen(space, fit, settings.dfs))
            return moves.plainest(rungs)

        chosen = loosened(candidate.fit)
        if settings.closed is None and not self.sample.pins:
            chosen, loops = moves.closed_if_fitting(chosen, settings.dfs)
            trials += loops
        if settings.init != "auto":  # The user has said which way the curve runs.
            return Finalist(chosen, trials)
        for move in (moves.straight_on,) if self.sample.pins else (moves.straight_on, moves.rejoined):
            if straighter := move(chosen):
                n_before, other = len(trials), loosened(straighter)
                is_as_likely = max(trial.merit for trial in trials[n_before:]) > chosen.merit - 2 * chosen.error
                chosen = other if is_as_likely else chosen
        # A flawless curve that leaves no rows over has nothing for a limb to explain.
        left_over = max(chosen.flaws, 2 * chosen.fit.mixture.clutter_share) > constants.FREE_FLAWS
        if (
            (settings.branching or left_over)
            and not (settings.closed or self.sample.pins)
            and (rough := sprout(chosen, settings.n_tips, self.rng))
        ):
            tree = loosened(rough)
            # A tree that has to jump a gap is no reason to doubt a curve that does.
            is_whole = settings.branching or tree.coverage > 1 - 2 * constants.FREE_FLAWS
            chosen = tree if settings.n_tips or (is_whole and moves.improves_on(tree, chosen)) else chosen
        return Finalist(chosen, trials)


def distinct(
    candidates: Sequence[Candidate], sample: Sample, key: Callable[[Candidate], float] = attrgetter("score")
) -> list[Candidate]:
    """Best first, without those that hold a better candidate's subspace.

    A curve can zigzag through a loud extra direction, and so seem to explain more.
    """
    root = np.linalg.cholesky(sample.spread).T

    def holds(outer: Array, inner: Array) -> bool:
        limit = _SAME_ANGLE if inner.shape == outer.shape else _WITHIN_ANGLE
        return inner.shape[1] <= outer.shape[1] and np.linalg.svdvals(outer.T @ inner)[-1] > np.cos(limit)

    kept: list[tuple[Candidate, Array]] = []
    for candidate in sorted(candidates, key=lambda candidate: -key(candidate)):
        basis = orthonormal(root @ candidate.subspace.projection)
        if not any(holds(basis, better) for _, better in kept):
            kept.append((candidate, basis))
    return [candidate for candidate, _ in kept]
