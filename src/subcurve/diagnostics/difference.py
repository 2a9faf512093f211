"""Which columns follow different trends under different conditions, or on different lineages of a tree."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from subcurve.arrays import Array
from subcurve.blocks.threads import one_blas_thread
from subcurve.diagnostics.association import TEST_DF
from subcurve.diagnostics.columns import check_df, chosen_columns
from subcurve.diagnostics.places import N_NODES, Places, node_shares, place_rows
from subcurve.diagnostics.regressors import placing_doubt, smooth_shapes, sway_on_places, units_for
from subcurve.diagnostics.significance import Hypothesis, judge, q_values
from subcurve.diagnostics.tables import column_names
from subcurve.estimators import checks
from subcurve.io.messages import listed, quoted
from subcurve.skeleton.graph import chain
from subcurve.skeleton.smoothing import blur

_MOST_LABELS = 30
_COMMON_DF = 2  # times that of the differences, or what the common trend misses would pass for one
_LEAST_DISTINCT = 0.1  # the share of a shape that position alone must leave, for it to tell lineages apart
_LEAST_COVER = 0.15  # of a label's mean density of rows


@dataclass(frozen=True)
class Contrast:
    """A test, and each label's regressors (labels, spots, regressors) at some spots, NaN where it has no rows."""

    hypothesis: Hypothesis
    labels: Array
    position: Array
    regressors: Array


def differences(
    model: Any,
    X: Any,
    values: Any = None,
    by: Any = None,
    *,
    lineages: Any = None,
    groups: Any = None,
    df: float = TEST_DF,
    feature_names: Any = None,
    batch: Any = None,
    covariates: Any = None,
    errors: Any = None,
) -> pd.DataFrame:
    """Test each column for trends that differ, in level or in shape, between labels or between a tree's lineages.

    Trends are compared at equal positions, so only where at least two of them have rows.

    Parameters
    ----------
    model, X, values, df, feature_names, batch, covariates, errors
        As for `associations`.
    by : array of shape (n_rows,), optional
        Each row's label, such as its condition. Rows without one are left out. A curve needs it.
    lineages : list of int, optional
        For a tree without `by`: the lineages to compare, by default all.
    groups : array of shape (n_rows,), optional
        Labels, such as donors, that become the unit of the test. Give them whenever there are any: without
        them, what differs between donors counts as a difference between their conditions.

    Returns
    -------
    pandas.DataFrame
        A row for each column, in their order:

        p_value, q_value
            Against one trend for all; `q_value` is the false discovery rate of Benjamini and Hochberg.
        explained
            Of the variance that a common trend leaves, the share that separate trends explain.
        peak, amplitude
            The position at which the trends are farthest apart, and how far that is.
        highest
            The label or lineage whose trend is highest there.

    Examples
    --------
    >>> from subcurve import SubspaceTree, datasets
    >>> data = datasets.make_tree(600, n_noise=2)
    >>> tree = SubspaceTree().fit(data.X).orient(data.X, by=data.position)
    >>> (differences(tree, data.X)["q_value"] < 0.01).tolist()[1:]
    [True, False, False]
    """
    check_df(df)
    if by is not None and lineages is not None:
        raise ValueError("Give by or lineages, not both. For the labels along one lineage, pass model.lineage(i).")
    places = place_rows(model, X, batch, covariates, errors)
    with one_blas_thread():
        places, contrast = _lineages(places, lineages, groups, df) if by is None else _labels(places, by, groups, df)
        columns = chosen_columns(values, places)
        names = column_names(columns.rows, feature_names)
        sway = sway_on_places(places, columns) if by is None else None
        outcome = judge(replace(contrast.hypothesis, sway=sway), columns)
        table = {"p_value": outcome.p_value, "q_value": q_values(outcome.p_value), "explained": outcome.explained}
        return pd.DataFrame(table | _widest_gaps(contrast, outcome.slopes), names)


