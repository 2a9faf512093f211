"""One way to visit the rows of a NumPy array, a memory map, a sparse matrix or a Dask array."""

import itertools
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from subcurve.arrays import Array, take_rows
from subcurve.blocks.scaler import NotFiniteError
from subcurve.blocks.threads import in_threads, one_blas_thread

Result = TypeVar("Result")

# A block fits in cache. Its size does not depend on the number of threads, so results do not either.
_BLOCK_VALUES = 100_000
_LEAST_BLOCK_ROWS = 128


def is_dask(table: Any) -> bool:
    dask_array = sys.modules.get("dask.array")
    return dask_array is not None and isinstance(table, dask_array.Array)


def plain_block(block: Any) -> Any:
    """A sparse block as CSR without repeated entries, and any other as an array of numbers, NaN where masked."""
    if hasattr(block, "tocsr"):
        block = sparse.csr_array(block.tocsr())
        if not block.has_canonical_format:
            block = block.copy()
            block.sum_duplicates()
        return block
    if np.ma.isMaskedArray(block):
        block = np.ma.filled(block.astype(float), np.nan)
    return np.asarray(block, None if block.dtype.kind in "fiub" else float)


def plain_chunks(table: Any) -> Any:
    """A Dask array whose chunks are plain blocks of known size that span all columns."""
    import dask.array

    table = table.copy().compute_chunk_sizes() if np.isnan(table.shape).any() else table
    # Dask's own rechunking cannot join every kind of sparse chunk.
    return dask.array.blockwise(
        _side_by_side, "ik", table, "ij", new_axes={"k": table.shape[1]}, meta=np.empty((0, 0), table.dtype)
    )


def _side_by_side(chunks: Sequence[Any]) -> Any:
    blocks = [plain_block(chunk) for chunk in chunks]
    if len(blocks) == 1:
        return blocks[0]
    if any(map(sparse.issparse, blocks)):
        return plain_block(sparse.hstack([sparse.csr_array(block) for block in blocks]))
    return np.hstack(blocks)


