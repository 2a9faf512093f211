"""Check the outputs before any work is done."""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress

from subcurve.io.atomic import inherited_descriptor, refuse_overwrite
from subcurve.io.messages import quoted


def check_outputs(outputs: Mapping[str, str | None], *inputs: str | None) -> None:
    """`outputs` maps options to paths. None is an option left out, except that the first is then standard output."""
    owners: dict[object, str] = {}
    if next(iter(outputs.values())) is None:
        if sys.stdout is None:
            raise ValueError("Standard output is closed, so the results have nowhere to go.")
        with suppress(OSError):
            owners[_identity(sys.stdout.fileno())] = "standard output"
    for option, path in outputs.items():
        if path is None:
            continue
        refuse_overwrite(path, *inputs)
        if fault := _why_unwritable(path):
            raise ValueError(f"Cannot write {quoted(path, 300)} ({option}): {fault}.")
        owner = owners.setdefault(_identity(path), option)
        if owner != option and path != os.devnull:
            raise ValueError(f"{option} and {owner} are the same file, {quoted(path, 300)}. Give each its own.")


def _identity(file: str | int) -> object:
    """The same for every name of one file, whether or not it exists yet."""
    if isinstance(file, str) and not os.path.exists(file):
        return os.path.realpath(file)
    status = os.stat(file)
    return status.st_dev, status.st_ino


def _why_unwritable(path: str) -> str | None:
    folder = os.path.dirname(os.path.realpath(path))
    if path in ("", "-"):
        return "it needs the name of a file"
    if os.path.isdir(path) or path.endswith(os.sep):
        return "it names a folder, not a file"
    if os.path.exists(path):
        if not os.access(path, os.W_OK):
            return "it is read-only"
        if not os.path.isfile(path) or inherited_descriptor(path) is not None:  # These are written in place.
            return None
    if not os.path.isdir(folder):
        return "its folder does not exist"
    return None if os.access(folder, os.W_OK | os.X_OK) else "its folder is read-only"
