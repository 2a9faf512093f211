"""Write results as CSV, one line for each data row of the input."""

import sys
from collections.abc import Mapping
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from subcurve.io.atomic import StrPath, open_output, refuse_overwrite
from subcurve.io.messages import printable, quoted
from subcurve.io.tables import Table

_FORMULA = r"^\s*[-=+@].|^[\t\r]"
_HARMLESS = r"^(?:[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|[-+/]+)$"


def write_results(table: Table, results: Mapping[str, np.ndarray], destination: StrPath | None) -> None:
    """Write the table's ids and then `results`, to a file or, for None, to standard output.

    Each result has an entry for each row of `table.values`; the other rows get empty cells. An id column
    with the name of a result is written as `input_NAME`. A closed pipe raises BrokenPipeError.
    """
    refuse_overwrite(destination, table.source)
    names, taken = [], {*table.ids, *results}
    for name in table.ids:
        if name in results:
            while name in taken:
                name = f"input_{name}"
            taken.add(name)
        names.append(name)
    columns = [pa.array(column, pa.string()) for column in table.ids.values()]
    columns += [_spread(name, values, table.complete) for name, values in results.items()]
    write_columns([*names, *results], columns, destination)


def write_columns(names: list[str], columns: list[pa.Array], destination: StrPath | None) -> None:
    to_terminal = destination is None and sys.stdout.isatty()
    with open_output(destination) as file:
        _write([pa.array([name]) for name in names], file, to_terminal)
        _write(columns, file, to_terminal)


def _write(columns: list[pa.Array], file: BinaryIO, to_terminal: bool) -> None:
    columns = [_inert(column, to_terminal) if column.type == pa.string() else column for column in columns]
    # Arrow quotes every string or none. Semicolons and tabs split cells in some spreadsheets.
    risks = (pc.match_substring_regex(column, '[",;\t\r\n]') for column in columns if column.type == pa.string())
    style = "needed" if any(pc.any(risk).as_py() for risk in risks) else "none"
    # Writing from Python keeps Ctrl-C, a full disk and a closed pipe as the exceptions they are.
    for batch in pa.table(columns, names=[""] * len(columns)).to_batches(65_536):
        buffer = pa.BufferOutputStream()
        pyarrow.csv.write_csv(batch, buffer, pyarrow.csv.WriteOptions(include_header=False, quoting_style=style))
        file.write(buffer.getvalue())


def _spread(name: str, values: np.ndarray, complete: np.ndarray) -> pa.Array:
    if np.shape(values) != (complete.sum(),):
        raise ValueError(f"{quoted(name)} has shape {np.shape(values)}, not one value for each complete row.")
    column = pa.array(values, from_pandas=True)
    return column if complete.all() else column.take(pa.array(np.cumsum(complete) - 1, mask=~complete))


def _inert(text: pa.Array, to_terminal: bool) -> pa.Array:
    """Put an apostrophe before what a spreadsheet would run as a formula."""
    if to_terminal:
        text = pa.array([printable(cell or "") for cell in text.to_pylist()], pa.string())
    risky = pc.match_substring_regex(text, "(?s)" + _FORMULA)
    if not pc.any(risky).as_py():
        return text
    risky = pc.and_not(risky, pc.match_substring_regex(text, _HARMLESS))
    return pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)
