"""Open a path or standard input, and pick a reader by the first bytes, since file names mislead."""

import gzip
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import IO

from subcurve.io import binary, limits
from subcurve.io.cells import NumberFormat
from subcurve.io.delimited import read_delimited, to_utf8
from subcurve.io.frames import Frame, Matrix
from subcurve.io.messages import TableError, quoted
from subcurve.io.workbook import sheet_as_csv

_SIGNATURES = {
    b"\x1f\x8b": "gzip",
    b"PAR1\x15": "Parquet",
    b"PK\x03\x04": "xlsx",
    b"\x93NUMPY": "npy",
    b"\x89HDF": "h5ad",
    b"\xd0\xcf\x11\xe0": "an old or encrypted Excel workbook",
    b"\xfd7zXZ": "xz",
    b"BZh91AY": "bzip2",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"%PDF": "PDF",
}
_OPTIONS = {
    "text": {"delimiter", "header", "encoding"},
    "xlsx": {"sheet", "header"},
    "Parquet": set(),
    "npy": set(),
    "h5ad": {"use_rep"},
}


@dataclass(frozen=True)
class FormatOptions:
    delimiter: str | None
    header: int | None
    encoding: str | None
    sheet: str | None
    use_rep: str | None


def load(path: str, options: FormatOptions, number_format: NumberFormat, transpose: bool) -> Frame | Matrix:
    """Read a file. A Matrix is already transposed, and a Frame is not."""
    try:
        with _open(path) as (file, kind, on_disk):
            if kind not in _OPTIONS:
                raise TableError(f"The input is {kind}, which cannot be read. Save it as CSV or xlsx.")
            for option, value in vars(options).items():
                if value is not None and option not in _OPTIONS[kind]:
                    raise TableError(f"--{option.replace('_', '-')} does not apply to {kind} input.")
            if kind == "text":
                text, notes = to_utf8(_read_all(file, limits.MAX_BYTES), options.encoding)
            else:
                with _reporting_damage(kind):
                    if kind == "npy":
                        return binary.read_npy(path if on_disk else file, transpose)
                    if kind == "h5ad":
                        return binary.read_h5ad(path if on_disk else file, options.use_rep, transpose)
                    if kind == "Parquet":
                        return replace(binary.read_parquet(file), number_format=number_format)
                    text, notes = sheet_as_csv(file, options.sheet)
    except OSError as error:
        raise TableError(f"Cannot read {quoted(path, 300)}: {error.strerror or error}.") from error
    frame = read_delimited(text, number_format, "," if kind == "xlsx" else options.delimiter, options.header, transpose)
    return replace(frame, notes=notes + frame.notes)


@contextmanager
def _open(path: str) -> Iterator[tuple[io.BufferedReader | io.BytesIO, str, bool]]:
    """Yield a seekable, unpacked file, its format, and whether `path` holds those very bytes."""
    if path == "-":
        if sys.stdin is None:
            raise TableError("Standard input is closed. Name a file.")
        yield _unpack(io.BytesIO(_read_all(sys.stdin.buffer, limits.MAX_BYTES)), on_disk=False)
        return
    with open(path, "rb") as file:
        on_disk = os.path.isfile(path)
        yield _unpack(file if on_disk else io.BytesIO(_read_all(file, limits.MAX_BYTES)), on_disk)


def _unpack(file: io.BufferedReader | io.BytesIO, on_disk: bool) -> tuple[io.BufferedReader | io.BytesIO, str, bool]:
    size = file.seek(0, os.SEEK_END)
    if _format_of(file) == "gzip":
        with _reporting_damage("gzip"), gzip.open(file) as packed:
            file, on_disk = io.BytesIO(_read_all(packed, limits.unpacked_limit(size))), False
    kind = _format_of(file)
    if kind == "text":
        limits.check_limit(size, limits.MAX_BYTES, "bytes")
    return file, kind, on_disk


def _format_of(file: IO[bytes]) -> str:
    file.seek(0)
    start = file.read(8)
    file.seek(0)
    return next((kind for signature, kind in _SIGNATURES.items() if start.startswith(signature)), "text")


def _read_all(file: IO[bytes] | gzip.GzipFile, limit: int) -> bytes:
    buffer = io.BytesIO()
    while block := file.read(2**22):
        buffer.write(block)
        limits.check_limit(buffer.tell(), limit, "bytes when unpacked")
    return buffer.getvalue()


@contextmanager
def _reporting_damage(kind: str) -> Iterator[None]:
    """The libraries raise errors of every type on a damaged file, and Rust panics are not Exceptions."""
    try:
        yield
    except (TableError, ImportError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        raise TableError(
            f"The input is not a readable {kind} file: {quoted(error, 200)}. Save or copy it again."
        ) from error
