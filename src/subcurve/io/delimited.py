"""Decode a text table, and split it into cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any, BinaryIO

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from subcurve.io.cells import NumberFormat, is_number
from subcurve.io.frames import Frame
from subcurve.io.grid import Grid, cut_table
from subcurve.io.layout import HEAD_LINES, spread
from subcurve.io.limits import MAX_CELLS, MAX_COLUMNS, MAX_ROWS, check_limit
from subcurve.io.messages import TableError, quoted

_NAMED = {"tab": "\t", "\\t": "\t", "space": " ", "whitespace": " "}
_NAME_IT = "name the encoding with --encoding, such as cp1252, cp1250 or shift_jis."
_SAMPLE_CHARACTERS, _MAX_LINE_CHARACTERS = 2**20, 2**24


def read_delimited(
    file: BinaryIO, form: NumberFormat, delimiter: str | None, header: int | None, encoding: str | None, transpose: bool
) -> Frame:
    lines, notes = _decode(file.read(), encoding)
    if hint := re.fullmatch(r'"?sep=([,;|\t])"?', lines[0]):
        delimiter = delimiter or hint[1]
    last = _choose_delimiter(lines[-5:], delimiter)
    delimiter, width = _choose_delimiter(lines[max(0, (header or 0) - 1) :][:HEAD_LINES], delimiter)
    check_limit(len(lines) * width, MAX_CELLS, "cells")
    grid, strays = _split(lines, delimiter, width)
    try:
        frame = cut_table(grid, width, form, header, transpose, delimiter == ";")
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


def _decode(data: bytes, given: str | None) -> tuple[list[str], list[str]]:
    """Return the lines, and a note that lets the user check a code page, since a few letters are little to go by."""
    encoding = given or chardet.detect(data, max_bytes=len(data) + 1)["encoding"] or "utf-8"
    try:
        text = data.decode(encoding).removeprefix("\ufeff").rstrip("\r\n\x1a")
    except (LookupError, UnicodeError) as error:
        raise TableError(f"The file is not text in {quoted(encoding)}. If it is a table, {_NAME_IT}") from error
    if not text or text.isspace():
        raise TableError("The input is empty.")
    text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    check_limit(text.count("\n") + 1, MAX_ROWS, "lines")
    check_limit(max(map(len, lines := text.split("\n"))), _MAX_LINE_CHARACTERS, "characters in one line")
    if encoding.lower().startswith(("utf", "ascii")) or not (word := re.search(r"\w{0,20}[^\0-\x7f]+\w*", text)):
        return lines, []
    return lines, [f"Text was read as {quoted(encoding)}, giving {quoted(word[0], 30)}. If that is garbled, {_NAME_IT}"]


def _choose_delimiter(lines: list[str], given: str | None) -> tuple[str, int]:
    """Return the delimiter and the number of columns that turn the most text into numbers."""
    if given is not None:
        given = _NAMED.get(given, given)
        if len(given) != 1 or not given.isascii() or given in '"\r\n\0':
            raise TableError(f"--delimiter takes one character, 'tab' or 'space', not {quoted(given)}.")
    lines = lines[: max(12, int(np.searchsorted(np.cumsum([len(line) for line in lines]), _SAMPLE_CHARACTERS)))]
    digits: Counter[tuple[str, int]] = Counter()
    for delimiter in given or [mark for mark in "\t;,| " if mark == " " or any(mark in line for line in lines)]:
        for _, cells, _ in _records(lines, delimiter):
            check_limit(width := len(cells), MAX_COLUMNS, "columns")
            sample = [cells[i].strip() for i in spread(width, 10)]
            if numbers := [cell for cell in sample if is_number(cell)]:
                # Spaces are common inside labels, and one column is what any wrong delimiter leaves.
                doubtful = (delimiter == " " and len(numbers) < len(sample)) or width == 1
                digits[delimiter, width] += len("".join(numbers)) * width * (1 if doubtful else 5) // len(sample)
    return max(digits, key=digits.__getitem__, default=(given or ",", 1))


def _split(lines: list[str], delimiter: str, width: int) -> tuple[Grid, list[int]]:
    """Return the cells, and the lines that open a quote by mistake."""
    step = 1 + 2**18 // width  # In batches, so that few cells are Python objects at a time.
    firsts: Any = np.arange(len(lines)) + 1
    strays: list[int] = []
    check_limit(sum(line.count(delimiter) for line in lines if len(line) * len(lines) > MAX_CELLS), MAX_CELLS, "cells")
    batches = (pa.array(lines[start : start + step], pa.large_string()) for start in range(0, len(lines), step))
    with_quotes = pa.array([line for line in lines if '"' in line], pa.large_string())
    plain = '^(?:(?:"[^"{0}]*"|[^"{0}]*)(?:{0}|$))*$'.format(f"\\x{ord(delimiter):02x}")
    if is_plain := delimiter != " " and pc.all(pc.match_substring_regex(with_quotes, plain), min_count=0).as_py():
        # No quote hides a delimiter or a line break, so Arrow can split, which is several times faster.
        parts = [pc.split_pattern(batch, delimiter) for batch in batches]
    else:
        parts, firsts, records = [], [], _records(lines, delimiter)
        while batch := list(islice(records, step)):
            parts.append(pa.array([cells for _, cells, _ in batch], pa.list_(pa.large_string())))
            firsts += [line for line, _, _ in batch]
            strays += [line for line, _, is_stray in batch if is_stray]
    starts = np.cumsum(np.concatenate([[0], *(part.value_lengths() for part in parts)]))
    cells = (parts.pop(0).values for _ in range(len(parts)))
    parts = [pc.utf8_trim_whitespace(pc.ascii_trim(c, '"') if is_plain and len(with_quotes) else c) for c in cells]
    return Grid(pa.concat_arrays(parts), starts, np.asarray(firsts)), strays


def _records(lines: list[str], delimiter: str) -> Iterator[tuple[int, list[str], bool]]:
    """Yield each record's first line, its cells, and whether it has a stray quote and so was split regardless."""
    if delimiter == " ":
        lines = [line.replace("\t", " ").strip(" ") for line in lines]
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


def _last_header(lines: list[str], delimiter: str, width: int) -> int | None:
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
