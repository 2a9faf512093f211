"""What every format's reader hands over, before any column has been given a role."""

from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from subcurve.blocks.threads import in_threads
from subcurve.io.cells import NumberFormat, spelled
from subcurve.io.messages import quoted

LABEL = "Carried as ids"
_TILE = 2**14  # cells parsed at a time, so that their lines stay in the cache


@dataclass
class Frame:
    """Cells are held in whole-table arrays, since an object for each column is too dear for a wide table."""

    names: list[str]  # "" for an unnamed column; names past the width of `values` annotate a matrix's rows
    values: Any  # dense or sparse, with NaN where a cell holds no number
    lines: np.ndarray  # where each row is in the file, counted from 1
    notes: list[str] = field(default_factory=list)
    line_noun: str = "row"
    number_format: NumberFormat = field(default_factory=NumberFormat)
    typed: dict[int, pd.Series] = field(default_factory=dict)  # columns that have a type in the file
    labels: dict[int, str] = field(default_factory=dict)  # why the file itself rules a column out as a feature
    text: Any = None  # a function from places to the cells held as text; this and the next two are None for a matrix
    places: Any = None  # each cell's place in `text`, or -1 for a typed number
    marks: Any = None  # each cell's mark from `NumberFormat.parse`
    transposed_from: "Frame | None" = None

    def parsed(self, n_threads: int = 1) -> "Frame":
        """Fill in the numbers that are written as text."""
        self.marks = np.zeros(self.places.shape, np.int8, order="F")
        step = max(1, _TILE // max(1, len(self.lines)))
        corners = product(range(0, len(self.lines), _TILE), range(0, len(self.names), step))

        def fill(tile: tuple[slice, slice]) -> None:
            if (is_text := self.places[tile] >= 0).any():
                cells = self.text(self.places[tile][is_text])
                self.values[tile][is_text], self.marks[tile][is_text] = self.number_format.parse(cells)

        list(in_threads(fill, [np.s_[row : row + _TILE, column : column + step] for row, column in corners], n_threads))
        return self

    def numbers(self, column: int) -> np.ndarray:
        dense = isinstance(self.values, np.ndarray)
        return np.array(self.values[:, column]) if dense else self.values[:, [column]].toarray().ravel()

    def cells(self, column: int) -> np.ndarray:
        """A column as text, with "" where it is empty."""
        if column in self.typed or self.places is None:
            return spelled(self.typed[column] if column in self.typed else pd.Series(self.numbers(column)))
        places = self.places[:, column]
        cells = self.text(pa.array(places, mask=places < 0)).to_numpy(False, writable=True)
        cells[places < 0] = spelled(pd.Series(self.values[places < 0, column]))
        return cells

    def locate(self, row: int, column: int | None = None, name: str = "") -> str:
        place = f"{self.line_noun} {self.lines[row]}"
        if column is not None and self.transposed_from:
            return f"{self.transposed_from.locate(column - 1)} ({quoted(name)}), {place}"
        return place if column is None else f"{place}, column {quoted(name)}"


def unique_names(names: list[str]) -> list[str]:
    """Name the unnamed columns by position, and number the repeats as `a`, `a.1`, `a.2`."""
    taken, result = set(names), []
    repeats: dict[str, int] = {}
    for index, given in enumerate(names):
        stem = name = given or ("id" if index == 0 and any(names) else f"column_{index + 1}")
        if stem in repeats or not given:
            while name in taken:
                repeats[stem] = repeats.get(stem, 0) + 1
                name = f"{stem}.{repeats[stem]}"
        repeats.setdefault(stem, 0)
        taken.add(name)
        result.append(name)
    return result
