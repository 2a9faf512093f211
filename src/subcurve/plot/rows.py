"""Pictures of the rows round the curve."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from subcurve.arrays import Array
from subcurve.blocks.rows import Rows
from subcurve.diagnostics.columns import N_NODES, TREND_DF, smooth_columns
from subcurve.diagnostics.plane import curve_plane
from subcurve.diagnostics.resampling import Bootstrap, band_limits
from subcurve.diagnostics.tables import column_names, dense, fitted_model, model_rows, table_rows
from subcurve.model import CurveModel
from subcurve.plot.canvas import INK, PALETTE, axes, dot_style, draw_line, frame_bulk, panels
from subcurve.plot.choice import choose_columns
from subcurve.plot.colours import sample_dots
from subcurve.plot.text import add_legend, literal, with_fonts
from subcurve.skeleton.skeleton import Location

_MOST_PAIRED = 8
_MEDIAN_BINS = 25
_ROUNDING = 1e-12  # of a column's scale; an exact fit's rounding errors would look like a pattern


def curve(
    model: Any,
    X: Any,
    *,
    label: Any = None,
    embedding: Any = None,
    band: Bootstrap | None = None,
    feature_names: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The rows and the curve, in the curve's two leading principal axes, or in the columns if there are two.

    Parameters
    ----------
    label : one value for each row to colour by, in place of position
    embedding : (n_rows, 2) coordinates to draw in, such as a UMAP; the curve is then their trend
    band : the result of `diagnostics.bootstrap` for this model
    """
    fitted, rows = fitted_model(model), model_rows(model, X)
    dots, names = sample_dots(fitted, rows, label), column_names(rows, feature_names)
    if band is not None:
        _check_band(band, fitted, embedding)
    to_scale = not model.standardize or len(names) > 2
    if embedding is not None:
        given = table_rows(embedding, "embedding", len(rows))
        if given.table.shape[1] != 2:
            raise ValueError(f"embedding must have 2 columns; got {given.table.shape[1]}. Pass embedding[:, :2].")
        df = float(np.clip(model.df_, TREND_DF, N_NODES / 2))
        points, path = dense(given.take(dots.index)), smooth_columns(model, X, embedding, df).trends.to_numpy()
        titles = ["embedding 1", "embedding 2"] if given.column_names is None else list(given.column_names)
    else:
        if len(names) == 2:
            view, origin, titles = np.diag(fitted.scaler.scale), fitted.scaler.centre, list(names)
        else:
            view, origin = curve_plane(fitted)[0] * fitted.unit, np.zeros(2)
            titles = ["along the line", "across the line"] if model.n_dims_ == 1 else ["curve axis 1", "curve axis 2"]

        def seen(table: Rows) -> Array:
            return table.stack(lambda block: fitted.scaler.apply(block).times(view)) + origin

        points, path = seen(dots.rows), seen(Rows(_path(fitted)))

    ax = axes(ax)
    dots.draw(ax, *points.T)
    if band is not None:
        deviations = band.deviations @ (view / fitted.scaler.scale[:, None]).astype(np.float32)
        _draw_band(ax, seen(Rows(band.curve.to_numpy())), deviations, band.level)
    draw_line(ax, *path.T)
    _mark_start(ax, path)
    width, height = np.ptp(ax.get_xlim()), np.ptp(ax.get_ylim())
    if to_scale and height / 3 < width < 4 * height:  # True angles, unless that would flatten the picture.
        ax.set_aspect("equal", adjustable="datalim" if ax.get_autoscale_on() else "box")
    ax.set(xlabel=literal(titles[0], 50), ylabel=literal(titles[1], 40))
    dots.explain(ax)
    return with_fonts(ax)


