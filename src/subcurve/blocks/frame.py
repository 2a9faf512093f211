"""Centred and scaled rows, without making a sparse table dense."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from subcurve.arrays import Array, squared_norms
from subcurve.compiled import kernel


class NotFiniteError(ValueError):
    """A block holds NaN or infinity. `Rows` catches this and says where."""


@dataclass(frozen=True)
class Centred:
    """The matrix `values - offset`. Only sparse values have an offset still to subtract."""

    values: Any
    offset: Array | None = None

    def times(self, matrix: Array) -> Array:
        product = self.values @ matrix
        return product if self.offset is None else product - self.offset @ matrix

    def dense(self) -> Array:
        return self.values if self.offset is None else self.values.toarray() - self.offset

    def weighted_sums(self, weights: Array) -> Array:
        """weights' @ self, for weights of shape (rows,) or (rows, sums)."""
        sums = weights.T @ self.values
        return sums if self.offset is None else sums - np.multiply.outer(weights.sum(axis=0), self.offset)

    def row_squares(self) -> Array:
        if self.offset is None:
            return squared_norms(self.values)
        squares = self.values.power(2).sum(axis=1) - 2 * (self.values @ self.offset)
        return np.maximum(squares + self.offset @ self.offset, 0)

    def row_products(self, vector: Array) -> Array:
        """self @ vector, rounded alike in equal rows, which BLAS does not promise."""
        return np.einsum("ij,j->i", self.values, vector) if self.offset is None else self.times(vector)

    def column_squares(self, weights: Array) -> Array:
        if self.offset is None:
            return weights @ np.square(self.values)
        # Stored entries and implicit zeros apart, so that a constant column gives exactly zero.
        values, n_columns = self.values, len(self.offset)
        each = np.repeat(weights, np.diff(values.indptr))
        stored = np.bincount(values.indices, each * (values.data - self.offset[values.indices]) ** 2, n_columns)
        zeros = np.maximum(weights.sum() - np.bincount(values.indices, each, n_columns), 0)
        return stored + zeros * self.offset**2

    def second_moments(self, weights: Array) -> Array:
        """self' @ diag(weights) @ self."""
        rooted = self.values * np.sqrt(weights)[:, None]
        if self.offset is None:
            return rooted.T @ rooted
        cross = np.outer(weights @ self.values, self.offset)
        return (rooted.T @ rooted).toarray() - cross - cross.T + weights.sum() * np.outer(self.offset, self.offset)

    def squared_distances(self, coordinates: Array, directions: Array) -> Array:
        """From each row to the matching row of `coordinates @ directions`."""
        if self.offset is None:
            return squared_norms(self.values - coordinates @ directions)
        rest = coordinates @ (directions @ directions.T) - 2 * self.times(directions.T)
        return np.maximum(self.row_squares() + np.einsum("ij,ij->i", coordinates, rest), 0)


@dataclass(frozen=True)
class Frame:
    """The coordinates (x - centre) / scale."""

    centre: Array
    scale: Array

    def apply(self, block: Any, overwrite: bool = False) -> Centred:
        if sparse.issparse(block):
            values = sparse.csr_array(
                (block.data / self.scale[block.indices], block.indices, block.indptr), block.shape
            )
            centred, total = Centred(values, self.centre / self.scale), values.data.sum()
        else:
            centred = Centred(np.array(block, dtype=float, order="C", copy=None if overwrite else True))
            total = _standardise(centred.values, self.centre, 1 / self.scale)
        if not math.isfinite(total):
            raise NotFiniteError
        return centred

    def undo(self, points: Array) -> Array:
        return points * self.scale + self.centre

    def squared_distances(self, block: Any, coordinates: Array, directions: Array) -> Array:
        """From each row to the matching point `coordinates @ directions` of the frame, in the rows' units."""
        unscaled = Frame(self.centre, np.ones(len(self.scale)))
        return unscaled.apply(block).squared_distances(coordinates, directions * self.scale)

    def remainder(self, block: Any, directions: Array) -> Array:
        """The centred rows without their part along orthonormal `directions`, dense and in the rows' units."""
        rows = self.apply(block.toarray() if sparse.issparse(block) else block).values
        return (rows - rows @ directions.T @ directions) * self.scale


@kernel
def _standardise(values: Array, centre: Array, factor: Array) -> float:
    total = 0.0
    for row in range(len(values)):
        for column in range(len(centre)):
            values[row, column] = (values[row, column] - centre[column]) * factor[column]
            total += values[row, column]
    return total
