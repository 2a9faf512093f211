"""The last steps of every fit: follow tails, set the ends and the direction, and build the model."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from subcurve.arrays import Array, far_fence, weighted_quantiles
from subcurve.classic.hastie_stuetzle import outlier_reach
from subcurve.compiled import kernel
from subcurve.fitting import em
from subcurve.fitting.mixture import Mixture
from subcurve.fitting.sample import Sample
from subcurve.fitting.tails import follow_tail
from subcurve.model import NO_LIMIT, CurveModel, Reading
from subcurve.procedures.study import LEAST_ROWS_TO_BEND, Study
from subcurve.settings import Settings
from subcurve.skeleton.skeleton import Location, Skeleton
from subcurve.skeleton.smoothing import LINE_DF

_STRAY_ROWS = 4_000
_TOO_CLUTTERED = 0.05  # to tell a trail from chance
_KEPT_DOUBT = 0.8  # A Student t's scale is that much below its variance.
_LONGEST_SPUR = 0.05  # of the length


def check_feasible(study: Study, settings: Settings) -> None:
    n_rows = len(study.sample)
    if settings.dfs and settings.dfs[-1] > max(n_rows, LINE_DF):
        raise ValueError(f"df={settings.dfs[-1]:g} is more than the {n_rows} distinct rows can support. Lower df.")
    if settings.n_dims and settings.n_dims[0] > max(study.sample.n_dims, 1):
        raise ValueError(
            f"n_dims={settings.n_dims[0]}, but only {study.sample.n_dims} dimension(s) can be searched in this "
            f"table of n_samples={n_rows}, n_features={len(study.axes)}. Lower n_dims."
        )


def wants_line(study: Study, settings: Settings) -> bool:
    """Whether a straight line is the only fit possible. Raises if the settings rule that out."""
    check_feasible(study, settings)
    n_rows = len(study.sample)
    if study.can_bend and settings.n_dims != (1,):
        return False
    if settings.closed or study.sample.pins:
        raise ValueError(
            f"A {'closed' if settings.closed else 'pinned'} curve needs at least {LEAST_ROWS_TO_BEND} distinct rows "
            f"and 2 dimensions; this fit has {n_rows} rows and {min(settings.n_dims or [study.sample.n_dims])} "
            "dimension(s). Give more data, or leave that setting out."
        )
    return True


def insists_on_curve(study: Study, settings: Settings) -> bool:
    """A loop, a pin or one fixed df is fitted as asked, whatever the verdict."""
    return bool(settings.closed or study.sample.pins or (settings.dfs and len(settings.dfs) == 1))


def density_round(
    curve: Skeleton,
    noise: Array,
    sample: Sample,
    df: float,
    has_clutter: bool,
    keep_noise: bool = False,
    varying: bool = False,
) -> Mixture:
    """A mixture for a skeleton that is to stay where it is, starting from this noise."""
    fit = em.around(curve, noise, sample, df, 0.0)
    fit = replace(em.with_df(fit, df, em.count_fine_edges(df)), varying=varying)
    for _ in range(8 if has_clutter else 2):
        mixture = em.step(fit, sample, move=False).mixture
        share = mixture.clutter_share if has_clutter else 0.0
        fit = replace(
            fit, mixture=replace(mixture, noise=fit.mixture.noise if keep_noise else mixture.noise, clutter_share=share)
        )
    return fit.mixture if keep_noise else em.for_new_rows(fit.mixture, sample, df)


def build_model(
    study: Study,
    settings: Settings,
    projection: Array,
    loadings: Array,
    curve: Skeleton,
    metric: Array,
    mixture: Mixture,
    least_reach: float = 0.0,
) -> CurveModel:
    """One pass over all rows, or two if a tail turns up."""
    settings.report("placing rows")
    limits = np.full(3, NO_LIMIT)
    model = CurveModel(
        study.scaler,
        study.unit,
        projection,
        loadings,
        curve,
        metric,
        mixture,
        study.background,
        limits,
        study.factors,
        study.effects,
    )
    head = study.head_sample(projection)
    where, distances = model.distances(Reading(study.head, head.points))
    membership = mixture.evaluate(head.points).membership if mixture.clutter_share else 1.0
    position, members = curve.position(where), head.weights * (membership + 1e-9)
    reach = max(outlier_reach(distances[:, 0], members, curve.vertices @ metric.T), least_reach)
    model = replace(
        model,
        limits=np.array([NO_LIMIT if mixture.clutter_share else reach, *_outer_limits(distances, members, position)]),
    )
    if study.factors is not None:
        model = replace(model, mixture=_without_doubt(mixture, study, projection, head))
    if curve.graph.n_tips > 2:
        return replace(model, curve=_with_tips_drawn_out(curve, where, members > head.weights / 2))
    # Moments of the position fix the direction. The uneven factor decides for a symmetric table.
    weights = members * (1 + 1e-6 * np.sin(np.arange(len(head))))
    if curve.closed:
        ascending = np.sort(position[members >= min(members.max(), head.weights.min() / 2)])
        gaps = np.diff(ascending, append=ascending[0] + curve.length)
        model = model.starting_at((ascending + gaps / 2)[gaps.argmax()] * model.unit)
        lean = weights @ np.sin(2 * np.pi * model.locate(head.points)[0] / curve.length)
    else:
        offsets = position - weights @ position / weights.sum()
        lean = (weights * offsets) @ np.square(offsets)
        model = _cover(model, study, settings, head, position, reach, may_grow=not least_reach)
    if head.given is not None and not study.sample.pins:
        return _in_given_direction(model, head, head.given)
    return model if lean >= 0 or study.sample.pins else model.reversed()


def _without_doubt(mixture: Mixture, study: Study, projection: Array, head: Sample) -> Mixture:
    """The noise was fitted to completed rows, so it holds their errors. Each row will bring its own."""
    assert study.factors is not None
    assert study.drawn.errors is not None
    errors = study.drawn.errors[study.typical[: len(study.drawn.errors)]][: len(head)]
    doubt = study.factors.complete(np.zeros(errors.shape), errors, projection)[0]
    metric = mixture.metric
    doubt = metric @ doubt @ metric.T
    # A row with much doubt had little trust in that fit.
    weights = head.weights[: len(doubt)] / (1 + np.trace(doubt, axis1=1, axis2=2) / mixture.tail) ** 2
    lost, axes = np.linalg.eigh(np.tensordot(weights, doubt, 1) / weights.sum())
    root = np.linalg.solve(metric, axes)
    return replace(mixture, noise=(root * np.maximum(1 - _KEPT_DOUBT * lost, 0.25)) @ root.T)


def _outer_limits(distances: Array, weights: Array, position: Array) -> Array:
    """For the squared distances outside the subspace and in all columns."""
    _, outside, overall = distances.T
    middle, high = np.sqrt(weighted_quantiles(overall, weights, (0.5, 0.9)))
    # A few rows of the table itself may hold a direction that no others do.
    nearly_all = 1.1 * weighted_quantiles(outside, weights, (0.995,))[0]
    limits = [
        max(far_fence(outside, weights), nearly_all, 25.0),
        max(middle + 3 * (high - middle), 1.6 * middle, 0.15) ** 2,
    ]
    # What is usual at some place, such as the rare end of a gradient, is no outlier.
    members = np.flatnonzero(weights > 1e-3 * weights.mean())
    members = members[position[members].argsort()]
    usual = np.array([_highest_median(values[members]) for values in (outside, overall)])
    return np.where(usual > limits, 1.5 * usual, limits)


@kernel
def _highest_median(values: Array) -> float:
    """Of any five values in a row, with a mirror at each end."""
    highest, window, period = -np.inf, np.zeros(5), max(2 * len(values) - 2, 1)
    for step in range(-2, len(values) + 2):
        at = step if 0 <= step < len(values) else min(step % period, -step % period)
        window[step % 5] = values[at]
        if step >= 2:
            a, b, c, d, e = window[0], window[1], window[2], window[3], window[4]
            one, other = max(min(a, b), min(c, d)), min(max(a, b), max(c, d))  # the middle two of the four
            highest = max(highest, min(one, other), min(max(one, other), e))
    return highest


def _with_tips_drawn_out(tree: Skeleton, where: Location, members: Array) -> Skeleton:
    vertices = tree.vertices.copy()
    for edge, end in np.argwhere(tree.graph.degree[tree.graph.edges] == 1):
        shares = np.append(where.share[members & (where.edge == edge)], end)
        vertices[tree.graph.edges[edge, end]] += ((shares.max() if end else shares.min()) - end) * tree.steps[edge]
    return replace(tree, vertices=vertices)


def _in_given_direction(model: CurveModel, head: Sample, given: Array) -> CurveModel:
    position = model.locate(head.points)[0][np.argsort(given, kind="stable")]
    if model.curve.closed:
        lean = np.sin(2 * np.pi * np.diff(position) / model.curve.length).sum()
    else:
        lean = position @ np.linspace(-1, 1, len(position))
    return model if lean >= 0 else model.reversed()


def _cover(
    model: CurveModel, study: Study, settings: Settings, head: Sample, position: Array, reach: float, may_grow: bool
) -> CurveModel:
    """Make the curve run from the first row that is no outlier to the last. `position` is that of `head`."""
    rows, pins = study.inputs.rows, study.sample.pins
    firsts, lasts, strays = zip(
        *rows.map(partial(_survey, model, reach), study.inputs.weights, *rows.known), strict=True
    )
    if may_grow and len(pins) < 2 and model.mixture.clutter_share < _TOO_CLUTTERED:
        drawn = study.census.ranking.among(np.concatenate(strays))
        if len(drawn.index) > LEAST_ROWS_TO_BEND:
            index = drawn.draw(_STRAY_ROWS, settings.rng()).index
            points = model.coordinates(rows.take(index), *(values[index] for values in rows.known))
            body = head.points[model.where(Reading(study.head, head.points))[1] <= reach]
            curve, radius, grew = model.curve, np.sqrt(reach), False
            for end in (-1, 0):
                longer = curve if end in pins else follow_tail(curve, model.metric, body, points, radius)
                curve, grew = longer.reversed(), grew or longer is not curve
            if grew:
                old = model.mixture
                mixture = density_round(
                    curve, old.noise, head, len(old.mass) / 3, bool(old.clutter_share), True, bool(np.ptp(old.width))
                )
                model = replace(model, curve=curve, mixture=mixture)
                return _cover(model, study, settings, head, model.locate(head.points)[0], reach, False)
    first, last = min(firsts), max(lasts)
    if len(model.metric) > 1 and last > first:
        # A row or two that noise has carried far past an end should not draw the curve out after them.
        inner = weighted_quantiles(position, head.weights, (0.01, 0.99))
        noise = np.sqrt(model.mixture.noise.trace() / len(model.metric))
        spur = _LONGEST_SPUR * (last - first)
        first += min(max(inner[0] - first - spur, 0), 2 * noise)
        last -= min(max(last - inner[1] - spur, 0), 2 * noise)
    margin = 1e-9 * model.curve.length  # so that rounding cannot put the outermost rows beyond the ends
    first = 0.0 if 0 in pins else first - margin
    last = model.curve.length if -1 in pins else last + margin
    return replace(model, curve=model.curve.between(first, last)) if last > first else model


def _survey(model: CurveModel, reach: float, block: Any, weights: Array, *known: Array) -> tuple[float, float, Array]:
    where, distance = model.where(model.read(block, *known))
    position = model.curve.position(where)
    position = position[(distance <= reach) & (weights > 0) & np.isfinite(position)]
    return position.min(initial=np.inf), position.max(initial=-np.inf), distance > reach
