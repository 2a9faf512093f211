"""Centred and scaled rows, without making a sparse table dense."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from subcurve.arrays import Array, squared_norms
from subcurve.compiled import kernel


class NotFiniteError(ValueError):
    """A block holds NaN or infinity. `Rows` catches this and says where."""


@dataclass(frozen=True)
class Centred:
    """The matrix `values - offset`. Only sparse values have an offset still to subtract.

    Cells that are `missing` hold zero.
    """

    values: Any
    offset: Array | None = None
    missing: Array | None = None

    def less(self, design: Any, shifts: Array) -> "Centred":
        """Without the offsets `design @ shifts`."""
        if self.offset is not None:
            return _Offset(self.values, self.offset, None, design, shifts)
        values = self.values - design @ shifts
        if self.missing is not None:
            values[self.missing] = 0
        return Centred(values, None, self.missing)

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
class _Offset(Centred):
    """Sparse rows with offsets of their own still to subtract. It offers what placing a row needs."""

    design: Any = None
    shifts: Any = None

    def times(self, matrix: Array) -> Array:
        return super().times(matrix) - self.design @ (self.shifts @ matrix)

    def dense(self) -> Array:
        return super().dense() - self.design @ self.shifts

    def row_squares(self) -> Array:
        rest = self.design @ (self.shifts @ self.shifts.T) - 2 * super().times(self.shifts.T)
        return np.maximum(super().row_squares() + (self.design * rest).sum(axis=1), 0)


@dataclass(frozen=True)
class Scaler:
    """The coordinates (x - centre) / scale.

    With a `total`, rows are abundances: x is first replaced by the roots of its shares of the row's sum
    (Hellinger). Coordinates then stand for a row with that total.
    """

    centre: Array
    scale: Array
    total: float | None = None

    def apply(self, block: Any, overwrite: bool = False, allow_missing: bool = False) -> Centred:
        if allow_missing and sparse.issparse(block) and np.isnan(block.data).any():
            block = block.toarray()
        if self.total is not None:
            block, overwrite = root_shares(block), True
        if sparse.issparse(block):
            values = sparse.csr_array(
                (block.data / self.scale[block.indices], block.indices, block.indptr), block.shape
            )
            centred, total = Centred(values, self.centre / self.scale), values.data.sum()
        else:
            centred = Centred(np.array(block, dtype=float, order="C", copy=None if overwrite else True))
            total = _standardise(centred.values.reshape(-1), self.centre, 1 / self.scale)
            if allow_missing and math.isnan(total):
                missing = np.empty(block.shape, bool)
                centred, total = Centred(centred.values, None, missing), _clear_missing(centred.values, missing)
        if not math.isfinite(total):
            raise NotFiniteError
        return centred

    def error_variances(self, block: Any, rows: Centred, errors: Array | None) -> Array | None:
        """In these coordinates, from standard deviations in the table's. None if every cell of `rows` is exact."""
        if errors is None or not errors.size:
            return None if rows.missing is None else np.where(rows.missing, np.inf, 0.0)
        if self.total is not None:
            block = block.toarray() if sparse.issparse(block) else block
            totals = row_totals(block)[:, None] + 1e-300
            errors = np.sqrt((np.maximum(block, 0) + errors) / totals) - root_shares(block)
        variances = np.square(errors / self.scale)
        if rows.missing is not None:
            variances[rows.missing] = np.inf
        return np.nan_to_num(variances, nan=np.inf, posinf=np.inf, copy=False)

    def undo(self, points: Array) -> Array:
        points = points * self.scale + self.centre
        if self.total is None:
            return points
        shares = np.square(np.maximum(points, 0))
        return shares * (self.total / (shares.sum(axis=-1, keepdims=True) + 1e-300))

    def shifted(self, offset: Array) -> "Scaler":
        """With its origin at these coordinates."""
        return Scaler(self.centre + offset * self.scale, self.scale, self.total)

    def squared_distances(self, rows: Centred, coordinates: Array, directions: Array) -> Array:
        """From each row to the matching point `coordinates @ directions`, in the table's units."""
        if rows.offset is None:
            return squared_norms((rows.values - coordinates @ directions) * self.scale)
        values = sparse.csr_array(
            (rows.values.data * self.scale[rows.values.indices], rows.values.indices, rows.values.indptr),
            rows.values.shape,
        )
        rows = replace(rows, values=values, offset=rows.offset * self.scale)
        if isinstance(rows, _Offset):
            rows = replace(rows, shifts=rows.shifts * self.scale)
        return rows.squared_distances(coordinates, directions * self.scale)


def row_totals(block: Any) -> Array:
    return np.asarray(block.sum(axis=1, dtype=float) if sparse.issparse(block) else np.nansum(block, 1, float)).ravel()


def root_shares(block: Any) -> Any:
    """A row with nothing in it stays zero, and so does a negative value."""
    if sparse.issparse(block):
        block = sparse.csr_array((np.maximum(block.data, 0.0), block.indices, block.indptr), block.shape)
        totals = np.repeat(row_totals(block), np.diff(block.indptr))
        return sparse.csr_array((np.sqrt(block.data / (totals + 1e-300)), block.indices, block.indptr), block.shape)
    if np.isinf(block).any():
        raise NotFiniteError
    block = np.maximum(block, 0, dtype=float)
    return np.sqrt(block / (row_totals(block)[:, None] + 1e-300))


@kernel
def _standardise(cells: Array, centre: Array, factor: Array) -> float:
    """`cells` holds row after row. Short rows are taken several at a time, to fill the vector instructions."""
    if not len(cells):
        return 0.0
    size, total = len(centre) * (32 if len(centre) < 64 else 1), 0.0
    centres, factors = np.empty(size), np.empty(size)
    for first in range(0, size, len(centre)):
        for column in range(len(centre)):
            centres[first + column], factors[first + column] = centre[column], factor[column]
    for first in range(0, len(cells), size):
        run = cells[first : first + size]
        for i in range(len(run)):
            run[i] = (run[i] - centres[i]) * factors[i]
            total += run[i]
    return total


@kernel
def _clear_missing(values: Array, missing: Array) -> float:
    total = 0.0
    for row in range(len(values)):
        for column in range(values.shape[1]):
            missing[row, column] = math.isnan(values[row, column])
            values[row, column] = 0.0 if missing[row, column] else values[row, column]
            total += values[row, column]
    return total
