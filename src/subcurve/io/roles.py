"""Decide which columns are features, which are ids, and which are left out."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from subcurve.io.cells import Numbers, as_text, is_number
from subcurve.io.frames import Frame, Matrix, unique_names
from subcurve.io.messages import TableError, counted, listed, not_found, quoted
from subcurve.io.row_ids import is_id_name, numbers_rows

_TEXT = "Carried as text"
_LABEL = "Carried as ids"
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

        def split(wanted: Sequence[str]) -> list[str]:
            result = []
            for name in wanted:
                parts = [part.strip() for part in name.split(",")]
                result += [name] if name in known or known.isdisjoint(parts) else parts
            return result

        columns = None if self.columns is None else split(self.columns)
        return replace(
            self, ignore=split(self.ignore), columns=columns, include=split(self.include), ids=split(self.ids)
        )

    def check(self, names: list[str]) -> None:
        known = set(names)
        options = ("--ignore", "--columns", "to keep", "--include", "--id")
        for option, wanted in zip(options, vars(self).values(), strict=False):
            if missing := [name for name in wanted or () if name not in known]:
                raise not_found("column", missing, names, self.wanted_by.get(missing[0], option))
        if self.columns is not None and len(set(self.columns)) < len(self.columns):
            raise TableError("--columns names a column more than once.")

    def forced(self) -> set[str]:
        """The columns that are features whatever they look like."""
        return set(self.include if self.columns is None else self.columns)

    def exclusions(self, names: list[str]) -> dict[str, str]:
        """Why each column that the caller ruled out is not a feature."""
        reasons = {} if self.columns is None else dict.fromkeys(names, "Left out, not being asked for")
        reasons |= dict.fromkeys(self.ignore, "Left out by --ignore")
        reasons |= dict.fromkeys(self.keep, "Set aside for another option")
        forced = self.forced()
        return {name: reason for name, reason in reasons.items() if name not in forced}


@dataclass
class Roles:
    """Every row of the file, with its columns sorted by use."""

    values: Any = None
    feature_names: list[str] = field(default_factory=list)
    ids: dict[str, np.ndarray] = field(default_factory=dict)
    kept: dict[str, np.ndarray] = field(default_factory=dict)
    others: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # reason -> names

    def notes(self) -> list[str]:
        return [f"{reason}: {listed(names)}." for reason, names in self.others.items()]

    def check_features(self) -> None:
        if not self.feature_names:
            raise TableError(" ".join(["No column is left to use as a feature.", *self.notes()]))


def assign_frame(frame: Frame, request: Request) -> Roles:
    names = unique_names(frame.names)
    request = request.split_lists(names)
    request.check(names)
    forced, excluded, ignored = request.forced(), request.exclusions(names), set(request.ignore)
    roles, features = Roles(), {}
    for index, (name, column) in enumerate(zip(names, frame.columns, strict=True)):
        if name in excluded and name in ignored and name not in (*request.keep, *request.ids):
            roles.others[excluded[name]].append(name)
            continue
        numbers = frame.number_format.parse(column)
        reason = _LABEL if name in request.ids else None if name in forced else _why_no_feature(frame, index, numbers)
        if reason not in (None, _EMPTY):
            roles.ids[name] = as_text(column).to_numpy()
        if name in forced or (reason is None and name not in excluded):
            features[name] = _checked(frame, index, name, numbers)
        elif reason != _EMPTY or frame.names[index]:
            roles.others[reason or excluded[name]].append(name)
        if name in request.keep:
            is_label = name in roles.ids and (len(numbers.odd_rows) or _is_zero_padded(column))
            roles.kept[name] = roles.ids[name] if is_label else _checked(frame, index, name, numbers)
    if renamed := [new for old, new in zip(frame.names, names, strict=True) if old and old != new]:
        roles.others["Numbered, since their names repeat"] = renamed
    roles.feature_names = list(features if request.columns is None else request.columns)
    roles.check_features()
    roles.values = np.empty((len(frame.lines), len(features)))
    for start in range(0, len(features), 64):  # in strips, so that a wide table is not held twice over
        strip = [features.pop(name) for name in roles.feature_names[start : start + 64]]
        roles.values[:, start : start + 64] = np.array(strip).T
    return roles


def transpose_frame(frame: Frame, request: Request) -> tuple[Frame, Request]:
    """Turn a frame over. --id and --ignore may name columns of the file, such as a gene's length."""
    request = request.split_lists(frame.names)
    labels: list[int] = []
    samples = []
    for index, (name, column) in enumerate(zip(frame.names, frame.columns, strict=True)):
        if name in request.ids:
            labels.insert(0, index)
        elif name not in request.ignore:
            # The top of a column is enough to tell a sample from a column of names.
            numbers = frame.number_format.parse(column if index == 0 else column[:200])
            reason = _why_no_feature(frame, index, numbers) if index == 0 or numbers.is_text else None
            if reason or index in frame.labels:
                labels += [index] * (reason != _EMPTY)
            elif name or not np.isnan(frame.number_format.parse(column).values).all():
                samples.append(index)
    turned = frame.transposed(labels, samples)
    if dropped := [name for name in request.ignore if name in frame.names]:
        turned.notes.append(f"Left out by --ignore: {listed(dropped)}.")
    ignore, ids = ([name for name in names if name not in frame.names] for names in (request.ignore, request.ids))
    return turned, replace(request, ignore=ignore, ids=ids)


