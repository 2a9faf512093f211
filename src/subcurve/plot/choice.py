"""Which columns a picture shows."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from subcurve.arrays import Array
from subcurve.diagnostics.columns import Smooths
from subcurve.io.messages import not_found


def choose_columns(merit: pd.Series, columns: Any, most: int) -> Array:
    """Column numbers. `columns` is how many of the highest `merit` to take, or their names or numbers."""
    if isinstance(columns, Integral):
        chosen = np.argsort(-merit.to_numpy(), kind="stable")[: max(int(columns), 0)]
    else:
        wanted = [columns] if isinstance(columns, str) else list(columns)
        known = {number: number for number in range(len(merit))} | {name: i for i, name in enumerate(merit.index)}
        if missing := [str(column) for column in wanted if column not in known]:
            raise not_found("column", missing, [str(name) for name in merit.index], "columns")
        chosen = np.array([known[column] for column in wanted], dtype=int)
    if not 1 <= len(chosen) <= most:
        raise ValueError(f"This picture shows from 1 to {most} columns, but columns asks for {len(chosen)}.")
    return chosen


def choose_trends(smooths: Smooths, columns: Any, most: int) -> Array:
    """The best explained. On a tree the branches on which they peak take turns, or one might supply them all."""
    graph, explained = smooths.places.grid.graph, smooths.explained
    peaks = np.append(0, graph.branch_of)[smooths.nodes.argmax(axis=0)]
    turn = explained.groupby(peaks).rank(method="first", ascending=False)
    # A column that hardly changes gets no turn, whatever else its branch lacks.
    return choose_columns(explained - turn.where(explained >= explained.max() / 4, len(turn)), columns, most)
