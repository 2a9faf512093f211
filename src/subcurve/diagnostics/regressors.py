"""The smooth functions of place that a test looks for, and the units by which it judges them."""

from typing import Any

import numpy as np
from scipy import sparse

from subcurve.arrays import Array
from subcurve.blocks.scalings import block_moments
from subcurve.diagnostics.columns import TREND_DF
from subcurve.diagnostics.places import Places, allowed_df, node_smoother
from subcurve.diagnostics.significance import Hypothesis, variance_ratios
from subcurve.diagnostics.sums import Columns
from subcurve.diagnostics.tables import affordable_rows, shifted, subset
from subcurve.estimators import checks
from subcurve.search.axes import leading_axes, principal_axes
from subcurve.skeleton.graph import Graph
from subcurve.skeleton.skeleton import Location
from subcurve.skeleton.smoothing import vertex_shares

_DEALT_UNITS = 64
_DOUBTED_ROWS = 1_000
_SHAKES = 4_000
_SWAY_AXES = 20
_LEAST_OFF_CURVE = 1e-3
_COMPONENT_ROWS = 2_000


def smooth_shapes(graph: Graph, counts: Array, df: float) -> Array:
    """The smoothest functions on the nodes, as columns of mean 0 and mean square 1 over rows with these `counts`.

    They are the leading eigenvectors of the smoother (Demmler and Reinsch): waves on a curve, and their like on a tree.
    """
    count = max(round(allowed_df(graph, counts.sum(), df)) - 1, 1)
    count = max(count - count % 2, 2) if graph.closed else count  # A sine and its cosine go together.
    smoother, root = node_smoother(graph, counts, df + 1), np.sqrt(counts)
    centring = np.eye(len(root)) - np.outer(root, root) / counts.sum()
    values, vectors = np.linalg.eigh(centring @ (root[:, None] * smoother * root) @ centring)
    kept = np.flatnonzero(values > 1e-9)[::-1][:count]
    return smoother @ (root[:, None] * vectors[:, kept]) * (np.sqrt(counts.sum()) / values[kept])


def units_for(places: Places, groups: Any) -> Array:
    """The groups. Without any, rows are dealt into units in turn along the curve, so that each unit covers it all."""
    codes = checks.check_groups(groups, len(places.position))
    if codes is not None:
        return codes[places.used]
    return np.argsort(places.order) % _DEALT_UNITS


def placing_doubt(places: Places, shapes: Array) -> Array:
    """The covariance of the `shapes` at a row that the model's noise causes, by shaking rows and placing them again."""
    model, grid, mixture = places.grid.model, places.grid, places.grid.model.mixture
    some = places.order[:: -(-len(places.used) // affordable_rows(places.rows, _DOUBTED_ROWS))]
    points = model.curve.point(Location(*(part[some] for part in places.on_skeleton)))
    noise = mixture.width[mixture.skeleton.locate(points, mixture.metric)[0].edge, None, None] ** 2 * mixture.noise
    rows = subset(places.rows, places.used[some])
    doubt = model.read(rows.table, *rows.known).doubt  # from missing cells and measurement errors
    roots = np.linalg.cholesky(noise if doubt is None else noise + doubt)
    draws = np.random.default_rng(0).normal(size=(-(-_SHAKES // len(some)), *points.shape))
    shaken, chosen = points + np.einsum("iab,kib->kia", roots, draws), np.tile(some, len(draws))
    moved = grid.locate(model.curve.locate(shaken.reshape(len(chosen), -1), model.metric)[0])
    change = (vertex_shares(grid.graph, moved) - places.shares[chosen]) @ shapes
    return change.T @ change / len(change)


def sway_on_places(places: Places, columns: Columns) -> Array:
    """How much say each column had in the positions: 0 for an outside one, 1 for a fitted one that stands alone.

    A column that went into the fitted table shares its noise with that table's leading axes, off the curve too.
    The sway is the share of its agreement with them that is beyond chance.
    """
    model = places.grid.model
    axes = model.background.axes[:, :_SWAY_AXES]
    scores = places.rows.stack(lambda *block: model.read(*block).rows.times(axes))[places.used]
    trend = places.shares @ smooth_shapes(places.grid.graph, places.shares.sum(axis=0), TREND_DF)
    nuisance = places.offsets_with(trend)
    hypothesis = Hypothesis(nuisance, scores / (scores.std(axis=0) + 1e-300), places.used, least=_LEAST_OFF_CURVE)
    ratios = variance_ratios(hypothesis, columns)
    # One column's ratio may be low by chance, so each counts at least as the typical one does.
    return 1 - np.maximum(ratios, np.median(ratios[ratios > 0]) if ratios.any() else 1).clip(1) ** -1.0


def principal_scores(columns: Columns, scale: Array, count: int) -> Array:
    """The used rows on the leading principal axes of a sample of them. A missing cell takes its column's mean."""
    n_rows = len(columns.used)
    step = -(-n_rows // affordable_rows(columns.rows, _COMPONENT_ROWS))
    parts = [block for _, block in Columns(columns.rows, columns.used[::step], columns.index, columns.total).blocks()]
    sample = sparse.vstack(parts, "csr") if sparse.issparse(parts[0]) else np.vstack(parts)
    mean = block_moments(sample, np.ones(sample.shape[0]), True)[1]
    centred, shares = shifted(_filled(sample, mean), mean, scale), np.full(sample.shape[0], 1 / sample.shape[0])
    span = leading_axes(centred, shares, np.random.default_rng(0), 3 * count)
    axes = span @ principal_axes(centred.times(span), shares)[1][:, :count]
    scores = np.vstack([shifted(_filled(block, mean), mean, scale).times(axes) for _, block in columns.blocks()])
    return scores / (scores.std(axis=0).max(initial=0) or 1)


def _filled(block: Any, fill: Array) -> Any:
    if sparse.issparse(block):
        values = np.where(np.isnan(block.data), fill[block.indices], block.data)
        return sparse.csr_array((values, block.indices, block.indptr), block.shape)
    return np.where(np.isnan(block), fill, block)
