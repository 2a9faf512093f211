"""First guesses at each row's place along a curve, from 0 to 1."""

import numpy as np
from scipy.stats import rankdata

from subcurve.arrays import Array, whitener
from subcurve.embeddings import embed
from subcurve.fitting.cloud import Cloud
from subcurve.fitting.em import places, unit_range
from subcurve.geometry.polyline import Polyline
from subcurve.geometry.tour import tour

EMBEDDINGS = ("isomap", "lle", "spectral", "kernel_pca")
_TOUR_CENTRES = 32


def plain_start(cloud: Cloud, closed: bool) -> Array:
    """Along the first principal axis, or round the first two. Pins set the direction."""
    if cloud.pins:
        mean = cloud.shares @ cloud.points
        direction = cloud.pins.get(-1, mean) - cloud.pins.get(0, mean)
        if direction.any():
            return _to_pins(cloud, unit_range(cloud.points @ direction))
    axes = np.linalg.eigh(cloud.covariance)[1][:, :-3:-1]
    return _from_coordinates(cloud.points @ axes, closed)


def tour_start(cloud: Cloud, df: float, closed: bool, rng: np.random.Generator, view: Array | None = None) -> Array:
    """Along a short route through the rows, as seen in the coordinates `points @ view`."""
    points = cloud.points if view is None else cloud.points @ view
    # Few rows cannot spare any detail to averaging.
    n_centres = len(cloud) if len(cloud) <= 2 * _TOUR_CENTRES else min(8 + round(2 * df), _TOUR_CENTRES)
    return _to_pins(cloud, places(tour(points, cloud.weights, n_centres, closed, rng), points))


def whitening_view(cloud: Cloud) -> Array:
    """Equal spread in all directions, so that a squashed shape does not look like a line."""
    return whitener(cloud.covariance + 1e-9 * np.trace(cloud.covariance) * np.eye(cloud.n_dims)).T


def named_start(cloud: Cloud, init: str, closed: bool, rng: np.random.Generator) -> Array:
    if init == "pca":
        return plain_start(cloud, closed)
    if init == "given":
        return _to_pins(cloud, (rankdata(cloud.given) - 0.5) / len(cloud))
    return _to_pins(cloud, _from_coordinates(_embed(cloud, init, 1 + closed, rng), closed))


def _from_coordinates(coordinates: Array, closed: bool) -> Array:
    if not closed:
        return unit_range(coordinates[:, 0])
    x, y = (coordinates - coordinates.mean(axis=0)).T[:2]
    return np.arctan2(y * x.std(), x * y.std()) / (2 * np.pi) % 1


def _to_pins(cloud: Cloud, place: Array) -> Array:
    """Run the way that suits the pins, and leave room for the stretches out to them."""
    if not cloud.pins:
        return place
    stretches = np.array_split(np.argsort(place), min(len(cloud), _TOUR_CENTRES))
    route = np.array([cloud.points[rows].mean(axis=0) for rows in stretches])
    route = min(
        (route, route[::-1]),
        key=lambda way: sum(np.linalg.norm(way[end] - pin) for end, pin in cloud.pins.items()),
    )
    curve = Polyline(np.vstack([cloud.pins.get(0, route[0]), route, cloud.pins.get(-1, route[-1])]), False)
    return np.clip(curve.project(cloud.points)[0] / curve.length, 0, 1)


def _embed(cloud: Cloud, name: str, n_components: int, rng: np.random.Generator) -> Array:
    n_neighbors = min(max(10, len(cloud) // 40), len(cloud) - 1)
    gamma = 0.5 / np.trace(cloud.covariance)
    return embed(name, cloud.points, n_components, n_neighbors, gamma, int(rng.integers(2**31)))
