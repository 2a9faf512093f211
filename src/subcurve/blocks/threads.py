"""Keep BLAS on one thread while subcurve works: its matrices are too small to gain from more."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


class _SharedLimit:
    """A limit that is global to the process: the first caller in sets it, and the last one out lifts it."""

    def __init__(self) -> None:
        self.users = 0
        self.before: list[tuple[Any, int]] = []
        self.renew_lock()

    def renew_lock(self) -> None:
        self.lock = threading.Lock()


_shared = _SharedLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared.renew_lock)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    per_thread, per_process, _ = _libraries()
    with _shared.lock:
        if _shared.users == 0:
            _shared.before = _limit(per_process)
        _shared.users += 1
    before = _limit(per_thread)
    try:
        yield
    finally:
        _set(before)
        with _shared.lock:
            _shared.users -= 1
            if _shared.users == 0:
                _set(_shared.before)


@cache
def _libraries() -> tuple[list[Any], list[Any], ThreadpoolController]:
    """The BLAS libraries whose limit holds for one thread, the others, and a controller of none."""
    blas = ThreadpoolController().select(user_api="blas")
    per_thread = [
        library
        for library in blas.lib_controllers
        if library.internal_api == "mkl"
        or (library.internal_api == "openblas" and library.threading_layer == "openmp" and os.name != "nt")
    ]
    return per_thread, [other for other in blas.lib_controllers if other not in per_thread], blas.select(prefix=[])


def _limit(libraries: list[Any]) -> list[tuple[Any, int]]:
    before = [(library, count) for library in libraries if (count := library.num_threads) != 1]
    _set([(library, 1) for library, _ in before])
    return before


def _set(counts: list[tuple[Any, int]]) -> None:
    # Once a thread has set OpenBLAS, threadpoolctl ignores all others until that thread leaves a `with`.
    if counts:
        with _libraries()[2].limit():
            for library, count in counts:
                library.set_num_threads(count)
