"""The tree estimator."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from subcurve import lineages
from subcurve.arrays import Array
from subcurve.estimators import checks
from subcurve.estimators.curves import SubspaceCurve
from subcurve.estimators.fitted_skeleton import InSubspace
from subcurve.procedures.automatic import fit_automatic
from subcurve.procedures.study import Study
from subcurve.result import Result
from subcurve.search.branching import MAX_TIPS
from subcurve.settings import Settings
from subcurve.skeleton.skeleton import Location


class SubspaceTree(InSubspace):
    """A branching tree within the subspace where the data bends, whatever else is louder.

    Position is the distance from the root along the tree. Until `orient` sets it, the root is one of the tips.

    Parameters
    ----------
    n_tips : "auto" or int
        The number of ends: 2 for a curve, 3 for a Y, up to 50. By default it is chosen on held-out rows,
        or for a thick tree by how far its limbs reach out of the noise.
    n_dims, df, standardize, max_iter, random_state, n_jobs, verbose
        As for `SubspaceCurve`. `df` counts the whole tree.

    Attributes
    ----------
    n_tips_ : int
        The number of ends.
    branches_ : pandas.DataFrame
        A row for each branch, which runs from the root or a fork to a fork or a tip: its `parent` (-1 at the
        root), the positions of its `start` and `end`, its `share` of the rows, its `support` from 0 to 1,
        and the `lineage` that ends on it, or -1.
    shape_, scaling_, components_, n_dims_, df_, length_, curved_, nonlinearity_, cv_results_, batches_, n_covariates_
        As for `SubspaceCurve`. `length_` is that of all branches together.

    Examples
    --------
    >>> from subcurve import SubspaceTree, datasets
    >>> data = datasets.make_tree(600, n_noise=4)
    >>> model = SubspaceTree().fit(data.X).orient(data.X, start=data.position < 0.05)
    >>> model.n_tips_, model.predict_proba(data.X).shape
    (3, (600, 2))
    """

    def __init__(
        self,
        n_tips: int | str = "auto",
        n_dims: Any = "auto",
        df: Any = "auto",
        standardize: bool | str = "auto",
        *,
        max_iter: int = 100,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.n_tips = n_tips
        self.n_dims = n_dims
        self.df = df
        self.standardize = standardize
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _settings(self) -> Settings:
        n_tips = None if checks.is_auto(self.n_tips) else checks.check_count("n_tips", self.n_tips, 2)
        if n_tips and n_tips > MAX_TIPS:
            raise ValueError(f"n_tips={n_tips} is more than the {MAX_TIPS} that a tree may have. Lower n_tips.")
        return replace(super()._settings(), branching=True, n_tips=n_tips, closed=False)

    def _fit_study(self, study: Study, settings: Settings) -> Result:
        return fit_automatic(study, settings)

    def predict(self, X: Any, *, batch: Any = None, covariates: Any = None, errors: Any = None) -> Array:
        """Each row's branch.

        Parameters
        ----------
        X : table
        batch, covariates, errors : optional
            As in `transform`.

        Returns
        -------
        array of shape (n_rows,)
            Row numbers of `branches_`, or -1 for a row with no cell.
        """
        model, rows = self._read(X, batch, covariates, errors)
        where = Location.of(rows.stack(model.place))
        return np.where(np.isnan(where.share), -1, model.curve.graph.branch_of[where.edge])

    def predict_proba(self, X: Any, *, batch: Any = None, covariates: Any = None, errors: Any = None) -> Array:
        """Each row's probability for each lineage, which is the way from the root to one tip.

        A row before a fork is shared between the lineages as the rows after it are.

        Parameters
        ----------
        X : table
        batch, covariates, errors : optional
            As in `transform`.

        Returns
        -------
        array of shape (n_rows, n_lineages)
        """
        model, rows = self._read(X, batch, covariates, errors)
        return rows.stack(model.branch_probabilities) @ lineages.lineage_shares(model)

    def path_distance(self, A: Any, B: Any, *, batch: Any = None, covariates: Any = None, errors: Any = None) -> Array:
        """The distance along the tree between each row of `A` and the same row of `B`.

        Parameters
        ----------
        A, B : tables with the same number of rows
        batch, covariates, errors : tuple of two, optional
            As in `transform`, for `A` and for `B`: `batch=(batch_of_A, batch_of_B)`.

        Returns
        -------
        array of shape (n_rows,)
            NaN where either row has no cell.

        Examples
        --------
        >>> from subcurve import SubspaceTree, datasets
        >>> X = datasets.make_tree().X
        >>> SubspaceTree().fit(X).path_distance(X[:5], X[5:10]).shape
        (5,)
        """
        batches, values, deviations = _pair("batch", batch), _pair("covariates", covariates), _pair("errors", errors)
        sides = map(self._read, (A, B), batches, values, deviations, "AB")
        one, other = (Location.of(rows.stack(model.place)) for model, rows in sides)
        if len(one.edge) != len(other.edge):
            raise ValueError(f"A has {len(one.edge)} rows and B has {len(other.edge)}. Give them in pairs.")
        return self._model.curve.path_distance(one, other) * self._model.unit

    def lineage(self, index: int) -> SubspaceCurve:
        """One lineage as a fitted curve, on which rows of other branches are outliers.

        Parameters
        ----------
        index : int
            A column of `predict_proba`.

        Returns
        -------
        SubspaceCurve
        """
        state, count = self._fitted(), len(self._model.curve.graph.lineages)
        if checks.check_count("index", index, 0) >= count:
            raise ValueError(f"This tree has lineages 0 to {count - 1}; got {index}.")
        curve = SubspaceCurve(
            closed=False, **{name: value for name, value in self.get_params().items() if name != "n_tips"}
        )
        columns = {name: vars(self)[name] for name in ("n_features_in_", "feature_names_in_") if name in vars(self)}
        curve.__dict__.update(columns, _state=replace(state, model=lineages.along_lineage(state.model, index)))
        return curve

    @property
    def n_tips_(self) -> int:
        return self._model.curve.graph.n_tips

    @property
    def branches_(self) -> pd.DataFrame:
        model = self._model
        graph, ends = model.curve.graph, model.curve.arc[model.curve.graph.breaks[1:]] * model.unit
        is_tip = graph.ancestry.sum(axis=0) == 1
        columns = {
            "parent": graph.branch_parents,
            "start": np.append(ends, 0)[graph.branch_parents],
            "end": ends,
            "share": lineages.branch_shares(model),
            "support": lineages.branch_support(model),
            "lineage": np.where(is_tip, np.cumsum(is_tip) - 1, -1),
        }
        return pd.DataFrame(columns).rename_axis("branch")


def _pair(name: str, values: Any) -> tuple[Any, ...]:
    if values is not None and not (isinstance(values, tuple) and len(values) == 2):
        raise ValueError(f"path_distance takes two tables, so give {name} as a tuple: {name}=(for A, for B).")
    return values or (None, None)
