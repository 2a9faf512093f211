"""Model files of earlier versions, rewritten in the terms of the present one."""

from typing import Any

import numpy as np

from subcurve.arrays import Array
from subcurve.io.model_fields import Fields, encode
from subcurve.model import NO_LIMIT


def from_version_1(document: Fields) -> Fields:
    fit, estimator = document.part("fit"), document.get("estimator", str)
    scaling = "columns" if document.get("params", dict).get("standardize") is True else "none"
    if estimator == "KernelSubspace":
        migrated = fit.updated(total=None)
    elif estimator == "CurveDecomposition":
        migrated = fit.updated(total=None, curves=[_curve(Fields(curve), scaling) for curve in fit.get("curves", list)])
    else:
        migrated = _curve(fit, scaling)
    return Fields(document.updated(fit=migrated))


def _curve(fit: Fields, scaling: str) -> dict[str, Any]:
    closed, curved, nodes = fit.get("closed", bool), fit.get("curved", bool), fit.array("nodes", None, None)
    if len(nodes) < 2 or not nodes.size:
        raise ValueError("its curve has an impossible size")
    n_dims = nodes.shape[1]
    # Version 1 centres a round part on each node. Here parts sit on midpoints, so chain edges that have those.
    signs = (-1.0) ** np.arange(len(nodes) + 1)[:, None]
    with np.errstate(all="ignore"):
        ends = signs * np.cumsum(np.vstack([1.5 * nodes[0] - 0.5 * nodes[1], 2 * signs[1:] * nodes]), axis=0)
    mixture = {
        **_chain(ends, False),
        "mass": fit.get("mass", dict),
        "width": encode(np.ones(len(nodes))),
        "noise": fit.get("noise", dict),
        "tail": 6 + n_dims % 2,
        "edge_spread": 0.0,
        "clutter_share": 0.0,
        "clutter_centre": encode(np.zeros(n_dims)),
        "clutter_spread": fit.get("noise", dict),
    }
    return fit.updated(
        total=None,
        projection=fit.get("reader", dict),
        skeleton=_chain(fit.array("vertices", None, None), closed),
        mixture=mixture,
        limits=encode(np.array([fit.positive("reach"), fit.positive("outside_reach"), NO_LIMIT])),
        scaling=scaling,
        shape=("loop" if closed else "curve") if curved else "line",
        findings={},
        orientation={},
        n_rows=1000.0,
        factors=None,
        effects=None,
        clock=None,
    )


def _chain(vertices: Array, closed: bool) -> dict[str, Any]:
    return {"vertices": encode(vertices), "parents": encode(np.arange(len(vertices) - 1)), "closed": closed}
