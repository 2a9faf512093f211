"""The default fit."""

from subcurve.procedures.alignment import aligned
from subcurve.procedures.finish import insists_on_curve, wants_line
from subcurve.procedures.refit import refit
from subcurve.procedures.steady import SteadyOrder, straight_line
from subcurve.procedures.study import Study
from subcurve.procedures.timing import with_usable_times
from subcurve.procedures.verdict import verdict_on
from subcurve.ranks import agreement
from subcurve.result import Result, Verdict
from subcurve.search import constants
from subcurve.search.axes import MAX_CURVE_DIMS
from subcurve.search.groups import Groups, find_groups
from subcurve.search.score import Candidate
from subcurve.search.search import Search
from subcurve.settings import Settings


def fit_automatic(study: Study, settings: Settings, plain: bool = False) -> Result:
    """Follow a thin skeleton wherever it goes. Give a thick cloud a simple, steady order."""
    if wants_line(study, settings):
        return straight_line(study, settings, Verdict())
    settings.report("searching")
    study = with_usable_times(study if study.effects is None else aligned(study, settings, plain))
    groups = find_groups(study.sample.leading(MAX_CURVE_DIMS).rounded())
    main = study.keeping(groups.main).weighted_by_precision()
    search = main.search(settings, plain)
    best, steady = search.best(), SteadyOrder(study, groups.label >= 0, settings, plain)
    follows = best.is_thin and _displaces(best, search, main, steady, groups)
    verdict = verdict_on(study, main, search, best if follows else None, steady, groups)
    if follows:
        del search, steady  # They hold several copies of the sample.
        return refit(main, settings, best, verdict)
    return steady.fit(verdict, curved=verdict.curved or insists_on_curve(study, settings))


def _displaces(thin: Candidate, search: Search, study: Study, steady: SteadyOrder, groups: Groups) -> bool:
    """Whether it scores more than the simple curve could at best, or else gives the same order more exactly."""
    is_tree = thin.fit.skeleton.graph.n_tips > 2
    if steady.settings.n_tips not in (None, thin.fit.skeleton.graph.n_tips):
        return False
    if search.leaves_only_noise(thin) and (is_tree or not steady.settings.branching):
        return True
    # Between groups or along limbs, a broken skeleton is one of many that would do as well.
    if not thin.is_unbroken and (groups.are_rivals or is_tree or steady.is_tree):
        return False
    if is_tree and not steady.settings.branching and not thin.is_clear:  # Its main path would be a guess.
        return False
    if steady.is_tree and not is_tree and thin.slenderness < constants.SLENDER:
        return False  # Small limbs hardly show in a few directions, so only a very thin curve rules them out.
    if study.sample.time is not None:
        unexplained = [1.001 - order.timeliness**2 for order in (thin, steady)]
        return is_tree <= steady.settings.branching and unexplained[0] < unexplained[1] * (1.25 if thin.is_clear else 1)
    if steady.is_tree or (is_tree and steady.settings.branching):
        return thin.merit > steady.tree.merit - thin.error
    if (thin.is_clear and thin.is_unbroken) or steady.curve.thinness < constants.CLEAR / 2:
        if thin.score > steady.curve.strength * (1 - steady.curve.fit.mixture.clutter_share):
            return True
    elif thin.fit.mixture.clutter_share > 1 - constants.UNBROKEN:
        return False
    # The two studies may be scaled differently.
    projection = study.axes[:, : len(thin.subspace.projection)] @ thin.subspace.projection
    ours, theirs = study.scaler, steady.study.scaler
    points = (
        steady.study.head.times(projection * (theirs.scale / ours.scale)[:, None])
        + (theirs.centre - ours.centre) / ours.scale @ projection
    )
    return agreement(thin.fit.place(points), steady.place, thin.fit.skeleton.closed) > constants.SAME_ORDER
