"""Open a path or standard input, and pick a reader by the first bytes, since file names mislead."""

import bz2
import gzip
import inspect
import io
import lzma
import os
import re
import sys
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from subcurve.io import columnar, limits, matrices
from subcurve.io.cells import NumberFormat
from subcurve.io.delimited import read_delimited
from subcurve.io.frames import Frame
from subcurve.io.messages import TableError, listed, quoted
from subcurve.io.workbook import read_workbook

_SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh[1-9]1AY",
    "xz": rb"\xfd7zXZ",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "zip": rb"PK\x03\x04",
    "workbook": rb"\xd0\xcf\x11\xe0",
    "Parquet": rb"PAR1\x15",
    "Feather": rb"ARROW1\0",
    "npy": rb"\x93NUMPY",
    "h5ad": rb"\x89HDF",
    "Matrix Market": rb"%%?MatrixMarket",
    "tar": rb"(?s).{257}ustar[\0 ]",
    "PDF": rb"%PDF",
    "R data": rb"RD[AX]\d\n|X\n\0\0",
    "XML or HTML": rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|!--|[a-z][\w:-]*(\s+[\w:-]+=|>\s*<))",
    "JSON": rb'(\xef\xbb\xbf)?\s*(\{\s*"|\[\s*[\[{])',
}
_READERS: dict[str, Callable[..., Frame]] = {
    "text": read_delimited,
    "Matrix Market": lambda file, path, transpose: matrices.read_mtx(file.read(), *_ten_x_names(path), transpose),
    "workbook": read_workbook,
    "Parquet": columnar.read_parquet,
    "Feather": columnar.read_feather,
    "npy": matrices.read_npy,
    "h5ad": matrices.read_h5ad,
    "zarr": matrices.read_zarr,
}
_UNPACKERS: dict[str, Callable[..., Any]] = {"gzip": gzip.open, "bzip2": bz2.open, "xz": lzma.open}
_UNPACKERS |= {"zstd": lambda file: pa.CompressedInputStream(file, "zstd"), "zip": lambda file: _only_member(file)}
_TEN_X = re.compile(r"(.*)matrix\.mtx(\.\w+)?")


def load(path: str, form: NumberFormat, transpose: bool, n_threads: int, **options: Any) -> Frame:
    """Read a file or folder. A matrix is already transposed, and a frame that has `places` is not."""
    if os.path.isdir(path) and (found := [entry for entry in Path(path).iterdir() if _TEN_X.fullmatch(entry.name)]):
        if len(found) > 1:
            raise TableError(f"The folder holds {listed(sorted(entry.name for entry in found))}. Name one of them.")
        path = str(found[0])
    with _open(path) as (file, kind, source):
        if kind not in _READERS:
            remedy = "Unpack it" if kind in (*_UNPACKERS, "tar") else "Save the table as CSV or xlsx"
            raise TableError(f"The input is {kind}, which cannot be read. {remedy}.")
        takes = inspect.signature(_READERS[kind]).parameters  # Each reader names the options that apply to it.
        if unused := [option for option, value in options.items() if value is not None and option not in takes]:
            raise TableError(f"--{unused[0].replace('_', '-')} does not apply to {kind} input.")
        options |= {
            "file": file,
            "source": source,
            "path": path,
            "form": form,
            "transpose": transpose,
            "n_threads": n_threads,
        }
        with nullcontext() if kind == "text" else _reporting_damage(f"{kind} {'file' if file else 'folder'}"):
            return _READERS[kind](**{name: options[name] for name in takes})


@contextmanager
def _open(path: str) -> Iterator[tuple[Any, str, Any]]:
    """Yield a seekable, unpacked file, its format, and the path if that holds those very bytes or else the file."""
    if os.path.isdir(path):
        is_zarr = any(Path(path, name).exists() for name in ("zarr.json", ".zgroup", ".zarray"))
        yield None, "zarr" if is_zarr else "Parquet", path
        return
    if path == "-" and sys.stdin is None:
        raise TableError("Standard input is closed. Name a file.")
    with ExitStack() as files:
        try:
            opened = sys.stdin.buffer if path == "-" else files.enter_context(open(path, "rb"))
            file = opened if path != "-" and os.path.isfile(path) else io.BytesIO(_read_all(opened))
            size = file.seek(0, os.SEEK_END)
        except OSError as error:
            raise TableError(f"Cannot read {quoted(path, 300)}: {error.strerror or error}.") from error
        if (kind := _format_of(file)) in _UNPACKERS:
            with _reporting_damage(f"{kind} file"):
                file = io.BytesIO(_read_all(_UNPACKERS[kind](file), limits.unpacked_limit(size)))
            kind = _format_of(file)
        limits.check_limit(size if kind in ("text", "Matrix Market") else 0, limits.MAX_BYTES, "bytes")
        yield file, kind, path if file is opened else file


def _format_of(file: IO[bytes]) -> str:
    file.seek(0)
    start = file.read(512)
    kind = next((kind for kind, signature in _SIGNATURES.items() if re.match(signature, start)), "text")
    with _reporting_damage("zip or workbook file"):
        is_workbook = kind == "zip" and {"[Content_Types].xml", "mimetype"} & set(zipfile.ZipFile(file).namelist())
    file.seek(0)
    return "workbook" if is_workbook else kind


def _only_member(file: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/|\.DS_Store$", name)]
    if len(names) != 1:
        raise TableError(f"The zip archive holds {listed(names) or 'no file'}. Unpack it, and name one table.")
    return archive.open(names[0])


def _ten_x_names(path: str) -> tuple[list[str] | None, list[str] | None]:
    """The barcodes and the gene symbols from the files beside a 10x matrix, as far as they are there."""
    if not (match := _TEN_X.fullmatch(Path(path).name)):
        return None, None

    def column(kinds: str, index: int) -> list[str]:
        for entry in sorted(Path(path).parent.iterdir()):
            if re.fullmatch(rf"{re.escape(match[1])}({kinds})\.tsv(\.\w+)?", entry.name):
                with _open(str(entry)) as (file, _, _):
                    return [line.split("\t")[: index + 1][-1] for line in file.read().decode().splitlines()]
        return []

    return column("barcodes", 0), column("features|genes", 1)


def _read_all(file: IO[bytes], limit: int = limits.MAX_BYTES) -> bytes:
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
    except (TableError, ImportError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        if re.search("bad_alloc|out of memory|cannot allocate memory", str(error), re.IGNORECASE):
            raise MemoryError from error  # Arrow and memory maps report some failures as OSError.
        remedy = "Name one file in it" if kind == "Parquet folder" else "Save or copy it again"
        raise TableError(f"The input is not a readable {kind}: {quoted(error, 200)}. {remedy}.") from error
