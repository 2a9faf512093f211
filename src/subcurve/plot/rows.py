"""Pictures of the rows round the curve or tree."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from subcurve.arrays import Array
from subcurve.blocks.rows import Rows
from subcurve.diagnostics.columns import smoothed
from subcurve.diagnostics.places import place_rows
from subcurve.diagnostics.plane import curve_plane
from subcurve.diagnostics.resampling import Bootstrap, band_limits, band_points
from subcurve.diagnostics.sums import Columns
from subcurve.diagnostics.tables import column_names, dense, sample_index, subset, table_rows
from subcurve.model import CurveModel
from subcurve.plot.canvas import INK, PALETTE, axes, dot_style, draw_line, frame_bulk, mark_start, mark_tip, panels
from subcurve.plot.choice import choose_trends
from subcurve.plot.scene import MOST_POINTS, scene_at, scene_of
from subcurve.plot.smooths import cells, smooths_of, trend_df
from subcurve.plot.strands import one_line, tip_vertices
from subcurve.plot.text import add_legend, literal, with_fonts
from subcurve.skeleton.graph import Graph

_MOST_PAIRED = 8
_MEDIAN_BINS = 25
_PATH_EDGES = 300
_ROUNDING = 1e-12  # of a column's scale; an exact fit's rounding errors would look like a pattern


def curve(
    model: Any,
    X: Any,
    *,
    label: Any = None,
    period: float | None = None,
    palette: Any = None,
    embedding: Any = None,
    band: Bootstrap | None = None,
    feature_names: Any = None,
    batch: Any = None,
    covariates: Any = None,
    errors: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The rows and the curve or tree, in its two leading principal axes, or in the columns if there are two.

    A tree's plane is tilted to part its branches. A white dot marks the start or the root.
    The tips of a tree carry the numbers of their lineages.

    Parameters
    ----------
    model : fitted SubspaceCurve, PrincipalCurve or SubspaceTree
    X : table with the model's columns
    label : array of shape (n_rows,), optional
        Values to colour by, in place of position.
    period : float, optional
        The length of one cycle of `label`, such as 24, for a cyclic colour scale.
    palette : dict, optional
        A colour for each class of `label`.
    embedding : table of shape (n_rows, 2), optional
        Coordinates to draw in, such as a UMAP. The line is then their trend.
    band : Bootstrap, optional
        The result of `diagnostics.bootstrap` for this model.
    feature_names : sequence of str, optional
        Names for the columns, in place of the table's own.
    batch, covariates, errors : optional
        As for `transform`. Rows are drawn without their offsets.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from subcurve import SubspaceCurve, datasets
    >>> data = datasets.make_curve("arc", 200, n_noise=2)
    >>> curve(SubspaceCurve().fit(data.X), data.X, label=data.position).get_xlabel()
    'curve axis 1'
    """
    known = batch, covariates, errors
    scene = scene_of(model, X, *known)
    fitted, dots, names = scene.fitted, scene.dots(label, period, palette), column_names(scene.rows, feature_names)
    if band is not None:
        _check_band(band, fitted, embedding)
    in_columns = len(names) == 2 and model.scaling_ != "abundance"
    if embedding is not None:
        if np.ndim(embedding) != 2 or np.shape(embedding)[1] != 2:
            raise ValueError(f"embedding must have 2 columns; got shape {np.shape(embedding)}. Pass embedding[:, :2].")
        given, places = table_rows(embedding, "embedding", len(scene.rows)), place_rows(model, X, *known)
        places = replace(places, offsets=places.offsets[:, :1])  # The rows are drawn where the embedding has them.
        path = smoothed(
            places, Columns(given, places.used, np.arange(2)), trend_df(model), pd.RangeIndex(2), False
        ).nodes
        points, graph = dense(given.take(dots.index)), places.grid.graph
        titles = ["embedding 1", "embedding 2"] if given.column_names is None else list(given.column_names)
    else:
        if in_columns:
            view, origin, titles = np.diag(fitted.scaler.scale), fitted.scaler.centre, list(names)
        else:
            view, origin = curve_plane(fitted)[0] * fitted.unit, np.zeros(2)
            titles = ["along the line", "across the line"] if model.n_dims_ == 1 else axis_names(fitted)

        def seen(rows: Rows) -> Array:
            return rows.stack(lambda *block: fitted.read(*block).rows.times(view)) + origin

        # Not by way of the columns: abundances cannot be negative there, which would bend the line.
        even = fitted.curve.resampled(_PATH_EDGES)
        points, graph = seen(subset(scene.rows, dots.index)), even.graph
        path = even.vertices @ (fitted.loadings @ view) + origin

    ax = axes(ax)
    dots.colours.draw(ax, *points.T)
    if band is not None:
        middle, *refits = (seen(Rows(band.curve.to_numpy() + off)) for off in (0, *band.deviations))
        for part in np.split(np.arange(len(middle)), len(graph.lineages)):
            _draw_band(ax, middle[part], (np.array(refits) - middle)[:, part], band.level)
    x, y = one_line(graph, path).T
    draw_line(ax, x, y, width=1.2)
    _mark_ends(ax, graph, path)
    width, height = np.ptp(ax.get_xlim()), np.ptp(ax.get_ylim())
    # True angles, unless the axes have different units or that would flatten the picture.
    if not (in_columns and model.scaling_ == "columns") and height / 3 < width < 4 * height:
        ax.set_aspect("equal", adjustable="datalim" if ax.get_autoscale_on() else "box")
    ax.set(xlabel=literal(titles[0], 50), ylabel=literal(titles[1], 40))
    dots.colours.explain(ax)
    return with_fonts(ax)