@dataclass(frozen=True)
class Rows:
    """A 2-D `table`. A Dask array comes from `plain_chunks`, and a sparse one from `plain_block`."""

    table: Any
    n_threads: int = 1
    column_names: Sequence[str] | None = None
    name: str = "X"
    first_row: int = 0  # Where this table starts, if it is a chunk of another.
    allows_missing: bool = False
    known: tuple[Array, ...] = ()  # Arrays with an entry for each row, which `stack` passes on beside each block.

    def __len__(self) -> int:
        return int(self.table.shape[0])

    @property
    def values_per_row(self) -> float:
        return max(self.table.nnz / len(self), 1) if sparse.issparse(self.table) else self.table.shape[1]

    def map(self, function: Callable[..., Result], *per_row: Array) -> list[Result]:
        """`function(block, *matching slices of per_row)` for each block, in order."""
        try:
            return self._map(function, per_row)
        except NotFiniteError:
            raise self._not_finite() from None

    def stack(self, function: Callable[..., Array]) -> Array:
        """The results for each block, joined."""
        return np.concatenate(self.map(function, *self.known))

    def lazy_stack(self, function: Callable[..., Array], n_columns: int) -> Any:
        """As `stack`, but a Dask array gives a Dask array and nothing is computed yet."""
        if not is_dask(self.table):
            return self.stack(function)
        import dask.array

        template, parts = replace(self, table=None, known=()), []
        for chunk, (a, b) in zip(
            self.table.to_delayed().ravel(), itertools.pairwise(self._chunk_starts()), strict=True
        ):
            known = [_Slice(values[a:b]) for values in self.known]
            stacked = dask.delayed(_stack_chunk, traverse=False)(
                chunk, partial(replace, template, first_row=a), function, n_columns, *known
            )
            parts.append(dask.array.from_delayed(stacked, (b - a, n_columns), float))
        return dask.array.concatenate(parts)

    def take(self, index: Array) -> Any:
        """These rows, in memory."""
        if not is_dask(self.table):
            return take_rows(self.table, index)
        starts, ascending = self._chunk_starts(), np.sort(index)
        wanted = np.split(ascending, np.searchsorted(ascending, starts[1:-1]))
        parts = self._compute(_take, [(rows - start,) for rows, start in zip(wanted, starts, strict=False)])
        is_sparse = any(map(sparse.issparse, parts))
        joined = (
            sparse.vstack([sparse.csr_array(part) for part in parts], "csr") if is_sparse else np.concatenate(parts)
        )
        return joined[np.searchsorted(ascending, index)]

    def _map(self, function: Callable[..., Result], per_row: Sequence[Array]) -> list[Result]:
        if is_dask(self.table):
            starts = self._chunk_starts()
            slices = [[_Slice(values[a:b]) for values in per_row] for a, b in itertools.pairwise(starts)]
            chunks = self._compute(_map_chunk, [(function, *parts) for parts in slices])
            return [result for chunk in chunks for result in chunk]

        least = _LEAST_BLOCK_ROWS * (16 if sparse.issparse(self.table) else 1)
        size = max(int(_BLOCK_VALUES / self.values_per_row), least)

        def on_block(start: int) -> Result:
            rows = slice(start, start + size)
            return function(self.table[rows], *(values[rows] for values in per_row))

        with one_blas_thread():
            return list(in_threads(on_block, range(0, len(self), size), self.n_threads))

    def _chunk_starts(self) -> list[int]:
        return [0, *np.cumsum(self.table.chunks[0]).tolist()]

    def _compute(self, task: Callable[..., Any], arguments: Sequence[tuple[Any, ...]]) -> Sequence[Any]:
        import dask

        chunks = self.table.to_delayed().ravel()
        return dask.compute(*(dask.delayed(task)(c, *rest) for c, rest in zip(chunks, arguments, strict=True)))

    def _not_finite(self) -> ValueError:
        kind, remedy = "NaN or infinite", "Drop those rows or fill the values in."
        if self.allows_missing:
            kind, remedy = "infinite", "Make them NaN if they are unknown."
        count, first, start = 0, None, self.first_row
        for n_rows, n_bad, place in self._map(partial(_find, np.isinf if self.allows_missing else _is_not_finite), ()):
            if n_bad and first is None:
                first = (start + place[0], place[1])
            count, start = count + n_bad, start + n_rows
        if first is None:
            return ValueError(f"{self.name} holds numbers too large to work with. Divide it by a constant.")
        label = "" if self.column_names is None else f" ({str(self.column_names[first[1]])!r})"
        return ValueError(
            f"{self.name} holds {count} {kind} value{'s' * (count > 1)}, the first in row {first[0]}, "
            f"column {first[1]}{label}, counting from 0. {remedy}"
        )


class _Slice:
    """Per-row values on their way to a worker. A constant travels as one number."""

    def __init__(self, values: Array) -> None:
        self.length, self.values = len(values), values[:1] if values.strides[0] == 0 else values

    def whole(self) -> Array:
        return np.broadcast_to(self.values, (self.length, *self.values.shape[1:]))


def _stack_chunk(
    chunk: Any, rows: Callable[..., Rows], function: Callable[..., Array], n_columns: int, *known: _Slice
) -> Array:
    if chunk.shape[0] == 0:
        return np.empty((0, n_columns))
    return rows(table=chunk, known=tuple(part.whole() for part in known)).stack(function)


def _map_chunk(chunk: Any, function: Callable[..., Result], *parts: _Slice) -> list[Result]:
    if chunk.shape[0] == 0:
        return []
    return Rows(chunk)._map(function, [part.whole() for part in parts])


def _take(chunk: Any, index: Array) -> Any:
    return chunk[index]


def _is_not_finite(values: Array) -> Array:
    return ~np.isfinite(values)


def _find(is_bad: Callable[[Array], Array], block: Any) -> tuple[int, int, tuple[int, int]]:
    if sparse.issparse(block):
        entries = block.tocoo()
        bad = is_bad(entries.data)
        rows, columns = entries.row[bad], entries.col[bad]
    else:
        rows, columns = np.nonzero(is_bad(np.asarray(block, dtype=float)))
    return block.shape[0], len(rows), (int(rows[0]), int(columns[0])) if len(rows) else (0, 0)
