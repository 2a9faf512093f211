"""What a fitted curve offers beyond any skeleton: on it, a position says where a point is."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from subcurve.arrays import Array
from subcurve.estimators.fitted_skeleton import FittedSkeleton


class FittedCurve(FittedSkeleton):
    def inverse_transform(self, T: Any) -> Array:
        """The points of the curve at positions `T`, (n,) or (n, 1), in the original columns and units."""
        model, position = self._model, np.atleast_1d(np.asarray(T, dtype=float))
        if position.shape[1:] not in ((), (1,)) or not np.isfinite(position).all():
            raise ValueError(f"T must be one column of finite positions; got shape {position.shape}.")
        return model.point(position.ravel())

    def reverse(self) -> Self:
        """Run the other way, without refitting. A loop keeps its origin."""
        self._state = replace(self._fitted(), model=self._model.reversed())
        return self