def pairs(
    model: Any,
    X: Any,
    values: Any = None,
    *,
    columns: Any = 4,
    label: Any = None,
    period: float | None = None,
    palette: Any = None,
    feature_names: Any = None,
    batch: Any = None,
    covariates: Any = None,
    errors: Any = None,
    ax: Any = None,
) -> Array:
    """The rows in each pair of some columns, with the line that the two columns' trends trace.

    Parameters
    ----------
    model, X, values, columns, label, period, palette, feature_names, batch, covariates, errors, ax
        As for `trends`.

    Returns
    -------
    square array of matplotlib.axes.Axes

    Examples
    --------
    >>> from subcurve import SubspaceCurve, datasets
    >>> X = datasets.make_curve("arc", 200, n_noise=2).X
    >>> pairs(SubspaceCurve().fit(X), X, columns=3).shape
    (2, 2)
    """
    smooths = smooths_of(model, X, values, feature_names, batch, covariates, errors)
    dots = scene_at(model, smooths.places).dots(label, period, palette, smooths.places.used)
    chosen, names = choose_trends(smooths, columns, _MOST_PAIRED), smooths.explained.index
    if len(chosen) < 2:
        raise ValueError("pairs needs at least 2 columns. For one, use trends.")
    points = cells(smooths, dots.index, chosen, values is None)
    path = one_line(smooths.places.grid.graph, smooths.nodes[:, chosen])
    grid = panels(ax, len(chosen) - 1, len(chosen) - 1)
    for (row, column), panel in np.ndenumerate(grid):
        if column > row:
            panel.set_axis_off()
            continue
        dots.colours.draw(panel, points[:, column], points[:, row + 1], 0.5)
        draw_line(panel, path[:, column], path[:, row + 1])
        panel.locator_params(nbins=4)
        panel.set_xlabel(literal(names[chosen[column]], 22) if row == len(grid) - 1 else "", size="small")
        panel.set_ylabel(literal(names[chosen[row + 1]], 20) if column == 0 else "", size="small")
    # Beside the whole grid's first panel there is room to spare, so the key should claim none.
    dots.colours.explain(grid[0, 0], room=len(grid) == 1)
    for panel in grid.flat:
        with_fonts(panel)
    return grid


