"""Score the curves and their simpler rivals on the same held-out rows."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone

from subcurve.arrays import Array
from subcurve.blocks.rows import Rows
from subcurve.blocks.scaler import root_shares
from subcurve.blocks.scalings import ABUNDANCE, COLUMNS, NONE
from subcurve.blocks.threads import one_blas_thread
from subcurve.density import log_background
from subcurve.diagnostics import rivals
from subcurve.diagnostics.rivals import Scores, Split
from subcurve.diagnostics.tables import dense, fitted_model, sample_index, shifted, table_rows
from subcurve.diagnostics.verdict import describe_shape
from subcurve.estimators import checks
from subcurve.estimators.curves import PrincipalCurve, SubspaceCurve
from subcurve.estimators.knowledge import Knowledge, batch_codes, check_covariates, check_errors
from subcurve.fitting.sample import assign_folds

COMPARISON_NOTE = (
    "Reconstruction error alone misleads. It rewards following the loudest columns, even when they are noise, and a "
    "longer or wigglier curve passes nearer to any row, held out or not. Likelihood charges for that length, so "
    "judge by gain: the nats per row above the best model without a bend. A gain within about three standard errors "
    "of zero is no evidence of a curve. The embeddings define no density, so they have an error only."
)

_ENOUGH_HELD_OUT = 400
_LEAST_ROWS = 12
_EMBEDDINGS = ("kernel PCA", "Isomap", "LLE", "Laplacian eigenmaps")
_WITHOUT_BEND = ["full normal", "PCA", "factor analysis", "straight line"]


def compare(
    X: Any,
    *,
    standardize: bool | str = False,
    closed: bool | str = "auto",
    random_state: Any = 0,
    groups: Any = None,
    max_rows: int = 2_000,
    batch: Any = None,
    covariates: Any = None,
    errors: Any = None,
) -> pd.DataFrame:
    """Fit one-dimensional summaries of `X` to the same rows, and score them on the same other rows.

    Quarters of the rows are held out in turn, until 400 rows or all of them have been scored.

    Parameters
    ----------
    X : table
    standardize : bool or "auto"
        Scale each column to unit variance, or with "auto" scale the table as `SubspaceCurve` would. Errors and
        likelihoods are then in those units.
    closed : "auto" or bool
        Passed to the two curves.
    random_state : int, generator or None
    groups : array of shape (n_rows,), optional
        Labels, such as donors, whose rows are held out together.
    max_rows : int
        A larger table is sampled. The embeddings' time grows with the cube of this.
    batch, covariates, errors : optional
        As for `fit`. The simpler methods know nothing of these or of missing cells, so all methods are given the
        rows as one first fit has `adjusted` them.

    Returns
    -------
    A frame indexed by method, with NaN where a figure is not defined:
        reconstruction_error : mean squared distance from a row to its reconstruction
        log_likelihood : mean log density, in nats
        gain, gain_standard_error : log_likelihood less that of the best method without a bend
        note : what shape a curve took, or why a method failed
    Its `attrs` hold `n_rows`, the number of rows used, and `n_held_out`; with "auto", also the `scaling`.

    Examples
    --------
    >>> from subcurve import datasets
    >>> compare(datasets.make_curve("arc", 100, n_noise=1).X)["gain"].idxmax()
    'constrained curve'
    """
    seed = checks.check_seed(random_state)
    curves = {"plain curve": PrincipalCurve, "constrained curve": SubspaceCurve}
    SubspaceCurve(closed=closed)._settings()  # A bad setting is an error, not two failed methods.
    rows = table_rows(X, "X")
    if len(rows) < _LEAST_ROWS:
        raise ValueError(f"X has {len(rows)} rows, too few to hold any out. A comparison needs {_LEAST_ROWS}.")
    index = sample_index(rows, checks.check_count("max_rows", max_rows, _LEAST_ROWS), seed)
    groups, known = checks.check_groups(groups, len(rows)), Knowledge(batch, covariates, errors)
    table, scaling, index = _complete_table(
        rows, index, known, SubspaceCurve(closed=closed, standardize=standardize, random_state=seed)
    )
    table = _varying_columns(root_shares(table) if scaling == ABUNDANCE else table, scaling == COLUMNS)
    masks = _held_out_masks(index if groups is None else groups[index], seed)
    splits = [Split(table[~held], table[held], seed) for held in masks]

    methods: dict[str, Callable[[Split], Scores]] = {
        "full normal": _full_normal,
        "PCA": rivals.pca,
        "factor analysis": rivals.factor_analysis,
        "straight line": partial(_curve, SubspaceCurve(n_dims=1, standardize=False, random_state=seed)),
        **{name: partial(rivals.embedding, name) for name in _EMBEDDINGS},
        **{
            name: partial(_curve, kind(closed=closed, standardize=False, random_state=seed))
            for name, kind in curves.items()
        },
    }
    with one_blas_thread(), config_context(transform_output="default"):
        scores = {name: _pooled(method, splits) for name, method in methods.items()}
    summary = _summary(scores, len(index), int(np.sum(masks)))
    summary.attrs.update({"scaling": scaling} if checks.is_auto(standardize) else {})
    return summary


def _complete_table(rows: Rows, index: Array, known: Knowledge, guide: SubspaceCurve) -> tuple[Any, str, Array]:
    """The sampled rows without gaps or offsets, their scaling, and the numbers of those that have any cell."""
    standardize, table = checks.check_standardize(guide.standardize), rows.take(index)
    given = [
        None if known.batch is None else batch_codes(known.batch, len(rows))[0],
        None if known.covariates is None else check_covariates(known.covariates, len(rows)),
        None if known.errors is None else check_errors(known.errors, rows),
    ]
    is_exact = not (
        any(values is not None for values in given) or np.isnan(table.data if sparse.issparse(table) else table).any()
    )
    if is_exact and standardize is not None:
        return table, COLUMNS if standardize else NONE, index
    batch, covariates, errors = (None if values is None else values[index] for values in given)
    _quietly_fitted(guide, table, Knowledge(batch, covariates, errors))
    if is_exact:
        return table, guide.scaling_, index
    table = guide.adjusted(table, batch=batch, covariates=covariates, errors=errors)
    placed = ~np.isnan(table[:, 0])
    return table[placed], guide.scaling_, index[placed]


def _quietly_fitted(model: Any, table: Any, known: Knowledge | None = None) -> Any:
    """Without a warning, since an unsettled fit shows in its score."""
    model._fit(table, None, None, None, known or Knowledge(), stacklevel=0)
    return model


def _varying_columns(table: Any, standardize: bool) -> Any:
    """Constant columns are left out, since each density would score them by its own floor on the noise."""
    shares = np.full(table.shape[0], 1 / table.shape[0])
    centred = shifted(table, dense(table[:1])[0])
    variances = centred.column_squares(shares) - centred.weighted_sums(shares) ** 2
    varies = np.flatnonzero(variances > 0)
    if not len(varies):
        raise ValueError("All rows of X are the same, so there is nothing to compare. Give rows that differ.")
    table = table[:, varies] * (variances[varies] ** -0.5 if standardize else np.ones(len(varies)))
    return sparse.csr_array(table) if sparse.issparse(table) else table


def _held_out_masks(groups: Array, seed: int) -> list[Array]:
    order = np.random.default_rng(seed).permutation(len(groups))
    fold = assign_folds(groups[order])[np.argsort(order)]
    return [fold == k for k in np.unique(fold) if np.sum(fold < k) < _ENOUGH_HELD_OUT]


def _full_normal(split: Split) -> Scores:
    """The very normal that a curve's density uses outside its subspace, so a curve gains nothing by it."""
    line = _quietly_fitted(SubspaceCurve(n_dims=1, standardize=False, random_state=split.seed), split.fitted)
    return Scores(density=log_background(fitted_model(line), split.held))


