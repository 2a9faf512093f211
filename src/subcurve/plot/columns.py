"""Pictures of what the columns do along the curve."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from subcurve.arrays import Array
from subcurve.blocks.rows import Rows
from subcurve.diagnostics.columns import smooth_columns
from subcurve.diagnostics.plane import curve_plane
from subcurve.diagnostics.tables import column_names, dense, fitted_model, model_rows, sample_index
from subcurve.plot.canvas import PALETTE, axes, draw_line, panels
from subcurve.plot.choice import choose_columns
from subcurve.plot.colours import MOST_POINTS, sample_dots
from subcurve.plot.text import add_legend, literal, with_fonts

_MOST_BARS = 60
_MOST_TRENDS = 24
_MOST_STRIPES = 2_000
_MOST_NAMED_STRIPES = 60
_MOST_BINS = 300


def loadings(model: Any, *, columns: Any = 15, feature_names: Any = None, ax: Axes | None = None) -> Axes:
    """Each column's weight in the curve's two leading principal axes, or in the direction of a straight fit.

    `columns` is how many of the heaviest columns to show, or their names or numbers.
    """
    weights = curve_plane(fitted_model(model))[1][: model.n_dims_]
    names = column_names(Rows(weights, column_names=getattr(model, "feature_names_in_", None)), feature_names)
    chosen = choose_columns(pd.Series(np.sum(weights**2, axis=0), names), columns, _MOST_BARS)
    ax, places, height = axes(ax, (6.4, 1.6 + 0.22 * len(chosen))), np.arange(len(chosen)), 0.8 / len(weights)
    bars = [
        ax.barh(places - 0.4 + (i + 0.5) * height, axis[chosen], height, color=PALETTE[i])
        for i, axis in enumerate(weights)
    ]
    ax.axvline(0, color="black", linewidth=0.8)
    ax.set_yticks(places, [literal(name) for name in names[chosen]], size="small")
    ax.set(xlabel="weight", ylim=(len(chosen) - 0.5, -0.5))
    if len(bars) > 1:
        add_legend(ax, bars, ["curve axis 1", "curve axis 2"])
    return with_fonts(ax)


def trends(
    model: Any,
    X: Any,
    values: Any = None,
    *,
    columns: Any = 6,
    label: Any = None,
    feature_names: Any = None,
    ax: Any = None,
) -> Array:
    """Columns against position with their trends, one to a panel. Returns an array of axes, three across.

    `values` is as for `diagnostics.trends`. `columns` is how many of the best explained columns to
    show, or their names or numbers.
    """
    smooths = smooth_columns(model, X, values, feature_names=feature_names)
    chosen = choose_columns(smooths.explained, columns, _MOST_TRENDS)
    dots = sample_dots(fitted_model(model), model_rows(model, X), label)
    points, n_across = _cells(smooths.rows, dots.index, chosen), min(len(chosen), 3)
    grid = panels(ax, -(-len(chosen) // n_across), n_across)
    for number, (panel, column) in enumerate(zip(grid.flat, chosen, strict=False)):
        dots.draw(panel, dots.position, points[:, number], 0.5)
        draw_line(panel, smooths.trends.index, smooths.trends.iloc[:, column])
        name, share = smooths.explained.index[column], smooths.explained.iloc[column]
        panel.set_title(f"{literal(name)}\n{share:.0%} explained", size="small")
        panel.set_xlabel("position" if number + n_across >= len(chosen) else "")
        if label is not None and number == n_across - 1:
            dots.explain(panel)
        with_fonts(panel)
    for panel in grid.flat[len(chosen) :]:
        panel.set_axis_off()
    return grid


def heatmap(
    model: Any, X: Any, values: Any = None, *, columns: Any = 30, feature_names: Any = None, ax: Axes | None = None
) -> Axes:
    """Standardised columns, sorted by where they peak, with the rows in curve order. Arguments are as for `trends`.

    Past 300 rows, neighbours in that order are averaged.
    """
    smooths = smooth_columns(model, X, values, feature_names=feature_names)
    chosen = choose_columns(smooths.explained, columns, _MOST_STRIPES)
    chosen = chosen[np.argsort(smooths.trends.to_numpy()[:, chosen].argmax(axis=0), kind="stable")]
    index = sample_index(Rows(smooths.position[:, None]), MOST_POINTS)
    cells = _cells(smooths.rows, index[np.argsort(smooths.position[index])], chosen)
    cells -= cells[0].copy()  # A constant column is then exactly zero.
    cells = (cells - cells.mean(axis=0)) / np.where(cells.any(axis=0), cells.std(axis=0), 1)
    image = np.array([part.mean(axis=0) for part in np.array_split(cells, min(len(cells), _MOST_BINS))]).T

    ax = axes(ax, (7.0, 1.6 + 0.16 * min(len(chosen), _MOST_NAMED_STRIPES)))
    extent = (0, len(smooths.position), len(chosen) - 0.5, -0.5)
    shown = ax.imshow(image, "RdBu_r", vmin=-2.5, vmax=2.5, aspect="auto", interpolation="nearest", extent=extent)
    ax.figure.colorbar(shown, cax=ax.inset_axes((1.02, 0, 0.025, 1)), label="standard deviations", extend="both")
    named = np.arange(0, len(chosen), -(-len(chosen) // _MOST_NAMED_STRIPES))
    ax.set_yticks(named, [literal(name) for name in smooths.explained.index[chosen[named]]], size="small")
    ax.set_xlabel("rows in curve order")
    ax.locator_params("x", nbins=6, integer=True)
    ax.xaxis.set_major_formatter("{x:,.0f}")
    return with_fonts(ax)


def _cells(rows: Rows, index: Array, columns: Array) -> Array:
    return dense(Rows(rows.table[:, columns]).take(index))