def residuals(
    model: Any, X: Any, *, batch: Any = None, covariates: Any = None, errors: Any = None, ax: Axes | None = None
) -> Axes:
    """Each row's distance from the fit, in all columns and their own units, against its position.

    Parameters
    ----------
    model, X, batch, covariates, errors, ax
        As for `curve`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from subcurve import SubspaceCurve, datasets
    >>> X = datasets.make_curve("arc", 200).X
    >>> residuals(SubspaceCurve().fit(X), X).get_ylabel()
    'distance from the fit'
    """
    scene = scene_of(model, X, batch, covariates, errors)
    placed, index = scene.place(sample_index(scene.rows, MOST_POINTS))
    position, distance, outlier = placed.position[index], placed.distance[index], placed.outlier[index]
    distance = np.where(distance > _ROUNDING * scene.fitted.scaler.scale.min(), distance, 0)
    ax, style = axes(ax), dot_style(len(position))
    keys: dict[str, Any] = {"row": ax.scatter(position[~outlier], distance[~outlier], color=PALETTE[4], **style)}
    if outlier.any():
        style |= {"s": max(style["s"], 14), "alpha": 0.9}
        keys["outlier"] = ax.scatter(position[outlier], distance[outlier], color=PALETTE[5], marker="^", **style)
    stretches = np.array_split(np.argsort(position), np.clip(len(position) // 12, 1, _MEDIAN_BINS))
    draw_line(ax, *np.array([(np.median(position[rows]), np.median(distance[rows])) for rows in stretches]).T)
    keys["median"] = ax.lines[-1]
    frame_bulk(ax, position, distance, scene.reach)
    ax.set(xlabel="position", ylabel="distance from the fit")
    if distance.min() <= np.median(distance) / 2:  # In many columns no row is near, and zero would flatten the rest.
        ax.set_ylim(bottom=0)
    add_legend(ax, list(keys.values()), list(keys))
    return ax


def axis_names(fitted: CurveModel) -> list[str]:
    return [f"{'tree' if fitted.curve.graph.n_tips > 2 else 'curve'} axis {number}" for number in (1, 2)]


def _mark_ends(ax: Axes, graph: Graph, path: Array) -> None:
    """A dot at the start; then the number of each lineage at its tip, or on a curve an arrowhead a little way along."""
    mark_start(ax, path[0])
    if len(graph.lineages) > 1:
        for lineage, tip in enumerate(path[tip_vertices(graph)]):
            mark_tip(ax, tip, lineage)
        return
    arrow = {"arrowstyle": "-|>", "facecolor": INK, "edgecolor": "white", "linewidth": 0.6, "mutation_scale": 18}
    ahead = len(path) // 12
    ax.annotate("", tuple(path[ahead + 1]), tuple(path[ahead]), arrowprops={**arrow, "shrinkA": 0, "shrinkB": 0})


def _check_band(band: Any, fitted: CurveModel, embedding: Any) -> None:
    if not isinstance(band, Bootstrap):
        raise TypeError(f"band must be the result of diagnostics.bootstrap(model, X); got {type(band).__name__}.")
    if embedding is not None:
        raise ValueError("A band is known only in the fitted columns, not in an embedding. Leave out one of the two.")
    ours = band_points(fitted)[1]
    if ours.shape != band.curve.shape or not np.allclose(ours, band.curve, rtol=1e-9, atol=1e-9 * np.ptp(ours)):
        raise ValueError("band belongs to another fit, or to this one before it was oriented. Run bootstrap again.")


def _draw_band(ax: Axes, path: Array, deviations: Array, level: float) -> None:
    """Shade across the curve as far as the refits strayed."""
    across = np.gradient(path, axis=0)[:, ::-1] * [1, -1]
    across /= np.maximum(np.linalg.norm(across, axis=1, keepdims=True), np.finfo(float).tiny)
    low, high = (path + limit[:, None] * across for limit in band_limits((deviations * across).sum(axis=2), level))
    # One path of triangles that all wind the same way fills as their union. Separate patches would show
    # seams and overlaps, and one outline would cancel itself where the curve crosses or turns sharply.
    triangles = np.hstack([[low[:-1], low[1:], high[1:]], [low[:-1], high[1:], high[:-1]]]).swapaxes(0, 1)
    clockwise = np.linalg.det(np.diff(triangles, axis=1)) < 0
    triangles[clockwise] = triangles[clockwise, ::-1]
    ax.add_patch(PathPatch(Path.make_compound_path_from_polys(triangles), facecolor=INK, alpha=0.25, linewidth=0))
    ax.autoscale_view()
