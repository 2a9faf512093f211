"""Simulated curves and trees, with the true position of every row."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from subcurve.arrays import Array


@dataclass(frozen=True)
class Simulation:
    """Rows scattered round a known curve.

    Attributes
    ----------
    X : (n_rows, n_columns) the table
    position : (n_rows,) where each row came from, from 0 to 1
    closed : whether the curve is a loop
    curve : (500, n_columns) the curve without noise, at even steps of `position`
    components : orthonormal rows that span the curve's subspace
    """

    X: Array
    position: Array
    closed: bool
    curve: Array
    components: Array


@dataclass(frozen=True)
class TreeSimulation:
    """Rows scattered round a known tree.

    Attributes
    ----------
    X : (n_rows, n_columns) the table
    position : (n_rows,) each row's distance from the root, from 0 to 1
    branch : (n_rows,) 0 for the trunk, and from 1 for the arms
    """

    X: Array
    position: Array
    branch: Array


def _sinusoid(u: Array) -> Array:
    x = 1.2 * np.pi * (u - 0.5)
    return np.column_stack([x, 3 * np.sin(2 * x)])


def _circle(turns: Array) -> Array:
    return np.column_stack([np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns)])


def _spiral(u: Array) -> Array:
    turns = np.sqrt(0.25 + 3.75 * u)  # The root spreads the rows about evenly along the arc.
    return 1.25 * turns[:, None] * _circle(turns)


def _hairpin(u: Array) -> Array:
    along = 10 * (u - 0.5)
    bend = np.clip(along, -np.pi / 4, np.pi / 4)
    return np.column_stack([np.cos(2 * bend) / 2 - np.abs(along - bend), np.sin(2 * bend) / 2])


def _trefoil(u: Array) -> Array:
    return np.column_stack([_circle(u) + 2 * _circle(-2 * u), _circle(3 * u)[:, 1]])


# Each shape's points at positions from 0 to 1, its usual noise, and whether it is closed.
SHAPES: dict[str, tuple[Callable[[Array], Array], Any, bool]] = {
    "sinusoid": (_sinusoid, (0, 0.3), False),
    "ellipse": (lambda u: _circle(u - 0.5)[:, ::-1] * [1, 2], 0.1, True),
    "arc": (lambda u: _circle(0.75 * u), 0.1, False),
    "spiral": (_spiral, 0.08, False),
    "helix": (lambda u: np.column_stack([_circle(2 * u), np.pi * u]), 0.1, False),
    "hairpin": (_hairpin, 0.05, False),
    "trefoil": (_trefoil, 0.15, True),
}


def make_curve(
    shape: str,
    n_samples: int = 500,
    *,
    noise: Any = None,
    n_noise: int = 0,
    noise_scale: Any = 3.0,
    rotate: bool = False,
    even: bool = False,
    random_state: Any = 0,
) -> Simulation:
    """Rows round one of `SHAPES`.

    Parameters
    ----------
    noise : standard deviation round the curve, one number or one per column; by default the shape's own
    n_noise, noise_scale : how many columns of pure noise to add, and their standard deviation(s)
    rotate : mix all columns by a random rotation
    even : space the positions evenly instead of drawing them
    """
    if shape not in SHAPES:
        raise ValueError(f"shape must be one of {', '.join(SHAPES)}; got {shape!r}.")
    trace, usual_noise, closed = SHAPES[shape]
    rng = np.random.default_rng(random_state)
    position = (rng.permutation(n_samples) + 0.5) / n_samples if even else rng.random(n_samples)
    points = trace(position)
    points += rng.normal(size=points.shape) * (usual_noise if noise is None else noise)
    table = np.hstack([points, rng.normal(size=(n_samples, n_noise)) * noise_scale])
    n_columns = table.shape[1]
    components = np.eye(points.shape[1], n_columns)
    if rotate:
        turn = np.linalg.qr(rng.normal(size=(n_columns, n_columns)))[0]
        table, components = table @ turn, components @ turn
    curve = trace(np.linspace(0, 1, 500)) @ components
    return Simulation(table, position, closed, curve, components)


def make_tree(
    n_samples: int = 600,
    *,
    n_arms: int = 2,
    noise: float = 0.1,
    n_noise: int = 0,
    noise_scale: Any = 3.0,
    random_state: Any = 0,
) -> TreeSimulation:
    """Rows round a trunk that splits into curved arms, each of length 2.

    Parameters
    ----------
    n_arms : 2 gives a Y
    noise : standard deviation round the tree
    n_noise, noise_scale : how many columns of pure noise to add, and their standard deviation(s)
    """
    rng = np.random.default_rng(random_state)
    branch, along = rng.integers(n_arms + 1, size=n_samples), rng.uniform(0, 2, n_samples)
    heading = np.r_[np.pi, np.linspace(-1, 1, n_arms) * np.pi * (n_arms - 1) / (n_arms + 2)][branch]
    points = along * np.exp(1j * (heading + 0.1 * along))
    table = np.column_stack([points.real, points.imag]) + rng.normal(0, noise, (n_samples, 2))
    table = np.hstack([table, rng.normal(size=(n_samples, n_noise)) * noise_scale])
    return TreeSimulation(table, np.where(branch == 0, 2 - along, 2 + along) / 4, branch)


def make_sinusoid(n_samples: int = 50, random_state: Any = 0) -> Simulation:
    """Chang and Kustra's first simulation: x2 = 3 sin(2 x1) + noise, beside a column of sd 3."""
    return make_curve("sinusoid", n_samples, n_noise=1, even=True, random_state=random_state)


def make_ellipse(n_samples: int = 50, random_state: Any = 0) -> Simulation:
    """Chang and Kustra's second simulation: (sin t, 2 cos t) + noise, beside a column of sd 3."""
    return make_curve("ellipse", n_samples, n_noise=1, even=True, random_state=random_state)
