"""Turn options that name rows or a column of the table into arrays."""

import numpy as np
import pandas as pd
from scipy import sparse

from subcurve.arrays import Array
from subcurve.io.cells import spelled
from subcurve.io.messages import listed, quoted
from subcurve.io.tables import Table

RowChoice = int | tuple[str, str]  # a data row's number from 1, or a column and a value


def chosen_rows(table: Table, choice: RowChoice, option: str) -> Array:
    """Indexes into `table.values`."""
    if isinstance(choice, int):
        if choice > len(table.complete):
            raise ValueError(f"{option} {choice}: the table has only {len(table.complete):,} data rows.")
        if not table.complete[choice - 1]:
            raise ValueError(f"{option} {choice}: that row was left out for its missing cells. Choose another.")
        return np.array([table.complete[: choice - 1].sum()])
    name, text = choice
    column = table.kept[name]
    if column.dtype.kind != "f":  # Typed dates and categories are matched as the output spells them.
        column = _as_text(table, name)
    rows = np.flatnonzero(column == (_as_number(text) if column.dtype.kind == "f" else text))
    if not len(rows):
        values = [f"{value:g}" if isinstance(value, float) else value for value in dict.fromkeys(column.tolist())]
        raise ValueError(f"{option}: no fitted row has {quoted(text)} in {quoted(name)}. It holds {listed(values)}.")
    return rows


def mean_of_rows(table: Table, choice: RowChoice | None, option: str) -> Array | None:
    if choice is None:
        return None
    rows = table.values[chosen_rows(table, choice, option)]
    mean = np.ma.masked_invalid(rows.toarray() if sparse.issparse(rows) else rows).mean(axis=0, dtype=float)
    if len(gaps := np.flatnonzero(np.ma.getmaskarray(mean))):
        raise ValueError(
            f"{option}: those rows have no value in {quoted(table.feature_names[gaps[0]])}. Choose others."
        )
    return mean.data


def weights_in(table: Table, name: str | None) -> Array | None:
    if name is None:
        return None
    weights = _numbers(table, name, "--weights")
    _require(table, weights >= 0, f"--weights: {quoted(name)} is missing or negative", "Use 0 for no weight")
    return weights


def covariates_in(table: Table, names: list[str]) -> Array | None:
    columns = [_numbers(table, name, "--covariate", " For labels, use --batch.") for name in names]
    for name, column in zip(names, columns, strict=True):
        _require(table, np.isfinite(column), f"--covariate: {quoted(name)} is missing", "Give every row a value")
    return np.column_stack(columns) if columns else None


def batches_in(table: Table, name: str | None) -> Array | None:
    """As text, so that batch 1 is the same in every file format."""
    if name is None:
        return None
    labels = _as_text(table, name)
    _require(table, labels != "", f"--batch: {quoted(name)} is empty", "Give every row a label")
    return labels


def _as_text(table: Table, name: str) -> Array:
    return table.ids[name][table.complete] if name in table.ids else spelled(pd.Series(table.kept[name]))


def _numbers(table: Table, name: str, option: str, remedy: str = "") -> Array:
    if table.kept[name].dtype.kind != "f":
        raise ValueError(f"{option} needs numbers, and {quoted(name)} holds text, dates or categories.{remedy}")
    return table.kept[name]


def _require(table: Table, usable: Array, fault: str, remedy: str) -> None:
    if not usable.all():
        raise ValueError(f"{fault} in data row {np.flatnonzero(table.complete)[usable.argmin()] + 1:,}. {remedy}.")


def _as_number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan
