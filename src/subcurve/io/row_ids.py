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
    """The columns that only number the rows. Their tops rule out nearly all of a wide table at once."""
    top, count = np.asarray(values[:64], float), len(values)
    steps, span = np.diff(top, axis=0), np.fmax.reduce(top) - np.fmin.reduce(top)
    likely = ~(steps <= 0).any(axis=0) | ~(steps >= 0).any(axis=0) | (span < max(count, count**2 / 20))
    likely &= ~(np.diff(np.sort(top, axis=0), axis=0) == 0).any(axis=0)
    whole = np.flatnonzero(~(top > np.floor(top)).any(axis=0)).tolist()
    return [i for i in whole if (likely[i] or is_id_name(names[i])) and _numbers_rows(names[i], values[:, i], i == 0)]


def _numbers_rows(name: str, values: np.ndarray, is_first: bool) -> bool:
    """Whether a column's name or pattern gives it away, also when rows were shuffled or filtered."""
    values = values[np.isfinite(values)].astype(float)
    count = len(values)
    if not count or np.any(values != np.rint(values)):
        return False
    if _ID_NAME.fullmatch(name):
        return True
    if len(np.unique(values)) < count:
        return False
    if is_id_name(name):
        return True
    span, steps = values.max() - values.min() + 1, np.diff(values)
    if np.all(steps > 0) or np.all(steps < 0):
        counts_from_start = span == count >= 3 and values[0] in (0, 1)
        mostly_by_one = 2 * np.sum(np.abs(steps) == 1) > len(steps)
        return bool((counts_from_start and (is_first or count >= 5)) or (count >= 8 and mostly_by_one))
    # Measured whole numbers this dense would almost surely repeat.
    return bool((span == count and count >= (5 if is_first else 12)) or count**2 > 20 * span > 0)
