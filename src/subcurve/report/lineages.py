"""The part of the report that describes a tree's branches."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from subcurve import plot
from subcurve.diagnostics.verdict import WEAK_SUPPORT
from subcurve.plot.labels import class_names, read_label
from subcurve.report.markup import element, figure, table
from subcurve.report.subject import Subject


def describe_lineages(subject: Subject, label: Any) -> Iterator[str]:
    branches = subject.model.branches_
    yield element("h2", "The lineages")
    caption = "The tree against position. A lineage runs from the root to one tip. A dashed branch has weak support."
    height = min(2.2 + 0.5 * subject.model.n_tips_, 12)
    yield figure(subject.picture(plot.dendrogram, **subject.colours), height, caption)
    yield element(
        "p",
        f"Support is the chance that a branch's rows can be told from the rest of the tree. Below {WEAK_SUPPORT}, "
        "the branch is hardly longer than the noise is wide.",
    )
    columns = {
        "Branch": branches.index,
        "Grows from": [parent if parent >= 0 else "root" for parent in branches["parent"]],
        "Ends lineage": [lineage if lineage >= 0 else "" for lineage in branches["lineage"]],
        "Rows": branches["share"].map("{:.0%}".format),
        "Support": branches["support"].map("{:.2f}".format),
    }
    n_rows = len(subject.scene.rows)
    classes = None if label is None else read_label(label, n_rows, most_classes=n_rows)
    if isinstance(classes, pd.Categorical):
        named = pd.Series(np.array([*class_names(classes), None], object)[classes.codes])
        on = subject.model.predict(subject.X, **subject.known)
        columns["Mostly"] = [_commonest(named[on == branch]) for branch in branches.index]
    yield table(zip(*columns.values(), strict=True), list(columns))


def _commonest(classes: pd.Series) -> str:
    shares = classes.value_counts(normalize=True).head(3)
    return ", ".join(f"{name} ({share:.0%})" for name, share in shares.items() if share >= min(0.1, shares.max()))
