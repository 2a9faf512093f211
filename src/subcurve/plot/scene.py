"""A fit with the rows that it is drawn among: which of them are drawn, where they lie, and in what colours."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from subcurve.arrays import Array
from subcurve.blocks.rows import Rows
from subcurve.diagnostics.places import Places
from subcurve.diagnostics.tables import read_rows, sample_index, subset
from subcurve.estimators.projection import Projection, project_rows
from subcurve.model import CurveModel
from subcurve.plot import canvas
from subcurve.plot.colours import Colours, by_class, by_label, by_number
from subcurve.plot.labels import MOST_CLASSES, read_label

MOST_POINTS = 20_000
_LEAST_PER_CLASS = 10


@dataclass(frozen=True)
class Dots:
    """The rows `index` of a table, in drawing order. On a curve, every row is on branch 0."""

    index: Array
    position: Array
    branch: Array
    colours: Colours


@dataclass(frozen=True)
class Scene:
    """`fitted` reads `rows`, which carry their batches, covariates and errors."""

    model: Any
    fitted: CurveModel
    rows: Rows

    @property
    def branched(self) -> bool:
        return len(self.fitted.curve.graph.counts) > 1

    @property
    def reach(self) -> float:
        """The largest position on the fit."""
        return float(self.fitted.curve.arc.max() * self.fitted.unit)

    def place(self, index: Array) -> tuple[Projection, Array]:
        """Also gives a mask of the rows that have a position. The others have no place in any picture."""
        projection = project_rows(self.fitted, subset(self.rows, index))
        if not (placed := np.isfinite(projection.position)).any():
            raise ValueError("No row of X has a value, so there is nothing to draw.")
        return projection, placed

    def dots(
        self,
        label: Any = None,
        period: Any = None,
        palette: Any = None,
        among: Array | None = None,
        by_lineage: bool = False,
    ) -> Dots:
        """A sample of all rows, or of those numbered in `among`."""
        if period is not None and (label is None or not 0 < period < np.inf):
            raise ValueError(f"period is the length of one cycle of label, such as 24, and needs it; got {period!r}.")
        index, title = sample_index(self.rows, MOST_POINTS), getattr(label, "name", None) or None
        most_classes = max(len(palette), MOST_CLASSES) if isinstance(palette, Mapping) else MOST_CLASSES
        label = None if label is None else read_label(label, len(self.rows), most_classes)
        if isinstance(label, pd.Categorical):  # A rare class must not be lost to sampling.
            codes = pd.Series(label.codes)
            index = np.union1d(index, codes.groupby(codes).head(_LEAST_PER_CLASS).index)
        index = np.random.default_rng(0).permutation(index if among is None else index[np.isin(index, among)])
        (projection, placed), skeleton = self.place(index), self.fitted.curve
        index, position = index[placed], projection.position[placed]
        branch = skeleton.graph.branch_of[projection._where.edge[placed]]
        if palette is not None:
            swatches = _swatches(label, palette)
            colours = by_class(label[index], title, swatches)
        elif label is not None:
            colours = by_label(label, index, title, period, position if skeleton.closed else None)
        elif by_lineage and self.branched:
            lineage = self.model.branches_["lineage"].to_numpy()
            classes = pd.Categorical.from_codes(lineage[branch], pd.RangeIndex(lineage.max() + 1))
            colours = replace(by_class(classes, "lineage", canvas.palette(lineage.max() + 1)), rest="shared")
        else:
            colours = by_number(position, "position", (0, self.reach), skeleton.closed)
        return Dots(index, position, branch, colours)


def scene_of(model: Any, X: Any, batch: Any, covariates: Any, errors: Any) -> Scene:
    return Scene(model, *read_rows(model, X, batch, covariates, errors))


def scene_at(model: Any, places: Places) -> Scene:
    return Scene(model, places.grid.model, places.rows)


def _swatches(label: Any, palette: Any) -> list[Any]:
    if not isinstance(label, pd.Categorical) or not isinstance(palette, Mapping):
        raise ValueError("palette maps each class of label to a colour. Give a dict, and a label with classes.")
    usual = canvas.palette(len(label.categories))
    return [palette.get(name, colour) for name, colour in zip(label.categories, usual, strict=True)]
