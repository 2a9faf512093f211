"""Where on a skeleton each row may have come from: its posterior over the edges of the fitted mixture."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from subcurve.arrays import Array
from subcurve.compiled import kernel
from subcurve.fitting.mixture import Mixture, log_t_constant
from subcurve.skeleton.skeleton import Location, Skeleton

_VALUES_AT_ONCE = 50_000
_TILE = 64  # Rows handled together, so that the inner loops run over rows.
_LEAST_SPREAD = 0.3  # of an edge, where a mixture's parts have none of their own


class Posterior(NamedTuple):
    weight: Array  # (rows, edges) the probability of each edge
    shift: Array  # (rows, edges) the mean place on it, in edges from its midpoint
    spread: Array  # (rows, edges) the standard deviation of that place
    log_density: Array  # (rows,) of a member, less `log_t_constant`


def posteriors(mixture: Mixture, points: Array, doubt: Array | None) -> Iterator[tuple[slice, Posterior]]:
    """For a few rows at a time. `doubt` is a further covariance for each row, as (rows, dimensions, dimensions)."""
    skeleton, metric = mixture.skeleton, mixture.metric
    centres, steps = metric @ skeleton.midpoints.T, metric @ skeleton.steps.T
    size = max(_VALUES_AT_ONCE // len(mixture.mass), 1)
    for first in range(0, len(points), size):
        rows = slice(first, first + size)
        white = points[rows] @ metric.T
        extra = np.zeros((0, *metric.shape)) if doubt is None else metric @ doubt[rows] @ metric.T
        parts = _posterior(
            white, extra, centres, steps, mixture.mass, mixture.width, mixture.tail, mixture.edge_spread**2
        )
        yield rows, Posterior(*parts)


def expected_points(mixture: Mixture, points: Array, doubt: Array) -> tuple[Array, Array]:
    """The mean point of the skeleton for each row with doubt, and that row's log density as a member."""
    skeleton, expected, density = mixture.skeleton, np.empty(points.shape), np.empty(len(points))
    for rows, posterior in posteriors(mixture, points, doubt):
        expected[rows] = posterior.weight @ skeleton.midpoints + (posterior.weight * posterior.shift) @ skeleton.steps
        density[rows] = posterior.log_density
    return expected, density + log_t_constant(mixture.metric, mixture.tail)


def edge_places(mixture: Mixture, curve: Skeleton, metric: Array) -> tuple[Location, Array]:
    """Where on `curve` each of the mixture's midpoints lies, and by how much position changes along its edge."""
    where = curve.locate(mixture.skeleton.midpoints, metric)[0]
    forward = np.einsum("ij,ij->i", mixture.skeleton.steps, curve.steps[where.edge]) >= 0
    return where, np.where(forward, 1, -1) * mixture.skeleton.lengths


def position_quantiles(
    mixture: Mixture, curve: Skeleton, metric: Array, points: Array, doubt: Array | None, near: Array, shares: Array
) -> Array:
    """As (rows, shares). A loop is cut opposite the positions `near`, so results may run on past its origin."""
    where, rise = edge_places(mixture, curve, metric)
    middle, quantiles = curve.position(where), np.empty((len(points), len(shares)))
    for rows, (weight, shift, spread, _) in posteriors(mixture, points, doubt):
        mean = middle + shift * rise
        if curve.closed:
            mean = (mean - near[rows, None] + curve.length / 2) % curve.length + near[rows, None] - curve.length / 2
        spread = spread if mixture.edge_spread else spread + _LEAST_SPREAD
        quantiles[rows] = _quantiles(weight, mean, spread * np.abs(rise) + 1e-12 * curve.length, shares)
    return quantiles


def branch_probabilities(mixture: Mixture, curve: Skeleton, metric: Array, points: Array, doubt: Array | None) -> Array:
    on_branch = np.eye(len(curve.graph.counts))[curve.graph.branch_of[edge_places(mixture, curve, metric)[0].edge]]
    return np.vstack([posterior.weight @ on_branch for _, posterior in posteriors(mixture, points, doubt)])


