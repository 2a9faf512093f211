"""The columns that `fit` and `project` write for each row."""

from argparse import Namespace
from contextlib import suppress
from typing import Any

from subcurve.arrays import Array
from subcurve.cli.console import inform
from subcurve.cli.inputs import threads_of
from subcurve.cli.times import as_given
from subcurve.estimators.fitted_curve import FittedCurve
from subcurve.estimators.fitted_skeleton import FittedSkeleton
from subcurve.estimators.tree import SubspaceTree
from subcurve.io.messages import counted
from subcurve.io.output import write_results
from subcurve.io.tables import Table

_DIGITS = 6  # of a probability


def place_rows(model: Any, table: Table, known: dict[str, Any], level: float | None) -> dict[str, Array]:
    X = table.values
    if not isinstance(model, FittedSkeleton):
        return dict(zip(model.get_feature_names_out(), model.transform(X).T, strict=True))
    projection = model.project(X, **known)
    results = {name: getattr(projection, name) for name in ("position", "distance", "outlier", "beyond_end")}
    if level is not None:
        results["position_low"], results["position_high"] = model.position_interval(X, level, **known).T
    results["membership"] = projection.membership.round(_DIGITS)
    if isinstance(model, FittedCurve):
        with suppress(ValueError):  # Only a curve in a plane has sides.
            results["offset"] = projection.offset
    if model._model.clock is not None:
        results["predicted_time"] = as_given(model.predict_time(X, **known), model._model.clock)
    if isinstance(model, SubspaceTree):
        results["branch"] = model.predict(X, **known)
        shares = model.predict_proba(X, **known).round(_DIGITS)
        results |= {f"lineage_{index}": column for index, column in enumerate(shares.T)}
    return results


def deliver(args: Namespace, table: Table, results: dict[str, Array], *summary: str) -> None:
    """The summary comes last, so that it does not scroll away, and even if a pipe closes early."""
    placed = f"Placed {counted(table.values.shape[0], 'row')}"
    if "outlier" in results:
        n_outliers, n_beyond = int(results["outlier"].sum()), int(results["beyond_end"].sum())
        placed += f", with {counted(n_outliers, 'outlier')} and {n_beyond:,} beyond an end"
    try:
        write_results(table, results, args.output, threads_of(args))
    finally:
        inform(args, "\n".join([*summary, f"{placed}."]))