def assign_matrix(matrix: Matrix, request: Request) -> Roles:
    annotations, values = matrix.annotations, matrix.values
    every_name = unique_names(matrix.names + annotations.names)
    names, annotation_names = every_name[: len(matrix.names)], every_name[len(matrix.names) :]
    request = request.split_lists(every_name)
    request.check(every_name)
    forced, excluded = request.forced(), request.exclusions(names)
    positions = {name: index for index, name in enumerate(names)}
    if outside := sorted(forced - positions.keys()):
        raise TableError(f"{listed(outside)} annotate the rows, and features must be columns of the matrix.")
    roles = Roles()
    for index, (name, column) in enumerate(zip(annotation_names, annotations.columns, strict=True)):
        if name in request.ids or (index in annotations.labels and name not in request.ignore):
            roles.ids[name] = as_text(column).to_numpy()
            roles.others[_LABEL].append(name)
        if name in request.keep:
            numbers = annotations.number_format.parse(column)
            is_label = len(numbers.odd_rows) or _is_zero_padded(column)
            roles.kept[name] = as_text(column).to_numpy() if is_label else numbers.values

    def column_of(name: str) -> np.ndarray:
        cells = values[:, [positions[name]]] if hasattr(values, "toarray") else values[:, positions[name]]
        return cells.toarray().ravel() if hasattr(cells, "toarray") else np.asarray(cells)

    for index, name in enumerate(names):
        reason = _LABEL if name in request.ids else excluded.get(name)
        may_number_rows = matrix.may_number_rows and name not in forced and name not in request.ignore
        if may_number_rows and reason != _LABEL and numbers_rows(name, column_of(name), index == 0):
            reason = _ROW_NUMBERS
        if reason in (_LABEL, _ROW_NUMBERS):
            roles.ids[name] = np.array([str(v).removesuffix(".0") for v in column_of(name).tolist()], object)
        if name in request.keep:
            roles.kept[name] = column_of(name).astype(float)
        (roles.others[reason] if reason else roles.feature_names).append(name)
    if request.columns is not None:
        roles.feature_names = list(request.columns)
    roles.check_features()
    chosen = [positions[name] for name in roles.feature_names]
    if chosen != list(range(chosen[0], chosen[0] + len(chosen))):
        values = values[:, chosen]
    elif len(chosen) < len(names):
        values = values[:, chosen[0] : chosen[-1] + 1]  # a view, so a memory map stays one
    roles.values = values if values.dtype in (np.float32, np.float64) else values.astype(float)
    return roles


def _why_no_feature(frame: Frame, index: int, numbers: Numbers) -> str | None:
    name = frame.names[index]
    if index in frame.labels:
        return _LABEL
    if numbers.is_text:
        return _TEXT
    if not len(numbers.odd_rows) and np.isnan(numbers.values).all():
        return _EMPTY
    if index == 0 and not name and any(frame.names):
        return _UNNAMED
    if len(numbers.odd_rows):
        return _LABEL if is_id_name(name) else None
    if numbers_rows(name, numbers.values, index == 0):
        return _ROW_NUMBERS
    return _ZERO_PADDED if _is_zero_padded(frame.columns[index]) else None


def _is_zero_padded(column: pa.ChunkedArray) -> bool:
    """Whether a column holds codes such as 007, judged by its first rows."""
    if not (pa.types.is_string(column.type) or pa.types.is_dictionary(column.type)):
        return False
    if not all(cell.isdigit() for cell in map(str.strip, filter(None, column[:5].to_pylist())) if cell):
        return False
    return bool(pc.any(pc.match_substring_regex(as_text(column[:1000]), "^0[0-9]+$")).as_py())


def _checked(frame: Frame, index: int, name: str, numbers: Numbers) -> np.ndarray:
    """Return a column's values, or report its first cell that is not a finite number."""
    rows = numbers.odd_rows if len(numbers.odd_rows) else np.flatnonzero(np.isinf(numbers.values))
    if not len(rows):
        return numbers.values
    row = int(rows[0])
    cell = as_text(frame.columns[index][row : row + 1])[0].as_py()
    more = f" ({counted(len(rows), 'such cell')} in the column)" if len(rows) > 1 else ""
    remedy = f"Correct it, or use --missing {quoted(cell)} if it means no value"
    if len(numbers.odd_rows) and is_number(cell):
        remedy = "Use one decimal mark throughout, and name it with --decimal"
    elif row == 0 and frame.line_noun == "line" and not frame.transposed_from:
        remedy += f", or --header {frame.lines[0]} if this line is the header"
    raise TableError(
        f"At {frame.locate_cell(row, index, name)}: {quoted(cell)} is not a finite number{more}. {remedy}. "
        f"If the column is no feature, use --ignore {quoted(name)}, or --id to carry it as text."
    )
