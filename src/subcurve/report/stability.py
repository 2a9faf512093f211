"""A quick look at how stable an order is: three refits, each without a third of the rows."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import clone

from subcurve.arrays import Array
from subcurve.diagnostics.tables import sample_index
from subcurve.estimators import checks
from subcurve.estimators.tree import SubspaceTree
from subcurve.plot.canvas import PALETTE, dot_style, panels, say
from subcurve.ranks import turned_to, unit_ranks
from subcurve.report.subject import Subject

_N_REFITS = 3
_MOST_ROWS = 2_000
_LEAST_ROWS = 12
_ROOT_SHARE = 0.05


@dataclass(frozen=True)
class Refits:
    """`ranks` orders some rows by the fit, and each of `others` by a refit. One that failed is None, and agrees at 0."""

    ranks: Array
    others: list[Array | None]
    agreements: list[float]
    shapes: list[str]
    n_rows: int

    def draw(self, ax: Axes) -> None:
        grid = panels(ax, 1, len(self.others))[0]
        for panel, other, agreement, shape in zip(grid, self.others, self.agreements, self.shapes, strict=True):
            if other is None:
                say(panel, "This refit failed.")
                continue
            panel.scatter(self.ranks, other, color=PALETTE[0], **dot_style(len(other), 0.3))
            panel.set_title(f"agreement {agreement:.2f}\n{shape}", size="small")
            panel.set(xlabel="order in this fit", xticks=[], yticks=[])
        grid[0].set_ylabel("order in a refit")


def refit_thirds(subject: Subject, time: Any, period: Any) -> Refits | None:
    """None if there are too few rows. The refits get `time` only if the fit itself had it."""
    model, rows, placed = subject.model, subject.scene.rows, subject.placed
    index = np.random.default_rng(0).permutation(sample_index(rows, _MOST_ROWS))
    index = index[np.isfinite(placed.position[index])]
    judged = index[~placed.outlier[index]]
    if len(judged) < _LEAST_ROWS:
        return None
    known = {
        name: _by_row(name, values, rows.table.shape) for name, values in subject.known.items() if values is not None
    }
    times = checks.check_per_row("time", time, len(rows)) if had_times(model) else None
    ranks, table, of_judged = unit_ranks(placed.position[judged]), rows.take(judged), _taken(known, judged)
    refits = Refits(ranks, [], [], [], len(index) - len(index) // _N_REFITS)
    for third in range(_N_REFITS):
        kept = np.delete(index, np.s_[third::_N_REFITS])
        refit = clone(model).set_params(verbose=False)
        if not isinstance(init := getattr(model, "init", "auto"), str) and np.size(init) == len(rows):
            refit.set_params(init=np.ravel(init)[kept])
        timing = {} if times is None else {"time": times[kept], "period": period}
        try:
            with warnings.catch_warnings(action="ignore"):  # What a refit would warn of shows as instability.
                refit.fit(rows.take(kept), **_taken(known, kept), **timing)
                if isinstance(refit, SubspaceTree):
                    refit.orient(table, start=ranks <= max(_ROOT_SHARE, ranks.min()), **of_judged)
                position = refit.project(table, **of_judged).position
        except ValueError:
            other, agreement, shape = None, 0.0, "failed"
        else:
            closed = model.closed_ or refit.closed_
            other, agreement = turned_to(ranks, unit_ranks(position), closed)
            other, shape = other % 1 if closed else other, shape_name(refit)
        refits.others.append(other)
        refits.agreements.append(agreement)
        refits.shapes.append(shape)
    return refits


def had_times(model: Any) -> bool:
    return "time_agreement" in model._fitted().judged.findings


def shape_name(model: Any) -> str:
    has_ends = model.shape_ == "tree" and getattr(model, "n_tips_", 2) > 2
    return f"tree with {model.n_tips_} ends" if has_ends else model.shape_


def _by_row(name: str, values: Any, shape: tuple[int, int]) -> Array:
    return np.broadcast_to(np.asarray(values, float), shape) if name == "errors" else np.asarray(values)


def _taken(known: dict[str, Array], index: Array) -> dict[str, Array]:
    return {name: values[index] for name, values in known.items()}
