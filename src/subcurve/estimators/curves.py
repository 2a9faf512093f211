"""The two curve estimators."""

from typing import Any

from subcurve.estimators.fitted_curve import FittedCurve
from subcurve.estimators.fitted_skeleton import InSubspace
from subcurve.procedures.automatic import fit_automatic
from subcurve.procedures.eigenvalue import fit_eigenvalue
from subcurve.procedures.fixed_df import fit_fixed_df
from subcurve.procedures.study import Study
from subcurve.result import Result
from subcurve.settings import Settings

METHODS = {"auto": fit_automatic, "eigenvalue": fit_eigenvalue}


def check_method(method: Any, settings: Settings) -> Settings:
    if not isinstance(method, str) or method not in METHODS:
        raise ValueError(f'method must be "auto" or "eigenvalue"; got {method!r}.')
    if method == "auto" and settings.sigmas:
        raise ValueError('sigma is the kernel width of method="eigenvalue". Set that method, or leave sigma out.')
    return settings


class PrincipalCurve(FittedCurve):
    """A Hastie-Stuetzle principal curve through all columns.

    Use it when all columns are on one scale and the curve is their main feature, as with points on
    a map. Otherwise use `SubspaceCurve`, whose docstring describes the parameters and attributes.

    Examples
    --------
    >>> from subcurve import PrincipalCurve, datasets
    >>> X = datasets.make_curve("spiral", 600).X
    >>> PrincipalCurve().fit_transform(X).shape
    (600, 1)
    """

    def __init__(
        self,
        df: Any = "auto",
        closed: bool | str = "auto",
        init: Any = "auto",
        *,
        start: Any = None,
        end: Any = None,
        max_iter: int = 100,
        standardize: bool = False,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.df = df
        self.closed = closed
        self.init = init
        self.start = start
        self.end = end
        self.max_iter = max_iter
        self.standardize = standardize
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _fit_study(self, study: Study, settings: Settings) -> Result:
        is_fixed = settings.dfs is not None and len(settings.dfs) == 1
        return fit_fixed_df(study, settings) if is_fixed else fit_automatic(study, settings, plain=True)


class SubspaceCurve(FittedCurve, InSubspace):
    """A curve within the subspace where the data bends, whatever else is louder.

    Parameters
    ----------
    n_dims : "auto", int or list of int
        Dimension of the subspace.
    df : "auto", float or list of float
        Degrees of freedom (the trace of the smoother), from 2 for a straight line to 250.
    closed : "auto" or bool
        Whether the curve is a loop.
    method : "auto" or "eigenvalue"
        "auto" judges subspaces by held-out likelihood. "eigenvalue" is Chang and Kustra's procedure.
    sigma : "auto", float or list of float
        The kernel is exp(-squared distance / sigma). Only for method="eigenvalue".
    init : "auto", "pca", "isomap", "lle", "spectral", "kernel_pca" or array
        Where the fit starts. An array is a rough order of the rows (n_rows,), or the points of a
        rough curve (n_points, n_columns).
    start, end : array of shape (n_columns,), optional
        Points on which the curve must start or end.
    max_iter : int
        Most rounds of the final fit.
    standardize : bool
        Scale each column to unit variance first. Positions are then in those units.
    random_state : int, generator or None
    n_jobs : int, optional
        Threads for passes over the rows. The result does not depend on it.
    verbose : bool
        Show progress on standard error.

    Attributes
    ----------
    curved_ : whether held-out rows support a bend. If not, the fit is a straight line, unless
        `closed=True`, a pinned end or a single `df` asks for more.
    nonlinearity_ : by how many nats per row the curve beats the best straight model
    components_ : (n_dims_, n_columns) orthonormal rows that span the subspace
    length_, closed_, df_, n_dims_, sigma_ : what was chosen
    cv_results_ : dict of arrays with an entry for each candidate, ready for `pandas.DataFrame`
    mean_, scale_ : `components_` apply to (x - mean_) / scale_
    converged_, n_iter_ : whether the final fit settled, and in how many rounds

    Examples
    --------
    >>> from subcurve import SubspaceCurve, datasets
    >>> X = datasets.make_curve("ellipse", 300, n_noise=4).X
    >>> model = SubspaceCurve().fit(X)
    >>> model.curved_, model.closed_, model.n_dims_
    (True, True, 2)
    """

    def __init__(
        self,
        n_dims: Any = "auto",
        df: Any = "auto",
        closed: bool | str = "auto",
        method: str = "auto",
        sigma: Any = "auto",
        init: Any = "auto",
        *,
        start: Any = None,
        end: Any = None,
        max_iter: int = 100,
        standardize: bool | str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.n_dims = n_dims
        self.df = df
        self.closed = closed
        self.method = method
        self.sigma = sigma
        self.init = init
        self.start = start
        self.end = end
        self.max_iter = max_iter
        self.standardize = standardize
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _settings(self) -> Settings:
        return check_method(self.method, super()._settings())

    def _fit_study(self, study: Study, settings: Settings) -> Result:
        return METHODS[self.method](study, settings)

    @property
    def sigma_(self) -> float | None:
        return self._fitted().sigma
