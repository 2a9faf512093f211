"""From the user's table to a study: draw a sample, scale it, complete it, and find its axes."""

from dataclasses import replace
from typing import Any

import numpy as np

from subcurve.arrays import Array, centred_times, squared_norms
from subcurve.blocks import scalings
from subcurve.blocks.census import capped, rank_rows, take_census
from subcurve.blocks.scaler import Centred, Scaler
from subcurve.fitting.sample import N_FOLDS, Sample, assign_folds
from subcurve.known.completion import Factors, fit_factors
from subcurve.known.effects import regress
from subcurve.procedures.study import LEAST_ROWS_TO_BEND, SAMPLE_ROWS, Drawn, Inputs, Study
from subcurve.search.axes import MAX_AXES, leading_axes, principal_axes, supported_dims, typical_rows
from subcurve.search.screening import SEARCH_ROWS
from subcurve.settings import Settings

_SAMPLE_VALUES = 100_000_000
_VALIDATION_ROWS = 2_000
_LEAST_DOUBT = 0.03  # as a share of one direction's variance: about the noise round a thin curve
_DOUBT_DIMS = 8


def prepare(inputs: Inputs, settings: Settings) -> Study:
    settings.report("reading rows")
    rows, rng = inputs.rows, settings.rng()
    census = take_census(
        rows, inputs.weights, inputs.standardize, *rows.known, *([] if inputs.time is None else [inputs.time])
    )
    ranking = census.ranking.draw(int(min(max(_SAMPLE_VALUES / rows.values_per_row, SEARCH_ROWS), SAMPLE_ROWS)), rng)
    index, weights = ranking.index, capped(ranking.weights)
    taken, known, shares = rows.take(index), [values[index] for values in rows.known], weights / weights.sum()
    scaling, scaler, unit = scalings.COLUMNS if census.standardized else scalings.NONE, census.scaler, census.unit
    if inputs.standardize is None and scalings.holds_abundances(
        taken[:SEARCH_ROWS], shares[:SEARCH_ROWS] / shares[:SEARCH_ROWS].sum()
    ):
        scaling, (scaler, unit) = scalings.ABUNDANCE, scalings.abundance_scaler(taken, shares)
    scaled = scaler.apply(taken, overwrite=not known, allow_missing=True)
    errors = scaler.error_variances(taken, scaled, known[2] if known else None)
    effects = inputs.effects
    design = np.zeros((len(index), 0)) if effects is None else effects.design(*known[:2]).toarray()
    factors, reliability, shifts = None, np.ones(len(index)), np.zeros((design.shape[1], len(scaler.centre)))
    if errors is not None:
        scaled, factors, reliability, shifts = _completed(scaled.dense(), errors, design, shares)

    settings.report("finding axes")
    span = leading_axes(scaled, shares, rng)
    scores = scaled.times(span) if len(span) > MAX_AXES else scaled.dense()
    outside = np.maximum(scaled.row_squares() - squared_norms(scores), 0) if len(span) > MAX_AXES else 0 * shares
    if effects is not None:  # To begin with, every batch has the same mean.
        scores = scores - design @ (shifts @ span)
        more = regress(design, scores, shares)
        scores, effects = scores - design @ more, replace(effects, shifts=shifts + more @ span.T)
        _check_left_over(scores, scaled.row_squares())
    fold = np.arange(len(scores)) % N_FOLDS if inputs.groups is None else assign_folds(inputs.groups[index])
    given = None if inputs.given is None else _given_order(inputs.given, index, scores)
    pins = {end: scaler.apply(pin).times(span)[0] for end, pin in inputs.pins.items()}
    validation = None
    if inputs.validation is not None:
        held = rank_rows(inputs.validation, census.scaler)
        if not len(held.index):
            raise ValueError("Every cell of X_val is missing. Give other rows, or leave it out.")
        held = held.draw(_VALIDATION_ROWS, rng)
        held_scores = _read(inputs.validation.take(held.index), scaler, factors).times(span)
        validation = Sample(held_scores, capped(held.weights), np.zeros(len(held.index), int))
    time = None if inputs.time is None else inputs.time[index]
    typical, sample = _trim(Sample(scores, weights, fold, given, pins, validation, time, settings.period))
    drawn = Drawn(
        scaled, ranking.weights, outside, design, reliability, None if errors is None else errors[:SEARCH_ROWS].copy()
    )
    origin = np.zeros(len(span))
    return Study(inputs, census, scaling, scaler, unit, drawn, origin, span, sample, typical, factors, effects).among(
        typical
    )


