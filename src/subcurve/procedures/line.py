"""A straight line, as the fit of a table that shows no bend."""

from dataclasses import replace

import numpy as np

from subcurve.arrays import Array
from subcurve.fitting.subspace import lift
from subcurve.procedures.finish import build_model, density_round
from subcurve.procedures.study import Study
from subcurve.result import Result, Verdict
from subcurve.search.screening import SEARCH_ROWS
from subcurve.settings import Settings
from subcurve.skeleton.skeleton import through
from subcurve.skeleton.smoothing import LINE_DF


def straight_line(study: Study, settings: Settings, verdict: Verdict, direction: Array | None = None) -> Result:
    """Positions are the first principal component, or else the scores `points @ direction`."""
    n_dims, sample = min(settings.n_dims or [1]), study.typical_sample(len(study.sample))
    projection = loadings = np.eye(sample.n_dims, n_dims)
    if direction is not None and n_dims == 1 and direction.any():
        projection = direction[:, None]
        loadings = lift(sample, projection).T
        projection, loadings = projection * np.linalg.norm(loadings), loadings / np.linalg.norm(loadings)
    sample = sample.mapped(projection)
    variances = sample.covariance.diagonal()
    line = through(np.outer([sample.points[:, 0].min(), sample.points[:, 0].max()], np.eye(n_dims)[0]))
    # A line cannot tell noise along it from spread, so take that noise to be as large as across it.
    across = max(study.total_variance - variances[0], 0) / max(len(study.axes) - 1, 1)
    noise = np.diag([min(across, variances[0] / 2), *variances[1:]])
    mixture = density_round(
        line, noise, replace(sample.head(SEARCH_ROWS), pins={}), LINE_DF, has_clutter=False, keep_noise=True
    )
    projection, loadings = study.axes @ projection, (study.axes @ loadings).T
    model = build_model(study, settings, projection, loadings, line, np.eye(n_dims), mixture, 4 * variances[0])
    return Result(model, LINE_DF, 1, True, verdict, scaling=study.scaling)
