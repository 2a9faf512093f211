"""Read one label for each row as numbers, dates or classes."""

import re
from typing import Any

import numpy as np
import pandas as pd

from subcurve.arrays import Array
from subcurve.estimators import checks

MOST_CLASSES = 14
_MOST_NUMERIC_CLASSES = 7


def read_label(label: Any, n_rows: int, most_classes: int = MOST_CLASSES) -> Any:
    """Numbers or dates with many values as an array, and anything else as classes.

    A few numbers or dates are ordered classes. Of classes without an order, only the commonest are kept.
    """
    # NumPy would turn a missing value in a list of text into the text "nan".
    given = np.asarray(label, dtype=object if isinstance(label, list | tuple) else None)
    values = pd.Series(checks.check_per_row("label", given, n_rows, False)).infer_objects()
    if np.ma.isMaskedArray(label):
        values = values.mask(np.ravel(np.ma.getmaskarray(label)))
    if pd.api.types.infer_dtype(values) in ("date", "period"):
        values = pd.Series(pd.to_datetime(checks.check_per_row("label", values, n_rows), unit="s"))
    if values.isna().all():
        raise ValueError("label has no value in any row. Give another, or leave it out.")
    if isinstance(getattr(label, "dtype", None), pd.CategoricalDtype):
        classes = pd.Categorical(label).remove_unused_categories()
    elif values.dtype.kind in "fiu" and values.nunique() > _MOST_NUMERIC_CLASSES:
        return values.where(np.isfinite(values)).to_numpy(float)
    elif values.dtype.kind == "M" and values.nunique() > _MOST_NUMERIC_CLASSES:
        return pd.DatetimeIndex(values).tz_localize(None).to_numpy()
    elif values.dtype.kind in "bfiumM":
        classes = pd.Categorical(values, ordered=True)
    else:
        classes = pd.Categorical(values)
        classes = classes.reorder_categories(sorted(classes.categories, key=_natural))
    if classes.ordered:
        return classes
    counts = np.bincount(classes.codes + 1, minlength=len(classes.categories) + 1)[1:]
    return classes.set_categories(classes.categories[np.sort(np.argsort(-counts, kind="stable")[:most_classes])])


def as_numbers(label: Any) -> Array:
    """What `read_label` gave, on the scale of a fit's `time`; but classes that are numbers keep their values."""
    if isinstance(label, pd.Categorical) and label.categories.dtype.kind in "fiumM":
        label = pd.Series(label.categories.take(label.codes)).where(label.codes >= 0)
    return checks.check_per_row("label", label, len(label))


def class_names(classes: pd.Categorical) -> list[str]:
    if classes.categories.dtype.kind == "f":  # Whole numbers with a gap among them arrive as floats.
        return [f"{number:.6g}" for number in classes.categories]
    return list(classes.categories.astype(str))


def _natural(name: object) -> list[Any]:
    """Sorts "day 2" before "day 10"."""
    return [float(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d+(?:\.\d+)?)", str(name)))]
