"""Printing text and tables that may hold users' words."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from roofbench._report.messages import printable

_NEVER_FOLDS = 10_000


def text_table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    columns = (
        Column(literal(header), justify="right" if index else "left", overflow="fold")
        for index, header in enumerate(headers)
    )
    table = Table(*columns, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(literal, row))
    return table


def names_last(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """A table's lines with the first column moved to the end, where a long name breaks no figure."""
    lines = [headers, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)][1:]
    return ["  ".join([*map(str.rjust, figures, widths), name]) for name, *figures in lines]


def literal(text: str) -> Text:
    """Text in which neither Rich nor the terminal finds any markup."""
    return Text(printable(text))


def print_parts(*parts: str | Table) -> None:
    # A figure that was folded to fit the window would read as two.
    console = Console(width=_NEVER_FOLDS)
    for part in parts:
        console.print(literal(part) if isinstance(part, str) else part, soft_wrap=isinstance(part, str))
