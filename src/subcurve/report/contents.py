"""What the report says, and in what order."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from subcurve import plot
from subcurve.arrays import Array
from subcurve.diagnostics import COMPARISON_NOTE, Bootstrap, describe_fit
from subcurve.diagnostics.columns import Smooths
from subcurve.diagnostics.tables import column_names, fitted_skeleton, sample_index
from subcurve.diagnostics.verdict import WEAK_SUPPORT
from subcurve.estimators import checks
from subcurve.io.atomic import StrPath, atomic_write
from subcurve.io.messages import counted
from subcurve.plot.choice import choose_trends
from subcurve.plot.labels import class_names, read_label
from subcurve.plot.scene import MOST_POINTS
from subcurve.plot.smooths import smooths_of, trend_df
from subcurve.report import trust
from subcurve.report.markup import bullets, checklist, element, figure, page, table
from subcurve.report.subject import Subject
from subcurve.report.trust import Check

_LISTED_COLUMNS = 10
_HEATMAP_COLUMNS = 30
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
    summary = [*tests, _explained(smooths, values is None), _outliers(subject)]
    backing = [part for test in tests for part in test.parts]
    parts = [
        *([bullets(findings)] if findings else []),
        checklist((check.name, check.result, check.worrying) for check in summary),
        *_overview(subject, names, embedding, bootstrap),
        *(_lineages(subject, label) if subject.scene.branched else []),
        *([element("h2", "Can the order be trusted?"), *backing] if backing else []),
        *_drivers(subject, smooths, values, time),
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


def _explained(smooths: Smooths, is_own: bool) -> Check:
    columns = counted(len(smooths.explained), "fitted column" if is_own else "column")
    among = f", among the {len(smooths.places.used):,} rows that are not outliers" * _leaves_out_rows(smooths)
    return Check("Variance explained", f"{smooths.total_explained:.0%} of the total in {columns}{among}.")


def _leaves_out_rows(smooths: Smooths) -> bool:
    return len(smooths.places.used) < int(np.isfinite(smooths.position).sum())


def _outliers(subject: Subject) -> Check:
    count, n_rows = int(subject.placed.outlier.sum()), len(subject.placed.outlier)
    result = f"{count:,} of {counted(n_rows, 'row')} lie too far from the fit to belong to it."
    return Check("Outliers", result if count else "None.", count > _MANY_OUTLIERS * n_rows)


def _overview(subject: Subject, names: pd.Index, embedding: Any, band: Bootstrap | None) -> Iterator[str]:
    rows, branched = subject.scene.rows, subject.scene.branched
    caption = "The rows and the fit" + ("" if len(names) == 2 else ", in the plane where the fit is widest")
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


def _lineages(subject: Subject, label: Any) -> Iterator[str]:
    branches = subject.model.branches_
    yield element("h2", "The lineages")
    caption = "The tree against position. A lineage runs from the root to one tip. A dashed branch has weak support."
    height = min(2.2 + 0.5 * subject.model.n_tips_, 12)
    yield figure(subject.picture(plot.dendrogram, **subject.colours), height, caption)
    yield element(
        "p",
        f"Support is the chance that a branch's rows can be told from the rest of the tree. Below {WEAK_SUPPORT}, "
        "the branch is hardly longer than the noise is wide.",
    )
    columns = {
        "Branch": branches.index,
        "Grows from": [parent if parent >= 0 else "root" for parent in branches["parent"]],
        "Ends lineage": [lineage if lineage >= 0 else "" for lineage in branches["lineage"]],
        "Rows": branches["share"].map("{:.0%}".format),
        "Support": branches["support"].map("{:.2f}".format),
    }
    n_rows = len(subject.scene.rows)
    classes = None if label is None else read_label(label, n_rows, most_classes=n_rows)
    if isinstance(classes, pd.Categorical):
        named = pd.Series(np.array([*class_names(classes), None], object)[classes.codes])
        on = subject.model.predict(subject.X, **subject.known)
        columns["Mostly"] = [_commonest(named[on == branch]) for branch in branches.index]
    yield table(zip(*columns.values(), strict=True), list(columns))


def _commonest(classes: pd.Series) -> str:
    shares = classes.value_counts(normalize=True).head(3)
    return ", ".join(f"{name} ({share:.0%})" for name, share in shares.items() if share >= min(0.1, shares.max()))


def _drivers(subject: Subject, smooths: Smooths, values: Any, time: Any) -> Iterator[str]:
    explained, grid, branched = smooths.explained, smooths.places.grid, subject.scene.branched
    n_columns, best = len(explained), choose_trends(smooths, _LISTED_COLUMNS, _LISTED_COLUMNS)
    yield element("h2", "What changes along it")
    text = (
        f"The share of each column's variance that its trend explains (a smooth with {trend_df(subject.model):.0f} df)"
    )
    if n_columns > len(best):
        text += f", for the best {len(best)} of {n_columns:,} columns" + ", with the branches taking turns" * branched
    text += ". Positions come from the same data, so a high share describes the fit and does not prove it."
    if _leaves_out_rows(smooths):
        text += " Outliers are left out of this section."
    if values is None and subject.model.scaling_ == "abundance":
        text += " Each row is scaled to the same total."
    yield element("p", text)
    trends = smooths.nodes[:, best]
    peaks = trends.argmax(axis=0)
    columns = {
        "Column": explained.index[best],
        "Explained": [f"{share:.0%}" for share in explained.iloc[best]],
        "Trend's range": [
            " to ".join(_rounded(np.array([trend.min(), trend.max()]), np.ptp(trend))) for trend in trends.T
        ],
        "Peaks at position": _rounded(grid.position[peaks], subject.scene.reach),
    }
    # The model's clock is that of these times only if they were the last to set it.
    is_timed = time is not None and subject.had_times and not subject.model._fitted().orientation
    if is_timed and pd.Series(np.ravel(time)).dtype.kind in "fiu" and not hasattr(time, "cat"):
        times = grid.model.times(grid.position)
        columns["Peaks at time"] = _rounded(times[peaks], np.ptp(times))
    if branched:
        columns["On branch"] = np.append(0, grid.graph.branch_of)[peaks]
    yield table(zip(*columns.values(), strict=True), list(columns))

    names, shown = explained.index, choose_trends(smooths, _HEATMAP_COLUMNS, _HEATMAP_COLUMNS)
    if values is not None:  # Each picture would otherwise smooth all of a wide table again.
        values, names = smooths.rows.table[:, shown], names[shown]
        shown = np.arange(len(shown))

    def picture(draw: Any, count: int, **colours: Any) -> Any:
        return subject.picture(draw, values, columns=shown[:count], feature_names=names, **colours)

    caption = "Columns against position, with their trends." + " Each number marks the tip of a lineage." * branched
    yield figure(picture(plot.trends, 6, **{} if branched else subject.colours), 5.0 if n_columns > 3 else 2.8, caption)
    if n_columns <= 2:  # The first picture has shown everything.
        return
    caption = "Columns sorted by where they peak. Red is above a column's mean, blue is below, and grey is missing."
    height = (2.4 if subject.colours else 1.6) + 0.15 * max(len(shown), 12 * bool(subject.colours))
    yield figure(picture(plot.heatmap, _HEATMAP_COLUMNS, **subject.colours), height, caption)
    yield figure(picture(plot.pairs, 4, **subject.colours), 6.6, "Pairs of columns. The line follows their two trends.")


def _rounded(numbers: Array, span: float) -> list[str]:
    """To three digits of the `span` that they are compared over. NaN is left blank."""
    decimals = 2 - int(np.floor(np.log10(span))) if span > 0 else 6
    return ["" if np.isnan(number) else f"{round(number, decimals) + 0:.12g}" for number in numbers]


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
