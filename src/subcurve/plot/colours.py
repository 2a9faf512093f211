"""A colour for each row, and the key that explains it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize, to_rgba, to_rgba_array
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.lines import Line2D
from matplotlib.markers import MarkerStyle

from subcurve.arrays import Array
from subcurve.plot.canvas import GREY, MARKERS, dot_style, frame_bulk, palette
from subcurve.plot.labels import MOST_CLASSES, as_numbers, class_names
from subcurve.plot.text import add_legend, literal, with_fonts
from subcurve.ranks import agreement

# Neither scale reaches black, which is for the line, or white, which is the page.
ORDERED = ListedColormap(colormaps["viridis"](np.linspace(0.1, 0.97, 256)), "ordered")
_TURN = 2 * np.pi * np.linspace(0, 1, 256)[:, None]
CYCLIC = ListedColormap([0.56, 0.52, 0.54] + [0.38, 0.24, 0.38] * np.cos(_TURN + np.array([3.3, 2.0, 0.2])), "cyclic")
_ONCE_ROUND = 0.6  # the least agreement with position at which a label counts as going round a loop


@dataclass(frozen=True)
class Colours:
    """`rgba` has a row for each dot. The key is a bar for `scale`, or else `classes` in their `swatches`."""

    rgba: Array
    title: object
    scale: ScalarMappable | None = None
    classes: pd.Categorical | None = None
    swatches: Any = ()
    dated: bool = False
    rest: str = "other or none"  # what grey stands for

    def draw(self, ax: Axes, x: Array, y: Array, size: float = 1.0, reach: float | None = None) -> None:
        """Dots with a missing coordinate are left out. `reach` is as for `frame_bulk`."""
        seen = np.isfinite(x) & np.isfinite(y)
        if not seen.any():
            return
        # One collection in random order, so that no class hides another.
        dots = ax.scatter(x[seen], y[seen], c=self.rgba[seen], **dot_style(int(seen.sum()), size))
        if self.classes is not None and self.scale is None:
            styles = map(MarkerStyle, MARKERS)
            paths = [style.get_path().transformed(style.get_transform()) for style in styles]
            dots.set_paths([paths[code % len(paths)] for code in self.classes.codes[seen]])
        frame_bulk(ax, x[seen], y[seen], reach)

    def explain(self, ax: Axes, room: bool = True) -> None:
        """Put a colour bar or a legend beside `ax`. Without `room`, the layout sets no space aside for it."""
        names = [] if self.classes is None else class_names(self.classes)
        if self.scale is not None:
            bar = ax.figure.colorbar(self.scale, cax=ax.inset_axes((1.03, 0, 0.035, 1)), label=literal(self.title))
            if self.dated:
                bar.locator = AutoDateLocator()
                bar.formatter = ConciseDateFormatter(bar.locator)
            elif names:
                named = range(0, len(names), -(-len(names) // 10))
                bar.set_ticks(named, labels=[literal(names[code]) for code in named])
            with_fonts(bar.ax)
        elif self.classes is not None:
            keys = enumerate(self.swatches)
            handles = [Line2D([], [], color=c, marker=MARKERS[i % len(MARKERS)], linestyle="") for i, c in keys]
            if self.classes.isna().any():
                handles.append(Line2D([], [], color=GREY, marker=MARKERS[-1], linestyle=""))
            add_legend(ax, handles, [*names, self.rest][: len(handles)], self.title)
        for key in (*ax.child_axes, ax.get_legend()):
            if key is not None:
                key.set_in_layout(room)


def by_number(values: Array, title: object, span: tuple[float, float], cyclic: bool, **key: Any) -> Colours:
    scale = ScalarMappable(Normalize(*span), CYCLIC if cyclic else ORDERED)
    return Colours(np.where(np.isnan(values)[:, None], to_rgba(GREY), scale.to_rgba(values)), title, scale, **key)


def by_class(classes: pd.Categorical, title: object, swatches: Any) -> Colours:
    return Colours(to_rgba_array([*swatches, GREY])[classes.codes], title, classes=classes, swatches=swatches)


def by_label(label: Any, index: Array, title: object, period: float | None, loop_position: Array | None) -> Colours:
    """For the rows `index` of what `read_label` gave, on a scale that all its rows share.

    That is cyclic if the label has a `period`, or goes once round with `loop_position`.
    """
    is_classes = isinstance(label, pd.Categorical)
    if is_classes and not label.ordered:
        return by_class(label[index], title, palette(len(label.categories)))
    values = as_numbers(label)
    cyclic = period is not None or (loop_position is not None and _goes_round(values[index], loop_position))
    if is_classes and (count := len(label.categories)) <= MOST_CLASSES:
        places = np.linspace(0, 1, count, endpoint=not cyclic)
        if period is not None:
            places = as_numbers(pd.Categorical(label.categories, label.categories, ordered=True)) / period % 1
        return by_class(label[index], title, (CYCLIC if cyclic else ORDERED)(places))
    title = title or "label"
    if period is not None:
        return by_number(values[index] % period, title, (0, period), True)
    if is_classes:
        codes = np.where(label.codes < 0, np.nan, label.codes)
        return by_number(codes[index], title, (0, count - (not cyclic)), cyclic, classes=label[index])
    values = date2num(label) if (dated := label.dtype.kind == "M") else values
    levels = np.unique(values[np.isfinite(values)])
    # On a cycle, the last value lies one step before the first.
    step = np.ptp(levels) / max(len(levels) - 1, 1)
    return by_number(values[index], title, (levels[0], levels[-1] + step * cyclic), cyclic, dated=dated)


def _goes_round(values: Array, position: Array) -> bool:
    """Two classes always would, and so would one."""
    known = np.isfinite(values)
    return len(np.unique(values[known])) > 2 and agreement(values[known], position[known], True) > _ONCE_ROUND
