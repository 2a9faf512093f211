"""The default fit."""

from subcurve.procedures.alignment import aligned
from subcurve.procedures.choice import displaces
from subcurve.procedures.finish import insists_on_curve, wants_line
from subcurve.procedures.line import straight_line
from subcurve.procedures.refit import refit
from subcurve.procedures.steady import SteadyOrder
from subcurve.procedures.study import Study
from subcurve.procedures.timing import with_usable_times
from subcurve.procedures.verdict import verdict_on
from subcurve.result import Result, Verdict
from subcurve.search.axes import MAX_CURVE_DIMS
from subcurve.search.groups import find_groups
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
    best = search.forked(best) if not best.is_clear and steady.is_tree else best
    follows = best.is_thin and displaces(best, search, main, steady, groups)
    verdict = verdict_on(study, main, search, best if follows else None, steady, groups)
    if follows:
        del search, steady  # They hold several copies of the sample.
        return refit(main, settings, best, verdict)
    return steady.fit(verdict, curved=verdict.curved or insists_on_curve(study, settings))
