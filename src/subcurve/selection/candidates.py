"""Compare curves that lie in different subspaces.

The likeliest curve in a real table often threads small clusters in minor directions. So among curves
that are demonstrably there, merit is multiplied by the variance that the curve explains.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from scipy.linalg import subspace_angles

from subcurve.arrays import Array, squared_norms
from subcurve.fitting.cloud import Cloud
from subcurve.fitting.em import CurveFit
from subcurve.fitting.subspace import lift
from subcurve.selection.shape import order_price

# Any curve but the one that grows from the first axis had more freedom to find an accident. It pays
# these nats per row for its plane, and for each further direction.
PLANE_PRICE = 0.15
_DIRECTION_PRICE = 0.35
_THIN = 0.5  # nats for each direction across the curve
_MERIT_SCALE = 0.1  # Near and below zero, merit is rounded off so that more variance stays better.
_SAME_ANGLE = np.radians(10)
_WITHIN_ANGLE = np.radians(30)


@dataclass(frozen=True)
class Candidate:
    """A curve in the coordinates `points @ reader`.

    `source` is "leading" if it grew from the first axis, "route" if it started from a route through
    the leading axes, and "hidden" if its subspace was searched for.
    """

    source: str
    reader: Array
    fit: CurveFit
    support: float  # gain over a straight model, less the price of being a rival
    disorder: float  # see `order_price`
    explained: float

    @property
    def merit(self) -> float:
        return self.support - self.disorder

    @property
    def worth(self) -> float:
        return _MERIT_SCALE * float(np.logaddexp(0, self.merit / _MERIT_SCALE)) * self.explained


Entry = TypeVar("Entry", bound=Candidate)


def appraise(source: str, cloud: Cloud, reader: Array, fit: CurveFit, gain: float) -> Candidate:
    """`gain` is the fit's advantage over a straight model, in nats per row."""
    inside, lifted = cloud.mapped(reader), lift(cloud, reader)
    nearest = fit.curve.at(fit.curve.project(inside.points, fit.mixture.metric)[0])
    left = inside.shares @ squared_norms((inside.points - nearest) @ lifted)
    explained = max(float(np.trace(lifted.T @ inside.covariance @ lifted) - left), 0.0)
    return Candidate(
        source, reader, fit, gain - rival_price(source, gain, inside.n_dims), order_price(fit, inside), explained
    )


def rival_price(source: str, gain: float, n_dims: int) -> float:
    if source == "leading":
        return 0.0
    # Accidents do not look thin: the price of further directions fades once the cloud is thin in each.
    thinness = max(gain / (n_dims - 1) / _THIN, 1)
    return PLANE_PRICE + _DIRECTION_PRICE * (n_dims - 2) / thinness**2


def unbeaten(candidates: Sequence[Entry], cloud: Cloud) -> list[Entry]:
    """Best merit first, without those that hold a better candidate's subspace.

    A curve can zigzag through a loud extra direction, and so seem to explain more.
    """
    root = np.linalg.cholesky(cloud.covariance).T

    def holds(outer: Array, inner: Array) -> bool:
        limit = _SAME_ANGLE if inner.shape == outer.shape else _WITHIN_ANGLE
        return inner.shape[1] <= outer.shape[1] and subspace_angles(root @ outer, root @ inner).max() < limit

    kept: list[Entry] = []
    for candidate in sorted(candidates, key=lambda candidate: -candidate.merit):
        if not any(holds(candidate.reader, better.reader) for better in kept):
            kept.append(candidate)
    return kept
