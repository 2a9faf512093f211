"""Cut the table out of the lines of a text file or the rows of a sheet."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from subcurve.io.cells import NumberFormat, infer_decimal, spelled
from subcurve.io.frames import Frame
from subcurve.io.layout import HEAD_LINES, Layout, Record, spread, wrong_width
from subcurve.io.messages import TableError, counted

_TAIL_LINES, _SAMPLE_CELLS = 100, 200_000


@dataclass(frozen=True)
class Grid:
    text: Any  # a function from places, which count the cells row after row, to an Arrow array of those cells
    starts: np.ndarray  # the place at which each row starts, and at which the last one ends
    lines: np.ndarray
    filled: Any  # for each row, whether any cell holds something
    numbers: np.ndarray | None = None  # the typed numbers of a sheet, whose text is "", and NaN for other cells

    def record(self, row: int) -> Record:
        cells = self.text(span := np.arange(*self.starts[row : row + 2])).to_numpy(False)
        cells = cells if self.numbers is None else cells + spelled(pd.Series(self.numbers[span]))
        return Record(int(self.lines[row]), cells.tolist())


def cut_table(
    grid: Grid,
    width: int,
    number_format: NumberFormat,
    header: int | None,
    transpose: bool,
    semicolons: bool = False,
    n_threads: int = 1,
) -> Frame:
    rows, most = np.flatnonzero(grid.filled), max(12, _SAMPLE_CELLS // width)
    head = rows[grid.lines[rows] >= (header or 0)][: min(most, HEAD_LINES)]
    if header and header not in grid.lines[head[:1]]:
        raise TableError(f"--header {header} is an empty line, or past the end of the file.")
    records = {row: grid.record(row) for row in {*head, *rows[-min(most, _TAIL_LINES) :]}}
    layout = Layout([records[row] for row in head], width, number_format)
    names, top, start, notes = layout.find_start(header, transpose)
    if titles := int(np.sum(grid.lines[rows] < top)):
        notes.insert(0, f"Skipped {counted(titles, 'line')} above the table, from {grid.record(rows[0])}.")
    rows = rows[grid.lines[rows] >= start]
    if footer := layout.find_footer([records[row] for row in rows[-min(most, _TAIL_LINES) :]]):
        notes.append(f"Skipped {counted(len(footer), 'line')} of totals or notes, from {footer[0]}.")
        rows = rows[: -len(footer)]

    fits = np.diff(grid.starts)[rows] == width
    for row in rows[~fits]:
        if not (record := grid.record(row)).is_comment:
            raise wrong_width(record.line, len(record.cells), width)
    if not len(rows := rows[fits]):
        raise TableError("The table has a header but no data rows. If it has no header, use --header 0.")
    if (gaps := np.flatnonzero(np.diff(rows) > 1)).size:
        notes.append(f"Empty lines and comments are not rows; the first gap follows line {grid.lines[rows[gaps[0]]]}.")

    places: Any = np.add(grid.starts[rows, None], np.arange(width), dtype=np.int32, order="F")
    values = np.empty(places.shape, order="F") if grid.numbers is None else grid.numbers[places]
    if number_format.decimal is None:
        sample = [grid.text(places[:HEAD_LINES, column]).to_pylist() for column in spread(width)]
        columns = [cells for column, cells in zip(spread(width), sample, strict=True) if column in layout.numeric]
        # 1.234 above 987, in a file with the semicolons of a decimal-comma locale, may well be 1234.
        may_group = semicolons and any(len({"." in c for c in cells if c[-1:].isdigit()}) == 2 for cells in sample)
        cells = (pair for cells in columns for pair in zip(grid.lines[rows[:HEAD_LINES]], cells, strict=False))
        number_format = replace(number_format, decimal=infer_decimal(cells, may_group))
        if number_format.decimal == ",":
            notes.append("Commas were read as decimal marks (--decimal names the mark).")
    if grid.numbers is not None:
        places[~np.isnan(values)] = -1
    frame = Frame(names, values, grid.lines[rows], notes, "line", number_format, text=grid.text, places=places)
    return frame.parsed(n_threads)
