"""The runs of vertices that are drawn as lines. A cycle's last vertex is the one after its last edge."""

import numpy as np

from subcurve.arrays import Array
from subcurve.skeleton.graph import Graph


def branch_vertices(graph: Graph) -> list[Array]:
    spans = zip(graph.breaks, graph.breaks[1:], strict=False)
    return [np.r_[graph.edges[first, 0], first + 1 : last + 1] for first, last in spans]


def lineage_vertices(graph: Graph) -> list[Array]:
    return [np.r_[0, 1 + np.flatnonzero(branches[graph.branch_of])] for branches in graph.lineages]


def one_line(graph: Graph, points: Array) -> Array:
    """The points of all branches, with a row of NaN between two, where matplotlib lifts the pen."""
    lifted = np.full((1, points.shape[1]), np.nan)
    return np.vstack([part for vertices in branch_vertices(graph) for part in (lifted, points[vertices])])[1:]
