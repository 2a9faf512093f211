"""Times as users write them: numbers, dates, durations or ordered categories."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from subcurve.arrays import Array
from subcurve.io.cells import MISSING
from subcurve.io.messages import quoted
from subcurve.io.tables import Table
from subcurve.known.clock import Clock

_LONG_SECONDS = 3_600  # Over more than this, fractions of a second say nothing.


def times_in(table: Table, name: str | None, option: str) -> Any:
    """A kept column, with text read as dates or durations."""
    if name is None:
        return None
    column = table.kept[name]
    if not isinstance(column, np.ndarray) or column.dtype != object:
        return column
    text = pd.Series([None if cell.lower() in (*MISSING, "nat") else cell for cell in column], dtype=object)
    with suppress(ValueError, OverflowError):  # Only forms that have one reading: 01/02/2024 has two.
        if text.dropna().str.match(r"\d{4}[-/]\d").all():
            return pd.to_datetime(text, format="ISO8601", utc=True).values
        if text.dropna().str.fullmatch(r"(-?\d+ days?,? ?)?(\+?\d+:\d\d:[\d.]+)?").all():
            return pd.to_timedelta(text).values
    raise ValueError(
        f"{option} needs numbers, dates written as 2024-01-31, or durations written as 12:30:00, and "
        f"{quoted(name)} holds text. To begin at one of its labels, use --start {quoted(f'{name}=LABEL')}."
    )


def period_of(text: str | None, times: Any) -> float | None:
    """In the units of the times, which for dates and durations are seconds."""
    if text is None:
        return None
    has_units = times.dtype.kind in "mM"
    with suppress(ValueError, OverflowError):
        # pandas would take a bare number for nanoseconds.
        if has_units != np.isfinite(pd.to_numeric(text, errors="coerce")):
            period = pd.Timedelta(text).total_seconds() if has_units else float(text)
            if period > 0:
                return period
    wanted = "a length with its unit, such as 24h or 365.25days" if has_units else "a positive number in their units"
    raise ValueError(f"For these times --period needs {wanted}, not {quoted(text)}.")


def as_given(times: Array, clock: Clock) -> Array:
    """Predicted times in the form that they were given in. A cyclic date is only a time within its period."""
    if clock.kind == "number":
        return times
    unit, per_second = ("s", 1) if np.ptp(clock.times) > _LONG_SECONDS else ("ms", 1000)
    spans = np.round(times * per_second).astype(f"m8[{unit}]")
    if clock.kind == "date" and clock.period is None:
        return spans.view(f"M8[{unit}]")
    codes, distinct = pd.factorize(spans)
    return np.array([*map(str, pd.TimedeltaIndex(distinct)), None], object)[codes]
