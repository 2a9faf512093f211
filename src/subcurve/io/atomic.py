"""Write a file so that it is either complete or untouched, and never an input."""

import os
import secrets
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO

StrPath = str | os.PathLike[str]

_unfinished: set[str] = set()


@contextmanager
def atomic_write(path: StrPath) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` only when the block ends without an exception.

    A symbolic link is followed, an existing file keeps its permissions, and a device or pipe is
    written in place, since replacing it would destroy it. So is a file that the shell opened for us.
    """
    descriptor = inherited_descriptor(path)
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        mode = None
    if descriptor is not None or (mode is not None and not stat.S_ISREG(mode)) or os.fspath(path).endswith(os.sep):
        with _failing_as(path), open(path if descriptor is None else os.dup(descriptor), "wb") as file:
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


def inherited_descriptor(path: StrPath) -> int | None:
    """The open stream that `path` leads to, as /dev/stdout and /dev/fd/3 do. Only that knows whether to append."""
    folder, name = os.path.split(path)
    is_numbered = name.isdecimal() and os.path.realpath(folder) == os.path.realpath("/dev/fd")
    for descriptor in [int(name)] if is_numbered else [1, 2]:
        with suppress(OSError, OverflowError):
            if os.path.isfile(path) and os.path.samestat(os.stat(path), os.fstat(descriptor)):
                return descriptor
    return None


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
    """Raise ValueError if `output` is one of `inputs`, under any name or link, or a file in one that is a folder.

    None is skipped, and the input "-" stands for whatever file standard input is redirected from.
    """
    if output is None or not os.path.isfile(output):
        return
    holders = [os.stat(place) for place in (output, *Path(output).resolve().parents)]
    for source in filter(None, inputs):
        with suppress(OSError):
            if any(os.path.samestat(os.fstat(0) if source == "-" else os.stat(source), held) for held in holders):
                raise ValueError(
                    f"The output {os.fspath(output)!r} is also an input, or part of one, and would be lost. "
                    "Choose another name for the output."
                )
