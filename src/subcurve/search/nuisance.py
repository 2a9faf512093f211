"""Set aside directions, such as a batch or a yes/no column, that would attract a curve but hold none."""

from dataclasses import dataclass

import numpy as np

from subcurve.arrays import Array
from subcurve.fitting.em import RESOLUTION
from subcurve.fitting.sample import Sample
from subcurve.search.axes import whitening
from subcurve.search.baseline import marginal_densities
from subcurve.search.independence import (
    DEPENDENCE_ROWS,
    by_direction,
    chance_dependence,
    dependence,
    non_gaussian_directions,
    waves,
)
from subcurve.search.proposals import partners

_FAR_FROM_NORMAL = 0.35  # nats per row, or half a bit
_MOST_DEPENDENCE = 0.3  # With few rows, failing to find dependence does not show that there is none.


@dataclass(frozen=True)
class SearchSpace:
    """A sample's `points @ axes` are principal components with these `variances`.

    Scaled to spread one, they have the non-Gaussian directions `unmixed`.
    """

    axes: Array
    variances: Array
    unmixed: Array


def without_nuisance(sample: Sample, least_dims: int, n_threads: int) -> SearchSpace:
    """Regress out each direction that is far from normal yet tied to no other, if `least_dims` remain."""
    matrix, variances = whitening(sample.points, sample.weights)
    white = sample.mapped(matrix, sample.shares @ sample.points)
    size, n_dims = white.size, white.n_dims
    unmixed = non_gaussian_directions(white.points, white.shares, n_threads)

    def likelihoods(directions: Array) -> Array:
        return marginal_densities(white.points @ directions, white.shares, RESOLUTION) @ white.shares

    from_normal = by_direction(likelihoods, unmixed, n_threads) + (np.log(2 * np.pi) + 1) / 2
    # A direction picked from many looks the less normal, the fewer rows there are for each.
    aside = from_normal > _FAR_FROM_NORMAL + 5 * n_dims / size
    if aside.any():
        others = [other for suspect in unmixed.T[aside] for other in partners(white, suspect)]
        head = white.head(DEPENDENCE_ROWS)
        pairs = dependence(waves(head.points @ np.column_stack([unmixed, *others]), head.shares, head.size))
        # A partner is made of the other directions, so allow for its plain correlation with them.
        unrelated = np.abs(unmixed.T @ np.column_stack([unmixed, *others])) < 0.2
        unrelated[:, :n_dims] = True
        ties = (pairs[:n_dims] * unrelated).max(axis=1)
        aside &= ties < min(chance_dependence(head.size, n_dims), _MOST_DEPENDENCE)
    if not aside.any() or n_dims - aside.sum() < least_dims:
        return SearchSpace(matrix * np.sqrt(variances), variances, unmixed)
    rest = np.linalg.svd(unmixed[:, aside])[0][:, aside.sum() :]
    variances, turn = np.linalg.eigh((rest.T * variances) @ rest)
    rest, variances = rest @ turn[:, ::-1], variances[::-1]
    unmixed = rest.T @ unmixed[:, ~aside]
    return SearchSpace(matrix @ rest * np.sqrt(variances), variances, unmixed / np.linalg.norm(unmixed, axis=0))
