"""Pictures of what the columns do along the curve or tree."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes

from subcurve.arrays import Array
from subcurve.blocks.rows import Rows
from subcurve.diagnostics.columns import Smooths
from subcurve.diagnostics.plane import curve_plane
from subcurve.diagnostics.tables import column_names, fitted_skeleton
from subcurve.plot import canvas
from subcurve.plot.canvas import GREY, INK, PALETTE, axes, draw_line, panels
from subcurve.plot.choice import choose_columns, choose_trends
from subcurve.plot.rows import axis_names
from subcurve.plot.scene import Scene, scene_at
from subcurve.plot.smooths import cells, smooths_of
from subcurve.plot.strands import branch_vertices
from subcurve.plot.text import add_legend, literal, with_fonts

_MOST_BARS = 60
_MOST_TRENDS = 24
_MOST_STRIPES = 2_000
_MOST_NAMED_STRIPES = 60
_MOST_BINS = 300
_DIVERGING = colormaps["RdBu_r"].with_extremes(bad=GREY)


def loadings(model: Any, *, columns: Any = 15, feature_names: Any = None, ax: Axes | None = None) -> Axes:
    """Each column's weight in the fit's two leading principal axes, or in the direction of a straight fit.

    Parameters
    ----------
    model, feature_names, ax
        As for `curve`.
    columns : int or sequence
        How many of the heaviest columns to show, or their names or numbers.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from subcurve import SubspaceCurve, datasets
    >>> model = SubspaceCurve().fit(datasets.make_curve("arc", 200, n_noise=2).X)
    >>> sorted(name.get_text() for name in loadings(model, columns=2).get_yticklabels())
    ['x0', 'x1']
    """
    fitted = fitted_skeleton(model)
    weights = curve_plane(fitted)[1][: model.n_dims_]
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
        add_legend(ax, bars, axis_names(fitted))
    return with_fonts(ax)


def trends(
    model: Any,
    X: Any,
    values: Any = None,
    *,
    columns: Any = 6,
    label: Any = None,
    period: float | None = None,
    palette: Any = None,
    feature_names: Any = None,
    batch: Any = None,
    covariates: Any = None,
    errors: Any = None,
    ax: Any = None,
) -> Array:
    """Columns against position with their trends, one to a panel. On a tree, the trend forks into the lineages.

    Parameters
    ----------
    model, X, label, period, palette, batch, covariates, errors
        As for `curve`.
    values : table with the rows of `X`, optional
        What to show in place of `X`, such as all genes. It may be sparse.
    columns : int or sequence
        How many of the best explained columns to show, or their names or numbers.
    feature_names : sequence of str, optional
        Names for the columns of `values`, or else of `X`.
    ax : matplotlib.axes.Axes or array of them, optional
        One subplot to divide, or one for each panel.

    Returns
    -------
    array of matplotlib.axes.Axes, three across

    Examples
    --------
    >>> from subcurve import SubspaceCurve, datasets
    >>> X = datasets.make_curve("arc", 200, n_noise=2).X
    >>> trends(SubspaceCurve().fit(X), X, columns=["x0", "x1"]).shape
    (1, 2)
    """
    smooths = smooths_of(model, X, values, feature_names, batch, covariates, errors)
    scene = scene_at(model, smooths.places)
    dots = scene.dots(label, period, palette, smooths.places.used, by_lineage=True)
    chosen = choose_trends(smooths, columns, _MOST_TRENDS)
    points, n_across = cells(smooths, dots.index, chosen, values is None), min(len(chosen), 3)
    grid = panels(ax, -(-len(chosen) // n_across), n_across)
    for number, (panel, column) in enumerate(zip(grid.flat, chosen, strict=False)):
        dots.colours.draw(panel, dots.position, points[:, number], 0.5, scene.reach)
        _draw_trend(panel, scene, smooths, column, coloured=label is None)
        name, share = smooths.explained.index[column], smooths.explained.iloc[column]
        panel.set_title(f"{literal(name)}\n{share:.0%} explained", size="small")
        panel.set_xlabel("position" if number + n_across >= len(chosen) else "")
        if (label is not None or scene.branched) and number == n_across - 1:
            dots.colours.explain(panel)
        with_fonts(panel)
    for panel in grid.flat[len(chosen) :]:
        panel.set_axis_off()
    return grid


def heatmap(
    model: Any,
    X: Any,
    values: Any = None,
    *,
    columns: Any = 30,
    label: Any = None,
    period: float | None = None,
    palette: Any = None,
    feature_names: Any = None,
    batch: Any = None,
    covariates: Any = None,
    errors: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Standardised columns, sorted by where they peak, with the rows in order: on a tree, branch by branch.

    Past 300 rows, neighbours in that order are averaged. Missing cells are grey.

    Parameters
    ----------
    model, X, values, columns, period, palette, feature_names, batch, covariates, errors
        As for `trends`.
    label : array of shape (n_rows,), optional
        Values to show in a strip of colour along the top.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from subcurve import SubspaceCurve, datasets
    >>> X = datasets.make_curve("arc", 200, n_noise=2).X
    >>> heatmap(SubspaceCurve().fit(X), X).images[0].get_array().shape
    (4, 200)
    """
    smooths = smooths_of(model, X, values, feature_names, batch, covariates, errors)
    scene = scene_at(model, smooths.places)
    dots = scene.dots(label, period, palette, smooths.places.used)
    chosen = choose_trends(smooths, columns, _MOST_STRIPES)
    nodes = smooths.nodes[:, chosen]
    # On a plateau the very top could be anywhere, so the peak is where a trend first comes near it.
    chosen = chosen[
        np.argsort((nodes >= nodes.max(axis=0) - 0.1 * np.ptp(nodes, axis=0)).argmax(axis=0), kind="stable")
    ]
    order = np.lexsort((dots.position, dots.branch))
    table = pd.DataFrame(cells(smooths, dots.index[order], chosen, values is None))
    table -= table.min()  # A constant column is then exactly zero.
    table = (table - table.mean()) / table.std(ddof=0).replace(0, 1)
    image = table.groupby(np.arange(len(order)) * min(len(order), _MOST_BINS) // len(order)).mean().T

    ax = axes(ax, (7.0, 1.6 + 0.16 * min(len(chosen), _MOST_NAMED_STRIPES)))
    n_rows = len(smooths.places.used)
    style: dict[str, Any] = {"aspect": "auto", "interpolation": "nearest"}
    shown = ax.imshow(image, _DIVERGING, vmin=-2.5, vmax=2.5, extent=(0, n_rows, len(chosen) - 0.5, -0.5), **style)
    if label is None:
        bar: dict[str, Any] = {"cax": ax.inset_axes((1.02, 0, 0.025, 1))}
    else:
        ax.imshow(dots.colours.rgba[None, order], extent=(0, n_rows, -0.7, -0.7 - max(len(chosen) / 25, 0.4)), **style)
        ax.set_ylim(bottom=len(chosen) - 0.5)
        dots.colours.explain(ax)
        bar = {"ax": ax, "location": "bottom", "shrink": 0.4, "pad": 0.02}
    ax.figure.colorbar(shown, label="standard deviations", extend="both", **bar)
    named = np.arange(0, len(chosen), -(-len(chosen) // _MOST_NAMED_STRIPES))
    ax.set_yticks(named, [literal(name) for name in smooths.explained.index[chosen[named]]], size="small")
    if scene.branched:
        branches = model.branches_
        _divide_branches(ax, branches, np.bincount(dots.branch, minlength=len(branches)) * n_rows / len(order))
    else:
        ax.set_xlabel("rows in curve order")
        ax.locator_params("x", nbins=6, integer=True)
        ax.xaxis.set_major_formatter("{x:,.0f}")
    return with_fonts(ax)


def _draw_trend(ax: Axes, scene: Scene, smooths: Smooths, column: int, coloured: bool) -> None:
    """A branch that ends a lineage carries its number, and its colour unless the colours stand for something else."""
    lineages = scene.model.branches_["lineage"].to_numpy() if scene.branched else [-1]
    swatches = canvas.palette(max(lineages) + 1)
    grid = smooths.places.grid
    for lineage, vertices in zip(lineages, branch_vertices(grid.graph), strict=True):
        x, y = grid.position if grid.graph.closed else grid.position[vertices], smooths.nodes[vertices, column]
        # Darker than the dots of its own colour, among which it runs.
        draw_line(ax, x, y, canvas.darker(swatches[lineage]) if coloured and lineage >= 0 else INK)
        if lineage >= 0:
            canvas.mark_tip(ax, np.array([x[-1], y[-1]]), lineage, "x-small")


def _divide_branches(ax: Axes, branches: pd.DataFrame, counts: Array) -> None:
    """Name each stretch of rows by the lineages that pass through its branch. Their numbers are consecutive."""
    first, last = branches["lineage"].to_numpy().copy(), branches["lineage"].to_numpy().copy()
    for branch in np.flatnonzero(first < 0)[::-1]:  # Children come after their parent.
        children = (branches["parent"] == branch).to_numpy()
        first[branch], last[branch] = first[children].min(), last[children].max()
    names = np.array([str(low) if low == high else f"{low}-{high}" for low, high in zip(first, last, strict=True)])
    ends, has_room = np.cumsum(counts), counts > 0.018 * counts.sum() * np.char.str_len(names)
    ax.set_xticks((ends - counts / 2)[has_room], names[has_room], size="small")
    ax.set_xlabel("rows in order along each branch, named by its lineages")
    for end in ends[:-1]:
        ax.axvline(end, color=INK, linewidth=0.8)
