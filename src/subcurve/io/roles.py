"""Decide which columns are features, which are ids, and which are left out."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from subcurve.io.cells import ODD, PERCENT, is_number, is_text
from subcurve.io.frames import LABEL, Frame, unique_names
from subcurve.io.limits import check_shape
from subcurve.io.messages import TableError, counted, listed, not_found, quoted
from subcurve.io.row_ids import counting_columns, is_id_name

_TEXT = "Carried as text"
_ROW_NUMBERS = "Carried as ids, since they seem only to number the rows (--include NAME makes one a feature)"
_UNNAMED = "Carried as ids, being the unnamed first column (--include NAME makes it a feature)"
_ZERO_PADDED = "Carried as ids, having leading zeros (--include NAME makes one a feature)"
_EMPTY = "Left out, having no values"


@dataclass(frozen=True)
class Request:
    """The columns that the caller named."""

    ignore: Sequence[str]
    columns: Sequence[str] | None
    keep: Sequence[str]
    include: Sequence[str]
    ids: Sequence[str]
    wanted_by: Mapping[str, str]

    def split_lists(self, names: list[str]) -> "Request":
        """Read "a,b" as two names, unless a column is called just that."""
        known = set(names)

        def split(name: str) -> list[str]:
            parts = [part.strip() for part in name.split(",")]
            return [name] if name in known or known.isdisjoint(parts) else parts

        lists = {key: getattr(self, key) for key in ("ignore", "columns", "include", "ids") if getattr(self, key)}
        parts: dict[str, Any] = {key: [part for name in lists[key] for part in split(name)] for key in lists}
        return replace(self, **parts)

    def check(self, names: list[str]) -> None:
        known, options = set(names), ("--ignore", "--columns", "to keep", "--include", "--id")
        for option, wanted in zip(options, vars(self).values(), strict=False):
            if missing := [name for name in wanted or () if name not in known]:
                raise not_found("column", missing, names, self.wanted_by.get(missing[0], option))
        if self.columns is not None and len(set(self.columns)) < len(self.columns):
            raise TableError("--columns names a column more than once.")


@dataclass(frozen=True, eq=False)
class Table:
    """The features of a file, and what is needed to write results beside its rows.

    Attributes
    ----------
    values : float array or CSR matrix, (rows, features), with NaN for a missing cell
    feature_names : the names of the columns of `values`
    complete : for each data row of the file, whether it has enough cells to be in `values`
    ids : columns of text to carry to the output, with an entry for every data row
    kept : the columns named in `keep`, with an entry for each row of `values`; floats with NaN for a
        missing value, strings, datetime64, timedelta64, or an ordered pandas Categorical
    notes : sentences, safe to print, on what was skipped, assumed or left out
    """

    values: Any
    feature_names: tuple[str, ...]
    complete: np.ndarray
    ids: dict[str, np.ndarray]
    kept: dict[str, Any]
    notes: tuple[str, ...] = ()

    def summary(self) -> str:
        """Say which rows and columns were used, and why the others were not."""
        rows, features = counted(len(self.complete), "row"), counted(len(self.feature_names), "feature")
        used = f"Used {self.values.shape[0]:,} of {rows} and {features}: {listed(self.feature_names, 12)}."
        return "\n".join([used, *self.notes])


def assign_roles(frame: Frame, request: Request) -> Table:
    """Sort the columns by use. Every row of the file is still there."""
    names, width = unique_names(frame.names), frame.values.shape[1]
    request = request.split_lists(names)
    request.check(names)
    forced, ignored = set(request.include if request.columns is None else request.columns), set(request.ignore)
    if outside := sorted(forced.intersection(names[width:])):
        raise TableError(f"{listed(outside)} annotate the rows, and features must be columns of the matrix.")
    excluded = {} if request.columns is None else dict.fromkeys(names, "Left out, not being asked for")
    excluded |= dict.fromkeys(ignored, "Left out by --ignore")
    excluded |= dict.fromkeys(request.keep, "Set aside for another option")
    ignored -= set(request.keep)

    features, ids, kept, others, reasons = {}, {}, {}, defaultdict(list), _why_no_features(frame)
    for index, name in enumerate(names):
        reason = LABEL if name in request.ids else None if name in forced or name in ignored else reasons.get(index)
        if reason not in (None, _EMPTY):
            ids[name] = frame.cells(index)
        if name in forced or (reason is None and name not in excluded and index < width):
            features[name] = index
        elif (reason or index < width) and (reason != _EMPTY or frame.names[index]):
            others[reason or excluded[name]].append(name)
        if name in request.keep:
            kept[name] = _kept(frame, index, name, may_be_text=name in ids or index >= width)
    if renamed := [new for old, new in zip(frame.names, names, strict=True) if old and old != new]:
        others["Numbered, since their names repeat"] = renamed
    feature_names = tuple(features if request.columns is None else request.columns)
    chosen, values = [features[name] for name in feature_names], frame.values
    if frame.marks is not None and (percent := np.compress((frame.marks == PERCENT).any(axis=0)[chosen], chosen)).size:
        others["Read without their percent signs"] = [names[index] for index in percent]
    notes = tuple(f"{reason}: {listed(group)}." for reason, group in others.items())
    if not chosen:
        raise TableError(" ".join(["No column is left to use as a feature.", *notes]))

    if frame.marks is not None:
        for index in np.compress((frame.marks.any(axis=0) | np.isinf(values).any(axis=0))[chosen], chosen):
            _check_numbers(frame, index, names[index])
    if chosen != list(range(chosen[0], chosen[0] + len(chosen))):
        values = values[:, chosen]
    elif len(chosen) < width:
        values = values[:, chosen[0] : chosen[-1] + 1]  # a view, so a memory map stays one
    values = values if values.dtype in (np.float32, np.float64) else values.astype(float)
    return Table(values, feature_names, np.ones(len(frame.lines), bool), ids, kept, notes)


def transpose_frame(frame: Frame, request: Request) -> tuple[Frame, Request]:
    """Make each sample column a row. --id and --ignore may name columns of the file, such as a gene's length."""
    request, reasons = request.split_lists(frame.names), _why_no_features(frame)
    labels = [index for index, name in enumerate(frame.names) if name in request.ids][::-1]
    samples: list[int] = []
    for index, name in enumerate(frame.names):
        if name not in request.ids and name not in request.ignore:
            if (reason := reasons.get(index)) == _EMPTY and (index == 0 or not name):
                continue
            is_label = reason == _TEXT or index in frame.labels or (reason and index == 0)
            (labels if is_label else samples).append(index)
    if not samples:
        raise TableError("With --transpose each sample is a column of numbers, and there is none.")
    check_shape(len(samples), len(frame.lines))
    names = frame.cells(labels[0]).tolist() if labels else [f"row_{row + 1}" for row in range(len(frame.lines))]
    notes = [*frame.notes, "Transposed: each column of the file is a row."]
    if labels[1:]:
        notes.append(f"Left out, as they are not samples: {listed([frame.names[i] for i in labels[1:]])}.")
    if dropped := [name for name in request.ignore if name in frame.names]:
        notes.append(f"Left out by --ignore: {listed(dropped)}.")
    values, places, marks = (
        np.insert(cells[:, samples].T, 0, blank, axis=1)
        for cells, blank in ((frame.values, np.nan), (frame.places, -1), (frame.marks, 0))
    )
    typed = {0: pd.Series([frame.names[i] or f"column_{i + 1}" for i in samples])}
    turned = Frame(["", *names], values, np.array(samples) + 1, notes, "column", frame.number_format, typed)
    turned = replace(turned, text=frame.text, places=places, marks=marks, labels={0: LABEL}, transposed_from=frame)
    ignore, ids = ([name for name in names if name not in frame.names] for names in (request.ignore, request.ids))
    return turned, replace(request, ignore=ignore, ids=ids)


