"""A picture of position against something else that is known of the rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import date2num

from subcurve.arrays import Array
from subcurve.plot.canvas import INK, axes
from subcurve.plot.labels import MOST_CLASSES, as_numbers, class_names, read_label
from subcurve.plot.scene import scene_of
from subcurve.plot.text import literal, with_fonts
from subcurve.ranks import match, unit_ranks

_JITTER = 0.25  # of the distance between two classes


@dataclass(frozen=True)
class Link:
    """How closely position goes with a label, from 0 to 1; NaN if the label does not vary.

    For an `ordered` label that is their rank agreement. For classes it is the share of the order that they explain.
    """

    strength: float
    ordered: bool
    falling: bool = False

    def __str__(self) -> str:
        if np.isnan(self.strength):
            return "no agreement can be measured"
        if self.ordered:
            return f"rank agreement {self.strength:.2f}" + ", in opposite directions" * self.falling
        return f"explains {self.strength:.0%} of the order"


def against(
    model: Any,
    X: Any,
    label: Any,
    *,
    period: float | None = None,
    batch: Any = None,
    covariates: Any = None,
    errors: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Something known of the rows, such as a time or a batch, against their position, with their agreement.

    Parameters
    ----------
    model, X, period, batch, covariates, errors, ax
        As for `curve`.
    label : array of shape (n_rows,)
        Numbers, dates or ordered categories get a rank agreement, which is circular on a loop. Other classes get the
        share of the order that they explain, beyond chance.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from subcurve import SubspaceCurve, datasets
    >>> data = datasets.make_curve("arc", 200, noise=0.01)
    >>> model = SubspaceCurve().fit(data.X).orient(data.X, by=data.position)
    >>> against(model, data.X, data.position).get_title()
    'rank agreement 1.00'
    """
    scene = scene_of(model, X, batch, covariates, errors)
    dots, values = scene.dots(label, period), read_label(label, len(scene.rows))
    ax, drawn = axes(ax), values[dots.index]
    dated = not isinstance(drawn, pd.Categorical) and drawn.dtype.kind == "M" and period is None
    if isinstance(drawn, pd.Categorical):
        names, codes = class_names(drawn), np.where(drawn.codes < 0, np.nan, drawn.codes)
        heights = codes + np.random.default_rng(0).uniform(-_JITTER, _JITTER, len(codes))
        named = range(0, len(names), -(-len(names) // MOST_CLASSES) or 1)
        ax.set_yticks(named, [literal(names[code]) for code in named], size="small")
        if not model.closed_:  # A loop has no middle.
            medians = pd.Series(dots.position).groupby(codes).median()
            ax.vlines(medians, medians.index - 1.4 * _JITTER, medians.index + 1.4 * _JITTER, INK, linewidth=1.2)
    else:
        heights = date2num(drawn) if dated else as_numbers(drawn) % period if period else drawn
    dots.colours.draw(ax, dots.position, heights, 0.7, scene.reach)
    if dated:
        ax.yaxis_date()
    ax.set(xlabel="position", ylabel=literal(getattr(label, "name", None) or "label", 40))
    ax.set_title(str(link(scene.rows.stack(scene.fitted.position)[:, 0], label, model.closed_, period)), size="medium")
    return with_fonts(ax)


def link(position: Array, label: Any, closed: bool, period: float | None = None) -> Link:
    """Over all rows that have both, and all classes."""
    values = read_label(label, len(position), most_classes=len(position))
    ordered = not isinstance(values, pd.Categorical) or bool(values.ordered)
    numbers = as_numbers(values) if ordered else np.where(values.codes < 0, np.nan, values.codes)
    both = np.isfinite(numbers) & np.isfinite(position)
    position, numbers = position[both], numbers[both] % period if period and ordered else numbers[both]
    if not 1 < (n_levels := len(np.unique(numbers))) < len(numbers) + ordered or np.ptp(position) == 0:
        return Link(np.nan, ordered)
    if ordered:
        strength, sign, _ = match(unit_ranks(position), unit_ranks(numbers), closed or period is not None)
        return Link(strength, True, sign < 0)
    ranks = unit_ranks(position)
    places = pd.DataFrame({"cos": np.cos(2 * np.pi * ranks), "sin": np.sin(2 * np.pi * ranks)} if closed else ranks)
    within = np.square(places - places.groupby(numbers).transform("mean")).to_numpy().sum() / (len(ranks) - n_levels)
    return Link(max(float(1 - within / places.var().sum()), 0.0), False)
