"""The runs of vertices that are drawn as lines."""

import numpy as np

from subcurve.arrays import Array
from subcurve.skeleton.graph import Graph


def branch_vertices(graph: Graph) -> list[Array]:
    """From the root or a fork to a fork or a tip. A cycle ends where it began."""
    return [np.r_[edges[0, 0], edges[:, 1]] for edges in np.split(graph.edges, graph.breaks[1:-1])]


def tip_vertices(graph: Graph) -> Array:
    """Where each lineage ends."""
    return graph.breaks[1:][graph.ancestry.sum(axis=0) == 1]


def one_line(graph: Graph, points: Array) -> Array:
    """The points of all branches, with a row of NaN between two, where matplotlib lifts the pen."""
    lifted = np.full((1, points.shape[1]), np.nan)
    return np.vstack([part for vertices in branch_vertices(graph) for part in (lifted, points[vertices])])[1:]
