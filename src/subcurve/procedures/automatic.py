"""The default method: propose subspaces, fit a curve in each, and judge them on held-out rows.

Among the curves that are demonstrably there, the one chosen has the largest product of its gain over
a straight model and the variance that it explains.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from subcurve.arrays import Array, orthonormal
from subcurve.fitting import em, subspace
from subcurve.fitting.cloud import Cloud
from subcurve.fitting.em import CurveFit
from subcurve.outcome import Outcome, Verdict
from subcurve.procedures.finish import build_model, insists_on_curve, straight_line, wants_line
from subcurve.procedures.study import SEARCH_ROWS, Settings, Study
from subcurve.search.axes import MAX_CURVE_DIMS, principal_axes, supported_dims
from subcurve.search.independence import chance_dependence, dependence, sharpen, unmix, waves
from subcurve.search.proposals import propose
from subcurve.search.starts import named_start
from subcurve.selection import held_out
from subcurve.selection.baseline import baseline_density, marginal_densities
from subcurve.selection.shape import (
    RIVAL_PRICE,
    Shape,
    best_route,
    choose_df,
    choose_start,
    choose_topology,
    spread_explained,
    tour_df,
)
from subcurve.selection.verdict import records, verdict_on

_LEADING_DIMS = (2, 3, 5, 10)
_LEADING_ROUNDNESS = 0.5
_ROWS_PER_DIM = 30
_UNMIX_STEPS = 24
_TURN_STEPS = 4
_FINALISTS = 2
DEBUG: list = []


@dataclass(frozen=True)
class Candidate:
    """A curve in the coordinates `scores @ reader`, and the variance that it explains."""

    source: str
    reader: Array
    shape: Shape
    explained: float

    @property
    def worth(self) -> float:
        fit = self.shape.chosen.fit
        price = held_out.df_price(fit) + RIVAL_PRICE * (self.shape.cloud.n_dims - 1) * (self.source != "leading")
        return (self.shape.gain(self.shape.chosen)[0] - price) * self.explained


def fit_automatic(study: Study, settings: Settings) -> Outcome:
    if wants_line(study, settings):
        return straight_line(study, settings, Verdict())
    settings.report("searching")
    n_dims = min(max(supported_dims(study.cloud.size), *(settings.n_dims or [2])), study.cloud.n_dims)
    cloud = study.search_cloud(max(SEARCH_ROWS, _ROWS_PER_DIM * n_dims), n_dims)
    insists = insists_on_curve(study, settings)
    axes, unmixed = _without_bystanders(cloud, least=max(settings.n_dims or [2]) if insists or settings.n_dims else 0)
    if axes.shape[1] < 2:
        return straight_line(study, settings, Verdict())
    candidates = [
        *_leading_candidates(cloud, axes, settings),
        *_hidden_candidates(cloud, axes, unmixed, settings),
    ]
    DEBUG[:] = [candidates, study]

    shown = [candidate for candidate in candidates if candidate.shape.is_curved]
    if shown:
        best = max(shown, key=lambda candidate: candidate.worth)
    elif insists:
        best = max((c for c in candidates if c.source != "hidden"), key=lambda c: c.explained)
    else:
        best = max(candidates, key=lambda candidate: candidate.shape.gain(candidate.shape.chosen)[0])
    shape, kept = best.shape, bool(shown or insists)
    if kept and settings.closed is None and not cloud.pins:
        shape = choose_topology(shape, settings.dfs)
    table = [
        record
        for c in candidates
        for record in records(
            shape if c is best else c.shape,
            kept and c is best,
            source=c.source,
            variance_share=c.explained / study.total_variance,
        )
    ]
    verdict = verdict_on(shape, table, bool(shown))
    if not kept:
        return straight_line(study, settings, verdict)
    return _polish(study, settings, best.reader, shape.chosen.fit, verdict)


def _whitened(cloud: Cloud, axes: Array) -> tuple[Cloud, Array, Array]:
    """The cloud along `axes` at spread one, the matrix that does that, and the variances before."""
    scores = cloud.mapped(axes)
    _, turn, variances = principal_axes(scores.points, scores.weights)
    matrix = axes @ turn / np.sqrt(variances)
    return cloud.mapped(matrix, cloud.shares @ cloud.points), matrix, variances


def _without_bystanders(cloud: Cloud, least: int) -> tuple[Array, Array]:
    """Principal axes once bystanders are regressed out, and the independent directions that remain.

    A bystander, such as a batch or a yes/no column, is far from normal yet tied to no other
    direction. It cannot be part of a bend, but would attract one.
    """
    white, matrix, variances = _whitened(cloud, np.eye(cloud.n_dims))
    unmixed = sharpen(white.points, white.shares, unmix(white.points, white.shares, np.eye(white.n_dims), _UNMIX_STEPS))
    size, n_dims = white.size, white.n_dims
    # Half a bit from normal, after what fitting the direction to these rows could give by chance.
    odd = (
        marginal_densities(white, unmixed) @ white.held_shares + np.log(2 * np.pi * np.e) / 2 > 0.35 + 5 * n_dims / size
    )
    if odd.any():
        ties = dependence(waves(white.points @ unmixed, white.shares, size)).max(axis=1)
        odd &= ties < min(chance_dependence(size, n_dims), 0.3)
    if not odd.any() or n_dims - odd.sum() < least:
        return (np.eye(cloud.n_dims) if n_dims == cloud.n_dims else matrix * np.sqrt(variances)), unmixed
    rest = np.linalg.svd(unmixed[:, odd])[0][:, odd.sum() :]
    spreads, turn = np.linalg.eigh((rest.T * variances) @ rest)
    rest, spreads = rest @ turn[:, ::-1], spreads[::-1]
    unmixed = rest.T @ unmixed[:, ~odd]
    return matrix @ rest * np.sqrt(spreads), unmixed / np.maximum(np.linalg.norm(unmixed, axis=0), 1e-300)


def _lift(cloud: Cloud, reader: Array) -> Array:
    """The regression of all coordinates on those in the subspace."""
    return np.linalg.solve(reader.T @ cloud.covariance @ reader, reader.T @ cloud.covariance)


def _candidate(source: str, cloud: Cloud, reader: Array, shape: Shape) -> Candidate:
    return Candidate(source, reader, shape, spread_explained(shape.chosen.fit, shape.cloud, _lift(cloud, reader)))


def _leading_candidates(cloud: Cloud, axes: Array, settings: Settings) -> Iterator[Candidate]:
    """Curves in the first few principal axes, where most real tables have theirs."""
    head, rng = cloud.subset(slice(SEARCH_ROWS)), settings.rng()
    rungs = [df for df in held_out.DF_LADDER if df <= tour_df(head.size)]
    for n_dims in sorted({min(k, axes.shape[1]) for k in settings.n_dims or _LEADING_DIMS} - {1}):
        inside = head.mapped(axes[:, :n_dims])
        fit, is_route = choose_start(inside, settings.init, rungs, bool(settings.closed), _LEADING_ROUNDNESS, rng)
        yield _candidate(
            "route" if is_route else "leading", head, axes[:, :n_dims], choose_df(fit, inside, settings.dfs)
        )


def _hidden_candidates(cloud: Cloud, axes: Array, unmixed: Array, settings: Settings) -> Iterator[Candidate]:
    """Curves in subspaces of any loudness: screen all proposals on their own rows, and tune the best few."""
    variances = np.einsum("ij,ij->j", axes, cloud.covariance @ axes)
    matrix, rng = axes / np.sqrt(variances), settings.rng()
    white, df, closed = cloud.mapped(matrix), tour_df(cloud.size), bool(settings.closed)
    sizes = [k for k in settings.n_dims or range(2, MAX_CURVE_DIMS + 1) if 2 <= k <= white.n_dims]

    def leak(basis: Array) -> float:
        return basis.shape[1] * (white.n_dims - basis.shape[1]) / white.size * (white.validation is None)

    def screen(basis: Array, n_steps: int) -> tuple[float, CurveFit, Array]:
        inside = white.mapped(basis)
        if settings.init == "auto":
            own_units = np.linalg.qr(basis * np.sqrt(variances)[:, None])[1].T
            fit = best_route(inside.subset(slice(SEARCH_ROWS // 2)), [None, own_units], df, closed, 0.0, rng)
        else:
            fit = em.start(inside, named_start(inside, settings.init, closed, rng), df, closed, 0.0)
        fit, basis = subspace.turn(fit, white, basis, n_steps)
        inside = white.mapped(basis)
        fit = em.refine(fit, inside, 2)
        gain = fit.log_likelihood - inside.held_shares @ baseline_density(inside, thorough=False) - leak(basis)
        gain -= (basis.shape[1] - 1) * (df / white.size + RIVAL_PRICE)
        loudness = float(variances @ np.sum(basis**2, axis=1))
        return (gain * loudness if gain > 0 else gain), fit, basis

    def resized(fit: CurveFit, basis: Array) -> Array:
        directions, count = subspace.explained_directions(*subspace.unexplained(fit, white, basis), df, white.size)
        return orthonormal(directions[:, : min(sizes, key=lambda k: abs(k - count))])

    screened = [screen(basis, _TURN_STEPS) for basis in _distinct(propose(white, variances, unmixed, settings.n_dims))]
    # A better subspace gives a better route, so go round again with the best few.
    screened.sort(key=lambda entry: -entry[0])
    for _, fit, basis in _distinct_entries(screened)[: _FINALISTS + 1]:
        other = resized(fit, basis)
        screened += [screen(b, _TURN_STEPS) for b in _distinct([basis, other]) if b.shape[1] in sizes]
    screened = sorted((entry for entry in screened if entry[2].shape[1] in sizes), key=lambda entry: -entry[0])
    for _, fit, basis in _distinct_entries(screened)[:_FINALISTS]:
        fit, basis = subspace.turn(fit, white, basis, _TURN_STEPS)
        yield _candidate(
            "hidden", cloud, matrix @ basis, choose_df(fit, white.mapped(basis), settings.dfs, leak(basis))
        )


def _same_subspace(a: Array, b: Array) -> bool:
    return a.shape == b.shape and np.sum((a.T @ b) ** 2) > a.shape[1] - 0.02


def _distinct(bases: list[Array]) -> list[Array]:
    return [entry[0] for entry in _distinct_entries([(basis,) for basis in bases])]


def _distinct_entries(entries: list) -> list:
    kept: list = []
    for entry in entries:
        if not any(_same_subspace(entry[-1], other[-1]) for other in kept):
            kept.append(entry)
    return kept


def _polish(study: Study, settings: Settings, reader: Array, fit: CurveFit, verdict: Verdict) -> Outcome:
    """Refit the chosen curve to the whole sample, in an orthonormal basis."""
    settings.report("fitting")
    n_dims, n_kept = reader.shape
    whole = study.cloud.leading(n_dims)
    typical = whole.subset(study.typical)
    loadings = reader.T
    if not np.array_equal(reader, np.eye(n_dims, n_kept)):
        if fit.roundness == 0 and len(typical) > SEARCH_ROWS:
            _white, matrix, _ = _whitened(typical, np.eye(n_dims))
            basis = orthonormal(np.linalg.pinv(matrix) @ reader)
            fit = subspace.carry(fit, typical.mapped(reader), typical.mapped(matrix @ basis))
            fit, basis = subspace.turn(fit, typical.mapped(matrix), basis, 2)
            reader = matrix @ basis
        basis = subspace.envelope(*subspace.unexplained(fit, typical, reader), reader, typical.size)
        if basis is None:
            lifted, triangle = np.linalg.qr(_lift(typical, reader).T)
            new_reader, loadings = reader @ triangle.T, lifted.T
        else:
            new_reader, loadings = basis, basis.T
        fit, reader = subspace.carry(fit, typical.mapped(reader), typical.mapped(new_reader)), new_reader

    inside = whole.mapped(reader)
    head = inside.subset(slice(2 * SEARCH_ROWS))
    fit = settled = em.refine(fit, head, settings.max_iter - 1)
    if len(inside) > len(head):
        fit = em.refine(fit, inside, min(6, settings.max_iter))
    mixture = em.free_noise(fit.mixture, head, fit.df, 3) if fit.roundness else fit.mixture
    axes = study.axes[:, :n_dims]
    model = build_model(study, settings, axes @ reader, loadings @ axes.T, fit.curve, fit.mixture.metric, mixture)
    return Outcome(model, fit.df, settled.n_iter + 1, settled.converged, verdict)
