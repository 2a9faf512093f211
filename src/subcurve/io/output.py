"""Write results as CSV, one line for each data row of the input."""

import sys
from collections.abc import Mapping
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from subcurve.blocks.threads import in_threads
from subcurve.io.atomic import StrPath, open_output
from subcurve.io.frames import unique_names
from subcurve.io.messages import printable
from subcurve.io.tables import Table

_BATCH_ROWS = 16_384
_FORMULA = r"^\s*[-=+@].|^[\t\r]"
_HARMLESS = r"^(?:[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|[-+/]+)$"


def write_results(
    table: Table, results: Mapping[str, np.ndarray], destination: StrPath | None, n_threads: int = 1
) -> None:
    """Write the table's ids and then `results`, to a file or, for None, to standard output.

    Each result has an entry for each row of `table.values`; the other rows get empty cells. An id column
    with the name of a result is written as `input_NAME`. A closed pipe raises BrokenPipeError.
    """
    names = [f"input_{name}" if name in results else name for name in table.ids]
    columns = [pa.array(column, pa.string()) for column in table.ids.values()]
    columns += [_spread(values, table.complete) for values in results.values()]
    write_columns([*names, *results], columns, destination, n_threads)


def write_columns(names: list[str], columns: list[pa.Array], destination: StrPath | None, n_threads: int = 1) -> None:
    with open_output(destination) as file:
        for part in ([pa.array([name]) for name in unique_names(names)], columns):
            _write(part, file, destination is None and sys.stdout.isatty(), n_threads)


def _write(columns: list[pa.Array], file: BinaryIO, to_terminal: bool, n_threads: int) -> None:
    columns = [_inert(column, to_terminal) if column.type == pa.string() else column for column in columns]
    # Arrow quotes every string or none. Semicolons and tabs split cells in some spreadsheets.
    risks = (pc.match_substring_regex(column, '[",;\t\r\n]') for column in columns if column.type == pa.string())
    style = "needed" if any(pc.any(risk).as_py() for risk in risks) else "none"
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=style, batch_size=_BATCH_ROWS)
    batches, at_once = pa.table(columns, names=[""] * len(columns)).to_batches(_BATCH_ROWS), 4 * n_threads

    def as_text(batch: pa.RecordBatch) -> pa.Buffer:
        pyarrow.csv.write_csv(batch, buffer := pa.BufferOutputStream(), options)
        return buffer.getvalue()

    # Writing from Python keeps Ctrl-C, a full disk and a closed pipe as the exceptions they are.
    for first in range(0, len(batches), at_once):
        for text in in_threads(as_text, batches[first : first + at_once], n_threads):
            file.write(text)


def _spread(values: np.ndarray, complete: np.ndarray) -> pa.Array:
    column = pa.array(values, from_pandas=True)  # NaN becomes an empty cell.
    return column if complete.all() else column.take(pa.array(np.cumsum(complete) - 1, mask=~complete))


def _inert(text: pa.Array, to_terminal: bool) -> pa.Array:
    """Put an apostrophe before what a spreadsheet would run as a formula."""
    if to_terminal:
        text = pa.array([printable(cell or "") for cell in text.to_pylist()], pa.string())
    if not pc.any(risky := pc.match_substring_regex(text, "(?s)" + _FORMULA)).as_py():
        return text
    risky = pc.and_not(risky, pc.match_substring_regex(text, _HARMLESS))
    return pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)
