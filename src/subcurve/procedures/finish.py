"""The last steps of every fit: follow tails, set the ends and the direction, and build the model."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from subcurve.arrays import Array, far_fence, weighted_quantiles
from subcurve.fitting import em
from subcurve.fitting.cloud import Cloud
from subcurve.fitting.hastie_stuetzle import outlier_reach
from subcurve.fitting.tails import follow_tail
from subcurve.geometry.mixture import Mixture
from subcurve.geometry.polyline import Polyline
from subcurve.model import CurveModel
from subcurve.outcome import Outcome, Verdict
from subcurve.procedures.study import LEAST_ROWS_TO_BEND, SEARCH_ROWS, Settings, Study
from subcurve.smoothing import LINE_DF

_STRAY_ROWS = 4_000
_LONGEST_SPUR = 0.05  # of the length


def check_feasible(study: Study, settings: Settings) -> None:
    n_rows = len(study.cloud)
    if settings.dfs and settings.dfs[-1] > max(n_rows, LINE_DF):
        raise ValueError(f"df={settings.dfs[-1]:g} is more than the {n_rows} distinct rows can support. Lower df.")
    if settings.n_dims and settings.n_dims[0] > max(study.cloud.n_dims, 1):
        raise ValueError(
            f"n_dims={settings.n_dims[0]}, but only {study.cloud.n_dims} dimension(s) can be searched in this "
            f"table of n_samples={n_rows}, n_features={len(study.axes)}. Lower n_dims."
        )


def wants_line(study: Study, settings: Settings) -> bool:
    """Whether a straight line is the only fit possible. Raises if the settings rule that out."""
    check_feasible(study, settings)
    n_rows = len(study.cloud)
    if study.can_bend and settings.n_dims != (1,):
        return False
    if settings.closed or study.cloud.pins:
        raise ValueError(
            f"A {'closed' if settings.closed else 'pinned'} curve needs at least {LEAST_ROWS_TO_BEND} distinct rows "
            f"and 2 dimensions; this fit has {n_rows} rows and {min(settings.n_dims or [study.cloud.n_dims])} "
            "dimension(s). Give more data, or leave that setting out."
        )
    return True


def insists_on_curve(study: Study, settings: Settings) -> bool:
    """A loop, a pin or one fixed df is fitted as asked, whatever the verdict."""
    return bool(settings.closed or study.cloud.pins or (settings.dfs and len(settings.dfs) == 1))


def straight_line(study: Study, settings: Settings, verdict: Verdict) -> Outcome:
    """The first principal axis of the typical rows."""
    n_dims = min(settings.n_dims or [1])
    cloud = study.typical_cloud(len(study.cloud))
    variances = cloud.covariance.diagonal()
    ends = np.outer([cloud.points[:, 0].min(), cloud.points[:, 0].max()], np.eye(n_dims)[0])
    # A line cannot tell noise along it from spread, so take that noise to be as large as across it.
    across = max(study.total_variance - variances[0], 0) / max(len(study.axes) - 1, 1)
    noise = np.diag([min(across, variances[0] / 2), *variances[1:n_dims]])
    cloud, line = study.typical_cloud(SEARCH_ROWS).leading(n_dims), Polyline(ends, False)
    mixture = em.free_noise(em.around(line, noise, cloud, LINE_DF), cloud, 6, keep_noise=True)
    reader = study.axes[:, :n_dims]
    model = build_model(study, settings, reader, reader.T, line, np.eye(n_dims), mixture, 4 * variances[0])
    return Outcome(model, LINE_DF, 1, True, verdict)


def build_model(
    study: Study,
    settings: Settings,
    reader: Array,
    loadings: Array,
    curve: Polyline,
    metric: Array,
    mixture: Mixture,
    least_reach: float = 0.0,
) -> CurveModel:
    """One pass over all rows, or two if a tail turns up."""
    settings.report("placing rows")
    model = CurveModel(
        study.frame, study.census.unit, reader, loadings, curve, metric, mixture, study.background, 0.0, 0.0
    )
    head = study.head_cloud(reader)
    position, distance = model.locate(head.points)
    model = replace(
        model,
        reach=max(outlier_reach(distance, head.weights, curve.vertices @ metric.T), least_reach),
        outside_reach=max(far_fence(model.outside_distance(study.head, head.points), head.weights), 25.0),
    )
    # Moments of the position fix the direction. The uneven factor decides for a symmetric table.
    weights = head.shares * (1 + 1e-6 * np.sin(np.arange(len(head))))
    if curve.closed:
        ascending = np.sort(position)
        gaps = np.diff(ascending, append=ascending[0] + curve.length)
        model = model.starting_at((ascending + gaps / 2)[gaps.argmax()] * model.unit)
        lean = weights @ np.sin(2 * np.pi * model.locate(head.points)[0] / curve.length)
    else:
        lean = weights @ (position - weights @ position / weights.sum()) ** 3
        model = _cover(model, study, settings, head, may_grow=not least_reach)
    if head.given is not None and not study.cloud.pins:
        return _in_given_direction(model, head, head.given)
    return model if lean >= 0 or study.cloud.pins else model.reversed()


def _in_given_direction(model: CurveModel, head: Cloud, given: Array) -> CurveModel:
    position = model.locate(head.points)[0][np.argsort(given, kind="stable")]
    if model.curve.closed:
        lean = np.sin(2 * np.pi * np.diff(position) / model.curve.length).sum()
    else:
        lean = position @ np.linspace(-1, 1, len(position))
    return model if lean >= 0 else model.reversed()


def _cover(model: CurveModel, study: Study, settings: Settings, head: Cloud, may_grow: bool) -> CurveModel:
    """Make the curve run from the first row that is no outlier to the last."""
    rows, pins = study.inputs.rows, study.cloud.pins
    firsts, lasts, strays = zip(*rows.map(partial(_survey, model), study.inputs.weights), strict=True)
    if may_grow and len(pins) < 2:
        drawn = study.census.ranking.among(np.concatenate(strays))
        if len(drawn.index) > LEAST_ROWS_TO_BEND:
            points = model.coordinates(rows.take(drawn.draw(_STRAY_ROWS, settings.rng()).index))
            body = head.points[model.locate(head.points)[1] <= model.reach]
            curve, radius, grew = model.curve, np.sqrt(model.reach), False
            for end in (-1, 0):
                longer = curve if end in pins else follow_tail(curve, model.metric, body, points, radius)
                curve, grew = longer.reversed(), grew or longer is not curve
            if grew:
                mixture = em.around(curve, model.mixture.noise, head, LINE_DF)
                mixture = em.free_noise(mixture, head, 4, keep_noise=True)
                return _cover(replace(model, curve=curve, mixture=mixture), study, settings, head, False)
    first, last = min(firsts), max(lasts)
    if len(model.metric) > 1 and last > first:
        # A row or two that noise has carried far past an end should not draw the curve out after them.
        inner = weighted_quantiles(model.locate(head.points)[0], head.weights, (0.01, 0.99))
        noise = np.sqrt(np.trace(model.mixture.noise) / len(model.metric))
        excess = np.array([inner[0] - first, last - inner[1]]) - _LONGEST_SPUR * (last - first)
        first, last = (first, last) + np.clip(excess, 0, 2 * noise) * [1, -1]
    margin = 1e-9 * model.curve.length  # so that rounding cannot put the outermost rows beyond the ends
    first = 0.0 if 0 in pins else first - margin
    last = model.curve.length if -1 in pins else last + margin
    return replace(model, curve=model.curve.between(first, last)) if last > first else model


def _survey(model: CurveModel, block: Any, weights: Array) -> tuple[float, float, Array]:
    position, distance = model.locate(model.coordinates(block))
    position = position[(distance <= model.reach) & (weights > 0)]
    return position.min(initial=np.inf), position.max(initial=-np.inf), distance > model.reach
