"""Find the header, the data and the footer in the first and last lines of a text table."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from subcurve.caching import cached_property
from subcurve.io.cells import NumberFormat, is_number
from subcurve.io.messages import TableError, counted, quoted
from subcurve.io.row_ids import is_id_name

HEAD_LINES = 1000
_TOTAL = re.compile(r"((grand |column )?totals?|sum|mean|average|avg|median):?", re.IGNORECASE)
# These are also names (Max, SD), so they count only below one of the above.
_STATISTIC = re.compile(r"(min(imum)?|max(imum)?|s\.?d|std|st(d|\.)? ?dev|sem?|count|n)\.?:?", re.IGNORECASE)


@dataclass(frozen=True)
class Record:
    line: int
    cells: list[str]

    @cached_property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith("#")

    def __str__(self) -> str:
        return f"line {self.line} ({quoted(' '.join(self.filled[:30]), 40)})"


def spread(count: int, limit: int = 40) -> list[int]:
    """The first columns and an even sample of the others: enough to judge a very wide line by."""
    return sorted({*range(min(count, limit)), *range(0, count, max(1, count // limit))})


def wrong_width(line: int, found: int, width: int, remedy: str = "") -> TableError:
    return TableError(
        f"Line {line} has {counted(found, 'cell')} where the table has {width}. Correct the line, or give "
        f"the separator with --delimiter{remedy}."
    )


class Layout:
    """Judges a line by what it holds in the columns that are numbers in most lines."""

    def __init__(self, head: list[Record], width: int, number_format: NumberFormat) -> None:
        self.head, self.width, self.is_missing = head, width, number_format.is_missing
        sampled = spread(width)
        self.rows = [row for row in head if len(row.cells) == width and any(is_number(row.cells[i]) for i in sampled)]
        self.numeric = [i for i in sampled if self._mostly_numbers(r.cells[i] for r in self.rows)]
        if not self.numeric:
            raise TableError(
                "Found no rows of numbers. If the file has some, give the separator with --delimiter "
                "or the encoding with --encoding."
            )

    def _mostly_numbers(self, cells: Iterable[str]) -> bool:
        verdicts = [is_number(cell) for cell in cells if not self.is_missing(cell)]
        return 2 * sum(verdicts) >= max(1, len(verdicts))

    def _split(self, cells: list[str]) -> tuple[list[str], list[str]]:
        """The numbers and the words that a line has in the numeric columns."""
        present = [cells[i] for i in self.numeric if i < len(cells) and not self.is_missing(cells[i])]
        return [cell for cell in present if is_number(cell)], [c for c in present if not is_number(c)]

    def find_start(self, header_line: int | None, transpose: bool) -> tuple[list[str], int, int, list[str]]:
        """Return the column names, the lines on which the table and its data start, and notes."""
        first = self.head[0] if header_line else self._first_row()
        header = first if header_line else self._find_header(first) if header_line is None else None
        if header is None:
            names, start = [""] * self.width, first.line
            notes = ["No header, so columns are named by position (--header LINE gives one)."]
        else:
            names, start = self._names(header) or [], header.line + 1
            if not names:
                raise wrong_width(header.line, len(header.cells), self.width)
            notes = [f"Column names are from line {header.line} (--header 0 if there are none)."]
            for record in (record for record in self.head if record.line > header.line):
                # With samples in columns, a named row of text annotates them.
                is_annotation = transpose and len(record.cells) == self.width and record.cells[0]
                if is_annotation or not self._is_units(record):
                    start = record.line
                    break
                start = record.line + 1
                notes.append(f"Skipped {record} below the header: it has no numbers.")
        return names, (header or first).line, start, notes

    def _first_row(self) -> Record:
        """The first line that is mostly numbers, or the gappy rows that lead up to it."""
        counts = [len(self._split(row.cells)[0]) for row in self.rows]
        most = max(counts)
        first = next(row for row, count in zip(self.rows, counts, strict=True) if 2 * count > most)
        for record in reversed([record for record in self.head if record.line < first.line]):
            numbers, words = self._split(record.cells)
            if record.is_comment or len(record.cells) != self.width or len(words) > len(numbers):
                break
            if not numbers and not any(record.cells[i] for i in self.numeric):
                break
            first = record
        return first

    def _find_header(self, first: Record) -> Record | None:
        above = [record for record in self.head if record.line < first.line]
        header, best, below = None, (False, False, 0), first.line
        for record in reversed(above):
            names = self._names(record) or []
            words = self._split(names)[1]
            if 2 * len(words) < len(self.numeric) or sum(map(bool, names)) < min(2, len(self.numeric)):
                continue
            if header and (record.line < below - 1 and best[2] == len(self.numeric)):
                break
            # Units repeat and group names leave gaps. Of equals the upper is the header, the lower its units.
            rank = (not record.is_comment, len(record.cells) >= self.width, len(set(words)))
            if rank >= best and not (header and record.is_comment):
                header, best = record, rank
            below = record.line
        if header and not header.is_comment:
            return header
        if self._has_numeric_names(first):
            return first
        if header and header is above[-1]:
            return header
        if above and not above[-1].is_comment and above[-1].line == first.line - 1:
            cells = above[-1].cells
            if len(cells) != self.width and (len(cells) > 1 or self.width == 2 or is_number(cells[0])):
                raise wrong_width(first.line - 1, len(cells), self.width, ". If it is a title, use --header 0")
        return None

    def _names(self, record: Record) -> list[str] | None:
        """A line's cells as one name for each column, or None if they do not fit."""
        names = list(record.cells)
        if record.is_comment and (names[0] != "#" or len(names) > self.width):
            names[0] = names[0].lstrip("# ")  # as numpy.savetxt writes a header
            names = names[1:] if not names[0] and len(names) > self.width else names
        if len(names) >= self.width:
            return None if any(names[self.width :]) else names[: self.width]
        if not any(any(row.cells[len(names) :]) for row in self.rows):
            return names + [""] * (self.width - len(names))
        if len(names) == self.width - 1 > 1 and not record.is_comment:
            # R writes no header cell above its row names.
            labels = [row.cells[0] for row in self.rows]
            if len(set(labels)) == len(labels) and all(c.isdigit() or not is_number(c) for c in labels):
                return ["", *names]
        return None

    def _is_units(self, record: Record) -> bool:
        if len(record.cells) != self.width:
            return record.is_comment or not any(map(is_number, record.cells))
        numbers, words = self._split(record.cells)
        censored = any(re.match(r"[<>≤≥~] ?\d|\d+[.,]\d|#\w+.*[!?]$|n\.?d\.?$", word, re.I) for word in words)
        return bool(words) and not numbers and not censored

    def _has_numeric_names(self, first: Record) -> bool:
        """Whether a first line of numbers is a header: wavelengths, years, or pandas' 0, 1, 2."""
        rest = [row for row in self.rows if row.line > first.line][:50]
        columns = [i for i in self.numeric if is_number(first.cells[i])]
        if not rest or not columns:
            return False
        corner = first.cells[0]
        heads_labels = 0 not in self.numeric and all(row.cells[0] not in ("", corner) for row in rest)
        if heads_labels and (not corner or is_id_name(corner)):
            return True
        cells = [row.cells[i].replace(",", ".").rstrip("%") for row in [first, *rest] for i in columns]
        names, *data = pd.to_numeric(cells, errors="coerce").astype(float).reshape(-1, len(columns))
        with np.errstate(all="ignore"):
            slopes = np.diff([names, *data]) / np.diff(columns)
            if len(columns) < 2 or not (np.all(slopes[0] > 0) or np.all(slopes[0] < 0)):
                return False
            even: Any = np.isclose(slopes, slopes[:, :1]).all(axis=1)
            low, high = np.fmin.reduce(data), np.fmax.reduce(data)
            far = np.all(np.maximum(names - high, low - names) > 3 * (high - low)) and len(rest) >= 5
        whole_over_fractions = all(first.cells[i].isdigit() for i in columns) and all(
            any(re.search(r"[.,]", row.cells[i]) for row in rest) for i in columns
        )
        counts_up = names[0] == 0 and np.all(slopes[0] == 1)
        evidence = far or whole_over_fractions or (len(columns) >= 5 and even[0] and not even[1:].any())
        if (counts_up and not corner) or (evidence and len(columns) >= 3 and (even[0] or far)):
            return True
        if counts_up or (whole_over_fractions and (far or len(columns) >= 4)):
            raise TableError(
                f"Cannot tell whether {first} is a header or data. Use --header {first.line} if it is a "
                "header, or --header 0 if there is none."
            )
        return False

    def find_footer(self, tail: list[Record]) -> list[Record]:
        """Return the notes and totals that end the table."""
        footer_line = None
        maybe_data_below = False
        lines = {record.line for record in tail}
        for record in reversed(tail):
            numbers, words = self._split(record.cells)
            label = next((c for c in record.filled if not is_number(c) and not self.is_missing(c)), "")
            # "Average" may as well be one of a column's grades.
            is_grade = any(label in row.cells for row in self.rows if row.line < record.line - 1)
            if _TOTAL.fullmatch(label) and not is_grade:
                footer_line = record.line
            elif _STATISTIC.fullmatch(label) and not is_grade:
                maybe_data_below = True
            elif len(record.cells) != self.width:
                if not record.is_comment and (len(numbers) >= max(1, len(words)) or not label):
                    break
                footer_line = footer_line if maybe_data_below else record.line
            elif len(record.filled) == 1 and label and not numbers:
                if words or record.line - 1 not in lines or ": " in label or record.is_comment:
                    footer_line = footer_line if maybe_data_below else record.line
            else:
                break
        return [record for record in tail if footer_line and record.line >= footer_line]
