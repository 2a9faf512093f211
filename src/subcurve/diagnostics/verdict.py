"""What a fit found, in plain words."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from subcurve.diagnostics.tables import fitted_skeleton
from subcurve.direction import POOR_AGREEMENT
from subcurve.estimators.tree import SubspaceTree
from subcurve.io.messages import counted, quoted
from subcurve.skeleton.smoothing import LINE_DF

WEAK_SUPPORT = 0.7
_GRADES = ((8, "strong"), (4, "moderate"), (-np.inf, "weak"))  # by the least gain, in standard errors
_SCALINGS = {
    "none": "The columns were used in their own units.",
    "columns": "Each column was scaled to unit variance.",
    "abundance": "The rows were read as abundances: the fit used the square roots of each row's shares.",
}


def describe_fit(model: Any, feature_names: Any = None) -> str:
    """The shape of the data, how sure that is, and what to beware of.

    Parameters
    ----------
    model : fitted SubspaceCurve, PrincipalCurve or SubspaceTree
    feature_names : sequence of str, optional
        Names for the fitted columns, in place of the model's own.

    Returns
    -------
    str
        The first line opens with the shape, and goes on to the evidence, what was fitted and the scaling.
        Each further line is one finding, such as a gap, with its remedy.

    Examples
    --------
    >>> from subcurve import SubspaceCurve, datasets
    >>> describe_fit(SubspaceCurve().fit(datasets.make_curve("ellipse", 200).X)).partition(". ")[0]
    'The rows follow a closed loop'
    """
    fitted_skeleton(model)
    findings, results = model._fitted().judged.findings, pd.DataFrame(model.cv_results_)
    names = getattr(model, "feature_names_in_", None) if feature_names is None else feature_names
    if names is not None and np.shape(names) != (model.n_features_in_,):
        raise ValueError(
            f"feature_names must be one name for each of the {model.n_features_in_} columns; got {np.size(names)}."
        )
    opening = [*_shape(model, results, findings), *_fitted(model, findings), _SCALINGS[model.scaling_]]
    return "\n".join([" ".join(opening), *_weak_branches(model), *_findings(model, findings, names)])


def describe_shape(model: Any) -> str:
    """Of what was fitted, which need not be the shape of the data."""
    if _is_straight(model):
        return "a straight line"
    shape = "a closed loop" if model.closed_ else "a tree" if _has_branches(model) else "an open curve"
    return f"{shape} in {counted(model.n_dims_, 'dimension')}"


def _is_straight(model: Any) -> bool:
    return not model.closed_ and model.df_ <= LINE_DF and not _has_branches(model)


def _has_branches(model: Any) -> bool:
    return isinstance(model, SubspaceTree) and model.n_tips_ > 2


def _shape(model: Any, results: pd.DataFrame, findings: dict[str, float]) -> Iterator[str]:
    """The shape of the data, and then the evidence for it."""
    if model.shape_ == "groups":
        yield f"The rows fall into {findings['groups']:.0f} separate groups."
        yield "The gaps are wider than the groups themselves, so no rows show how one group leads to another."
    elif model.shape_ in ("curve", "loop", "tree"):
        ends = f" with {model.n_tips_} ends" if _has_branches(model) else ""
        shapes = {"curve": "an open curve", "loop": "a closed loop", "tree": f"a branching tree{ends}"}
        yield f"The rows follow {shapes[model.shape_]}."
        yield from _evidence(model, results)
    elif not isinstance(model.df, str) and np.max(model.df) <= LINE_DF:
        yield "No bend was tested, since a line was asked for."
    elif results.empty:
        yield "No bend could be tested, with so few rows or dimensions."
    elif model.shape_ == "cloud":
        yield "The rows form a cloud with no single order."
        yield "They spread in several directions, and no curve, loop or tree clearly stands out on held-out rows."
    elif "score" in results and isinstance(model.df, str) and getattr(model, "method", None) != "eigenvalue":
        yield "The rows lie along a straight line."
        yield "They spread mainly in one direction, and no bend does clearly better on held-out rows."
    else:  # Only the full search tells a line from a cloud.
        yield "The rows do not support a bend."


def _evidence(model: Any, results: pd.DataFrame) -> Iterator[str]:
    ratio = np.exp(min(model.nonlinearity_, 20))
    likelier = f"{ratio - 1:.0%} more likely" if ratio < 2 else f"{float(f'{ratio:.2g}'):,.10g} times as likely"
    likelier = "over 1,000 times as likely" if ratio > 1_000 else likelier
    measure = (
        f"a typical held-out row is {likelier} under this shape {'than' if ratio < 2 else 'as'} "
        "under the best straight model."
    )
    if "standard_error" not in results or not results["chosen"].any():
        yield measure.capitalize()
        return
    chosen = results[results["chosen"]].iloc[0]
    grade = next(word for least, word in _GRADES if model.nonlinearity_ >= least * max(chosen["standard_error"], 1e-12))
    yield f"The evidence against a straight line is {grade}: {measure}"
    if model.shape_ == "tree" and chosen.get("n_tips", 2) > 2:
        measures = ["score", "nonlinearity"]
        is_close = (results[measures] > chosen[measures].astype(float) - chosen["standard_error"]).all(axis=1)
        if (is_close & (results["n_tips"] <= 2)).any():
            yield "A curve without branches scores about as well, so the branches are in doubt."


def _fitted(model: Any, findings: dict[str, float]) -> Iterator[str]:
    """What was fitted, where that is not simply the shape of the data."""
    pinned = getattr(model, "start", None) is not None or getattr(model, "end", None) is not None
    if _is_straight(model):
        course = "through the pinned point" if pinned else "along the main trend of the rows"
        doubt = "; another direction might serve as well" if model.shape_ == "cloud" and not pinned else ""
        yield f"The fit is a straight line, and positions run {course}{doubt}."
    elif not model.curved_ and (asked := _request(model, pinned)):
        doubted = "shape" if findings.get("times_followed") else "shape and order"
        yield f"The fit is {describe_shape(model)} only because {asked}, so its {doubted} may be noise."
    elif model.shape_ in ("line", "cloud", "groups"):
        yield f"The fit is {describe_shape(model)}, and gives only a rough order."
    elif model.shape_ != "tree" and _has_branches(model):
        yield f"The fit is {describe_shape(model)}, but its branches are in doubt."
    elif model.shape_ == "loop" and not model.closed_:
        yield "The fit is an open curve, cut somewhere on the loop; closed=True (--closed) joins its ends."
    elif model.shape_ != "loop" and model.closed_:
        yield "The fit is a closed loop, part of which may hold no rows."
    if model.shape_ == "tree" and not _has_branches(model):
        # Only a fit that leaves branches out has to count their rows as clutter.
        if model._model.mixture.clutter_share:
            yield "This fit follows one main path, and flags rows that are far from it as outliers."
        else:
            yield "This fit gives one average order for all branches."
        remedy = "Set n_tips (--tips) to get" if isinstance(model, SubspaceTree) else "SubspaceTree (--tree) gives"
        yield f"{remedy} the branches."
    elif isinstance(model, SubspaceTree) and not _has_branches(model):
        inside = len(model._model.curve.graph.lineages) > 1
        yield "No fork was found" + ", but the root lies between the two ends, so there are two lineages" * inside + "."


def _request(model: Any, pinned: bool) -> str | None:
    """The setting that made a fit bend."""
    requests = {
        "a loop was asked for": model.closed_,
        "an end was pinned": pinned,
        "n_tips was set": _has_branches(model) and not isinstance(model.n_tips, str),
        "its df was fixed": not isinstance(model.df, str),
    }
    return next((words for words, made in requests.items() if made), None)


def _weak_branches(model: Any) -> Iterator[str]:
    if _has_branches(model):
        branches = model.branches_
        weak = branches.loc[(branches["lineage"] >= 0) & (branches["support"] < WEAK_SUPPORT), "lineage"]
        if len(weak):
            yield (
                f"The last branch of lineage{'s' * (len(weak) > 1)} {', '.join(map(str, weak))} is hardly longer "
                "than the noise is wide, and may not be real. Fewer n_tips (--tips) give a simpler tree."
            )


def _findings(model: Any, found: dict[str, float], names: Any) -> Iterator[str]:
    if "groups" in found:
        column = int(found["group_column"])
        name = f"column {column} (counting from 0)" if names is None else quoted(list(names)[column])
        lead = "The two" if model.shape_ == "groups" else f"The rows fall into {found['groups']:.0f} groups. The two"
        yield (
            f"{lead} largest groups differ most in {name}. If that is an angle that wraps round, unwrap it or give "
            "its sine and cosine. If the groups are batches, give batch= (--batch); otherwise fit each on its own."
        )
    if "gap_share" in found:
        yield (
            f"The curve crosses a gap with no rows, {found['gap_share']:.0%} of its length, which begins "
            f"{found['gap_from_end']:.0%} of the way from the nearer end. Its course there is a guess: check "
            "that the rows on both sides belong together."
        )
    if "searched" in found:
        yield (
            f"Only the {found['searched']:,.0f} widest of {found['directions']:,.0f} directions could be searched, "
            "so a quieter curve could be missed. More rows, or fewer irrelevant columns, would help."
        )
    if "most_df" in found:
        yield (
            f"The fit is as flexible as this many rows allow (df {found['most_df']:.0f}), so it may cut corners. "
            "More rows would help."
        )
    if "time_agreement" in found:
        measure = f"(rank agreement {found['time_agreement']:.2f}, where 1 is complete)"
        if found.get("times_followed"):
            yield f"Held-out rows follow their known times {measure}."
        else:
            yield (
                f"Held-out rows do not follow their known times {measure}, so position is no measure of time. "
                "Check that the times belong to these rows, or fit without time= (--time)."
            )
    if "confounded_batch" in found:
        yield (
            f"Batch {quoted(model.batches_[int(found['confounded_batch'])])} cannot be told from position: its offset "
            "and its place along the fit could stand in for each other. Rows that overlap with another batch, or "
            "known times (time=, --time), would settle it."
        )
    if "orient_agreement" in found:
        agreement = found["orient_agreement"]
        measure = f"the values that set the direction (rank agreement {agreement:.2f}, where 1 is complete)"
        if agreement >= POOR_AGREEMENT:
            yield f"Position follows {measure}."
        else:
            yield f"Position hardly follows {measure}. Given as time= (--time), they would shape the fit itself."
    if "root_share" in found:
        yield (
            f"The rows given as the start lie {found['root_share']:.0%} of the way along the curve, so position is "
            "not the distance from them. SubspaceTree (--tree) can put its root there."
        )
