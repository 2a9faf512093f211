"""How every kernel is compiled.

Kernels are serial and release the GIL, so that callers may fork or use threads. A kernel calls only
kernels of its own file, because Numba's cache does not notice changes in other files.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable)

# Reordering sums lets loops use vector instructions; NaN and infinity keep their meaning.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "inline": "always",  # Otherwise a callee rounds differently when fresh than when loaded from the cache.
}


class _OptionalCache(FunctionCache):
    """Numba's own cache lets a full disk, or a file of another user, abort the call that compiles."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(OSError):
            return super().load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except OSError:
            with suppress(OSError):
                self.flush()  # The index is written first, and might now point at older code.


def kernel(function: Function) -> Function:
    """Compile `function` on first use, and keep the result on disk where that is possible."""
    compiled: Any = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError, OSError):  # No cache directory is writable.
        compiled._cache = _OptionalCache(function)  # What `cache=True` does, with our class.
    return cast(Function, compiled)
