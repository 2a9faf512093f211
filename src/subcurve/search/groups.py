"""Separate groups of rows: those that lie farther from all others than they spread themselves."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from subcurve.arrays import Array, squared_norms
from subcurve.fitting.sample import Sample
from subcurve.search import constants
from subcurve.skeleton.routes import spanning_edges

_ROWS = 500
_LEAST_ROWS = 4
_MOST_CUTS = 40


@dataclass(frozen=True)
class Groups:
    """`label` numbers each row's group, largest first. It is -1 for a stray, in no group large enough to count."""

    label: Array
    shares: Array

    @property
    def main(self) -> Array:
        """A mask of the one group that holds most rows, or of all groups if none does."""
        return self.label == 0 if self.shares[0] > constants.MAIN_GROUP else self.label >= 0


def find_groups(sample: Sample) -> Groups:
    """Cut the longest edges of the minimum spanning tree, as many as leave wide enough gaps."""
    head = sample.head(_ROWS)
    edges = spanning_edges(head.points)
    lengths = np.sqrt(squared_norms(head.points[edges[:, 0]] - head.points[edges[:, 1]]))
    longest = np.sort(lengths)[::-1][:_MOST_CUTS]
    # Prim's order lists a group's points together, so each long edge begins a new one.
    points, shares = head.points[np.r_[0, edges[:, 1]]], head.shares[np.r_[0, edges[:, 1]]]
    least_share = min(max(_LEAST_ROWS / len(head), constants.LEAST_GROUP), 0.3)
    for gap in [*longest[longest > 2 * np.median(lengths)][::-1], np.inf]:
        starts = np.flatnonzero(np.r_[True, lengths >= gap])
        share = np.add.reduceat(shares, starts)
        centres = np.add.reduceat(points * shares[:, None], starts) / share[:, None]
        off_centre = squared_norms(points - np.repeat(centres, np.diff(starts, append=len(points)), axis=0))
        large = np.flatnonzero(share >= least_share)
        radius = np.sqrt(np.add.reduceat(off_centre * shares, starts) / share)[large].max(initial=0)
        if share[large].sum() > 0.8 and gap > constants.GROUP_GAP * radius:
            break
    large = large[np.argsort(-share[large], kind="stable")]
    reach = np.sqrt(np.maximum.reduceat(off_centre, starts)[large]) + constants.GROUP_GAP * radius
    distance = cdist(sample.points, centres[large])
    nearest = distance.argmin(axis=1)
    return Groups(
        np.where(distance.min(axis=1) <= reach[nearest] * (1 + 1e-9), nearest, -1), share[large] / share[large].sum()
    )
