"""Users' text as HTML."""

import html
from collections.abc import Sequence

from roofbench._report.messages import printable


def text(words: str) -> str:
    return html.escape(printable(words))


def row_of(cells: Sequence[str], tag: str, *, link: str | None = None) -> str:
    """The first cell carries the link."""
    first, *others = map(text, cells)
    first = f'<a href="{text(link)}">{first}</a>' if link else first
    return "<tr>" + "".join(f"<{tag}>{cell}</{tag}>" for cell in [first, *others]) + "</tr>"
