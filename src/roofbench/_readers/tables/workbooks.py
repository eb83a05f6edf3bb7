"""Excel workbooks. A sheet is read as the CSV that it would be saved as, titles and all."""

import csv
import io
import warnings
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import Any

from roofbench._base.delimited import MOST_LINES_ABOVE_HEADER
from roofbench._base.errors import InputError, RoofbenchError
from roofbench._base.inputs import InputFile
from roofbench._readers.source import Request, Source
from roofbench._readers.tables import delimited
from roofbench._readers.tables.headers import meaning_of

_MOST_UNPACKED_BYTES, _MOST_CELLS = 512 << 20, 50_000_000


def recognise(file: InputFile) -> bool:
    if not file.head.startswith(b"PK\x03\x04") or file.is_gzip:
        return False
    try:
        with zipfile.ZipFile(file.path) as archive:
            return "xl/workbook.xml" in archive.namelist()
    except zipfile.BadZipFile:
        return False


def _has_samples(sheet: Any) -> bool:
    rows = islice(sheet.iter_rows(values_only=True), MOST_LINES_ABOVE_HEADER)
    return any(sum(bool(meaning_of(cell)) for cell in row if isinstance(cell, str)) >= 2 for row in rows)


def _choose_sheet(sheets: list[Any], wanted: str | None, name: str) -> Any:
    if wanted is None:
        shown = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
        chosen = shown if len(shown) == 1 else list(filter(_has_samples, shown))
    else:
        chosen = [sheet for sheet in sheets if sheet.title.strip().casefold() == wanted.strip().casefold()]
    if len(chosen) != 1:
        titles = ", ".join(repr(sheet.title) for sheet in chosen or sheets)
        raise InputError(f"{name} has the sheets {titles}; choose one with --sheet")
    return chosen[0]


def _as_csv(sheet: Any, name: str) -> Iterator[bytes]:
    """A sheet's stated size may be wrong, so its rows are first read to find the widest."""
    rows, cells = [], 0
    for row in sheet.iter_rows(values_only=True):
        if (cells := cells + max(len(row), 1)) > _MOST_CELLS:
            raise InputError(f"{name} has over {_MOST_CELLS:,} cells, the limit; save it as CSV")
        rows.append(row[: max((at + 1 for at, cell in enumerate(row) if cell is not None), default=0)])
    width = max(map(len, rows), default=0)
    if width * len(rows) > _MOST_CELLS:
        raise InputError(f"{name} spans over {_MOST_CELLS:,} cells, the limit; save it as CSV")
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([*row, *[None] * (width - len(row))] for row in rows)
    yield text.getvalue().encode()


def read(file: InputFile, request: Request) -> Source:
    try:
        import openpyxl
    except ImportError:
        raise InputError(
            f"{file.name} is a workbook: pip install 'roofbench[xlsx]', or save it as CSV"
        ) from None
    with zipfile.ZipFile(file.path) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MOST_UNPACKED_BYTES:
            raise InputError(f"{file.name} unpacks to over {_MOST_UNPACKED_BYTES >> 20} MiB, the limit")
    try:
        # The library warns of styles and extensions that it drops, which no figure depends on.
        with file.path.open("rb") as stream, warnings.catch_warnings(action="ignore"):
            sheets = openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets
            for sheet in sheets:
                sheet.reset_dimensions()
            file.replace_content(_as_csv(_choose_sheet(sheets, request.sheet, file.name), file.name))
    except (RoofbenchError, MemoryError):
        raise
    except Exception as error:  # A damaged workbook fails in the parser of XML, zip or styles.
        raise InputError(f"{file.name} is a damaged workbook: {error}") from error
    return delimited.read(file, request)
