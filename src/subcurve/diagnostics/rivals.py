"""Simpler methods, fitted to some rows and scored on the others. A sparse table stays sparse."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from subcurve.arrays import Array
from subcurve.blocks.scaler import Centred, Scaler
from subcurve.caching import cached_property
from subcurve.diagnostics.columns import TREND_DF
from subcurve.diagnostics.places import N_NODES, node_shares, node_smoother
from subcurve.diagnostics.tables import shifted
from subcurve.embeddings import embed
from subcurve.search.axes import leading_axes, principal_axes
from subcurve.skeleton.graph import chain

_NOISE_FLOOR = 1e-6  # of a column's variance; without it an exact column has an unbounded likelihood
_FACTOR_STEPS = 300
_EMBEDDINGS = {"kernel PCA": "kernel_pca", "Isomap": "isomap", "LLE": "lle", "Laplacian eigenmaps": "spectral"}


@dataclass(frozen=True)
class Scores:
    """Each held-out row's squared error and log density, where the method has them."""

    error: Array | None = None
    density: Array | None = None
    note: str = ""


@dataclass(frozen=True)
class Split:
    """Two parts of a table, and what several methods need to know about the fitted one."""

    fitted: Any
    held: Any
    seed: int

    @cached_property
    def shares(self) -> Array:
        return np.full(self.fitted.shape[0], 1 / self.fitted.shape[0])

    @cached_property
    def mean(self) -> Array:
        return self.shares @ self.fitted

    @cached_property
    def centred(self) -> Centred:
        return shifted(self.fitted, self.mean)

    @cached_property
    def centred_held(self) -> Centred:
        return shifted(self.held, self.mean)

    @cached_property
    def variances(self) -> Array:
        return self.centred.column_squares(self.shares)

    @cached_property
    def axes(self) -> Array:
        """Principal axes as columns: all of them, or the first 100 of a wider table."""
        span = leading_axes(self.centred, self.shares, np.random.default_rng(self.seed))
        return span @ principal_axes(self.centred.times(span), self.shares)[1]


def pca(split: Split) -> Scores:
    """The first principal axis. The density is that of probabilistic PCA."""
    axis, n_columns = split.axes[:, :1], len(split.mean)
    along, total = split.centred.times(axis).var(), split.variances.sum()
    noise = max((total - along) / max(n_columns - 1, 1), _NOISE_FLOOR * total / n_columns)
    density, _ = _one_factor(split, axis[:, 0] * np.sqrt(max(along - noise, 0)), np.full(n_columns, noise))
    return Scores(split.centred_held.squared_distances(split.centred_held.times(axis), axis.T), density)


def factor_analysis(split: Split) -> Scores:
    """One factor, by EM: scikit-learn's version needs a dense table and a matrix of columns by columns."""
    varies = split.variances > _NOISE_FLOOR**3 * split.variances.max()
    variances = np.where(varies, split.variances, split.variances[varies].min())
    factor = split.centred.times(split.axes[:, 0])
    loading, noise = split.centred.weighted_sums(split.shares * factor) / factor.std(), variances
    for _ in range(_FACTOR_STEPS):
        doubt = 1 / (1 + loading @ (loading / noise))
        factor = doubt * split.centred.times(loading / noise)
        # Rescaling the factor to variance one at each step (parameter expansion) settles far sooner.
        loading = split.centred.weighted_sums(split.shares * factor) / np.sqrt(doubt + factor.var())
        previous, noise = noise, np.maximum(variances - loading**2, _NOISE_FLOOR * variances)
        if np.allclose(noise, previous, rtol=1e-4, atol=0):
            break
    density, factor = _one_factor(split, loading, noise)
    return Scores(split.centred_held.squared_distances(factor[:, None], loading[None]), density)


def embedding(name: str, split: Split) -> Scores:
    """An embedding's own coordinate, mapped back by a smooth of each column against its rank."""
    fitted, held = _embed(name, split.centred.times(split.axes), split.centred_held.times(split.axes), split.seed)
    ranks = np.sort(fitted), np.linspace(0, 1, len(fitted))
    shares, held_shares = (node_shares(np.interp(values, *ranks), False) for values in (fitted, held))
    nodes = node_smoother(chain(N_NODES, False), shares.sum(axis=0), TREND_DF) @ split.centred.weighted_sums(shares)
    return Scores(split.centred_held.squared_distances(held_shares.toarray(), nodes))


def _one_factor(split: Split, loading: Array, noise: Array) -> tuple[Array, Array]:
    """Held-out rows' log density under loading loading' + diag(noise), and their expected factor."""
    rows, direction = Scaler(split.mean, np.sqrt(noise)).apply(split.held), loading / np.sqrt(noise)
    along, spread = rows.times(direction), 1 + direction @ direction
    constant = np.log(2 * np.pi * noise).sum() + np.log(spread)
    return -0.5 * (rows.row_squares() - along**2 / spread + constant), along / spread


def _embed(name: str, fitted: Array, held: Array, seed: int) -> tuple[Array, Array]:
    spread, n_neighbors = np.sqrt(fitted.var(axis=0).sum()), min(10, len(fitted) - 1)
    coordinate = embed(_EMBEDDINGS[name], fitted / spread, 1, n_neighbors, 0.5, seed, held / spread)[:, 0]
    return coordinate[: len(fitted)], coordinate[len(fitted) :]
