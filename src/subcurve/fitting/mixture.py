"""The density of rows within a subspace: noise round a skeleton, or else clutter.

Each edge is one Student t part, centred on its midpoint and drawn out along it. So a few edges describe
a thin curve, however long it is beside its noise.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from subcurve.arrays import Array, squared_norms, whitener
from subcurve.caching import cached_property
from subcurve.compiled import kernel
from subcurve.skeleton.skeleton import Skeleton
from subcurve.skeleton.smoothing import Sums

# The standard deviation of a row's place about a midpoint, in edges: the least at which the parts merge evenly.
EDGE_SPREAD = 0.5
MAX_DIMS = 100
LIGHT_TAIL, _HEAVY_TAIL = 10, 4
_FLATNESS = 3
_FAR_SHARE = 0.1
_FAR_TAIL = 2
_TILE = 128


def tail_df(n_dims: int, heavy: bool = False) -> int:
    """Degrees of freedom of the noise, such that its power is whole. Light tails are nearly a normal's."""
    return (_HEAVY_TAIL if heavy else LIGHT_TAIL) + n_dims % 2


def log_t_constant(metric: Array, tail: float) -> float:
    n_dims = len(metric)
    shape = math.lgamma((tail + n_dims) / 2) - math.lgamma(tail / 2) - n_dims / 2 * math.log(tail * math.pi)
    return shape + sum(map(math.log, metric.diagonal()))


def draw_t(n_rows: int, n_dims: int, tail: float, rng: np.random.Generator) -> Array:
    return rng.normal(size=(n_rows, n_dims)) * np.sqrt(tail / rng.chisquare(tail, (n_rows, 1)))


@dataclass(frozen=True)
class Clutter:
    """Where rows fall that have nothing to do with the skeleton, given the mean and covariance of all rows.

    Most are spread almost evenly over the region that the rows fill. The rest follow a Student t, to any distance.
    """

    centre: Array
    spread: Array

    def log_density(self, points: Array) -> Array:
        metric, n_dims = whitener(self.spread), len(self.spread)
        distance, half = squared_norms((points - self.centre) @ metric.T), n_dims / 2
        far = log_t_constant(metric, _FAR_TAIL) - (_FAR_TAIL / 2 + half) * np.log1p(distance / _FAR_TAIL)
        volume = half * math.log(math.pi * self._reach) + math.lgamma(1 + half / _FLATNESS) - math.lgamma(1 + half)
        flat = sum(map(math.log, metric.diagonal())) - volume - np.minimum(distance / self._reach, 1e9) ** _FLATNESS
        return np.logaddexp(flat + math.log(1 - _FAR_SHARE), far + math.log(_FAR_SHARE))

    def sample(self, n_rows: int, rng: np.random.Generator) -> Array:
        n_dims = len(self.spread)
        far = draw_t(n_rows, n_dims, _FAR_TAIL, rng)
        distance = self._reach * rng.gamma(n_dims / 2 / _FLATNESS, size=n_rows) ** (1 / _FLATNESS)
        flat = far * np.sqrt(distance / squared_norms(far))[:, None]
        return (
            self.centre + np.where(rng.random((n_rows, 1)) < _FAR_SHARE, far, flat) @ np.linalg.cholesky(self.spread).T
        )

    @property
    def _reach(self) -> float:
        """The squared distance at which the flat part falls away. It is then a little wider than all rows together."""
        half = len(self.spread) / 2
        return 1.15 * 2 * half * math.exp(math.lgamma(half / _FLATNESS) - math.lgamma((half + 1) / _FLATNESS))


class Assignment(NamedTuple):
    """What the rows say about each edge. A row's trust is near 1 if it is typical and near 0 far out."""

    log_density: Array  # (rows,)
    membership: Array  # (rows,) the probability that it is no clutter
    trust: Array  # (rows,) times membership
    mass: Array  # (edges,) the weight of the rows there
    scatter: Array  # (edges,) their weighted squared distances, in units of the noise there
    sums: Sums  # of the targets, for the smoother
    total_trust: float
    pull: Array  # (dimensions, rows) the gradient of the log density, in units of the noise, if it was asked for


