"""The normal distribution over all columns, which accounts for whatever lies outside a skeleton's subspace."""

from dataclasses import dataclass

import numpy as np

from subcurve.arrays import Array
from subcurve.blocks.scaler import Centred
from subcurve.search.axes import MAX_AXES, supported_dims


@dataclass(frozen=True)
class Background:
    """A centred normal over all columns: `variances` along `axes`, and `rest` in every other direction.

    It was estimated from `size` rows.
    """

    axes: Array
    variances: Array
    rest: float
    size: float

    def times(self, matrix: Array, power: float = 1.0) -> Array:
        """The covariance, to this power, times `matrix`."""
        extra = self.variances**power - self.rest**power
        return self.rest**power * matrix + self.axes @ (extra[:, None] * (self.axes.T @ matrix))

    def squared_distance(self, rows: Centred) -> Array:
        scores = rows.times(self.axes)
        distance = np.square(scores) @ (1 / self.variances)
        if len(self.axes) > len(self.variances):
            distance += rows.squared_distances(scores, self.axes.T) / self.rest
        return distance

    @property
    def log_determinant(self) -> float:
        return float(np.log(self.variances).sum() + (len(self.axes) - len(self.variances)) * np.log(self.rest))


def background_for(axes: Array, variances: Array, total: float, size: float) -> Background:
    """Probabilistic PCA, with the variances that new rows will have.

    With few rows for the columns, an axis is partly fitted to their noise. The spiked covariance
    model says how much of its variance is real; the remainder belongs to the other directions.
    """
    n_columns, n_axes = axes.shape
    if size >= 4 * n_axes and n_axes < MAX_AXES:
        return Background(axes, variances, 1e-10 * total, size)
    n_axes, aspect = min(supported_dims(size), n_axes), n_columns / size
    real = variances = variances[:n_axes]
    for _ in range(3):
        rest = max((total - real.sum()) / max(n_columns - n_axes, 1), 1e-10 * total)
        excess = np.maximum(variances / rest - 1 - aspect, 2 * np.sqrt(aspect))
        spike = (excess + np.sqrt(np.maximum(excess**2 - 4 * aspect, 0))) / 2
        real = np.minimum(rest * (1 + (spike**2 - aspect) / (spike + aspect)), variances)
    return Background(axes[:, :n_axes], real, rest, size)
