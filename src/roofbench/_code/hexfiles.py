"""Reading lists of blocks: hex lines, BHive's CSV files, and any table with a `hex` column."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice

from roofbench._base.delimited import Row, find_header
from roofbench._base.errors import InputError
from roofbench._base.files import file_errors
from roofbench._base.inputs import LONGEST_LINE, InputFile, overlong_line
from roofbench._base.wording import words
from roofbench._code.hexcode import LONGEST_TEXT

_HEADER_NAMES = ("hex", "code", "machine code", "machinecode", "encoding", "opcodes", "block")
_LINES_ABOVE_HEADER = 10
_SEPARATOR = re.compile(r"[,;\t]")
# This is one block with separators between its bytes, and not a row of cells.
_BYTE_LIST = re.compile(
    r"0x\w\w(?:\s*,\s*0x\w\w)+,?|[0-9a-f]{2} *([,;\t]) *[0-9a-f]{2}(?: *\1 *[0-9a-f]{2})+", re.IGNORECASE
)
# A comment, a Markdown fence, or a spreadsheet's note of its separator.
_NOT_DATA = re.compile(r'\s*(#|```|"?sep=."?[,;\t]*$)')
_ROW_NUMBERS = (["0", "1", "2"], ["1", "2", "3"])
_HEX = re.compile(r"(\s*[0-9a-f]{2})+", re.IGNORECASE)


def _lines(file: InputFile) -> Iterator[str]:
    """The file's lines, without comments and empty rows. An overlong one is cut."""
    with file_errors("read", file.name), file.path.open(encoding="utf-8-sig", errors="replace") as text:
        while line := text.readline(LONGEST_TEXT + 1):
            if "\0" in line:
                raise InputError(f"{file.name} is not UTF-8 text: it is binary, compressed or UTF-16")
            rest, length = line, len(line)
            while rest and not rest.endswith("\n"):
                length += len(rest := text.readline(LONGEST_TEXT))
                if length > LONGEST_LINE:
                    raise overlong_line(file.name)
            if line.replace('"', "").strip(",; \t\n\xa0") and not _NOT_DATA.match(line):
                yield line.rstrip("\n")


def _first_cell(line: str) -> str:
    line = line.partition("#")[0].strip()
    if _BYTE_LIST.fullmatch(line) or (not (separator := _SEPARATOR.search(line)) and '"' not in line):
        return line
    delimiter = separator[0] if separator else ","
    if '"' in line and len(line) < csv.field_size_limit():
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))[0].strip()
    return line.partition(delimiter)[0].strip()


def _hex_column(row: Row) -> int | None:
    names = [words(cell) for cell in row.cells]
    return next((names.index(name) for name in _HEADER_NAMES if name in names), None)


def _refuse_identifiers(file: InputFile, lines: list[str], column: int) -> None:
    """Small numbers such as 50 are also hex. They are taken for labels if another column is plainly code."""
    rows = [
        [cell.strip(' "') for cell in _SEPARATOR.split(line)]
        for line in lines
        if not _BYTE_LIST.fullmatch(line)
    ]
    rows = [cells for cells in rows if column < len(cells) and re.search(r"\d", cells[column])]
    if rows and all(re.fullmatch(r"\d{1,6}", cells[column]) for cells in rows):
        for other in zip(*rows, strict=False):
            if all(map(_HEX.fullmatch, other)) and re.search("[a-f]", "".join(other), re.IGNORECASE):
                raise InputError(
                    f"{file.name} has labels or row numbers, such as {rows[0][column]}, where blocks were "
                    f"expected, and {other[0]:.30} in another column: name the blocks' column hex"
                )


def _cells(file: InputFile) -> Iterator[str]:
    lines = _lines(file)
    head = list(islice(lines, _LINES_ABOVE_HEADER))
    header = find_header(
        head,
        score=lambda row, _above: (_hex_column(row) is not None, -row.start, len(row.cells)),
        is_data=lambda row: bool(_HEX.fullmatch(_first_cell(head[row.start]))) and _hex_column(row) is None,
        enough=0,
        separators=",;\t",
    )
    column = header and _hex_column(header)
    rows = head[header.end :] if header and column is not None else head
    if not (header and column is not None and words(header.cells[column]) == "hex"):
        _refuse_identifiers(file, rows, column or 0)
    body = chain(rows, lines)
    if header is None or column is None or len(header.cells) == 1:
        yield from map(_first_cell, body)
        return
    try:
        for cells in csv.reader(body, delimiter=header.separator, skipinitialspace=True, strict=True):
            yield cells[column].strip() if column < len(cells) else ""
    except csv.Error as error:
        raise InputError(f"{file.name} has an unmatched quote or an overlong cell: {error}") from error


def hex_cells(file: InputFile) -> Iterator[str]:
    """The text of each block, unchecked."""
    blocks = _cells(file)
    head = list(islice(blocks, _LINES_ABOVE_HEADER))
    # From 10 on, row numbers would pass for hex.
    if any(head[start : start + 3] in _ROW_NUMBERS for start in range(len(head))):
        raise InputError(
            f"{file.name} has row numbers where blocks were expected: name the blocks' column hex"
        )
    yield from chain(head, blocks)


def looks_like_hex(file: InputFile) -> bool:
    """Whether a third of its first blocks are hex. Hardly a line of assembly is."""
    try:
        head = list(islice(_cells(file), _LINES_ABOVE_HEADER))
    except InputError:
        return False
    return 3 * sum(bool(_HEX.fullmatch(re.sub(r"0x|\\x|,", "", cell))) for cell in head) >= len(head) > 0
