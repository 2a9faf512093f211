"""A fit with the rows that it is drawn among: where they lie, which of them are drawn, and in what colours."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from subcurve.arrays import Array
from subcurve.blocks.rows import Rows
from subcurve.diagnostics.tables import sample_index
from subcurve.estimators.tree import SubspaceTree
from subcurve.plot import canvas
from subcurve.plot.colours import Colours, by_class, by_label, by_number
from subcurve.plot.labels import read_label

MOST_POINTS = 20_000
_LEAST_PER_CLASS = 10


@dataclass(frozen=True)
class Dots:
    """The rows `index` of a table, in drawing order."""

    index: Array
    position: Array
    branch: Array
    colours: Colours


@dataclass(frozen=True)
class Scene:
    """`known` holds whichever of batch, covariates and errors were given. A curve has one branch."""

    model: Any
    X: Any
    rows: Rows
    known: dict[str, Any]
    placed: Any
    branch: Array

    @property
    def position(self) -> Array:
        return self.placed.position

    @property
    def branched(self) -> bool:
        return len(self.model._model.curve.graph.counts) > 1

    def sample(self) -> Array:
        """The rows to draw. One with no position has no place in any picture."""
        index = sample_index(self.rows, MOST_POINTS)
        return index[np.isfinite(self.position[index])]

    def dots(self, label: Any = None, period: Any = None, palette: Any = None, by_lineage: bool = False) -> Dots:
        if period is not None and (label is None or not 0 < period < np.inf):
            raise ValueError(f"period is the length of one cycle of label, such as 24, and needs it; got {period!r}.")
        index, title = self.sample(), getattr(label, "name", None) or None
        label = None if label is None else read_label(label, len(self.rows))
        if isinstance(label, pd.Categorical):  # A rare class must not be lost to sampling.
            codes = pd.Series(label.codes)[np.isfinite(self.position)]
            index = np.union1d(index, codes.groupby(codes).head(_LEAST_PER_CLASS).index)
        index = np.random.default_rng(0).permutation(index)
        position, branch, closed = self.position[index], self.branch[index], self.model.closed_
        if palette is not None:
            colours = by_class(label[index], title, _swatches(label, palette))
        elif label is not None:
            colours = by_label(label[index], title, period, position if closed else None)
        elif by_lineage and self.branched:
            lineage = self.model.branches_["lineage"].to_numpy()
            classes = pd.Categorical.from_codes(lineage[branch], pd.RangeIndex(lineage.max() + 1))
            colours = by_class(classes, "lineage", canvas.palette(len(classes.categories)))
        else:
            fitted = self.model._model
            colours = by_number(position, "position", (0, fitted.curve.arc.max() * fitted.unit), closed)
        return Dots(index, position, branch, colours)

    def adjusted(self, index: Array) -> Any:
        """These rows without their offsets, and with missing cells filled in. Other rows stay as sparse as they are."""
        block = self.rows.take(index)
        if not self.known and np.isfinite(block.sum()):
            return block
        raise NotImplementedError


def scene_of(model: Any, X: Any, batch: Any, covariates: Any, errors: Any) -> Scene:
    given = {"batch": batch, "covariates": covariates, "errors": errors}
    known, rows = {name: value for name, value in given.items() if value is not None}, model._rows(X)
    placed = model.project(X, **known)
    branch = model.predict(X, **known) if isinstance(model, SubspaceTree) else np.zeros(len(rows), int)
    return Scene(model, X, rows, known, placed, branch)


def _swatches(label: Any, palette: Any) -> list[Any]:
    if not isinstance(label, pd.Categorical) or not hasattr(palette, "keys"):
        raise ValueError("palette maps each class of label to a colour. Give a dict, and a label with classes.")
    usual = canvas.palette(len(label.categories))
    return [palette.get(name, colour) for name, colour in zip(label.categories, usual, strict=True)]
