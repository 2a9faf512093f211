"""A picture of a tree's branches against position."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from subcurve.arrays import Array
from subcurve.diagnostics.verdict import WEAK_SUPPORT
from subcurve.estimators.tree import SubspaceTree
from subcurve.plot.canvas import INK, axes, draw_line, mark_start
from subcurve.plot.scene import scene_of
from subcurve.plot.text import with_fonts

_JITTER = 0.2  # of the distance between two tips


def dendrogram(
    model: Any,
    X: Any,
    *,
    label: Any = None,
    period: float | None = None,
    palette: Any = None,
    batch: Any = None,
    covariates: Any = None,
    errors: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """A tree laid out against position, with each row beside its branch.

    The height of a row within its branch is random. A branch with weak support is dashed.

    Parameters
    ----------
    model : fitted SubspaceTree
    X, label, period, palette, batch, covariates, errors, ax
        As for `curve`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from subcurve import SubspaceTree, datasets
    >>> X = datasets.make_tree(400, n_noise=2).X
    >>> [name.get_text() for name in dendrogram(SubspaceTree().fit(X), X).get_yticklabels()]
    ['lineage 0', 'lineage 1']
    """
    if not isinstance(model, SubspaceTree):
        raise TypeError(f"A dendrogram needs a fitted SubspaceTree; got {type(model).__name__}. Use curve or trends.")
    scene, branches = scene_of(model, X, batch, covariates, errors), model.branches_
    dots, lanes, n_lineages = scene.dots(label, period, palette), _lanes(branches), branches["lineage"].max() + 1
    ax = axes(ax, (7.0, min(2.4 + 0.5 * n_lineages, 12)))
    jitter = np.random.default_rng(0).uniform(-_JITTER, _JITTER, len(dots.index))
    dots.colours.draw(ax, dots.position, lanes[dots.branch] + jitter, 0.7, scene.reach)
    for lane, branch in zip(lanes[:-1], branches.itertuples(), strict=True):
        style = "--" if branch.support < WEAK_SUPPORT else "-"
        draw_line(
            ax, [branch.start, branch.start, branch.end], [lanes[branch.parent], lane, lane], INK, linestyle=style
        )
    mark_start(ax, np.array([0, lanes[-1]]))
    ax.set_yticks(range(n_lineages), [f"lineage {number}" for number in range(n_lineages)], size="small")
    ax.set(xlabel="position (distance from the root)", ylim=(n_lineages - 0.5, -0.5))
    ax.spines["left"].set_visible(False)
    ax.tick_params("y", length=0)
    dots.colours.explain(ax)
    return with_fonts(ax)


def _lanes(branches: pd.DataFrame) -> Array:
    """The height of each branch, and last of the root: a tip's lineage, or else the mean over the children."""
    lanes, parents = np.append(branches["lineage"].to_numpy(float), -1), branches["parent"].to_numpy()
    for branch in range(len(branches) - 1, -2, -1):  # Children come after their parent.
        if lanes[branch] < 0:
            lanes[branch] = lanes[:-1][parents == branch].mean()
    return lanes
