"""The scalings in which a thick table is ordered. None suits all tables, so each that could suit has a vote."""

from dataclasses import replace

import numpy as np

from subcurve.blocks import scalings
from subcurve.blocks.scaler import Centred, Scaler
from subcurve.fitting.sample import Sample
from subcurve.procedures.preparation import prepare
from subcurve.procedures.study import Study
from subcurve.search.axes import MAX_CURVE_DIMS, leading_axes, principal_axes
from subcurve.search.consensus import View
from subcurve.search.screening import SEARCH_ROWS
from subcurve.settings import Settings

_CORRESPONDENCE_VOTE = 2.0  # It is made for species that come and go along a gradient.


def past_loud_column(study: Study, settings: Settings) -> Study:
    """With standardised columns, if the fit may choose and would otherwise follow one of them."""
    if study.inputs.standardize is None and study.scaling == scalings.NONE and _follows_one_column(study):
        return prepare(replace(study.inputs, standardize=True), settings)
    return study


def views_of(study: Study, sample: Sample, settings: Settings) -> list[View]:
    """`sample` is the study's head in its leading axes, and the first view."""
    rows, shares, views = study.head, sample.shares, [View(sample)]
    if study.inputs.standardize is None and study.scaling == scalings.NONE:
        views.append(View(_in_axes(scalings.standardized(rows.values, shares), sample, settings)))
    elif study.scaling == scalings.ABUNDANCE:  # Correspondence analysis: shares, with more weight on rare columns.
        parts = (rows.values + study.scaler.centre / study.scaler.scale if rows.offset is None else rows.values) ** 2
        mean = np.asarray(shares @ parts)
        profiles = Scaler(mean, np.sqrt(mean + 1e-300)).apply(parts)
        views.append(View(_in_axes(profiles, sample, settings), _CORRESPONDENCE_VOTE))
    return [view for view in views if view.sample.n_dims > 1]


def _in_axes(rows: Centred, sample: Sample, settings: Settings) -> Sample:
    scores = rows.times(leading_axes(rows, sample.shares, settings.rng(), 3 * MAX_CURVE_DIMS))
    mean, axes, _ = principal_axes(scores, sample.weights)
    return Sample((scores - mean) @ axes[:, : sample.n_dims], sample.weights, sample.fold).rounded()


def _follows_one_column(study: Study) -> bool:
    """Whether the first axis is a loud column that has little to do with what the other columns share."""
    head = study.sample.head(SEARCH_ROWS)
    rows = scalings.standardized(study.head.values, head.shares)
    best, is_real = scalings.shared_variance(rows, head.shares)
    first, _ = scalings.shared_variance(rows, head.shares, head.points[:, 0] - head.shares @ head.points[:, 0])
    return is_real and first - 1 < (best - 1) / 4
