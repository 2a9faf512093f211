"""Colour a sample of rows by their position or by a label."""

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
from subcurve.blocks.rows import Rows
from subcurve.diagnostics.tables import positions, sample_index
from subcurve.estimators import checks
from subcurve.model import CurveModel
from subcurve.plot.canvas import GREY, MARKERS, PALETTE, dot_style, frame_bulk
from subcurve.plot.text import add_legend, literal, with_fonts

MOST_POINTS = 20_000
_MOST_CLASSES = 14
_MOST_NUMERIC_CLASSES = 7
_LEAST_PER_CLASS = 10
# Darkened, or the start of a loop would be white on white.
_CYCLIC = ListedColormap(0.85 * colormaps["twilight"](np.linspace(0, 1, 256))[:, :3], "loop")


@dataclass(frozen=True)
class Dots:
    """The rows `index` of a table, in drawing order. Their colours follow `scale`, or else `classes`."""

    index: Array
    rows: Rows
    position: Array
    colours: Array
    title: object
    scale: ScalarMappable | None = None
    classes: pd.Categorical | None = None
    dated: bool = False

    def draw(self, ax: Axes, x: Array, y: Array, size: float = 1.0) -> None:
        # One collection in random order, so that no class hides another.
        dots = ax.scatter(x, y, c=self.colours, **dot_style(len(x), size))
        if self.classes is not None:
            styles = map(MarkerStyle, MARKERS)
            paths = [style.get_path().transformed(style.get_transform()) for style in styles]
            dots.set_paths([paths[code % len(paths)] for code in self.classes.codes])
        frame_bulk(ax, x, y)

    def explain(self, ax: Axes) -> None:
        """Put a colour bar or a legend beside `ax`."""
        if self.scale is not None:
            bar = ax.figure.colorbar(self.scale, cax=ax.inset_axes((1.03, 0, 0.035, 1)), label=literal(self.title))
            if self.dated:
                bar.locator = AutoDateLocator()
                bar.formatter = ConciseDateFormatter(bar.locator)
            with_fonts(bar.ax)
        elif self.classes is not None:
            names = self.classes.categories
            keys = enumerate(_class_colours(len(names)))
            handles = [Line2D([], [], color=c, marker=MARKERS[i % len(MARKERS)], linestyle="") for i, c in keys]
            if self.classes.isna().any():
                handles.append(Line2D([], [], color=GREY, marker=MARKERS[-1], linestyle=""))
            add_legend(ax, handles, [*names, "other or none"][: len(handles)], self.title)


def sample_dots(curve: CurveModel, rows: Rows, label: Any = None) -> Dots:
    index, title = sample_index(rows, MOST_POINTS), getattr(label, "name", None) or None
    label = None if label is None else read_label(label, len(rows))
    if isinstance(label, pd.Categorical):  # A rare class must not be lost to sampling.
        rare = [np.flatnonzero(label.codes == code)[:_LEAST_PER_CLASS] for code in range(len(label.categories))]
        index = np.unique(np.concatenate([index, *rare]))
    index = np.random.default_rng(0).permutation(index)
    sample = Rows(rows.take(index))
    position = positions(curve, sample)
    if isinstance(label, pd.Categorical):
        colours = to_rgba_array([*_class_colours(len(label.categories)), GREY])[label.codes[index]]
        return Dots(index, sample, position, colours, title, classes=label[index])
    if dated := label is not None and label.dtype.kind == "M":
        label = date2num(label)
    if label is None:
        values, title = position, "position"
        scale = ScalarMappable(Normalize(0, curve.length), _CYCLIC if curve.curve.closed else "viridis")
    else:
        values, title = label[index], title or "label"
        scale = ScalarMappable(Normalize(np.nanmin(label), np.nanmax(label)), "viridis")
    colours = np.where(np.isnan(values)[:, None], to_rgba(GREY), scale.to_rgba(values))
    return Dots(index, sample, position, colours, title, scale, dated=dated)


def read_label(label: Any, n_rows: int) -> Any:
    """Numbers or dates with many values as an array; anything else as its commonest classes, in their own order."""
    values = pd.Series(checks.check_per_row("label", np.asarray(label, dtype=_label_dtype(label)), n_rows, False))
    values = values.infer_objects()
    if isinstance(getattr(label, "dtype", None), pd.CategoricalDtype):
        classes = pd.Categorical(label)
    elif values.dtype.kind in "fiu" and values.nunique() > _MOST_NUMERIC_CLASSES:
        return values.where(np.isfinite(values)).to_numpy(float)
    elif values.dtype.kind == "M" and values.nunique() > _MOST_NUMERIC_CLASSES:
        return pd.DatetimeIndex(values).tz_localize(None).to_numpy()
    else:
        classes = pd.Categorical(values)
        if classes.categories.dtype.kind == "f":  # Whole numbers with a gap among them arrive as floats.
            classes = classes.rename_categories(lambda number: str(number).removesuffix(".0"))
    counts = np.bincount(classes.codes + 1, minlength=len(classes.categories) + 1)[1:]
    kept = np.sort(np.argsort(-counts, kind="stable")[: min(_MOST_CLASSES, np.count_nonzero(counts))])
    return classes.set_categories(classes.categories[kept])


def _label_dtype(label: Any) -> Any:
    """NumPy would turn a missing value in a list of text into the text "nan"."""
    return object if isinstance(label, list | tuple) else None


def _class_colours(n_classes: int) -> list[str]:
    """Seven colours and six markers make a different pair for each class."""
    return [PALETTE[code % len(PALETTE)] for code in range(n_classes)]
