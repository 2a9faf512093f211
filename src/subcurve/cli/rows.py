"""Turn options that name rows or a column of the table into arrays."""

from contextlib import suppress

import numpy as np
import pandas as pd

from subcurve.arrays import Array
from subcurve.estimators.checks import check_per_row
from subcurve.io.cells import MISSING, spelled
from subcurve.io.messages import listed, quoted
from subcurve.io.tables import Table

RowChoice = int | tuple[str, str]  # a data row's number from 1, or a column and a value


def chosen_rows(table: Table, choice: RowChoice, option: str) -> Array:
    """Indexes into `table.values`."""
    if isinstance(choice, int):
        if choice > len(table.complete):
            raise ValueError(f"{option} {choice}: the table has only {len(table.complete):,} data rows.")
        if not table.complete[choice - 1]:
            raise ValueError(f"{option} {choice}: that row has a missing value. Choose another.")
        return np.array([table.complete[: choice - 1].sum()])
    name, text = choice
    column = table.kept[name]
    if column.dtype.kind != "f":  # Typed dates and categories are matched as the output spells them.
        column = table.ids[name][table.complete] if name in table.ids else spelled(pd.Series(column))
    rows = np.flatnonzero(column == (_as_number(text) if column.dtype.kind == "f" else text))
    if not len(rows):
        values = [f"{value:g}" if isinstance(value, float) else value for value in dict.fromkeys(column.tolist())]
        raise ValueError(f"{option}: no complete row has {quoted(text)} in {quoted(name)}. It holds {listed(values)}.")
    return rows


def mean_of_rows(table: Table, choice: RowChoice | None, option: str) -> Array | None:
    if choice is None:
        return None
    return np.asarray(table.values[chosen_rows(table, choice, option)].mean(axis=0), float).ravel()


def times_in(table: Table, name: str | None, option: str) -> Array | None:
    """A column of numbers, dates, durations or ordered categories as floats, with NaN where it is unknown."""
    if name is None:
        return None
    column = table.kept[name]
    if isinstance(column, np.ndarray) and column.dtype == object:
        text = pd.Series([None if cell.lower() in (*MISSING, "nat") else cell for cell in column], dtype=object)
        column = None
        with suppress(ValueError, OverflowError):  # Only forms that have one reading: 01/02/2024 has two.
            if text.dropna().str.match(r"\d{4}[-/]\d").all():
                column = pd.to_datetime(text, format="ISO8601", utc=True)
            elif text.dropna().str.fullmatch(r"(-?\d+ days?,? ?)?(\+?\d+:\d\d:[\d.]+)?").all():
                column = pd.to_timedelta(text)
        if column is None:
            raise ValueError(
                f"{option} needs numbers, dates written as 2024-01-31, or durations written as 12:30:00, and "
                f"{quoted(name)} holds text. To begin at one of its labels, use --start {quoted(f'{name}=LABEL')}."
            )
    return check_per_row(option, column, len(column))


def weights_in(table: Table, name: str | None) -> Array | None:
    if name is None:
        return None
    weights = table.kept[name]
    if weights.dtype.kind != "f":
        raise ValueError(f"--weights needs a column of numbers, and {quoted(name)} holds text, dates or categories.")
    if not (usable := weights >= 0).all():
        row = np.flatnonzero(table.complete)[usable.argmin()] + 1
        raise ValueError(f"--weights: {quoted(name)} is missing or negative in data row {row:,}. Use 0 for no weight.")
    return weights


def _as_number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan
