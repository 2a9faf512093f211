"""Turn a sheet of an xlsx workbook into CSV, so that it is laid out by the same rules as any text."""

import csv
import io
import re
import zipfile
from typing import BinaryIO

from subcurve.io import limits
from subcurve.io.cells import is_number
from subcurve.io.messages import TableError, listed, not_found, quoted


def sheet_as_csv(file: BinaryIO, sheet: str | None) -> tuple[bytes, list[str]]:
    """Return the named sheet, or else the first visible one with rows of numbers, and notes."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    _check_size(file)
    file.seek(0)
    workbook = CalamineWorkbook.from_filelike(file)
    if sheet is not None and sheet not in workbook.sheet_names:
        raise not_found("sheet", [sheet], workbook.sheet_names, "--sheet")
    visible = [entry.name for entry in workbook.sheets_metadata if entry.visible == SheetVisibleEnum.Visible]
    for name in visible if sheet is None else [sheet]:
        cells = workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
        rows = [[_spell(cell) for cell in row] for row in cells]
        if sheet is not None or sum(any(map(is_number, row)) for row in rows[:1000]) > 1:
            break
    else:
        raise TableError(f"Found no rows of numbers in {listed(visible)}. Name the sheet with --sheet.")
    margin = min((next(i for i, cell in enumerate(row) if cell) for row in rows if any(row)), default=0)
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(row[margin:] for row in rows)
    others = [other for other in workbook.sheet_names if other != name]
    note = f"Read sheet {quoted(name)}" + (f", not {listed(others)} (--sheet picks one)." if others else ".")
    return text.getvalue().encode(), [note]


def _spell(cell: object) -> str:
    # A workbook stores 7 as 7.0, and an id must come out as it was typed.
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _check_size(file: BinaryIO) -> None:
    """Refuse a small file that would unpack, or spread over the grid, to more than memory holds."""
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        if not any(member.filename.lower().endswith("workbook.xml") for member in members):
            raise TableError("This is a zip archive but not an xlsx workbook. Unpack it, or save it as xlsx.")
        packed = sum(member.compress_size for member in members)
        limit = min(limits.MAX_WORKBOOK_BYTES, limits.unpacked_limit(packed))
        limits.check_limit(sum(member.file_size for member in members), limit, "bytes when unpacked")
        longest_text = shared_cells = 0
        for member in members:
            xml = archive.read(member)
            if b"sheetData" in xml:
                # The reader allocates the whole rectangle up to the farthest cell.
                letters = set(re.findall(rb"""r\s*=\s*["']([A-Za-z]{1,9})\d""", xml))
                rows = set(re.findall(rb"""r\s*=\s*["'][A-Za-z]*(\d{1,18})["']""", xml))
                area = max(map(_column_number, letters), default=1) * max(map(int, rows), default=1)
                limits.check_limit(area, limits.MAX_WORKBOOK_CELLS, "cells up to the last used cell")
                shared_cells += xml.count(b't="s"')
            elif b"<sst" in xml:
                longest_text = max(map(len, xml.split(b"</si>")))
                stated = re.search(rb"""uniqueCount\s*=\s*["'](\d{1,20})""", xml)
                limits.check_limit(int(stated[1]) if stated else 0, limits.MAX_WORKBOOK_CELLS, "texts")
        limits.check_limit(longest_text * shared_cells, 4 * limits.MAX_BYTES, "bytes of repeated text")


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters.upper())))
