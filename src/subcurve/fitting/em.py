"""Fit a curve and its noise by expectation-maximisation (after Tibshirani 1992).

`roundness` is the share of the noise that is taken to be alike in all directions. At 1 the curve
follows the widest spread, as a classical principal curve does; at 0 the coordinates do not matter.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.linalg import lapack
from scipy.ndimage import gaussian_filter1d

from subcurve.arrays import Array, squared_norms, whitener
from subcurve.fitting.cloud import Cloud
from subcurve.geometry.mixture import Assignment, Mixture
from subcurve.geometry.polyline import Polyline
from subcurve.smoothing import node_sums, smooth

# The least noise, as a share of each coordinate's spread. Without it a discrete or exact column
# would have unbounded likelihood.
RESOLUTION = 0.02
TOLERANCE = 1e-3  # nats per row, for each direction across the curve
_NODE_SPACING = 1.2  # in units of noise: close enough for the density to be smooth along the curve
_NODES_RANGE = (32, 192)
_LEAST_LOOP_MASS = 0.25  # of an even share. A loop claims that no stretch of it is empty.


@dataclass(frozen=True)
class CurveFit:
    mixture: Mixture
    df: float
    roundness: float
    log_likelihood: float = -math.inf  # per row, on the rows that it was fitted to
    n_iter: int = 0
    converged: bool = False

    @property
    def curve(self) -> Polyline:
        return self.mixture.curve

    def place(self, points: Array) -> Array:
        return places(self.curve, points, self.mixture.metric)


def places(curve: Polyline, points: Array, metric: Array | None = None) -> Array:
    """Positions scaled to run from 0 to 1."""
    position = curve.project(points, metric)[0]
    return position / curve.length if curve.closed else unit_range(position)


def unit_range(values: Array) -> Array:
    return (values - values.min()) / (np.ptp(values) or 1)


def smooth_pinned(weight: Array, sums: Array, df: float, closed: bool, pins: dict[int, Array]) -> Array:
    """As `smooth`, with the pinned ends held in place."""
    if pins:
        weight, sums, pull = weight.copy(), sums.copy(), 1e4 * weight.sum()
        for end, pin in pins.items():
            weight[end] += pull
            sums[end] += pull * pin
    nodes = smooth(weight, sums, df, closed)
    for end, pin in pins.items():
        nodes[end] = pin
    return nodes


def start(cloud: Cloud, place: Array, df: float, closed: bool, roundness: float) -> CurveFit:
    """The curve through rows at the given places, with round noise."""
    n_nodes = 16 * math.ceil(max(64, 2 * df) / 16)
    weight, sums = node_sums(place, cloud.shares, cloud.points, n_nodes, closed)
    nodes = smooth_pinned(weight, sums, df, closed, cloud.pins)
    fitted = nodes[np.rint(place * (n_nodes - (not closed))).astype(int) % n_nodes]
    variance = cloud.shares @ squared_norms(cloud.points - fitted) / max(cloud.n_dims - 1, 1)
    noise = _floored(variance * np.eye(cloud.n_dims), cloud)
    return CurveFit(_spread_evenly(Polyline(nodes, closed), weight, noise, cloud, df), df, roundness)


def refine(fit: CurveFit, cloud: Cloud, max_iter: int, df: float | None = None) -> CurveFit:
    """Up to `max_iter` steps, at another df if one is given."""
    df = fit.df if df is None else df
    mixture, last, calm_steps = fit.mixture, -math.inf, 0
    tolerance = (cloud.n_dims - 1) * max(TOLERANCE, 0.3 / cloud.size)
    for n_iter in range(max_iter + 1):
        assignment = mixture.assign(cloud.points, cloud.shares)
        log_likelihood = float(cloud.shares @ assignment.log_density)
        # One small change can be the likelihood turning round, so wait for two.
        calm_steps = calm_steps + 1 if abs(log_likelihood - last) < tolerance else 0
        if calm_steps == 2 or n_iter == max_iter:
            break
        last = log_likelihood
        mixture = maximise(assignment, cloud, df, mixture.curve.closed, fit.roundness)
    return CurveFit(mixture, df, fit.roundness, log_likelihood, n_iter, calm_steps == 2)


def maximise(assignment: Assignment, cloud: Cloud, df: float, closed: bool, roundness: float) -> Mixture:
    """The M step. `assignment` holds sums of `cloud.points`, wherever its shares came from."""
    nodes = smooth_pinned(assignment.weight, assignment.sums, df, closed, cloud.pins)
    noise = _noise(assignment, nodes, cloud, roundness)
    return _spread_evenly(Polyline(nodes, closed), assignment.mass, noise, cloud, df)


def free_noise(mixture: Mixture, cloud: Cloud, n_steps: int, keep_noise: bool = False) -> Mixture:
    """Fit the density round a curve that stays where it is, with noise of any shape."""
    for _ in range(n_steps):
        assignment = mixture.assign(cloud.points, cloud.shares)
        noise = mixture.noise if keep_noise else _noise(assignment, mixture.curve.vertices, cloud, 0.0)
        mixture = replace(mixture, mass=_blurred(assignment.mass, cloud, mixture.curve.closed), noise=noise)
    return mixture


def for_new_rows(mixture: Mixture, cloud: Cloud, df: float) -> Mixture:
    """Widen the noise, since a curve lies closer to its own rows than to new ones.

    This is kept out of the EM steps, where it would pile up in the direction along the curve.
    """
    share = min(df / cloud.size, 0.5)
    return replace(mixture, noise=mixture.noise * (1 + share) / (1 - share))


def around(curve: Polyline, noise: Array, cloud: Cloud, df: float) -> Mixture:
    """A mixture with this noise and even mass along the curve."""
    noise = _floored(noise, cloud)
    n_nodes = _count_nodes(Polyline(curve.vertices @ whitener(noise).T, curve.closed), df)
    return Mixture(curve.resampled(n_nodes), np.full(n_nodes, 1 / n_nodes), noise)


def residual_covariance(assignment: Assignment, nodes: Array, cloud: Cloud) -> Array:
    weights = cloud.shares * assignment.trust
    cross = assignment.sums.T @ nodes
    squares = (cloud.points.T * weights) @ cloud.points + (nodes.T * assignment.weight) @ nodes
    return (squares - cross - cross.T) / assignment.weight.sum()


def _noise(assignment: Assignment, nodes: Array, cloud: Cloud, roundness: float) -> Array:
    n, k = cloud.size, cloud.n_dims
    residual = residual_covariance(assignment, nodes, cloud)
    variances = residual.diagonal().copy()
    # Few rows cannot support the correlations, so shrink them.
    noise = residual * ((1 - roundness) * n / (n + k))
    noise.flat[:: k + 1] = (1 - roundness) * variances + roundness * variances.sum() / k
    return _floored(noise, cloud)


def _floored(noise: Array, cloud: Cloud) -> Array:
    """Raise the noise only where it is below `RESOLUTION`: a floor that was added would pile up step by step."""
    variances = cloud.covariance.diagonal()
    spread = np.sqrt(variances + 1e-10 * variances.max() + 1e-60)
    scale = spread[:, None] * spread
    values, vectors, _ = lapack.dsyev(noise / scale)
    return noise if values[0] >= RESOLUTION**2 else (vectors * np.maximum(values, RESOLUTION**2)) @ vectors.T * scale


def _count_nodes(whitened: Polyline, df: float) -> int:
    least, most = _NODES_RANGE
    return 16 * math.ceil(max(min(whitened.length / _NODE_SPACING, most), 2 * df, least) / 16)


def _spread_evenly(curve: Polyline, mass: Array, noise: Array, cloud: Cloud, df: float) -> Mixture:
    """Move the nodes along the curve to even steps, as measured against the noise."""
    whitened = Polyline(curve.vertices @ whitener(noise).T, curve.closed)
    n_nodes, place = _count_nodes(whitened, df), whitened.arc / (whitened.length or 1)
    steps = np.arange(n_nodes) / (n_nodes - (not curve.closed))
    nodes = curve.at(np.interp(steps, place, curve.arc))
    mass = node_sums(place[: len(mass)], mass, curve.vertices[:, :0], n_nodes, curve.closed)[0]
    return Mixture(Polyline(nodes, curve.closed), _blurred(mass, cloud, curve.closed), noise)


def _blurred(mass: Array, cloud: Cloud, closed: bool) -> Array:
    """Mass smoothed along the curve, over a shorter stretch the more rows there are."""
    mass = _blur_matrix(len(mass), round(4 * cloud.size ** (1 / 3)), closed) @ mass
    mass = np.maximum(mass, (_LEAST_LOOP_MASS if closed else 1 / cloud.size) / len(mass))
    return mass / mass.sum()


@lru_cache(maxsize=128)
def _blur_matrix(n_nodes: int, n_stretches: int, closed: bool) -> Array:
    return gaussian_filter1d(np.eye(n_nodes), n_nodes / n_stretches, axis=0, mode="wrap" if closed else "reflect")