def _why_no_features(frame: Frame) -> dict[int, str]:
    """The columns that do not look like features. Of two reasons, the later one counts."""
    if frame.marks is None:  # A matrix that comes with ids has none among its columns.
        is_bare = not frame.labels and isinstance(frame.values, np.ndarray)
        return dict.fromkeys(counting_columns(frame.names, frame.values), _ROW_NUMBERS) if is_bare else frame.labels
    reasons = dict.fromkeys(_zero_padded(frame.text, frame.places), _ZERO_PADDED)
    reasons |= dict.fromkeys(counting_columns(frame.names, frame.values), _ROW_NUMBERS)
    has_odd = (frame.marks == ODD).any(axis=0)
    for index in np.flatnonzero(has_odd).tolist():
        reasons.pop(index, None)
        if is_text(frame.text(frame.places[frame.marks[:, index] == ODD, index]), frame.values[:, index]):
            reasons[index] = _TEXT
        elif is_id_name(frame.names[index]):
            reasons[index] = LABEL
    if not frame.names[0] and any(frame.names) and reasons.get(0) != _TEXT:
        reasons[0] = _UNNAMED
    reasons |= dict.fromkeys(np.flatnonzero(np.isnan(frame.values).all(axis=0) & ~has_odd).tolist(), _EMPTY)
    return reasons | frame.labels


