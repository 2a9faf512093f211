"""What the report says, and in what order."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from subcurve import plot
from subcurve.diagnostics import COMPARISON_NOTE, Bootstrap, describe_fit
from subcurve.diagnostics.tables import column_names, fitted_skeleton, sample_index
from subcurve.estimators import checks
from subcurve.io.atomic import StrPath, atomic_write
from subcurve.io.messages import counted
from subcurve.plot.scene import MOST_POINTS
from subcurve.plot.smooths import smooths_of
from subcurve.report import trust
from subcurve.report.columns import describe_columns, total_explained
from subcurve.report.lineages import describe_lineages
from subcurve.report.markup import bullets, checklist, element, figure, page, table
from subcurve.report.subject import Subject
from subcurve.report.trust import Check

_LOADING_COLUMNS = 15
_MANY_OUTLIERS = 0.1


def write_report(
    model: Any,
    X: Any,
    path: StrPath,
    *,
    feature_names: Any = None,
    label: Any = None,
    time: Any = None,
    period: Any = None,
    orient_by: Any = None,
    batch: Any = None,
    covariates: Any = None,
    errors: Any = None,
    values: Any = None,
    value_names: Any = None,
    embedding: Any = None,
    title: str | None = None,
    notes: Iterable[str] = (),
    stability: bool = True,
    bootstrap: Bootstrap | None = None,
    comparison: pd.DataFrame | None = None,
) -> None:
    """Write one HTML page, with its pictures inside it, that opens with the verdict and the checks on it.

    Parameters
    ----------
    model : fitted SubspaceCurve, PrincipalCurve or SubspaceTree
    X : table
        The rows to show.
    path : str or path
    feature_names : sequence of str, optional
        Names for the columns of `X`, in place of its own.
    label : array of shape (n_rows,), optional
        Values to colour by. The default is `time`, then `orient_by`, then position.
    time, period, orient_by : optional
        As given to `fit`, and to `orient` as `by`. Each is drawn against position, whether or not the fit used it.
        A named Series gives its name.
    batch, covariates, errors : optional
        As given to `fit`. `batch` is drawn against position, whether or not the fit used it.
    values, value_names : optional
        Another table with the same rows, such as all genes, to describe in place of `X`; and names for its columns.
    embedding : table of shape (n_rows, 2), optional
        Coordinates for a further picture, such as a UMAP.
    title : str, optional
    notes : iterable of str
        Lines on which rows and columns were used.
    stability : bool
        Check the order against four refits to samples of the rows, unless `bootstrap` is given.
    bootstrap, comparison : optional
        Results of `diagnostics.bootstrap` and `diagnostics.compare` to include.

    Examples
    --------
    >>> from subcurve import SubspaceCurve, datasets
    >>> data = datasets.make_curve("arc", 100)
    >>> write_report(SubspaceCurve().fit(data.X), data.X, "arc.html", time=data.position)
    """
    fitted_skeleton(model)
    if values is None and value_names is not None:
        raise ValueError("value_names names the columns of values. For those of X, use feature_names.")
    if period is not None and time is None:
        raise ValueError("period is that of the rows' times. Give time too.")
    period = None if period is None else float(checks.check_per_row("period", [period], 1)[0])
    known = {
        "batch": batch if model.batches_ else None,
        "covariates": covariates if model.n_covariates_ else None,
        "errors": errors,
    }
    sides = _side_columns({"time": time, "orientation": orient_by, "batch": batch, "label": label})
    colours = _colours(label, sides, period, np.shape(X)[0])
    subject = Subject(model, X, known, colours)
    names = column_names(subject.scene.rows, feature_names)
    shown_names = names if values is None else value_names
    smooths = smooths_of(model, X, values, shown_names, *known.values())

    tests = [trust.against(subject, role, side, period if role == "time" else None) for role, side in sides.items()]
    if bootstrap is not None or stability:
        tests.insert(0, trust.stability(subject, bootstrap, time, period))
    opening, *findings = describe_fit(model, names).split("\n")
    summary = [*tests, total_explained(smooths, values is None), _outliers(subject)]
    backing = [part for test in tests for part in test.parts]
    parts = [
        *([bullets(findings)] if findings else []),
        checklist((check.name, check.result, check.worrying) for check in summary),
        *_overview(subject, names, embedding, bootstrap),
        *(describe_lineages(subject, label) if subject.scene.branched else []),
        *([element("h2", "Can the order be trusted?"), *backing] if backing else []),
        *describe_columns(subject, smooths, values, time),
        *_fit(subject, names, has_loadings=values is None),
        *([] if comparison is None else _rivals(comparison)),
        *_facts(subject, [notes] if isinstance(notes, str) else list(notes)),
    ]
    verdict, stop, rest = opening.partition(". ")
    with atomic_write(path) as file:
        file.write(page(title or "subcurve report", verdict + stop.strip(), rest, parts).encode())


def _side_columns(given: dict[str, Any]) -> dict[str, Any]:
    """Each only once, though it may have been given in two roles."""
    sides: dict[str, Any] = {}
    for role, values in given.items():
        if values is not None and not any(_same(values, other) for other in sides.values()):
            sides[role] = values
    return sides


def _same(one: Any, other: Any) -> bool:
    return pd.Series(np.ravel(np.asarray(one, object))).equals(pd.Series(np.ravel(np.asarray(other, object))))


def _colours(label: Any, sides: dict[str, Any], period: float | None, n_rows: int) -> dict[str, Any]:
    for role, values in sides.items():
        if role != "batch" if label is None else _same(label, values):
            shown = trust.named(values if label is None else label, role, n_rows)
            return {"label": shown, "period": period if role == "time" else None}
    return {}


def _outliers(subject: Subject) -> Check:
    count, n_rows = int(subject.placed.outlier.sum()), len(subject.placed.outlier)
    result = f"{count:,} of {counted(n_rows, 'row')}, too far from the fit to belong to it."
    return Check("Outliers", result if count else "None.", count > _MANY_OUTLIERS * n_rows)


def _overview(subject: Subject, names: pd.Index, embedding: Any, band: Bootstrap | None) -> Iterator[str]:
    rows, branched = subject.scene.rows, subject.scene.branched
    caption = "The rows and the fit" + ("" if len(names) == 2 else ", in the plane where the fit shows best")
    caption += ". Positions start at the white dot"
    caption += ", and each number marks the tip of a lineage." if branched else " and rise with the arrow."
    if subject.known["batch"] is not None or subject.known["covariates"] is not None:
        caption += " Offsets for batches and covariates are removed, here and in the pictures of columns."
    if band is not None:
        caption += f" The shading holds {band.level:.0%} of refits."
    if (n_drawn := len(sample_index(rows, MOST_POINTS))) < len(rows):
        caption += f" The pictures show a random sample of {n_drawn:,} rows."
    yield figure(subject.picture(plot.curve, band=band, feature_names=names, **subject.colours), 5.2, caption)
    if embedding is not None:
        caption = "The same on the given embedding. The line follows where the rows at each position lie in it."
        yield figure(subject.picture(plot.curve, embedding=embedding, **subject.colours), 5.2, caption)


def _fit(subject: Subject, names: pd.Index, has_loadings: bool) -> Iterator[str]:
    model = subject.model
    yield element("h2", "How well it fits")
    caption = (
        "Distance from the fit, in all columns and their own units. A hump marks a stretch that it misses, or a branch."
    )
    yield figure(subject.picture(plot.residuals), 3.4, caption)
    if has_loadings and len(names) > 2:
        yield figure(
            partial(plot.loadings, model, columns=_LOADING_COLUMNS, feature_names=names),
            1.4 + 0.2 * min(len(names), _LOADING_COLUMNS),
            "The columns that weigh most in the first picture.",
        )
    if "nonlinearity" in model.cv_results_:
        reading = (
            "Above zero, a candidate beats every model without a bend; at 0.7, rows are twice as likely under it. The "
            "choice also favours simple candidates that explain more of the table, so it need not be the highest."
        )
    else:
        reading = "Lower is better."
    if model.cv_results_:
        yield figure(partial(plot.tuning, model), 3.8, f"How each candidate scored on held-out rows. {reading}")


def _rivals(comparison: pd.DataFrame) -> Iterator[str]:
    yield element("h2", "Would something simpler do?")
    yield element("p", COMPARISON_NOTE)
    cells = comparison.map(lambda cell: cell if isinstance(cell, str) else "" if np.isnan(cell) else f"{cell:.4g}")
    yield table(cells.itertuples(), [name.replace("_", " ").capitalize() for name in ("method", *cells.columns)])


def _facts(subject: Subject, notes: list[str]) -> Iterator[str]:
    model, placed = subject.model, subject.placed
    facts = {
        "Table": f"{counted(len(placed.position), 'row')}, {counted(model.n_features_in_, 'column')}",
        "Model": f"{type(model).__name__}, in {counted(model.n_dims_, 'dimension')}",
        "Length": f"{model.length_:.4g}",
        "Degrees of freedom": f"{model.df_:.3g}",
        "Median distance from the fit": f"{np.nanmedian(placed.distance):.3g}",
    }
    if not model.closed_:
        facts["Past an end"] = counted(int(placed.beyond_end.sum()), "row")
    if empty := int(np.isnan(placed.position).sum()):
        facts["With no value, and so no position"] = counted(empty, "row")
    if not model.converged_:
        facts["Warning"] = f"The fit had not settled after {counted(model.n_iter_, 'round')}."
    yield element("h2", "What was fitted")
    yield table(facts.items())
    if notes:
        yield bullets(notes)
