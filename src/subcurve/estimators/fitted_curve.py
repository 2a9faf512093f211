"""What a fitted curve offers, however it was found."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import _check_feature_names_in

from subcurve.arrays import Array
from subcurve.blocks.rows import Rows
from subcurve.direction import oriented
from subcurve.estimators import checks
from subcurve.estimators.base import TableTransformer
from subcurve.intervals import position_intervals
from subcurve.model import CurveModel
from subcurve.outcome import Outcome


@dataclass(frozen=True)
class Projection:
    """Where rows fall on a curve. Each field has one entry for each row.

    Attributes
    ----------
    position : arc length from the start, as `transform` gives it
    point : that point of the curve, in the original columns and units
    distance : from the row to `point`, in the original units
    beyond_end : the row lies past an end, on the curve's straight continuation
    outlier : the row is far from the curve, or from the other rows outside its subspace
    """

    position: Array
    distance: Array
    beyond_end: Array
    outlier: Array
    _model: CurveModel = field(repr=False)

    @cached_property
    def point(self) -> Array:
        """Made on first use, since it is as large as the table and dense."""
        return self._model.point(self.position)


class FittedCurve(TableTransformer):
    _state: Outcome

    @property
    def _model(self) -> CurveModel:
        return self._fitted().model

    def transform(self, X: Any) -> Any:
        """Each row's position, as (n_rows, 1): arc length from the start of the curve.

        An open curve continues straight past its ends; a closed one wraps into [0, length_).
        A Dask array gives a lazy Dask array.
        """
        self._fitted()
        return self._transform(self._rows(X))

    def _transform(self, rows: Rows) -> Any:
        return rows.lazy_stack(self._model.position, 1)

    def inverse_transform(self, T: Any) -> Array:
        """The points of the curve at positions `T`, (n,) or (n, 1), in the original columns and units."""
        model, position = self._model, np.atleast_1d(np.asarray(T, dtype=float))
        if position.shape[1:] not in ((), (1,)) or not np.isfinite(position).all():
            raise ValueError(f"T must be one column of finite positions; got shape {position.shape}.")
        return model.point(position.ravel())

    def project(self, X: Any) -> Projection:
        """Each row's `position`, `point`, `distance`, `beyond_end` and `outlier`."""
        model = self._model
        position, distance, outlier = np.array(self._rows(X).stack(model.describe).T, order="C")
        slack = 1e-9 * model.length
        return Projection(
            position, distance, (position < -slack) | (position > model.length + slack), outlier > 0, model
        )

    def position_interval(self, X: Any, level: float = 0.9) -> Array:
        """Lower and upper bounds, as (n_rows, 2), for the position that each row came from.

        The curve is taken as known. On a loop the bounds run on past 0 or `length_`, so that the
        lower never exceeds the upper: compare with a position modulo `length_`.
        """
        model = self._model
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.9; got {level!r}.")
        return self._rows(X).stack(lambda block: position_intervals(model, block, level))

    def reconstruction_error(self, X: Any) -> float:
        """Mean squared distance from the rows to their points on the curve, in all columns."""
        return float(np.mean(self.project(X).distance ** 2))

    def score_samples(self, X: Any) -> Array:
        """Log density of each row, over all columns, so that fits in different subspaces compare."""
        model = self._model
        return self._rows(X).stack(model.log_density)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Mean log density of the rows, in nats."""
        density = self.score_samples(X)
        return float(np.average(density, weights=checks.check_weights(sample_weight, len(density))))

    def sample(self, n_samples: int = 1, random_state: Any = 0) -> Array:
        """Rows drawn from the fitted density, as (n_samples, n_columns)."""
        rng = np.random.default_rng(checks.check_seed(random_state))
        return self._model.sample(checks.check_count("n_samples", n_samples, 1), rng)

    def orient(self, X: Any, by: Any = None, start: Any = None) -> Self:
        """Set the direction, and a loop's origin, without refitting.

        Parameters
        ----------
        X : table
        by : array of shape (n_rows,), optional
            Values, such as sampling times, that should rise along the curve. NaN is skipped.
            A loop then starts where they start again.
        start : row number, row numbers or boolean mask, optional
            Rows that should be at the start. On a loop this sets the origin, and may go with `by`.
        """
        model = self._model
        position = self._rows(X).stack(model.position)[:, 0]
        if by is None and start is None:
            raise ValueError("orient needs by= (values that rise along the curve) or start= (rows at its start).")
        by = None if by is None else checks.check_per_row("by", by, len(position))
        self._state = replace(self._state, model=oriented(model, position, by, start))
        return self

    def reverse(self) -> Self:
        """Run the other way, without refitting. A loop keeps its origin."""
        self._state = replace(self._fitted(), model=self._model.reversed())
        return self

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        self._fitted()
        _check_feature_names_in(self, input_features)
        return np.array(["position"], dtype=object)

    @property
    def length_(self) -> float:
        return self._model.length

    @property
    def closed_(self) -> bool:
        return self._model.curve.closed

    @property
    def df_(self) -> float:
        return self._fitted().df

    @property
    def n_dims_(self) -> int:
        return len(self._model.loadings)

    @property
    def mean_(self) -> Array:
        return self._model.frame.centre.copy()

    @property
    def scale_(self) -> Array:
        return self._model.frame.scale / self._model.unit

    @property
    def curved_(self) -> bool:
        return self._fitted().judged.curved

    @property
    def nonlinearity_(self) -> float:
        return self._fitted().judged.nonlinearity

    @property
    def cv_results_(self) -> dict[str, Array]:
        return dict(self._fitted().judged.results)
