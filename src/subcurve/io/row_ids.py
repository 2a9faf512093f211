"""Recognise columns of numbers that name or count the rows, which as features would dictate the order."""

import re

import numpy as np

_ID_NAME = re.compile(
    r"(?i:(.*[ _.-])?(id|idx)|id[ _.-].*|(sample|row|cell|subject|patient)id|unnamed: \d+|\.\.\.1|#)"
    r"|.*[a-z]I[Dd]"
)
# These also name measurements (NO, an index of refraction), so the values must be distinct as well.
_COUNTER_NAME = re.compile(
    r"(row|sample|record|case|obs|observation|subject|serial|line|scan|frame)?[ _.-]?"
    r"(no|nr|num|number|index|names?|#)?\.?|gene|level_0",
    re.IGNORECASE,
)


def is_id_name(name: str) -> bool:
    return bool(name and (_ID_NAME.fullmatch(name) or _COUNTER_NAME.fullmatch(name)))


@np.errstate(all="ignore")  # a binary file may hold any bit pattern
def counting_columns(names: list[str], values: np.ndarray) -> list[int]:
    """The columns whose name or pattern gives them away, also when rows were shuffled or filtered."""
    top = np.asarray(values[:64], float)  # The top rules out most columns without a pass over all rows.
    whole, repeats = ~(top > np.floor(top)).any(axis=0), (np.diff(np.sort(top, axis=0), axis=0) == 0).any(axis=0)
    suspects = np.array([i for i in np.flatnonzero(whole) if not repeats[i] or _ID_NAME.fullmatch(names[i])], int)
    block = np.where(np.isfinite(values[:, suspects]), values[:, suspects], np.nan).astype(float)
    steps = np.diff(np.take_along_axis(block, np.argsort(np.isnan(block), axis=0, stable=True), 0), axis=0)
    count, low, first = np.isfinite(block).sum(axis=0), np.fmin.reduce(block), suspects == 0
    span = np.fmax.reduce(block) - low + 1
    from_start = (span == count) & np.isin(low, (0, 1)) & ~(steps < 0).any(axis=0) & (count >= np.where(first, 3, 5))
    by_one = (count >= 8) & (2 * (np.abs(steps) == 1).sum(axis=0) > count - 1)
    # Measured whole numbers this dense would almost surely repeat.
    dense = ((span == count) & (count >= np.where(first, 5, 12))) | (count**2 > 20 * span)
    counts = np.where((steps < 0).any(axis=0) & (steps > 0).any(axis=0), dense, from_start | by_one)
    counts |= np.array([is_id_name(names[i]) for i in suspects], bool)
    counts &= ~(np.diff(np.sort(block, axis=0), axis=0) == 0).any(axis=0)
    counts |= np.array([_ID_NAME.fullmatch(names[i]) for i in suspects], bool)
    return suspects[counts & (count > 0) & ~(block > np.floor(block)).any(axis=0)].tolist()
