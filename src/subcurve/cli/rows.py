"""Turn options that name rows or a column of the table into arrays."""

import numpy as np

from subcurve.arrays import Array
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
    rows = np.flatnonzero(column == (_as_number(text) if column.dtype.kind == "f" else text))
    if not len(rows):
        values = [f"{value:g}" if isinstance(value, float) else value for value in dict.fromkeys(column.tolist())]
        raise ValueError(f"{option}: no complete row has {quoted(text)} in {quoted(name)}. It holds {listed(values)}.")
    return rows


def mean_of_rows(table: Table, choice: RowChoice | None, option: str) -> Array | None:
    if choice is None:
        return None
    return np.asarray(table.values[chosen_rows(table, choice, option)].mean(axis=0), float).ravel()


def numbers_in(table: Table, name: str | None, option: str) -> Array | None:
    if name is None:
        return None
    if table.kept[name].dtype.kind != "f":
        hint = f" To begin at one of its labels, use --start {quoted(f'{name}=LABEL')}." * (option == "--orient")
        raise ValueError(f"{option} needs a column of numbers, and {quoted(name)} holds text.{hint}")
    return table.kept[name]


def weights_in(table: Table, name: str | None) -> Array | None:
    weights = numbers_in(table, name, "--weights")
    if weights is not None and not (usable := weights >= 0).all():
        row = np.flatnonzero(table.complete)[usable.argmin()] + 1
        raise ValueError(f"--weights: {quoted(name)} is missing or negative in data row {row:,}. Use 0 for no weight.")
    return weights


def _as_number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan
