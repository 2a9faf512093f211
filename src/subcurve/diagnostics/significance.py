"""Test whether some regressors explain a column, judging by how well independent units of rows agree.

The error is estimated from the units' own scores (a cluster-robust variance), so it holds for counts whose
variance changes with their mean, for columns that are nearly all zero, and for donors who differ.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, stats

from subcurve.arrays import Array
from subcurve.diagnostics.sums import Columns, by_unit, products, whitening

_MOST_SCORES = 20_000_000
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Hypothesis:
    """That `tested` adds nothing to `nuisance`. Both have a row for each used row, as have the `units`.
    If those `are_groups`, the rows of a unit may have much in common.

    Of the directions in `tested` that `nuisance` leaves, the `most` strongest count, if their mean square is
    above `least`. `doubt` is the covariance of a row of `tested` that comes from the noise in its position,
    and `sway` says for each column, from 0 to 1, how much say it had in that position.
    """

    nuisance: sparse.csr_array
    tested: Array
    units: Array
    are_groups: bool = False
    doubt: Array | None = None
    sway: Array | None = None
    most: int | None = None
    least: float = _ROUNDING


class Outcome(NamedTuple):
    """For each column. `slopes` is (regressors, columns); `explained` is a share of what the nuisance leaves."""

    p_value: Array
    explained: Array
    slopes: Array


def judge(hypothesis: Hypothesis, columns: Columns) -> Outcome:
    """A column with too few rows or units to judge gets NaN."""
    n_columns, n_tested = len(columns.index), hypothesis.tested.shape[1]
    outcome = Outcome(np.full(n_columns, np.nan), np.zeros(n_columns), np.zeros((n_tested, n_columns)))
    for index, seen, part in columns.complete_parts(_MOST_SCORES // ((hypothesis.units.max() + 1) * n_tested)):
        if found := _judge_complete(hypothesis, index, seen, part):
            for whole, values in zip(outcome, found, strict=True):
                whole[..., index] = values
    return outcome


def q_values(p_values: Array) -> Array:
    """Benjamini and Hochberg's, among the columns that could be tested."""
    adjusted, tested = np.full(len(p_values), np.nan), ~np.isnan(p_values)
    if tested.any():
        adjusted[tested] = stats.false_discovery_control(p_values[tested])
    return adjusted


def variance_ratios(hypothesis: Hypothesis, columns: Columns) -> Array:
    """The plain F statistic of each column, which is about 1 by chance."""
    ratios = np.ones(len(columns.index))
    for index, seen, part in columns.complete_parts(len(ratios)):
        nuisance, to_nuisance, tested, _ = _orthonormal(hypothesis, seen)
        spare = len(tested) - to_nuisance.shape[1] - tested.shape[1]
        if tested.size and spare > 0:
            _, sums, squares = part.sums(np.hstack([nuisance @ to_nuisance, tested]))
            between = np.square(sums[-tested.shape[1] :]).sum(axis=0) / tested.shape[1]
            ratios[index] = between / np.maximum(
                (squares - np.square(sums).sum(axis=0)) / spare, 1e-9 * between + 1e-300
            )
    return ratios


def _orthonormal(hypothesis: Hypothesis, seen: Array) -> tuple[Any, Array, Array, Array]:
    """On these rows: the nuisance, its whitening, the orthonormal rest of what is tested, and the map to that."""
    nuisance, tested = hypothesis.nuisance, hypothesis.tested
    if not seen.all():
        nuisance, tested = nuisance[seen], tested[seen]
    to_nuisance = whitening(products(nuisance, nuisance), _ROUNDING * len(tested))
    tested = tested - nuisance @ (to_nuisance @ (to_nuisance.T @ (nuisance.T @ tested)))
    to_tested = whitening(tested.T @ tested, hypothesis.least * len(tested))[:, : hypothesis.most]
    return nuisance, to_nuisance, tested @ to_tested, to_tested


