"""Tell numbers, missing values and text apart."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from subcurve.io.messages import TableError, quoted

MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none"})
MINUS = "\u2212"
_GROUP_MARKS = "'\u2019 \u00a0\u202f"


def _number_pattern(decimal: str, group_marks: str) -> str:
    grouped = f"[1-9][0-9]{{0,2}}(?:[{group_marks}][0-9]{{3}})+"
    digits = f"(?:{grouped}|[0-9]+)(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+"
    return f"[-+{MINUS}]?(?:(?:{digits})(?:[eE][-+]?[0-9]+)?|[iI]nf(?:inity)?|INF)"


_WITH_POINT = re.compile(_number_pattern(".", "," + _GROUP_MARKS))
_WITH_COMMA = re.compile(_number_pattern(",", "." + _GROUP_MARKS))
# A measurement with something around it: <0.1, $5, (1.2), 5%, 12 mg, 1.5mm. Not 24h or 3B, which are labels.
_DECORATED = (
    f"^(?:[<>≤≥~$€£¥(] ?)?[-+{MINUS}]?[$€£¥]?[0-9]+(?:[,.][0-9]{{3}})*"
    r"(?:[.,][0-9]+(?:[eE][-+]?[0-9]+)?[^0-9]{0,8}|[-%)€°]| [^0-9]{1,8})?$"
)


def is_number(cell: str) -> bool:
    """Whether a cell is a number under either decimal mark."""
    return bool(_WITH_POINT.fullmatch(cell) or _WITH_COMMA.fullmatch(cell))


def infer_decimal(cells: Iterable[tuple[int, str]], points_may_group: bool) -> str | None:
    """Choose the decimal mark from (line, cell) pairs. None means that no cell tells."""
    votes = {".": 0, ",": 0}
    doubtful = None
    for line, cell in cells:
        with_point, with_comma = bool(_WITH_POINT.fullmatch(cell)), bool(_WITH_COMMA.fullmatch(cell))
        if with_point != with_comma:
            votes["." if with_point else ","] += 1
        elif with_point and ("," in cell or (points_may_group and "." in cell)):
            doubtful = doubtful or (line, cell)
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)
    if doubtful:
        raise TableError(
            f"On line {doubtful[0]}, {quoted(doubtful[1])} may have a decimal mark or a thousands mark. "
            "Give the decimal mark with --decimal . or --decimal ,"
        )
    return None


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a column as strings without padding, "" where it is null."""
    if not pa.types.is_string(column.type):
        try:
            column = column.cast(pa.string())
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
            column = pa.chunked_array([[None if v is None else str(v) for v in column.to_pylist()]], "string")
    return pc.utf8_trim_whitespace(column.fill_null("") if column.null_count else column)


@dataclass(frozen=True)
class Numbers:
    """A column read as numbers."""

    values: np.ndarray  # NaN where a cell is missing or odd
    odd_rows: np.ndarray  # cells that are neither numbers nor missing
    is_text: bool = False  # too few cells resemble numbers for the odd ones to be mistakes


@dataclass(frozen=True)
class NumberFormat:
    decimal: str | None = None  # None reads points, but takes no comma for a thousands mark
    missing: tuple[str, ...] = ()  # in addition to MISSING

    def is_missing(self, cell: str) -> bool:
        return cell.lower() in MISSING or cell in self.missing

    def parse(self, column: pa.ChunkedArray) -> Numbers:
        kind = column.type
        if pa.types.is_integer(kind) or pa.types.is_floating(kind):
            numbers = Numbers(column.cast(pa.float64(), safe=False).to_numpy(), np.empty(0, int))
        else:
            numbers = self._parse_text(column if pa.types.is_string(kind) else as_text(column))
        if not self.missing:
            return numbers
        return Numbers(self.blank_codes(numbers.values), numbers.odd_rows, numbers.is_text)

    def blank_codes(self, values: np.ndarray) -> np.ndarray:
        """Replace numeric codes for a missing value, so that -999 also covers -999.0."""
        codes = [code.replace(",", ".") for code in self.missing]
        numeric = [float(code) for code in codes if re.fullmatch(r"[-+]?\d+(\.\d*)?([eE][-+]?\d+)?", code)]
        return np.where(np.isin(values, np.array(numeric, values.dtype)), np.nan, values) if numeric else values

    def _parse_text(self, column: pa.ChunkedArray) -> Numbers:
        if self.decimal != ",":
            with suppress(pa.ArrowInvalid):
                # A failing cast is slow, so try a few cells before all of them.
                column[:20].cast(pa.float64())
                return Numbers(column.cast(pa.float64()).to_numpy(), np.empty(0, int))
        text = as_text(column)
        marks = {".": ",", ",": ".", None: ""}[self.decimal] + _GROUP_MARKS
        numeric = pc.match_substring_regex(text, f"^{_number_pattern(self.decimal or '.', marks)}$")
        plain = pc.if_else(numeric, text, None)
        if pc.any(pc.match_substring_regex(plain, f"[{marks}{MINUS}]")).as_py():
            plain = pc.replace_substring(pc.replace_substring_regex(plain, f"[{marks}]", ""), MINUS, "-")
        if self.decimal == ",":
            plain = pc.replace_substring(plain, ",", ".")
        values = plain.cast(pa.float64()).to_numpy()

        rows = np.flatnonzero(np.isnan(values))
        rest = text.take(rows)
        missing = pa.array([*MISSING, *map(str.lower, self.missing)])
        odd_rows = rows[~pc.is_in(pc.utf8_lower(rest), missing).to_numpy()]
        if not len(odd_rows):
            return Numbers(values, odd_rows)
        odd = text.take(odd_rows)
        words = odd.filter(pc.invert(pc.match_substring_regex(odd, _DECORATED)))
        present = values[~np.isnan(values)]
        mostly_numbers = len(present) + len(odd) - len(words) >= len(words)
        # Many different numbers and one word, such as "ND", however often the word comes.
        mostly_numbers |= len(present) > 2 and len(np.unique(present)) > 2 * len(words.unique())
        return Numbers(values, odd_rows, is_text=not mostly_numbers)
