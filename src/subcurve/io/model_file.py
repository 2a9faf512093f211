"""The model file: one JSON document with a checksum. docs/model-file.md describes it.

JSON holds no code, states no sizes to allocate, and writes every float so that it reads back exactly.
"""

import hashlib
import json
import os
import sys
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from subcurve.arrays import Array, squared_norms
from subcurve.background import Background
from subcurve.blocks.scaler import Scaler
from subcurve.blocks.scalings import SCALINGS
from subcurve.fitting.mixture import MAX_DIMS, Clutter, Mixture
from subcurve.io.atomic import StrPath, atomic_write
from subcurve.io.migrations import from_version_1
from subcurve.io.model_fields import Fields, encode
from subcurve.known.clock import TIME_KINDS, Clock
from subcurve.known.completion import Factors
from subcurve.known.effects import Effects
from subcurve.model import CurveModel
from subcurve.result import SHAPES, DecompositionResult, LinearMap, Result, SubspaceResult, Verdict
from subcurve.skeleton.graph import Graph
from subcurve.skeleton.skeleton import Skeleton

VERSION = 2
MAX_BYTES = 2**30
_MAGIC = b"subcurve-model"
_MAX_VERTICES = 100_000
_MAX_BRANCHES = 200
_ANY, _TINY, _ROUNDING = sys.float_info.max, 1e-100, 1e-14
_PAIRED_FINDINGS = (("groups", "group_column"), ("gap_share", "gap_from_end"), ("searched", "directions"))

State = Result | SubspaceResult | DecompositionResult


@dataclass(frozen=True)
class SavedModel:
    estimator: str
    params: dict[str, Any]
    n_columns: int
    column_names: list[str] | None
    state: State


def write_model(path: StrPath, estimator: str, params: dict[str, Any], names: Array | None, state: State) -> None:
    contents = model_bytes(estimator, params, names, state)
    with atomic_write(path) as file:
        file.write(contents)


def model_bytes(estimator: str, params: dict[str, Any], names: Array | None, state: State) -> bytes:
    # A random generator and a starting order belong to one run and its rows, not to the model.
    params = {
        name: value.tolist() if hasattr(value, "tolist") else list(value) if isinstance(value, range) else value
        for name, value in params.items()
        if not (name == "init" and not isinstance(value, str))
        and not isinstance(value, np.random.Generator | np.random.RandomState)
    }
    document = {
        "estimator": estimator,
        "params": params,
        "column_names": None if names is None else list(names),
    }
    body = json.dumps({**document, "fit": _fields_of(state)}, default=encode, allow_nan=False).encode()
    if len(body) > MAX_BYTES:
        raise ValueError(
            f"This model needs more than the {MAX_BYTES >> 30} GiB that a file may hold. Use fewer columns."
        )
    return b"%s %d %s\n%s" % (_MAGIC, VERSION, hashlib.sha256(body).hexdigest().encode(), body)


def read_model(path: StrPath) -> SavedModel:
    with open(path, "rb") as file:
        return parse_model(file, os.fstat(file.fileno()).st_size, path)


def parse_model(file: BinaryIO, size: int, path: StrPath) -> SavedModel:
    """`path` only names the model in messages."""
    head = file.readline(200).split()
    if len(head) < 2 or head[0] != _MAGIC or not head[1].isdigit():
        raise ValueError(f"{os.fspath(path)!r} is not a subcurve model. Give a file written by save or --save.")
    if int(head[1]) > VERSION:
        raise ValueError(
            f"{os.fspath(path)!r} has format version {int(head[1])}, from a newer subcurve; this one reads "
            f"up to version {VERSION}. Upgrade subcurve."
        )
    if size > MAX_BYTES + 200:
        raise damaged(path, f"it is larger than the limit of {MAX_BYTES >> 30} GiB")
    body = file.read(size or MAX_BYTES)  # A pipe has no size.
    if int(head[1]) < 1 or head[2:] != [hashlib.sha256(body).hexdigest().encode()]:
        raise damaged(path, "its checksum does not match")
    try:
        document = Fields(json.loads(body))
        return _saved_model(from_version_1(document) if int(head[1]) == 1 else document)
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise damaged(path, ascii(str(error))[1:-1][:200]) from None


def damaged(path: StrPath, cause: str) -> ValueError:
    return ValueError(f"The model {os.fspath(path)!r} is damaged: {cause}. Restore it from a copy, or fit again.")


