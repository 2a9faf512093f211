"""A block of rows as a model sees it."""

from typing import NamedTuple

import numpy as np

from subcurve.arrays import Array
from subcurve.blocks.scaler import Centred


class Reading(NamedTuple):
    """A block, scaled, without its offsets, and with the expected values of its inexact cells.

    The other fields are None unless some cell is missing or has an error.
    """

    rows: Centred
    coordinates: Array
    inexact: Array | None = None  # a mask of the rows with such a cell
    observed: Array | None = None  # what the cells of each row say of its coordinates
    doubt: Array | None = None  # the error covariance of that
    empty: Array | None = None  # a mask of the rows with no cell
    log_background: Array | None = None  # of the cells that were seen, if it was asked for

    @property
    def evidence(self) -> tuple[Array, Array | None]:
        return self.coordinates if self.observed is None else self.observed, self.doubt

    @property
    def doubtful(self) -> tuple[Array, Array]:
        """The evidence, where some row is known to be inexact."""
        assert self.observed is not None
        assert self.doubt is not None
        return self.observed, self.doubt

    def blanked(self, values: Array) -> Array:
        if self.empty is not None:
            values[self.empty] = np.nan
        return values
