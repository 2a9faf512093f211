"""A model's density over all columns: its mixture within the subspace, and its background for the rest given that."""

from typing import Any

import numpy as np

from subcurve.arrays import Array, squared_norms
from subcurve.model import CurveModel
from subcurve.posterior import expected_points
from subcurve.reading import Reading


def log_density(model: CurveModel, block: Any, *known: Array) -> Array:
    reading = model.read(block, *known, scored=True)
    return _log_background(model, reading) + mixture_terms(model, reading)[0]


def log_background(model: CurveModel, block: Any, *known: Array) -> Array:
    return _log_background(model, model.read(block, *known, scored=True))


def sample(model: CurveModel, n_rows: int, rng: np.random.Generator) -> Array:
    rows = model.background.times(rng.normal(size=(len(model.projection), n_rows)), 0.5).T
    regression = model.background.times(model.projection) @ model.whitener.T @ model.whitener
    return model.scaler.undo(rows + (model.mixture.sample(n_rows, rng) - rows @ model.projection) @ regression.T)


def mixture_terms(model: CurveModel, reading: Reading) -> tuple[Array, Array]:
    """How much likelier the mixture makes each row than the background does, in nats; and its membership."""
    assignment, whitener = model.mixture.evaluate(reading.coordinates), model.whitener
    normal = -0.5 * (squared_norms(reading.coordinates @ whitener.T) + len(whitener) * np.log(2 * np.pi))
    gain = assignment.log_density - normal - np.log(whitener.diagonal()).sum()
    if reading.inexact is None:
        return gain, assignment.membership
    # Blurred by the doubt, clutter is as good as the background.
    (points, doubt), share = reading.doubtful, model.mixture.clutter_share
    spread = model.covariance + doubt
    squares = np.einsum("ia,ia->i", points, np.linalg.solve(spread, points[:, :, None])[:, :, 0])
    normal = -0.5 * (squares + np.linalg.slogdet(2 * np.pi * spread)[1])
    member = expected_points(model.mixture, points, doubt)[1] - normal + np.log1p(-share)
    blurred = np.logaddexp(member, np.log(share + 1e-300))
    membership = np.where(reading.inexact, np.exp(member - blurred), assignment.membership)
    return np.where(reading.inexact, blurred, gain), membership


def _log_background(model: CurveModel, reading: Reading) -> Array:
    constant = model.background.log_determinant + len(model.projection) * np.log(2 * np.pi)
    log_scale = np.log(model.scaler.scale)
    density = -0.5 * (model.background.squared_distance(reading.rows) + constant) - log_scale.sum()
    if reading.inexact is None:
        return density
    assert reading.log_background is not None
    assert reading.rows.missing is not None
    return np.where(reading.inexact, reading.log_background - ~reading.rows.missing @ log_scale, density)
