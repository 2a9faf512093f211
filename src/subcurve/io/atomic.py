"""Write a file so that it is either complete or untouched, and never an input."""

import os
import secrets
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import BinaryIO

StrPath = str | os.PathLike[str]

_unfinished: set[str] = set()


@contextmanager
def atomic_write(path: StrPath) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` only when the block ends without an exception.

    A symbolic link is followed, an existing file keeps its permissions, and a device or pipe is
    written in place, since replacing it would destroy it.
    """
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        mode = None
    if (mode is not None and not stat.S_ISREG(mode)) or os.fspath(path).endswith(os.sep):
        with _failing_as(path), open(path, "wb") as file:
            yield file
        return
    if mode is not None:
        # A rename needs only the folder's permission, and would replace a read-only file.
        os.close(os.open(path, os.O_WRONLY))

    target = os.path.realpath(path)
    temporary = os.path.join(os.path.dirname(target), f".subcurve-{secrets.token_hex(8)}.tmp")
    _unfinished.add(temporary)
    try:
        with _failing_as(path):
            with open(temporary, "xb") as file:
                if mode is not None:
                    os.chmod(temporary, stat.S_IMODE(mode))
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(temporary, target)
    finally:
        with suppress(OSError):
            os.unlink(temporary)
        _unfinished.discard(temporary)


@contextmanager
def _failing_as(path: StrPath) -> Iterator[None]:
    """The user knows the file by the name they gave."""
    try:
        yield
    except OSError as error:
        if error.errno and (error.filename is None or error.filename in _unfinished):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        raise


def discard_unfinished() -> None:
    """Remove the temporary files of writes in progress, for a process that is about to be killed."""
    for temporary in list(_unfinished):
        with suppress(OSError):
            os.unlink(temporary)


@contextmanager
def open_output(destination: StrPath | None) -> Iterator[BinaryIO]:
    """As `atomic_write`, with None for standard output."""
    if destination is None:
        sys.stdout.flush()
    with nullcontext(sys.stdout.buffer) if destination is None else atomic_write(destination) as file:
        yield file
        file.flush()


def refuse_overwrite(output: StrPath | None, *inputs: StrPath | None) -> None:
    """Raise ValueError if `output` is one of `inputs`, under any name or link.

    None is skipped, and the input "-" stands for whatever file standard input is redirected from.
    """
    if output is None or not os.path.isfile(output):
        return
    for source in inputs:
        with suppress(OSError):
            if source is not None and os.path.samestat(
                os.stat(output), os.fstat(0) if source == "-" else os.stat(source)
            ):
                raise ValueError(
                    f"The output {os.fspath(output)!r} is also an input and would be lost. "
                    "Choose another name for the output."
                )
