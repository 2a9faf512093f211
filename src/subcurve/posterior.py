"""Where on a skeleton each row may have come from: its posterior over the edges of the fitted mixture."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from subcurve.arrays import Array
from subcurve.compiled import kernel
from subcurve.fitting.mixture import Mixture, log_t_constant
from subcurve.skeleton.skeleton import Location, Skeleton

_VALUES_AT_ONCE = 200_000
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
    weight, shift, spread = np.zeros((n_rows, n_edges)), np.zeros((n_rows, n_edges)), np.zeros((n_rows, n_edges))
    root, offsets, strides = np.zeros((n_dims, n_dims)), np.zeros((n_dims, n_edges)), np.zeros((n_dims, n_edges))
    squares, products, spans, prior = np.zeros(n_edges), np.zeros(n_edges), np.zeros(n_edges), np.zeros(n_edges)
    power, log_density = (tail + n_dims) // 2, np.zeros(n_rows)
    for edge in range(n_edges):
        prior[edge] = mass[edge] * math.exp((1 - n_dims) * math.log(width[edge]))
    for row in range(n_rows):
        for a in range(n_dims):  # Factor the noise and substitute forward, a dimension at a time.
            for edge in range(n_edges):
                offsets[a, edge], strides[a, edge] = points[row, a] - centres[a, edge], steps[a, edge]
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
        least, total = np.inf, 0.0
        for edge in range(n_edges):
            variance = width[edge] * width[edge]
            spans[edge] = 1 / (variance + along_variance * spans[edge])
            shift[row, edge] = along_variance * spans[edge] * products[edge]
            squares[edge] = tail + max(squares[edge] - shift[row, edge] * products[edge], 0.0) / variance
            spread[row, edge] = math.sqrt(along_variance * spans[edge] * variance * squares[edge] / (tail + n_dims - 2))
        for edge in range(n_edges):
            least = min(least, squares[edge])
        for edge in range(n_edges):
            base, value = max(least / squares[edge], 1e-4), 1.0
            for bit in range(5, -1, -1):
                value = value * value * (base if power >> bit & 1 else 1.0)
            weight[row, edge] = value * prior[edge] * math.sqrt(spans[edge])
            total += weight[row, edge]
        for edge in range(n_edges):
            weight[row, edge] /= total
        log_density[row] += math.log(total) - power * math.log(least / tail)
    return weight, shift, spread, log_density


@kernel
def _quantiles(weight: Array, mean: Array, spread: Array, shares: Array) -> Array:
    """Of a mixture of bell shapes for each row, by bisection. The bell is the biweight, which is near a normal."""
    quantiles, parts = np.zeros((len(weight), len(shares))), np.zeros((3, weight.shape[1]))
    for row in range(len(weight)):
        count, total, lowest, highest = 0, 0.0, np.inf, -np.inf
        for edge in range(weight.shape[1]):
            if weight[row, edge] * weight.shape[1] > 2e-3:
                reach = math.sqrt(7) * spread[row, edge]
                parts[0, count], parts[1, count], parts[2, count] = weight[row, edge], mean[row, edge], 1 / reach
                lowest, highest = min(lowest, mean[row, edge] - reach), max(highest, mean[row, edge] + reach)
                count, total = count + 1, total + weight[row, edge]
        for which in range(len(shares)):
            low, high = lowest, highest
            for _ in range(18):
                guess, below = (low + high) / 2, 0.0
                for part in range(count):
                    x = min(max((guess - parts[1, part]) * parts[2, part], -1.0), 1.0)
                    below += parts[0, part] * (0.5 + x * (15 - x * x * (10 - 3 * x * x)) / 16)
                low, high = (guess, high) if below < shares[which] * total else (low, guess)
            quantiles[row, which] = (low + high) / 2
    return quantiles
