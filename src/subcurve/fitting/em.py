"""Fit a skeleton, its noise and the share of clutter by expectation-maximisation (after Tibshirani 1992)."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import eigh

from subcurve.arrays import Array, weighted_quantiles, whitener
from subcurve.compiled import kernel
from subcurve.fitting.mixture import LIGHT_TAIL, Assignment, Mixture, tail_df
from subcurve.fitting.sample import Sample
from subcurve.skeleton.graph import chain
from subcurve.skeleton.skeleton import Location, Skeleton
from subcurve.skeleton.smoothing import blur, on_chain, share_rows, smooth

TOLERANCE = 1e-3  # nats per row, for each direction across the skeleton
# The least noise, as a share of the spread. Without it a discrete column would have unbounded likelihood.
RESOLUTION = 0.02
MOST_CLUTTER = 0.6
FIRST_CLUTTER = 0.03
_DOUBTED_STRAYS = 2
_EDGES_PER_DF = 2
_LEAST_EDGES = 12
_LEAST_LOOP_MASS = 0.25  # of an even share. A loop claims that no stretch of it is empty.
_WIDTH_STRETCHES = 12  # The noise changes over about this fraction of the length.
_WIDTH_RANGE = 10.0


@dataclass(frozen=True)
class Fit:
    """A mixture, and the freedom that it was fitted with.

    `roundness` is the share of the noise that is taken to be alike in all directions. At 1 the skeleton
    follows the widest spread, as a classical principal curve does; at 0 the coordinates do not matter.
    With `varying`, the noise's size may change along the skeleton.
    """

    mixture: Mixture
    df: float
    roundness: float
    resolution: float
    varying: bool = False
    log_likelihood: float = -math.inf  # per row, on the rows that it was fitted to
    n_iter: int = 0
    converged: bool = False

    @property
    def skeleton(self) -> Skeleton:
        return self.mixture.skeleton

    def locate(self, points: Array) -> Location:
        return self.skeleton.locate(points, self.mixture.metric)[0]

    def place(self, points: Array) -> Array:
        return places(self.skeleton, points, self.mixture.metric)


def places(skeleton: Skeleton, points: Array, metric: Array | None = None) -> Array:
    """Positions scaled to run from 0 to 1."""
    position = skeleton.project(points, metric)[0]
    return position / (skeleton.length or 1) if skeleton.closed else unit_range(position)


def unit_range(values: Array) -> Array:
    return (values - values.min()) / (np.ptp(values) or 1)


def count_edges(df: float) -> int:
    return max(math.ceil(_EDGES_PER_DF * df), _LEAST_EDGES)


def count_fine_edges(df: float) -> int:
    """For a skeleton that users will see."""
    return max(count_edges(df), min(math.ceil(4 * df), 192), 48)


def _resolution(skeleton: Skeleton, sample: Sample) -> float:
    """A long skeleton must be allowed finer noise, or its strands would merge."""
    return RESOLUTION / min(max(skeleton.mapped(whitener(sample.spread).T).length / 10, 1), 200)


def smoothed(
    sample: Sample, place: Array, df: float, closed: bool, n_edges: int | None = None, weights: Array | None = None
) -> Skeleton:
    """The path or cycle through rows at the given places, from 0 to 1."""
    graph = chain((n_edges or count_edges(df)) + (not closed), closed)
    sums = share_rows(graph, on_chain(graph, place), sample.shares if weights is None else weights, sample.points)
    return Skeleton(smooth(graph, sums, df, sample.pins), graph)


def start(
    skeleton: Skeleton,
    sample: Sample,
    df: float,
    roundness: float,
    view: Array | None = None,
    share: float = FIRST_CLUTTER,
) -> Fit:
    """A first fit round a rough skeleton, with noise that is round in the coordinates `points @ view`."""
    n_dims = sample.n_dims
    metric = np.eye(n_dims) if view is None else np.ascontiguousarray(view.T)
    distance = skeleton.locate(sample.points, metric)[1]
    # A median, since strays would make a mean so wide that the skeleton drifted off.
    variance = weighted_quantiles(distance, sample.weights, (0.5,))[0] / max(n_dims - 1.5, 0.5)
    variance /= (1 - min(df / sample.size, 0.5)) ** 3  # The skeleton was drawn through these very rows.
    return around(skeleton, variance * np.linalg.inv(metric.T @ metric), sample, df, roundness, share)


def around(
    skeleton: Skeleton, noise: Array, sample: Sample, df: float, roundness: float, share: float = FIRST_CLUTTER
) -> Fit:
    """A fit with this noise and share of clutter, and even mass along the skeleton."""
    resolution = _resolution(skeleton, sample)
    noise = _floored(noise, sample, resolution)
    metric = np.ascontiguousarray(whitener(noise))
    skeleton = skeleton.divided(skeleton.share_out(count_edges(df), metric), metric)[0]
    even = np.ones(len(skeleton.graph.edges))
    mixture = Mixture(skeleton, even / len(even), noise, even, sample.clutter, share, tail_df(sample.n_dims))
    return Fit(mixture, df, roundness, resolution)


def with_df(fit: Fit, df: float, n_edges: int | None = None) -> Fit:
    """The same fit, with enough edges to be refined at another df."""
    mixture = fit.mixture
    skeleton, marks = fit.skeleton.divided(
        fit.skeleton.share_out(n_edges or count_edges(df), mixture.metric), mixture.metric
    )
    mass, width = _carry_over(marks, mixture.mass, mixture.width, 0.0)
    return replace(fit, mixture=replace(mixture, skeleton=skeleton, mass=mass, width=width), df=df)


def expect(mixture: Mixture, sample: Sample, targets: Sample | None = None, pull: bool = False) -> Assignment:
    """The E step. It sums the same rows in the coordinates of `targets`, if that is given."""
    columns = sample.columns if targets is None else targets.columns
    return mixture.assign(sample.columns, sample.shares, sample.log_clutter, columns, pull)


def maximise(fit: Fit, assignment: Assignment, sample: Sample, move: bool = True) -> Mixture:
    """The M step. `assignment` holds sums of `sample.points`, wherever its shares came from."""
    graph, size = fit.skeleton.graph, sample.size
    vertices = smooth(graph, assignment.sums, fit.df, sample.pins) if move else fit.skeleton.vertices
    noise = residual_covariance(assignment, graph.edges, vertices, sample)
    # Few rows cannot support the correlations, so shrink them.
    _make_rounder(noise, fit.roundness, size / (size + sample.n_dims))
    noise, n_edges = _floored(noise, sample, fit.resolution), len(graph.edges)
    # Blur the mass over a shorter stretch the more rows there are.
    mass = _shrink(assignment.mass, blur(graph, assignment.mass, n_edges / (4 * size ** (1 / 3))), size)
    width = _widths(fit, assignment, size) if fit.varying else fit.mixture.width
    skeleton, marks = Skeleton(vertices, graph).divided(graph.counts, np.ascontiguousarray(whitener(noise)))
    mass, width = _carry_over(marks, mass, width, (_LEAST_LOOP_MASS if graph.closed else 1 / size) / n_edges)
    # With few rows, calling the worst of them clutter would let the noise shrink round the rest.
    share = min(max(1 - assignment.mass.sum() - _DOUBTED_STRAYS / size, 0.5 / size), MOST_CLUTTER)
    return Mixture(
        skeleton, mass, noise, width, sample.clutter, share, tail_df(sample.n_dims, fit.mixture.tail < LIGHT_TAIL)
    )


def step(fit: Fit, sample: Sample, move: bool = True) -> Fit:
    return Fit(
        maximise(fit, expect(fit.mixture, sample), sample, move), fit.df, fit.roundness, fit.resolution, fit.varying
    )


def refine(fit: Fit, sample: Sample, max_iter: int, move: bool = True) -> Fit:
    """Up to `max_iter` steps. Unless it may `move`, the skeleton stays where it is."""
    history: list[float] = []
    tolerance = max(sample.n_dims - 1, 1) * max(TOLERANCE, 0.3 / sample.size)
    while True:
        assignment = expect(fit.mixture, sample)
        history.append(float(sample.shares @ assignment.log_density))
        if (settled := _has_settled(history, tolerance)) or len(history) > max_iter:
            return Fit(
                fit.mixture, fit.df, fit.roundness, fit.resolution, fit.varying, history[-1], len(history) - 1, settled
            )
        fit = Fit(maximise(fit, assignment, sample, move), fit.df, fit.roundness, fit.resolution, fit.varying)


def _has_settled(history: list[float], tolerance: float) -> bool:
    """One small change can be the likelihood turning round, so wait for two; or for it to go round in circles."""
    if len(history) > 20 and max(history[-10:]) < max(history[-20:-10]) + tolerance:
        return True
    return len(history) > 2 and abs(history[-1] - history[-2]) < tolerance > abs(history[-2] - history[-3])


def for_new_rows(mixture: Mixture, sample: Sample, df: float) -> Mixture:
    """Widen the noise, since a skeleton lies closer to its own rows than to new ones.

    This is kept out of the EM steps, where it would pile up in the direction along the skeleton.
    """
    share = min(df / sample.size, 0.5)
    return replace(mixture, noise=mixture.noise * (1 + share) / (1 - share))


def residual_covariance(assignment: Assignment, edges: Array, vertices: Array, sample: Sample) -> Array:
    squares = (sample.columns * (sample.shares * assignment.trust)) @ sample.points
    _subtract_fit(squares, edges, vertices, *assignment.sums)
    return squares / max(assignment.total_trust, 1e-300)


def _widths(fit: Fit, assignment: Assignment, size: float) -> Array:
    graph, mixture, mass = fit.skeleton.graph, fit.mixture, assignment.mass
    stretch = len(mass) / _WIDTH_STRETCHES / 2
    prior = 1 / size / stretch  # A row or two's worth, of the usual width.
    scatter = blur(graph, np.maximum(assignment.scatter, 0) * mixture.width**2 / len(mixture.noise), stretch)
    log_width = 0.5 * np.log((scatter + prior) / (blur(graph, mass, stretch) + prior))
    return np.clip(np.exp(log_width - mass @ log_width / mass.sum()), 1 / _WIDTH_RANGE, _WIDTH_RANGE)


def _floored(noise: Array, sample: Sample, resolution: float) -> Array:
    """Raise the noise only where it is below the resolution: a floor that was added would pile up step by step."""
    floor = resolution**2 * sample.spread
    if _is_positive(noise - floor):
        return noise
    values, vectors = eigh(noise, floor, check_finite=False)
    vectors = floor @ vectors
    return (vectors * np.maximum(values, 1)) @ vectors.T


@kernel
def _is_positive(matrix: Array) -> bool:
    """Whether it is positive definite. It is overwritten."""
    for a in range(len(matrix)):
        if not matrix[a, a] > 0:
            return False
        for b in range(a + 1, len(matrix)):
            for c in range(b, len(matrix)):
                matrix[b, c] -= matrix[a, b] * matrix[a, c] / matrix[a, a]
    return True


@kernel
def _make_rounder(noise: Array, roundness: float, kept_correlation: float) -> None:
    mean = 0.0
    for a in range(len(noise)):
        mean += noise[a, a] / len(noise)
    for a in range(len(noise)):
        for b in range(len(noise)):
            noise[a, b] = (1 - roundness) * noise[a, b] * (1.0 if a == b else kept_correlation)
        noise[a, a] += roundness * mean


@kernel
def _subtract_fit(squares: Array, edges: Array, vertices: Array, weight: Array, coupling: Array, totals: Array) -> None:
    """Turn sums of squares about zero into sums of squares about the skeleton."""
    excess = np.zeros(vertices.shape)
    for vertex in range(len(vertices)):
        for a in range(len(squares)):
            excess[vertex, a] = totals[vertex, a] - weight[vertex] * vertices[vertex, a] / 2
    for edge in range(len(edges)):
        for a in range(len(squares)):
            excess[edges[edge, 0], a] -= coupling[edge] * vertices[edges[edge, 1], a]
    for vertex in range(len(vertices)):
        for a in range(len(squares)):
            for b in range(len(squares)):
                squares[a, b] -= excess[vertex, a] * vertices[vertex, b] + vertices[vertex, a] * excess[vertex, b]


@kernel
def _shrink(mass: Array, blurred: Array, size: float) -> Array:
    """Keep an edge's own mass as far as it differs from the blurred one by more than chance."""
    for edge in range(len(mass)):
        excess = mass[edge] - blurred[edge]
        blurred[edge] += excess * excess * excess / (excess * excess + 9 * blurred[edge] / size + 1e-300)
    return blurred


@kernel
def _carry_over(marks: Array, mass: Array, width: Array, least_mass: float) -> tuple[Array, Array]:
    """The mass and width of new edges that begin and end at these `marks`, counted in old edges."""
    moved, widths, total = np.zeros(len(marks) - 1), np.zeros(len(marks) - 1), 1e-300
    for edge in range(len(mass)):
        total += mass[edge]
    kept = 0.0
    for new in range(len(moved)):
        for old in range(int(marks[new]), min(math.ceil(marks[new + 1]), len(mass))):
            moved[new] += mass[old] * (min(marks[new + 1], old + 1.0) - max(marks[new], 1.0 * old)) / total
        moved[new] = max(moved[new], least_mass, 1e-12)
        widths[new] = width[min(int((marks[new] + marks[new + 1]) / 2), len(mass) - 1)]
        kept += moved[new]
    for new in range(len(moved)):
        moved[new] /= kept
    return moved, widths