def _fields_of(state: State) -> dict[str, Any]:
    """The names here are the file format, and stay the same when the classes change."""
    if isinstance(state, DecompositionResult):
        return {"curves": [_fields_of(curve) for curve in state.curves], **_linear_fields(state.linear)}
    rounds = {"n_iter": state.n_iter, "converged": bool(state.converged), "sigma": state.sigma}
    if isinstance(state, SubspaceResult):
        return {
            **_linear_fields(state.linear),
            **rounds,
            "eigenvalue": state.eigenvalue,
            "cv_results": _lists(state.results),
        }
    model, mixture, verdict = state.model, state.model.mixture, state.judged
    return {
        **_linear_fields(LinearMap(model.scaler, model.unit, model.loadings)),
        **rounds,
        "projection": model.projection,
        "skeleton": _skeleton_fields(model.curve),
        "metric": model.metric,
        "mixture": {
            **_skeleton_fields(mixture.skeleton),
            "mass": mixture.mass,
            "width": mixture.width,
            "noise": mixture.noise,
            "tail": mixture.tail,
            "edge_spread": mixture.edge_spread,
            "clutter_share": mixture.clutter_share,
            "clutter_centre": mixture.clutter.centre,
            "clutter_spread": mixture.clutter.spread,
        },
        "axes": model.background.axes,
        "variances": model.background.variances,
        "rest_variance": model.background.rest,
        "n_rows": model.background.size,
        "limits": model.limits,
        **_known_fields(model),
        "scaling": state.scaling,
        "shape": verdict.shape,
        "findings": {name: value for name, value in verdict.findings.items() if name not in state.orientation},
        "orientation": state.orientation,
        "df": state.df,
        "curved": bool(verdict.curved),
        "nonlinearity": verdict.nonlinearity,
        "cv_results": _lists(verdict.results),
    }


def _known_fields(model: CurveModel) -> dict[str, Any]:
    factors, effects, clock = model.factors, model.effects, model.clock
    return {
        "factors": factors and {"loadings": factors.loadings, "uniqueness": factors.uniqueness},
        "effects": effects and {"labels": effects.labels, "centre": effects.centre, "shifts": effects.shifts},
        "clock": clock and {"times": clock.times, "period": clock.period, "kind": clock.kind},
    }


def _skeleton_fields(skeleton: Skeleton) -> dict[str, Any]:
    return {"vertices": skeleton.vertices, "parents": skeleton.graph.parents, "closed": bool(skeleton.closed)}


def _linear_fields(linear: LinearMap) -> dict[str, Any]:
    scaler = linear.scaler
    return {
        "centre": scaler.centre,
        "scale": scaler.scale,
        "total": scaler.total,
        "unit": linear.unit,
        "components": linear.components,
    }


def _lists(results: dict[str, Array]) -> dict[str, list[Any]]:
    return {name: values.tolist() for name, values in results.items()}


def _saved_model(document: Fields) -> SavedModel:
    estimator, fit = document.get("estimator", str), Fields(document.get("fit", dict))
    linear = _linear(fit, None)
    n_columns = len(linear.scaler.centre)
    state: State | None = None
    if estimator in ("PrincipalCurve", "SubspaceCurve", "SubspaceTree"):
        state = _result(fit, n_columns, estimator == "SubspaceTree")
    elif estimator == "KernelSubspace" and len(linear.components):
        rounds = fit.get("n_iter", int), fit.get("converged", bool)
        state = SubspaceResult(
            linear, fit.positive("sigma"), fit.number("eigenvalue"), *rounds, fit.table("cv_results")
        )
    elif estimator == "CurveDecomposition":
        state = DecompositionResult(
            tuple(_result(Fields(c), n_columns, False) for c in fit.get("curves", list)), linear
        )
    if state is None:
        raise ValueError("it names no known estimator")
    names = document.get("column_names", list | None)
    if names is not None and (len(names) != n_columns or not all(isinstance(name, str) for name in names)):
        raise ValueError("its column names do not match its columns")
    return SavedModel(estimator, document.get("params", dict), n_columns, names, state)


def _linear(fit: Fields, n_columns: int | None) -> LinearMap:
    centre = fit.array("centre", n_columns, most=_ANY)
    scaler = Scaler(centre, fit.array("scale", len(centre), least=1e-200, most=_ANY), fit.optional("total"))
    return LinearMap(scaler, fit.positive("unit"), fit.array("components", None, len(centre)))


def _result(fit: Fields, n_columns: int, is_tree: bool) -> Result:
    linear = _linear(fit, n_columns)
    n_dims = len(linear.components)
    if not 1 <= n_dims <= MAX_DIMS:
        raise ValueError("its subspace has an impossible size")
    curve, mixture = _skeleton(fit.part("skeleton"), n_dims), _mixture(fit.part("mixture"), n_dims)
    if curve.closed if is_tree else len(curve.graph.counts) > 1:
        raise ValueError("its skeleton does not suit its estimator")
    variances = fit.array("variances", None, least=_TINY)
    background = Background(
        fit.array("axes", n_columns, len(variances)), variances, fit.positive("rest_variance"), fit.positive("n_rows")
    )
    projection, metric = fit.array("projection", n_columns, n_dims), fit.array("metric", n_dims, n_dims)
    limits = fit.array("limits", 3, least=_TINY, most=_ANY)
    model = CurveModel(
        linear.scaler,
        linear.unit,
        projection,
        linear.components,
        curve,
        metric,
        mixture,
        background,
        limits,
        *_known(fit, n_columns, len(mixture.mass)),
    )
    with np.errstate(all="ignore"):
        _check_covariance(projection.T @ background.times(projection))
        _check_covariance(model.covariance)
    verdict = Verdict(
        fit.get("curved", bool),
        fit.number("nonlinearity"),
        fit.table("cv_results"),
        fit.one_of("shape", SHAPES),
        fit.numbers("findings"),
    )
    _check_findings(verdict.findings | fit.numbers("orientation"), verdict.shape, model)
    _check_trials(verdict.results)
    rounds = fit.get("n_iter", int), fit.get("converged", bool)
    return Result(
        model,
        fit.positive("df"),
        *rounds,
        verdict,
        fit.optional("sigma"),
        fit.one_of("scaling", SCALINGS),
        fit.numbers("orientation"),
    )


