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
from subcurve.search.groups import find_groups
from subcurve.search.score import Candidate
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
    follows = best.is_thin and _displaces(best, main, steady)
    verdict = verdict_on(study, main, search, best if follows else None, steady, groups)
    if follows:
        return refit(main, settings, best, verdict)
    return steady.fit(verdict, curved=verdict.curved or insists_on_curve(study, settings))


def _displaces(thin: Candidate, study: Study, steady: SteadyOrder) -> bool:
    """Whether it scores more than the simple curve could at best, or else gives the same order more exactly."""
    if study.sample.time is not None:
        return thin.timeliness > steady.timeliness - 0.01
    if thin.score > steady.curve.strength:
        return True
    # The two studies may be scaled differently.
    projection = study.axes[:, : len(thin.subspace.projection)] @ thin.subspace.projection
    ours, theirs = study.scaler, steady.study.scaler
    points = (
        steady.study.head.times(projection * (theirs.scale / ours.scale)[:, None])
        + (theirs.centre - ours.centre) / ours.scale @ projection
    )
    return agreement(thin.fit.place(points), steady.place, thin.fit.skeleton.closed) > constants.SAME_ORDER
