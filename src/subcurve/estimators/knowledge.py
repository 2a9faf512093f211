"""Check what the user knows about the rows: batches, covariates, measurement errors and times."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from subcurve.arrays import Array
from subcurve.blocks.census import rank_rows
from subcurve.blocks.rows import Rows
from subcurve.estimators import checks
from subcurve.io.messages import quoted
from subcurve.known.effects import Effects, register
from subcurve.model import CurveModel
from subcurve.procedures.study import Inputs
from subcurve.settings import Settings

MAX_BATCHES = 1_000
_LEAST_BATCH_ROWS = 5
_OFFSET_ROWS = 1_000


@dataclass(frozen=True)
class Knowledge:
    """As the user gave it."""

    batch: Any = None
    covariates: Any = None
    errors: Any = None
    time: Any = None
    period: Any = None

    def added_to(self, inputs: Inputs, settings: Settings) -> tuple[Inputs, Settings]:
        rows, effects = inputs.rows, None
        codes, labels = batch_codes(self.batch, len(rows))
        covariates = check_covariates(self.covariates, len(rows))
        if labels or covariates.shape[1]:
            if max(2 * (len(labels) + covariates.shape[1]), 3) > len(rows):
                raise ValueError(
                    f"{len(labels)} batches and {covariates.shape[1]} covariates would explain most of the {len(rows)} "
                    "rows by themselves. Give fewer; a number such as depth belongs in covariates, not in batch."
                )
            if inputs.validation is not None:
                raise ValueError("X_val has no batches or covariates, so it cannot be compared with X. Leave it out.")
            centre = np.average(covariates, axis=0, weights=inputs.weights) if covariates.size else np.zeros(0)
            effects = Effects(tuple(labels), centre, np.zeros((len(labels) + len(centre), rows.table.shape[1])))
        if effects is not None or self.errors is not None:
            rows = replace(rows, known=(codes, covariates, check_errors(self.errors, rows)))
        return replace(inputs, rows=rows, effects=effects, time=self._times(len(rows))), self._cyclic(inputs, settings)

    def for_model(self, model: CurveModel, rows: Rows) -> tuple[CurveModel, Rows]:
        """The rows with what is known of them; and the model, with an offset for each batch that it has not met."""
        effects, n_rows = model.effects, len(rows)
        if effects is None and self.batch is self.covariates is self.errors is None:
            return model, rows
        fitted, n_covariates = ((), 0) if effects is None else (effects.labels, len(effects.centre))
        (codes, labels), covariates = batch_codes(self.batch, n_rows), check_covariates(self.covariates, n_rows)
        if bool(labels) != bool(fitted):
            remedy = "with batches. Give batch for these rows too" if fitted else "without batches. Leave batch out"
            raise ValueError(f"The model was fitted {remedy}.")
        if covariates.shape[1] != n_covariates:
            raise ValueError(
                f"The model was fitted with {n_covariates} covariate(s), and {covariates.shape[1]} were given. "
                "Give the same covariates as in the fit."
            )
        new = [label for label in labels if label not in set(fitted)]
        codes = pd.Index([*fitted, *new]).get_indexer(labels)[codes] if labels else codes
        rows = replace(rows, known=(codes, covariates, check_errors(self.errors, rows)))
        if effects is None or not new:
            return model, rows
        model = replace(model, effects=effects.with_batches(new, np.zeros((len(new), rows.table.shape[1]))))
        ranking, rng = rank_rows(rows, model.scaler), np.random.default_rng(0)
        drawn = [ranking.among(codes == len(fitted) + i).draw(_OFFSET_ROWS, rng).index for i in range(len(new))]
        shifts = np.array([_offset(model, rows, index, label) for index, label in zip(drawn, new, strict=True)])
        return replace(model, effects=effects.with_batches(new, shifts)), rows

    def _times(self, n_rows: int) -> Array | None:
        if self.time is None:
            if self.period is not None:
                raise ValueError("period is that of the rows' times. Give time too, or use closed=True.")
            return None
        time = checks.check_per_row("time", self.time, n_rows)
        known = time[~np.isnan(time)]
        if np.isinf(known).any() or not known.size or known.min() == known.max():
            raise ValueError("time needs at least 2 different finite values. Use NaN where it is unknown.")
        return time

    def _cyclic(self, inputs: Inputs, settings: Settings) -> Settings:
        if self.period is None:
            return settings
        period = checks.check_per_row("period", [self.period], 1)[0]
        if not 0 < period < np.inf:
            raise ValueError(f"period must be a positive number or duration; got {self.period!r}.")
        if settings.closed is False or inputs.pins:
            raise ValueError("period makes the fit a loop, which has no ends or branches. Leave it out.")
        return replace(settings, closed=True, period=float(period))


def batch_codes(batch: Any, n_rows: int) -> tuple[Array, list[str]]:
    """Codes, and the labels as text in sorted order, so that neither depends on the order of the rows."""
    if batch is None:
        return np.broadcast_to(np.int32(0), n_rows), []
    codes, labels = pd.factorize(checks.check_per_row("batch", batch, n_rows, numeric=False))
    if codes.min() < 0:
        raise ValueError(
            f"batch is missing in row {codes.argmin()}, counting from 0. Give such rows a label of their own."
        )
    if len(labels) > MAX_BATCHES:
        raise ValueError(
            f"batch has {len(labels):,} labels, and the limit is {MAX_BATCHES:,}. For a number, use covariates."
        )
    texts = [str(int(label) if isinstance(label, float) and label.is_integer() else label) for label in labels.tolist()]
    distinct, index = np.unique(np.array(texts, object), return_inverse=True)
    return index.astype(np.int32)[codes], distinct.tolist()


def check_covariates(covariates: Any, n_rows: int) -> Array:
    if covariates is None:
        return np.zeros((n_rows, 0))
    try:
        values = np.asarray(covariates, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"covariates must be numbers ({error}). For labels, use batch.") from None
    if values.ndim not in (1, 2) or len(values) != n_rows:
        raise ValueError(f"covariates must have a row for each of the {n_rows} rows of X; got shape {values.shape}.")
    if not np.isfinite(values).all():
        raise ValueError(
            f"covariates must be finite, and row {np.argwhere(~np.isfinite(values))[0, 0]} is not. Fill it in."
        )
    return values.reshape(n_rows, -1)


def check_errors(errors: Any, rows: Rows) -> Array:
    """NaN counts as infinite: nothing says how far such a cell can be trusted."""
    if errors is None:
        return np.zeros((len(rows), 0))
    try:
        given = np.asarray(errors, dtype=float)
        values = np.broadcast_to(given, rows.table.shape)
    except (TypeError, ValueError):
        raise ValueError(
            f"errors must be numbers that broadcast to the shape of X, {rows.table.shape}; got shape "
            f"{np.shape(errors)}. For one error in each row, give a column."
        ) from None
    if (given < 0).any():
        raise ValueError("errors are standard deviations, and cannot be negative. Use 0 for an exact cell.")
    return values


def _offset(model: CurveModel, rows: Rows, index: Array, label: str) -> Array:
    """A new batch has the mean of the others, but for the part of a thin skeleton that it is seen to cover."""
    if len(index) < _LEAST_BATCH_ROWS:
        message = f"Batch {quoted(label)} is new and has under {_LEAST_BATCH_ROWS} rows, so it is given no offset."
        warnings.warn(message, stacklevel=5)
        return np.zeros(rows.table.shape[1])
    reading = model.read(rows.take(index), *(values[index] for values in rows.known))
    mean = reading.rows.dense().mean(axis=0)
    if not model.mixture.clutter_share:  # The order is an average one, with no shape to lay the rows on.
        return mean
    points = reading.coordinates - mean @ model.projection
    return mean + register(model.mixture, points) @ model.loadings
