"""Axes to draw on, and marks that every picture shares."""

from typing import Any

import numpy as np
from matplotlib import patheffects
from matplotlib.axes import Axes

from subcurve.arrays import Array

INK = "#1a1a1a"
GREY = "#a6a6a6"
# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442")
MARKERS = "os^DvP"


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.4)) -> Axes:
    if ax is None:
        from matplotlib import pyplot  # Only here, so that drawing on given axes needs no backend.

        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes, or None for a new figure; got {type(ax).__name__}.")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def panels(ax: Any, n_rows: int, n_columns: int) -> Array:
    """A grid of axes: those given, or new ones that take the place of one."""
    if ax is not None and not isinstance(ax, Axes):
        if np.size(ax) != n_rows * n_columns:
            raise ValueError(f"ax must be one Axes to divide, or {n_rows} x {n_columns} of them; got {np.size(ax)}.")
        grid = np.reshape(ax, (n_rows, n_columns))
    else:
        whole = axes(ax, (2.5 * n_columns + 1.6, 2.1 * n_rows + 0.6))
        if (place := whole.get_subplotspec()) is None:
            raise ValueError("ax cannot be divided into panels. Make it with subplots(), or give an array of Axes.")
        grid = np.asarray(place.subgridspec(n_rows, n_columns).subplots(squeeze=False))
        whole.remove()
    for panel in grid.flat:
        axes(panel)
    return grid


def draw_line(ax: Axes, x: Any, y: Any) -> None:
    """A line that shows against points of any colour."""
    ax.plot(x, y, color=INK, linewidth=1.8, path_effects=[patheffects.withStroke(linewidth=3.6, foreground="white")])


def dot_style(n_points: int, scale: float = 1.0) -> dict[str, Any]:
    """The more points, the smaller and fainter."""
    area = scale * float(np.clip(500 / np.sqrt(n_points), 3, 30))
    return {"s": area, "alpha": 0.85 if n_points < 3_000 else 0.55, "linewidths": 0, "rasterized": n_points > 3_000}


def frame_bulk(ax: Axes, x: Array, y: Array) -> None:
    """Leave out of view, and count, the few points so far off that they would squash the rest."""
    hidden = np.zeros(len(x), bool)
    for values, set_limits in ((x, ax.set_xlim), (y, ax.set_ylim)):
        low, high = np.quantile(values, [0.01, 0.99], method="nearest")
        far = (values < low - 3 * (high - low)) | (values > high + 3 * (high - low))
        if high > low and far.any():
            margin = 0.05 * np.ptp(values[~far])
            set_limits(values[~far].min() - margin, values[~far].max() + margin)
            hidden |= far
    if hidden.any():
        ax.text(1, 1, f"{hidden.sum():,} out of view", transform=ax.transAxes, ha="right", va="top", size="x-small")


def say(ax: Axes, message: str) -> Axes:
    """A message in place of a picture."""
    ax.text(0.5, 0.5, message, transform=ax.transAxes, ha="center", va="center")
    ax.set_axis_off()
    return ax
