"""How every kernel is compiled.

Kernels are serial and release the GIL, so that callers may fork or use threads. A kernel calls only
kernels of its own file, because Numba's cache does not notice changes in other files.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable)

# Reordering sums lets loops use vector instructions; NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "inline": "always",  # Otherwise a callee rounds differently when fresh than when loaded from the cache.
}


def kernel(function: Function) -> Function:
    """Compile `function` on first use, and keep the result on disk where that is possible."""
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # No cache directory is writable.
        return cast(Function, numba.njit(**_OPTIONS)(function))
