"""Show users' text as it is, whatever matplotlib would make of it."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

from subcurve.io.messages import printable

_LEGEND_ROWS = 15


def literal(text: object, width: int = 26) -> str:
    """`text` without mathtext, shortened in the middle, and with characters that no font has spelled out."""
    characters = [c if c.isascii() or _family_with(c) else ascii(c)[1:-1] for c in printable(text)]
    if sum(map(len, characters)) > width:
        # Names in one table often differ only at their end.
        characters = [*_first(characters, width // 2), "…", *_first(characters[::-1], (width - 1) // 2)[::-1]]
    return "".join(characters).replace("$", r"\$")


def with_fonts(ax: Axes) -> Axes:
    """Give each text on `ax` the installed fonts that its characters need."""
    for text in ax.findobj(Text):
        if families := {_family_with(c) for c in text.get_text() if not c.isascii()} - {""}:
            text.set_fontfamily([*text.get_fontfamily(), *sorted(families)])
    return ax


def add_legend(ax: Axes, handles: Sequence[Any], labels: Sequence[object], title: object = None) -> None:
    """A legend beside `ax`. Its labels are set afterwards, or those that start with "_" would be dropped."""
    heading = None if title is None else literal(title)
    place: dict[str, Any] = {
        "loc": "upper left",
        "bbox_to_anchor": (1.01, 1),
        "ncols": -(-len(handles) // _LEGEND_ROWS),
    }
    legend = ax.legend(handles, ["-"] * len(handles), title=heading, frameon=False, fontsize="small", **place)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(literal(label))


def _first(pieces: list[str], width: int) -> list[str]:
    kept = pieces[:width]
    while sum(map(len, kept)) > width:
        kept.pop()
    return kept


@cache
def _family_with(character: str) -> str:
    """The first upright font with this character, trying matplotlib's own first; "" if there is none."""
    fonts = [font for font in font_manager.fontManager.ttflist if (font.style, font.weight) == ("normal", 400)]
    for name in sorted({font.name for font in fonts}, key=lambda name: (name != "DejaVu Sans", name)):
        # The Last Resort font has a placeholder for everything, and the TeX fonts have their own encodings.
        if not name.startswith(("Last Resort", "cm")) and ord(character) in _characters(name):
            return name
    return ""


@cache
def _characters(family: str) -> frozenset[int]:
    try:
        return frozenset(FT2Font(font_manager.findfont(font_manager.FontProperties(family=[family]))).get_charmap())
    except (OSError, RuntimeError):  # Bitmap fonts, and files removed since matplotlib listed them.
        return frozenset()
