"""What a format's reader hands over, before any column has been given a role."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from subcurve.io.cells import NumberFormat, as_text
from subcurve.io.limits import check_shape
from subcurve.io.messages import TableError, listed, quoted


@dataclass
class Frame:
    """Columns as the file holds them, typed or as text. An unnamed column has the name ""."""

    names: list[str]
    columns: list[pa.ChunkedArray]
    lines: np.ndarray  # where each row is in the file, counted from 1
    line_noun: str = "row"
    number_format: NumberFormat = field(default_factory=NumberFormat)
    labels: set[int] = field(default_factory=set)  # columns that the file itself marks as ids
    notes: list[str] = field(default_factory=list)
    transposed_from: "Frame | None" = None

    def locate_row(self, row: int) -> str:
        if self.transposed_from:
            return f"column {self.lines[row]}"
        return f"{self.line_noun} {self.lines[row]}"

    def locate_cell(self, row: int, column: int, name: str) -> str:
        if self.transposed_from:
            return f"{self.transposed_from.locate_row(column - 1)} ({quoted(name)}), {self.locate_row(row)}"
        return f"{self.locate_row(row)}, column {quoted(name)}"

    def transposed(self, label_columns: list[int], sample_columns: list[int]) -> "Frame":
        """Make each sample column a row. The first label column names the new columns."""
        if not sample_columns:
            raise TableError("With --transpose each sample is a column of numbers, and there is none.")
        count = len(sample_columns)
        check_shape(count, len(self.lines))
        samples = [self.columns[index] for index in sample_columns]
        if len({column.type for column in samples}) > 1:
            samples = [as_text(column) for column in samples]
        columns = [pa.chunked_array([[self.names[i] or f"column_{i + 1}" for i in sample_columns]])]
        for batch in pa.table(samples, names=[""] * count).to_batches(max(1, 4_000_000 // count)):
            by_row = np.arange(count * len(batch)).reshape(count, -1).T.ravel()
            cells = pa.concat_arrays(batch.columns).take(by_row)
            columns += [pa.chunked_array([cells.slice(row * count, count)]) for row in range(len(batch))]
        names = [f"row_{row + 1}" for row in range(len(self.lines))]
        notes = [*self.notes, "Transposed: each column of the file is a row."]
        if label_columns:
            names = as_text(self.columns[label_columns[0]]).to_pylist()
        if label_columns[1:]:
            notes.append(f"Left out, as they are not samples: {listed([self.names[i] for i in label_columns[1:]])}.")
        return replace(
            self,
            names=["", *names],
            columns=columns,
            lines=np.array(sample_columns) + 1,
            labels={0},
            notes=notes,
            transposed_from=replace(self, columns=[]),
        )


@dataclass
class Matrix:
    """A dense or sparse array of numbers, with the annotations of its rows."""

    values: Any
    names: list[str]
    annotations: Frame
    may_number_rows: bool = False


def unique_names(names: list[str]) -> list[str]:
    """Name the unnamed columns by position, and number the repeats as `a`, `a.1`, `a.2`."""
    taken = set(names)
    repeats: dict[str, int] = {}
    result = []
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
