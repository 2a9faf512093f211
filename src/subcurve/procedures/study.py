"""What every fit starts from: a bounded sample of the table, scaled, in its principal axes."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from subcurve.arrays import Array
from subcurve.background import Background, background_for
from subcurve.blocks import scalings
from subcurve.blocks.census import Census, capped, rank_rows, take_census
from subcurve.blocks.rows import Rows
from subcurve.blocks.scaler import Centred, Scaler
from subcurve.fitting.sample import Sample, assign_folds
from subcurve.search.axes import (
    MAX_AXES,
    MAX_CURVE_DIMS,
    leading_axes,
    principal_axes,
    searchable_dims,
    supported_dims,
    typical_rows,
)
from subcurve.search.search import SEARCH_ROWS, Search
from subcurve.settings import Settings

STAGES = ("reading rows", "finding axes", "searching", "fitting", "placing rows")
SAMPLE_ROWS = 20_000
LEAST_ROWS_TO_BEND = 8
_SAMPLE_VALUES = 100_000_000
_VALIDATION_ROWS = 2_000


@dataclass(frozen=True)
class Inputs:
    """The user's data, checked. `pins` maps 0 (the start) and -1 (the end) to rows of one.

    `standardize` is None if the fit chooses.
    """

    rows: Rows
    weights: Array
    standardize: bool | None = False
    groups: Array | None = None
    given: Array | None = None
    validation: Rows | None = None
    pins: dict[int, Array] = field(default_factory=dict)


@dataclass(frozen=True)
class Study:
    """`sample` is the drawn rows' scores on `axes` in `scaler`. Its `typical` rows have mean zero there."""

    inputs: Inputs
    census: Census
    scaling: str
    scaler: Scaler
    unit: float  # turns the scaler's lengths into positions
    drawn: Centred  # the sampled rows, in `scaler` but for `drawn_centre`
    drawn_centre: Array
    drawn_weights: Array  # as given, where the sample's are capped
    first_rows: Any  # of the sample, as they are in the table
    axes: Array
    sample: Sample
    typical: Array
    total_variance: float

    @property
    def can_bend(self) -> bool:
        return self.sample.n_dims >= 2 and self.typical.sum() >= LEAST_ROWS_TO_BEND

    @property
    def is_complete(self) -> bool:
        """Whether the axes span every direction in which the sample varies."""
        return min(len(self.axes), len(self.sample)) <= MAX_AXES

    @property
    def head(self) -> Any:
        """The first typical rows, as they are in the table."""
        return self.first_rows[self.typical[: self.first_rows.shape[0]]]

    @property
    def background(self) -> Background:
        sample = self.typical_sample(len(self.sample))
        return background_for(
            self.axes, sample.shares @ np.square(sample.points), self.total_variance, self.sample.size
        )

    def head_sample(self, projection: Array) -> Sample:
        """The head in the coordinates `scaler(x) @ projection`, which need not lie within the axes."""
        points = self.scaler.apply(self.head).times(projection)
        return replace(self.typical_sample(len(points)), points=points, pins={}, validation=None)

    def typical_sample(self, n_rows: int) -> Sample:
        return self.sample.subset(np.flatnonzero(self.typical)[:n_rows])

    def search_sample(self, n_rows: int, n_dims: int) -> Sample:
        return self.typical_sample(n_rows).leading(n_dims).rounded()

    def search(self, settings: Settings, plain: bool) -> Search:
        most = min(supported_dims(self.sample.size), MAX_CURVE_DIMS) if plain else searchable_dims(self.sample.size)
        return Search(
            self.sample.leading(max([most, *(settings.n_dims or [])])).rounded(), self.typical, settings, plain
        )

    def keeping(self, rows: Array) -> "Study":
        """Only these rows of the sample."""
        if rows.all() or np.sum(rows & self.typical) < LEAST_ROWS_TO_BEND:
            return self
        first_rows = self.first_rows[rows[: self.first_rows.shape[0]]]
        drawn = replace(self.drawn, values=self.drawn.values[rows])
        kept = replace(self, drawn=drawn, drawn_weights=self.drawn_weights[rows], first_rows=first_rows)
        return replace(kept, sample=self.sample.subset(rows)).among(self.typical[rows])

    def among(self, typical: Array) -> "Study":
        """With the mean and principal axes of these rows."""
        sample = self.sample
        mean, turn, variances = principal_axes(sample.points, sample.weights * typical)
        shares = sample.weights * typical / (sample.weights @ typical)
        centre = self.drawn.weighted_sums(shares)
        total = variances.sum() if self.is_complete else float(shares @ self.drawn.row_squares() - centre @ centre)
        return replace(
            self,
            scaler=self.scaler.shifted(centre - self.drawn_centre),
            drawn_centre=centre,
            axes=self.axes @ turn,
            sample=sample.mapped(turn, mean),
            typical=typical,
            total_variance=max(total, variances.sum()),
        )

    def without(self, directions: Array) -> "Study":
        """The study of the remainder, once these orthonormal rows are projected out."""
        inside = self.axes.T @ directions.T
        keep = np.eye(len(inside)) - inside @ inside.T
        rest = self.sample.subset(self.typical).mapped(keep)
        _, turn, variances = principal_axes(rest.points, rest.weights)
        turn = turn[:, : min(len(variances), len(inside) - len(directions))]
        removed = np.trace(self.sample.subset(self.typical).covariance) - variances.sum()
        # The remainder is defined in this scaling, so no other may be chosen.
        return replace(
            self,
            inputs=replace(self.inputs, standardize=self.scaling == scalings.COLUMNS),
            axes=self.axes @ turn,
            sample=self.sample.mapped(turn),
            total_variance=self.total_variance - removed,
        )


