"""Decode a text table, and split it into cells."""

import csv
import mmap
import operator
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from itertools import islice
from typing import Any, BinaryIO

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from subcurve.blocks.threads import in_threads
from subcurve.io.cells import NumberFormat, is_number
from subcurve.io.frames import Frame
from subcurve.io.grid import Grid, cut_table
from subcurve.io.layout import HEAD_LINES, spread
from subcurve.io.limits import MAX_CELLS, MAX_COLUMNS, MAX_ROWS, check_limit
from subcurve.io.messages import TableError, printable, quoted

_NAMED = {"tab": "\t", "\\t": "\t", "space": " ", "whitespace": " "}
_NAME_IT = "name the encoding with --encoding, such as cp1252, cp1250 or shift_jis."
_BLOCK, _SCAN, _MAX_LINE_BYTES = 2**20, 2**18, 2**24
_WIDE_OFFSETS = 2**31  # Text this long needs eight bytes for each offset.
_WORDS = re.compile(rb"[^\x01-\x1f,-9;]{2,}|[\x80-\xff]")
_PADDING = "".join(filter(str.isspace, map(chr, range(0x3001))))

Bytes = bytes | mmap.mmap


def read_delimited(
    file: BinaryIO,
    form: NumberFormat,
    delimiter: str | None,
    header: int | None,
    encoding: str | None,
    transpose: bool,
    n_threads: int,
) -> Frame:
    data, notes = _to_utf8(_contents(file), encoding)
    data = bytes(data).replace(b"\r\n", b"\n").replace(b"\r", b"\n") if data.find(b"\r") >= 0 else data
    size = len(data) - len(tail := data[-_BLOCK:]) + len(tail.rstrip(b"\n\x1a"))
    if not size or not re.search(rb"\S", data):
        raise TableError("The input is empty.")
    lines = _cut_after("\n", data, size, MAX_ROWS, "lines")
    check_limit(int(np.diff(_bounds(lines)).max()), _MAX_LINE_BYTES, "bytes in one line")
    if hint := re.match(rb'"?sep=([,;|\t])"?\n', data):
        delimiter = delimiter or hint[1].decode()
    last = _choose_delimiter(lines[-5:], delimiter)
    delimiter, width = _choose_delimiter(lines[max(0, (header or 0) - 1) :][:HEAD_LINES], delimiter)
    blocks = range(0, size * (size > MAX_CELLS), _BLOCK)
    n_marks = sum(data[start : start + _BLOCK].count(delimiter.encode()) for start in blocks)
    check_limit(max(len(lines) * width, n_marks), MAX_CELLS, "cells")
    grid, strays = _split(data, lines, delimiter, width, n_threads)
    try:
        frame = cut_table(grid, width, form, header, transpose, delimiter == ";", n_threads)
        if header is None and last[0] not in (delimiter, " ") and _last_header(lines, *last):  # not just a footer
            raise TableError("The file has tables with different separators. If the first is yours, use --delimiter.")
    except TableError as error:
        if header is None and (line := _last_header(lines, *last)):
            raise TableError(f"{error} If what is above line {line} is a preamble, use --header {line}.") from error
        if not strays:
            raise
    else:  # In a title or a footer, a stray quote does no harm.
        if not (strays := [line for line in strays if frame.lines[0] <= line <= frame.lines[-1]]):
            return replace(frame, notes=notes + frame.notes)
    raise TableError(f"A quote opened on line {strays[0]} takes in the rows below it. Close or remove it.")


def _contents(file: BinaryIO) -> Bytes:
    """Mapped if it is on disk, which saves a copy as large as the file."""
    with suppress(OSError, ValueError):
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return file.read()


