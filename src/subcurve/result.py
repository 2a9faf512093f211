"""Everything that a fit learns, as immutable values. These are what a model file stores."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from subcurve.arrays import Array
from subcurve.blocks.scaler import Scaler
from subcurve.blocks.threads import one_blas_thread
from subcurve.caching import cached_property
from subcurve.model import CurveModel

SHAPES = ("line", "curve", "loop", "tree", "groups", "cloud")


@dataclass(frozen=True)
class Verdict:
    """Whether held-out rows support a bend, by how many nats per row, and how every candidate scored.

    `shape` is one of `SHAPES`: what the data is, whatever was fitted. `findings` holds the numbers for
    whatever else the user should be told, such as a gap; docs/model-file.md lists them.
    """

    curved: bool = False
    nonlinearity: float = 0.0
    results: dict[str, Array] = field(default_factory=dict)
    shape: str = "line"
    findings: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Result:
    """`verdict` is a function where nothing in the fit needed it, so that it costs time only if asked for."""

    model: CurveModel
    df: float
    n_iter: int
    converged: bool
    verdict: Verdict | Callable[[], Verdict]
    sigma: float | None = None
    scaling: str = "none"
    orientation: dict[str, float] = field(default_factory=dict)  # further findings, from the last orientation

    @cached_property
    def judged(self) -> Verdict:
        with one_blas_thread():
            verdict = self.verdict() if callable(self.verdict) else self.verdict
        return replace(verdict, findings=verdict.findings | self.orientation)


@dataclass(frozen=True)
class LinearMap:
    """Coordinates along orthonormal `components` of a scaler, in lengths of `unit`."""

    scaler: Scaler
    unit: float
    components: Array

    def __post_init__(self) -> None:
        vars(self).update(components=np.ascontiguousarray(self.components))  # as in `CurveModel`

    def coordinates(self, block: Any) -> Array:
        return self.scaler.apply(block).times(self.components.T) * self.unit

    def offsets(self, coordinates: Array) -> Array:
        """Back to the original units, without the centre."""
        return coordinates / self.unit @ self.components * self.scaler.scale


@dataclass(frozen=True)
class SubspaceResult:
    linear: LinearMap
    sigma: float
    eigenvalue: float
    n_iter: int
    converged: bool
    results: dict[str, Array]


@dataclass(frozen=True)
class DecompositionResult:
    curves: tuple[Result, ...]
    linear: LinearMap

    @property
    def n_iter(self) -> int:
        return max((curve.n_iter for curve in self.curves), default=1)

    @property
    def converged(self) -> bool:
        return all(curve.converged for curve in self.curves)

    def coordinates(self, block: Any) -> Array:
        return np.hstack([*(curve.model.position(block) for curve in self.curves), self.linear.coordinates(block)])

    def point(self, coordinates: Array) -> Array:
        centre = self.linear.scaler.centre
        point = centre + self.linear.offsets(coordinates[:, len(self.curves) :])
        for curve, position in zip(self.curves, coordinates.T, strict=False):
            point += curve.model.point(position) - centre
        return point
