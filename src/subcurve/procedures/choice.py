"""Whether to follow the best thin skeleton, or to give the table its steady order.

Real tables are full of thin details. Following the wrong one ruins an order, where averaging costs little.
"""

import math

from subcurve.blocks import scalings
from subcurve.procedures.steady import SteadyOrder
from subcurve.procedures.study import Study
from subcurve.ranks import agreement
from subcurve.search import constants, moves
from subcurve.search.axes import is_leading
from subcurve.search.groups import Groups
from subcurve.search.score import Candidate
from subcurve.search.search import Search


def displaces(thin: Candidate, search: Search, study: Study, steady: SteadyOrder, groups: Groups) -> bool:
    """`thin` was found by `search` in `study`."""
    settings, is_tree = steady.settings, thin.n_tips > 2
    if settings.n_tips not in (None, thin.n_tips):
        return False
    if not is_tree and thin.clearness < 2 * constants.CLEAR and _only_zigzags(thin, steady.curve):
        return False
    if groups.are_rivals and moves.has_gap(thin):  # It only leads from one group to the next.
        return False
    if search.leaves_only_noise(thin) and (is_tree or not settings.branching):
        return True
    if _is_a_detail(thin, study, steady):
        return False
    if steady.is_tree and not is_tree and thin.slenderness < constants.SLENDER:
        return False  # Small limbs hardly show in a few directions, so only a slender curve rules them out.
    if study.sample.time is not None:
        return (settings.branching or not is_tree) and _foretells_times(thin, steady)
    if settings.branching and steady.is_fuller_than(thin):  # Its further directions hold limbs, so are free.
        return thin.strength > steady.tree.strength - thin.error
    if steady.is_tree or (is_tree and settings.branching):
        return thin.merit > steady.tree.merit - thin.error
    stiff = steady.curve
    return _outscores(thin, stiff, study) or (
        not is_tree and (_cuts_across(stiff, thin) or _agrees(thin, study, steady))
    )


def _only_zigzags(thin: Candidate, stiff: Candidate) -> bool:
    """Whether it bends far more and scores no better, as between the walls of a tube."""
    return thin.fit.df > 2 * stiff.fit.df and thin.score < stiff.score + thin.error


def _is_a_detail(thin: Candidate, study: Study, steady: SteadyOrder) -> bool:
    """Whether it explains less than leading axes that are no mere noise: those of shares, or those with a tree."""
    holds_tree = steady.settings.branching and steady.tree.thinness > constants.CLEAR
    matter = study.scaling == scalings.ABUNDANCE or (holds_tree and thin.clearness < 2 * constants.CLEAR)
    return matter and not is_leading(thin.subspace.projection) and thin.explained < steady.curve.explained


def _cuts_across(stiff: Candidate, thin: Candidate) -> bool:
    """Whether the stiff curve crosses empty space where a slender one need not. Then the table is no cloud."""
    missed, ours = (candidate.fit.mixture.clutter_share for candidate in (stiff, thin))
    # A very slender curve has flaws wherever its rows are sparse, so it need be less clear.
    is_slender = thin.clearness * thin.slenderness > 1.5 * constants.SLENDER and thin.explained > stiff.explained
    misses_less = ours < 1.5 * constants.BROKEN and stiff.flaws + missed > thin.flaws + ours + 2 * constants.BROKEN
    return is_slender and misses_less


def _foretells_times(thin: Candidate, steady: SteadyOrder) -> bool:
    ours, theirs = (1.001 - order.time_agreement**2 for order in (thin, steady))
    return ours < theirs * (1 + constants.CLEAR * thin.is_clear)


def _outscores(thin: Candidate, stiff: Candidate, study: Study) -> bool:
    """The more there is to the leading axes, the clearer a skeleton must be to overrule them. Noise sets no bar."""
    thinness = math.inf if study.scaling == scalings.ABUNDANCE else stiff.thinness  # Shares are never mere noise.
    is_noise = thinness < constants.CLEAR / 2
    bar = constants.CLEAR * (thin.n_tips > 2) if is_noise else min(1.5 * thinness, 2 * constants.CLEAR)
    if stiff.gain < -constants.CLEAR:  # They are far from normal, but only as independent axes, such as skewed ones.
        bar = min(bar, constants.CLEAR)
    # A curve bends in a few directions, however many it is fitted in.
    is_clear = thin.clearness * max(thin.n_across / 4, 1) > bar and (is_noise or thin.is_unbroken)
    return is_clear and thin.score > stiff.strength * (1 - stiff.fit.mixture.clutter_share)


def _agrees(thin: Candidate, study: Study, steady: SteadyOrder) -> bool:
    """Whether it gives the same order more exactly, without taking the outer rows of a cloud for clutter."""
    if thin.fit.mixture.clutter_share > constants.BROKEN and not thin.has_flat_clutter:
        return False
    # The two studies may be scaled differently.
    ours, theirs, projection = study.scaler, steady.study.scaler, thin.subspace.projection
    projection = study.axes[:, : len(projection)] @ projection / ours.scale[:, None]
    points = steady.study.head.times(projection * theirs.scale[:, None]) + (theirs.centre - ours.centre) @ projection
    members = thin.fit.mixture.evaluate(points).membership > 0.5
    if members.sum() < 3:
        return False
    order = agreement(thin.fit.place(points[members]), steady.place[members], thin.fit.skeleton.closed)
    return order > constants.SAME_ORDER
