"""The part of the report that describes each column by its trend."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from subcurve import plot
from subcurve.arrays import Array
from subcurve.diagnostics.columns import Smooths
from subcurve.io.messages import counted
from subcurve.plot.choice import choose_trends
from subcurve.plot.smooths import trend_df
from subcurve.report.markup import element, figure, table
from subcurve.report.subject import Subject
from subcurve.report.trust import Check

_LISTED_COLUMNS = 10
_HEATMAP_COLUMNS = 30


def total_explained(smooths: Smooths, is_own: bool) -> Check:
    columns = counted(len(smooths.explained), "fitted column" if is_own else "column")
    among = f", among the {len(smooths.places.used):,} rows that are not outliers" * _leaves_out_rows(smooths)
    return Check("Variance explained", f"{smooths.total_explained:.0%} of the total in {columns}{among}.")


def _leaves_out_rows(smooths: Smooths) -> bool:
    return len(smooths.places.used) < int(np.isfinite(smooths.position).sum())


def describe_columns(subject: Subject, smooths: Smooths, values: Any, time: Any) -> Iterator[str]:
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
    by_lineage = branched and not isinstance(getattr(subject.colours.get("label"), "dtype", None), pd.CategoricalDtype)
    yield figure(picture(plot.trends, 6, **{} if by_lineage else subject.colours), 2.8 + 2.2 * (n_columns > 3), caption)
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
