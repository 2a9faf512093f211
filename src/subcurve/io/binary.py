"""Read Parquet, NumPy and AnnData files."""

from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from subcurve.io import limits
from subcurve.io.cells import as_text
from subcurve.io.extras import require
from subcurve.io.frames import Frame, Matrix
from subcurve.io.messages import TableError, not_found, quoted


def read_parquet(file: BinaryIO) -> Frame:
    import pyarrow.parquet

    metadata = pyarrow.parquet.read_metadata(file)
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    limits.check_shape(max(metadata.num_rows, sum(group.num_rows for group in groups)), metadata.num_columns)
    limits.check_limit(sum(group.total_byte_size for group in groups), 8 * limits.MAX_CELLS, "bytes")
    schema = metadata.schema.to_arrow_schema()
    flat = [field.name for field in schema if not pa.types.is_nested(field.type)]
    # As dictionaries, repeated strings can be measured before they are spelled out.
    table = pyarrow.parquet.ParquetFile(file, read_dictionary=flat).read(flat, use_threads=False)
    table.validate(full=True)
    limits.check_limit(sum(map(_text_bytes, table.columns)), limits.MAX_BYTES, "bytes of text")

    index = (schema.pandas_metadata or {}).get("index_columns", [])
    names = ["" if name.startswith("__index_level_") else name for name in table.column_names]
    frame = Frame(names, table.columns, np.arange(len(table)) + 1)
    frame.labels = {position for position, name in enumerate(table.column_names) if name in index}
    frame.notes = [f"Left out {quoted(f.name)}: its cells are nested." for f in schema if pa.types.is_nested(f.type)]
    return frame


def _text_bytes(column: pa.ChunkedArray) -> int:
    import pyarrow.compute as pc

    if not pa.types.is_dictionary(column.type):
        return 0
    return sum(pc.sum(pc.binary_length(c.dictionary).take(c.indices)).as_py() or 0 for c in column.chunks)


def read_npy(source: str | BinaryIO, transpose: bool) -> Matrix:
    values = np.load(source, mmap_mode="r" if isinstance(source, str) else None, allow_pickle=False)
    values = _checked(values[:, None] if values.ndim == 1 else values)
    values = values.T if transpose else values
    limits.check_limit(values.shape[1], limits.MAX_COLUMNS, "columns")
    names = [f"column_{index + 1}" for index in range(values.shape[1])]
    return Matrix(values, names, Frame([], [], np.arange(len(values)) + 1), may_number_rows=True)


def read_h5ad(source: str | BinaryIO, use_rep: str | None, transpose: bool) -> Matrix:
    read_elem = require("anndata.io", "anndata").read_elem
    h5py = require("h5py", "anndata")

    def read(element: Any) -> Any:
        parts = [element]
        if isinstance(element, h5py.Group):
            element.visititems(lambda _, part: parts.append(part))
        size = sum(part.nbytes for part in parts if isinstance(part, h5py.Dataset))
        limits.check_limit(size, 16 * limits.MAX_CELLS, "bytes")
        return read_elem(element)

    # Reading only these parts spares the layers and graphs, which are often most of the file.
    with h5py.File(source, "r") as file:
        representations = ["X"] * ("X" in file) + list(file.get("obsm", []))
        key = use_rep or "X"
        if key not in representations:
            raise not_found("matrix", [key], representations, "--use-rep")
        if transpose and key != "X":
            raise TableError("--transpose applies to X only, not to --use-rep.")
        values = read(file["X"] if key == "X" else file["obsm"][key])
        rows, variables = read(file["obs"]), read(file["var"])
    values = _checked(values.to_numpy() if hasattr(values, "to_numpy") else values)
    if not isinstance(values, np.ndarray):
        values.check_format(full_check=True)
    if transpose:
        values, rows, variables = values.T, variables, rows
    if values.shape[0] != len(rows) or (key == "X" and values.shape[1] != len(variables)):
        raise TableError(f"The shape of {quoted(key)} does not match obs and var. Save the file again.")
    limits.check_limit(values.shape[1], limits.MAX_COLUMNS, "columns")
    names = list(map(str, variables.index)) if key == "X" else [f"{key}_{i + 1}" for i in range(values.shape[1])]
    columns = [pa.chunked_array([pa.array(series)]) for _, series in rows.items()]
    annotations = Frame(
        [str(rows.index.name or "obs_names"), *map(str, rows.columns)],
        [as_text(pa.chunked_array([pa.array(rows.index)])), *columns],
        np.arange(len(rows)) + 1,
        labels={0},
        notes=[f"Features are from {quoted(key)} (--use-rep names a key of obsm)."],
    )
    return Matrix(values, names, annotations)


def _checked(values: Any) -> Any:
    if values.ndim != 2 or values.dtype.kind not in "biuf" or 0 in values.shape:
        raise TableError(
            f"The array has shape {values.shape} and type {quoted(values.dtype)}. "
            "Save a two-dimensional array of real numbers, with a row for each sample."
        )
    return values
