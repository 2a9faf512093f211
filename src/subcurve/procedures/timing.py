"""Before the search, whether the rows' times can guide it; after the fit, running it the way that they do."""

from dataclasses import replace
from functools import partial

import numpy as np

from subcurve.direction import POOR_AGREEMENT, oriented
from subcurve.procedures.study import Study
from subcurve.result import Result, Verdict
from subcurve.search.guidance import find_guide
from subcurve.settings import Settings

_ROWS = 20_000


def with_usable_times(study: Study) -> Study:
    """Times that held-out rows do not follow would only steer the fit into noise."""
    if study.sample.time is None or ((guide := find_guide(study.sample.rounded())) and guide.is_real):
        return study
    return replace(study, sample=replace(study.sample, time=None))


def in_time_order(result: Result, study: Study, settings: Settings) -> Result:
    model, inputs = result.model, study.inputs
    assert inputs.time is not None
    index = study.census.ranking.among(np.isfinite(inputs.time)).draw(_ROWS, settings.rng()).index
    time = inputs.time[index] if settings.period is None else inputs.time[index] % settings.period
    if len(np.unique(time)) < 2:
        raise ValueError("time needs at least 2 different values, in rows that have cells and weight. Give more.")
    reading = model.read(inputs.rows.take(index), *(values[index] for values in inputs.rows.known))
    result = oriented(result, model.where(reading)[0], time, None, settings.branching, settings.period)
    guide, agreement = find_guide(study.sample.rounded()), result.orientation["orient_agreement"]
    # A fit that the times steered agrees with them too well, unless it is thin and has a shape of its own.
    steered = guide is not None and guide.is_real and not model.mixture.clutter_share
    agreement = min(agreement, guide.agreement) if guide is not None and steered else agreement
    followed = agreement > POOR_AGREEMENT and (guide is None or guide.is_real or agreement > 0.8)
    findings = {"time_agreement": agreement, "times_followed": float(followed)}
    return replace(result, verdict=partial(_with_findings, result, findings), orientation={})


def _with_findings(result: Result, findings: dict[str, float]) -> Verdict:
    verdict = replace(result, orientation={}).judged
    return replace(verdict, findings=verdict.findings | findings)