def _check_findings(found: dict[str, float], shape: str, model: CurveModel) -> None:
    counts = {
        "group_column": len(model.projection),
        "confounded_batch": len(model.effects.labels) if model.effects else 0,
    }
    is_lone = any((one in found) != (other in found) for one, other in _PAIRED_FINDINGS)
    is_outside = any(not 0 <= found[name] < count for name, count in counts.items() if name in found)
    if is_lone or is_outside or (shape == "groups" and "groups" not in found):
        raise ValueError("its findings are impossible")


def _check_trials(results: dict[str, Array]) -> None:
    """The verdict reads these columns."""
    needed = {"standard_error", "chosen"} if "standard_error" in results else set()
    if needed and "n_tips" in results:
        needed |= {"n_tips", "score", "nonlinearity"}
    for name in sorted(needed):
        if name not in results or results[name].dtype.kind not in ("b" if name == "chosen" else "fi"):
            raise ValueError(f"field cv_results has no usable column {name}")


def _known(fit: Fields, n_columns: int, n_edges: int) -> tuple[Factors | None, Effects | None, Clock | None]:
    factors = effects = clock = None
    if part := fit.optional_part("factors"):
        factors = Factors(part.array("loadings", n_columns, None), part.array("uniqueness", n_columns, least=_TINY))
        if factors.loadings.shape[1] >= n_columns:
            raise ValueError("it has more factors than columns")
        if (factors.uniqueness < _ROUNDING * squared_norms(factors.loadings)).any():
            raise ValueError("its factors leave a column no noise")
    if part := fit.optional_part("effects"):
        labels, centre = tuple(part.get("labels", list)), part.array("centre", None, most=1e200)
        if not all(isinstance(label, str) for label in labels) or len(set(labels)) < len(labels):
            raise ValueError("its batch labels are not distinct words")
        effects = Effects(labels, centre, part.array("shifts", len(labels) + len(centre), n_columns))
    if part := fit.optional_part("clock"):
        clock = Clock(part.array("times", n_edges, most=_ANY), part.optional("period"), part.one_of("kind", TIME_KINDS))
    return factors, effects, clock


def _skeleton(fields: Fields, n_dims: int) -> Skeleton:
    vertices = fields.array("vertices", None, n_dims)
    if not 2 <= len(vertices) <= _MAX_VERTICES:
        raise ValueError("its skeleton has an impossible size")
    parents, closed = fields.array("parents", len(vertices) - 1), fields.get("closed", bool)
    # Kernels index by these without checking. In depth-first order each parent lies on the way to the last vertex.
    way = [0]
    for vertex, parent in enumerate(parents.tolist(), 1):
        while way and way[-1] != parent:
            way.pop()
        if not way or (closed and parent != vertex - 1):
            raise ValueError("its vertices are joined in an impossible way")
        way.append(vertex)
    skeleton = Skeleton(vertices, Graph(parents.astype(np.int64), closed))
    if skeleton.length == 0 or len(skeleton.graph.counts) > _MAX_BRANCHES:
        raise ValueError("its skeleton is impossible")
    return skeleton


def _mixture(fields: Fields, n_dims: int) -> Mixture:
    skeleton, tail = _skeleton(fields, n_dims), fields.get("tail", int)
    mass = fields.array("mass", len(skeleton.lengths), least=1e-300)
    width = fields.array("width", len(mass), least=1e-2, most=1e2)
    noise, spread = (_check_covariance(fields.array(name, n_dims, n_dims)) for name in ("noise", "clutter_spread"))
    share, edge_spread = fields.number("clutter_share"), fields.number("edge_spread")
    whole_power = 3 <= tail <= 20 and (tail + n_dims) % 2 == 0
    if not (whole_power and abs(mass.sum() - 1) < 1e-9 and 0 <= share < 1 and 0 <= edge_spread <= 1):
        raise ValueError("its density is impossible")
    return Mixture(
        skeleton, mass, noise, width, Clutter(fields.array("clutter_centre", n_dims), spread), share, tail, edge_spread
    )


def _check_covariance(matrix: Array) -> Array:
    """It must stay positive definite through rounding, whatever the sizes of its variances."""
    if np.isfinite(matrix).all() and matrix.diagonal().min() > _TINY:
        deviations = np.sqrt(matrix.diagonal())
        if np.linalg.eigvalsh(matrix / deviations / deviations[:, None])[0] > _ROUNDING:
            return matrix
    raise ValueError("its density is impossible")
