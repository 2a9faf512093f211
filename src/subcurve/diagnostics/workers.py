"""Run tasks in other processes, without losing their warnings."""

import os
import warnings
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from joblib import Parallel, delayed

from subcurve.blocks.threads import one_blas_thread

Task = TypeVar("Task")
Result = TypeVar("Result")


def run_all(function: Callable[[Task], Result], tasks: Iterable[Task], n_jobs: int, shared: bool) -> list[Result]:
    """The results in order. Threads serve instead if the tasks have much that is `shared`, and too large to send."""
    # As memory maps, the arrays of every task would stay on disk until the last one ended.
    workers = Parallel(n_jobs, prefer="threads" if shared else "processes", max_nbytes=None, batch_size=1)
    results = []
    shown: dict[Any, Any] = {}
    for result, caught in workers(delayed(_run)(function, task, os.getpid()) for task in tasks):
        results.append(result)
        for message, category, filename, line in caught:
            warnings.warn_explicit(message, category, filename, line, registry=shown)
    return results


def _run(function: Callable[[Task], Result], task: Task, caller: int) -> tuple[Result, list[tuple[Any, ...]]]:
    with one_blas_thread():
        if os.getpid() == caller:  # The user's own filters apply here, and changing them is not safe on threads.
            return function(task), []
        with warnings.catch_warnings(record=True, action="always") as caught:
            result = function(task)
    return result, [(str(each.message), each.category, each.filename, each.lineno) for each in caught]
