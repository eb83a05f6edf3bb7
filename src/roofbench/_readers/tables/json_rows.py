"""JSON Lines, and JSON documents that hold rows."""

import glob
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

import polars as pl

from roofbench._base.errors import InputError
from roofbench._base.inputs import InputFile
from roofbench._base.streaming import POLARS_ERRORS
from roofbench._readers.source import Request, Source
from roofbench._readers.tables.headers import meaning_of

_LARGEST_IN_MEMORY = 256 << 20
_NOT_SPACE = re.compile(r"\S")


def recognise(file: InputFile) -> bool:
    return bool(re.match(r'((#|//|```).*\n|\s)*(\[\s*)?\{\s*"', file.head_text))


def read(file: InputFile, _request: Request) -> Source:
    first, *others = file.head_text.strip().split("\n", 1)
    if others and first.rstrip().endswith("}"):
        with suppress(*POLARS_ERRORS):
            return Source(
                file.name, _scan_regular_lines(file.path_for_polars(reads_gzip=True)), is_users_table=True
            )
    with file.open_text() as stream:
        return Source(file.name, _read_whole(stream, file.name).lazy(), is_users_table=True)


def _scan_regular_lines(file: Path) -> pl.LazyFrame:
    """Raises one of Polars' errors unless every column keeps one type, and every number is finite."""
    # This reader takes every path for a pattern.
    path = glob.escape(str(file))
    frame = pl.scan_ndjson(path, schema=pl.scan_ndjson(path, infer_schema_length=None).collect_schema())
    frame.null_count().collect(engine="streaming")
    return frame


def _read_whole(stream: TextIO, name: str) -> pl.DataFrame:
    """JSON Lines of any kind, an array of rows, or an object that holds one such array."""
    text = stream.read(_LARGEST_IN_MEMORY + 1)
    if len(text) > _LARGEST_IN_MEMORY:
        raise InputError(
            f"{name} has over 256 MiB, so it must be plain JSON Lines: no byte-order mark, no NaN, "
            "and one type for each key"
        )
    try:
        text.encode()
    except UnicodeEncodeError as error:
        line = text.count("\n", 0, error.start) + 1
        raise InputError(f"{name}: line {line:,} is not UTF-8; save the file as UTF-8") from None
    values = list(_values(text, name))
    rows = _rows_within(values[0]) if len(values) == 1 else values
    if not all(isinstance(row, dict) for row in rows):
        raise InputError(f"{name} is JSON, but not a table with an object for each row")
    return _frame(rows)


def _values(text: str, name: str) -> Iterator[Any]:
    decoder, position = json.JSONDecoder(), 0
    while start := _NOT_SPACE.search(text, position):
        try:
            value, position = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise InputError(f"{name}: line {error.lineno:,} is not JSON ({error.msg})") from error
        except (ValueError, RecursionError) as error:
            raise InputError(f"{name} is not usable JSON: {error}") from error
        yield value


def _rows_within(document: Any) -> list[Any]:
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    if (rows := _from_pandas(document)) is not None:
        return rows
    tables = [one for one in document.values() if isinstance(one, list) and one and isinstance(one[0], dict)]
    rows = document.get("rows", tables[0] if len(tables) == 1 else None)
    return rows if isinstance(rows, list) else [document]


def _from_pandas(document: dict[str, Any]) -> list[dict[str, Any]] | None:
    """The rows of `to_json` by columns, which is its default, by index or split; or of a list for
    each column."""
    match document:
        case {"columns": list(names), "data": list(rows)} if all(isinstance(row, list) for row in rows):
            labels = document.get("index") or [None] * len(rows)
            cells = (
                (label, dict(zip(map(str, names), row, strict=False)))
                for label, row in zip(labels, rows, strict=False)
            )
            return _labelled(list(cells))
    values = list(document.values())
    if values and all(isinstance(each, list) and len(each) == len(values[0]) for each in values):
        if len(values) > 1 and not any(isinstance(cell, dict) for each in values for cell in each[:1]):
            return [dict(zip(document, cells, strict=True)) for cells in zip(*values, strict=True)]
    elif values and all(isinstance(each, dict) for each in values):
        if sum(bool(meaning_of(key)) for key in values[0]) > sum(bool(meaning_of(key)) for key in document):
            return _labelled(list(document.items()))
        labels = list(dict.fromkeys(label for each in values for label in each))
        return _labelled(
            [(label, {name: each.get(label) for name, each in document.items()}) for label in labels]
        )
    return None


def _labelled(rows: list[tuple[Any, dict[str, Any]]]) -> list[dict[str, Any]]:
    """An index of row numbers is dropped, and any other names the rows."""
    is_numbered = all(label is None or str(label).isdecimal() for label, _ in rows)
    return [row if is_numbered else {"name": label, **row} for label, row in rows]


def _frame(rows: list[dict[str, Any]]) -> pl.DataFrame:
    columns: dict[str, list[Any]] = defaultdict(lambda: [None] * len(rows))
    for index, row in enumerate(rows):
        for key, value in row.items():
            columns[key][index] = value
    return pl.DataFrame({key: _series(values) for key, values in columns.items()})


def _series(values: list[Any]) -> pl.Series:
    """A column of text, unless all the values are of one simple type."""
    kinds = {type(value) for value in values if value is not None}
    if kinds == {bool} or (kinds == {int} and all(abs(value or 0) < 2**63 for value in values)):
        return pl.Series(values)
    if kinds <= {int, float} and all(isinstance(value, float) or abs(value or 0) < 1e308 for value in values):
        return pl.Series([value if value is None else float(value) for value in values], dtype=pl.Float64)
    texts = (value if value is None or isinstance(value, str) else json.dumps(value) for value in values)
    return pl.Series([text and text.encode(errors="replace").decode() for text in texts], dtype=pl.String)
