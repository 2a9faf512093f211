"""The parts of the report that can show an order to be wrong."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from subcurve import plot
from subcurve.diagnostics import Bootstrap, bootstrap
from subcurve.io.messages import counted
from subcurve.plot.labels import MOST_CLASSES, read_label
from subcurve.plot.links import link
from subcurve.report.markup import element, figure, table
from subcurve.report.subject import Subject

_STABILITY = (
    (0.9, "Stable: other samples of the rows give nearly the same order"),
    (0.7, "Rough: only the broad order holds in other samples of the rows"),
    (-np.inf, "Unstable: other samples of the rows give other orders, so do not rely on this one"),
)
_AGREEMENT = (
    (0.8, "Position follows it closely"),
    (0.5, "Position follows it loosely"),
    (-np.inf, "Position hardly follows it"),
)
_REFITS = 4
_REFIT_ROWS = 1_000
_LEAST_ROWS = 12
_SOUND = 0.7  # the stability below which an order is flagged
_FOLLOWED = 0.5
_BATCH_DRIVEN = 0.25  # the share of the order that batches may explain unflagged


@dataclass(frozen=True)
class Check:
    """A line for the head of the report, and the `parts` of the page that back it."""

    name: str
    result: str
    worrying: bool = False
    parts: tuple[str, ...] = ()


def stability(subject: Subject, given: Bootstrap | None, time: Any, period: float | None) -> Check:
    """From the bootstrap that was `given`, or else from a few refits to not many rows."""
    model, timing = subject.model, {"time": time, "period": period} if subject.had_times else {}
    if given is None and subject.had_times and time is None:
        return Check("Stability", "Not checked: the fit used known times, so the report needs them too.")
    if given is None and len(subject.scene.rows) < _LEAST_ROWS:
        return Check("Stability", "Not checked: there are too few rows.", True)
    try:
        found = given or bootstrap(  # So few refits would not repay starting other processes.
            model, subject.X, n_resamples=_REFITS, max_rows=_REFIT_ROWS, n_jobs=1, **subject.known, **timing
        )
    except ValueError as error:
        return Check("Stability", f"Not checked. {error}", True)
    refits, agreement = found.refits, found.order_stability
    same, is_tree = int(refits["same_shape"].sum()), getattr(model, "n_tips_", 2) > 2
    result = (
        f"{_graded(agreement, _STABILITY)} (agreement {agreement:.2f}). "
        f"{same} of {len(refits)} refits found the same shape{' and number of ends' * is_tree}."
    )
    measures = {"Distances along the tree" if is_tree else "Order of the rows": "order", "Subspace": "subspace"}
    parts = (
        element("p", f"How well {len(refits)} refits to resampled rows agree with this fit; 1 is complete."),
        table(
            (
                (name, *(f"{value:.2f}" for value in refits[key].agg(["mean", "min", "max"])))
                for name, key in measures.items()
            ),
            ("Agreement on", "Mean", "Worst", "Best"),
        ),
        *([element("p", f"They found {_ends(refits)}.")] if is_tree else []),
    )
    # Distances can be steady while the branches are not.
    return Check("Stability", result, agreement < _SOUND or (is_tree and 2 * same < len(refits)), parts)


def against(subject: Subject, role: str, values: Any, period: float | None) -> Check:
    """`role` is "time", "orientation", "batch" or "label"."""
    model, position = subject.model, subject.placed.position
    values, name = named(values, role, len(position)), getattr(values, "name", None)
    found = link(position, values, model.closed_, period)
    worrying, reading = False, ""
    if role == "batch":
        worrying = found.strength > _BATCH_DRIVEN
        reading = (
            "Batches lie at different positions, so the order may reflect them" if worrying else "Batches are mixed"
        )
        caption = "Unless they sample different stages, every batch should cover the same positions."
    elif role == "label":
        caption = "The fit did not use it, unless it is also one of the columns."
    else:
        worrying, reading = not found.strength >= _FOLLOWED, _graded(found.strength, _AGREEMENT)
        guided = role == "time" and subject.had_times
        caption = (
            "These times guided the fit, so they agree more than new ones would."
            if guided
            else ("At most it set the direction or the start, so this is a fair check unless it is also a column.")
        )
    result = f"{reading} ({found})." if reading and not np.isnan(found.strength) else f"{str(found).capitalize()}."
    classes = read_label(values, len(position))
    height = 1.6 + 0.22 * min(len(classes.categories), MOST_CLASSES) if isinstance(classes, pd.Categorical) else 3.2
    drawn = figure(
        subject.picture(plot.against, values, period=period), height, f"Position against {values.name}. {caption}"
    )
    return Check(role.capitalize() + (f": {name}" if name not in (None, "", role) else ""), result, worrying, (drawn,))


def named(values: Any, role: str, n_rows: int) -> pd.Series:
    """Under its own name or else its role's. Batches have no order, even where they are numbers."""
    name = getattr(values, "name", None) or role
    values = read_label(values, n_rows, most_classes=n_rows)
    return pd.Series(pd.Categorical(values).as_unordered() if role == "batch" else values, name=name)


def _ends(refits: pd.DataFrame) -> str:
    counts = refits["n_tips"].value_counts().sort_index()
    return ", ".join(f"{ends:.0f} ends ({counted(count, 'refit')})" for ends, count in counts.items())


def _graded(value: float, grades: tuple[tuple[float, str], ...]) -> str:
    return next((words for least, words in grades if value >= least), "")
