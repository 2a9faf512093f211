"""What all the estimators share: reading a table, running a fit, and saving it."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from subcurve.arrays import Array
from subcurve.blocks.rows import Rows
from subcurve.blocks.scaler import Scaler
from subcurve.blocks.threads import one_blas_thread
from subcurve.estimators import checks
from subcurve.estimators.knowledge import Knowledge
from subcurve.estimators.tables import check_table
from subcurve.io.atomic import StrPath
from subcurve.io.model_file import write_model
from subcurve.procedures.preparation import prepare
from subcurve.procedures.study import STAGES, Inputs, Study
from subcurve.search.axes import MAX_AXES
from subcurve.settings import Settings
from subcurve.skeleton.skeleton import through


class TableTransformer(TransformerMixin, BaseEstimator):
    """A subclass implements `_fit_study` and `_transform`, and keeps all that it learns in `_state`."""

    standardize: bool | str
    n_jobs: int | None
    verbose: bool | int
    max_iter: int
    n_features_in_: int
    _state: Any
    _allows_missing = False

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, X_val: Any = None, groups: Any = None) -> Self:
        """Fit to the rows of `X`.

        Parameters
        ----------
        X : array, data frame, sparse matrix, memory map or Dask array of shape (n_rows, n_columns)
        y : ignored
        sample_weight : array of shape (n_rows,), optional
            A weight of 3 is the same as three copies of the row.
        X_val : table with the columns of `X`, optional
            Rows on which to choose the settings, in place of cross-validation.
        groups : array of shape (n_rows,), optional
            Labels, such as donors, whose rows cross-validation holds out together.

        Returns
        -------
        self
        """
        self._fit(X, sample_weight, X_val, groups, Knowledge(), stacklevel=3)
        return self

    def fit_transform(
        self, X: Any, y: Any = None, sample_weight: Any = None, X_val: Any = None, groups: Any = None
    ) -> Any:
        """As `fit` and then `transform`, but a data frame is converted only once.

        Parameters
        ----------
        X, y, sample_weight, X_val, groups
            As in `fit`.

        Returns
        -------
        array
            As from `transform`.
        """
        return self._transform(self._fit(X, sample_weight, X_val, groups, Knowledge(), stacklevel=4))

    def _fit(self, X: Any, sample_weight: Any, X_val: Any, groups: Any, knowledge: Knowledge, stacklevel: int) -> Rows:
        settings = self._settings()
        self.__dict__.pop("_state", None)  # A failed fit must not leave the last one under new column names.
        inputs = self._inputs(self._rows(X, reset=True), sample_weight, X_val, groups)
        inputs, settings = knowledge.added_to(inputs, settings)
        with _progress(bool(self.verbose)) as report, ExitStack() as limits:
            settings = replace(settings, report=report)
            if inputs.rows.table.shape[1] <= MAX_AXES:  # Only a wide table's axes gain from more threads.
                limits.enter_context(one_blas_thread())
            study = prepare(inputs, settings)
            limits.enter_context(one_blas_thread())
            self._state = self._finished(self._fit_study(study, settings), study, settings, knowledge)
        if stacklevel and not self.converged_:  # A level of 0 asks for no warning.
            message = f"The fit had not settled after max_iter={self.max_iter} rounds. Raise max_iter, or lower df."
            warnings.warn(message, ConvergenceWarning, stacklevel=stacklevel)
        return inputs.rows

    def save(self, path: StrPath) -> None:
        """Write the fitted model to a file that `subcurve.load` reads.

        Parameters
        ----------
        path : str or path
        """
        names = getattr(self, "feature_names_in_", None)
        write_model(path, type(self).__name__, self.get_params(), names, self._fitted())

    @property
    def converged_(self) -> bool:
        return bool(self._fitted().converged)

    @property
    def n_iter_(self) -> int:
        return int(self._fitted().n_iter)

    def _fit_study(self, study: Study, settings: Settings) -> Any:
        raise NotImplementedError

    def _finished(self, state: Any, study: Study, settings: Settings, knowledge: Knowledge) -> Any:
        return state

    def _transform(self, rows: Rows) -> Any:
        raise NotImplementedError

    def _settings(self) -> Settings:
        return checks.check_settings(self.__dict__)

    def _fitted(self) -> Any:
        if "_state" not in vars(self):
            check_is_fitted(self)
        return self._state

    def __sklearn_is_fitted__(self) -> bool:
        return "_state" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = True, self._allows_missing
        return tags

    def _rows(self, X: Any, reset: bool = False, name: str = "X") -> Rows:
        """The table, uncopied where possible. Missing values are found later, in a pass that is made anyway."""
        X = check_table(self, X, reset, name)
        if reset and X.shape[0] < 2:
            raise ValueError(f"X has {X.shape[0]} sample(s), but a line needs at least 2 rows, and a bend at least 8.")
        return Rows(
            X,
            checks.count_threads(self.n_jobs),
            getattr(self, "feature_names_in_", None),
            name,
            0,
            self._allows_missing,
        )

    def _inputs(self, rows: Rows, sample_weight: Any, X_val: Any, groups: Any) -> Inputs:
        n_rows, n_columns = rows.table.shape
        pins = {}
        for end, name in ((0, "start"), (-1, "end")):
            if (point := getattr(self, name, None)) is not None:
                pins[end] = checks.check_points(name, point, n_columns)
                if len(pins[end]) != 1:
                    raise ValueError(f"{name} must be one point; got {len(pins[end])}.")
        init = getattr(self, "init", "auto")
        return Inputs(
            rows,
            checks.check_weights(sample_weight, n_rows),
            checks.check_standardize(self.standardize),
            checks.check_groups(groups, n_rows),
            None if isinstance(init, str) else _given_order(init, rows),
            None if X_val is None else self._rows(X_val, name="X_val"),
            pins,
        )


def _given_order(init: Any, rows: Rows) -> Array:
    n_rows, n_columns = rows.table.shape
    if np.ndim(init) == 2 and np.shape(init)[1] > 1:
        vertices = checks.check_points("init", init, n_columns)
        scaler = Scaler(vertices.mean(axis=0), np.ones(n_columns))
        span = np.linalg.qr((vertices - scaler.centre).T)[0]
        curve = through((vertices - scaler.centre) @ span)
        if curve.length == 0:
            raise ValueError("A curve given as init needs at least 2 distinct points.")
        return rows.stack(lambda block: curve.project(scaler.apply(block, allow_missing=True).times(span))[0])
    order = checks.check_per_row("init", init, n_rows)
    if not np.isfinite(order).all() or np.ptp(order) == 0:
        raise ValueError("The values given as init must be finite and not all the same.")
    return order


@contextmanager
def _progress(shown: bool) -> Iterator[Callable[[str], None]]:
    if not shown:
        yield lambda stage: None
        return
    from tqdm import tqdm

    with tqdm(total=len(STAGES), leave=False, bar_format="{desc:<14}|{bar:25}| {elapsed}") as bar:

        def report(stage: str) -> None:
            bar.n = STAGES.index(stage)
            bar.set_description_str(stage)

        yield report
