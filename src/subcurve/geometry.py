"""The direction, bend and width of a fitted curve, in the original units.

A skeleton's edges are straight, so differences of its points are zero or spikes. These come from a spline through it.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.interpolate import BSpline

from subcurve.arrays import Array, squared_norms
from subcurve.caching import cached_property
from subcurve.model import CurveModel
from subcurve.skeleton.skeleton import Location, Skeleton
from subcurve.skeleton.smoothing import vertex_shares

_DEGREE = 5
_POINTS_PER_PIECE = 8
_EDGES_PER_PIECE = 2  # With fewer, the spline would follow the corners.
_LEAST_LOOP_PIECES = 5
_WIDTH_PIECES = 16
_USUAL_MISS, _WORST_MISS = 0.25, 1.0  # in units of the noise
_SPARE_PIECES = 1.4
_MOST_PIECES = 400


@dataclass(frozen=True)
class Geometry:
    model: CurveModel

    def tangent(self, position: Array) -> Array:
        velocity = self._spline(self._within(position), 1)
        return _unit(velocity) @ self._points[1]

    def curvature(self, position: Array) -> Array:
        within = self._within(position)
        velocity, turn = self._spline(within, 1), self._spline(within, 2)
        across = _across(turn, _unit(velocity))
        bend = np.sqrt(squared_norms(across)) / np.maximum(squared_norms(velocity), 1e-300)
        past_end = np.abs(position - within) > 1e-9 * self.model.length
        return bend if self.model.curve.closed else np.where(past_end, 0.0, bend)

    def width(self, position: Array) -> Array:
        return np.exp(self._log_width(self._within(position)))

    def _within(self, position: Array) -> Array:
        length = self.model.length
        return position % length if self.model.curve.closed else np.clip(position, 0, length)

    @cached_property
    def _most_pieces(self) -> int:
        return max(min(len(self.model.curve.lengths) // _EDGES_PER_PIECE, _MOST_PIECES), 1)

    @cached_property
    def _n_pieces(self) -> int:
        """A few more than it takes to stay well inside the noise. Finer wiggles are chance, and would swamp a bend."""
        model, count = self.model, _LEAST_LOOP_PIECES if self.model.curve.closed else 1
        white = model.curve.at(self._grid / model.unit) @ model.mixture.metric.T
        noise = self._at_grid(model.midpoint_positions, model.mixture.width)
        while count < self._most_pieces:
            spline = self._through(white, count)
            miss = np.sqrt(squared_norms(_across(spline(self._grid) - white, _unit(spline(self._grid, 1))))) / noise
            if np.sqrt(np.mean(miss**2)) < _USUAL_MISS and miss.max() < _WORST_MISS:
                break
            count = math.ceil(1.15 * count)
        return min(math.ceil(_SPARE_PIECES * count), self._most_pieces)

    @cached_property
    def _grid(self) -> Array:
        count = _POINTS_PER_PIECE * max(self._most_pieces, _WIDTH_PIECES)
        return (np.arange(count) + 0.5) * (self.model.length / count)

    def _at_grid(self, position: Array, values: Array) -> Array:
        order, period = np.argsort(position), self.model.length if self.model.curve.closed else None
        return np.interp(self._grid, position[order], values[order], period=period)

    def _through(self, values: Array, n_pieces: int) -> BSpline:
        """The least-squares spline through values at the grid, periodic on a loop."""
        knots = np.arange(-_DEGREE, n_pieces + _DEGREE + 1) * (self.model.length / n_pieces)
        tied = np.eye(n_pieces + _DEGREE)
        if self.model.curve.closed:
            tied = np.eye(n_pieces)[np.arange(n_pieces + _DEGREE) % n_pieces]
        design = BSpline.design_matrix(self._grid, knots, _DEGREE) @ tied
        return BSpline(knots, tied @ np.linalg.solve(design.T @ design, design.T @ values), _DEGREE)

    @cached_property
    def _points(self) -> tuple[Array, Array]:
        """The vertices along orthonormal directions, and those directions: few, however wide the table is."""
        model = self.model
        vertices = model.scaler.undo(model.curve.vertices @ model.loadings)
        directions, coordinates = np.linalg.qr((vertices - vertices[0]).T)
        return coordinates.T, directions.T

    @cached_property
    def _spline(self) -> BSpline:
        curve = self.model.curve
        points = vertex_shares(curve.graph, curve.find(self._grid / self.model.unit)) @ self._points[0]
        return self._through(points, self._n_pieces)

    @cached_property
    def _log_width(self) -> BSpline:
        model, position = self.model, self.model.midpoint_positions
        variance = self._variance_across(position) if len(model.loadings) > 1 else self._variance_off_a_line(position)
        return self._through(self._at_grid(position, 0.5 * np.log(np.maximum(variance, 1e-300))), _WIDTH_PIECES)

    def _variance_across(self, position: Array) -> Array:
        """At each edge of the mixture, which lies at `position`: the mean over the directions across the curve."""
        mixture = self.model.mixture
        steps = np.linalg.cholesky(mixture.noise).T @ self.model.loadings
        inflation = mixture.width**2 * mixture.tail / (mixture.tail - 2)  # from a Student t's scale to its variance
        return self._squares_across(position, steps) * inflation / (len(steps) - 1)

    def _variance_off_a_line(self, position: Array) -> Array:
        """A line's subspace has no direction across it, so the rest of the table stands in."""
        model, background = self.model, self.model.background
        steps = (background.axes * np.sqrt(background.variances)).T
        n_columns = steps.shape[1]
        rest = background.rest * np.mean(model.scaler.scale**2) * (n_columns - len(steps))
        return (self._squares_across(position, steps) + rest) / max(n_columns - 1, 1)

    def _squares_across(self, position: Array, steps: Array) -> Array:
        """The summed squares of `steps` of the scaler, in the original units and without their part along the curve."""
        model, tangent = self.model, self.tangent(position)
        undo, centres = model.scaler.undo, model.mixture.skeleton.midpoints @ model.loadings
        moves = ((undo(centres + step) - undo(centres - step)) / 2 for step in steps)
        return np.sum([squared_norms(_across(move, tangent)) for move in moves], axis=0)


def plane_points(model: CurveModel, block: Any, *known: Array) -> Array:
    """Rows in the plane of a table's two columns, or else of a subspace of two dimensions."""
    return (
        model.adjusted(block, *known) if len(model.projection) == 2 else model.coordinates(block, *known) * model.unit
    )


def leftward(model: CurveModel, where: Location, points: Array) -> Array:
    """How far each of the `plane_points` lies to the left of its place on the skeleton."""
    vertices = model.curve.vertices
    vertices = model.scaler.undo(vertices @ model.loadings) if len(model.projection) == 2 else vertices * model.unit
    skeleton = Skeleton(vertices, model.curve.graph)
    heading, residuals = _unit(skeleton.steps).take(where.edge, axis=0), points - skeleton.point(where)
    return heading[:, 0] * residuals[:, 1] - heading[:, 1] * residuals[:, 0]


def _unit(vectors: Array) -> Array:
    return vectors / np.maximum(np.sqrt(squared_norms(vectors)), 1e-300)[:, None]


def _across(vectors: Array, directions: Array) -> Array:
    return vectors - np.einsum("ij,ij->i", vectors, directions)[:, None] * directions
