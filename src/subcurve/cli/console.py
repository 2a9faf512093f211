"""How the command talks on standard error, and how it stops."""

import os
import signal
import sys
import threading
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from subcurve.io.atomic import discard_unfinished
from subcurve.io.messages import printable

_STOPPING = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


def say(text: str) -> None:
    """Losing a message is no reason to lose the results, so a broken standard error is ignored."""
    if sys.stderr is not None:
        with suppress(OSError):
            print(*map(printable, text.split("\n")), sep="\n", file=sys.stderr)


def inform(args: Namespace, text: str) -> None:
    if not args.quiet:
        say(text)


def shows_progress(args: Namespace) -> bool:
    return not args.quiet and sys.stderr is not None and sys.stderr.isatty()


@contextmanager
def guarded() -> Iterator[None]:
    """Within this, a warning is one plain line, and a signal or a failed stream ends without a traceback."""
    shown = set()

    def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
        line = " ".join(str(message).split())
        if line not in shown:
            shown.add(line)
            say(f"subcurve: warning: {line}")

    with ExitStack() as cleanup, warnings.catch_warnings():
        warnings.showwarning = show_warning
        for number in _STOPPING if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) not in (signal.SIG_IGN, None):  # as under nohup
                cleanup.callback(signal.signal, number, signal.signal(number, _stop))
        cleanup.callback(_drop_unwritable_output)
        yield


def _stop(number: int, frame: object) -> None:
    """Die of the signal. An exception would not do: Numba's compiler prints and swallows some of them."""
    discard_unfinished()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # The first process of a container survives its own signals.


def _drop_unwritable_output() -> None:
    """Python flushes both streams again on exit, and would print the failure."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
