"""What a fitted curve or tree offers, however it was found."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import _check_feature_names_in

from subcurve import density
from subcurve.arrays import Array
from subcurve.blocks.rows import Rows
from subcurve.direction import orientation_warnings, oriented
from subcurve.estimators import checks
from subcurve.estimators.base import TableTransformer
from subcurve.estimators.knowledge import Knowledge
from subcurve.estimators.projection import Projection, project_rows
from subcurve.model import CurveModel
from subcurve.procedures.study import Study
from subcurve.procedures.timing import in_time_order
from subcurve.result import Result
from subcurve.settings import Settings
from subcurve.skeleton.skeleton import Location


class FittedSkeleton(TableTransformer):
    """Every method that takes rows also takes their `batch`, `covariates` and `errors`, as `fit` does."""

    _state: Result
    _allows_missing = True

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        X_val: Any = None,
        groups: Any = None,
        *,
        batch: Any = None,
        covariates: Any = None,
        errors: Any = None,
        time: Any = None,
        period: Any = None,
    ) -> Self:
        """Fit to the rows of `X`.

        Parameters
        ----------
        X : array, data frame, sparse matrix, memory map or Dask array of shape (n_rows, n_columns)
            NaN is a missing cell.
        y : ignored
        sample_weight : array of shape (n_rows,), optional
            A weight of 3 is the same as three copies of the row.
        X_val : table with the columns of `X`, optional
            Rows on which to choose the settings, in place of cross-validation.
        groups : array of shape (n_rows,), optional
            Labels, such as donors, whose rows cross-validation holds out together.
        batch : array of shape (n_rows,), optional
            Labels. Each has an offset, which is learned together with the curve.
        covariates : array of shape (n_rows,) or (n_rows, n_covariates), optional
            Numbers, such as log depth, whose linear effect is removed likewise.
        errors : array that broadcasts to `X`, optional
            The standard deviation of each cell's measurement.
        time : array of shape (n_rows,), optional
            Rough times, as numbers, dates or ordered categories, with NaN where unknown. They choose the
            subspace and the direction; the data still orders the rows.
        period : number or duration, optional
            Makes `time` cyclic, and the curve a loop.

        Returns
        -------
        self
        """
        self._fit(X, sample_weight, X_val, groups, Knowledge(batch, covariates, errors, time, period), stacklevel=3)
        return self

    def fit_transform(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        X_val: Any = None,
        groups: Any = None,
        *,
        batch: Any = None,
        covariates: Any = None,
        errors: Any = None,
        time: Any = None,
        period: Any = None,
    ) -> Any:
        """As `fit` and then `transform`, but a data frame is converted only once.

        Parameters
        ----------
        X, y, sample_weight, X_val, groups, batch, covariates, errors, time, period
            As in `fit`.

        Returns
        -------
        array of shape (n_rows, 1)
        """
        knowledge = Knowledge(batch, covariates, errors, time, period)
        return self._transform(self._fit(X, sample_weight, X_val, groups, knowledge, stacklevel=4))

    def _finished(self, state: Result, study: Study, settings: Settings, knowledge: Knowledge) -> Result:
        if knowledge.time is None:
            return state
        return _with_time_kind(in_time_order(state, study, settings), knowledge.time)

    @property
    def _model(self) -> CurveModel:
        return self._fitted().model

    def _read(self, X: Any, batch: Any, covariates: Any, errors: Any, name: str = "X") -> tuple[CurveModel, Rows]:
        return Knowledge(batch, covariates, errors).for_model(self._model, self._rows(X, name=name))

    def transform(self, X: Any, *, batch: Any = None, covariates: Any = None, errors: Any = None) -> Any:
        """Each row's position: the distance from the start of a curve, or from the root of a tree.

        An open curve continues straight past its ends; a closed one wraps into [0, length_).

        Parameters
        ----------
        X : table
        batch, covariates, errors : optional
            As in `fit`. A batch that is new gets its offset from its own rows.

        Returns
        -------
        array of shape (n_rows, 1)
            NaN for a row with no cell. A Dask array gives a lazy Dask array.
        """
        model, rows = self._read(X, batch, covariates, errors)
        return rows.lazy_stack(model.position, 1)

    def _transform(self, rows: Rows) -> Any:
        return rows.lazy_stack(self._model.position, 1)

    def project(self, X: Any, *, batch: Any = None, covariates: Any = None, errors: Any = None) -> Projection:
        """Where each row falls, how far off it lies, and whether it belongs.

        Parameters
        ----------
        X : table
        batch, covariates, errors : optional
            As in `transform`.

        Returns
        -------
        Projection
        """
        return project_rows(*self._read(X, batch, covariates, errors))

    def position_interval(
        self, X: Any, level: float = 0.9, *, batch: Any = None, covariates: Any = None, errors: Any = None
    ) -> Array:
        """Bounds for the position that each row came from, taking the curve as known.

        Parameters
        ----------
        X : table
        level : float
        batch, covariates, errors : optional
            As in `transform`.

        Returns
        -------
        array of shape (n_rows, 2)
            On a loop the bounds run on past 0 or `length_`, so that the lower never exceeds the upper:
            compare with a position modulo `length_`.
        """
        model, rows = self._read(X, batch, covariates, errors)
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.9; got {level!r}.")
        return rows.stack(partial(model.interval, level=level))

    def predict_time(self, X: Any, *, batch: Any = None, covariates: Any = None, errors: Any = None) -> Array:
        """Each row's position on the scale of the `time` given to `fit`, or of `by` after `orient`.

        Parameters
        ----------
        X : table
        batch, covariates, errors : optional
            As in `transform`.

        Returns
        -------
        array of shape (n_rows,)
            Dates are seconds since 1970, and ordered categories count from 0.
        """
        model, rows = self._read(X, batch, covariates, errors)
        if model.clock is None:
            raise ValueError("This model knows no times. Give time= to fit, or call orient(X, by=times).")
        return model.times(rows.stack(model.position)[:, 0])

    def adjusted(self, X: Any, *, batch: Any = None, covariates: Any = None, errors: Any = None) -> Any:
        """The rows as the model sees them: without their offsets, and with expected values in inexact cells.

        Parameters
        ----------
        X : table
        batch, covariates, errors : optional
            As in `transform`.

        Returns
        -------
        dense array of the shape of `X`, in its units
        """
        model, rows = self._read(X, batch, covariates, errors)
        return rows.lazy_stack(model.adjusted, self.n_features_in_)

    def reconstruction_error(self, X: Any, *, batch: Any = None, covariates: Any = None, errors: Any = None) -> float:
        """Mean squared distance from the rows to their points on the curve, in all columns.

        Parameters
        ----------
        X : table
        batch, covariates, errors : optional
            As in `transform`.

        Returns
        -------
        float
        """
        return float(np.nanmean(self.project(X, batch=batch, covariates=covariates, errors=errors).distance ** 2))

    def score_samples(self, X: Any, *, batch: Any = None, covariates: Any = None, errors: Any = None) -> Array:
        """Log density of each row, over all columns, so that fits in different subspaces compare.

        Parameters
        ----------
        X : table
        batch, covariates, errors : optional
            As in `transform`.

        Returns
        -------
        array of shape (n_rows,)
            Of the cells that are there. For abundances, it is the density of the square roots of the shares.
        """
        model, rows = self._read(X, batch, covariates, errors)
        return rows.stack(partial(density.log_density, model))

    def score(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        batch: Any = None,
        covariates: Any = None,
        errors: Any = None,
    ) -> float:
        """Mean log density of the rows, in nats.

        Parameters
        ----------
        X : table
        y : ignored
        sample_weight : array of shape (n_rows,), optional
        batch, covariates, errors : optional
            As in `transform`.

        Returns
        -------
        float
        """
        scores = self.score_samples(X, batch=batch, covariates=covariates, errors=errors)
        return float(np.average(scores, weights=checks.check_weights(sample_weight, len(scores))))

    def sample(self, n_samples: int = 1, random_state: Any = 0) -> Array:
        """Rows drawn from the fitted density, with no batch's offset.

        Parameters
        ----------
        n_samples : int
        random_state : int, generator or None

        Returns
        -------
        array of shape (n_samples, n_columns)
        """
        rng = np.random.default_rng(checks.check_seed(random_state))
        return density.sample(self._model, checks.check_count("n_samples", n_samples, 1), rng)

    def orient(
        self,
        X: Any,
        by: Any = None,
        start: Any = None,
        *,
        batch: Any = None,
        covariates: Any = None,
        errors: Any = None,
    ) -> Self:
        """Set the direction of a curve, the origin of a loop or the root of a tree, without refitting.

        Parameters
        ----------
        X : table
        by : array of shape (n_rows,), optional
            Values, such as sampling times, that should rise with position. NaN is skipped.
            A loop then starts where they start again.
        start : row number, row numbers or boolean mask, optional
            Rows that should be at the start. On a loop this sets the origin, and may go with `by`.
        batch, covariates, errors : optional
            As in `transform`.

        Returns
        -------
        self
        """
        model, rows = self._read(X, batch, covariates, errors)
        where = Location.of(rows.stack(model.place))
        if by is None and start is None:
            raise ValueError("orient needs by= (values that rise along the curve) or start= (rows at its start).")
        if by is not None and start is not None and not model.curve.closed:
            raise ValueError("Either by or start fixes the direction of an open curve or a tree. Give one of them.")
        values = None if by is None else checks.check_per_row("by", by, len(where.edge))
        start = None if start is None else checks.check_row_choice("start", start, len(where.edge))
        state = oriented(self._state, where, values, start, self._settings().branching)
        self._state = state if by is None else _with_time_kind(state, by)
        for message in orientation_warnings(self._state.orientation):
            warnings.warn(message, stacklevel=2)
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
    def batches_(self) -> list[str] | None:
        effects = self._model.effects
        return list(effects.labels) if effects and effects.labels else None

    @property
    def n_covariates_(self) -> int:
        return 0 if self._model.effects is None else len(self._model.effects.centre)

    @property
    def nonlinearity_(self) -> float:
        return self._fitted().judged.nonlinearity

    @property
    def cv_results_(self) -> dict[str, Array]:
        return dict(self._fitted().judged.results)


class InSubspace(FittedSkeleton):
    """For a skeleton that has a subspace of its own."""

    def remainder(self, X: Any, *, batch: Any = None, covariates: Any = None, errors: Any = None) -> Any:
        """The centred rows without their part in the subspace, (I - HH')(x - mean), in the original units.

        Parameters
        ----------
        X : table
        batch, covariates, errors : optional
            As in `transform`.

        Returns
        -------
        dense array of the shape of `X`
            For abundances, in square roots of shares.
        """
        model, rows = self._read(X, batch, covariates, errors)
        return rows.lazy_stack(model.remainder, self.n_features_in_)

    def subspace_coordinates(self, X: Any, *, batch: Any = None, covariates: Any = None, errors: Any = None) -> Any:
        """The rows within the subspace, in the units of the position.

        Parameters
        ----------
        X : table
        batch, covariates, errors : optional
            As in `transform`.

        Returns
        -------
        array of shape (n_rows, n_dims_)
        """
        model, rows = self._read(X, batch, covariates, errors)
        return rows.lazy_stack(lambda *block: model.coordinates(*block) * model.unit, self.n_dims_)

    @property
    def components_(self) -> Array:
        return self._model.loadings.copy()


def _with_time_kind(state: Result, times: Any) -> Result:
    model = state.model
    assert model.clock is not None
    return replace(state, model=replace(model, clock=replace(model.clock, kind=checks.time_kind(times))))
