"""The default method: propose subspaces, fit a curve in each, and judge them on held-out rows."""

from collections.abc import Iterator
from dataclasses import dataclass

from subcurve.arrays import Array
from subcurve.fitting.cloud import Cloud
from subcurve.outcome import Outcome, Verdict
from subcurve.procedures.finish import insists_on_curve, straight_line, wants_line
from subcurve.procedures.polish import polish
from subcurve.procedures.screening import finalists
from subcurve.procedures.study import SEARCH_ROWS, Settings, Study
from subcurve.search.axes import supported_dims
from subcurve.selection import held_out
from subcurve.selection.baseline import baseline_density
from subcurve.selection.bystanders import SearchSpace, without_bystanders
from subcurve.selection.candidates import RIVAL_PRICE, Candidate, appraise, unbeaten
from subcurve.selection.shape import Shape, chance_gain, choose_df, choose_start, choose_topology, tour_df
from subcurve.selection.verdict import records, verdict_on

_LEADING_DIMS = (2, 3, 5, 10)
_LEADING_ROUNDNESS = 0.5
_ROWS_PER_DIM = 40
DEBUG: list = []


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
    DEBUG[:] = [candidates, study]

    eligible = [c for c in candidates if _is_shown(c) or (insists and c.source != "hidden")]
    if eligible:
        # The leading curves are one curve seen in more or fewer axes, so the plainest good one stands for all.
        leading = sorted(
            (c for c in eligible if c.source == "leading"), key=lambda c: c.merit - held_out.df_price(c.fit)
        )
        eligible = leading[-1:] + [c for c in eligible if c.source != "leading"]
        best = max(unbeaten(eligible, cloud), key=lambda candidate: candidate.worth)
    else:
        best = max(candidates, key=lambda candidate: candidate.shape.gain(candidate.shape.chosen)[0])
    shape = best.shape
    if eligible and settings.closed is None and not cloud.pins:
        shape = choose_topology(shape, settings.dfs)
    table = []
    for candidate in candidates:
        labels = {"source": candidate.source, "variance_share": candidate.explained / study.total_variance}
        table += (
            records(shape, bool(eligible), **labels) if candidate is best else records(candidate.shape, False, **labels)
        )
    verdict = verdict_on(shape, table, _is_shown(best))
    if not eligible:
        return straight_line(study, settings, verdict)
    return polish(study, settings, best.reader, shape.chosen.fit, verdict)


def _is_shown(candidate: Judged) -> bool:
    """Real tables are full of faint, real bends in minor directions. A rival must cover most of its price."""
    return candidate.shape.is_curved and (candidate.source == "leading" or candidate.merit > -RIVAL_PRICE / 2)


def _leading(space: SearchSpace, settings: Settings) -> Iterator[Judged]:
    """Curves in the first few principal axes, where most real tables have theirs."""
    head, rng = space.cloud.subset(slice(SEARCH_ROWS)), settings.rng()
    rungs = [df for df in held_out.DF_LADDER if df <= tour_df(head.size)]
    for n_dims in sorted({min(k, len(space.variances)) for k in settings.n_dims or _LEADING_DIMS} - {1}):
        reader = space.axes[:, :n_dims]
        inside = head.mapped(reader)
        fit, is_route = choose_start(inside, settings.init, rungs, bool(settings.closed), _LEADING_ROUNDNESS, rng)
        yield _judged("route" if is_route else "leading", head, reader, choose_df(fit, inside, settings.dfs))


def _hidden(space: SearchSpace, settings: Settings) -> Iterator[Judged]:
    for candidate in finalists(space, settings):
        inside = space.cloud.mapped(candidate.reader)
        baseline = baseline_density(inside) + chance_gain(space.cloud, inside.n_dims)
        shape = choose_df(candidate.fit, inside, settings.dfs, baseline)
        yield _judged("hidden", space.cloud, candidate.reader, shape)


def _judged(source: str, cloud: Cloud, reader: Array, shape: Shape) -> Judged:
    return Judged(**vars(appraise(source, cloud, reader, shape.chosen.fit, shape.gain(shape.chosen)[0])), shape=shape)
