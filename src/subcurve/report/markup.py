"""Pieces of HTML. Every function escapes the text that it is given."""

import base64
import html
import io
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from matplotlib import style
from matplotlib.figure import Figure

from subcurve.io.messages import printable

_DPI = 150
_SHOWN_DPI = 96
_STYLE = """
body { max-width: 52rem; margin: 2rem auto; padding: 0 1rem; font: 16px/1.5 system-ui, sans-serif;
       color: #1a1a1a; background: #fff; overflow-wrap: break-word }
header > p:first-child { color: #555; margin: 0 }
h1 { font-size: 1.7rem; line-height: 1.25; margin: .2rem 0 .6rem }
h2 { font-size: 1.2rem; margin-top: 2.2rem; padding-top: .8rem; border-top: 1px solid #ddd }
figure { margin: 1.4rem 0; break-inside: avoid }
img { max-width: 100%; height: auto }
figcaption { color: #555; font-size: .9rem }
.table { overflow-x: auto; margin: 1rem 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem 1.4rem .2rem 0; border-bottom: 1px solid #e6e6e6; text-align: left; min-width: 4.5rem }
.checks table { width: 100% }
.checks th { padding-left: .5rem; width: 25%; vertical-align: top }
.worrying { background: #fdeccf }
"""


def element(tag: str, text: object) -> str:
    return f"<{tag}>{_escaped(text)}</{tag}>"


def bullets(lines: Iterable[object]) -> str:
    return f"<ul>{''.join(element('li', line) for line in lines)}</ul>"


def table(rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> str:
    lines = [[element("th", name) for name in header]] if header else []
    lines += [[element("td", cell) for cell in row] for row in rows]
    body = "".join(f"<tr>{''.join(line)}</tr>" for line in lines)
    return f'<div class="table"><table>{body}</table></div>'


def checklist(checks: Iterable[tuple[str, str, bool]]) -> str:
    """Names and results. A worrying one is marked by a word as well as by its colour."""
    lines = [
        f'<tr class="{"worrying" * worrying}">{element("th", name)}{element("td", "Beware. " * worrying + result)}</tr>'
        for name, result, worrying in checks
    ]
    return f'<div class="table checks"><table>{"".join(lines)}</table></div>'


def figure(draw: Callable[..., Any], height: float, caption: str, width: float = 8.4) -> str:
    """What `draw(ax=...)` draws, as an embedded image. Sizes are in inches."""
    with style.context("default"):  # The page is white, whatever the user's own plots are.
        canvas, image = Figure((width, height), layout="constrained"), io.BytesIO()
        draw(ax=canvas.add_subplot())
        canvas.savefig(image, format="png", dpi=_DPI, facecolor="white", metadata={"Software": None})
    source = f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
    tag = f'<img width="{width * _SHOWN_DPI:.0f}" alt="{_escaped(caption.partition(". ")[0])}" src="{source}">'
    return f"<figure>{tag}{element('figcaption', caption)}</figure>"


def page(title: object, heading: str, summary: str, parts: Iterable[str]) -> str:
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    return "\n".join(
        [
            '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
            f"{element('title', title)}\n<style>{_STYLE}</style>\n</head>\n<body>",
            f"<header>{element('p', title)}{element('h1', heading)}{element('p', summary)}</header>",
            *parts,
            "</body>\n</html>\n",
        ]
    )


def _escaped(text: object) -> str:
    return html.escape(printable(text))
