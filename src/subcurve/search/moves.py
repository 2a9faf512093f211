"""Changes to a candidate within its subspace. Each keeps whichever version scores best."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from subcurve.arrays import Array
from subcurve.fitting import em
from subcurve.fitting.em import Fit
from subcurve.fitting.sample import Sample
from subcurve.search import constants
from subcurve.search.score import Candidate, Subspace, held_out_density, judge, mean_and_error
from subcurve.skeleton.skeleton import Location, Skeleton, through
from subcurve.skeleton.smoothing import LEAST_LOOP_DF, LINE_DF

RUNG_STEPS = 8
_FIRST_RUNGS = (3.0, 4.0, 6.0, 9.0, 14.0, 21.0, 32.0, 48.0)
_ROWS_PER_DF = 3
_WIDEST_GAP = 0.6  # between the ends, as a share of the width, for a loop to be considered


def ladder(size: float) -> list[float]:
    """The degrees of freedom that this many rows can support, each half as much again as the last."""
    rungs = list(_FIRST_RUNGS)
    while rungs[-1] < size:
        rungs.append(float(round(1.5 * rungs[-1])))
    return [df for df in rungs if df <= max(size / _ROWS_PER_DF, 4)]


def best(candidates: Sequence[Candidate]) -> Candidate:
    return max(candidates, key=lambda candidate: candidate.score)


def plainest(candidates: Sequence[Candidate]) -> Candidate:
    """The one of fewest degrees of freedom, among those too near the best to tell from it."""
    top = best(candidates)
    return min((c for c in candidates if c.score >= top.score - top.error / 4), key=lambda c: c.fit.df)


def loosen(subspace: Subspace, fit: Fit, dfs: Sequence[float] | None) -> list[Candidate]:
    """Walk down and then up from the fit's own df: through all of `dfs`, or else along the ladder while that pays."""
    sample, graph = subspace.inside, fit.skeleton.graph
    rungs = dfs or [LINE_DF] * bool(sample.pins) + ladder(sample.size)
    rungs = [df for df in rungs if df >= (LEAST_LOOP_DF if graph.closed else graph.n_tips)] or [graph.n_tips + 1.0]
    first = min(range(len(rungs)), key=lambda rung: abs(math.log(rungs[rung] / fit.df)))
    trials = [judge(subspace, em.refine(em.with_df(fit, rungs[first]), sample, RUNG_STEPS))]
    for way in (rungs[first + 1 :], rungs[:first][::-1]):
        last = trials[0]
        for df in way:
            if not dfs and not sample.pins and last.score < best(trials).score - last.error / 4:
                break
            last = judge(subspace, em.refine(em.with_df(last.fit, df), sample, RUNG_STEPS))
            trials.append(last)
    return trials


def refitted(candidate: Candidate, skeleton: Skeleton, df: float | None = None) -> Fit:
    """Another skeleton, fitted from the candidate's noise."""
    fit, sample = candidate.fit, candidate.subspace.inside
    first = em.around(skeleton, fit.mixture.noise, sample, df or fit.df, fit.roundness, fit.mixture.clutter_share)
    return em.refine(first, sample, RUNG_STEPS)


def closed_if_fitting(curve: Candidate, dfs: Sequence[float] | None) -> tuple[Candidate, list[Candidate]]:
    """The curve or the loop that it nearly makes, and the loops that were tried."""
    if (closed := _close(curve)) is None:
        return curve, []
    loops = loosen(curve.subspace, closed, dfs)
    loop = plainest(loops)
    # An open curve can lie on any loop, so a slightly better score is not enough to keep it open.
    return loop if loop.score > curve.score - curve.error and not _has_gap(
        loop.fit, curve.subspace.inside
    ) else curve, loops


def _close(candidate: Candidate) -> Fit | None:
    """The open curve with its ends joined, if they are near each other."""
    fit = candidate.fit
    if fit.skeleton.graph.n_tips != 2 or fit.df < LEAST_LOOP_DF:
        return None
    white = fit.skeleton.vertices @ fit.mixture.metric.T
    if np.linalg.norm(white[0] - white[-1]) > _WIDEST_GAP * cdist(white[:: len(white) // 32 + 1], white).max():
        return None
    # The ends may overlap, so join the nearest two vertices of the first and last few.
    few = len(white) // 8 + 1
    first, last = np.unravel_index(cdist(white[1 : few + 1], white[-few - 1 : -1]).argmin(), (few, few))
    return refitted(candidate, through(fit.skeleton.vertices[first + 1 : last - few], True))


def recross(candidate: Candidate) -> Fit | None:
    """The curve that goes the other way where two of its strands touch, if any do.

    A route turns at a crossing as readily as it goes straight on. Reversing the stretch between the two visits swaps them.
    """
    fit = candidate.fit
    if fit.skeleton.graph.n_tips > 2:
        return None
    white = fit.skeleton.mapped(fit.mixture.metric.T)
    apart, every = cdist(white.vertices, white.vertices), white.find(white.arc[: len(white.vertices)])
    along = white.path_distance(Location(every.edge[:, None], every.share[:, None]), every)
    first, last = sorted(np.unravel_index(np.argmin((apart + white.lengths.mean() + 1) / (along + 1e-9)), apart.shape))
    if apart[first, last] > 4 + white.lengths.mean() or along[first, last] < 4 * (apart[first, last] + 4):
        return None
    vertices = fit.skeleton.vertices
    return refitted(
        candidate,
        through(np.vstack([vertices[:first], vertices[last - 1 : first : -1], vertices[last + 1 :]]), white.closed),
    )


def vary_noise(fit: Fit, sample: Sample) -> Fit:
    """The same with noise whose size changes along it, if held-out rows are clearly likelier so."""
    varied = em.refine(replace(fit, varying=True), sample, 2 * RUNG_STEPS)
    if (varied.log_likelihood - fit.log_likelihood) * sample.size < constants.LEAST_EVIDENCE:
        return fit
    gains = held_out_density(varied, sample) - held_out_density(fit, sample)
    gain, error = mean_and_error(gains, sample.judged)
    return varied if gain > constants.STANDARD_ERRORS * error else fit


def _has_gap(loop: Fit, sample: Sample) -> bool:
    members = em.expect(loop.mixture, sample).membership > 0.5
    return widest_gap(loop.place(sample.points[members]), True) is not None


def widest_gap(place: Array, closed: bool) -> tuple[float, float] | None:
    """The places, from 0 to 1, between which one stretch without rows stands out from all the others.

    A gap's surprise is minus the log chance that the rows on either side would all miss it. By chance,
    the largest surprise exceeds the next by an exponential amount. A cycle sampled at even steps has
    many equal gaps, and so none that stands out.
    """
    if len(place) < 3:
        return None
    place = np.sort(place)
    gaps = np.diff(place, append=place[0] + 1 if closed else place[-1])
    flank = np.minimum(2 * gaps, (1 - gaps) / 2)
    turns = np.concatenate([place - 1, place, place + 1, place + 2]) if closed else place
    beside = np.searchsorted(turns, place + gaps + flank) - np.searchsorted(turns, place - flank)
    surprise = beside * np.log1p(gaps / np.maximum(2 * flank, 1e-12))
    runner_up, largest = np.argsort(surprise)[-2:]
    stands_out = surprise[largest] > max(surprise[runner_up] + constants.GAP_SURPRISE, 1.5 * surprise[runner_up])
    return (place[largest], place[largest] + gaps[largest]) if stands_out else None
