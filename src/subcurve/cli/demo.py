"""`subcurve demo`: Chang and Kustra's two simulations, plain curve against constrained curve."""

import itertools
import os
from argparse import Namespace
from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from scipy.spatial import KDTree
from tqdm import tqdm

from subcurve.arrays import Array
from subcurve.cli.console import inform, shows_progress
from subcurve.cli.files import check_outputs
from subcurve.datasets import Simulation, make_ellipse, make_sinusoid
from subcurve.estimators.curves import PrincipalCurve, SubspaceCurve
from subcurve.estimators.fitted_curve import FittedCurve
from subcurve.io.atomic import atomic_write
from subcurve.io.messages import counted, quoted
from subcurve.ranks import agreement

_TRAINING_ROWS, _VALIDATION_ROWS, _TEST_ROWS = 50, 500, 500
_PLAIN_DFS = (3, 4, 5, 6, 8, 10, 13, 16, 20)
_TRUE_COLOUR, _FITTED_COLOUR = "#0072B2", "#D55E00"
_LEGEND = """
order: rank agreement with the true order on new rows (1 is perfect).
curve error: root mean square distance between the fitted and the true curve (0 is perfect),
  apart from the shift that the chance mean of the noise column gives every fit.
Each entry is the median of {draws}, with the quartiles in brackets. Every fit is told whether the curve is closed."""


def _plain(training: Simulation, validation: Array) -> FittedCurve:
    """The talk's baseline: Hastie and Stuetzle's start, and the df with the least validation error."""
    fits = [PrincipalCurve(df, training.closed, "pca").fit(training.X) for df in _PLAIN_DFS]
    return min(fits, key=lambda fit: fit.reconstruction_error(validation))


def _eigenvalue(training: Simulation, validation: Array) -> FittedCurve:
    return SubspaceCurve(closed=training.closed, method="eigenvalue").fit(training.X, X_val=validation)


def _default(training: Simulation, validation: Array) -> FittedCurve:
    return SubspaceCurve(closed=training.closed).fit(training.X, X_val=validation)


_SIMULATIONS: dict[str, Callable[[int, Any], Simulation]] = {"sinusoid": make_sinusoid, "ellipse": make_ellipse}
_METHODS = {"plain": _plain, "constrained, eigenvalue": _eigenvalue, "constrained, default": _default}


def run(args: Namespace) -> None:
    check_outputs({"the table": None, "-o": args.output})
    image_format = os.path.splitext(args.output)[1][1:].lower() or "png"
    if image_format not in FigureCanvasBase.get_supported_filetypes():
        raise ValueError(f"Cannot draw a figure as {quoted(image_format)}. End its name in .png, .pdf or .svg.")
    inform(args, f"Fitting {_TRAINING_ROWS} rows, with settings chosen on {_VALIDATION_ROWS} more.")
    inform(args, "The first run also compiles the code, which takes some seconds.\n")

    scores: dict[tuple[str, str], list[tuple[float, float]]] = {}
    figure = Figure(figsize=(11, 8), layout=ConstrainedLayoutEngine(h_pad=0.15))
    panels = iter(figure.subplots(len(_SIMULATIONS), len(_METHODS), subplot_kw={"projection": "3d"}).flat)
    draws = list(itertools.product(_SIMULATIONS, range(args.draws)))
    for name, draw in tqdm(draws, leave=False, unit="draw", disable=not shows_progress(args)):
        rng = np.random.default_rng([args.seed, draw])
        training, validation, test = (
            _SIMULATIONS[name](n_rows, rng) for n_rows in (_TRAINING_ROWS, _VALIDATION_ROWS, _TEST_ROWS)
        )
        true_curve = training.curve + np.array([0, 0, training.X[:, 2].mean()])
        for method, fit in _METHODS.items():
            model = fit(training, validation.X)
            curve = model.inverse_transform(np.linspace(0, model.length_, 1000))
            order = agreement(model.transform(test.X)[:, 0], test.position, test.closed)
            scores.setdefault((name, method), []).append((order, curve_error(curve, true_curve)))
            if draw == 0:
                _draw(next(panels), training, curve, f"{name.capitalize()}: {method}")

    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    with atomic_write(args.output) as file:
        figure.savefig(file, format=image_format, dpi=100)
    print(_as_table(scores), _LEGEND.format(draws=counted(args.draws, "draw")), sep="\n", flush=True)
    inform(args, f"\nThe first draw is pictured in {quoted(args.output, 300)}.")


def curve_error(fitted: Array, true: Array) -> float:
    """Measured both ways, so that neither a stub nor a curve that goes everywhere scores well."""
    squares = [np.mean(KDTree(a).query(b)[0] ** 2) for a, b in ((fitted, true), (true, fitted))]
    return float(np.sqrt(np.mean(squares)))


def _as_table(scores: dict[tuple[str, str], list[tuple[float, float]]]) -> str:
    lines = [("simulation", "curve", "order", "curve error")]
    for names, values in scores.items():
        order, error = (f"{m:.3f} [{a:.3f}, {b:.3f}]" for m, a, b in np.percentile(values, [50, 25, 75], axis=0).T)
        lines.append((*names, order, error))
    return "\n".join("{:<12}{:<25}{:<23}{}".format(*line) for line in lines)


def _draw(axes: Any, training: Simulation, curve: Array, title: str) -> None:
    axes.scatter(*training.X.T, s=12, color="0.45", depthshade=False, label="training rows")
    axes.plot(*training.curve.T, color=_TRUE_COLOUR, linestyle="--", linewidth=2, label="true curve", zorder=11)
    axes.plot(*curve.T, color=_FITTED_COLOUR, linewidth=2.5, label="fitted curve", zorder=10)
    x, y, z = zip(training.X.min(axis=0), training.X.max(axis=0), strict=True)
    axes.set(title=title, xlabel="$x_1$", ylabel="$x_2$", zlabel="$x_3$ (noise)", xlim=x, ylim=y, zlim=z)
    axes.locator_params(nbins=4)
    axes.view_init(elev=35, azim=-70)
    axes.set_box_aspect((1, 1, 0.85), zoom=0.92)
