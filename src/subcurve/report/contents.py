"""What the report says, and in what order."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from subcurve import plot
from subcurve.diagnostics import COMPARISON_NOTE, Bootstrap, describe_fit, explained_variance
from subcurve.diagnostics.tables import model_rows, sample_index
from subcurve.io.atomic import StrPath, atomic_write
from subcurve.io.messages import counted
from subcurve.plot.colours import MOST_POINTS
from subcurve.report.markup import bullets, element, figure, page, table

_LISTED_COLUMNS = 10
_HEATMAP_COLUMNS = 30
_LOADING_COLUMNS = 15


def write_report(
    model: Any,
    X: Any,
    path: StrPath,
    *,
    feature_names: Any = None,
    label: Any = None,
    time: Any = None,
    period: float | None = None,
    orient_by: Any = None,
    batch: Any = None,
    covariates: Any = None,
    errors: Any = None,
    values: Any = None,
    value_names: Any = None,
    embedding: Any = None,
    title: str | None = None,
    notes: Iterable[str] = (),
    bootstrap: Bootstrap | None = None,
    comparison: pd.DataFrame | None = None,
) -> None:
    """Write one HTML page, with its pictures inside it, that opens with the verdict.

    Parameters
    ----------
    model : fitted SubspaceCurve or PrincipalCurve
    X : the rows to show
    feature_names : names for the columns of `X`, in place of its own
    label : one value for each row to colour by, in place of position
    time, period, orient_by : as given to `fit`, and to `orient` as `by`; a named Series gives its name
    batch, covariates, errors : as given to `fit`
    values, value_names : another table with the same rows, such as all genes, to describe in place of `X`
    embedding : two coordinates for each row, such as a UMAP
    notes : lines on which rows and columns were used
    bootstrap, comparison : results of `diagnostics.bootstrap` and `diagnostics.compare` to include
    """
    verdict, _, summary = describe_fit(model).partition(". ")
    explained = explained_variance(model, X, feature_names=feature_names)
    parts = [
        *_overview(model, X, explained.index, label, bootstrap),
        *_facts(model, X, [notes] if isinstance(notes, str) else list(notes)),
        *_drivers(model, X, explained, label),
        *_checks(model, X),
        *([] if bootstrap is None else _stability(bootstrap)),
        *([] if comparison is None else _rivals(comparison)),
    ]
    with atomic_write(path) as file:
        file.write(page(title or "subcurve report", f"{verdict}.", summary, parts).encode())


def _overview(model: Any, X: Any, names: pd.Index, label: Any, band: Bootstrap | None) -> Iterator[str]:
    rows = model_rows(model, X)
    caption = "The rows and the fit" + ("" if len(names) == 2 else ", in the plane where the fit is widest")
    caption += ". Positions start at the white dot and rise with the arrow."
    if band is not None:
        caption += f" The shading holds {band.level:.0%} of refits."
    if (n_drawn := len(sample_index(rows, MOST_POINTS))) < len(rows):
        caption += f" The pictures show a random sample of {n_drawn:,} rows."
    yield figure(partial(plot.curve, model, X, label=label, band=band, feature_names=names), 5.2, caption)


def _facts(model: Any, X: Any, notes: list[str]) -> Iterator[str]:
    placed = model.project(X)
    size = f"{counted(len(placed.position), 'row')}, {counted(model.n_features_in_, 'column')}"
    facts = {
        "Table": size + (", each scaled to unit variance" if model.standardize else ""),
        "Model": type(model).__name__,
        "Length": f"{model.length_:.4g}",
        "Degrees of freedom": f"{model.df_:.3g}",
        "Median distance from the fit": f"{np.median(placed.distance):.3g}",
        "Outliers": counted(int(placed.outlier.sum()), "row"),
    }
    if not model.closed_:
        facts["Past an end"] = counted(int(placed.beyond_end.sum()), "row")
    if not model.converged_:
        facts["Warning"] = f"The fit had not settled after {counted(model.n_iter_, 'round')}."
    yield element("h2", "What was fitted")
    yield table(facts.items())
    if notes:
        yield bullets(notes)


def _drivers(model: Any, X: Any, explained: pd.Series, label: Any) -> Iterator[str]:
    n_columns, best = len(explained), explained.nlargest(_LISTED_COLUMNS)
    named: dict[str, Any] = {"feature_names": explained.index}
    yield element("h2", "What changes along it")
    yield element(
        "p",
        "The share of each column's variance that a smooth trend against position explains"
        + (f", for the best {len(best)} of {n_columns:,} columns" if n_columns > len(best) else "")
        + ". Positions come from these same columns, so a high share describes the fit and does not prove it.",
    )
    yield table(((name, f"{share:.0%}") for name, share in best.items()), ("Column", "Explained"))
    yield figure(
        partial(plot.trends, model, X, label=label, **named),
        5.0 if n_columns > 3 else 2.8,
        "The best explained columns against position.",
    )
    if n_columns <= 2:  # The first picture has shown everything.
        return
    yield figure(
        partial(plot.heatmap, model, X, columns=_HEATMAP_COLUMNS, **named),
        1.6 + 0.15 * min(n_columns, _HEATMAP_COLUMNS),
        "Columns sorted by where they peak. Red is above a column's mean and blue is below.",
    )
    yield figure(partial(plot.pairs, model, X, label=label, **named), 6.6, "The fit in pairs of the original columns.")
    yield figure(
        partial(plot.loadings, model, columns=_LOADING_COLUMNS, **named),
        1.4 + 0.2 * min(n_columns, _LOADING_COLUMNS),
        "The columns that weigh most in the first picture.",
    )


def _checks(model: Any, X: Any) -> Iterator[str]:
    yield element("h2", "How well it fits")
    caption = (
        "Distance from the fit, in all columns and their own units. A hump marks a stretch that it misses, or a branch."
    )
    yield figure(partial(plot.residuals, model, X), 3.4, caption)
    if "nonlinearity" in model.cv_results_:
        reading = (
            "Above zero, a candidate beats every model without a bend. The choice also favours candidates that are "
            "simpler and explain more of the table, so it need not be the highest."
        )
    else:
        reading = "Lower is better."
    if model.cv_results_:
        yield figure(partial(plot.tuning, model), 3.8, f"How each candidate scored on held-out rows. {reading}")


def _stability(bootstrap: Bootstrap) -> Iterator[str]:
    yield element("h2", "How sure it is")
    yield element("p", f"Agreement of {len(bootstrap.refits)} refits to resampled rows with this fit; 1 is complete.")
    shares = {
        "Order of the rows": bootstrap.order_stability,
        "Subspace": bootstrap.subspace_stability,
        "Shape (straight, open or closed)": bootstrap.shape_stability,
    }
    yield table((name, f"{share:.2f}") for name, share in shares.items())


def _rivals(comparison: pd.DataFrame) -> Iterator[str]:
    yield element("h2", "Would something simpler do?")
    yield element("p", COMPARISON_NOTE)
    cells = comparison.map(lambda cell: cell if isinstance(cell, str) else "" if np.isnan(cell) else f"{cell:.4g}")
    yield table(cells.itertuples(), [name.replace("_", " ").capitalize() for name in ("method", *cells.columns)])
