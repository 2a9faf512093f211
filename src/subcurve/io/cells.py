"""Tell numbers, missing values and text apart."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from subcurve.io.messages import TableError, quoted

MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none"})
MINUS = "\u2212"
ODD, PERCENT = 1, 2  # marks for a cell that is neither a number nor missing, and for one such as 5.2%
_GROUP_MARKS = "'\u2019 \u00a0\u202f"


def _number_pattern(decimal: str, group_marks: str) -> str:
    grouped = f"[1-9][0-9]{{0,2}}(?:[{group_marks}][0-9]{{3}})+"
    digits = f"(?:{grouped}|[0-9]+)(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+"
    return f"[-+{MINUS}]?(?:(?:{digits})(?:[eE][-+]?[0-9]+)?(?:[ \u00a0\u202f]?%)?|[iI]nf(?:inity)?|INF)"


_WITH_POINT = re.compile(_number_pattern(".", "," + _GROUP_MARKS))
_WITH_COMMA = re.compile(_number_pattern(",", "." + _GROUP_MARKS))
_CODE = re.compile(r"[-+]?(\d+(\.\d*)?(e[-+]?\d+)?|inf(inity)?)", re.IGNORECASE | re.ASCII)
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
    votes, doubtful = {".": 0, ",": 0}, None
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


def spelled(column: pd.Series) -> np.ndarray:
    """Typed values as text, with "" for a missing one. An id stored as 7.0 comes out as it was typed."""
    text = column.astype(str).where(column.notna().to_numpy(), "").str.strip()
    if column.dtype.kind in "fb":
        text = text.str.lower().str.removesuffix(".0")
    return text.to_numpy(object)


def is_text(odd: pa.Array, values: np.ndarray) -> bool:
    """Whether too few cells of a column resemble numbers for the `odd` ones to be mistakes."""
    words = odd.filter(pc.or_(pc.invert(pc.match_substring_regex(odd, _DECORATED)), pc.ends_with(odd, " days")))
    present = values[~np.isnan(values)]
    # Many different numbers and one word, such as "ND", are numbers however often the word comes.
    many_numbers = len(present) > 2 and len(np.unique(present)) > 2 * len(words.unique())
    are_labels = not len(present) and 4 * len(odd.unique()) <= len(odd)  # such as "16 cells", which repeats
    return are_labels or (len(present) + len(odd) < 2 * len(words) and not many_numbers)


@dataclass(frozen=True)
class NumberFormat:
    decimal: str | None = None  # None reads points, but takes no comma for a thousands mark
    missing: tuple[str, ...] = ()  # in addition to MISSING

    def is_missing(self, cell: str) -> bool:
        return cell.lower() in MISSING or cell in self.missing

    def blank_codes(self, values: np.ndarray) -> np.ndarray:
        """Replace numeric codes for a missing value, so that -999 also covers -999.0."""
        codes = [code.replace(",", ".") for code in self.missing]
        numeric = [float(code) for code in codes if _CODE.fullmatch(code)]
        return np.where(np.isin(values, np.array(numeric, values.dtype)), np.nan, values) if numeric else values

    def parse(self, text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's number or NaN, and its mark: ODD, PERCENT or 0."""
        if self.decimal != ",":
            with suppress(pa.ArrowInvalid):
                text[:20].cast(pa.float64())  # A failing cast is slow, so try a few cells before all of them.
                return text.cast(pa.float64()).to_numpy(), np.zeros(len(text), np.int8)
        groups = {".": ",", ",": ".", None: ""}[self.decimal] + _GROUP_MARKS
        numeric = pc.match_substring_regex(text, f"^{_number_pattern(self.decimal or '.', groups)}$")
        plain = pc.if_else(numeric, text, None)
        if pc.any(pc.match_substring_regex(plain, f"[{groups}{MINUS}%]")).as_py():
            plain = pc.replace_substring(pc.replace_substring_regex(plain, f"[{groups}%]", ""), MINUS, "-")
        values = pc.replace_substring(plain, ",", ".").cast(pa.float64()).to_numpy(False)
        marks, rest = PERCENT * pc.ends_with(text, "%").to_numpy(False), np.flatnonzero(np.isnan(values))
        missing = pa.array([*MISSING, *map(str.lower, self.missing)], text.type)
        marks[rest] = ODD * ~pc.is_in(pc.utf8_lower(text.take(rest)), missing).to_numpy(False)
        return values, marks
