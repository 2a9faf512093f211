"""What `project` says about each row."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from subcurve.arrays import Array
from subcurve.blocks.rows import Rows
from subcurve.caching import cached_property
from subcurve.geometry import leftward, plane_points
from subcurve.membership import describe
from subcurve.model import CurveModel
from subcurve.skeleton.skeleton import Location


@dataclass(frozen=True)
class Projection:
    """Where rows fall on a curve or tree. Each field has one entry for each row.

    Attributes
    ----------
    position : the distance along it from the start or root, as `transform` gives it
    point : that point of the curve, in the original columns and units
    distance : from the row to `point`, in the original units
    beyond_end : the row lies past an end, on the curve's straight continuation
    membership : the probability that the row belongs to the curve, and is no clutter or foreign row
    outlier : `membership` is below a half
    offset : for a curve in a plane, the signed distance from it, positive to the left as position rises
    """

    position: Array
    distance: Array
    beyond_end: Array
    outlier: Array
    membership: Array
    _model: CurveModel = field(repr=False)
    _where: Location = field(repr=False)
    _size: Array = field(repr=False)
    _in_plane: Array | None = field(repr=False)

    @cached_property
    def point(self) -> Array:
        """Made on first use, since it is as large as the table and dense."""
        return self._model.point_at(self._where) * self._size[:, None]

    @cached_property
    def offset(self) -> Array:
        """In the original units for a table of two columns; otherwise within the subspace, in those of position."""
        if self._in_plane is None:
            raise ValueError(
                f"offset needs a curve in a plane, and this one is in {len(self._model.loadings)} dimension(s), "
                "where it has no left or right. Use distance, or fit with n_dims=2."
            )
        return leftward(self._model, self._where, self._in_plane)


def project_rows(model: CurveModel, rows: Rows) -> Projection:
    described = rows.stack(partial(describe, model))
    where, (distance, membership, size) = Location.of(described), np.array(described[:, 2:].T, order="C")
    position, beyond_end = model.curve.position(where) * model.unit, np.abs(where.share - 0.5) > 0.5 + 1e-7
    in_plane = rows.stack(partial(plane_points, model)) if 2 in model.projection.shape else None
    return Projection(position, distance, beyond_end, membership < 0.5, membership, model, where, size, in_plane)