def _labels(places: Places, by: Any, groups: Any, df: float) -> tuple[Places, Contrast]:
    given = checks.check_per_row("by", by, len(places.position), numeric=False)
    places = places.among(pd.notna(given[places.used]))
    codes, labels = pd.factorize(given[places.used], sort=True)
    if not 2 <= len(labels) <= _MOST_LABELS:
        raise ValueError(
            f"by must hold 2 to {_MOST_LABELS} labels among the placed rows; got {len(labels)}. "
            "Give conditions as by, and donors as groups."
        )
    units, graph, counts = units_for(places, groups), places.grid.graph, places.shares.sum(axis=0)
    for code, label in enumerate(labels.tolist()):
        if groups is not None and np.ptp(units[codes == code]) == 0:
            raise ValueError(
                f"All rows labelled {quoted(label)} are of one group, so its trend cannot be told from that "
                "group's own. Each label needs 2 groups or more."
            )
    shapes = np.column_stack([np.ones(len(counts)), smooth_shapes(graph, counts, df)])
    contrasts = np.linalg.svd(np.ones((1, len(labels))))[2][1:].T  # No label is the reference.
    tested = (contrasts[codes, :, None] * (places.shares @ shapes)[:, None]).reshape(len(codes), -1)
    common = places.shares @ smooth_shapes(graph, counts, _COMMON_DF * df)
    hypothesis = Hypothesis(places.offsets_with(common), tested, units, groups is not None, least=1e-3)

    regressors = np.array([np.kron(contrast, shapes[graph.edges].mean(axis=1)) for contrast in contrasts])
    for code, own in enumerate(regressors):
        density = blur(graph, np.bincount(places.where.edge[codes == code], minlength=len(own)).astype(float), 2)
        own[density < _LEAST_COVER * density.mean()] = np.nan
    position = (places.grid.position[graph.edges[:, 0]] + places.grid.position[1:]) / 2
    return places, Contrast(hypothesis, labels, position, regressors)


def _lineages(places: Places, lineages: Any, groups: Any, df: float) -> tuple[Places, Contrast]:
    grid, graph, count = places.grid, places.grid.graph, len(places.grid.lineages)
    if count < 2:
        raise ValueError(
            "This model has one lineage, so there is nothing to compare. Give by= (a label for each row), or fit a "
            "SubspaceTree that branches."
        )
    chosen = np.arange(count) if lineages is None else np.unique(lineages)
    if len(chosen) < 2 or chosen.dtype.kind not in "iu" or not np.isin(chosen, np.arange(count)).all():
        raise ValueError(f"lineages must be 2 or more of {listed(list(range(count)))}; got {lineages!r}.")
    places = places.among(graph.lineages[chosen].max(axis=0)[graph.branch_of[places.where.edge]])
    if len(places.used) < 2:
        raise ValueError("X has no rows on these lineages. Give the rows that the tree was fitted to.")
    paths = [grid.lineages[lineage] for lineage in chosen]
    reach = max(grid.position[path[-1]] for path in paths)
    along = node_shares(places.position[places.used] / reach, False)
    common = along @ smooth_shapes(chain(N_NODES, False), along.sum(axis=0), _COMMON_DF * df)
    shapes = smooth_shapes(graph, places.shares.sum(axis=0), df * (len(chosen) + 1) / max(graph.n_tips, 2))
    hypothesis = Hypothesis(
        places.offsets_with(common),
        places.shares @ shapes,
        units_for(places, groups),
        groups is not None,
        placing_doubt(places, shapes),
        least=_LEAST_DISTINCT,
    )
    position = np.linspace(0, reach, N_NODES)
    regressors = [
        np.column_stack([np.interp(position, grid.position[path], shape, right=np.nan) for shape in shapes[path].T])
        for path in paths
    ]
    return places, Contrast(hypothesis, chosen, position, np.array(regressors))


def _widest_gaps(contrast: Contrast, slopes: Array) -> dict[str, Any]:
    n_columns = slopes.shape[1]
    peak, amplitude, highest = np.full(n_columns, np.nan), np.zeros(n_columns), np.full(n_columns, -1)
    for position, regressors in zip(contrast.position, contrast.regressors.swapaxes(0, 1), strict=True):
        present = np.flatnonzero(~np.isnan(regressors[:, 0]))
        if len(present) > 1:
            trends = regressors[present] @ slopes
            wider = np.ptp(trends, axis=0) > amplitude
            trends = trends[:, wider]
            peak[wider], amplitude[wider], highest[wider] = position, np.ptp(trends, 0), present[trends.argmax(axis=0)]
    return {"peak": peak, "amplitude": amplitude, "highest": pd.Categorical.from_codes(highest, contrast.labels)}
