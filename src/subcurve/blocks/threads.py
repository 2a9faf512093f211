"""Threads for whole tasks, and one for BLAS within each: its matrices are too small to gain from more."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

MOST_THREADS = 256
Task = TypeVar("Task")
Result = TypeVar("Result")


def in_threads(function: Callable[[Task], Result], tasks: Sequence[Task], n_threads: int) -> Iterable[Result]:
    """The results in order. On one thread, a result that is not read is not worked out."""
    if min(n_threads, len(tasks)) <= 1:
        return map(function, tasks)
    results: list[Any] = [None] * len(tasks)
    waiting = iter(range(len(tasks)))

    def work() -> None:
        try:
            for index in waiting:
                results[index] = function(tasks[index])
        finally:
            deque(waiting, 0)  # After an error, the others stop too.

    # The caller works as well, so a helper that is slow to wake, or busy with another fit, holds nothing up.
    helpers = [_pool().submit(work) for _ in range(min(n_threads, len(tasks)) - 1)]
    work()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return results


@cache
def _pool() -> ThreadPoolExecutor:
    """It is kept, since a new thread's first steps take a millisecond or more. It grows only as needed."""
    return ThreadPoolExecutor(MOST_THREADS, "subcurve", initializer=lambda: _limit(_libraries()[0]))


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
    os.register_at_fork(after_in_child=_pool.cache_clear)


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