def prepare(inputs: Inputs, settings: Settings) -> Study:
    settings.report("reading rows")
    rows, rng = inputs.rows, settings.rng()
    census = take_census(rows, inputs.weights, inputs.standardize)
    drawn = census.ranking.draw(int(np.clip(_SAMPLE_VALUES / rows.values_per_row, SEARCH_ROWS, SAMPLE_ROWS)), rng)
    taken, weights = rows.take(drawn.index), capped(drawn.weights)
    first_rows, first_shares = taken[:SEARCH_ROWS].copy(), weights[:SEARCH_ROWS] / weights[:SEARCH_ROWS].sum()
    scaling, scaler, unit = scalings.COLUMNS if census.standardized else scalings.NONE, census.scaler, census.unit
    if inputs.standardize is None and scalings.holds_abundances(first_rows, first_shares):
        scaling, (scaler, unit) = scalings.ABUNDANCE, scalings.abundance_scaler(taken, weights / weights.sum())
    scaled = scaler.apply(taken, overwrite=True)

    settings.report("finding axes")
    span = leading_axes(scaled, weights / weights.sum(), rng)
    scores = scaled.times(span) if len(span) > MAX_AXES else scaled.dense()
    fold = assign_folds(np.arange(len(scores)) if inputs.groups is None else inputs.groups[drawn.index])
    given = None if inputs.given is None else _given_order(inputs.given, drawn.index, scores)
    pins = {end: scaler.apply(pin).times(span)[0] for end, pin in inputs.pins.items()}
    validation = None
    if inputs.validation is not None:
        held = rank_rows(inputs.validation, census.scaler).draw(_VALIDATION_ROWS, rng)
        held_scores = scaler.apply(inputs.validation.take(held.index)).times(span)
        validation = Sample(held_scores, capped(held.weights), np.zeros(len(held.index), int))
    typical, sample = _trim(Sample(scores, weights, fold, given, pins, validation))
    origin = np.zeros(len(span))
    study = Study(
        inputs, census, scaling, scaler, unit, scaled, origin, drawn.weights, first_rows, span, sample, typical, 0
    )
    return study.among(typical)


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
    """Which rows are typical enough to set the axes, and the sample with only the typical ones of its validation rows."""
    if len(sample) <= LEAST_ROWS_TO_BEND:
        return np.ones(len(sample), bool), sample
    n_dims = min(supported_dims(sample.size), sample.n_dims, 100)
    judges = sample.head(max(SEARCH_ROWS, 40 * n_dims))
    mean, axes, _ = principal_axes(judges.points, judges.weights)
    points = sample.points if sample.validation is None else np.vstack([sample.points, sample.validation.points])
    typical = typical_rows((points - mean) @ axes[:, :n_dims], sample.weights, len(judges))
    if sample.validation is None:
        return typical, sample
    if typical[len(sample) :].sum() < 2:
        raise ValueError(
            "X_val has fewer than 2 distinct rows that are like the rows of X. Give more, or leave it out."
        )
    return typical[: len(sample)], replace(sample, validation=sample.validation.subset(typical[len(sample) :]))