@kernel
def _posterior(
    points: Array,
    doubt: Array,
    centres: Array,
    steps: Array,
    mass: Array,
    width: Array,
    tail: int,
    along_variance: float,
) -> tuple[Array, Array, Array, Array]:
    """Coordinates are those in which the noise is round. A row with doubt is taken to its own, where it is again."""
    (n_rows, n_dims), n_edges = points.shape, len(mass)
    weight, shift, spread = np.empty((n_rows, n_edges)), np.empty((n_rows, n_edges)), np.empty((n_rows, n_edges))
    root, offsets, strides = np.zeros((n_dims, n_dims)), np.zeros((n_dims, n_edges)), np.zeros((n_dims, n_edges))
    lines, power, log_density = np.zeros((8, n_edges)), (tail + n_dims) // 2, np.zeros(n_rows)
    squares, products, spans, prior = lines[0], lines[1], lines[2], lines[3]
    precision, gain, height, reach = lines[4], lines[5], lines[6], lines[7]
    for edge in range(n_edges):
        prior[edge] = mass[edge] * math.exp((1 - n_dims) * math.log(width[edge]))
        precision[edge] = 1 / (width[edge] * width[edge])
    for row in range(n_rows):
        is_new = row == 0 or len(doubt) > 0  # Rows without doubt all see the edges alike.
        for a in range(n_dims):  # Factor the noise and substitute forward, a dimension at a time.
            value = points[row, a]
            if not is_new:
                for edge in range(n_edges):
                    offset = value - centres[a, edge]
                    squares[edge] = (squares[edge] if a else 0.0) + offset * offset
                    products[edge] = (products[edge] if a else 0.0) + offset * steps[a, edge]
                continue
            for edge in range(n_edges):
                offsets[a, edge], strides[a, edge] = value - centres[a, edge], steps[a, edge]
            root[a, a] = 1.0
            for b in range(a + 1 if len(doubt) else 0):
                entry = doubt[row, a, b] + (a == b)
                for c in range(b):
                    entry -= root[a, c] * root[b, c]
                root[a, b] = entry / root[b, b] if b < a else math.sqrt(max(entry, 1.0))
                for edge in range(n_edges if b < a else 0):
                    offsets[a, edge] -= root[a, b] * offsets[b, edge]
                    strides[a, edge] -= root[a, b] * strides[b, edge]
            shrink = 1 / root[a, a]
            log_density[row] += math.log(shrink)
            for edge in range(n_edges):
                offsets[a, edge] *= shrink
                strides[a, edge] *= shrink
                squares[edge] = (squares[edge] if a else 0.0) + offsets[a, edge] * offsets[a, edge]
                products[edge] = (products[edge] if a else 0.0) + offsets[a, edge] * strides[a, edge]
                spans[edge] = (spans[edge] if a else 0.0) + strides[a, edge] * strides[a, edge]
        for edge in range(n_edges if is_new else 0):
            variance = width[edge] * width[edge]
            inverse = 1 / (variance + along_variance * spans[edge])
            gain[edge], height[edge] = along_variance * inverse, prior[edge] * math.sqrt(inverse)
            reach[edge] = gain[edge] * variance / (tail + n_dims - 2)
        least, total = np.inf, 0.0
        for edge in range(n_edges):
            shift[row, edge] = ahead = gain[edge] * products[edge]
            squares[edge] = tail + max(squares[edge] - ahead * products[edge], 0.0) * precision[edge]
            spread[row, edge] = math.sqrt(reach[edge] * squares[edge])
        for edge in range(n_edges):
            least = min(least, squares[edge])
        for edge in range(n_edges):
            base, value = max(least / squares[edge], 1e-4), 1.0
            for bit in range(5, -1, -1):
                value = value * value * (base if power >> bit & 1 else 1.0)
            weight[row, edge] = value * height[edge]
            total += weight[row, edge]
        for edge in range(n_edges):
            weight[row, edge] /= total
        log_density[row] += math.log(total) - power * math.log(least / tail)
    return weight, shift, spread, log_density


@kernel
def _quantiles(weight: Array, mean: Array, spread: Array, shares: Array) -> Array:
    """Of a mixture of bell shapes for each row, by bisection. The bell is the biweight, which is near a normal."""
    (n_rows, n_edges), quantiles = weight.shape, np.zeros((len(weight), len(shares)))
    parts, lines = np.zeros((3, n_edges, _TILE)), np.zeros((6, _TILE))
    total, lowest, highest, low, high, below = lines[0], lines[1], lines[2], lines[3], lines[4], lines[5]
    for first in range(0, n_rows, _TILE):
        count, most = min(_TILE, n_rows - first), 0
        for part in range(n_edges):  # A row with few parts has more of no weight.
            for i in range(count):
                parts[0, part, i], parts[1, part, i], parts[2, part, i] = 0.0, 0.0, 0.0
        for i in range(count):
            row, part = first + i, 0
            total[i], lowest[i], highest[i] = 0.0, np.inf, -np.inf
            for edge in range(n_edges):
                if weight[row, edge] * n_edges > 2e-3:
                    middle, reach = mean[row, edge], math.sqrt(7) * spread[row, edge]
                    parts[0, part, i], parts[1, part, i], parts[2, part, i] = weight[row, edge], middle, 1 / reach
                    lowest[i], highest[i] = min(lowest[i], middle - reach), max(highest[i], middle + reach)
                    part, total[i] = part + 1, total[i] + weight[row, edge]
            most = max(most, part)
        for which in range(len(shares)):
            for i in range(count):
                low[i], high[i] = lowest[i], highest[i]
            for _ in range(18):
                for part in range(most):
                    heights, middles, scales = parts[0, part], parts[1, part], parts[2, part]
                    for i in range(count):
                        x = min(max(((low[i] + high[i]) / 2 - middles[i]) * scales[i], -1.0), 1.0)
                        below[i] += heights[i] * (0.5 + x * (15 - x * x * (10 - 3 * x * x)) / 16)
                for i in range(count):
                    guess, is_short = (low[i] + high[i]) / 2, below[i] < shares[which] * total[i]
                    low[i], high[i], below[i] = guess if is_short else low[i], high[i] if is_short else guess, 0.0
            for i in range(count):
                quantiles[first + i, which] = (low[i] + high[i]) / 2
    return quantiles
