"""Curves in turn, and then principal components, each in what the earlier ones leave."""

from typing import Any

import numpy as np
from sklearn.utils.validation import _check_feature_names_in

from subcurve.arrays import Array, squared_norms
from subcurve.blocks.rows import Rows
from subcurve.blocks.scaler import Scaler
from subcurve.estimators import checks
from subcurve.estimators.base import TableTransformer
from subcurve.estimators.curves import METHODS, SubspaceCurve, check_method
from subcurve.procedures.study import Study
from subcurve.result import DecompositionResult, LinearMap
from subcurve.settings import Settings


class CurveDecomposition(TableTransformer):
    """Several curves in subspaces at right angles, then linear components of the remainder.

    Parameters
    ----------
    n_curves, n_linear : int
        `transform` gives one position for each curve, then one score for each linear component.
    n_dims, df, closed, method, sigma, max_iter, random_state, n_jobs, verbose
        As for `SubspaceCurve`, applied to each curve.
    standardize : bool
        Scale each column to unit variance first.

    Attributes
    ----------
    curves_ : list of fitted `SubspaceCurve`
        Each takes the original columns.
    linear_components_ : array of shape (n_linear, n_columns)
        Orthonormal rows.

    Examples
    --------
    >>> from subcurve import CurveDecomposition, datasets
    >>> X = datasets.make_sinusoid(200).X
    >>> CurveDecomposition(n_curves=1, n_linear=1).fit_transform(X).shape
    (200, 2)
    """

    _state: DecompositionResult

    def __init__(
        self,
        n_curves: int = 1,
        n_linear: int = 0,
        *,
        n_dims: Any = "auto",
        df: Any = "auto",
        closed: bool | str = "auto",
        method: str = "auto",
        sigma: Any = "auto",
        max_iter: int = 100,
        standardize: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.n_curves = n_curves
        self.n_linear = n_linear
        self.n_dims = n_dims
        self.df = df
        self.closed = closed
        self.method = method
        self.sigma = sigma
        self.max_iter = max_iter
        self.standardize = standardize
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _settings(self) -> Settings:
        checks.check_flag("standardize", self.standardize)  # Abundances would not be a sum of parts.
        if checks.check_count("n_curves", self.n_curves, 0) + checks.check_count("n_linear", self.n_linear, 0) == 0:
            raise ValueError("n_curves and n_linear are both 0, which leaves nothing to fit.")
        return check_method(self.method, super()._settings())

    def _fit_study(self, study: Study, settings: Settings) -> DecompositionResult:
        curves = []
        for _ in range(self.n_curves):
            if study.sample.n_dims == 0:
                break
            curves.append(METHODS[self.method](study, settings))
            study = study.without(curves[-1].model.loadings)
        if len(curves) < self.n_curves or study.sample.n_dims < self.n_linear:
            raise ValueError(
                f"After {len(curves)} curve(s), {study.sample.n_dims} dimension(s) remain: too few for "
                f"n_curves={self.n_curves} and n_linear={self.n_linear}. Lower one of them, or n_dims."
            )
        linear = LinearMap(study.scaler, study.unit, study.axes[:, : self.n_linear].T)
        return DecompositionResult(tuple(curves), linear)

    def transform(self, X: Any) -> Any:
        """Positions along the curves, then the linear scores.

        Parameters
        ----------
        X : table with no missing cells

        Returns
        -------
        array of shape (n_rows, n_curves + n_linear)
        """
        self._fitted()
        return self._transform(self._rows(X))

    def _transform(self, rows: Rows) -> Any:
        return rows.lazy_stack(self._state.coordinates, len(self.get_feature_names_out()))

    def inverse_transform(self, T: Any) -> Array:
        """The sum of all parts, in the original columns and units.

        Parameters
        ----------
        T : array of shape (n, n_curves + n_linear)

        Returns
        -------
        array of shape (n, n_columns)
        """
        n_outputs = len(self.get_feature_names_out())
        return self._state.point(checks.check_points("T", T, n_outputs, "the transform"))

    def reconstruction_error(self, X: Any) -> float:
        """Mean squared distance from the rows to their reconstruction, in all columns.

        Parameters
        ----------
        X : table with no missing cells

        Returns
        -------
        float
        """
        state = self._fitted()
        unmoved = Scaler(np.zeros(self.n_features_in_), np.ones(self.n_features_in_))

        def errors(block: Any) -> Array:
            return squared_norms(unmoved.apply(block).dense() - state.point(state.coordinates(block)))

        return float(self._rows(X).stack(errors).mean())

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        state = self._fitted()
        _check_feature_names_in(self, input_features)
        names = [f"position{i}" for i in range(len(state.curves))]
        return np.array(names + [f"linear{i}" for i in range(len(state.linear.components))], dtype=object)

    @property
    def curves_(self) -> list[SubspaceCurve]:
        """Copies: orienting one does not change the decomposition."""
        shared = {name: value for name, value in self.get_params().items() if name not in ("n_curves", "n_linear")}
        columns = {name: vars(self)[name] for name in ("n_features_in_", "feature_names_in_") if name in vars(self)}
        curves = []
        for result in self._fitted().curves:
            curves.append(SubspaceCurve(**shared))
            curves[-1].__dict__.update(columns, _state=result)
        return curves

    @property
    def linear_components_(self) -> Array:
        return np.array(self._fitted().linear.components)
