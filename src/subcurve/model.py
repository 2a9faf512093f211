"""A fitted skeleton as one immutable value, and where it places a block of rows.

A method that takes a block also takes what is `known` of its rows: their batches, covariates and errors.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from subcurve.arrays import Array, is_even, squared_norms, whitener
from subcurve.background import Background
from subcurve.blocks.scaler import Centred, Scaler, row_totals
from subcurve.caching import cached_property
from subcurve.fitting.mixture import Mixture
from subcurve.known.clock import Clock
from subcurve.known.completion import Factors, as_observations, from_spectrum
from subcurve.known.effects import Effects
from subcurve.posterior import branch_probabilities, edge_places, expected_points, position_quantiles
from subcurve.reading import Reading
from subcurve.skeleton.skeleton import Location, Skeleton
from subcurve.skeleton.smoothing import vertex_shares

NO_LIMIT = 1e300


@dataclass(frozen=True)
class CurveModel:
    """A row x has coordinates y = scaler(x) @ projection, and y stands for the point y @ loadings of the scaler.

    `loadings` has orthonormal rows. `projection` is its transpose, unless the noise outside the subspace
    says something about the noise inside it. A row's position is that of the point of `curve`
    nearest to y under `metric`, times `unit`. The density is `mixture` for y, and that of
    `background` for everything else given y. `limits` are three squared distances past which a row is an
    outlier, whatever the mixture says: see `distances`. `factors` complete inexact rows.
    """

    scaler: Scaler
    unit: float
    projection: Array
    loadings: Array
    curve: Skeleton
    metric: Array
    mixture: Mixture
    background: Background
    limits: Array
    factors: Factors | None = None
    effects: Effects | None = None
    clock: Clock | None = None

    def __post_init__(self) -> None:
        # BLAS rounds by layout, and a loaded model must give the same digits as the fitted one.
        names = ("projection", "loadings", "metric")
        vars(self).update({name: np.ascontiguousarray(getattr(self, name)) for name in names})

    @property
    def length(self) -> float:
        return self.curve.length * self.unit

    def read(self, block: Any, *known: Array, scored: bool = False) -> Reading:
        rows = self.scaler.apply(block, allow_missing=True)
        if known and self.effects is not None:
            rows = rows.less(self.effects.design(*known[:2]), self.effects.shifts)
        errors = self.scaler.error_variances(block, rows, known[2] if known else None)
        if errors is None:
            return Reading(rows, rows.times(self.projection))
        values, missing = rows.dense(), np.isinf(errors)
        values[missing] = 0
        doubt, density = self._factors.complete(values, errors, self.projection, scored)
        coordinates = values @ self.projection
        observed, doubt = as_observations(coordinates, doubt, self.covariance)
        return Reading(
            Centred(values, None, missing),
            coordinates,
            np.asarray(errors.any(axis=1)),
            observed,
            doubt,
            np.asarray(missing.all(axis=1)),
            density,
        )

    def coordinates(self, block: Any, *known: Array) -> Array:
        reading = self.read(block, *known)
        return reading.blanked(reading.coordinates)

    def locate(self, coordinates: Array) -> tuple[Array, Array]:
        """Position in the scaler's units, and squared distance from the curve under `metric`."""
        return self.curve.project(coordinates, self.metric)

    def where(self, reading: Reading) -> tuple[Location, Array]:
        """Each row's place, and its squared distance from there in units of the local noise; zero if it is inexact."""
        points = reading.coordinates
        if reading.inexact is not None:
            points = np.where(reading.inexact[:, None], expected_points(self.mixture, *reading.doubtful)[0], points)
        where, distance = self.curve.locate(points, self.metric)
        reading.blanked(where.share)
        if self._precisions is not None:
            distance *= self._precisions[where.edge]
        return where, distance if reading.inexact is None else distance * ~reading.inexact

    def place(self, block: Any, *known: Array) -> Array:
        """Columns of each row's edge and share."""
        return np.column_stack(self.where(self.read(block, *known))[0])

    def position(self, block: Any, *known: Array) -> Array:
        return self.curve.position(self.where(self.read(block, *known))[0])[:, None] * self.unit

    def interval(self, block: Any, *known: Array, level: float) -> Array:
        """Equal-tailed intervals as (rows, 2), widened where needed to hold the row's own position."""
        reading, tails = self.read(block, *known), np.array([(1 - level) / 2, (1 + level) / 2])
        position = self.curve.position(self.where(reading)[0])
        near = np.nan_to_num(position)
        low, high = position_quantiles(self.mixture, self.curve, self.metric, *reading.evidence, near, tails).T
        return np.column_stack([np.minimum(low, position), np.maximum(high, position)]) * self.unit

    def branch_probabilities(self, block: Any, *known: Array) -> Array:
        reading = self.read(block, *known)
        return reading.blanked(branch_probabilities(self.mixture, self.curve, self.metric, *reading.evidence))

    def point(self, position: Array) -> Array:
        return self.point_at(self.curve.find(position / self.unit))

    def point_at(self, where: Location) -> Array:
        if self.scaler.total is None:
            return self.scaler.undo(self.curve.point(where) @ self.loadings)
        return vertex_shares(self.curve.graph, where) @ self.abundances

    def distances(self, reading: Reading) -> tuple[Location, Array]:
        """The places, and squared distances: from there under `metric`, outside the subspace, and in all columns."""
        where, inside = self.where(reading)
        outside = self.background.squared_distance(reading.rows) - squared_norms(reading.coordinates @ self.whitener.T)
        overall = reading.rows.squared_distances(self.curve.point(where), self.loadings)
        return where, np.column_stack([inside, np.maximum(outside, 0), overall])

    def adjusted(self, block: Any, *known: Array) -> Array:
        """The rows as they are read, in the user's units."""
        reading = self.read(block, *known)
        size = 1 if self.scaler.total is None else row_totals(block)[:, None] / self.scaler.total
        return reading.blanked(self.scaler.undo(reading.rows.dense()) * size)

    def remainder(self, block: Any, *known: Array) -> Array:
        reading = self.read(block, *known)
        rows = reading.rows.dense()
        return reading.blanked((rows - rows @ self.loadings.T @ self.loadings) * self.scaler.scale)

    def times(self, position: Array) -> Array:
        assert self.clock is not None
        return self.clock.read(position, self.midpoint_positions, self.length)

    @property
    def midpoint_positions(self) -> Array:
        return self.curve.position(edge_places(self.mixture, self.curve, self.metric)[0]) * self.unit

    def reversed(self) -> "CurveModel":
        return replace(self, curve=self.curve.reversed())

    def starting_at(self, origin: float) -> "CurveModel":
        return replace(self, curve=self.curve.starting_at(origin / self.unit))

    @cached_property
    def _precisions(self) -> Array | None:
        """For each edge of the curve, from the width of the nearest part of the mixture, if the widths differ."""
        if is_even(self.mixture.width):
            return None
        return self.mixture.width[self.mixture.skeleton.locate(self.curve.midpoints, self.metric)[0].edge] ** -2

    @cached_property
    def _factors(self) -> Factors:
        background = self.background
        return self.factors or from_spectrum(background.axes, background.variances, background.rest, background.size)

    @cached_property
    def abundances(self) -> Array:
        """The vertices in the user's units, under the abundance scaling."""
        return self.scaler.undo(self.curve.vertices @ self.loadings)

    @cached_property
    def covariance(self) -> Array:
        """Of the coordinates, as `_factors` has it."""
        shared = self.projection.T @ self._factors.loadings
        return shared @ shared.T + (self.projection.T * self._factors.uniqueness) @ self.projection

    @cached_property
    def whitener(self) -> Array:
        """Of the coordinates, as `background` has them."""
        return whitener(self.projection.T @ self.background.times(self.projection))
