"""Read a table of numbers from a file, as people save it."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from subcurve.io.atomic import StrPath
from subcurve.io.cells import NumberFormat
from subcurve.io.frames import Frame
from subcurve.io.messages import TableError, counted, listed, quoted
from subcurve.io.roles import Request, Table, assign_roles, transpose_frame
from subcurve.io.sources import load

__all__ = ["Table", "TableError", "read_table"]

_BLANKS = ["missing", "zero", "drop"]
_GENE_FACT = re.compile(r"(gene|effective)?[ _.]?(chr(om(osome)?)?|start|end|stop|strand|length)", re.IGNORECASE)


def read_table(
    source: StrPath,
    *,
    ignore: Sequence[str] = (),
    columns: Sequence[str] | None = None,
    keep: Sequence[str] = (),
    include: Sequence[str] = (),
    id_column: str | Sequence[str] | None = None,
    transpose: bool = False,
    missing: Sequence[str] = (),
    blanks: str = "missing",
    decimal: str | None = None,
    delimiter: str | None = None,
    header: int | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    use_rep: str | None = None,
    wanted_by: Mapping[str, str] | None = None,
    n_threads: int = 1,
) -> Table:
    """Read text, a workbook, Parquet, Feather or a matrix, compressed or not. "-" is standard input.

    Parameters
    ----------
    ignore : columns that are neither features nor carried to the output
    columns : exactly the features, in this order, whatever they look like
    keep : columns that are not features, and are wanted in `Table.kept`
    include : columns that are features although they look like ids
    id_column : one or more columns to carry as text although they look like features
    transpose : the file has a column for each sample
    missing : further spellings of a missing value, such as "-999"
    blanks : a feature with no value is "missing" (NaN) or "zero", or else "drop" its row
    decimal : "." or ","
    delimiter : one character, "tab", or "space" for any run of spaces and tabs
    header : the line with the column names, counted from 1, or 0 if there is none
    encoding : the name of a Python codec
    sheet : the name of a sheet of a workbook
    use_rep : a key of an .h5ad file's obsm, to use instead of X
    wanted_by : for columns of `keep` or `columns`, what to blame in the message if one does not exist
    n_threads : for parsing text

    Raises
    ------
    TableError
        If the file cannot be read or is ambiguous. The message names the command-line option that helps.
    """
    for name, value, choices in (("decimal", decimal or ".", [".", ","]), ("blanks", blanks, _BLANKS)):
        if value not in choices:
            raise TableError(f"--{name} takes one of {listed(choices)}, not {quoted(value)}.")
    ignore, keep, include, carry = map(_as_tuple, (ignore, keep, include, id_column or ()))
    request = Request(ignore, None if columns is None else _as_tuple(columns), keep, include, carry, wanted_by or {})
    options = {"delimiter": delimiter, "header": header, "encoding": encoding, "sheet": sheet, "use_rep": use_rep}
    form = NumberFormat(decimal, _as_tuple(missing))
    frame = load(os.fspath(source), form, transpose, n_threads, **options)
    if not len(frame.lines) or not frame.names:
        raise TableError("The table has no data rows.")
    frame.values = _map_cells(form.blank_codes, frame.values)
    if transpose and frame.places is not None:
        frame, request = transpose_frame(frame, request)
    table = assign_roles(frame, request)
    if (frame.transposed_from or frame).line_noun == "line" and _ends_in_sums(table.values):
        frame.notes.append(f"Skipped {frame.locate(-1)}: it is the sum of the others.")
        ids, kept = ({name: column[:-1] for name, column in part.items()} for part in (table.ids, table.kept))
        table = replace(table, values=table.values[:-1], ids=ids, kept=kept)
    complete, missing_notes = _find_complete(frame, table, blanks)
    notes = (*_describe_rows(table, transpose), *missing_notes, *table.notes, *frame.notes)
    values = table.values if complete.all() else table.values[complete]
    values = _map_cells(np.nan_to_num, values) if missing_notes and blanks == "zero" else values
    kept = {name: column[complete] for name, column in table.kept.items()}
    return replace(table, values=values, complete=complete, kept=kept, notes=notes)


def _as_tuple(names: Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(map(str, names))


def _map_cells(change: Callable[[Any], Any], values: Any) -> Any:
    if isinstance(values, np.ndarray):
        return change(values)
    return type(values)((change(values.data), values.indices, values.indptr), values.shape)


def _describe_rows(table: Table, transposed: bool) -> list[str]:
    """Nothing in a file says whether its samples are rows or columns, so say which was assumed."""
    ids: Any = next(iter(table.ids.values()), ())
    notes = [f"Each row is a sample{f', such as {quoted(ids[0])}' if len(ids) else ''} (--transpose if columns are)."]
    facts = [name for name in (ids if transposed else table.feature_names) if _GENE_FACT.fullmatch(name)]
    if len(facts) > 1 or (facts and (transposed or any("gene" in name.lower() for name in table.ids))):
        remedy = f"{'' if transposed else '--transpose '}--ignore {quoted(','.join(facts), 300)}"
        notes.append(f"If the file has a row for each gene, described by {listed(facts)}, use {remedy}.")
    return notes[transposed:]


@np.errstate(all="ignore")
def _ends_in_sums(values: np.ndarray) -> bool:
    """Whether the last row is the sum of the others, whatever it is labelled and in any language."""
    telling = np.flatnonzero(np.abs(values[-1]) > 0)
    columns = ((values[:-1, column], values[-1, column]) for column in telling)
    sums = (np.count_nonzero(above) > 2 and np.isclose(np.nansum(above), last, 1e-3, 0) for above, last in columns)
    return len(values) >= 5 and len(telling) >= 2 and all(sums)


def _find_complete(frame: Frame, table: Table, blanks: str) -> tuple[np.ndarray, list[str]]:
    """Return the mask of rows with enough cells, and notes on the missing ones."""
    height, width = table.values.shape
    in_row, gaps = np.zeros(height, np.int32), np.zeros(width, int)
    step = max(1, 2**22 // width) if isinstance(table.values, np.ndarray) else height
    for start in range(0, height, step):  # in blocks, since a memory map may be larger than memory
        block = table.values[start : start + step]
        if np.isfinite(block if isinstance(block, np.ndarray) else block.data).all():
            continue
        stored = sparse.coo_array(np.where(np.isfinite(block), 0, block) if isinstance(block, np.ndarray) else block)
        rows, columns, cells = (part[~np.isfinite(stored.data)] for part in (*stored.coords, stored.data))
        if (infinite := np.flatnonzero(np.isinf(cells))).size:
            row, name = start + rows[infinite[0]], table.feature_names[columns[infinite[0]]]
            remedy = f"Correct it, make it NaN if it means no value, or use --ignore {quoted(name)}."
            raise TableError(f"At {frame.locate(row)}, column {quoted(name)}: the value is infinite. {remedy}")
        in_row[start : start + step] = np.bincount(rows, minlength=block.shape[0])
        gaps += np.bincount(columns, minlength=width)
    complete = in_row < {"missing": width, "zero": np.inf, "drop": 1}[blanks]
    worst = [index for index in np.argsort(-gaps, kind="stable")[:3] if gaps[index]]
    where = ", ".join(f"{gaps[index]:,} in {quoted(table.feature_names[index])}" for index in worst)
    if not complete.any():
        raise TableError(f"Every row has a missing value ({where}). Leave out such columns with --ignore.")
    how = "zero" if blanks == "zero" else "unknown (--blanks zero if they mean none)"
    notes = [f"Took {counted(gaps.sum(), 'missing cell')} as {how}. Most gaps: {where}."] if worst else []
    if lost := int((~complete).sum()):
        notes.append(f"Left out {counted(lost, 'row')} for missing cells, from {frame.locate(int(complete.argmin()))}.")
    return complete, notes
