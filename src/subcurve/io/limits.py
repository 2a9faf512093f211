"""Sizes past which a file is refused before it can exhaust memory."""

from subcurve.io.messages import TableError

MAX_BYTES = 2 * 1024**3
MAX_ROWS = 50_000_000
MAX_COLUMNS = 250_000
MAX_CELLS = 500_000_000
MAX_WORKBOOK_BYTES = 1024**3
MAX_WORKBOOK_CELLS = 50_000_000


def check_limit(amount: int, limit: int, unit: str) -> None:
    if amount > limit:
        raise TableError(
            f"The input has more than {limit:,} {unit}, which is the limit. Use a part of it, or save "
            "the numbers as a .npy file, which is not loaded into memory."
        )


def check_shape(rows: int, columns: int) -> None:
    check_limit(rows, MAX_ROWS, "rows")
    check_limit(columns, MAX_COLUMNS, "columns")
    check_limit(rows * columns, MAX_CELLS, "cells")


def unpacked_limit(packed_bytes: int) -> int:
    """How far a file may expand: tables that are nearly all zeros reach about 200-fold, bombs 1,000."""
    return min(MAX_BYTES, max(64 * 1024**2, 500 * packed_bytes))
