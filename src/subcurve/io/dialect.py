"""Work out what separates the cells of a text table, and split sample lines by it."""

import csv
import re
from collections import Counter

import numpy as np

from subcurve.io.cells import is_number
from subcurve.io.layout import Record, spread
from subcurve.io.limits import MAX_COLUMNS, check_limit
from subcurve.io.messages import TableError, quoted

WHITESPACE = " "
_DELIMITERS = ["\t", ";", ",", "|", WHITESPACE]
_NAMED = {"tab": "\t", "\\t": "\t", "space": WHITESPACE, "whitespace": WHITESPACE}


def split_lines(lines: list[str], delimiter: str, first_line: int = 1) -> list[Record]:
    if delimiter == WHITESPACE:
        lines = [line.replace("\t", " ").strip(" ") for line in lines]
    records = []
    index = 0
    while index < len(lines):
        # A quoted cell may span lines, but a stray quote in a title must not swallow the table.
        reader = csv.reader(
            (line + "\n" for line in lines[index : index + 50]),
            delimiter=delimiter,
            skipinitialspace=True,
            strict=lines[index].count('"') % 2 == 1,
        )
        try:
            cells, used = next(reader), reader.line_num
        except csv.Error:
            cells, used = lines[index].split(delimiter), 1
        records.append(Record(first_line + index, [cell.strip() for cell in cells]))
        index += used
    return records


def choose_delimiter(head: list[str], given: str | None) -> tuple[str, int]:
    """Return the delimiter and the number of columns that turn the most text into numbers."""
    if given is not None:
        given = _NAMED.get(given, given)
        if len(given) != 1 or not given.isascii() or given in '"\r\n\0':
            raise TableError(f"--delimiter takes one character, 'tab' or 'space', not {quoted(given)}.")
    elif hint := re.fullmatch(r'"?sep=([,;|\t])"?', head[0]):
        given = hint[1]
    scores: dict[tuple[str, int], float] = {}
    for delimiter in [given] if given else _DELIMITERS:
        if not given and delimiter != WHITESPACE and not any(delimiter in line for line in head):
            continue
        digits: Counter[int] = Counter()
        for record in split_lines(head, delimiter):
            width = len(record.cells)
            check_limit(width, MAX_COLUMNS, "columns")
            sample = [record.cells[i] for i in spread(width, 10)]
            numbers = [cell for cell in sample if is_number(cell)]
            if numbers:
                # Spaces are common inside labels, and one column is what any wrong delimiter leaves.
                doubtful = (delimiter == WHITESPACE and len(numbers) < len(sample)) or width == 1
                digits[width] += len("".join(numbers)) * width * (1 if doubtful else 5) // len(sample)
        scores.update({(delimiter, width): score for width, score in digits.items()})
    return max(scores, key=scores.__getitem__, default=(given or ",", 1))


def standardize(body: bytes, delimiter: str) -> bytes:
    """Remove the padding that a CSV parser would take for cells, or that would hide a quote from it."""
    if delimiter != WHITESPACE:
        if b'"' in body and f"{delimiter} ".encode() in body and b' "' in body:
            return re.sub(rb'("[^"]*")|(?<=%s) ++(?=")' % re.escape(delimiter.encode()), rb"\1", body)
        return body
    characters = np.frombuffer(body.replace(b"\t", b" ") + b"\n", np.uint8)
    gap = characters == ord(" ")
    if b'"' in body:
        gap &= ~np.logical_xor.accumulate(characters == ord('"'))
    gap[:-1] &= gap[1:] | (characters[1:] == ord("\n"))
    return characters[~gap][:-1].tobytes().replace(b"\n ", b"\n").lstrip(b" ")
