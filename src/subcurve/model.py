"""A fitted curve as one immutable value, and what it says about a block of rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from subcurve.arrays import Array, squared_norms, whitener
from subcurve.blocks.frame import Centred, Frame
from subcurve.geometry.mixture import Mixture
from subcurve.geometry.polyline import Polyline


@dataclass(frozen=True)
class Background:
    """A centred normal over all columns: `variances` along `axes`, and `rest` in every other direction."""

    axes: Array
    variances: Array
    rest: float

    def times(self, matrix: Array, power: float = 1.0) -> Array:
        """The covariance, to this power, times `matrix`."""
        extra = self.variances**power - self.rest**power
        return self.rest**power * matrix + self.axes @ (extra[:, None] * (self.axes.T @ matrix))

    def squared_distance(self, rows: Centred) -> Array:
        scores = rows.times(self.axes)
        distance = np.square(scores) @ (1 / self.variances)
        if len(self.axes) > len(self.variances):
            distance += rows.squared_distances(scores, self.axes.T) / self.rest
        return distance

    @property
    def log_determinant(self) -> float:
        return float(np.log(self.variances).sum() + (len(self.axes) - len(self.variances)) * np.log(self.rest))


@dataclass(frozen=True)
class CurveModel:
    """A row x has coordinates y = frame(x) @ reader, and y stands for the point y @ loadings of the frame.

    `loadings` has orthonormal rows. `reader` is its transpose, unless the noise outside the subspace
    says something about the noise inside it. A row's position is that of the point of `curve`
    nearest to y under `metric`, times `unit`. The density is `mixture` for y, and that of
    `background` for everything else given y. A row is an outlier past the squared distance `reach`
    from the curve or `outside_reach` outside the subspace.
    """

    frame: Frame
    unit: float
    reader: Array
    loadings: Array
    curve: Polyline
    metric: Array
    mixture: Mixture
    background: Background
    reach: float
    outside_reach: float

    @property
    def length(self) -> float:
        return self.curve.length * self.unit

    def coordinates(self, block: Any) -> Array:
        return self.frame.apply(block).times(self.reader)

    def locate(self, coordinates: Array) -> tuple[Array, Array]:
        """Position in the frame's units, and squared distance from the curve under `metric`."""
        return self.curve.project(coordinates, self.metric)

    def position(self, block: Any) -> Array:
        return self.locate(self.coordinates(block))[0][:, None] * self.unit

    def point(self, position: Array) -> Array:
        return self.frame.undo(self.curve.at(position / self.unit) @ self.loadings)

    def describe(self, block: Any) -> Array:
        """Columns of position, distance in the user's units, and 1 for an outlier."""
        rows = self.frame.apply(block)
        coordinates = rows.times(self.reader)
        position, off_curve = self.locate(coordinates)
        outlier = (off_curve > self.reach) | (self.outside_distance(rows, coordinates) > self.outside_reach)
        distance = self.frame.squared_distances(block, self.curve.at(position), self.loadings)
        return np.column_stack([position * self.unit, np.sqrt(distance), outlier])

    def remainder(self, block: Any) -> Array:
        return self.frame.remainder(block, self.loadings)

    def outside_distance(self, rows: Centred, coordinates: Array) -> Array:
        """Squared Mahalanobis distance of the part of each row that its coordinates leave open."""
        inside = squared_norms(coordinates @ self._background_metric.T)
        return np.maximum(self.background.squared_distance(rows) - inside, 0)

    def log_density(self, block: Any) -> Array:
        return self.log_background(block) + self.log_gain(block)

    def log_background(self, block: Any) -> Array:
        distance = self.background.squared_distance(self.frame.apply(block))
        constant = self.background.log_determinant + len(self.reader) * np.log(2 * np.pi)
        return -0.5 * (distance + constant) - np.log(self.frame.scale).sum()

    def log_gain(self, block: Any) -> Array:
        """How much likelier the curve makes each row than the background does."""
        coordinates, metric = self.coordinates(block), self._background_metric
        normal = -0.5 * (squared_norms(coordinates @ metric.T) + len(metric) * np.log(2 * np.pi))
        return self.mixture.log_density(coordinates) - normal - np.log(metric.diagonal()).sum()

    def sample(self, n_rows: int, rng: np.random.Generator) -> Array:
        rows = self.background.times(rng.normal(size=(len(self.reader), n_rows)), 0.5).T
        regression = self.background.times(self.reader) @ self._background_metric.T @ self._background_metric
        return self.frame.undo(rows + (self.mixture.sample(n_rows, rng) - rows @ self.reader) @ regression.T)

    def reversed(self) -> "CurveModel":
        return replace(self, curve=self.curve.reversed())

    def starting_at(self, origin: float) -> "CurveModel":
        return replace(self, curve=self.curve.starting_at(origin / self.unit))

    @cached_property
    def _background_metric(self) -> Array:
        return whitener(self.reader.T @ self.background.times(self.reader))
