"""Keep BLAS on one thread while subcurve works: its matrices are too small to gain from more."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController


class _SharedLimit:
    """The limit is global to the process, so the first caller in sets it and the last one out lifts it."""

    def __init__(self) -> None:
        self.users, self.limit = 0, ExitStack()
        self.renew_lock()

    def renew_lock(self) -> None:
        self.lock = threading.Lock()


_shared = _SharedLimit()
_controller = cache(ThreadpoolController)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared.renew_lock)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    with _shared.lock:
        if _shared.users == 0:
            _shared.limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _shared.users += 1
    try:
        yield
    finally:
        with _shared.lock:
            _shared.users -= 1
            if _shared.users == 0:
                _shared.limit.close()
