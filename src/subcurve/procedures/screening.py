"""Fit each proposed subspace roughly, on its own rows, to find the few worth judging properly."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from subcurve.arrays import Array, orthonormal
from subcurve.fitting import em, subspace
from subcurve.fitting.cloud import Cloud
from subcurve.procedures.study import SEARCH_ROWS, Settings
from subcurve.search.axes import MAX_CURVE_DIMS
from subcurve.search.independence import flatness, unmix
from subcurve.search.proposals import propose
from subcurve.search.starts import named_start
from subcurve.selection.baseline import baseline_density
from subcurve.selection.bystanders import SearchSpace
from subcurve.selection.candidates import Candidate, appraise, unbeaten
from subcurve.selection.shape import SCREEN_STEPS, best_route, chance_gain, start_dfs

_ROUNDS = 2


def finalists(space: SearchSpace, settings: Settings) -> list[Candidate]:
    """The hidden curves of most merit and of most worth."""
    screen = _Screen(space, settings, settings.rng())
    sizes = [k for k in settings.n_dims or range(2, MAX_CURVE_DIMS + 1) if 2 <= k <= len(space.variances)]
    pool = [screen.fit(basis) for basis in propose(screen.white, space.variances, space.unmixed, settings.n_dims)]
    revisited: list[Candidate] = []
    for _ in range(_ROUNDS):
        for candidate in _best_few(pool, space.cloud):
            if not any(candidate is seen for seen in revisited):
                revisited.append(candidate)
                pool += [screen.fit(basis) for basis in screen.neighbours(candidate, sizes)]
        pool = [candidate for candidate in pool if candidate.reader.shape[1] in sizes]
    return _best_few(pool, space.cloud)


def _best_few(pool: list[Candidate], cloud: Cloud) -> list[Candidate]:
    ranked = unbeaten(pool, cloud)
    return ranked[:1] + sorted(ranked[1:], key=lambda candidate: (candidate.merit < 0, -candidate.worth))[:1]


@dataclass(frozen=True)
class _Screen:
    space: SearchSpace
    settings: Settings
    rng: np.random.Generator

    @cached_property
    def whitening(self) -> Array:
        return self.space.axes / np.sqrt(self.space.variances)

    @cached_property
    def white(self) -> Cloud:
        return self.space.cloud.mapped(self.whitening)

    def fit(self, basis: Array) -> Candidate:
        white, init, closed = self.white, self.settings.init, bool(self.settings.closed)
        inside, df = white.mapped(basis), start_dfs(white.size)[-1]
        if init == "auto":
            own_units = np.linalg.qr(basis * np.sqrt(self.space.variances)[:, None])[1].T
            head = inside.subset(slice(SEARCH_ROWS // 2))
            _, fit = best_route(head, [None, own_units], df, closed, 0.0, self.rng, SCREEN_STEPS)
        else:
            fit = em.start(inside, named_start(inside, init, closed, self.rng), df, closed, 0.0)
        fit, basis = subspace.turn(fit, white, basis)
        inside = white.mapped(basis).subset(slice(SEARCH_ROWS))
        fit = em.refine(fit, inside, 2)
        gain = fit.log_likelihood - inside.held_shares @ baseline_density(inside, fit.mixture.noise, thorough=False)
        gain -= chance_gain(white, inside.n_dims) + (inside.n_dims - 1) * df / white.size / 2
        return appraise("hidden", self.space.cloud.subset(slice(SEARCH_ROWS)), self.whitening @ basis, fit, gain)

    def neighbours(self, candidate: Candidate, sizes: list[int]) -> list[Array]:
        """Its own basis, which may now give a better route; what its curve explains; and one direction fewer."""
        white, basis = self.white, np.linalg.pinv(self.whitening) @ candidate.reader
        n_dims, bases = basis.shape[1], [basis]
        residual, total = subspace.unexplained(candidate.fit, white, basis)
        directions, count = subspace.explained_directions(residual, total, candidate.fit.df, white.size)
        if (size := min(sizes, key=lambda k: abs(k - count))) != n_dims:
            bases.append(orthonormal(directions[:, :size]))
        if n_dims > 2:
            axes = basis @ unmix(white.points @ basis, white.shares, np.eye(n_dims), 12)
            bases.append(np.delete(axes, np.abs(flatness(white.points @ axes, white.shares)).argmin(), axis=1))
        return [basis for basis in bases if basis.shape[1] in sizes]
