"""What a fitted curve or tree offers, however it was found."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import _check_feature_names_in

from subcurve.arrays import Array
from subcurve.blocks.rows import Rows
from subcurve.estimators import checks
from subcurve.estimators.base import TableTransformer
from subcurve.estimators.projection import Projection
from subcurve.geometry import has_plane, plane_points
from subcurve.model import CurveModel
from subcurve.result import Result
from subcurve.skeleton.skeleton import Location


class FittedSkeleton(TableTransformer):
    _state: Result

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

    def project(self, X: Any) -> Projection:
        """Each row's `position`, `point`, `distance`, `beyond_end` and `outlier`."""
        model = self._model
        rows = self._rows(X)
        described = rows.stack(model.describe)
        where, (distance, membership, size) = Location.of(described), np.array(described[:, 2:].T, order="C")
        position, beyond_end = model.curve.position(where) * model.unit, np.abs(where.share - 0.5) > 0.5 + 1e-7
        in_plane = rows.stack(partial(plane_points, model)) if has_plane(model) else None
        return Projection(position, distance, beyond_end, membership < 0.5, membership, model, where, size, in_plane)

    def position_interval(self, X: Any, level: float = 0.9) -> Array:
        """Lower and upper bounds, as (n_rows, 2), for the position that each row came from.

        The curve is taken as known. On a loop the bounds run on past 0 or `length_`, so that the
        lower never exceeds the upper: compare with a position modulo `length_`.
        """
        model = self._model
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.9; got {level!r}.")
        return self._rows(X).stack(lambda block: model.interval(block, level))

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
        """Set the direction of a curve, the origin of a loop or the root of a tree, without refitting.

        Parameters
        ----------
        X : table
        by : array of shape (n_rows,), optional
            Values, such as sampling times, that should rise with position. NaN is skipped.
            A loop then starts where they start again.
        start : row number, row numbers or boolean mask, optional
            Rows that should be at the start. On a loop this sets the origin, and may go with `by`.

        Returns
        -------
        self
        """
        model = self._model
        where = Location.of(self._rows(X).stack(model.place))
        if by is None and start is None:
            raise ValueError("orient needs by= (values that rise along the curve) or start= (rows at its start).")
        if by is not None and start is not None and not model.curve.closed:
            raise ValueError("Either by or start fixes the direction of an open curve or a tree. Give one of them.")
        by = None if by is None else checks.check_per_row("by", by, len(where.edge))
        if by is not None and len(np.unique(by[np.isfinite(by)])) < 2:
            raise ValueError("by needs at least 2 different finite values to give a direction.")
        start = None if start is None else checks.check_row_choice("start", start, len(where.edge))
        self._state = replace(self._state, model=self._oriented(where, by, start))
        return self

    def _oriented(self, where: Location, by: Array | None, start: Array | None) -> CurveModel:
        raise NotImplementedError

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
        return self._model.scaler.centre.copy()

    @property
    def scale_(self) -> Array:
        return self._model.scaler.scale / self._model.unit

    @property
    def curved_(self) -> bool:
        return self._fitted().judged.curved

    @property
    def shape_(self) -> str:
        return self._fitted().judged.shape

    @property
    def scaling_(self) -> str:
        return self._fitted().scaling

    @property
    def nonlinearity_(self) -> float:
        return self._fitted().judged.nonlinearity

    @property
    def cv_results_(self) -> dict[str, Array]:
        return dict(self._fitted().judged.results)


class InSubspace(FittedSkeleton):
    """For a skeleton that has a subspace of its own."""

    def remainder(self, X: Any) -> Any:
        """The centred rows without their part in the subspace, (I - HH')(x - mean), in the original units."""
        model = self._model
        return self._rows(X).lazy_stack(model.remainder, self.n_features_in_)

    def subspace_coordinates(self, X: Any) -> Any:
        """The rows within the subspace, as (n_rows, n_dims_), in the units of the position."""
        model = self._model
        return self._rows(X).lazy_stack(lambda block: model.coordinates(block) * model.unit, self.n_dims_)

    @property
    def components_(self) -> Array:
        return self._model.loadings.copy()
