"""What the search found out about the table: its shape, and how every candidate scored."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from subcurve.arrays import Array
from subcurve.procedures.alignment import confounded_batch
from subcurve.procedures.steady import SteadyOrder
from subcurve.procedures.study import Study
from subcurve.result import Verdict
from subcurve.search import constants, moves
from subcurve.search.groups import Groups
from subcurve.search.score import Candidate
from subcurve.search.search import Search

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
    best, findings = moves.best([finalist.chosen for finalist in search.finalists]), {}
    n_directions = study.sample.n_dims if study.is_complete else len(study.axes)
    if not search.plain and search.sample.n_dims < n_directions:
        findings |= {"searched": search.sample.n_dims, "directions": n_directions}
    if followed is None:
        trials += steady.trials
        chosen = max([steady.curve, *[best] * (best.score > 0)], key=lambda c: (c.shows_bend, c is steady.curve))
        shape = "groups" if len(groups.shares) > 1 else _thick_shape(steady, best)
    else:
        chosen, shape = followed, shape_of(followed)
        if followed.fit.df > 48 and followed.fit.df >= moves.ladder(len(study.sample))[-1]:
            findings["most_df"] = followed.fit.df
    if len(groups.shares) > 1:
        findings |= {"groups": len(groups.shares), "group_column": _separating_column(study, groups)}
    if (
        study.effects is not None
        and (batch := confounded_batch(steady.study if followed is None else main, followed)) is not None
    ):
        findings["confounded_batch"] = batch
    table = records(trials, chosen if chosen.shows_bend else None, study.total_variance)
    return Verdict(chosen.shows_bend, max(chosen.gain, 0.0), as_columns(table), shape, findings)


def shape_of(candidate: Candidate) -> str:
    return {0: "loop", 2: "curve"}.get(candidate.fit.skeleton.graph.n_tips, "tree")


def _thick_shape(steady: SteadyOrder, best: Candidate) -> str:
    """With no thin skeleton: a thick one if its rows keep clear of its other parts, a line if it is long, or a cloud."""
    for candidate in sorted([best, steady.curve], key=lambda candidate: -candidate.score):
        if candidate.shows_bend and candidate.score > 0:
            return shape_of(candidate)
    variances = steady.sample.covariance.diagonal()
    return "line" if variances[0] > constants.LINE_RATIO**2 * variances[1] else "cloud"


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
            "n_tips": trial.fit.skeleton.graph.n_tips,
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
