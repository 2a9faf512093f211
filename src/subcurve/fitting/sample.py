"""A sample of rows in some coordinates, with what is needed to fit and to judge a curve there."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from subcurve.arrays import Array, centred_times, mean_and_covariance, take_rows
from subcurve.caching import cached_property
from subcurve.fitting.mixture import Clutter

N_FOLDS = 4


def assign_folds(groups: Array) -> Array:
    """Deal the groups out to the folds, in the order in which they first appear."""
    _, first_seen, group = np.unique(groups, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first_seen))[group] % N_FOLDS


@dataclass(frozen=True)
class Sample:
    """Rows in random order, so that the first few are a fair sample.

    `fold` numbers each row's cross-validation fold. `given` is its place in the user's starting
    order. `pins` maps 0 (the start) and -1 (the end) to the points they must lie on. `time` is NaN where unknown.
    """

    points: Array
    weights: Array
    fold: Array
    given: Array | None = None
    pins: dict[int, Array] = field(default_factory=dict)
    validation: "Sample | None" = None
    time: Array | None = None
    period: float | None = None

    def __len__(self) -> int:
        return len(self.points)

    @property
    def n_dims(self) -> int:
        return int(self.points.shape[1])

    @cached_property
    def shares(self) -> Array:
        return self.weights / self.weights.sum()

    @cached_property
    def size(self) -> float:
        """The number of equally weighted rows that would say as much (Kish), rounded to be repeatable."""
        return round(float(1 / (self.shares @ self.shares)), 3)

    @cached_property
    def columns(self) -> Array:
        return np.ascontiguousarray(self.points.T)

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        return mean_and_covariance(self.points, self.weights)

    @property
    def covariance(self) -> Array:
        return self._moments[1]

    @cached_property
    def spread(self) -> Array:
        """The covariance, kept from being singular."""
        variances = self.covariance.diagonal()
        return self.covariance + np.diag(1e-9 * variances + 1e-14 * variances.max() + 1e-60)

    @cached_property
    def clutter(self) -> Clutter:
        return Clutter(self._moments[0], self.spread)

    @cached_property
    def log_clutter(self) -> Array:
        return self.clutter.log_density(self.points)

    @cached_property
    def normal_likelihood(self) -> float:
        """The mean log density of the rows under their own normal distribution."""
        return -0.5 * float(np.linalg.slogdet(2 * np.pi * math.e * self.spread)[1])

    def mapped(self, matrix: Array, origin: Array | None = None) -> "Sample":
        """The same rows in the coordinates (point - origin) @ matrix."""
        pins = {end: (pin if origin is None else pin - origin) @ matrix for end, pin in self.pins.items()}
        validation = None if self.validation is None else self.validation.mapped(matrix, origin)
        return Sample(
            self.points @ matrix if origin is None else centred_times(self.points, origin, matrix),
            self.weights,
            self.fold,
            self.given,
            pins,
            validation,
            self.time,
            self.period,
        )

    def head(self, n_rows: int) -> "Sample":
        return self if n_rows >= len(self) else self.subset(slice(n_rows))

    def leading(self, n_dims: int) -> "Sample":
        return self if n_dims >= self.n_dims else self.mapped(np.eye(self.n_dims, n_dims))

    def rounded(self) -> "Sample":
        """To about six digits: a search can blow the last digit up into a different answer."""
        step = 2.0 ** (np.floor(np.log2(np.abs(self.columns).max(axis=1) + 1e-300) + 0.3) - 18)
        weights = self.weights.astype(np.float32).astype(float)
        return replace(self, points=np.rint(self.points / step) * step, weights=weights)

    def subset(self, rows: Array | slice) -> "Sample":
        given, time = (None if values is None else values[rows] for values in (self.given, self.time))
        points = take_rows(self.points, rows)
        return Sample(points, self.weights[rows], self.fold[rows], given, self.pins, self.validation, time, self.period)

    @property
    def judged(self) -> "Sample":
        """The rows on which fits are scored."""
        return self if self.validation is None else self.validation

    @cached_property
    def splits(self) -> list[tuple["Sample", Array]]:
        """For each fold, the rows to fit and a mask of the rows to hold out."""
        fold = self.fold
        if np.bincount(fold).max() > len(self) - 3:  # One group holds nearly all of this sample.
            fold = np.arange(len(self)) % N_FOLDS
        return [(self.subset(fold != held), fold == held) for held in np.unique(fold)]
