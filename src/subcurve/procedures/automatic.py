"""The default fit."""

from subcurve.procedures.finish import insists_on_curve, wants_line
from subcurve.procedures.refit import refit
from subcurve.procedures.steady import SteadyOrder, straight_line
from subcurve.procedures.study import Study
from subcurve.procedures.verdict import verdict_on
from subcurve.ranks import agreement
from subcurve.result import Result, Verdict
from subcurve.search import constants
from subcurve.search.axes import MAX_CURVE_DIMS
from subcurve.search.groups import find_groups
from subcurve.search.score import Candidate
from subcurve.search.search import distinct
from subcurve.settings import Settings


def fit_automatic(study: Study, settings: Settings, plain: bool = False) -> Result:
    """Follow a thin skeleton wherever it goes. Give a thick cloud a simple, steady order."""
    if wants_line(study, settings):
        return straight_line(study, settings, Verdict())
    settings.report("searching")
    groups = find_groups(study.sample.leading(MAX_CURVE_DIMS).rounded())
    main = study.keeping(groups.main)
    search = main.search(settings, plain)
    finalists = search.run()
    best = max(distinct([f.chosen for f in finalists], search.rows), key=lambda c: (c.worth * c.shows_bend, c.score))
    steady = SteadyOrder(study, groups.label >= 0, settings, plain)
    follows = best.shows_bend and best.score > 0 and _displaces(best, main, steady)
    verdict = verdict_on(study, search, finalists, best if follows else None, steady, groups)
    if follows:
        return refit(main, settings, best, verdict)
    return steady.fit(verdict, curved=verdict.curved or insists_on_curve(study, settings))


def _displaces(thin: Candidate, study: Study, steady: SteadyOrder) -> bool:
    """Whether it scores more than the simple curve could at best, or else gives the same order more exactly."""
    if thin.score > steady.curve.strength:
        return True
    points = study.scaler.apply(steady.rows).times(
        study.axes[:, : len(thin.subspace.projection)] @ thin.subspace.projection
    )
    return agreement(thin.fit.place(points), steady.place, thin.fit.skeleton.closed) > constants.SAME_ORDER
