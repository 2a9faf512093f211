"""The `subcurve` command. Each subcommand is a module with a `run(args)`, imported only when it is asked for."""

import gc
import os
from collections.abc import Sequence
from importlib import import_module

from subcurve.cli.console import guarded, say
from subcurve.cli.parser import build_parser
from subcurve.io.messages import quoted

_CLOSED_PIPE = 141  # What a shell reports for a program that SIGPIPE ended.


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    with guarded():
        args = build_parser().parse_args(argv)
        try:
            import_module(f"subcurve.cli.{args.command}").run(args)
        except BrokenPipeError:
            return _CLOSED_PIPE
        except Exception as error:
            if os.environ.get("SUBCURVE_DEBUG"):
                raise
            say(f"subcurve: error: {_explain(error)}")
            return 1
    return 0


def as_process() -> int:
    """`main` for a process that ends with it. The libraries' many objects are not worth searching for garbage."""
    gc.set_threshold(1_000_000)
    status = main()
    gc.freeze()
    return status


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {quoted(error.filename, 300)}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return "Out of memory. Use fewer rows or columns, or save the table as .npy, which is read in blocks."
    message = " ".join(str(error).split())
    if isinstance(error, ValueError | ImportError | OSError):
        return message
    return f"Unexpected {type(error).__name__}: {message}. Set SUBCURVE_DEBUG=1 for a traceback to report."
