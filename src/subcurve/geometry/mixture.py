"""A curve with noise round it: a mixture of Student t densities centred on evenly spaced nodes."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from subcurve.arrays import Array, whitener
from subcurve.compiled import kernel
from subcurve.geometry.polyline import Polyline

_TILE = 128


def tail_df(n_dims: int) -> int:
    """Degrees of freedom of the noise: heavy enough to ignore outliers, and making its power whole."""
    return 6 + n_dims % 2


class Assignment(NamedTuple):
    """What the rows say about each node. `trust` is near 1 for a typical row and near 0 for an outlier."""

    log_density: Array  # (rows,)
    trust: Array  # (rows,)
    mass: Array  # (nodes,) weight of the rows at each node
    weight: Array  # (nodes,) the same, times trust
    sums: Array  # (nodes, columns) of the targets, with those weights


@dataclass(frozen=True)
class Mixture:
    """`mass` is the share of rows at each vertex of `curve`; `noise` is the scale matrix."""

    curve: Polyline
    mass: Array
    noise: Array

    @cached_property
    def metric(self) -> Array:
        """The linear map that makes the noise round, of size 1."""
        return whitener(self.noise)

    def assign(self, points: Array, weights: Array, targets: Array | None = None) -> Assignment:
        """Share the rows among the nodes, summing `targets` (by default the points) at each."""
        columns = np.ascontiguousarray((points if targets is None else targets).T)
        log_density, *rest = _assign(*self._whitened(points), weights, columns)
        return Assignment(log_density + self._log_constant(), *rest)

    def log_density(self, points: Array) -> Array:
        return self.assign(points, np.ones(len(points)), points[:, :0]).log_density

    def posterior(self, points: Array) -> Array:
        """The probability of each node for each row, as (nodes, rows)."""
        odds, sums = self._odds(points)
        return odds[0] / sums[1]

    def slope(self, points: Array) -> Array:
        """The gradient of the log density at each point."""
        odds, (least, total, trusted) = self._odds(points)
        pull = (self.curve.vertices.T @ odds[1] - points.T * trusted) / (least * total)
        return (tail_df(len(self.noise)) + len(self.noise)) * pull.T @ (self.metric.T @ self.metric)

    def sample(self, n_rows: int, rng: np.random.Generator) -> Array:
        n_dims = len(self.noise)
        spread = np.sqrt(tail_df(n_dims) / rng.chisquare(tail_df(n_dims), (n_rows, 1)))
        noise = spread * rng.normal(size=(n_rows, n_dims)) @ np.linalg.cholesky(self.noise).T
        return rng.choice(self.curve.vertices, n_rows, p=self.mass) + noise

    def _odds(self, points: Array) -> tuple[Array, Array]:
        odds, sums = np.empty((2, len(self.mass), len(points))), np.empty((3, len(points)))
        _node_odds(*self._whitened(points), 0, len(points), odds, sums)
        return odds, sums

    def _whitened(self, points: Array) -> tuple[Array, Array, Array, int]:
        return (
            self.metric @ points.T,
            self.curve.vertices @ self.metric.T,
            self.mass,
            tail_df(len(self.noise)),
        )

    def _log_constant(self) -> float:
        n_dims, tail = len(self.noise), tail_df(len(self.noise))
        shape = math.lgamma((tail + n_dims) / 2) - math.lgamma(tail / 2) - n_dims / 2 * math.log(math.pi)
        return shape + tail / 2 * math.log(tail) + sum(map(math.log, self.metric.diagonal()))


@kernel
def _node_odds(
    columns: Array, nodes: Array, mass: Array, tail: int, first: int, count: int, odds: Array, sums: Array
) -> None:
    """Unnormalised posterior for `count` rows from `first`.

    With s = tail + squared distance, `odds` gets the odds of each node and the same times least s / s.
    `sums` gets each row's least s and the totals of both. Working relative to the least s keeps far
    rows from underflowing.
    """
    n_nodes, n_dims = nodes.shape
    power = (tail + n_dims) // 2
    least, total, trusted = sums[0], sums[1], sums[2]
    for i in range(count):
        least[i], total[i], trusted[i] = np.inf, 0.0, 0.0
    for node in range(n_nodes):
        spread = odds[0, node]
        for i in range(count):
            spread[i] = tail
        for dim in range(n_dims):
            centre, values = nodes[node, dim], columns[dim, first:]
            for i in range(count):
                spread[i] += (values[i] - centre) * (values[i] - centre)
        for i in range(count):
            least[i] = min(least[i], spread[i])
    for node in range(n_nodes):
        spread, damped, prior = odds[0, node], odds[1, node], mass[node]
        for i in range(count):
            ratio = least[i] / spread[i]
            value, square = prior, ratio
            for bit in range(6):  # ratio ** power, in a form that the compiler unrolls and vectorises
                value = value * square if power >> bit & 1 else value
                square = max(square * square, 1e-40)  # Subnormal numbers are slow.
            spread[i], damped[i] = value, value * ratio
            total[i] += value
            trusted[i] += value * ratio


@kernel
def _assign(
    columns: Array, nodes: Array, mass: Array, tail: int, weights: Array, targets: Array
) -> tuple[Array, Array, Array, Array, Array]:
    (n_nodes, n_dims), n_rows = nodes.shape, len(weights)
    log_density, trust = np.zeros(n_rows), np.zeros(n_rows)
    node_mass, node_weight = np.zeros(n_nodes), np.zeros(n_nodes)
    node_sums = np.zeros((n_nodes, len(targets)))
    odds, sums = np.zeros((2, n_nodes, _TILE)), np.zeros((3, _TILE))
    plain, trusted = np.zeros(_TILE), np.zeros(_TILE)
    for first in range(0, n_rows, _TILE):
        count = min(_TILE, n_rows - first)
        _node_odds(columns, nodes, mass, tail, first, count, odds, sums)
        for i in range(count):
            least, total = sums[0, i], sums[1, i]
            log_density[first + i] = math.log(total) - (tail + n_dims) / 2 * math.log(least)
            trust[first + i] = (tail + n_dims) * sums[2, i] / (least * total)
            plain[i] = weights[first + i] / total
            trusted[i] = plain[i] * (tail + n_dims) / least
        for node in range(n_nodes):
            raw, share, held, believed = odds[0, node], odds[1, node], 0.0, 0.0
            for i in range(count):
                held += raw[i] * plain[i]
                share[i] *= trusted[i]
                believed += share[i]
            node_mass[node] += held
            node_weight[node] += believed
            for column in range(len(targets)):
                values, summed = targets[column, first:], 0.0
                for i in range(count):
                    summed += share[i] * values[i]
                node_sums[node, column] += summed
    return log_density, trust, node_mass, node_weight, node_sums
