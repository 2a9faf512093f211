"""What rough times say about where to look: the directions that predict them, and the order that those give."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from subcurve.arrays import Array, squared_norms
from subcurve.fitting.sample import Sample
from subcurve.ranks import match, unit_ranks

_ROWS = 5_000
_KERNEL_ROWS = 500
_KERNEL_SHARES = (0.1, 1.0, 10.0)  # of the part that bends, beside the straight part
_LEAST_EVIDENCE = 5.0  # nats over all timed rows


@dataclass(frozen=True)
class Guide:
    """`points @ directions` predict the first few waves of time, from `n_timed` rows.

    `agreement` is that of the times with their predictions from the other rows. `is_real` says that it beats chance.
    """

    directions: Array
    n_timed: int
    agreement: float
    is_real: bool


def time_places(time: Array, period: float | None) -> Array:
    """From 0 to 1: ranks, or phases of the period."""
    return unit_ranks(time) if period is None else time / period % 1


def time_agreement(place: Array, time: Array | None, closed: bool, period: float | None) -> float:
    if time is None or (timed := np.isfinite(time)).sum() < 3:
        return 0.0
    return match(unit_ranks(place[timed]), unit_ranks(time_places(time[timed], period)), closed or period is not None)[
        0
    ]


def _foretold(guesses: Array, place: Array, cyclic: bool) -> float:
    """Agreement the right way round. With nothing to go by, a row that is left out is guessed on the wrong side."""
    strength, sign, shift = match(unit_ranks(guesses), unit_ranks(place), cyclic)
    return strength if sign > 0 and abs(shift) < 0.25 else 0.0


def time_explained(place: Array, time: Array, period: float | None) -> float:
    """The share of the times' variance that the neighbours in place foretell. It need not rise with place."""
    timed = np.flatnonzero(np.isfinite(time))
    if len(timed) < 6:
        return 0.0
    values = time_places(time[timed], period)[np.argsort(place[timed], kind="stable")]
    values = values if period is None else np.exp(2j * np.pi * values)
    return max(1 - float(np.mean(np.abs(np.diff(values)) ** 2) / (2 * values.var() + 1e-300)), 0.0)


def place_from(waves: Array, cyclic: bool) -> Array:
    return np.arctan2(waves[:, 1], waves[:, 0]) / (2 * np.pi) % 1 if cyclic else waves[:, 0]


def find_guide(sample: Sample) -> Guide | None:
    """Ridge regression of waves of time on the sample, with the penalty that predicts left-out rows best."""
    assert sample.time is not None
    timed, period = np.flatnonzero(np.isfinite(sample.time))[:_ROWS], sample.period
    if len(timed) < 6 or np.ptp(sample.time[timed]) == 0:
        return None
    place, shares = time_places(sample.time[timed], period), sample.weights[timed] / sample.weights[timed].sum()
    if period is None:
        waves = np.polynomial.legendre.legvander(2 * place - 1, min(len(np.unique(place)) - 1, 3))[:, 1:]
    else:
        waves = np.column_stack([wave(2 * np.pi * turns * place) for turns in (1, 2) for wave in (np.cos, np.sin)])
    root, points = np.sqrt(shares)[:, None], sample.points[timed]
    waves = waves - shares @ waves
    left, roots, right = np.linalg.svd((points - shares @ points) * root, full_matrices=False)
    scores = left.T @ (waves * root)
    # A quiet direction needs a penalty below its own variance, so the range runs down to the least that is not zero.
    # Any lower, and rounding would pass for a perfect prediction of the rows that are left out.
    least = roots[roots >= 1e-6 * roots[0]][-1]
    penalties = np.geomspace(least**2 / 100 + 1e-300, 10 * roots[0] ** 2 + 1e-300, 20)
    kept = roots**2 / (roots**2 + penalties[:, None])
    leverage = np.square(left) @ kept.T + shares[:, None]
    misses = np.array(
        [
            (waves - left @ (k[:, None] * scores) / root) / np.maximum(1 - h, 1e-9)[:, None]
            for k, h in zip(kept, leverage.T, strict=True)
        ]
    )
    errors = np.einsum("i,pij->pj", shares, misses**2)
    if period is not None:  # The two waves of one frequency go together.
        errors = np.repeat(errors[:, ::2] + errors[:, 1::2], 2, axis=1) / 2
    best, each = errors.argmin(axis=0), np.arange(waves.shape[1])
    directions = right.T @ (kept[best].T * scores / np.maximum(roots, 1e-300)[:, None])
    held_out = place_from(waves - misses[best, :, each].T, period is not None)
    spread = shares @ waves**2
    spread = spread if period is None else np.repeat(spread[::2] + spread[1::2], 2) / 2
    evidence = (
        -0.5
        * np.log(np.minimum((errors[best, each] + 1e-12) / (spread + 1e-12), 1)).sum()
        / squared_norms(shares[None])[0]
    )
    agreement = _foretold(held_out, place, period is not None)
    return Guide(directions, len(timed), agreement, bool(evidence > _LEAST_EVIDENCE))


def bent_guess(sample: Sample, n_rows: int) -> tuple[Array, float]:
    """Places for the first rows by kernel ridge regression of time; and their agreement with times left out.

    Where the rows bend or fold, neighbours foretell time better than any direction does.
    """
    assert sample.time is not None
    timed, cyclic = np.flatnonzero(np.isfinite(sample.time))[:_KERNEL_ROWS], sample.period is not None
    place, root = time_places(sample.time[timed], sample.period), np.sqrt(sample.weights[timed, None])
    waves = np.column_stack([np.cos(2 * np.pi * place), np.sin(2 * np.pi * place)]) if cyclic else place[:, None]
    mean, root = np.average(waves, 0, sample.weights[timed]), root / root.mean()
    points = sample.points[np.r_[timed, : min(n_rows, len(sample))]] / np.sqrt(np.trace(sample.covariance))
    straight, bent = points @ points[: len(timed)].T, np.exp(-cdist(points, points[: len(timed)]))

    def fits() -> Iterator[tuple[Array, Array, float]]:
        for share in _KERNEL_SHARES:
            values, vectors = np.linalg.eigh(root * (straight + share * bent)[: len(timed)] * root.T)
            scores, squares = vectors.T @ (root * (waves - mean)), vectors**2
            for penalty in np.geomspace(1e-7, 100, 20):
                inverse = 1 / (np.maximum(values, 0)[:, None] + penalty)
                coefficients = vectors @ (inverse * scores)
                yield coefficients / (squares @ inverse), root * coefficients, share

    misses, coefficients, share = min(fits(), key=lambda fit: np.square(fit[0]).sum())
    guessed = (straight + share * bent)[len(timed) :] @ coefficients + mean
    held_out = place_from(waves - misses / root, cyclic)
    return place_from(guessed, cyclic), _foretold(held_out, place, cyclic)
