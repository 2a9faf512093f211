"""Rough skeletons to start a fit from."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.stats import rankdata

from subcurve.arrays import Array, weighted_quantiles, whitener
from subcurve.compiled import kernel
from subcurve.embeddings import embed
from subcurve.fitting import em
from subcurve.fitting.em import Fit, places, unit_range
from subcurve.fitting.sample import Sample
from subcurve.search import constants
from subcurve.skeleton.routes import centres_of, longest_path, spanning_edges, tour
from subcurve.skeleton.skeleton import through

EMBEDDINGS = ("isomap", "lle", "spectral", "kernel_pca")
_TOUR_CENTRES = 32
_STIFF_DFS = (3.0, 4.0)
_STIFF_STEPS = 10


def plain_places(sample: Sample, closed: bool) -> Array:
    """Along the first principal axis, or round the first two. Pins set the direction."""
    if sample.pins:
        mean = sample.shares @ sample.points
        direction = sample.pins.get(-1, mean) - sample.pins.get(0, mean)
        if direction.any():
            return _to_pins(sample, unit_range(sample.points @ direction))
    axes = np.linalg.eigh(sample.covariance)[1][:, :-3:-1]
    return from_coordinates(sample.points @ axes, closed)


def named_places(sample: Sample, init: str, closed: bool, rng: np.random.Generator) -> Array:
    if init == "pca":
        return plain_places(sample, closed)
    if init == "given":
        return _to_pins(sample, (rankdata(sample.given) - 0.5) / len(sample))
    return _to_pins(sample, from_coordinates(_embed(sample, init, 1 + closed, rng), closed))


def at_places(
    sample: Sample, place: Array, df: float, closed: bool, roundness: float, view: Array | None = None
) -> Fit:
    return em.start(em.smoothed(sample, place, df, closed), sample, df, roundness, view)


def stiff_curve(sample: Sample, closed: bool) -> Fit:
    """The first principal axis, or a circle round the first two, allowed to bend a little."""
    fit = at_places(sample, plain_places(sample, closed), _STIFF_DFS[0], closed, 1.0)
    for df in _STIFF_DFS:
        fit = em.refine(em.with_df(fit, df), sample, _STIFF_STEPS)
    return fit


def tour_starts(
    sample: Sample, view: Array, df: float, closed: bool, roundness: float, rng: np.random.Generator
) -> Iterator[Fit]:
    """Along short routes through the rows, as seen with equal spread in all directions and in `points @ view`.

    Where rows are unevenly crowded, one more keeps to the crowded ones, in case the others are clutter. If most
    lie in one spot, another gives every spot the same weight, in case the others are the curve.
    """
    white = whitening_view(sample)
    yield along_tour(sample, white, df, closed, roundness, rng)
    yield along_tour(sample, view, df, closed, roundness, rng)
    density = crowding(sample)
    if (crowded := density > 0.45).mean() < 0.95 and crowded.sum() > 3:
        yield along_tour(sample.subset(crowded), white, df, closed, roundness, rng, 1 - crowded.mean())
    if np.mean(density < 0.1) > 0.04:
        evened = replace(sample, weights=sample.weights / np.maximum(density, 0.02))
        yield along_tour(evened, view, df / 2, closed, roundness, rng, 0.5 / sample.size)


def crowding(sample: Sample) -> Array:
    """The density at each row, as a multiple of its upper quartile."""
    density = _density(whitening_view(sample).T @ sample.columns, sample.shares)
    return density / weighted_quantiles(density, sample.weights, (0.75,))[0]


def along_tour(
    sample: Sample,
    view: Array,
    df: float,
    closed: bool,
    roundness: float,
    rng: np.random.Generator,
    clutter_share: float = em.FIRST_CLUTTER,
) -> Fit:
    # Few rows cannot spare any detail to averaging.
    n_centres = (
        len(sample)
        if len(sample) <= 2 * _TOUR_CENTRES
        else min(8 + round(2 * df), _TOUR_CENTRES * (1 if df <= _TOUR_CENTRES else 3))
    )
    seen = sample.points @ view
    route = tour(centres_of(seen, sample.weights, n_centres, rng)[0], closed, rng)
    skeleton = em.smoothed(sample, _to_pins(sample, places(route, seen)), df, closed)
    return em.start(skeleton, sample, df, roundness, None if roundness else view, clutter_share)


def graph_start(sample: Sample, view: Array, closed: bool, roundness: float, clutter_share: float) -> Fit | None:
    """Along the longest path of the graph that joins each row to its nearest neighbours, if that path is slender.

    The graph is the minimum spanning tree. It follows a curve of any length, where a route through a few
    centres would cut across the turns.
    """
    seen = sample.points @ view
    path, joins = longest_path(seen, spanning_edges(seen))
    route = through(seen[path], closed)
    slenderness = route.length / (sample.shares @ np.linalg.norm(seen - seen[path[joins]], axis=1) + 1e-300)
    if slenderness < constants.SLENDER:
        return None
    df = max(float(round(min(slenderness / 6, sample.size / 8))), 6.0)
    skeleton = em.smoothed(sample, _to_pins(sample, route.arc[joins] / route.length), df, closed)
    return em.start(skeleton, sample, df, roundness, view, clutter_share)


def whitening_view(sample: Sample) -> Array:
    """Equal spread in all directions, so that a squashed shape does not look like a line."""
    return whitener(sample.spread).T


def from_coordinates(coordinates: Array, closed: bool) -> Array:
    if not closed:
        return unit_range(coordinates[:, 0])
    x, y = (coordinates - coordinates.mean(axis=0)).T[:2]
    return np.arctan2(y * x.std(), x * y.std()) / (2 * np.pi) % 1


def _to_pins(sample: Sample, place: Array) -> Array:
    """Run the way that suits the pins, and leave room for the stretches out to them."""
    if not sample.pins:
        return place
    stretches = np.array_split(np.argsort(place), min(len(sample), _TOUR_CENTRES))
    route = np.array([sample.points[rows].mean(axis=0) for rows in stretches])
    route = min(
        (route, route[::-1]),
        key=lambda way: sum(np.linalg.norm(way[end] - pin) for end, pin in sample.pins.items()),
    )
    curve = through(np.vstack([sample.pins.get(0, route[0]), route, sample.pins.get(-1, route[-1])]))
    return np.clip(curve.project(sample.points)[0] / curve.length, 0, 1)


@kernel
def _density(columns: Array, shares: Array) -> Array:
    """A kernel estimate at each whitened row, over about a fifth of the spread."""
    (n_dims, n_rows), scale = columns.shape, 6.0 / len(columns)
    density, gap = np.zeros(n_rows), np.zeros(n_rows)
    for row in range(n_rows):
        for dim in range(n_dims):
            value, values = columns[dim, row], columns[dim]
            for i in range(n_rows):
                gap[i] = (gap[i] if dim else 0.0) + (values[i] - value) * (values[i] - value)
        total = 0.0
        for i in range(n_rows):
            near = max(1 - gap[i] * scale, 0.0)
            total += shares[i] * near * near * near * near
        density[row] = total
    return density


def _embed(sample: Sample, name: str, n_components: int, rng: np.random.Generator) -> Array:
    n_neighbors = min(max(10, len(sample) // 40), len(sample) - 1)
    gamma = 0.5 / np.trace(sample.covariance)
    return embed(name, sample.points, n_components, n_neighbors, gamma, int(rng.integers(2**31)))
