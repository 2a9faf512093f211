"""A fitted skeleton as one immutable value, and what it says about a block of rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from subcurve.arrays import Array, squared_norms, whitener
from subcurve.background import Background
from subcurve.blocks.scaler import Centred, Scaler, row_totals
from subcurve.fitting.mixture import Mixture
from subcurve.posterior import branch_probabilities, position_quantiles
from subcurve.skeleton.skeleton import Location, Skeleton
from subcurve.skeleton.smoothing import vertex_shares

NO_LIMIT = 1e300
_SHARPNESS = 4  # of the fall in membership at a limit


@dataclass(frozen=True)
class CurveModel:
    """A row x has coordinates y = scaler(x) @ projection, and y stands for the point y @ loadings of the scaler.

    `loadings` has orthonormal rows. `projection` is its transpose, unless the noise outside the subspace
    says something about the noise inside it. A row's position is that of the point of `curve`
    nearest to y under `metric`, times `unit`. The density is `mixture` for y, and that of
    `background` for everything else given y. `limits` are three squared distances past which a row is an
    outlier, whatever the mixture says: see `distances`.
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

    def __post_init__(self) -> None:
        # BLAS rounds by layout, and a loaded model must give the same digits as the fitted one.
        vars(self).update(
            {name: np.ascontiguousarray(getattr(self, name)) for name in ("projection", "loadings", "metric")}
        )

    @property
    def length(self) -> float:
        return self.curve.length * self.unit

    def coordinates(self, block: Any) -> Array:
        return self.scaler.apply(block).times(self.projection)

    def locate(self, coordinates: Array) -> tuple[Array, Array]:
        """Position in the scaler's units, and squared distance from the curve under `metric`."""
        return self.curve.project(coordinates, self.metric)

    def place(self, block: Any) -> Array:
        """Columns of each row's edge and share."""
        return np.column_stack(self.curve.locate(self.coordinates(block), self.metric)[0])

    def position(self, block: Any) -> Array:
        return self.locate(self.coordinates(block))[0][:, None] * self.unit

    def interval(self, block: Any, level: float) -> Array:
        """Equal-tailed intervals as (rows, 2), widened where needed to hold the row's own position."""
        coordinates, tails = self.coordinates(block), np.array([(1 - level) / 2, (1 + level) / 2])
        position = self.locate(coordinates)[0]
        low, high = position_quantiles(self.mixture, self.curve, self.metric, coordinates, None, position, tails).T
        return np.column_stack([np.minimum(low, position), np.maximum(high, position)]) * self.unit

    def branch_probabilities(self, block: Any) -> Array:
        return branch_probabilities(self.mixture, self.curve, self.metric, self.coordinates(block), None)

    def point(self, position: Array) -> Array:
        return self.point_at(self.curve.find(position / self.unit))

    def point_at(self, where: Location) -> Array:
        if self.scaler.total is None:
            return self.scaler.undo(self.curve.point(where) @ self.loadings)
        return vertex_shares(self.curve.graph, where) @ self._abundances

    def describe(self, block: Any) -> Array:
        """Columns of the edge and share of the nearest place, distance in the user's units, membership and total."""
        rows = self.scaler.apply(block)
        coordinates = rows.times(self.projection)
        where, distances = self.distances(rows, coordinates)
        with np.errstate(over="ignore"):
            membership = 1 / (1 + np.max(distances / self.limits, axis=1) ** _SHARPNESS)
        if self.mixture.clutter_share:
            membership = np.minimum(membership, self.mixture.evaluate(coordinates).membership)
        if self.scaler.total is None:
            size, distance = (
                np.ones(len(membership)),
                self.scaler.squared_distances(block, self.curve.point(where), self.loadings),
            )
        else:  # A row of abundances is compared with a point of the same total.
            size, unmoved = (
                row_totals(block) / self.scaler.total,
                Scaler(0 * self.scaler.centre, np.ones(len(self.projection))),
            )
            shares = vertex_shares(self.curve.graph, where).toarray() * size[:, None]
            distance = unmoved.squared_distances(block, shares, self._abundances)
        return np.column_stack([*where, np.sqrt(distance), membership, size])

    def distances(self, rows: Centred, coordinates: Array) -> tuple[Location, Array]:
        """The nearest places, and squared distances: from there under `metric`, outside the subspace, and in all columns."""
        where, inside = self.curve.locate(coordinates, self.metric)
        overall = rows.squared_distances(self.curve.point(where), self.loadings)
        return where, np.column_stack([inside, self._outside_distance(rows, coordinates), overall])

    def remainder(self, block: Any) -> Array:
        return self.scaler.remainder(block, self.loadings)

    def _outside_distance(self, rows: Centred, coordinates: Array) -> Array:
        """Squared Mahalanobis distance of the part of each row that its coordinates leave open."""
        inside = squared_norms(coordinates @ self._background_metric.T)
        return np.maximum(self.background.squared_distance(rows) - inside, 0)

    def log_density(self, block: Any) -> Array:
        return self.log_background(block) + self.log_gain(block)

    def log_background(self, block: Any) -> Array:
        distance = self.background.squared_distance(self.scaler.apply(block))
        constant = self.background.log_determinant + len(self.projection) * np.log(2 * np.pi)
        return -0.5 * (distance + constant) - np.log(self.scaler.scale).sum()

    def log_gain(self, block: Any) -> Array:
        """How much likelier the curve makes each row than the background does."""
        coordinates, metric = self.coordinates(block), self._background_metric
        normal = -0.5 * (squared_norms(coordinates @ metric.T) + len(metric) * np.log(2 * np.pi))
        return self.mixture.log_density(coordinates) - normal - np.log(metric.diagonal()).sum()

    def sample(self, n_rows: int, rng: np.random.Generator) -> Array:
        rows = self.background.times(rng.normal(size=(len(self.projection), n_rows)), 0.5).T
        regression = self.background.times(self.projection) @ self._background_metric.T @ self._background_metric
        return self.scaler.undo(rows + (self.mixture.sample(n_rows, rng) - rows @ self.projection) @ regression.T)

    def reversed(self) -> "CurveModel":
        return replace(self, curve=self.curve.reversed())

    def starting_at(self, origin: float) -> "CurveModel":
        return replace(self, curve=self.curve.starting_at(origin / self.unit))

    @cached_property
    def _abundances(self) -> Array:
        return self.scaler.undo(self.curve.vertices @ self.loadings)

    @cached_property
    def _background_metric(self) -> Array:
        return whitener(self.projection.T @ self.background.times(self.projection))
