"""Read a sheet of an xlsx, xlsb, xls or ods workbook."""

import re
import zipfile
from typing import IO

import numpy as np
import pyarrow as pa

from subcurve.io import limits
from subcurve.io.cells import NumberFormat, is_number
from subcurve.io.frames import Frame
from subcurve.io.grid import Grid, cut_table
from subcurve.io.messages import TableError, listed, not_found, quoted

# The address of a cell that holds something, or the number of a row whose cells have no address.
_USED = re.compile(
    rb"""<(?:\w+:)?(?:c|row)\b[^<>]*?\sr\s*=\s*["']([A-Za-z]{0,9})(\d{1,18})["'][^<>]*(?<!/)>"""
    rb"(?!\s*(?:</|<(?:\w+:)?c\b[^<>]*?\sr\s*=))"
)


def read_workbook(file: IO[bytes], form: NumberFormat, sheet: str | None, header: int | None, transpose: bool) -> Frame:
    """Read the named sheet, or else the first visible one with rows of numbers."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    if zipfile.is_zipfile(file):
        _check_size(file)
    file.seek(0)
    workbook = CalamineWorkbook.from_filelike(file)
    if sheet is not None and sheet not in workbook.sheet_names:
        raise not_found("sheet", [sheet], workbook.sheet_names, "--sheet")
    visible = [entry.name for entry in workbook.sheets_metadata if entry.visible == SheetVisibleEnum.Visible]
    for name in visible if sheet is None else [sheet]:
        page = workbook.get_sheet_by_name(name, load_merged_cells=False)
        rows = page.to_python()
        if sum(any(is_number(str(cell)) for cell in row) for row in rows[:5000]) > (sheet is None):
            break
    else:
        tried = visible if sheet is None else [sheet]
        raise TableError(f"Found no rows of numbers in {listed(tried)}. Name the sheet with --sheet.")
    cells = [cell for row in rows for cell in row]
    numbers = np.array([cell if type(cell) in (int, float) else np.nan for cell in cells], float)
    text = pa.array(["" if type(cell) in (int, float) else str(cell).strip() for cell in cells], pa.large_string())
    width, top = len(rows[0]), (page.start or (0, 0))[0]
    filled = [any(str(cell).strip() for cell in row) for row in rows]
    grid = Grid(text.take, np.arange(len(rows) + 1) * width, np.arange(len(rows)) + top + 1, filled, numbers)
    frame = cut_table(grid, width, form, header, transpose)
    others = [other for other in workbook.sheet_names if other != name]
    frame.notes.insert(0, f"Read sheet {quoted(name)}" + (f", not {listed(others)} (--sheet)." if others else "."))
    return frame


def _check_size(file: IO[bytes]) -> None:
    """Refuse a small file that would unpack, or spread over the grid, to more than memory holds."""
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        limit = min(limits.MAX_WORKBOOK_BYTES, limits.unpacked_limit(sum(m.compress_size for m in members)))
        limits.check_limit(sum(member.file_size for member in members), limit, "bytes when unpacked")
        longest_text = shared_cells = 0
        for xml in map(archive.read, members):
            if b"sheetData" in xml and (used := _USED.findall(xml)):
                # The reader allocates the whole rectangle up to the farthest cell.
                letters, rows = map(set, zip(*used, strict=True))
                width = max(sum((c - 64) * 26**i for i, c in enumerate(word.upper()[::-1])) for word in letters)
                area = max(width, 1) * max(map(int, rows))
                limits.check_limit(area, limits.MAX_WORKBOOK_CELLS, "cells up to the last used cell")
                shared_cells += xml.count(b't="s"')
            elif b"<sst" in xml:
                longest_text = max(map(len, xml.split(b"</si>")))
                stated = re.search(rb"""uniqueCount\s*=\s*["'](\d{1,20})""", xml)
                limits.check_limit(int(stated[1]) if stated else 0, limits.MAX_WORKBOOK_CELLS, "texts")
        limits.check_limit(longest_text * shared_cells, 4 * limits.MAX_BYTES, "bytes of repeated text")
