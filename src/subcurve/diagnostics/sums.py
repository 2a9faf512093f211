"""Sums over the rows of a table's columns. A sparse table stays sparse, and a missing cell is left out."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from subcurve.arrays import Array
from subcurve.blocks.rows import Rows, is_dask
from subcurve.blocks.scaler import Centred, row_totals
from subcurve.caching import cached_property
from subcurve.diagnostics.tables import dense, shifted

_STRETCH_VALUES = 10_000_000


@dataclass(frozen=True)
class Columns:
    """The columns `index` of the rows `used` of a table. With a `total`, each row is first scaled to sum to that."""

    rows: Rows
    used: Array
    index: Array
    total: float | None = None

    def blocks(self) -> Iterator[tuple[slice, Any]]:
        """A stretch of the used rows at a time, with its place among them."""
        n_rows, n_columns = self.rows.table.shape
        step = max(int(_STRETCH_VALUES / self.rows.values_per_row), 1024)
        for start in range(0, n_rows, step):
            part = slice(*np.searchsorted(self.used, [start, start + step]))
            if part.start == part.stop:
                continue
            block = self.rows.table[start : start + step]
            if is_dask(block):
                block = Rows(block).take(np.arange(block.shape[0]))
            if part.stop - part.start < block.shape[0]:
                block = block[self.used[part] - start]
            if self.total is not None:
                block = block * (self.total / np.maximum(row_totals(block), 1e-300))[:, None]
                block = sparse.csr_array(block) if sparse.issparse(block) else block
            yield part, block if len(self.index) == n_columns else block[:, self.index]

    def sums(self, design: Any) -> tuple[Array, Array, Array]:
        """A centre for each column; and about it, `design.T @ columns` and the sums of squares."""
        centre: Any = None
        sums, squares = np.zeros((design.shape[1], len(self.index))), np.zeros(len(self.index))
        for part, block in self.blocks():
            # Differences from one of the rows keep their digits, and are exactly zero in a constant column.
            centre = dense(block[:1])[0] if centre is None else centre
            centred: Centred = shifted(block, centre)
            weights = design if block.shape[0] == design.shape[0] else design[part]
            both_sparse = sparse.issparse(design) and sparse.issparse(block)
            sums += centred.weighted_sums(sparse.csc_array(weights) if both_sparse else weights)
            squares += centred.column_squares(np.ones(block.shape[0]))
        return centre, sums, squares

    def are_whole(self) -> bool:
        cells = (block.data if sparse.issparse(block) else block for _, block in self.blocks())
        return not any(np.any(values % 1 > 0) for values in cells)

    @cached_property
    def _is_complete(self) -> Array:
        complete = np.ones(len(self.index), bool)
        for _, block in self.blocks():
            if sparse.issparse(block):
                complete[block.indices[np.isnan(block.data)]] = False
            else:
                complete &= ~np.isnan(block).any(axis=0)
        return complete

    def complete_parts(self, most_columns: int) -> Iterator[tuple[Array, Array, "Columns"]]:
        """Parts with no missing cell: their columns' numbers here, a mask of the used rows, and the part."""
        complete, everyone = np.flatnonzero(self._is_complete), np.ones(len(self.used), bool)
        for chosen in _in_chunks(complete, most_columns):
            yield chosen, everyone, replace(self, index=self.index[chosen])
        for chosen in _in_chunks(np.flatnonzero(~self._is_complete), _STRETCH_VALUES // len(self.used)):
            table = np.vstack([dense(block) for _, block in replace(self, index=self.index[chosen]).blocks()])
            for column, values in zip(chosen, table.T, strict=True):
                if (seen := ~np.isnan(values)).any():
                    yield column[None], seen, Columns(Rows(values[seen, None]), np.arange(seen.sum()), np.zeros(1, int))


def by_unit(regressors: Array, units: Array) -> sparse.csr_array:
    """The regressors once for each unit, zero outside its rows."""
    n_rows, width = regressors.shape
    slots, shape = units[:, None] * width + np.arange(width), (n_rows, (units.max() + 1) * width)
    return sparse.csr_array((regressors.ravel(), slots.ravel(), width * np.arange(n_rows + 1)), shape)


def products(one: sparse.csr_array, other: sparse.csr_array) -> Array:
    """one.T @ other. That is several times quicker with `other` dense, unless it is mostly zeros."""
    if 4 * other.nnz < other.shape[0] * other.shape[1]:
        return (one.T @ other).toarray()
    return one.T @ other.toarray()


def whitening(gram: Array, least: float) -> Array:
    """The matrix that makes a design with this Gram matrix orthonormal, strongest direction first.

    Directions whose sum of squares is not above `least` are dropped.
    """
    squares, directions = np.linalg.eigh(gram)
    kept = np.flatnonzero(squares > least)[::-1]
    return directions[:, kept] / np.sqrt(squares[kept])


def _in_chunks(index: Array, size: int) -> Iterator[Array]:
    return (index[start : start + max(size, 1)] for start in range(0, len(index), max(size, 1)))
