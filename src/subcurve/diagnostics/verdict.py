"""What a fit found, in plain words."""

from typing import Any

import numpy as np

from subcurve.diagnostics.tables import fitted_model
from subcurve.io.messages import counted
from subcurve.skeleton.smoothing import LINE_DF


def describe_fit(model: Any) -> str:
    """Two or three sentences, of which the first is the verdict."""
    fitted_model(model)
    if model.curved_:
        return (
            f"The rows follow {describe_shape(model)}. On held-out rows it beats the best model without a bend "
            f"by {model.nonlinearity_:.2g} nats per row."
        )
    pinned = model.start is not None or model.end is not None
    if model.closed_ or model.df_ > LINE_DF:
        asked = "a loop was asked for" if model.closed_ else "an end was pinned" if pinned else "its df was fixed"
        return (
            f"The rows do not support a bend. The fit is {describe_shape(model)} only because {asked}, "
            "so its shape, and the order along it, may be noise."
        )
    course = "through the pinned point" if pinned else "along the direction in which the rows vary most"
    line = f"The fit is a straight line, and positions run {course}."
    if not isinstance(model.df, str) and np.max(model.df) <= LINE_DF:
        return f"No bend was tested, since a line was asked for. {line}"
    if not model.cv_results_:
        return f"No bend could be tested, with so few rows or dimensions. {line}"
    return f"The rows do not support a bend. {line}"


def describe_shape(model: Any) -> str:
    if not model.closed_ and model.df_ <= LINE_DF:
        return "a straight line"
    shape = "a closed loop" if model.closed_ else "an open curve"
    return f"{shape} in {counted(model.n_dims_, 'dimension')}"
