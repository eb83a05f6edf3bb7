"""CSV and TSV as people save them, with titles, a row of units and any separator."""

import csv
import io
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

import polars as pl

from roofbench._base.delimited import Row, Score, find_header, rows_from
from roofbench._base.errors import InputError
from roofbench._base.inputs import InputFile
from roofbench._base.wording import words
from roofbench._readers.source import Request, Source
from roofbench._readers.tables.headers import meaning_of, unit_meaning
from roofbench._readers.tables.names import distinct_names, find_column
from roofbench._readers.tables.ragged import Ragged, find_ragged

_NUMBER = re.compile(r"\s*[+-]?[.,]?\d[\d.,\s]*([eE][+-]?\d+)?\s*")
_DECIMAL_COMMA = re.compile(r"-?(\d+,\d{1,2}|0,\d+) ?%?")
_NO_UNIT = ("", "1", "none", "text", "n per a", "count")


@dataclass(frozen=True)
class Delimited:
    path: Path
    separator: str
    line_end: str
    names: tuple[str, ...]
    header: tuple[str, ...]
    """The names as the file has them, without the units from the row below."""
    points_are_plain: bool
    """Whether 1.234 is a fraction unless other cells say not."""
    lines_above_data: int
    ragged: Ragged | None = None
    """None until the whole file has been looked at, which a large one is only if a row gives cause."""

    def surveyed(self, content: bytes | None = None) -> "Delimited":
        if self.ragged:
            return self
        found = find_ragged(
            self.path if content is None else content,
            self.separator,
            self.line_end,
            self.lines_above_data,
            len(self.names),
        )
        return replace(self, ragged=found)

    def scan(self, numeric_columns: Collection[str] = ()) -> pl.LazyFrame:
        """Other columns stay text: inference would turn a name like 31e4 into a number."""
        schema = {name: pl.Float64 if name in numeric_columns else pl.String for name in self.names}
        return pl.scan_csv(
            self.path,
            glob=False,
            has_header=False,
            schema=schema,
            skip_lines=self.lines_above_data,
            separator=self.separator,
            eol_char=self.line_end,
            raise_if_empty=False,
            truncate_ragged_lines=bool(self.ragged and self.ragged.has_only_long_comments),
            missing_columns="insert",  # Otherwise a short first row would set the width.
        )

    def find_fault(self, file: InputFile) -> str | None:
        """Finds the line of a malformed row, which Polars does not give."""
        line = self.lines_above_data + 1
        with file.open_text() as stream:
            reader = csv.reader(
                islice(stream, self.lines_above_data, None), delimiter=self.separator, strict=True
            )
            try:
                for cells in reader:
                    if len(cells) > len(self.names) and not cells[0].startswith("#"):
                        return (
                            f"line {line:,} has {len(cells)} cells under a header of {len(self.names)}; "
                            f"a cell that holds {self.separator!r} needs quotes with no space before them, "
                            "and each column needs a name"
                        )
                    if re.search("[\udc80-\udcff]", "".join(cells)):
                        return f"line {line:,} is not UTF-8; save the file as UTF-8"
                    if any(cell.count('"') % 2 for cell in cells):
                        return f"line {line:,} has an unmatched quote"
                    line = self.lines_above_data + reader.line_num + 1
            except csv.Error:
                return f"line {line:,} has an unmatched quote"
        return None


def recognise(_file: InputFile) -> bool:
    """Any text may be a table, so this reader comes last."""
    return True


def read(file: InputFile, request: Request) -> Source:
    form = _inspect(file.path_for_polars(reads_gzip=True), file.name, file.head_text, request.column_names)
    head_lines = file.head.split(form.line_end.encode())[form.lines_above_data :]
    if file.is_whole_in_head or any(line.startswith(b"#") for line in head_lines):
        separators = {line.count(form.separator.encode()) for line in head_lines if line}
        is_even = file.is_whole_in_head and b'"' not in file.head and separators <= {len(form.names) - 1}
        form = (
            replace(form, ragged=Ragged((), False))
            if is_even
            else form.surveyed(file.head if file.is_whole_in_head else None)
        )
    return Source(file.name, form.scan(), is_users_table=True, first_row=form.lines_above_data + 1, text=form)


def _has_number(row: Row) -> bool:
    return any(map(_NUMBER.fullmatch, row.cells))


def _inspect(path: Path, name: str, head: str, chosen_names: Sequence[str]) -> Delimited:
    """`head` is the file's start. The header is the line that names the most columns of samples."""
    lines = io.StringIO(head, newline="").readlines()
    header = find_header(lines, partial(_score, chosen_names), _has_number, enough=2, separators=",;\t|")
    if header is None:
        raise InputError(f"{name} is empty")
    if "\N{REPLACEMENT CHARACTER}" in "".join(header.cells):
        raise InputError(f"{name}: line {header.start + 1} is not UTF-8; save the file as UTF-8")
    rows = [row for row in rows_from(lines, header.end, header.separator) if not row.cells[0].startswith("#")]
    cells, end = header.cells, header.end
    if rows and all(len(row.cells) == len(cells) + 1 and not row.cells[-1] for row in rows[:-1] or rows):
        cells = [*cells, ""]
    names = cells
    if rows and _holds_units(rows[0]):
        names, end = [*map(_with_unit, cells, [*rows[0].cells, *[""] * len(cells)])], rows[0].end
    # Semicolons suggest a locale in which 1.234 is over a thousand.
    has_commas = any(_DECIMAL_COMMA.fullmatch(cell) for row in rows for cell in row.cells)
    is_plain = header.separator == "," or (header.separator != ";" and not has_commas)
    line_end = "\r" if lines[header.start].endswith("\r") else "\n"
    return Delimited(path, header.separator, line_end, distinct_names(names), tuple(cells), is_plain, end)


def _holds_units(row: Row) -> bool:
    units = [words(cell) for cell in row.cells if words(cell) not in _NO_UNIT]
    has_unit = any(unit_meaning(unit) or unit in ("k", "m", "g", "t") for unit in units)
    return not _has_number(row) and (has_unit or (not units and "-" in row.cells))


def _with_unit(name: str, unit: str) -> str:
    stated, own = unit_meaning(words(unit)), meaning_of(name)
    is_repeated = stated and own and (stated.quantity, stated.scale) == (own.quantity, own.scale)
    is_repeated = is_repeated and not (own and own.may_be_rate)
    return name if words(unit) in _NO_UNIT or is_repeated else f"{name} ({unit})"


def _score(chosen_names: Sequence[str], row: Row, above: Row | None) -> Score:
    if above and above.end == row.start and _is_units_of(above, row):
        return (-1,)
    known = {cell for cell in row.cells if meaning_of(cell)}
    known |= {found for name in chosen_names if (found := find_column(name, row.cells))}
    is_units = all(unit_meaning(words(cell)) for cell in known)
    return len(known), not (_has_number(row) or is_units or row.cells[0].startswith("#")), len(row.cells)


def _is_units_of(header: Row, row: Row) -> bool:
    """A row such as `,GFLOP,GB,ms` would make a good header, if the real one were not above it."""
    pairs = list(zip(header.cells, row.cells, strict=False))
    named = [(name, unit) for name, unit in pairs if meaning_of(name) and unit_meaning(words(unit))]
    return any(words(name) != words(unit) for name, unit in named)