def _zero_padded(text: Any, places: np.ndarray) -> list[int]:
    """The columns that hold codes such as 007, judged by their first rows."""

    def matches(places: np.ndarray, pattern: str) -> np.ndarray:
        cells = text(pa.array(places.ravel(), mask=places.ravel() < 0)).fill_null("")
        return pc.match_substring_regex(cells, pattern).to_numpy(False).reshape(places.shape)

    digits = np.flatnonzero(matches(places[:5], "^[0-9]*$").all(axis=0))
    return digits[matches(places[:1000, digits], "^0[0-9]+$").any(axis=0)].tolist()


def _kept(frame: Frame, index: int, name: str, may_be_text: bool) -> Any:
    typed = frame.typed.get(index, pd.Series())
    if isinstance(typed.dtype, pd.PeriodDtype):
        typed = typed.dt.to_timestamp()
    if typed.dtype.kind in "mM" or getattr(typed.dtype, "ordered", False):
        return typed.values  # Unlike to_numpy, this gives instants in UTC and keeps the order of categories.
    if may_be_text:
        cells = pa.array(frame.cells(index), pa.large_string())
        values, marks = frame.number_format.parse(cells)
        if (marks == ODD).any() or _zero_padded(cells.take, np.arange(len(cells))[:, None]):
            return frame.cells(index)
        if index >= frame.values.shape[1]:
            return typed.to_numpy(float, na_value=np.nan) if typed.dtype.kind in "iuf" else values
    if frame.marks is not None:
        _check_numbers(frame, index, name)
    return frame.numbers(index).astype(float)


def _check_numbers(frame: Frame, index: int, name: str) -> None:
    """Report a column's first cell that is not a finite number, or has a percent sign that others lack."""
    marks, values = frame.marks[:, index], frame.values[:, index]
    has_bare = ((marks == 0) & (np.abs(values) > 0)).any()
    if not len(rows := np.flatnonzero((marks == ODD) | np.isinf(values) | ((marks == PERCENT) & has_bare))):
        return
    cell = frame.cells(index)[rows[0]]
    more = f" ({counted(len(rows), 'such cell')} in the column)" if len(rows) > 1 else ""
    remedy = f"Correct it, or use --missing{'=' if cell.startswith('-') else ' '}{quoted(cell)} if it means no value"
    if marks[rows[0]] == PERCENT:
        remedy = "Put a percent sign on every number of the column, or on none"
    elif marks[rows[0]] == ODD and is_number(cell):
        remedy = "Use one decimal mark throughout, and name it with --decimal"
    elif frame.line_noun == "line" and (rows[-1] == 0 or np.isnan(frame.values[rows[-1]]).all()):
        remedy += f", or --header {frame.lines[rows[-1]]} if that line is the header"
    raise TableError(
        f"At {frame.locate(rows[0], index, name)}: {quoted(cell)} is not a finite number{more}. {remedy}. "
        f"If the column is no feature, use --ignore {quoted(name)}, or --id to carry it as text."
    )