def _to_utf8(data: Bytes, given: str | None) -> tuple[Bytes, list[str]]:
    # Digits and separators would drown the few letters that tell code pages apart, so the detector sees only words.
    codes = np.frombuffer(data, np.uint8)
    first = 0 if (is_ascii := codes.max(initial=0) < 128) else int(np.argmin(codes < 128))
    words = dict.fromkeys(_WORDS.findall(data, max(0, first - 1000), first + 2**17))
    if (encoding := given or chardet.detect(b" ".join(words))["encoding"]) in ("ascii", "utf-8") and is_ascii:
        return data, []
    try:
        data = (text := str(data, encoding or "").removeprefix("\ufeff")).encode()
    except (LookupError, UnicodeError) as error:
        raise TableError(f"The file is not {printable(encoding or 'plain')} text. To read it, {_NAME_IT}") from error
    if given or re.match("utf-(8|16|32)", str(encoding).lower()):
        return data, []
    word = re.search(r"\w{0,20}[^\0-\x7f]+\w*|$", text[max(0, first - 20) :][:100])
    guess = f"The encoding was guessed as {quoted(encoding)}, giving {quoted(word and word[0], 30)}."
    warnings.warn(f"{guess} If that is garbled, {_NAME_IT}", UnicodeWarning, stacklevel=5)
    return data, [f"Text was read as {quoted(encoding)}."]


def _cut_after(marks: str, data: Bytes, size: int, limit: int, unit: str) -> pa.Array:
    """The text in at most `limit` pieces that each end with one of `marks`, without a copy."""
    kind, offset = (pa.string(), np.int32) if size < _WIDE_OFFSETS else (pa.large_string(), np.int64)
    codes, bounds, count = np.frombuffer(data, np.uint8, size), bytearray(offset(0).tobytes()), 1
    for start in range(0, size, _SCAN):
        found = reduce(np.logical_or, (codes[start : start + _SCAN] == ord(mark) for mark in marks))
        ends = np.add(found.nonzero()[0], start + 1, dtype=offset)
        check_limit(count := count + len(ends), limit, unit)
        bounds += ends.data  # This grows in place, where joining arrays would need the memory twice.
    bounds += offset(size).tobytes()
    return pa.Array.from_buffers(kind, count, [None, pa.py_buffer(bounds), pa.py_buffer(data)])


def _bounds(pieces: pa.Array) -> np.ndarray:
    """The byte at which each piece from `_cut_after` starts, and that at which the last one ends."""
    return np.frombuffer(pieces.buffers()[1], np.int32 if pieces.type == pa.string() else np.int64)


def _choose_delimiter(lines: pa.Array, given: str | None) -> tuple[str, int]:
    """Return the delimiter and the number of columns that turn the most text into numbers."""
    if given is not None:
        given = _NAMED.get(given, given)
        if len(given) != 1 or not given.isascii() or given in '"\r\n\0':
            raise TableError(f"--delimiter takes one character, 'tab' or 'space', not {quoted(given)}.")
    lines = lines[: max(12, int(np.searchsorted(np.cumsum(pc.binary_length(lines)), _BLOCK)))]
    digits: Counter[tuple[str, int]] = Counter()
    for delimiter in given or [
        mark for mark in "\t;,| " if mark == " " or pc.any(pc.match_substring(lines, mark)).as_py()
    ]:
        for _, cells, _ in _records(lines, delimiter):
            check_limit(width := len(cells), MAX_COLUMNS, "columns")
            sample = [cells[i].strip() for i in spread(width, 10)]
            if numbers := [cell for cell in sample if is_number(cell)]:
                # Spaces are common inside labels, and one column is what any wrong delimiter leaves.
                doubtful = (delimiter == " " and len(numbers) < len(sample)) or width == 1
                digits[delimiter, width] += len("".join(numbers)) * width * (1 if doubtful else 5) // len(sample)
    return max(digits, key=digits.__getitem__, default=(given or ",", 1))


