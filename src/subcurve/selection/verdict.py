"""What held-out rows said: whether there is a bend, and how every candidate scored."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from subcurve.arrays import Array
from subcurve.outcome import Verdict
from subcurve.selection.shape import Shape

Record = dict[str, Any]


def records(shape: Shape, chosen: bool, **labels: Any) -> list[Record]:
    """One record for each trial in `shape`."""
    return [
        {
            **labels,
            "n_dims": shape.cloud.n_dims,
            "df": trial.fit.df,
            "closed": trial.fit.curve.closed,
            **dict(zip(("nonlinearity", "standard_error"), shape.gain(trial), strict=True)),
            "chosen": chosen and trial is shape.chosen,
        }
        for trial in shape.trials
    ]


def as_columns(rows: Iterable[Record]) -> dict[str, Array]:
    table = list(rows)
    return {name: np.array([row[name] for row in table]) for name in table[0]}


def verdict_on(shape: Shape, rows: Iterable[Record], curved: bool | None = None) -> Verdict:
    gain = max(shape.gain(shape.chosen)[0], 0.0)
    return Verdict(shape.is_curved if curved is None else curved, gain, as_columns(rows))
