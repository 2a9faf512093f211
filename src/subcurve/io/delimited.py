"""Read delimited text: the layout comes from its first and last lines, and Arrow parses the rest."""

import io
from dataclasses import replace

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from subcurve.io.cells import NumberFormat, as_text, infer_decimal
from subcurve.io.dialect import choose_delimiter, split_lines, standardize
from subcurve.io.frames import Frame
from subcurve.io.layout import Layout, spread, wrong_width
from subcurve.io.limits import MAX_ROWS, check_limit, check_shape
from subcurve.io.messages import TableError, counted, quoted

_HEAD_LINES, _TAIL_LINES, _SAMPLE_BYTES, _MAX_LINE_BYTES = 1000, 100, 1024**2, 16 * 1024**2
# Among all code pages, a few letters in a table of digits are too little to choose by.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


def to_utf8(data: bytes, encoding: str | None) -> tuple[bytes, list[str]]:
    matches = charset_normalizer.from_bytes(
        data, cp_isolation=[encoding] if encoding else _ENCODINGS, threshold=100, preemptive_behaviour=False
    )
    # The library's ranking can prefer garbled Windows text to valid UTF-8.
    match = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
    if match is None:
        raise TableError(
            f"The file is not text in {quoted(encoding) if encoding else 'UTF-8, UTF-16 or Windows-1252'}. "
            "Name its encoding with --encoding, such as cp1251, shift_jis or gb18030."
        )
    notes = [f"Text was read as {match.encoding} (--encoding names another)."]
    if match.encoding == "utf_8":
        return data.removeprefix("\ufeff".encode()), []
    return str(match).removeprefix("\ufeff").encode(errors="replace"), notes


def read_delimited(
    data: bytes, number_format: NumberFormat, delimiter: str | None, header: int | None, transpose: bool
) -> Frame:
    """Read UTF-8 text into a frame of strings."""
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    data = data.rstrip(b"\n\x1a")
    if not data or data.isspace():
        raise TableError("The input is empty.")
    line_count = data.count(b"\n") + 1
    check_limit(line_count, MAX_ROWS, "lines")
    head, tail = _head(data), _tail(data)
    delimiter, width = choose_delimiter([line.decode() for line in head], delimiter)
    check_shape(line_count, width)

    records = split_lines([line.decode() for line in head], delimiter)
    layout = Layout(records, width, number_format)
    names, start, notes = layout.find_start(header, transpose)
    tail = tail[max(0, len(tail) - (line_count - start + 1)) :]
    tail_start = line_count - len(tail) + 1
    footer = layout.find_footer(split_lines([line.decode() for line in tail], delimiter, tail_start))
    end = footer[0].line if footer else line_count + 1
    if footer:
        notes.append(f"Skipped {counted(len(footer), 'line')} of totals or notes, from {footer[0]}.")
    if start >= end:
        raise TableError("The table has a header but no data rows. If it has no header, use --header 0.")

    if number_format.decimal is None:
        rows = [row for row in layout.rows if start <= row.line < end]
        cells = ((row.line, row.cells[i]) for row in rows for i in layout.numeric)
        # 1.234 above 987, in a file with the semicolons of a decimal-comma locale, may well be 1234.
        points_may_group = delimiter == ";" and any(
            {"." in row.cells[i] for row in rows if row.cells[i][-1:].isdigit()} == {True, False} for i in spread(width)
        )
        number_format = replace(number_format, decimal=infer_decimal(cells, points_may_group))
        if number_format.decimal == ",":
            notes.append("Commas were read as decimal marks (--decimal names the mark).")

    skipped_above = sum(len(line) + 1 for line in head[: start - 1])
    skipped_below = sum(len(line) + 1 for line in tail[end - tail_start :])
    data = standardize(data[skipped_above : len(data) - skipped_below] + b"\n", delimiter)
    table, lines = _parse(data, delimiter, width, start, end)
    table, lines = _drop_empty_rows(table, lines, notes)
    return Frame(names, table.columns, lines, "line", number_format, notes=notes)


def _head(data: bytes) -> list[bytes]:
    lines, stream = [], io.BytesIO(data)
    while line := stream.readline(_MAX_LINE_BYTES + 1):
        check_limit(len(line), _MAX_LINE_BYTES, "bytes in one line")
        lines.append(line.removesuffix(b"\n"))
        if len(lines) == _HEAD_LINES or (len(lines) >= 12 and stream.tell() > _SAMPLE_BYTES):
            break
    return lines


def _tail(data: bytes) -> list[bytes]:
    lines = data[-_SAMPLE_BYTES:].rsplit(b"\n", _TAIL_LINES)
    return lines[1:] if len(lines) > _TAIL_LINES or len(data) > _SAMPLE_BYTES else lines


def _parse(body: bytes, delimiter: str, width: int, start: int, end: int) -> tuple[pa.Table, np.ndarray]:
    """Parse the lines from `start` up to `end`, and return the rows with their line numbers."""
    skipped: list[int] = []
    broken: list[pyarrow.csv.InvalidRow] = []

    def on_wrong_width(row: pyarrow.csv.InvalidRow) -> str:
        is_comment = row.text.startswith("#") and "\n" not in row.text
        if is_comment or not row.text.replace(delimiter, "").strip():
            skipped.append(row.number - 1)
            return "skip"
        broken.append(row)
        return "error"

    names = [str(index) for index in range(width)]
    has_quotes = b'"' in body
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            # Arrow numbers the rows only without threads. Wide tables need blocks of many rows.
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=min(max(4096 * width, 2**22), 2**26)
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=has_quotes,
                ignore_empty_lines=False,
                invalid_row_handler=on_wrong_width,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid as error:
        if not broken:
            raise TableError("A cell runs on for megabytes. Look for a quote that is never closed.") from error
        row = broken[0]
        line = start + body.count(b"\n", 0, (b"\n" + body).find(b"\n" + row.text.encode() + b"\n") + 1)
        line = max(line, start + row.number - 1)
        if row.text.count('"') % 2:
            raise _unclosed_quote(line) from error
        raise wrong_width(line, row.actual_columns, width) from error

    lines = start + np.delete(np.arange(len(table) + len(skipped)), skipped)
    if has_quotes and len(table) + len(skipped) < end - start:
        breaks = sum(pc.count_substring(column, "\n").to_numpy() for column in table.columns)
        lines += np.cumsum(breaks) - breaks
        for column in table.columns:
            later_lines = pc.replace_substring_regex(column, "^[^\n]*", "")
            swallowed = pc.count_substring_regex(later_lines, f"\\x{ord(delimiter):02x} *[-+.0-9]").to_numpy()
            if (rows := np.flatnonzero(swallowed >= max(1, width - 2))).size:
                raise _unclosed_quote(lines[rows[0]])
    return table, lines


def _unclosed_quote(line: int) -> TableError:
    return TableError(f"A quote opened on line {line} takes in the rows below it. Close or remove it.")


def _drop_empty_rows(table: pa.Table, lines: np.ndarray, notes: list[str]) -> tuple[pa.Table, np.ndarray]:
    empty = np.ones(len(table), bool)
    for column in table.itercolumns():
        empty &= pc.equal(as_text(column), "").to_numpy()
        if not empty.any():
            break
    if empty.any():
        table, lines = table.filter(pa.array(~empty)), lines[~empty]
    if len(lines) and (gaps := np.flatnonzero(np.diff(lines) > 1)).size:
        notes.append(f"Empty lines and comments are not rows; the first gap follows line {lines[gaps[0]]}.")
    return table, lines