def _judge_complete(hypothesis: Hypothesis, index: Array, seen: Array, columns: Columns) -> Outcome | None:
    nuisance, to_nuisance, tested, to_tested = _orthonormal(hypothesis, seen)
    (n_rows, n_tested), n_nuisance = tested.shape, to_nuisance.shape[1]
    spare = n_rows - n_nuisance - n_tested
    if not n_tested or spare < 1:
        return None

    units = hypothesis.units[seen]
    apart = by_unit(tested, (np.cumsum(np.bincount(units) > 0) - 1)[units])  # numbered without gaps
    overlap = np.hstack([products(apart, nuisance) @ to_nuisance, apart.T @ tested])
    overlap = overlap.reshape(-1, n_tested, n_nuisance + n_tested)
    unbiasing, error_df = _small_sample_terms(overlap)
    if error_df < 0.5:
        return None
    _, sums, squares = columns.sums(sparse.hstack([nuisance, apart], "csr"))
    scores = sums[nuisance.shape[1] :].reshape(len(overlap), n_tested, -1)
    effect, taken = scores.sum(axis=0), to_nuisance.T @ sums[: nuisance.shape[1]]
    misses = unbiasing @ (scores - overlap @ np.vstack([taken, effect]))

    credited = effect
    if hypothesis.doubt is not None:
        # A column that helps to place the rows pulls each towards where its own noise fits. That echo multiplies
        # a chance effect by up to 1 / (1 - share), for the share of a regressor that is noise of position.
        shares, directions = np.linalg.eigh(n_rows * to_tested.T @ hypothesis.doubt @ to_tested)
        sway = np.ones(len(index)) if hypothesis.sway is None else hypothesis.sway[index]
        kept = np.clip(1 - np.outer(shares, sway), 0, 1)
        # A regressor that is mostly noise also gets less weight, or it would dilute the others.
        credited, misses = kept**2 * (directions.T @ effect), kept * (directions.T @ misses)
    total = squares - np.square(taken).sum(axis=0)
    varies = total > 1e-12 * squares
    left = (total - np.square(effect).sum(axis=0)) / spare
    explained = np.clip(1 - left * (spare + n_tested) / np.where(varies, total, 1), 0, 1)
    if hypothesis.are_groups:  # What a group's rows share grows with the square of its size, so large ones dominate.
        sizes = np.einsum("gii->g", overlap[..., n_nuisance:])
        # Take the geometric mean of the effective numbers of groups with and without that.
        error_df *= np.sqrt(np.sum(sizes**2) ** 3 / np.sum(sizes**4)) / sizes.sum()
    p_value = _box_test(credited, misses, error_df, not hypothesis.are_groups)
    return Outcome(np.where(varies, p_value, 1.0), explained * varies, to_tested @ effect * varies)


def _small_sample_terms(overlap: Array) -> tuple[Array, float]:
    """Each unit's matrix that makes up for what the fit took from its residuals, and the degrees of freedom.

    Both are after Bell and McCaffrey. `overlap` holds, for each unit, the products of the tested regressors with
    all regressors, the tested ones last.
    """
    n_tested = overlap.shape[1]
    own, taken = overlap[..., -n_tested:], overlap @ overlap.mT
    unbiasing = _power(own, 0.5) @ _power(own - taken, -0.5)
    own, overlap = unbiasing @ own @ unbiasing.mT, unbiasing @ overlap
    taken, stacked = overlap @ overlap.mT, overlap.reshape(-1, overlap.shape[2])
    mean = np.einsum("gii->", own - taken)
    if mean < 1e-6:
        return unbiasing, 0.0
    square = np.sum(own * own) - 2 * np.sum(own * taken) + np.sum(np.square(stacked.T @ stacked))
    return unbiasing * np.sqrt(n_tested / mean), float(mean**2 / square)


def _power(matrices: Array, power: float) -> Array:
    values, vectors = np.linalg.eigh(matrices)
    scales = np.where(values > _ROUNDING, np.maximum(values, _ROUNDING) ** power, 0)
    return vectors * scales[:, None] @ vectors.mT


def _box_test(effect: Array, misses: Array, error_df: float, hopeful: bool) -> Array:
    """An F test with fewer degrees of freedom as far as the error lies in few directions.

    Their number is Greenhouse and Geisser's, which errs low; or if `hopeful`, Huynh and Feldt's, which does not.
    """
    n_tested, size = len(effect), np.sqrt(np.einsum("gij,gij->j", misses, misses)) + 1e-150
    unit = np.ascontiguousarray((misses / size).T)
    directions = 1 / np.maximum(np.square(unit @ unit.mT).sum(axis=(1, 2)), 1 / n_tested)
    units = error_df / n_tested
    if hopeful and units > 2:
        directions = ((units + 1) * directions - 2) / np.maximum(units - directions, 1e-9)
    directions = np.clip(directions, 1, n_tested)
    with np.errstate(over="ignore"):
        return stats.f.sf(np.square(effect / size).sum(axis=0), directions, directions * units)
