"""What every fit starts from: a bounded sample of the table, scaled, in its principal axes."""

from dataclasses import dataclass, field, replace

import numpy as np

from subcurve.arrays import Array, squared_norms
from subcurve.background import Background, background_for
from subcurve.blocks import scalings
from subcurve.blocks.census import Census, capped
from subcurve.blocks.rows import Rows
from subcurve.blocks.scaler import Centred, Scaler
from subcurve.caching import cached_property
from subcurve.fitting.sample import Sample
from subcurve.known.completion import Factors
from subcurve.known.effects import Effects
from subcurve.search.axes import (
    MAX_AXES,
    MAX_CURVE_DIMS,
    principal_axes,
    searchable_dims,
    supported_dims,
)
from subcurve.search.screening import SEARCH_ROWS
from subcurve.search.search import Search
from subcurve.settings import Settings

STAGES = ("reading rows", "finding axes", "searching", "fitting", "placing rows")
SAMPLE_ROWS = 20_000
LEAST_ROWS_TO_BEND = 8


@dataclass(frozen=True)
class Inputs:
    """The user's data, checked. `pins` maps 0 (the start) and -1 (the end) to rows of one.

    `standardize` is None if the fit chooses. `effects` says which batches and covariates are in `rows.known`.
    """

    rows: Rows
    weights: Array
    standardize: bool | None = False
    groups: Array | None = None
    given: Array | None = None
    validation: Rows | None = None
    pins: dict[int, Array] = field(default_factory=dict)
    effects: Effects | None = None
    time: Array | None = None


@dataclass(frozen=True)
class Drawn:
    """The sampled rows in all columns, scaled and completed, but with their offsets still in them."""

    rows: Centred
    weights: Array  # as given, where a sample's are capped
    outside: Array  # each row's sum of squares outside the axes
    design: Array  # (rows, effects)
    reliability: Array  # from 1 for an exact row to 0 for one that is all doubt
    errors: Array | None  # the variances of the cells of the first rows

    def subset(self, rows: Array) -> "Drawn":
        errors = None if self.errors is None else self.errors[rows[rows < len(self.errors)]]
        values = replace(self.rows, values=self.rows.values[rows], missing=None)
        return Drawn(values, self.weights[rows], self.outside[rows], self.design[rows], self.reliability[rows], errors)


