"""What the search found out about the table: its shape, and how every candidate scored."""

from collections.abc import Iterable, Sequence
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from subcurve.arrays import Array, mean_and_covariance
from subcurve.fitting import em
from subcurve.procedures.alignment import confounded_batch
from subcurve.procedures.steady import SteadyOrder
from subcurve.procedures.study import Study
from subcurve.result import Verdict
from subcurve.search import constants, moves
from subcurve.search.axes import MAX_CURVE_DIMS, whitening
from subcurve.search.groups import Groups
from subcurve.search.score import Candidate
from subcurve.search.search import Search
from subcurve.skeleton.smoothing import smoother_matrix, vertex_shares

_LINE_RATIO = 2.0  # of the first axis's spread to the second's
_SHEET = 0.5  # the share of the noise that a second bend explains

Record = dict[str, Any]


def verdict_on(
    study: Study,
    main: Study,
    search: Search,
    followed: Candidate | None,
    steady: SteadyOrder,
    groups: Groups,
) -> Verdict:
    trials = [trial for finalist in search.finalists for trial in finalist.trials]
    best = moves.best([finalist.chosen for finalist in search.finalists])
    findings: dict[str, float] = {}
    n_directions = study.sample.n_dims if study.is_complete else len(study.axes)
    if not search.plain and search.sample.n_dims < n_directions:
        findings |= {"searched": search.sample.n_dims, "directions": n_directions}
    if followed is None:
        trials += steady.trials
        chosen, curved = steady.curve, steady.shows_bend or steady.forks_clearly or best.is_thin
        shape = "groups" if groups.are_rivals else _thick_shape(steady, best)
        gain = max(chosen.gain, best.gain * (not steady.shows_bend), steady.tree.gain * steady.forks_clearly)
    else:
        trials += [] if any(trial is followed for trial in trials) else [followed]
        curved, chosen, shape, gain = True, followed, _thin_shape(followed, search, steady), followed.gain
        if followed.fit.df > 48 and followed.fit.df >= moves.ladder(len(study.sample))[-1]:
            findings["most_df"] = followed.fit.df
    if len(groups.shares) > 1:
        findings |= {"groups": len(groups.shares), "group_column": _separating_column(study, groups)}
    if (
        study.effects is not None
        and (batch := confounded_batch(steady.study if followed is None else main, followed)) is not None
    ):
        findings["confounded_batch"] = batch
    table = records(trials, chosen if curved else None, study.total_variance)
    return Verdict(curved, max(gain, 0.0), as_columns(table), shape, findings)


def shape_of(candidate: Candidate) -> str:
    return {0: "loop", 2: "curve"}.get(candidate.n_tips, "tree")


def _thin_shape(followed: Candidate, search: Search, steady: SteadyOrder) -> str:
    if followed.score < 2 * constants.CLEAR and _is_sheet(followed):
        return "cloud"
    is_blur = followed.n_tips == 2 and followed.slenderness < constants.SLENDER
    if is_blur and not search.leaves_only_noise(followed) and steady.is_fuller_than(followed):
        return "tree"
    return shape_of(followed)


def _thick_shape(steady: SteadyOrder, best: Candidate) -> str:
    """With no skeleton to follow: a thick one if it keeps clear of itself, a line if the rows lie long, or a cloud."""
    if steady.forks_clearly and not (steady.closed and steady.is_ring):
        return "tree"
    if steady.closed and steady.shows_bend:
        return "loop"
    for candidate in sorted([best, steady.curve], key=lambda candidate: -candidate.score):
        if candidate.is_thin:
            return "cloud" if _is_sheet(candidate) else shape_of(candidate)
    variances = steady.sample.covariance.diagonal()
    return "line" if variances[0] > _LINE_RATIO**2 * variances[1] else "cloud"


def _is_sheet(candidate: Candidate) -> bool:
    """Whether what passes for its noise is mostly a second bend, as when a bowl is seen from the side."""
    fit, inside, whole = candidate.fit, candidate.subspace.inside, candidate.subspace.whole.leading(MAX_CURVE_DIMS)
    graph, weights = fit.skeleton.graph, inside.shares * em.expect(fit.mixture, inside).membership
    shares = vertex_shares(graph, fit.locate(inside.points))
    fitted = (
        shares @ smoother_matrix(graph, shares.T @ weights, fit.df) @ (shares.T @ (inside.points * weights[:, None]))
    )
    across, outside = (
        inside.points - fitted,
        whole.points - inside.points @ np.linalg.lstsq(inside.points, whole.points)[0],
    )
    n_outside = min(whole.n_dims - inside.n_dims, 3)
    if n_outside <= 0 or inside.n_dims > 3:
        return False
    parts = [values @ whitening(values, weights)[0][:, :count] for values, count in ((fitted, 2), (outside, n_outside))]
    scores = np.column_stack([np.ones(len(fitted)), np.clip(np.hstack(parts), -3, 3)])
    terms = combinations_with_replacement(range(scores.shape[1]), 3)
    products = np.column_stack([scores[:, list(term)].prod(axis=1) for term in terms][1:])
    both = mean_and_covariance(
        np.column_stack([across @ whitening(across, weights)[0][:, : inside.n_dims - 1], products]), weights
    )[1]
    n_dims = len(both) - products.shape[1]
    explained = both[:n_dims, n_dims:] @ np.linalg.pinv(both[n_dims:, n_dims:]) @ both[n_dims:, :n_dims]
    return bool(np.linalg.eigvalsh(explained)[-1] - products.shape[1] / inside.size > _SHEET)


def _separating_column(study: Study, groups: Groups) -> int:
    """The column in which the two largest groups differ most."""
    masks = np.column_stack([groups.label == 0, groups.label == 1])
    first, second = study.weighted_sums(masks / masks.sum(axis=0))
    return int(np.abs(first - second).argmax())


def records(trials: Sequence[Candidate], chosen: Candidate | None, total_variance: float) -> list[Record]:
    return [
        {
            "source": trial.subspace.source,
            "variance_share": trial.explained / total_variance,
            "n_dims": trial.subspace.inside.n_dims,
            "df": trial.fit.df,
            "closed": trial.fit.skeleton.closed,
            "n_tips": trial.n_tips,
            "nonlinearity": trial.gain,
            "standard_error": trial.error,
            "score": trial.score,
            "chosen": trial is chosen,
        }
        for trial in trials
    ]


def as_columns(rows: Iterable[Record]) -> dict[str, Array]:
    table = list(rows)
    return {name: np.array([row[name] for row in table]) for name in table[0]}
