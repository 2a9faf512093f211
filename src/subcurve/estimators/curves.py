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
    a map. Otherwise use `SubspaceCurve`.

    Parameters
    ----------
    df, closed, init, start, end, max_iter, random_state, n_jobs, verbose
        As for `SubspaceCurve`.
    standardize : "auto" or bool
        As for `SubspaceCurve`, but by default the columns keep their units.

    Attributes
    ----------
    shape_, curved_, nonlinearity_, scaling_, length_, closed_, df_, cv_results_, converged_, n_iter_
        As for `SubspaceCurve`.
    batches_, n_covariates_
        As for `SubspaceCurve`.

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
        standardize: bool | str = False,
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

    Up to 200 principal components are searched, and no more than a quarter of the number of rows.

    Parameters
    ----------
    n_dims : "auto", int or list of int
        Dimension of the subspace.
    df : "auto", float or list of float
        Degrees of freedom (the trace of the smoother), from 2 for a straight line to 5,000.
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
    standardize : "auto" or bool
        True scales each column to unit variance, and False keeps the units. "auto" chooses between those and,
        for counts or other abundances, the square roots of each row's shares. Positions are in the scaled units.
    random_state : int, generator or None
        The seed. NumPy's global state is never used.
    n_jobs : int, optional
        Threads for the search and for passes over the rows. The result does not depend on it.
    verbose : bool
        Show progress on standard error.

    Attributes
    ----------
    shape_ : str
        What the data is, whatever was fitted: "line", "curve", "loop", "tree", "groups" or "cloud".
    curved_ : bool
        Whether held-out rows support a bend.
    nonlinearity_ : float
        By how many nats per row the curve beats the best straight model.
    scaling_ : str
        "none", "columns" or "abundance".
    components_ : array of shape (n_dims_, n_columns)
        Orthonormal rows that span the subspace.
    mean_, scale_ : arrays of shape (n_columns,)
        `components_` apply to (x - mean_) / scale_. For abundances, x is the square roots of a row's shares.
    length_, closed_, df_, n_dims_, sigma_
        What was chosen.
    cv_results_ : dict of arrays
        An entry for each candidate, ready for `pandas.DataFrame`.
    batches_ : list of str or None
        The labels of the batches in the fit.
    n_covariates_ : int
        The number of covariates in the fit.
    converged_, n_iter_ : bool, int
        Whether the final fit settled, and in how many rounds.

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
