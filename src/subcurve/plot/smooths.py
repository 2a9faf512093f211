"""Columns as they are drawn: their cells, and their trends along a curve or over a whole tree."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from subcurve.arrays import Array
from subcurve.blocks.rows import Rows
from subcurve.diagnostics.columns import N_NODES, TREND_DF
from subcurve.diagnostics.tables import column_names, dense, table_rows
from subcurve.plot.scene import Scene
from subcurve.skeleton.graph import Graph
from subcurve.skeleton.skeleton import Location
from subcurve.skeleton.smoothing import smoother_matrix, vertex_shares


@dataclass(frozen=True)
class Trends:
    """`nodes` holds each column's trend at the vertices of `graph`, which lie at `position`."""

    rows: Rows
    graph: Graph
    position: Array
    nodes: Array
    explained: pd.Series
    variance: Array
    df: float

    def cells(self, index: Array, columns: Array) -> Array:
        return dense(Rows(self.rows.table[:, columns]).take(index))


def trends_of(scene: Scene, values: Any = None, feature_names: Any = None, df: float | None = None, as_given: bool = False) -> Trends:
    fitted = scene.model._model
    df = float(np.clip(scene.model.df_, TREND_DF, N_NODES / 2)) if df is None else df
    rows = scene.rows if values is None else table_rows(values, "values", len(scene.rows))
    even, index = fitted.curve.resampled(N_NODES), scene.sample()
    graph, arc = even.graph, even.arc * fitted.length / even.length
    b = scene.branch[index]
    start, end = arc[graph.edges[graph.breaks[:-1], 0]], arc[graph.breaks[1:]]
    along = np.clip((scene.position[index] - start[b]) / (end - start)[b], 0, 1 - 1e-9) * graph.counts[b]
    shares = vertex_shares(graph, Location(graph.breaks[b] + along.astype(int), along % 1))
    cells = dense(rows.take(index))
    nodes = smoother_matrix(graph, shares.sum(axis=0), min(df, max(len(index) / 4, 2))) @ (shares.T @ cells)
    variance = cells.var(axis=0)
    explained = 1 - (cells - shares @ nodes).var(axis=0) / (variance + 1e-300)
    nodes = np.vstack([nodes, nodes[:1]]) if graph.closed else nodes
    return Trends(rows, graph, arc, nodes, pd.Series(explained, column_names(rows, feature_names)), variance, df)