def pairs(
    model: Any, X: Any, *, columns: Any = 4, label: Any = None, feature_names: Any = None, ax: Any = None
) -> Array:
    """The rows and the curve in each pair of some original columns. Returns a square array of axes.

    `columns` is how many of the best explained columns to show, or their names or numbers.
    """
    smooths = smooth_columns(model, X, feature_names=feature_names)
    chosen, names = choose_columns(smooths.explained, columns, _MOST_PAIRED), smooths.explained.index
    if len(chosen) < 2:
        raise ValueError("pairs needs at least 2 columns. For one, use trends.")
    dots = sample_dots(fitted_model(model), smooths.rows, label)
    points, path = dense(dots.rows.table[:, chosen]), _path(fitted_model(model))[:, chosen]
    grid = panels(ax, len(chosen) - 1, len(chosen) - 1)
    for (row, column), panel in np.ndenumerate(grid):
        if column > row:
            panel.set_axis_off()
            continue
        dots.draw(panel, points[:, column], points[:, row + 1], 0.5)
        draw_line(panel, path[:, column], path[:, row + 1])
        panel.locator_params(nbins=4)
        panel.set_xlabel(literal(names[chosen[column]], 22) if row == len(grid) - 1 else "", size="small")
        panel.set_ylabel(literal(names[chosen[row + 1]], 20) if column == 0 else "", size="small")
    # Beside the whole grid's first panel there is room to spare, so the key should claim none.
    dots.explain(grid[0, 0])
    if len(grid) > 1:
        for key in (*grid[0, 0].child_axes, grid[0, 0].get_legend()):
            if key is not None:
                key.set_in_layout(False)
    for panel in grid.flat:
        with_fonts(panel)
    return grid


def residuals(model: Any, X: Any, *, ax: Axes | None = None) -> Axes:
    """Each row's distance from the curve, in all columns and their own units, against its position."""
    fitted = fitted_model(model)
    described = sample_dots(fitted, model_rows(model, X)).rows.stack(fitted.describe)
    position, distance = fitted.curve.position(Location.of(described)) * fitted.unit, described[:, 2]
    outlier = described[:, 3] < 0.5
    distance = np.where(distance > _ROUNDING * fitted.scaler.scale.min(), distance, 0)
    ax, style, outlier = axes(ax), dot_style(len(position)), outlier > 0
    keys: dict[str, Any] = {"row": ax.scatter(position[~outlier], distance[~outlier], color=PALETTE[0], **style)}
    if outlier.any():
        style |= {"s": max(style["s"], 14), "alpha": 0.9}
        keys["outlier"] = ax.scatter(position[outlier], distance[outlier], color=PALETTE[5], marker="^", **style)
    stretches = np.array_split(np.argsort(position), np.clip(len(position) // 12, 1, _MEDIAN_BINS))
    draw_line(ax, *np.array([(np.median(position[rows]), np.median(distance[rows])) for rows in stretches]).T)
    keys["median"] = ax.lines[-1]
    frame_bulk(ax, position, distance)
    ax.set(xlabel="position", ylabel="distance from the curve")
    if distance.min() <= np.median(distance) / 2:  # In many columns no row is near, and zero would flatten the rest.
        ax.set_ylim(bottom=0)
    add_legend(ax, list(keys.values()), list(keys))
    return ax


def _path(fitted: CurveModel) -> Array:
    return fitted.point(np.linspace(0, fitted.length, 300))


def _mark_start(ax: Axes, path: Array) -> None:
    """A dot at the start, and an arrowhead a little way along."""
    ax.plot(*path[0], marker="o", markersize=8, markerfacecolor="white", markeredgecolor=INK, markeredgewidth=1.8)
    arrow = {"arrowstyle": "-|>", "facecolor": INK, "edgecolor": "white", "linewidth": 0.6, "mutation_scale": 24}
    ahead = len(path) // 12
    ax.annotate("", tuple(path[ahead + 1]), tuple(path[ahead]), arrowprops={**arrow, "shrinkA": 0, "shrinkB": 0})


def _check_band(band: Any, fitted: CurveModel, embedding: Any) -> None:
    if not isinstance(band, Bootstrap):
        raise TypeError(f"band must be the result of diagnostics.bootstrap(model, X); got {type(band).__name__}.")
    if embedding is not None:
        raise ValueError("A band is known only in the fitted columns, not in an embedding. Leave out one of the two.")
    ours = fitted.point(band.curve.index.to_numpy())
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
