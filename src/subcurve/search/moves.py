"""Changes to a candidate within its subspace. Each keeps whichever version scores best."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from subcurve.arrays import Array
from subcurve.fitting import em
from subcurve.fitting.em import Fit
from subcurve.fitting.mixture import tail_df
from subcurve.fitting.sample import Sample
from subcurve.search import constants
from subcurve.search.score import Candidate, Subspace, held_out_density, judge, mean_and_error
from subcurve.skeleton.skeleton import Skeleton, through
from subcurve.skeleton.smoothing import LEAST_LOOP_DF, LINE_DF

RUNG_STEPS = 8
_FIRST_RUNGS = (3.0, 4.0, 6.0, 9.0, 14.0, 21.0, 32.0, 48.0)
_ROWS_PER_DF = 3
_TOUCHING = 5.0  # times the noise
_MOST_CROSSINGS = 6
_WIDEST_GAP = 0.6  # between the ends, as a share of the width, for a loop to be considered


def ladder(size: float) -> list[float]:
    """The degrees of freedom that this many rows can support, each half as much again as the last."""
    rungs = list(_FIRST_RUNGS)
    while rungs[-1] < size:
        rungs.append(float(round(1.5 * rungs[-1])))
    return [df for df in rungs if df <= max(size / _ROWS_PER_DF, 4)]


def best(candidates: Sequence[Candidate]) -> Candidate:
    return max(candidates, key=lambda candidate: candidate.score)


def improves_on(challenger: Candidate, holder: Candidate) -> bool:
    """A curve with a crossing or a gap can be redrawn in ways that are no likelier and nearly as flawed."""
    is_cleaner = challenger.flaws + constants.FREE_FLAWS < holder.flaws / 2
    # A curve that runs out along a limb and back is as likely as the tree, so the tree's tips need not pay twice.
    needed = -holder.error if is_cleaner else holder.error / 2 + challenger.price - holder.price
    return challenger.score > holder.score and challenger.strength - holder.strength > needed


def plainest(candidates: Sequence[Candidate]) -> Candidate:
    """The one of fewest degrees of freedom, among those too near the best to tell from it."""
    top = best(candidates)
    near = [
        c
        for c in candidates
        if c.score >= top.score - top.error / 8
        or (c.merit > top.merit and c.flaws < top.flaws + 3 * constants.FREE_FLAWS)
    ]
    return min(near, key=lambda candidate: candidate.fit.df)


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
    by_chance = max(constants.FREE_FLAWS, 6 / curve.subspace.inside.size)  # Few rows leave gaps in any loop.
    # An open curve can lie on any loop, so a slightly better score is not enough to keep it open.
    as_good = (
        max(trial.merit for trial in loops) - curve.merit
        if loop.is_unbroken and loop.coverage > curve.coverage - by_chance
        else loop.score - curve.score
    ) > -curve.error
    return loop if as_good and not has_gap(loop) else curve, loops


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


def straight_on(candidate: Candidate) -> Fit | None:
    """The curve with its strands swapped wherever it touches itself and is then straighter. None if nowhere.

    A route turns at a crossing as readily as it goes straight on. Reversing the stretch between the two visits
    changes one into the other.
    """
    fit = candidate.fit
    white = fit.skeleton.mapped(fit.mixture.metric.T)
    step = max(white.length / 400, 1.0)
    points = white.resampled(max(round(white.length / step), 8)).vertices
    margin, changed = math.ceil(_TOUCHING / step), False
    spots: list[Array] = []
    for _ in range(_MOST_CROSSINGS):
        n, index = len(points), np.arange(len(points))
        apart, between = cdist(points, points), index - index[:, None]
        apart[(between < 4 * margin) | (between > n - 4 * margin * white.closed)] = np.inf
        if not white.closed:
            apart[: 2 * margin], apart[:, -2 * margin :] = np.inf, np.inf
        for spot in spots:
            apart[np.linalg.norm(points - spot, axis=1) < 2 * _TOUCHING + step] = np.inf
        first, last = np.unravel_index(apart.argmin(), apart.shape)
        if apart[first, last] > _TOUCHING + step:
            break
        spots.append(points[first])
        # The directions in which the four arms leave the spot. Straight on, the arms that are joined are opposed.
        arms = (
            points[(np.array([first, first, last, last]) + 2 * margin * np.array([-1, 1, -1, 1])) % n]
            - (points[first] + points[last]) / 2
        )
        arms /= np.linalg.norm(arms, axis=1, keepdims=True) + 1e-300
        if arms[0] @ arms[2] + arms[1] @ arms[3] < min(arms[0] @ arms[1] + arms[2] @ arms[3] - 0.3, -1):
            points = np.roll(points, margin * 2 - first, axis=0) if white.closed else points
            first, last = (2 * margin, last + 2 * margin - first) if white.closed else (first, last)
            cut = margin // 2
            points, changed = (
                np.vstack([points[: first - cut], points[last - cut : first + cut : -1], points[last + cut :]]),
                True,
            )
    return refitted(candidate, through(points @ np.linalg.inv(fit.mixture.metric.T), white.closed)) if changed else None


def rejoined(candidate: Candidate) -> Fit | None:
    """The two pieces beside a gap, joined by the ends that point at each other. None if they already are.

    A route takes the shortest jump, however sharply it has to turn.
    """
    fit, sample = candidate.fit, candidate.subspace.inside
    if fit.skeleton.graph.n_tips != 2:
        return None
    position = fit.skeleton.project(sample.points[em.expect(fit.mixture, sample).membership > 0.5], fit.mixture.metric)[
        0
    ]
    if (gap := widest_gap(position / fit.skeleton.length, False)) is None or gap[0] < 0.05 or gap[1] > 0.95:
        return None
    first, second = (
        fit.skeleton.at(np.linspace(a, b, 40) * fit.skeleton.length) for a, b in ((0.0, gap[0]), (gap[1], 1.0))
    )

    def cost(pieces: tuple[Array, Array]) -> float:
        ends = np.array([pieces[0][-3:-12:-4], pieces[1][2:11:4]])  # The very ends already bend towards the jump.
        last, before = ends[:, 0] - ends[:, 1], ends[:, 1] - ends[:, 2]
        headings, jump = 2 * last - before, ends[1, 0] - ends[0, 0]
        cosines = headings @ jump * [1, -1] / (np.linalg.norm(headings, axis=1) * np.linalg.norm(jump) + 1e-300)
        return float(np.linalg.norm(jump) * (2.8 - cosines.sum()))

    ways = [(first[::a], second[::b]) for a in (1, -1) for b in (1, -1)]
    way = int(np.argmin(np.array(list(map(cost, ways))) * [0.9, 1, 1, 1]))
    return refitted(candidate, through(np.vstack(ways[way]))) if way else None


def enrich_noise(fit: Fit, sample: Sample) -> Fit:
    """Let the noise's size change along the skeleton, and then its tails be heavy, where held-out rows support that."""
    fit = _if_supported(replace(fit, varying=True), fit, sample)
    heavy = replace(fit.mixture, tail=tail_df(sample.n_dims, heavy=True))
    return _if_supported(replace(fit, mixture=heavy), fit, sample)


def _if_supported(richer: Fit, fit: Fit, sample: Sample) -> Fit:
    richer = em.refine(richer, sample, 2 * RUNG_STEPS)
    if (richer.log_likelihood - fit.log_likelihood) * sample.size < 5:  # Not worth holding rows out for.
        return fit
    gain, error = mean_and_error(held_out_density(richer, sample) - held_out_density(fit, sample), sample.judged)
    return richer if gain > constants.STANDARD_ERRORS * error else fit


def has_gap(candidate: Candidate) -> bool:
    fit, sample = candidate.fit, candidate.subspace.inside
    members = em.expect(fit.mixture, sample).membership > 0.5
    gap = widest_gap(fit.place(sample.points[members]), fit.skeleton.closed) if candidate.n_tips <= 2 else None
    # Noise would fill a narrow one, so that is only a corner of the skeleton, which rows skip.
    return gap is not None and (gap[1] - gap[0]) * candidate.length > constants.CLEARANCE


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
