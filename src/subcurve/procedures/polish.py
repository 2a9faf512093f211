"""Refit the chosen curve and its subspace to the whole sample."""

from dataclasses import replace

import numpy as np

from subcurve.arrays import Array, orthonormal
from subcurve.fitting import em, subspace
from subcurve.fitting.cloud import Cloud
from subcurve.fitting.em import CurveFit
from subcurve.outcome import Outcome, Verdict
from subcurve.procedures.finish import build_model
from subcurve.procedures.study import SEARCH_ROWS, Settings, Study
from subcurve.search.axes import own_axes, whitening

_WHOLE_SAMPLE_STEPS = 6


def polish(study: Study, settings: Settings, reader: Array, fit: CurveFit, verdict: Verdict) -> Outcome:
    """`fit` is in the coordinates `scores @ reader`, of the study's first axes."""
    settings.report("fitting")
    whole, axes = study.cloud.leading(len(reader)), study.axes[:, : len(reader)]
    fit, reader, loadings = _settle_subspace(fit, whole.subset(study.typical), reader)
    inside = whole.mapped(reader)
    head = inside.subset(slice(2 * SEARCH_ROWS))
    fit = em.refine(fit, head, settings.max_iter - 1)
    if fit.roundness == 0:
        # Noise along a straight stretch is hard to measure, so take it to be round unless BIC objects.
        round_fit = em.refine(replace(fit, roundness=1.0), head, settings.max_iter - 1)
        allowance = (head.n_dims * (head.n_dims + 1) / 2 - 1) * np.log(head.size) / 2 / head.size
        fit = round_fit if round_fit.log_likelihood > fit.log_likelihood - allowance else fit
    settled = fit
    if len(inside) > len(head):
        fit = em.refine(fit, inside, _WHOLE_SAMPLE_STEPS)
    mixture = em.for_new_rows(em.free_noise(fit.mixture, head, 3 if fit.roundness else 0), inside, fit.df)
    model = build_model(study, settings, axes @ reader, loadings @ axes.T, fit.curve, fit.mixture.metric, mixture)
    return Outcome(model, fit.df, settled.n_iter + 1, settled.converged, verdict)


def _settle_subspace(fit: CurveFit, cloud: Cloud, reader: Array) -> tuple[CurveFit, Array, Array]:
    """The fit in coordinates with orthonormal loadings, with its reader and those loadings."""
    if fit.roundness == 0:  # The subspace was searched for, and not simply the leading axes.
        matrix, _ = whitening(cloud.points, cloud.weights)
        basis = orthonormal(np.linalg.pinv(matrix) @ reader)
        fit = subspace.carry(fit, cloud.mapped(reader), cloud.mapped(matrix @ basis))
        fit, basis = subspace.turn(fit, cloud.mapped(matrix), basis)
        reader = matrix @ basis
    elif np.allclose(reader.T @ reader, np.eye(reader.shape[1]), atol=1e-9):
        return fit, reader, reader.T
    envelope = subspace.envelope(*subspace.unexplained(fit, cloud, reader), reader, cloud.size)
    if envelope is None:
        basis, triangle = np.linalg.qr(subspace.lift(cloud, reader).T)
        new_reader = reader @ triangle.T
    else:
        basis = new_reader = envelope
    # Principal axes within the subspace make its coordinates the same whatever the search began from.
    turn = own_axes(cloud.points @ new_reader, cloud.weights)
    new_reader = new_reader @ turn
    return subspace.carry(fit, cloud.mapped(reader), cloud.mapped(new_reader)), new_reader, (basis @ turn).T
