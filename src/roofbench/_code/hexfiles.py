"""Reading lists of blocks: hex lines, BHive's CSV files, and any table with a `hex` column."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from roofbench._base.errors import InputError
from roofbench._base.files import file_errors
from roofbench._code.hexcode import LONGEST_TEXT

_HEADER_NAMES = ("hex", "code", "block")
_LINES_ABOVE_HEADER = 10
_SEPARATOR = re.compile(r"[,;\t]")
# One block with its bytes apart, which is not a row of fields.
_BYTE_LIST = re.compile(
    r"0x\w\w(?:\s*,\s*0x\w\w)+,?|[0-9a-f]{2} *([,;\t]) *[0-9a-f]{2}(?: *\1 *[0-9a-f]{2})+", re.IGNORECASE
)
# A comment, a Markdown fence, or a spreadsheet's note of its separator.
_NOT_DATA = re.compile(r'\s*(#|```|"?sep=."?[,;\t]*$)')
_ROW_NUMBERS = (["0", "1", "2"], ["1", "2", "3"])
_HEX = re.compile(r"(\s*[0-9a-f]{2})+", re.IGNORECASE)


def _lines(path: Path, name: str) -> Iterator[str]:
    """Without comments and empty rows."""
    with file_errors("read", name), path.open(encoding="utf-8-sig", errors="replace") as file:
        while line := file.readline(LONGEST_TEXT + 1):
            if "\0" in line:
                raise InputError(f"{name} is not UTF-8 text: it is binary, compressed or UTF-16")
            rest = line
            while rest and not rest.endswith("\n"):
                rest = file.readline(LONGEST_TEXT)
            if line.replace('"', "").strip(",; \t\n\xa0") and not _NOT_DATA.match(line):
                yield line.rstrip("\n")


def _fields(line: str, separator: str | None) -> list[str]:
    if separator is None:
        found = _SEPARATOR.search(line)
        separator = found[0] if found else ","
    if '"' in line and len(line) < csv.field_size_limit():
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return line.split(separator)


def _first_field(line: str) -> str:
    line = line.partition("#")[0].strip()
    return line if _BYTE_LIST.fullmatch(line) else _fields(line, None)[0].strip()


def _find_header(lines: list[str]) -> tuple[int, str, int] | None:
    """The header's line, its separator and its column of hex. A header comes before any block."""
    for number, line in enumerate(lines):
        for separator in sorted(",;\t", key=line.count, reverse=True):
            names = [field.strip().lower() for field in _fields(line, separator)]
            for wanted in _HEADER_NAMES:
                if wanted in names:
                    return number, separator, names.index(wanted)
        if _HEX.fullmatch(_first_field(line)):
            break
    return None


def read_blocks(path: Path, name: str) -> Iterator[str]:
    """The text of each block, unchecked. `name` is what messages call the file."""
    blocks = _cells(path, name)
    head = list(islice(blocks, _LINES_ABOVE_HEADER))
    # From 10 on, row numbers would pass for hex.
    if any(head[start : start + 3] in _ROW_NUMBERS for start in range(len(head))):
        raise InputError(f"{name} has row numbers where blocks were expected: name the blocks' column hex")
    yield from chain(head, blocks)


def _cells(path: Path, name: str) -> Iterator[str]:
    lines = _lines(path, name)
    head = list(islice(lines, _LINES_ABOVE_HEADER))
    header = _find_header(head)
    if header is None:
        yield from map(_first_field, chain(head, lines))
        return
    number, separator, column = header
    body = chain(head[number + 1 :], lines)
    if separator not in head[number]:
        yield from map(_first_field, body)
        return
    try:
        for fields in csv.reader(body, delimiter=separator, skipinitialspace=True, strict=True):
            yield fields[column].strip() if column < len(fields) else ""
    except csv.Error as error:
        raise InputError(f"{name} has an unmatched quote or an overlong cell: {error}") from error
