"""How far each row lies from a model's skeleton, and whether it belongs there."""

from functools import reduce
from typing import Any

import numpy as np

from subcurve.arrays import Array, squared_norms
from subcurve.blocks.scaler import Centred, Scaler, row_totals
from subcurve.density import mixture_terms
from subcurve.model import CurveModel
from subcurve.skeleton.skeleton import Location
from subcurve.skeleton.smoothing import vertex_shares

_SHARPNESS = 4  # of the fall in membership at a limit


def describe(model: CurveModel, block: Any, *known: Array) -> Array:
    """Columns of each row's edge and share, distance in the user's units, membership, and relative total."""
    reading = model.read(block, *known)
    where, distances = model.distances(reading)
    with np.errstate(over="ignore", invalid="ignore"):
        membership = 1 / (1 + reduce(np.maximum, map(np.divide, distances.T, model.limits)) ** _SHARPNESS)
    if model.mixture.clutter_share:
        membership = np.minimum(membership, mixture_terms(model, reading)[1])
    size = np.ones(len(membership)) if model.scaler.total is None else row_totals(block) / model.scaler.total
    distance = reading.blanked(np.sqrt(_squared_distance(model, block, reading.rows, where, size, bool(known))))
    return np.column_stack([*where, distance, reading.blanked(membership), size])


def _squared_distance(
    model: CurveModel, block: Any, rows: Centred, where: Location, size: Array, has_offsets: bool
) -> Array:
    """In the user's units, over the cells that are there. Abundances are compared with a point of the same total."""
    if model.scaler.total is None and rows.missing is None:
        return model.scaler.squared_distances(rows, model.curve.point(where), model.loadings)
    if rows.missing is None and not has_offsets:
        unmoved = Scaler(0 * model.scaler.centre, np.ones(len(model.projection))).apply(block)
        shares = vertex_shares(model.curve.graph, where).toarray() * size[:, None]
        return unmoved.squared_distances(shares, model.abundances)
    differences = (model.scaler.undo(rows.dense()) - model.point_at(where)) * size[:, None]
    return squared_norms(differences if rows.missing is None else differences * ~rows.missing)
