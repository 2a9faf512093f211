"""Where the rows of a table lie, on a grid of nodes laid along the fitted curve or tree."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from subcurve.arrays import Array
from subcurve.blocks.rows import Rows
from subcurve.caching import cached_property
from subcurve.diagnostics.sums import by_unit
from subcurve.diagnostics.tables import read_rows
from subcurve.estimators.knowledge import batch_codes, check_covariates
from subcurve.estimators.projection import project_rows
from subcurve.model import CurveModel
from subcurve.skeleton.graph import Graph, chain
from subcurve.skeleton.skeleton import Location
from subcurve.skeleton.smoothing import LINE_DF, on_chain, smoother_matrix, vertex_shares

N_NODES = 100
_NODES_PER_TIP = 25
_ROWS_PER_DF = 4
_OVERHANG = 0.1  # of the length; rows farther past an end count as being here, or one would stretch the grid
_MUCH_CLUTTER = 0.05


@dataclass(frozen=True)
class Grid:
    """Nodes at even steps along each branch, and the `position` of each. A loop has one more, for its return."""

    model: CurveModel
    graph: Graph
    position: Array

    def locate(self, where: Location) -> Location:
        """From places on the model's skeleton."""
        skeleton, graph = self.model.curve, self.graph
        branch, position = skeleton.graph.branch_of[where.edge], skeleton.position(where) * self.model.unit
        start, end = self.position[graph.edges[graph.breaks[:-1], 0]][branch], self.position[graph.breaks[1:]][branch]
        along = np.clip((position - start) / np.maximum(end - start, 1e-300), 0, 1) * graph.counts[branch]
        edge = np.minimum(along.astype(np.int64), graph.counts[branch] - 1)
        return Location(graph.breaks[branch] + edge, along - edge)

    @cached_property
    def lineages(self) -> list[Array]:
        """The nodes from the root to each tip."""
        graph = self.graph
        return [np.r_[0, graph.edges[on[graph.branch_of], 1]] for on in graph.lineages]


@dataclass(frozen=True)
class Places:
    """`rows`, `position` and `distance` are of every row. The rest are of the rows that count, which `used` numbers.

    `offsets` is the design matrix of the batches and covariates, after a column of ones.
    """

    grid: Grid
    rows: Rows
    position: Array
    distance: Array
    used: Array
    on_skeleton: Location
    offsets: sparse.csr_array

    @cached_property
    def where(self) -> Location:
        return self.grid.locate(self.on_skeleton)

    @cached_property
    def shares(self) -> sparse.csr_array:
        return vertex_shares(self.grid.graph, self.where)

    @cached_property
    def order(self) -> Array:
        """Along the grid. Distance breaks the ties at a corner, so that the order of the rows does not."""
        edge, share = self.where
        # Sorting by three keys is slow, so only the rows that one key leaves tied are sorted so.
        order = np.argsort(rough := 2 * edge + share)
        same = np.diff(rough[order]) == 0
        is_tied = np.append(same, False) | np.append(False, same)
        tied = np.sort(order[is_tied])
        order[is_tied] = tied[np.lexsort((self.distance[self.used[tied]], share[tied], edge[tied]))]
        return order

    @cached_property
    def covered(self) -> Array:
        """A mask of the nodes that have rows, or lie between some."""
        held = self.shares.sum(axis=0) > 0
        if self.grid.graph.closed:
            return np.ones_like(held)
        for path in self.grid.lineages:
            held[path] = np.maximum.accumulate(held[path]) & np.maximum.accumulate(held[path][::-1])[::-1]
        return held

    def offsets_with(self, regressors: Array) -> sparse.csr_array:
        """The `offsets`, and then these columns."""
        one_unit = np.zeros(len(regressors), np.int64)
        return sparse.hstack([self.offsets, by_unit(regressors, one_unit)], "csr")

    def among(self, wanted: Array) -> "Places":
        """Those of the used rows that this mask keeps."""
        where = Location(*(part[wanted] for part in self.on_skeleton))
        return replace(self, used=self.used[wanted], on_skeleton=where, offsets=self.offsets[wanted])


def place_rows(model: Any, X: Any, batch: Any = None, covariates: Any = None, errors: Any = None) -> Places:
    fitted, rows = read_rows(model, X, batch, covariates, errors)
    projection = project_rows(fitted, rows)
    position, used = projection.position, np.isfinite(projection.position)
    # Rows of other lineages, and background points, say nothing of what happens along this one.
    if fitted.mixture.clutter_share > _MUCH_CLUTTER and np.sum(used & ~projection.outlier) > 1:
        used &= ~projection.outlier
    if used.sum() < 2 or np.ptp(position[used]) == 0:
        raise ValueError("All rows of X have one position, so there is no trend to follow. Give more rows.")
    grid, offsets = _grid(fitted, position[used]), _offset_design(len(rows), batch, covariates)
    return Places(grid, rows, position, projection.distance, np.arange(len(rows)), projection._where, offsets).among(
        used
    )


def node_shares(place: Array, closed: bool) -> Any:
    """The sparse (rows, nodes) matrix that interpolates between nodes at each `place` from 0 to 1."""
    return vertex_shares(chain(N_NODES, closed), on_chain(chain(N_NODES, closed), place))


def allowed_df(graph: Graph, n_rows: float, df: float) -> float:
    """`df` is for a curve. Each further tip of a tree adds half as much."""
    n_tips = max(graph.n_tips, 2)
    return min(df * n_tips / 2, max(round(n_rows) / _ROWS_PER_DF, LINE_DF * n_tips / 2))


def node_smoother(graph: Graph, node_counts: Array, df: float) -> Array:
    """The matrix that turns sums at the nodes into smooth values there."""
    # A branch without rows would leave the system singular.
    floor = 1e-9 * node_counts.mean() * (graph.n_tips > 2)
    return smoother_matrix(graph, node_counts + floor, allowed_df(graph, node_counts.sum(), df))


def _grid(model: CurveModel, position: Array) -> Grid:
    skeleton = model.curve
    if len(skeleton.graph.counts) > 1:
        counts = skeleton.share_out(N_NODES + _NODES_PER_TIP * (skeleton.graph.n_tips - 2), np.eye(len(model.loadings)))
        ends = skeleton.arc[skeleton.graph.breaks[1:]] * model.unit
        spans = zip(np.append(ends, 0)[skeleton.graph.branch_parents], ends, counts + 1, strict=True)
        nodes = np.concatenate([[0], *(np.linspace(*span)[1:] for span in spans)])
        return Grid(model, skeleton.graph.divided(counts), nodes)
    if skeleton.closed:
        return Grid(model, chain(N_NODES, True), np.linspace(0, model.length, N_NODES + 1))
    ends = np.array([position.min(), position.max()])
    start, end = np.clip(ends, -_OVERHANG * model.length, (1 + _OVERHANG) * model.length)
    start, end = (start, end) if start < end else ends
    return Grid(model, chain(N_NODES, False), np.linspace(start, end, N_NODES))


def _offset_design(n_rows: int, batch: Any, covariates: Any) -> sparse.csr_array:
    parts = [sparse.csr_array(np.ones((n_rows, 1)))]
    if batch is not None:
        codes = batch_codes(batch, n_rows)[0]
        parts.append(sparse.csr_array((np.ones(n_rows), (np.arange(n_rows), codes))))
    if covariates is not None:
        values = check_covariates(covariates, n_rows)
        values = values - values.mean(axis=0)
        parts.append(sparse.csr_array(values / np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), np.inf)))
    return sparse.hstack(parts, "csr")
