"""Find the curve hidden in a table of numbers and give each row its place along it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from subcurve.estimators.curves import PrincipalCurve, SubspaceCurve
    from subcurve.estimators.decomposition import CurveDecomposition
    from subcurve.estimators.kernel_subspace import KernelSubspace
    from subcurve.estimators.loading import load
    from subcurve.estimators.tree import SubspaceTree

__all__ = ["CurveDecomposition", "KernelSubspace", "PrincipalCurve", "SubspaceCurve", "SubspaceTree", "load"]

# Everything is imported on first use: scikit-learn alone takes a second, which `--help` cannot afford.
_HOMES = {
    "CurveDecomposition": "decomposition",
    "KernelSubspace": "kernel_subspace",
    "PrincipalCurve": "curves",
    "SubspaceCurve": "curves",
    "SubspaceTree": "tree",
    "load": "loading",
}
_SUBMODULES = ("datasets", "diagnostics", "pl", "plot", "report", "tl")


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"subcurve.estimators.{_HOMES[name]}"), name)
    if name in _SUBMODULES:
        return import_module(f"subcurve.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version("subcurve")
    raise AttributeError(f"module 'subcurve' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBMODULES, "__version__"]
