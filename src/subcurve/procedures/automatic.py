"""The default method: propose subspaces, fit a curve in each, and judge them on held-out rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from subcurve.arrays import Array
from subcurve.fitting.cloud import Cloud
from subcurve.fitting.subspace import lift
from subcurve.outcome import Outcome, Verdict
from subcurve.procedures.finish import insists_on_curve, straight_line, wants_line
from subcurve.procedures.polish import polish
from subcurve.procedures.screening import finalists
from subcurve.procedures.study import SEARCH_ROWS, Settings, Study
from subcurve.search.axes import LEADING_DIMS, supported_dims
from subcurve.selection.baseline import baseline_density
from subcurve.selection.bystanders import SearchSpace, without_bystanders
from subcurve.selection.candidates import PLANE_PRICE, Candidate, appraise, unbeaten
from subcurve.selection.shape import Shape, chance_gain, choose_df, choose_start, choose_topology, start_dfs
from subcurve.selection.verdict import records, verdict_on

_LEADING_ROUNDNESS = 0.5
_ROWS_PER_DIM = 40
# Standard errors taken off a gain: the more tries a curve is the best of, the more it is flattered.
_CAUTION = {"leading": 0, "route": 1, "hidden": 2}


@dataclass(frozen=True)
class Judged(Candidate):
    shape: Shape


def fit_automatic(study: Study, settings: Settings) -> Outcome:
    if wants_line(study, settings):
        return straight_line(study, settings, Verdict())
    settings.report("searching")
    insists, sizes = insists_on_curve(study, settings), settings.n_dims or (2,)
    n_dims = min(max(supported_dims(study.cloud.size), *sizes), study.cloud.n_dims)
    cloud = study.search_cloud(max(SEARCH_ROWS, _ROWS_PER_DIM * n_dims), n_dims)
    space = without_bystanders(cloud, least_dims=max(sizes) if insists or settings.n_dims else 0)
    if len(space.variances) < 2:
        return straight_line(study, settings, Verdict())
    candidates = [*_leading(space, settings), *_hidden(space, settings)]

    eligible = [c for c in candidates if _is_shown(c, space) or (insists and c.source != "hidden")]
    if eligible:
        best = max(unbeaten(_with_one_leading(eligible), cloud), key=lambda candidate: candidate.worth)
    else:
        best = max(candidates, key=lambda candidate: candidate.shape.gain(candidate.shape.chosen)[0])
    shape = best.shape
    if eligible and settings.closed is None and not cloud.pins:
        shape = choose_topology(shape, settings.dfs)
    table = []
    for candidate in candidates:
        labels = {"source": candidate.source, "variance_share": candidate.explained / study.total_variance}
        table += (
            records(shape, bool(eligible), **labels)
            if candidate.shape is best.shape
            else records(candidate.shape, False, **labels)
        )
    verdict = verdict_on(shape, table, _is_shown(best, space))
    if not eligible:
        return straight_line(study, settings, verdict)
    return polish(study, settings, best.reader, shape.chosen.fit, verdict)


def _with_one_leading(candidates: list[Judged]) -> list[Judged]:
    """The leading curves are one curve in more or fewer axes: the plainest good one stands for all."""
    leading = [c for c in candidates if c.source == "leading"]
    if not leading:
        return candidates
    plainest = max(leading, key=lambda candidate: candidate.shape.merit)
    strongest = replace(plainest, support=max(candidate.merit for candidate in leading), disorder=0.0)
    return [strongest, *(c for c in candidates if c.source != "leading")]


def _is_shown(candidate: Judged, space: SearchSpace) -> bool:
    """Whether a curve is better than none. Real tables are full of faint bends that are beside the point."""
    if not candidate.shape.is_curved or candidate.source == "leading":
        return candidate.shape.is_curved
    # A faint curve may not take over the first axis and then explain less than that axis does alone.
    inside, first = candidate.shape.cloud, space.variances[0]
    slopes = lift(space.cloud, candidate.reader) @ space.axes[:, 0]
    displaces_axis = slopes @ inside.covariance @ slopes > first / 2 and candidate.explained < first
    return candidate.merit > 0 if displaces_axis else candidate.support > -PLANE_PRICE / 3


def _leading(space: SearchSpace, settings: Settings) -> Iterator[Judged]:
    """Curves in the first few principal axes, where most real tables have theirs."""
    head, rng = space.cloud.subset(slice(SEARCH_ROWS)), settings.rng()
    rungs = start_dfs(head.size)
    for n_dims in sorted({min(k, len(space.variances)) for k in settings.n_dims or LEADING_DIMS} - {1}):
        reader = space.axes[:, :n_dims]
        inside = head.mapped(reader)
        fit, is_route = choose_start(inside, settings.init, rungs, bool(settings.closed), _LEADING_ROUNDNESS, rng)
        yield _judged("route" if is_route else "leading", head, reader, choose_df(fit, inside, settings.dfs))


def _hidden(space: SearchSpace, settings: Settings) -> Iterator[Judged]:
    for candidate in finalists(space, settings):
        inside = space.cloud.mapped(candidate.reader)
        baseline = baseline_density(inside, candidate.fit.mixture.noise) + chance_gain(space.cloud, inside.n_dims)
        shape = choose_df(candidate.fit, inside, settings.dfs, baseline)
        yield _judged("hidden", space.cloud, candidate.reader, shape)


def _judged(source: str, cloud: Cloud, reader: Array, shape: Shape) -> Judged:
    gain, error = max(map(shape.gain, shape.trials))
    gain -= _CAUTION[source] * error
    return Judged(**vars(appraise(source, cloud, reader, shape.chosen.fit, gain)), shape=shape)
