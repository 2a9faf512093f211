"""The subspace search of Chang and Kustra, by itself."""

from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin

from subcurve.arrays import Array
from subcurve.blocks.rows import Rows
from subcurve.estimators import checks
from subcurve.estimators.base import TableTransformer
from subcurve.procedures.eigenvalue import fit_kernel_subspace
from subcurve.procedures.study import Study
from subcurve.result import SubspaceResult
from subcurve.settings import Settings


class KernelSubspace(ClassNamePrefixFeaturesOutMixin, TableTransformer):
    """The subspace that maximises the top eigenvalue of the centred Gaussian kernel matrix.

    Parameters
    ----------
    n_dims : int, list of int or "auto" (which is 2)
    sigma : "auto", float or list of float
        The kernel is exp(-squared distance / sigma). A choice is settled by the held-out
        reconstruction error of a principal curve within each subspace.
    standardize : bool
        Scale each column to unit variance first.
    max_iter, random_state, n_jobs, verbose
        As for `SubspaceCurve`.

    Attributes
    ----------
    components_ : array of shape (n_dims_, n_columns)
        Orthonormal rows.
    eigenvalue_ : float
        The top eigenvalue divided by the number of rows.
    sigma_, n_dims_, cv_results_, mean_, converged_, n_iter_
        As for `SubspaceCurve`.

    Examples
    --------
    >>> from subcurve import KernelSubspace, datasets
    >>> KernelSubspace(sigma=3).fit_transform(datasets.make_sinusoid(100).X).shape
    (100, 2)
    """

    _state: SubspaceResult

    def __init__(
        self,
        n_dims: Any = 2,
        sigma: Any = "auto",
        *,
        max_iter: int = 100,
        standardize: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.n_dims = n_dims
        self.sigma = sigma
        self.max_iter = max_iter
        self.standardize = standardize
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _settings(self) -> Settings:
        checks.check_flag("standardize", self.standardize)  # The abundance scaling is not linear.
        return super()._settings()

    def _fit_study(self, study: Study, settings: Settings) -> SubspaceResult:
        return fit_kernel_subspace(study, settings)

    def transform(self, X: Any) -> Any:
        """The centred rows within the subspace, H'(x - mean).

        Parameters
        ----------
        X : table with no missing cells

        Returns
        -------
        array of shape (n_rows, n_dims_)
        """
        self._fitted()
        return self._transform(self._rows(X))

    def _transform(self, rows: Rows) -> Any:
        return rows.lazy_stack(self._state.linear.coordinates, self.n_dims_)

    def inverse_transform(self, Y: Any) -> Array:
        """Points of the subspace in the original columns and units.

        Parameters
        ----------
        Y : array of shape (n, n_dims_)

        Returns
        -------
        array of shape (n, n_columns)
        """
        linear = self._fitted().linear
        return linear.scaler.centre + linear.offsets(checks.check_points("Y", Y, self.n_dims_, "the transform"))

    @property
    def components_(self) -> Array:
        return np.array(self._fitted().linear.components)

    @property
    def mean_(self) -> Array:
        return np.array(self._fitted().linear.scaler.centre)

    @property
    def n_dims_(self) -> int:
        return len(self._fitted().linear.components)

    _n_features_out = n_dims_

    @property
    def sigma_(self) -> float:
        return self._fitted().sigma

    @property
    def eigenvalue_(self) -> float:
        return self._fitted().eigenvalue

    @property
    def cv_results_(self) -> dict[str, Array]:
        return dict(self._fitted().results)
