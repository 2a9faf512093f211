"""The model file: one JSON document with a checksum. docs/model-file.md describes it.

JSON holds no code, states no sizes to allocate, and writes every float so that it reads back exactly.
"""

import hashlib
import json
import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from subcurve.arrays import Array
from subcurve.blocks.frame import Frame
from subcurve.geometry.mixture import Mixture
from subcurve.geometry.polyline import Polyline
from subcurve.io.atomic import StrPath, atomic_write
from subcurve.io.model_fields import Fields, encode
from subcurve.model import Background, CurveModel
from subcurve.outcome import DecompositionOutcome, LinearMap, Outcome, SubspaceOutcome, Verdict

VERSION = 1
MAX_BYTES = 2**30
_MAGIC = b"subcurve-model"
_MAX_VERTICES = 10_000
_MAX_DIMS = 100

State = Outcome | SubspaceOutcome | DecompositionOutcome


@dataclass(frozen=True)
class SavedModel:
    estimator: str
    params: dict[str, Any]
    n_columns: int
    column_names: list[str] | None
    state: State


def write_model(path: StrPath, estimator: str, params: dict[str, Any], names: Array | None, state: State) -> None:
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
    with atomic_write(path) as file:
        file.write(b"%s %d %s\n%s" % (_MAGIC, VERSION, hashlib.sha256(body).hexdigest().encode(), body))


def read_model(path: StrPath) -> SavedModel:
    with open(path, "rb") as file:
        head = file.readline(200).split()
        if len(head) < 2 or head[0] != _MAGIC or not head[1].isdigit():
            raise ValueError(f"{os.fspath(path)!r} is not a subcurve model. Give a file written by save or --save.")
        if int(head[1]) > VERSION:
            raise ValueError(
                f"{os.fspath(path)!r} has format version {int(head[1])}, from a newer subcurve; this one reads "
                f"up to version {VERSION}. Upgrade subcurve."
            )
        size = os.fstat(file.fileno()).st_size
        if size > MAX_BYTES + 200:
            raise damaged(path, f"it is larger than the limit of {MAX_BYTES >> 30} GiB")
        body = file.read(size or MAX_BYTES)  # A pipe has no size.
    if int(head[1]) < 1 or head[2:] != [hashlib.sha256(body).hexdigest().encode()]:
        raise damaged(path, "its checksum does not match")
    try:
        return _saved_model(Fields(json.loads(body)))
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise damaged(path, ascii(str(error))[1:-1][:200]) from None


def damaged(path: StrPath, cause: str) -> ValueError:
    return ValueError(f"The model {os.fspath(path)!r} is damaged: {cause}. Restore it from a copy, or fit again.")


def _fields_of(state: State) -> dict[str, Any]:
    """The names here are the file format, and stay the same when the classes change."""
    if isinstance(state, DecompositionOutcome):
        return {"curves": [_fields_of(curve) for curve in state.curves], **_linear_fields(state.linear)}
    rounds = {"n_iter": state.n_iter, "converged": bool(state.converged), "sigma": state.sigma}
    if isinstance(state, SubspaceOutcome):
        return {
            **_linear_fields(state.linear),
            **rounds,
            "eigenvalue": state.eigenvalue,
            "cv_results": _lists(state.results),
        }
    model, verdict = state.model, state.judged
    return {
        **_linear_fields(LinearMap(model.frame, model.unit, model.loadings)),
        **rounds,
        "reader": model.reader,
        "closed": bool(model.curve.closed),
        "vertices": model.curve.vertices,
        "metric": model.metric,
        "nodes": model.mixture.curve.vertices,
        "mass": model.mixture.mass,
        "noise": model.mixture.noise,
        "axes": model.background.axes,
        "variances": model.background.variances,
        "rest_variance": model.background.rest,
        "reach": model.reach,
        "outside_reach": model.outside_reach,
        "df": state.df,
        "curved": bool(verdict.curved),
        "nonlinearity": verdict.nonlinearity,
        "cv_results": _lists(verdict.results),
    }


