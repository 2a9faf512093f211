"""Put users' text into messages safely."""

import difflib
from collections.abc import Sequence


class TableError(ValueError):
    """A table cannot be read as asked. The message names the cause and the remedy."""


def printable(text: object) -> str:
    """Spell out line breaks, escape sequences and other characters that a terminal would act on."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def quoted(text: object, width: int = 60) -> str:
    """Quote a name or a cell for a message, shortened to `width` characters."""
    text = str(text)
    return f"'{printable(text[:width])}{'...' if len(text) > width else ''}'"


def listed(names: Sequence[object], limit: int = 8) -> str:
    """Quote the first `limit` names and count the rest."""
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(map(quoted, names[:limit])) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def not_found(noun: str, missing: Sequence[str], known: Sequence[str], option: str) -> TableError:
    """Build the error for names that do not exist, with the nearest ones that do."""
    by_folded = {name.casefold(): name for name in known}
    close = [by_folded[name] for name in difflib.get_close_matches(missing[0].casefold(), by_folded)]
    hint = f"Did you mean {listed(close)}?" if close else f"There are: {listed(known, 20) or 'none'}."
    return TableError(f"No {noun} named {listed(missing, 20)} ({option}). {hint}")