def _completed(rows: Array, errors: Array, design: Array, shares: Array) -> tuple[Centred, Factors, Array, Array]:
    """The expected rows, the factors that give them, each row's reliability, and a first guess at the effects."""
    seen, shifts = np.isfinite(errors), np.zeros((design.shape[1], rows.shape[1]))
    rows[~seen] = 0
    for _ in range(8 if design.shape[1] else 0):  # Least squares on the cells that were seen, by EM.
        shifts += regress(design, (rows - design @ shifts) * seen, shares)
    offsets = design @ shifts
    before, rows = squared_norms(rows), (rows - offsets) * seen
    if design.shape[1]:
        _check_left_over(rows, before)
    factors, mean = fit_factors(rows, errors, shares)
    rows = (rows - mean) * seen
    # Doubt matters in the widest factors, and in columns that have much of their own.
    loadings, own = factors.loadings, factors.uniqueness
    directions = (loadings / own[:, None])[:, :_DOUBT_DIMS]
    covariance = directions.T @ loadings @ loadings.T @ directions + (directions.T * own) @ directions
    white = np.linalg.solve(np.linalg.cholesky(covariance), directions.T).T
    doubt = np.trace(factors.complete(rows, errors, white)[0], axis1=1, axis2=2)
    doubt += (1 - own / (own + errors)) @ np.square(own / (own + squared_norms(loadings)))
    reliability = 1 / (1 + doubt / max(np.quantile(doubt, 0.2), _LEAST_DOUBT))
    return Centred(rows + mean + offsets), factors, reliability, shifts


def _check_left_over(residuals: Array, squares_before: Array) -> None:
    if residuals.var(axis=0).sum() <= 1e-12 * squares_before.mean():
        raise ValueError("The batches and covariates explain all of X, so there is nothing left to follow. Give fewer.")


def _read(block: Any, scaler: Scaler, factors: Factors | None) -> Centred:
    """Validation rows may have missing cells only if the fitted ones do."""
    rows = scaler.apply(block, allow_missing=True)
    if rows.missing is not None:
        if factors is None:
            raise ValueError("X_val holds missing cells, and X has none to learn from. Drop those rows.")
        factors.complete(rows.values, np.where(rows.missing, np.inf, 0.0), np.zeros((len(scaler.centre), 0)))
    return rows


def _given_order(given: Array, index: Array, scores: Array) -> Array:
    """Each sampled row's value in the user's order.

    The numbers 0 to n - 1 could be ranks, or row numbers as from argsort. The wrong reading is no
    order at all, so take the one with the shorter path through the rows.
    """
    readings = [given[index]]
    if np.array_equal(np.sort(given), np.arange(len(given))):
        readings.append(np.argsort(given)[index])
    return min(readings, key=lambda order: np.square(np.diff(scores[np.argsort(order)], axis=0)).sum())


def _trim(sample: Sample) -> tuple[Array, Sample]:
    """Which rows are typical enough to set the axes; and the sample, with only its typical validation rows."""
    if len(sample) <= LEAST_ROWS_TO_BEND:
        return np.ones(len(sample), bool), sample
    n_dims = min(supported_dims(sample.size), sample.n_dims, 100)
    judges = sample.head(max(SEARCH_ROWS, 40 * n_dims))
    mean, axes, _ = principal_axes(judges.points, judges.weights)
    points = sample.points if sample.validation is None else np.vstack([sample.points, sample.validation.points])
    typical = typical_rows(centred_times(points, mean, axes[:, :n_dims]), sample.weights, len(judges))
    if not np.ptp(sample.points[typical[: len(sample)]], axis=0).any():  # Copies of one row would give no axis.
        typical[:] = True
    if sample.validation is None:
        return typical, sample
    if typical[len(sample) :].sum() < 2:
        raise ValueError(
            "X_val has fewer than 2 distinct rows that are like the rows of X. Give more, or leave it out."
        )
    return typical[: len(sample)], replace(sample, validation=sample.validation.subset(typical[len(sample) :]))
