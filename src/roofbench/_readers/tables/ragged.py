"""Finds the rows of a CSV file that have too few cells or too many. Polars fills the former in silence."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_CHUNK_BYTES = 4 << 20
_QUOTE, _HASH = ord('"'), ord("#")


class Ragged(NamedTuple):
    short_rows: tuple[int, ...]
    """Counted from the first row below the header."""
    has_only_long_comments: bool
    """Some rows have too many cells, and all of those are comments."""


def _skip_lines(content: NDArray[np.uint8], line_end: int, count: int) -> int:
    start = 0
    while count and start < len(content):
        ends = np.flatnonzero(content[start : start + _CHUNK_BYTES] == line_end)
        if len(ends) >= count:
            return start + int(ends[count - 1]) + 1
        start, count = start + _CHUNK_BYTES, count - len(ends)
    return min(start, len(content))


def find_ragged(file: Path | bytes, separator: str, line_end: str, lines_above: int, width: int) -> Ragged:
    content: NDArray[np.uint8] = (
        np.frombuffer(file, np.uint8) if isinstance(file, bytes) else np.memmap(file, np.uint8, "r")
    )
    start, size, rows = _skip_lines(content, ord(line_end), lines_above), _CHUNK_BYTES, 0
    short, are_comments = list[int](), list[bool]()
    while start < len(content):
        chunk = np.asarray(content[start : start + size])
        ends, marks = (np.flatnonzero(chunk == ord(letter)) for letter in (line_end, separator))
        if len(quotes := np.flatnonzero(chunk == _QUOTE)):
            ends, marks = (places[np.searchsorted(quotes, places) % 2 == 0] for places in (ends, marks))
        if start + size >= len(content) and (not len(ends) or ends[-1] < len(chunk) - 1):
            ends = np.append(ends, len(chunk))
        if not len(ends):
            size *= 2
            continue
        cells = np.diff(np.searchsorted(marks, ends), prepend=0) + 1
        short += (rows + np.flatnonzero(cells < width)).tolist()
        are_comments += (chunk[np.append(0, ends[:-1] + 1)[cells > width]] == _HASH).tolist()
        start, rows = start + int(ends[-1]) + 1, rows + len(ends)
    return Ragged(tuple(short), bool(are_comments) and all(are_comments))