@dataclass(frozen=True)
class Mixture:
    """`mass` is the share of the members at each edge. Their scale matrix is `noise` times that edge's `width`^2."""

    skeleton: Skeleton
    mass: Array
    noise: Array
    width: Array
    clutter: Clutter
    clutter_share: float
    tail: int
    edge_spread: float = EDGE_SPREAD

    @cached_property
    def metric(self) -> Array:
        """The linear map that makes the noise round, of size 1."""
        return np.ascontiguousarray(whitener(self.noise))

    def assign(
        self, columns: Array, weights: Array, log_clutter: Array, targets: Array, pull: bool = False
    ) -> Assignment:
        """The E step, for points as `columns`. It sums `targets`, also as columns, at each vertex.

        With no targets, it sums nothing: only what it says about each row is filled in.
        """
        skeleton, metric = self.skeleton, self.metric
        constant = log_t_constant(metric, self.tail) + math.log1p(-self.clutter_share)
        rival = math.log(self.clutter_share) if self.clutter_share else -math.inf
        rows, mass, scatter, *sums, total_trust, pulls = _assign(
            metric @ columns, weights, log_clutter, targets, skeleton.vertices @ metric.T, skeleton.graph.edges,
            self.mass, self.width, self.tail, self.edge_spread**2, constant, rival, pull,
        )  # fmt: skip
        return Assignment(rows[0], rows[1], rows[2], mass, scatter, Sums(*sums), total_trust, pulls)

    def evaluate(self, points: Array, pull: bool = False) -> Assignment:
        """As `assign`, where only what it says about each row matters."""
        columns = np.ascontiguousarray(points.T)
        return self.assign(columns, np.zeros(len(points)), self.clutter.log_density(points), columns[:0], pull)

    def log_density(self, points: Array) -> Array:
        return self.evaluate(points).log_density

    def slope(self, points: Array) -> Array:
        """The gradient of the log density at each point, leaving out the clutter's own."""
        return self.evaluate(points, pull=True).pull.T @ self.metric

    def sample(self, n_rows: int, rng: np.random.Generator) -> Array:
        n_dims, edge = len(self.noise), rng.choice(len(self.mass), n_rows, p=self.mass)
        draws = draw_t(n_rows, n_dims + 1, self.tail, rng)
        members = self.skeleton.midpoints[edge] + self.edge_spread * draws[:, :1] * self.skeleton.steps[edge]
        members += self.width[edge, None] * draws[:, 1:] @ np.linalg.cholesky(self.noise).T
        return np.where(rng.random((n_rows, 1)) < self.clutter_share, self.clutter.sample(n_rows, rng), members)


