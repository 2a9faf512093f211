"""Offsets for batches and slopes for covariates, and how to find a batch's offset from a fitted skeleton."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from subcurve.arrays import Array
from subcurve.fitting.mixture import Mixture

_TRIAL_ROWS = 80
_ANCHORS = 6
_TRIAL_PLACES = 40
_BEST_TRIALS = 4
_STEPS = 8
_STRAY_SHARE = 0.1  # of a batch may lie beyond the part of the skeleton that is known


@dataclass(frozen=True)
class Effects:
    """`shifts` has a row for each of the batch `labels`, then one for each covariate about its `centre`."""

    labels: tuple[str, ...]
    centre: Array
    shifts: Array

    def design(self, batch: Array, covariates: Array) -> sparse.csr_array:
        """Times `shifts`, this gives each row's offset. `batch` holds indexes of `labels`."""
        n_rows, n_labels = len(batch), len(self.labels)
        parts = [sparse.csr_array(covariates - self.centre)]
        if n_labels:
            parts.insert(0, sparse.csr_array((np.ones(n_rows), batch, np.arange(n_rows + 1)), (n_rows, n_labels)))
        return sparse.hstack(parts, "csr") if len(self.centre) and n_labels else parts[0]

    def with_batches(self, labels: list[str], shifts: Array) -> "Effects":
        at = len(self.labels)
        return replace(
            self, labels=(*self.labels, *labels), shifts=np.vstack([self.shifts[:at], shifts, self.shifts[at:]])
        )


def regress(design: Array, values: Array, shares: Array) -> Array:
    """Least-squares shifts that leave the mean of `values` where it is."""
    weighted = design.T * shares
    return np.linalg.lstsq(weighted @ design, weighted @ (values - shares @ values), 1e-10)[0]


def register(mixture: Mixture, points: Array) -> Array:
    """The offset that, taken from these rows, lays them best on the skeleton. They may cover any part of it.

    Each trial lays one of the rows on one place of the skeleton. The best few then climb to the nearest optimum.
    """
    even = np.full(len(mixture.mass), 1 / len(mixture.mass))
    mixture = replace(mixture, mass=even, clutter_share=_STRAY_SHARE)
    blurred, few, n_dims = replace(mixture, noise=2 * mixture.noise), points[:_TRIAL_ROWS], points.shape[1]
    places = mixture.skeleton.midpoints[:: -(-len(even) // _TRIAL_PLACES)]
    trials = (few[:_ANCHORS, None] - places).reshape(-1, n_dims)
    likelihood = blurred.log_density((few - trials[:, None]).reshape(-1, n_dims)).reshape(len(trials), -1).mean(axis=1)
    offsets = [
        _climb(mixture, points, start) for start in [np.zeros(n_dims), *trials[np.argsort(-likelihood)[:_BEST_TRIALS]]]
    ]
    return max(offsets, key=lambda offset: mixture.log_density(points - offset).mean())


def _climb(mixture: Mixture, points: Array, offset: Array) -> Array:
    """Fisher scoring. A little damping holds the offset where the rows say nothing, as along a straight stretch."""
    damping = 0.02 * len(points) * np.linalg.inv(mixture.noise)
    for _ in range(_STEPS):
        slope = mixture.slope(points - offset)
        offset = offset - np.linalg.solve(slope.T @ slope + damping, slope.sum(axis=0))
    return offset
