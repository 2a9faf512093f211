"""Axes to draw on, and marks that every picture shares."""

from typing import Any

import numpy as np
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from subcurve.arrays import Array

INK = "#1a1a1a"
GREY = "#a6a6a6"
# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442")
# Further ones for many classes, from Paul Tol's muted scheme.
_MORE = ("#332288", "#882255", "#999933", "#44aa99", "#aa4499", "#117733", "#cc6677")
MARKERS = "os^DvP"


def palette(count: int) -> list[str]:
    colours = (*PALETTE[:-1], *_MORE, PALETTE[-1])  # Yellow comes last, since it hardly shows on white.
    return [colours[number % len(colours)] for number in range(count)]


def darker(colour: str) -> Array:
    return 0.4 * np.array(to_rgb(colour))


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


def draw_line(ax: Axes, x: Any, y: Any, colour: Any = INK, width: float = 1.0, **style: Any) -> None:
    """A line thinner than a dot, so that rows which lie on it still show."""
    halo = patheffects.withStroke(linewidth=width + 1, foreground="white", alpha=0.3)
    ax.plot(x, y, color=colour, linewidth=width, path_effects=[halo], **style)


def mark_start(ax: Axes, point: Array) -> None:
    ax.plot(*point, marker="o", markersize=7, markerfacecolor="white", markeredgecolor=INK, markeredgewidth=1.4)


def mark_tip(ax: Axes, point: Array, lineage: int, size: str = "small") -> None:
    """Each in a ring, or two neighbours would read as one number."""
    ring = {"boxstyle": "circle,pad=0.15", "facecolor": "white", "edgecolor": INK, "linewidth": 0.6, "alpha": 0.85}
    ax.annotate(str(lineage), tuple(point), ha="center", va="center", size=size, color=INK, bbox=ring)


def dot_style(n_points: int, scale: float = 1.0) -> dict[str, Any]:
    """The more points, the smaller and fainter."""
    area = max(scale * min(600 / np.sqrt(n_points), 30), 4)
    return {"s": area, "alpha": 0.85 if n_points < 3_000 else 0.55, "linewidths": 0, "rasterized": n_points > 3_000}


def frame_bulk(ax: Axes, x: Array, y: Array, reach: float | None = None) -> None:
    """Leave out of view, and count, the few points so far off that they would squash the rest.

    Where `x` is position, far is judged by the fit's own positions, from 0 to `reach`.
    """
    hidden = np.zeros(len(x), bool)
    for values, set_limits in ((x, ax.set_xlim), (y, ax.set_ylim)):
        low, high = np.quantile(values, [0.01, 0.99], method="nearest")
        low, high = (0, reach) if reach is not None and values is x else (low, high)
        far = (values < low - 3 * (high - low)) | (values > high + 3 * (high - low))
        if high > low and far.any() and not far.all():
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