@kernel
def _assign(
    columns: Array,
    weights: Array,
    log_clutter: Array,
    targets: Array,
    vertices: Array,
    edges: Array,
    mass: Array,
    width: Array,
    tail: int,
    along_variance: float,
    log_member: float,
    log_rival: float,
    wants_pull: bool,
) -> tuple[Array, Array, Array, Array, Array, Array, float, Array]:
    """All in coordinates where the noise is round. A row's `shift` is its expected place from an edge's midpoint."""
    (n_dims, n_rows), n_edges = columns.shape, len(edges)
    power, most_trust = (tail + n_dims) // 2, (tail + n_dims) / tail
    least_base = math.exp(-600 / power)  # Subnormal numbers are slow.
    centres, steps, parts = np.zeros((n_edges, n_dims)), np.zeros((n_edges, n_dims)), np.zeros((3, n_edges))
    span, gain, prior = parts[0], parts[1], parts[2]
    for edge in range(n_edges):
        for dim in range(n_dims):
            steps[edge, dim] = vertices[edges[edge, 1], dim] - vertices[edges[edge, 0], dim]
            centres[edge, dim] = vertices[edges[edge, 0], dim] + steps[edge, dim] / 2
            span[edge] += steps[edge, dim] * steps[edge, dim]
        inflated = width[edge] * width[edge] + along_variance * span[edge]
        gain[edge] = along_variance / inflated
        prior[edge] = mass[edge] * math.exp((1 - n_dims) * math.log(width[edge])) / math.sqrt(inflated)

    rows, pull = np.zeros((3, n_rows)), np.zeros((n_dims, n_rows * wants_pull))
    moments, totals = np.zeros((4, n_edges)), np.zeros((len(vertices), len(targets)))
    tiles, lines = np.empty((3, n_edges, _TILE)), np.zeros((3, _TILE))
    total, trusted, portion = lines[0], lines[1], lines[2]
    for first in range(0, n_rows, _TILE):
        count = min(_TILE, n_rows - first)
        for i in range(count):
            total[i], trusted[i] = 0.0, 0.0
        for edge in range(n_edges):
            odds, damped, shift = tiles[0, edge], tiles[1, edge], tiles[2, edge]
            for dim in range(n_dims):
                centre, step, values = centres[edge, dim], steps[edge, dim], columns[dim, first:]
                for i in range(count):
                    odds[i] = (odds[i] if dim else 0.0) + (values[i] - centre) * (values[i] - centre)
                    shift[i] = (shift[i] if dim else 0.0) + (values[i] - centre) * step
            precision, edge_gain, edge_prior = 1 / (width[edge] * width[edge]), gain[edge], prior[edge]
            per_tail = precision / tail
            for i in range(count):
                distance = max(odds[i] - edge_gain * shift[i] * shift[i], 0.0)
                base, value = max(1 / (1 + distance * per_tail), least_base), 1.0
                for bit in range(5, -1, -1):  # base ** power, in a form that the compiler unrolls and vectorises
                    value = value * value * (base if power >> bit & 1 else 1.0)
                odds[i], shift[i] = value * edge_prior, shift[i] * edge_gain
                damped[i] = odds[i] * base * precision
                total[i] += odds[i]
                trusted[i] += damped[i]
        for i in range(count):
            member = total[i] + 1e-300
            whole = member + math.exp(min(log_rival + log_clutter[first + i] - log_member, 600.0))
            rows[0, first + i] = math.log(whole) + log_member
            rows[1, first + i], rows[2, first + i] = member / whole, most_trust * trusted[i] / whole
            total[i], portion[i] = most_trust / whole, weights[first + i] / whole
        for edge in range(n_edges):
            odds, damped, shift = tiles[0, edge], tiles[1, edge], tiles[2, edge]
            for dim in range(n_dims * wants_pull):
                centre, step, values, pulled = (
                    centres[edge, dim],
                    steps[edge, dim],
                    columns[dim, first:],
                    pull[dim, first:],
                )
                for i in range(count):
                    pulled[i] += damped[i] * total[i] * (centre + shift[i] * step - values[i])
            if not len(targets):
                continue
            held, weight, lean, stretch = 0.0, 0.0, 0.0, 0.0
            for i in range(count):
                held += odds[i] * portion[i]
                damped[i] *= portion[i] * most_trust
                weight += damped[i]
                lean += damped[i] * shift[i]
                stretch += damped[i] * shift[i] * shift[i]
            moments[0, edge] += held
            moments[1, edge] += weight
            moments[2, edge] += lean
            moments[3, edge] += stretch
            for column in range(len(targets)):
                values, plain, leaning = targets[column, first:], 0.0, 0.0
                for i in range(count):
                    plain += damped[i] * values[i]
                    leaning += damped[i] * values[i] * shift[i]
                totals[edges[edge, 0], column] += plain / 2 - leaning
                totals[edges[edge, 1], column] += plain / 2 + leaning

    diagonal, coupling, scatter, total_trust = np.zeros(len(vertices)), np.zeros(n_edges), np.zeros(n_edges), 0.0
    for edge in range(n_edges):
        held, weight, lean = moments[0, edge], moments[1, edge], moments[2, edge]
        stretch, squared_width = moments[3, edge] + held * gain[edge], width[edge] * width[edge]
        diagonal[edges[edge, 0]] += weight / 4 - lean + stretch
        diagonal[edges[edge, 1]] += weight / 4 + lean + stretch
        coupling[edge] = weight / 4 - stretch
        total_trust += weight * squared_width
        # Trust times squared distance follows from the trust alone. The part that a row's place explains comes off.
        scatter[edge] = (tail + n_dims) * held - tail * weight * squared_width + held * gain[edge] * span[edge]
        scatter[edge] -= moments[3, edge] * squared_width / max(along_variance, 1e-300)
    return rows, moments[0], scatter, diagonal, coupling, totals, total_trust, pull
