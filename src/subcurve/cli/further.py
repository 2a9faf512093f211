"""The files that `fit` writes on request, beside its results."""

import os
from argparse import Namespace
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from subcurve.cli.times import as_given, period_of, times_in
from subcurve.diagnostics import associations
from subcurve.estimators.tree import SubspaceTree
from subcurve.io.messages import TableError
from subcurve.io.output import write_columns
from subcurve.io.tables import Table, read_table

_N_POINTS = 200


def write_further(args: Namespace, model: Any, table: Table, known: dict[str, Any]) -> None:
    if args.curve_out is not None:
        _write_frame(_points(model, table.feature_names), args.curve_out)
    if args.associations is None and args.report is None:
        return
    genes, names = _beside(args, table, "X")
    if args.associations is not None:
        groups, tested = table.kept.get(args.groups), names or table.feature_names
        found = associations(model, table.values, genes, groups=groups, feature_names=tested, **known)
        if "peak_time" in found:
            found["peak_time"] = as_given(found["peak_time"].to_numpy(), model._model.clock)
        _write_frame(found.reset_index(names="feature"), args.associations)
    if args.report is not None:
        _report(args, model, table, values=genes, value_names=names, **known)


def _beside(args: Namespace, table: Table, key: str) -> tuple[Any, tuple[str, ...] | None]:
    """Another matrix of an AnnData whose components were fitted, for the same rows; and its columns' names."""
    if args.use_rep not in (None, "X") and (os.path.isfile(args.table) or os.path.isdir(args.table)):
        with suppress(TableError):  # The file need not have one.
            other = read_table(args.table, use_rep=key)
            if other.complete[table.complete].all():
                rows = table.complete[other.complete]
                return other.values if rows.all() else other.values[rows], other.feature_names
    return None, None


def _points(model: Any, names: tuple[str, ...]) -> pd.DataFrame:
    if isinstance(model, SubspaceTree):
        curves = map(model.lineage, range(model.branches_["lineage"].max() + 1))
        frames = {index: _points(curve, names) for index, curve in enumerate(curves)}
        return pd.concat(frames).droplevel(1).reset_index(names="lineage", allow_duplicates=True)
    position = np.linspace(0, model.length_, _N_POINTS, endpoint=not model.closed_)
    parts = [model.curvature(position), model.width(position), model.inverse_transform(position)]
    columns = ["position", "curvature", "width", *names, *(f"tangent_{name}" for name in names)]
    return pd.DataFrame(np.column_stack([position, *parts, model.tangent(position)]), columns=columns)


def _write_frame(frame: pd.DataFrame, path: str) -> None:
    write_columns(list(frame), [pa.array(column.to_numpy(), from_pandas=True) for _, column in frame.items()], path)


def _report(args: Namespace, model: Any, table: Table, **given: Any) -> None:
    from subcurve.report import write_report  # matplotlib is slow to import.

    time = times_in(table, args.time, "--time")
    columns = {
        "label": (args.colour, table.kept.get(args.colour)),
        "time": (args.time, time),
        "orient_by": (args.orient, times_in(table, args.orient, "--orient")),
        "batch": (args.batch, given.get("batch")),
    }
    given |= {key: pd.Series(values, name=name) for key, (name, values) in columns.items() if name is not None}
    umap = _beside(args, table, "X_umap")[0]
    write_report(
        model,
        table.values,
        args.report,
        feature_names=table.feature_names,
        period=period_of(args.period, time),
        embedding=None if umap is None else umap[:, :2],
        title=None if args.table == "-" else os.path.basename(args.table),
        notes=table.summary().splitlines(),
        **given,
    )
