"""scikit-learn's embeddings, made to ignore its configuration and to need no warning filter."""

import os
import threading
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, shortest_path
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from subcurve.arrays import Array

# scikit-learn's input checks swap the warning filters, which goes wrong when two threads overlap.
_turn = [threading.Lock()]
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _turn.__setitem__(0, threading.Lock()))


def embed(
    name: str, points: Array, n_components: int, n_neighbors: int, gamma: float, seed: int, new: Array | None = None
) -> Array:
    """Coordinates for `points`, followed by those for `new`, which take no part in the fit.

    `name` is "isomap", "lle", "spectral" or "kernel_pca". Only the last uses `gamma`, for its Gaussian kernel.
    """
    from sklearn import config_context
    from sklearn.decomposition import KernelPCA
    from sklearn.manifold import LocallyLinearEmbedding, SpectralEmbedding

    method: Any
    fitted: Any = points
    if new is not None:
        gaps, nearest = KDTree(points).query(new, np.arange(n_neighbors) + 1)
    if name == "isomap":  # As scikit-learn's Isomap, which would warn of a graph in pieces.
        paths = shortest_path(_connected_graph(points, n_neighbors), directed=False)
        method, fitted = KernelPCA(n_components, kernel="precomputed", eigen_solver="dense"), -0.5 * paths**2
        if new is not None:
            new = (
                -0.5 * np.array([(paths[i] + d[:, None]).min(axis=0) for d, i in zip(gaps, nearest, strict=True)]) ** 2
            )
    elif name == "spectral":  # scikit-learn counts a point among its own neighbours here.
        links = _connected_graph(points, max(n_neighbors - 1, 1)).sign()
        method, fitted = (
            SpectralEmbedding(n_components, affinity="precomputed", random_state=seed),
            (links + links.T) / 2,
        )
    elif name == "lle":  # Its other solver draws from NumPy's global state.
        method = LocallyLinearEmbedding(n_components=n_components, n_neighbors=n_neighbors, eigen_solver="dense")
    else:
        method = KernelPCA(n_components, kernel="rbf", gamma=gamma, random_state=seed)

    with _turn[0], config_context(transform_output="default"):
        coordinates = method.fit_transform(fitted)
        if new is None:
            return coordinates
        placed = method.transform(new) if hasattr(method, "transform") else coordinates[nearest].mean(axis=1)
    return np.vstack([coordinates, placed])


def _connected_graph(points: Array, n_neighbors: int) -> Any:
    """Each point's distances to its nearest others, and the shortest link between every two pieces of that graph."""
    distances = cdist(points, points)
    distances[distances == 0] = 1e-100  # A zero would mean no link.
    np.fill_diagonal(distances, np.inf)
    linked = np.zeros(distances.shape, bool)
    np.put_along_axis(linked, np.argpartition(distances, n_neighbors - 1)[:, :n_neighbors], True, axis=1)
    n_pieces, labels = connected_components(sparse.csr_matrix(linked), directed=False)
    pieces = [np.flatnonzero(labels == piece) for piece in range(n_pieces)]
    for index, rows in enumerate(pieces):
        for columns in pieces[:index]:
            row, column = divmod(distances[np.ix_(rows, columns)].argmin(), len(columns))
            linked[rows[row], columns[column]] = True
    return sparse.csr_matrix(np.where(linked, distances, 0))
