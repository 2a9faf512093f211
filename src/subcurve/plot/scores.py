"""A picture of how the candidates scored."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from subcurve.diagnostics.tables import fitted_skeleton
from subcurve.plot.canvas import GREY, INK, MARKERS, PALETTE, axes, say
from subcurve.plot.text import add_legend

_MOST_LINES = 12


def tuning(model: Any, *, ax: Axes | None = None) -> Axes:
    """Each candidate's held-out score against its degrees of freedom, from `cv_results_`.

    The score is the gain over the best model without a bend, give or take one standard error, or the
    reconstruction error for method="eigenvalue" and for a `KernelSubspace`.

    Parameters
    ----------
    model : fitted SubspaceCurve, PrincipalCurve, SubspaceTree or KernelSubspace
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from subcurve import SubspaceCurve, datasets
    >>> tuning(SubspaceCurve().fit(datasets.make_ellipse().X)).get_xlabel()
    'degrees of freedom'
    """
    if not hasattr(model, "cv_results_"):
        fitted_skeleton(model)
    results, ax = pd.DataFrame(model.cv_results_), axes(ax)
    if results.empty:
        return say(ax, "No candidates were compared in this fit.")
    by_gain = "nonlinearity" in results
    score = "nonlinearity" if by_gain else "error"
    keys = [key for key in ("source", "sigma", "n_dims", "closed", "n_tips") if key in results]
    # Candidates can share a description, but each has its own run of rows with no df twice.
    keys_and_run = [*(results[key] for key in keys), results.groupby([*keys, "df"]).cumcount()]
    lines = [line.sort_values("df") for _, line in results.groupby(keys_and_run, sort=False)]
    lines.sort(key=lambda line: (not line["chosen"].any(), -line[score].max() if by_gain else line[score].min()))
    handles: list[Any] = []
    for number, line in enumerate(lines[:_MOST_LINES]):
        style: dict[str, Any] = {"color": PALETTE[number % len(PALETTE)], "marker": MARKERS[number % len(MARKERS)]}
        handles += ax.plot(line["df"], line[score], "--" if line["closed"].any() else "-", markersize=4, **style)
        if by_gain:
            ax.errorbar(line["df"], line[score], line["standard_error"], fmt="none", color=style["color"], alpha=0.5)
    for line in lines[_MOST_LINES:]:
        ax.plot(line["df"], line[score], color=GREY, linewidth=0.6, zorder=1)
    labels = [_describe(line.iloc[0]) for line in lines[:_MOST_LINES]]
    if len(chosen := results[results["chosen"]]):
        handles += ax.plot(chosen["df"], chosen[score], "o", markersize=12, color=INK, fillstyle="none")
        labels.append("chosen")
    if by_gain:
        ax.axhline(0, color=INK, linewidth=0.8)
    ax.set(xscale="log", xlabel="degrees of freedom")
    ax.set_ylabel("gain over no bend (nats per row)" if by_gain else "held-out error in the subspace")
    ticks = sorted(set(results["df"]))
    ticks = ticks[:: -(-len(ticks) // 10)]
    ax.set_xticks(ticks, [f"{df:.3g}" for df in ticks])
    ax.xaxis.set_minor_locator(NullLocator())
    add_legend(ax, handles, labels)
    return ax


def _describe(candidate: pd.Series) -> str:
    origin = f"sigma {candidate['sigma']:.3g}" if "sigma" in candidate else candidate.get("source", "")
    n_tips = candidate.get("n_tips", 2)
    shape = "loop" if candidate["closed"] else f"{n_tips} ends" if n_tips > 2 else "open"
    return f"{origin} {candidate['n_dims']}-D {shape}".strip()