@dataclass(frozen=True)
class Study:
    """`sample` is the scores on `axes`, in `scaler`, of the drawn rows without their `effects`.

    Its `typical` rows have mean zero there. In the scaler of the drawn rows that mean is `centre`.
    """

    inputs: Inputs
    census: Census
    scaling: str
    scaler: Scaler
    unit: float  # turns the scaler's lengths into positions
    drawn: Drawn
    centre: Array
    axes: Array
    sample: Sample
    typical: Array
    factors: Factors | None = None
    effects: Effects | None = None

    @property
    def can_bend(self) -> bool:
        return self.sample.n_dims >= 2 and self.typical.sum() >= LEAST_ROWS_TO_BEND

    @property
    def is_complete(self) -> bool:
        """Whether the axes span every direction in which the sample varies."""
        return min(len(self.axes), len(self.sample)) <= MAX_AXES

    @cached_property
    def total_variance(self) -> float:
        sample = self.typical_sample(len(self.sample))
        return float(sample.shares @ (squared_norms(sample.points) + self.drawn.outside[self.typical]))

    @cached_property
    def head(self) -> Centred:
        """The first typical rows in all columns, in `scaler`."""
        first = np.flatnonzero(self.typical)[:SEARCH_ROWS]
        rows = Centred(self.drawn.rows.values[first], self.drawn.rows.offset)
        if self.effects is not None:
            return Centred(rows.dense() - self.drawn.design[first] @ self.effects.shifts - self.centre)
        return (
            Centred(rows.values - self.centre)
            if rows.offset is None
            else Centred(rows.values, rows.offset + self.centre)
        )

    @property
    def background(self) -> Background:
        sample = self.typical_sample(len(self.sample))
        return background_for(
            self.axes, sample.shares @ np.square(sample.points), self.total_variance, self.sample.size
        )

    def weighted_sums(self, shares: Array) -> Array:
        """Means of the drawn rows in all columns, in `scaler`, for `shares` of shape (rows,) or (rows, means)."""
        means = self.drawn.rows.weighted_sums(shares) - self.centre
        return means if self.effects is None else means - shares.T @ self.drawn.design @ self.effects.shifts

    def head_sample(self, projection: Array) -> Sample:
        """The head in the coordinates `scaler(x) @ projection`, which need not lie within the axes."""
        points = self.head.times(projection)
        return replace(self.typical_sample(len(points)), points=points, pins={}, validation=None)

    def typical_sample(self, n_rows: int) -> Sample:
        return self.sample.subset(np.flatnonzero(self.typical)[:n_rows])

    def search_sample(self, n_rows: int, n_dims: int) -> Sample:
        return self.typical_sample(n_rows).leading(n_dims).rounded()

    def search(self, settings: Settings, plain: bool, rows: Array | slice = slice(None)) -> Search:
        sample = self.sample.subset(rows)
        most = min(supported_dims(sample.size), MAX_CURVE_DIMS) if plain else searchable_dims(sample.size)
        return Search(
            sample.leading(max([most, *(settings.n_dims or [])])).rounded(), self.typical[rows], settings, plain
        )

    def keeping(self, rows: Array) -> "Study":
        """Only the rows of this mask, unless they leave no room for a bend."""
        if rows.all() or np.sum(rows & self.typical) < LEAST_ROWS_TO_BEND:
            return self
        kept = replace(self, drawn=self.drawn.subset(np.flatnonzero(rows)), sample=self.sample.subset(rows))
        kept = kept.among(self.typical[rows])
        return kept if kept.can_bend else self

    def weighted_by_precision(self) -> "Study":
        """A thin skeleton shows only in the rows that are precise enough."""
        if self.factors is None:
            return self
        weights = capped(self.sample.weights * self.drawn.reliability)
        return replace(self, sample=replace(self.sample, weights=weights)).among(self.typical)

    def with_effects(self, shifts: Array) -> "Study":
        """With these further effects, which are in the present axes, taken out."""
        assert self.effects is not None
        shifts, n_batches = shifts.copy(), len(self.effects.labels)
        shifts[:n_batches] -= (
            self.sample.shares @ self.drawn.design[:, :n_batches] @ shifts[:n_batches]
        )  # The mean stays put.
        sample = replace(self.sample, points=self.sample.points - self.drawn.design @ shifts)
        effects = replace(self.effects, shifts=self.effects.shifts + shifts @ self.axes.T)
        return replace(self, sample=sample, effects=effects).among(self.typical)

    def among(self, typical: Array) -> "Study":
        """With the mean and principal axes of these rows."""
        mean, turn, _ = principal_axes(self.sample.points, self.sample.weights * typical)
        shares = self.sample.weights * typical / (self.sample.weights @ typical)
        step = self.weighted_sums(shares)
        scaler, sample = self.scaler.shifted(step), self.sample.mapped(turn, mean)
        return replace(
            self, scaler=scaler, centre=self.centre + step, axes=self.axes @ turn, sample=sample, typical=typical
        )

    def without(self, directions: Array) -> "Study":
        """The study of the remainder, once these orthonormal rows are projected out."""
        inside = self.axes.T @ directions.T
        keep = np.eye(len(inside)) - inside @ inside.T
        rest = self.sample.subset(self.typical).mapped(keep)
        _, turn, variances = principal_axes(rest.points, rest.weights)
        turn = turn[:, : min(len(variances), len(inside) - len(directions))]
        # The remainder is defined in this scaling, so no other may be chosen.
        return replace(
            self,
            inputs=replace(self.inputs, standardize=self.scaling == scalings.COLUMNS),
            axes=self.axes @ turn,
            sample=self.sample.mapped(turn),
        )
