"""Which columns change along a curve, a loop or a tree."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from subcurve.arrays import Array
from subcurve.blocks.threads import one_blas_thread
from subcurve.diagnostics.columns import check_df, chosen_columns, smoothed
from subcurve.diagnostics.places import place_rows
from subcurve.diagnostics.regressors import placing_doubt, principal_scores, smooth_shapes, sway_on_places, units_for
from subcurve.diagnostics.significance import Hypothesis, judge, q_values
from subcurve.diagnostics.sums import Columns
from subcurve.diagnostics.tables import column_names
from subcurve.estimators.checks import check_flag

TEST_DF = 6.0
_LEAST_SWAY = 0.2
_FOLDS = 5
_COMPONENTS = 3
_OFFSET_COMPONENTS = 10


def associations(
    model: Any,
    X: Any,
    values: Any = None,
    *,
    groups: Any = None,
    independent: bool = False,
    df: float = TEST_DF,
    feature_names: Any = None,
    batch: Any = None,
    covariates: Any = None,
    errors: Any = None,
) -> pd.DataFrame:
    """Test each column for a change along the curve, and say where it peaks.

    Positions come from the fitted columns, so a plain test would call too many of them significant, and too many
    of the genes behind fitted principal components. This test allows for that.

    Parameters
    ----------
    model : fitted SubspaceCurve, PrincipalCurve or SubspaceTree
        For one lineage of a tree, pass `tree.lineage(i)`.
    X : table with the model's columns, which gives each row its position
    values : table or column with the rows of `X`, optional
        What to test in place of `X`, such as all genes. It may be sparse.
    groups : array of shape (n_rows,), optional
        Labels, such as donors. They become the unit of the test, so a trend must be one that they share.
    independent : bool
        State that `values` had no part in making `X`, as with an age or a second assay. The test then has more power.
    df : float
        Degrees of freedom of the trend. Raise it to find narrow peaks.
    feature_names, batch, covariates, errors
        As for `trends`.

    Returns
    -------
    pandas.DataFrame
        A row for each column, in their order:

        p_value, q_value
            Against no change; `q_value` is the false discovery rate of Benjamini and Hochberg.
        explained
            The share of the column's variance that its trend explains.
        peak, amplitude
            The position at which the trend is highest, and its range from trough to peak.
        peak_time
            If the model has times: the peak on their scale, as `predict_time` gives it.
        peak_branch
            For a tree: the branch on which the peak lies.

    Examples
    --------
    >>> from subcurve import SubspaceCurve, datasets
    >>> X = datasets.make_curve("arc", 300, n_noise=2).X
    >>> (associations(SubspaceCurve().fit(X), X)["q_value"] < 0.01).tolist()
    [True, True, False, False]
    """
    check_df(df)
    if check_flag("independent", independent) and values is None:
        raise ValueError("The columns of X gave the positions, so they are not independent. Give other values.")
    places = place_rows(model, X, batch, covariates, errors)
    columns, grid = chosen_columns(values, places), places.grid
    names, units = column_names(columns.rows, feature_names), units_for(places, groups)
    smooths = smoothed(places, columns, df, names, is_own=values is None)
    with one_blas_thread():
        shapes = smooth_shapes(grid.graph, places.shares.sum(axis=0), df)
        hypothesis = Hypothesis(places.offsets, places.shares @ shapes, units, groups is not None)
        p_value: Array = np.zeros(len(names))
        if not independent:
            sway = sway_on_places(places, columns)
            could_be_source = values is None or len(names) >= max(model.n_features_in_, 2)
            if could_be_source and not _is_supported(model):
                suspect = (sway > _LEAST_SWAY) | (values is None)
                scale = grid.model.scaler.scale if values is None else np.ones(len(names))
                # That test holds whatever the fit did, so the columns that take it need no discount.
                p_value, sway = suspect * _against_other_columns(hypothesis, columns, scale), sway * ~suspect
            hypothesis = replace(hypothesis, doubt=placing_doubt(places, shapes), sway=sway)
        p_value = np.maximum(p_value, judge(hypothesis, columns).p_value)

    heights = np.ma.masked_array(smooths.nodes, ~smooths.covered)
    peak, amplitude = heights.argmax(axis=0), heights.ptp(axis=0).filled(np.nan)
    table = {"p_value": p_value, "q_value": q_values(p_value), "explained": smooths.explained.to_numpy()}
    table |= {"peak": np.where(amplitude > 0, grid.position[peak], np.nan), "amplitude": amplitude}
    if grid.model.clock is not None:
        table["peak_time"] = grid.model.times(table["peak"])
    if len(grid.lineages) > 1:
        table["peak_branch"] = grid.graph.branch_of[np.maximum(peak - 1, 0)]
    return pd.DataFrame(table, names)


def _is_supported(model: Any) -> bool:
    """Whether held-out rows have vouched for the order."""
    return bool(model.curved_ or model._fitted().judged.findings.get("times_followed"))


def _against_other_columns(hypothesis: Hypothesis, columns: Columns, scale: Array) -> Array:
    """P values for each fifth of the columns, against principal components of the others.

    An order that nothing vouches for may be made of the very noise that is tested. These components cannot be.
    """
    p_value, fold = np.ones(len(scale)), columns.index % _FOLDS
    count = _COMPONENTS + min(hypothesis.nuisance.shape[1] - 1, _OFFSET_COMPONENTS)
    for held in (fold == k for k in range(min(_FOLDS, len(fold)))):
        if not held.all():
            scores = principal_scores(replace(columns, index=columns.index[~held]), scale[~held], count)
            rival = replace(hypothesis, tested=scores, most=min(_COMPONENTS, hypothesis.tested.shape[1]))
            p_value[held] = judge(rival, replace(columns, index=columns.index[held])).p_value
    return np.nan_to_num(p_value, nan=1.0)
