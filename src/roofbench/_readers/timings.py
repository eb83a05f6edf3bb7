"""Timed blocks and calls as sources, whether they are objects or the rows of a saved table."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec
import polars as pl

from roofbench._base.errors import InputError
from roofbench._base.streaming import batches_of
from roofbench._base.tables import unescape_formulas
from roofbench._blocks.placement import CoreRoof, at_one_clock
from roofbench._blocks.results import BlockTiming
from roofbench._blocks.rows import COLUMNS, from_row, row_batches, to_row
from roofbench._calls.results import CallTiming
from roofbench._readers.source import Request, Source
from roofbench._readers.tables.decimals import DecimalMark, find_decimal_mark, parse_numbers
from roofbench._readers.tables.names import describe_header, find_column
from roofbench._roofline.ceilings import find_level

BLOCK_BOUND = "block_bound"
_NOT_A_ROW = re.compile("$|#|```")
_NEEDED = ("hex", "status", "cycles", "uncertainty")


def are_blocks(item: object) -> bool:
    return isinstance(item, list) and isinstance(item[0], BlockTiming)


def are_calls(item: object) -> bool:
    return isinstance(item, list) and isinstance(item[0], CallTiming)


def read_blocks(timings: Sequence[BlockTiming], request: Request) -> Source:
    """The rows of `time_table`. Their finer bound keeps a column of its own."""
    if request.model is None:
        raise InputError("timed blocks need the model of one core, such as host-1")
    roof = CoreRoof(request.model)
    rows = (roof.place(to_row(timing)) for timing in timings)
    frame = pl.concat(row_batches(rows, with_roofline=True)).rename({"bound": BLOCK_BOUND})
    return Source("the timed blocks", frame.lazy())


def read_calls(calls: Sequence[CallTiming], _request: Request) -> Source:
    for call in calls:
        if call.arithmetic_intensity is None:
            raise InputError(f"to place {call.name} on a roofline, time it with flops= and bytes=")
    names = ("name", "flops", "bytes", "seconds", "cycles", "uncertainty")
    columns = {name: [getattr(call, name) for call in calls] for name in names}
    columns |= {
        "status": [call.status.value for call in calls],
        "flags": [" ".join(call.flags) for call in calls],
    }
    return Source("the timed calls", pl.LazyFrame(columns))


def as_timed_blocks(source: Source, request: Request) -> Source:
    """Puts a table of timed blocks under the L1 roof, as `time_table` does. Others are left as they are."""
    names = source.frame.collect_schema().names()
    if request.model is None or not COLUMNS.keys() <= set(names):
        return source
    if "flops" not in names and not request.column_names:
        source = replace(read_blocks(list(saved_timings(source)), request), name=source.name)
    model = at_one_clock(request.model)
    return replace(source, level=find_level(model, "l1"), adjusted_model=model)


def saved_timings(source: Source) -> Iterator[BlockTiming]:
    names = source.frame.collect_schema().names()
    found = {name: column for name in COLUMNS if (column := find_column(name, names))}
    if missing := [name for name in _NEEDED if name not in found]:
        raise InputError(
            f"{source.name} is no table of timed blocks, since it lacks {', '.join(missing)}; "
            f"{describe_header(names)}"
        )
    numbers = [column for name, column in found.items() if COLUMNS[name] is not str]
    mark: DecimalMark = "point"
    if source.text:
        mark = find_decimal_mark(
            source.name, source.frame, numbers, points_are_plain=source.text.points_are_plain
        )

    def values(cells: pl.Series) -> list[object]:
        if not source.text:
            return cells.to_list()
        text = unescape_formulas(cells.str.strip_chars().replace("", None))
        # A cell that is no number stays text, and is reported with its row.
        parsed = parse_numbers(text, mark).fill_nan(None) if cells.name in numbers else text
        return [cell if value is None else value for value, cell in zip(parsed, text, strict=True)]

    number = source.text.lines_above_data if source.text else 0
    for batch in batches_of(source.frame):
        for cells in zip(*(values(batch[column]) for column in found.values()), strict=True):
            number += 1
            try:
                if any(cells[1:]) or not _NOT_A_ROW.match(str(cells[0] or "")):
                    yield from_row(dict(zip(found, cells, strict=True)))
            except msgspec.ValidationError as error:
                cause = str(error).replace(" - at `$.", " in the column `")
                raise InputError(f"{source.name}, row {number:,}: {cause}") from error