def _curve(template: Any, split: Split) -> Scores:
    model = _quietly_fitted(clone(template), split.fitted)
    note = "" if template.get_params().get("n_dims") == 1 else describe_shape(model)
    return Scores(model.project(split.held).distance ** 2, model.score_samples(split.held), note)


def _pooled(method: Callable[[Split], Scores], splits: list[Split]) -> Scores:
    try:
        parts = [method(split) for split in splits]
    except Exception as error:  # Solvers fail in many ways, and the other methods still count.
        return Scores(note=f"failed: {' '.join(str(error).split()) or type(error).__name__}")
    note, count = Counter(part.note for part in parts).most_common(1)[0]
    errors, densities = ([getattr(part, name) for part in parts] for name in ("error", "density"))
    return Scores(
        None if errors[0] is None else np.concatenate(errors),
        None if densities[0] is None else np.concatenate(densities),
        note if count == len(parts) else f"{note} ({count} of {len(parts)} splits)",
    )


def _summary(scores: dict[str, Scores], n_rows: int, n_held_out: int) -> pd.DataFrame:
    held = range(n_held_out)
    errors = pd.DataFrame({name: score.error for name, score in scores.items()}, held, dtype=float)
    densities = pd.DataFrame({name: score.density for name, score in scores.items()}, held, dtype=float)
    best = densities[_WITHOUT_BEND].mean().fillna(-np.inf).idxmax()
    gains = densities.sub(densities[best], axis=0)
    columns = {
        "reconstruction_error": errors.mean(skipna=False),
        "log_likelihood": densities.mean(skipna=False),
        "gain": gains.mean(skipna=False),
        "gain_standard_error": gains.sem(skipna=False),
        "note": pd.Series({name: score.note for name, score in scores.items()}),
    }
    summary = pd.DataFrame(columns).rename_axis("method")
    summary.attrs.update(n_rows=n_rows, n_held_out=n_held_out)
    return summary
