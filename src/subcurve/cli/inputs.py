"""Read the table that the options describe, and what else is known about its rows."""

import warnings
from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from subcurve.arrays import Array
from subcurve.cli.rows import batches_in, covariates_in
from subcurve.diagnostics.tables import dense
from subcurve.estimators.checks import count_threads
from subcurve.io.messages import TableError, counted, listed, quoted
from subcurve.io.tables import Table, read_table

_USUAL_THREADS = 4
_DIALECT = ("transpose", "missing", "decimal", "encoding")
_AS_GIVEN = (
    *_DIALECT,
    "ignore",
    "columns",
    "include",
    "id_column",
    "blanks",
    "delimiter",
    "header",
    "sheet",
    "use_rep",
)
_NAMING = ("weights", "groups", "orient", "colour", "start", "pin_start", "pin_end", "batch", "time")


def read_input(args: Namespace, features: Mapping[str, str] | None = None, whole_rows: bool = False) -> Table:
    """`features` maps the columns that a model needs to what to say if one is absent."""
    options, side = {name: getattr(args, name) for name in _AS_GIVEN}, _side_columns(args)
    if whole_rows and args.blanks == "missing":
        options["blanks"] = "drop"
    if features:
        options["columns"] = list(features)
    if _is_pattern(getattr(args, "errors", None)) and options["columns"]:  # Errors are among the other columns.
        options["include"], options["columns"] = options["columns"], None
    options["n_threads"] = threads_of(args)
    table = read_table(args.table, keep=list(side), wanted_by={**side, **(features or {})}, **options)
    pa.default_memory_pool().release_unused()  # Arrow would keep it from the fit.
    return table


def threads_of(args: Namespace) -> int:
    """By default a few, which is polite on a shared machine and gains most of what there is to gain."""
    jobs = getattr(args, "jobs", None)
    return count_threads(jobs) if jobs else min(count_threads(-1), _USUAL_THREADS)


def _side_columns(args: Namespace) -> dict[str, str]:
    """Each column that an option names, with the option. As a feature it would tell the fit its answer."""
    columns = dict.fromkeys(getattr(args, "covariate", ()), "--covariate")
    for option in _NAMING:
        if isinstance(value := getattr(args, option, None), str | tuple):
            columns[value if isinstance(value, str) else value[0]] = f"--{option.replace('_', '-')}"
    return columns


def known_of(args: Namespace, table: Table, errors: Array | None) -> dict[str, Any]:
    """The keywords that go with the rows to every method of a model."""
    batch, covariates = batches_in(table, args.batch), covariates_in(table, args.covariate)
    return {"batch": batch, "covariates": covariates, "errors": errors}


def split_errors(args: Namespace, table: Table, features: Sequence[str] = ()) -> tuple[Table, Array | None]:
    """The table without any columns of errors, and the error of each of its cells."""
    if args.errors is None:
        return table, None
    if _is_pattern(args.errors):
        table, errors = _errors_beside(table, args.errors, features or _listed_in(table, args.columns))
    else:
        errors = _errors_from_file(args, table)
    if np.isnan(errors).any() and (lost := int(np.sum(np.isnan(errors) & ~np.isnan(dense(table.values))))):
        message = f"--errors is empty for {counted(lost, 'measured cell')}, which count as missing. Use 0 for no error."
        warnings.warn(message, stacklevel=1)
    return table, errors


def _is_pattern(source: str | None) -> bool:
    return source is not None and "{}" in source


def _listed_in(table: Table, lists: Sequence[str] | None) -> list[str]:
    split = ([text] if text in table.feature_names else text.split(",") for text in lists or ())
    return [name.strip() for names in split for name in names]


def _errors_beside(table: Table, pattern: str, features: Sequence[str]) -> tuple[Table, Array]:
    place = {name: index for index, name in enumerate(table.feature_names)}
    partner = {name: other for name in features or place if (other := pattern.replace("{}", name)) in place}
    if not partner or pattern == "{}":
        example = quoted(pattern.replace("{}", (features or table.feature_names)[0]))
        raise ValueError(f"--errors finds no column of errors, such as {example}. In it, {{}} is a feature's name.")
    partners = set(partner.values())
    names = tuple(features or (name for name in place if name not in partners))
    errors = dense(table.values[:, [place[partner.get(name, name)] for name in names]])
    errors = np.where([name in partner for name in names], errors, 0)
    notes = [f"Errors are from {listed(list(partner.values()))}."]
    if exact := [name for name in names if name not in partner]:
        notes.append(f"Taken as exact, having no column of errors: {listed(exact)}.")
    values = table.values[:, [place[name] for name in names]]
    return replace(table, values=values, feature_names=names, notes=(*notes, *table.notes)), errors


def _errors_from_file(args: Namespace, table: Table) -> Array:
    """One row serves for all."""
    options = {name: getattr(args, name) for name in _DIALECT}
    wanted_by = dict.fromkeys(table.feature_names, "each feature needs one")
    try:
        source = read_table(args.errors, columns=table.feature_names, wanted_by=wanted_by, **options)
    except TableError as error:
        raise TableError(f"--errors takes a file, or a pattern of column names such as {{}}_err. {error}") from error
    errors = np.full((len(source.complete), len(table.feature_names)), np.nan)
    errors[source.complete] = dense(source.values)
    if len(errors) == 1:
        return errors
    if len(errors) != len(table.complete):
        raise ValueError(
            f"--errors has {counted(len(errors), 'row')} and the table has {len(table.complete):,}. "
            "Give the same rows in the same order, or one row for all."
        )
    for name in source.ids.keys() & table.ids.keys():
        if len(rows := np.flatnonzero(source.ids[name] != table.ids[name])):
            raise ValueError(
                f"--errors and the table differ in {quoted(name)} from data row {rows[0] + 1:,}. "
                "Give the same rows in the same order."
            )
    return errors[table.complete]