def _split(data: Bytes, lines: pa.Array, delimiter: str, width: int, n_threads: int) -> tuple[Grid, list[int]]:
    """Return the cells, and the lines that open a quote by mistake."""
    bounds = _bounds(lines)
    suspects = lines[: np.searchsorted(bounds, data.rfind(b'"'), "right")]
    plain = '^(?:(?:"[^"{0}]*"|[^"{0}]*)(?:{0}|\n?$))*$'.format(f"\\x{ord(delimiter):02x}")
    if delimiter != " " and pc.all(pc.match_substring_regex(suspects, plain), min_count=0).as_py():
        # No quote hides a delimiter or a line break, so no cell need become a Python object.
        padding = f'{delimiter}"{_PADDING}'
        cut = partial(_cut_after, f"{delimiter}\n", data, int(bounds[-1]), MAX_CELLS, "cells")
        sift = partial(pc.match_substring_regex, lines, "[^" + "".join(f"\\x{{{ord(c):x}}}" for c in padding) + "]")
        cells, filled = in_threads(operator.call, (cut, sift), n_threads)
        starts = np.append(np.searchsorted(_bounds(cells), bounds[:-1]), len(cells))
        return Grid(partial(_trimmed, cells, padding), starts, np.arange(1, len(lines) + 1), filled), []
    parts, facts, records = [], [], _records(lines, delimiter)
    while batch := list(islice(records, 1 + 2**18 // width)):
        parts.append(pa.array([cell for _, row, _ in batch for cell in row], pa.large_string()))
        facts.append(np.array([(line, len(row), any(map(str.strip, row)), stray) for line, row, stray in batch]))
    firsts, widths, filled, is_stray = np.concatenate(facts).T
    text = partial(_trimmed, pa.concat_arrays(parts), _PADDING)
    return Grid(text, np.append(0, widths).cumsum(), firsts, filled), firsts[is_stray > 0].tolist()


def _trimmed(cells: pa.Array, padding: str, places: Any) -> pa.Array:
    return pc.utf8_trim(cells.take(places), padding)  # Trimming all cells at once would copy the file.


def _records(text: pa.Array, delimiter: str) -> Iterator[tuple[int, list[str], bool]]:
    """Yield each record's first line, its cells, and whether it has a stray quote and so was split regardless."""
    lines = pc.ascii_rtrim(text, "\n").to_pylist()
    lines = [line.replace("\t", " ").strip(" ") for line in lines] if delimiter == " " else lines
    start = 0
    while (first := start) < len(lines):
        rest = (lines[index] + "\n" for index in range(first, len(lines)))
        reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True)
        with suppress(csv.Error):  # A cell ran on past the module's limit.
            for cells in reader:
                end = first + reader.line_num
                if end > start + 1 and _swallows_rows(lines[start:end], cells, delimiter):
                    break
                yield start + 1, cells or [""], False
                start = end
        if start < len(lines):
            yield start + 1, lines[start].split(delimiter), '"' in lines[start]
            start += 1


def _swallows_rows(lines: list[str], cells: list[str], delimiter: str) -> bool:
    """Whether a cell spans these lines by mistake: its quote is not closed properly, or they are rows themselves."""
    try:
        next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    first, *later = (line.split(delimiter) for line in lines)
    rows = [row for row in later if len(row) >= len(cells) <= len(first)]
    return any(2 * _count_numbers(row) > _count_numbers(cells) for row in rows)


def _last_header(lines: pa.Array, delimiter: str, width: int) -> int | None:
    """The line of words that heads the last run of equally wide lines, unless that is the first line."""
    run: list[tuple[int, list[str]]] = []
    last = 0
    for line, cells, _ in _records(lines, delimiter):
        if len(cells) == width > 1:
            run, last = [*run, (line, cells)][:3] if line == last + 1 else [(line, cells)], line
    is_headed = len(run) == 3 and 2 * _count_numbers(run[0][1]) < _count_numbers(run[2][1])
    return run[0][0] if is_headed and run[0][0] > 1 else None


def _count_numbers(cells: list[str]) -> int:
    return sum(is_number(cell.strip(' "')) for cell in cells)
