"""The columns that `fit` and `project` write for each row."""

from argparse import Namespace
from typing import Any

from subcurve.arrays import Array
from subcurve.cli.console import inform
from subcurve.estimators.fitted_curve import FittedCurve
from subcurve.io.messages import counted
from subcurve.io.output import write_results
from subcurve.io.tables import Table


def place_rows(model: Any, table: Table, level: float | None) -> dict[str, Array]:
    if not isinstance(model, FittedCurve):
        if level is not None:
            raise ValueError(f"--interval needs a model of one curve, and this is a {type(model).__name__}.")
        return dict(zip(model.get_feature_names_out(), model.transform(table.values).T, strict=True))
    projection = model.project(table.values)
    results = {name: getattr(projection, name) for name in ("position", "distance", "outlier", "beyond_end")}
    if level is not None:
        results["position_low"], results["position_high"] = model.position_interval(table.values, level).T
    return results


def deliver(args: Namespace, table: Table, results: dict[str, Array], *summary: str) -> None:
    """The summary comes last, so that it does not scroll away, and even if a pipe closes early."""
    placed = f"Placed {counted(table.values.shape[0], 'row')}"
    if "outlier" in results:
        n_outliers, n_beyond = int(results["outlier"].sum()), int(results["beyond_end"].sum())
        placed += f", with {counted(n_outliers, 'outlier')} and {n_beyond:,} beyond an end"
    try:
        write_results(table, results, args.output)
    finally:
        inform(args, "\n".join([*summary, f"{placed}."]))
