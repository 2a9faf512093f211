"""Separate groups of rows: those that lie farther from all others than they spread themselves."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from subcurve.arrays import Array, squared_norms
from subcurve.fitting.sample import Sample
from subcurve.search import constants
from subcurve.skeleton.routes import spanning_edges

_ROWS = 500
_LEAST_ROWS, _LEAST_SHARE = 4, 0.03  # for a group
_MOST_CUTS = 40


@dataclass(frozen=True)
class Groups:
    """`label` numbers each row's group, largest first. It is -1 for a stray, in no group large enough to count."""

    label: Array
    shares: Array

    @property
    def main(self) -> Array:
        """A mask of the one group that holds most rows, or of all groups if none does."""
        return self.label >= 0 if self.are_rivals else self.label == 0

    @property
    def are_rivals(self) -> bool:
        """Whether no one group holds most rows."""
        return bool(self.shares[0] <= constants.MAIN_GROUP)


def find_groups(sample: Sample) -> Groups:
    """Cut the longest edges of the minimum spanning tree, as many as leave wide enough gaps."""
    head = sample.head(_ROWS)
    edges = spanning_edges(head.points)
    lengths = np.sqrt(squared_norms(head.points[edges[:, 0]] - head.points[edges[:, 1]]))
    # Prim's order lists a group's points together, so each long edge begins a new one.
    listed = head.subset(np.r_[0, edges[:, 1]])
    wide = constants.GROUP_GAP * np.sqrt(np.trace(head.covariance))
    for gap in np.sort(lengths[lengths > 2 * np.median(lengths)])[-_MOST_CUTS:]:
        pieces = _cut(listed, lengths >= gap)
        if (
            pieces.shares.sum() > 0.8
            and gap > constants.GROUP_GAP * pieces.radius
            and pieces.shares[0] <= constants.MAIN_GROUP
        ):
            return pieces.labelled(sample, wide)
    # Rows that trail off from one main group belong to it, unless the gap is wide even for the whole table.
    pieces = _cut(listed, lengths > wide)
    return pieces.labelled(sample, wide) if len(pieces.shares) else Groups(np.zeros(len(sample), int), np.ones(1))


class _Pieces(NamedTuple):
    """Those that are large enough to count, largest first."""

    shares: Array
    centres: Array
    extents: Array
    radius: float

    def labelled(self, sample: Sample, margin: float) -> Groups:
        distance = cdist(sample.points, self.centres)
        nearest = distance.argmin(axis=1)
        return Groups(
            np.where(distance.min(axis=1) <= self.extents[nearest] + margin, nearest, -1),
            self.shares / self.shares.sum(),
        )


def _cut(listed: Sample, is_cut: Array) -> _Pieces:
    points, weights, starts = listed.points, listed.shares, np.flatnonzero(np.r_[True, is_cut])
    shares = np.add.reduceat(weights, starts)
    centres = np.add.reduceat(points * weights[:, None], starts) / shares[:, None]
    off_centre = squared_norms(points - np.repeat(centres, np.diff(starts, append=len(points)), axis=0))
    large = np.flatnonzero(shares >= min(max(_LEAST_ROWS / len(points), _LEAST_SHARE), 0.3))
    large = large[np.argsort(-shares[large], kind="stable")]
    radius = np.sqrt(np.add.reduceat(off_centre * weights, starts)[large].sum() / max(shares[large].sum(), 1e-9))
    return _Pieces(shares[large], centres[large], np.sqrt(np.maximum.reduceat(off_centre, starts)[large]), radius)