def _linear_fields(linear: LinearMap) -> dict[str, Any]:
    frame = linear.frame
    return {
        "centre": frame.centre,
        "scale": frame.scale,
        "unit": linear.unit,
        "components": linear.components,
    }


def _lists(results: dict[str, Array]) -> dict[str, list[Any]]:
    return {name: values.tolist() for name, values in results.items()}


def _saved_model(document: Fields) -> SavedModel:
    estimator, fit = document.get("estimator", str), Fields(document.get("fit", dict))
    linear = _linear(fit, None)
    n_columns = len(linear.frame.centre)
    state: State | None = None
    if estimator in ("PrincipalCurve", "SubspaceCurve"):
        state = _outcome(fit, n_columns)
    elif estimator == "KernelSubspace" and len(linear.components):
        rounds = fit.get("n_iter", int), fit.get("converged", bool)
        state = SubspaceOutcome(
            linear, fit.positive("sigma"), fit.number("eigenvalue"), *rounds, fit.table("cv_results")
        )
    elif estimator == "CurveDecomposition":
        state = DecompositionOutcome(tuple(_outcome(Fields(c), n_columns) for c in fit.get("curves", list)), linear)
    if state is None:
        raise ValueError("it names no known estimator")
    names = document.get("column_names", list | None)
    if names is not None and (len(names) != n_columns or not all(isinstance(name, str) for name in names)):
        raise ValueError("its column names do not match its columns")
    return SavedModel(estimator, document.get("params", dict), n_columns, names, state)


def _linear(fit: Fields, n_columns: int | None) -> LinearMap:
    centre = fit.array("centre", n_columns)
    frame = Frame(centre, fit.array("scale", len(centre), positive=True))
    if frame.scale.min(initial=1) < 1e-200:
        raise ValueError("field scale is too small to divide by")
    return LinearMap(frame, fit.positive("unit"), fit.array("components", None, len(centre)))


def _outcome(fit: Fields, n_columns: int) -> Outcome:
    linear, closed = _linear(fit, n_columns), fit.get("closed", bool)
    n_dims = len(linear.components)
    curve, nodes = (Polyline(fit.array(name, None, n_dims), closed) for name in ("vertices", "nodes"))
    if not 1 <= n_dims <= _MAX_DIMS or not all(2 <= len(line.vertices) <= _MAX_VERTICES for line in (curve, nodes)):
        raise ValueError("its curve has an impossible size")
    mixture = Mixture(nodes, fit.array("mass", len(nodes.vertices), positive=True), fit.array("noise", n_dims, n_dims))
    variances = fit.array("variances", None, positive=True)
    background = Background(fit.array("axes", n_columns, len(variances)), variances, fit.positive("rest_variance"))
    reader, metric = fit.array("reader", n_columns, n_dims), fit.array("metric", n_dims, n_dims)
    with np.errstate(all="ignore"):
        sound = 0 < curve.length < np.inf and abs(mixture.mass.sum() - 1) < 1e-9
        spreads = (mixture.noise, reader.T @ background.times(reader))
        if not sound or not all(np.isfinite(s).all() and np.linalg.cholesky(s).diagonal().all() for s in spreads):
            raise ValueError("its curve or its density is impossible")
    model = CurveModel(
        linear.frame, linear.unit, reader, linear.components, curve, metric, mixture, background,
        fit.positive("reach"), fit.positive("outside_reach"),
    )  # fmt: skip
    verdict = Verdict(fit.get("curved", bool), fit.number("nonlinearity"), fit.table("cv_results"))
    sigma = None if fit.get("sigma", float | int | None) is None else fit.positive("sigma")
    return Outcome(model, fit.positive("df"), fit.get("n_iter", int), fit.get("converged", bool), verdict, sigma)
