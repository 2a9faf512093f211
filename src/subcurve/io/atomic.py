"""Write a file so that it is either complete or untouched, and never an input."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

StrPath = str | os.PathLike[str]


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
        with open(path, "wb") as file:
            yield file
        return
    if mode is not None:
        # A rename needs only the folder's permission, and would replace a read-only file.
        os.close(os.open(path, os.O_WRONLY))

    target = os.path.realpath(path)
    temporary = os.path.join(os.path.dirname(target), f".subcurve-{secrets.token_hex(8)}.tmp")
    try:
        with open(temporary, "xb") as file:
            if mode is not None:
                os.chmod(temporary, stat.S_IMODE(mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.errno and error.filename in (None, temporary):
            # The user knows the file by the name they gave.
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        raise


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
