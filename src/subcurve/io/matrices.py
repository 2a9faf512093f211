"""Read the formats that hold one array of numbers: NumPy, AnnData, zarr and Matrix Market."""

import io
from collections.abc import Sequence
from typing import IO, Any

import numpy as np
import pandas as pd
from scipy import sparse

from subcurve.io import limits
from subcurve.io.extras import require
from subcurve.io.frames import LABEL, Frame
from subcurve.io.messages import TableError, not_found, quoted


def read_npy(source: str | IO[bytes], transpose: bool) -> Frame:
    values = np.load(source, mmap_mode="r" if isinstance(source, str) else None, allow_pickle=False)
    return _as_frame(values[:, None] if values.ndim == 1 else values, None, None, transpose)


def read_h5ad(source: str | IO[bytes], use_rep: str | None, transpose: bool) -> Frame:
    with require("h5py", "anndata").File(source, "r") as file:
        return _read_anndata(file, use_rep or "X", transpose)


def read_zarr(path: str, use_rep: str | None, transpose: bool) -> Frame:
    store = require("zarr", "anndata").open(path, mode="r")
    if not hasattr(store, "shape"):
        return _read_anndata(store, use_rep or "X", transpose)
    limits.check_limit(_size(store), 16 * limits.MAX_CELLS, "bytes")
    return _as_frame(store[...], None, None, transpose)


def read_mtx(data: bytes, cells: Sequence[str] | None, genes: Sequence[str] | None, transpose: bool) -> Frame:
    """`cells` is None unless the file is named as 10x names it, and so has a column for each cell."""
    from scipy.io import mminfo, mmread

    data += b"\n"  # SciPy reads past the end of a last line that has no line break.
    *shape, entries = mminfo(io.BytesIO(data))[:3]
    limits.check_limit(max(shape), limits.MAX_ROWS, "rows")
    if entries > len(data) or b"\0" in data:
        raise ValueError("it is cut short or damaged")
    values = mmread(io.BytesIO(data))
    rows, columns = (pd.DataFrame(index=pd.Index(names, name="id")) if names else None for names in (cells, genes))
    frame = _as_frame(values if cells is None else values.T, rows, columns, transpose)
    frame.notes += ["As in 10x files, each column of the matrix is a cell."] * (cells is not None and not transpose)
    return frame


def _read_anndata(group: Any, key: str, transpose: bool) -> Frame:
    """Reading only these parts spares the layers and graphs, which are often most of the file."""
    if "obs" not in group:
        raise TableError("The input is HDF5 or zarr, but not AnnData. Load it in scanpy and save it as .h5ad.")
    representations = ["X"] * ("X" in group) + list(group.get("obsm", []))
    if key not in representations:
        raise not_found("matrix", [key], representations, "--use-rep")
    if transpose and key != "X":
        raise TableError("--transpose applies to X only, not to --use-rep.")
    parts = [group["X"] if key == "X" else group["obsm"][key], group["obs"], group["var"]]
    limits.check_limit(max(map(_size, parts)), 16 * limits.MAX_CELLS, "bytes")
    values, rows, columns = map(require("anndata.io", "anndata").read_elem, parts)
    if sparse.issparse(values):
        values.check_format(full_check=True)
    values = values.to_numpy() if isinstance(values, pd.DataFrame) else values
    frame = _as_frame(values, rows, columns if key == "X" else None, transpose, key)
    frame.notes.append(f"Features are from {quoted(key)} (--use-rep names a key of obsm).")
    return frame


def _size(part: Any) -> int:
    return part.nbytes if hasattr(part, "shape") else sum(_size(part[name]) for name in part)


def _as_frame(values: Any, rows: Any, columns: Any, transpose: bool, stem: str = "column") -> Frame:
    """`rows` and `columns` are data frames that annotate `values`, or None."""
    if values.ndim != 2 or values.dtype.kind not in "biuf" or 0 in values.shape:
        raise TableError(
            f"The array has shape {values.shape} and type {quoted(values.dtype)}. "
            "Save a two-dimensional array of real numbers, with a row for each sample."
        )
    if any(names is not None and len(names) != n for names, n in zip((rows, columns), values.shape, strict=True)):
        raise TableError("The matrix does not match the names of its rows and columns. Save them again together.")
    if transpose:
        values, rows, columns = values.T, columns, rows
    limits.check_limit(width := values.shape[1], limits.MAX_COLUMNS, "columns")
    names = [f"{stem}_{i + 1}" for i in range(width)] if columns is None else list(map(str, columns.index))
    frame = Frame(names, values.tocsr() if sparse.issparse(values) else values, np.arange(values.shape[0]) + 1)
    if rows is not None:
        frame.names += [str(rows.index.name or "obs_names"), *map(str, rows.columns)]
        frame.typed = dict(enumerate([rows.index.to_series(), *(column for _, column in rows.items())], width))
        frame.labels = {width: LABEL}
    return frame
