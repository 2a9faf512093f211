"""The parts of the report that can show an order to be wrong."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from subcurve import plot
from subcurve.diagnostics import Bootstrap
from subcurve.plot.labels import MOST_CLASSES, read_label
from subcurve.plot.links import link
from subcurve.report.markup import element, figure, table
from subcurve.report.stability import had_times, refit_thirds, shape_name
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


def from_bootstrap(bootstrap: Bootstrap) -> Check:
    shares = {
        "Order of the rows": bootstrap.order_stability,
        "Subspace": bootstrap.subspace_stability,
        "Shape": bootstrap.shape_stability,
    }
    parts = (
        element("p", f"Agreement of {len(bootstrap.refits)} refits to resampled rows with this fit; 1 is complete."),
        table((name, f"{share:.2f}") for name, share in shares.items()),
    )
    return _stability(bootstrap.order_stability, "", parts)


def from_refits(subject: Subject, time: Any, period: Any) -> Check:
    if had_times(subject.model) and time is None:
        return Check("Stability", "Not checked: the fit used known times, so the report needs them too.")
    if (refits := refit_thirds(subject, time, period)) is None:
        return Check("Stability", "Not checked: there are too few rows.", True)
    same = refits.shapes.count(shape_name(subject.model))
    caption = (
        f"The order against that of three refits to {refits.n_rows:,} rows each. A stable order lies along the "
        "diagonal; 1 is complete agreement. Outliers are left out."
    )
    also = f" {same} of {len(refits.shapes)} refits found the same shape."
    check = _stability(float(np.mean(refits.agreements)), also, (figure(refits.draw, 2.7, caption),))
    # Distance from the root can be steady while the branches are not.
    return replace(check, worrying=check.worrying or (subject.model.shape_ == "tree" and 2 * same < len(refits.shapes)))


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
        guided = role == "time" and had_times(model)
        caption = (
            "These times guided the fit, so they agree more than new ones would."
            if guided
            else (
                "At most it set the direction or the start, so this is a fair check, unless it is also one of the columns."
            )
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


def _stability(agreement: float, also: str, parts: tuple[str, ...]) -> Check:
    result = f"{_graded(agreement, _STABILITY)} (agreement {agreement:.2f}).{also}"
    return Check("Stability", result, agreement < _SOUND, parts)


def _graded(value: float, grades: tuple[tuple[float, str], ...]) -> str:
    return next((words for least, words in grades if value >= least), "")
