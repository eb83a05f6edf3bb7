"""Finds the header and the separator of delimited text, below any titles and comments."""

import csv
from collections.abc import Callable, Iterator
from typing import NamedTuple

MOST_LINES_ABOVE_HEADER = 200
_MOST_LINES_IN_ROW = 20

Score = tuple[int, ...]
"""How much a row looks like a header. The first number counts the column names that it is known to have."""


class Row(NamedTuple):
    start: int
    end: int
    """The row lies on `lines[start:end]`."""
    separator: str
    cells: list[str]


def rows_from(lines: list[str], first: int, separator: str) -> Iterator[Row]:
    """The rows that are not empty. One starts on each line, so a title's stray quote hides no header."""
    for start in range(first, min(len(lines), first + MOST_LINES_ABOVE_HEADER)):
        reader = csv.reader(
            lines[start : start + _MOST_LINES_IN_ROW], delimiter=separator, skipinitialspace=True
        )
        try:
            cells = [cell.strip() for cell in next(reader)]
        except csv.Error:
            continue
        if any(cells):
            yield Row(start, start + reader.line_num, separator, cells)


def find_header(
    lines: list[str],
    score: Callable[[Row, Row | None], Score],
    is_data: Callable[[Row], bool],
    enough: int,
    separators: str,
) -> Row | None:
    """The row with the best score, which may depend on the row above it.

    The search ends at data below a row with `enough` known names, so a later table cannot take its place.
    """
    candidates: list[tuple[Score, Row]] = []
    for separator in separators:
        most_names, above = 0, None
        for row in rows_from(lines, 0, separator):
            if most_names >= enough and is_data(row):
                break
            candidates.append((score(row, above), row))
            most_names, above = max(most_names, 0 if is_data(row) else candidates[-1][0][0]), row
    return max(candidates, key=lambda candidate: candidate[0])[1] if candidates else None
