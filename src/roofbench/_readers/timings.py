"""Timed blocks and calls as sources, whether they are objects or the rows of a saved table."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import msgspec
import polars as pl

from roofbench._base.errors import InputError
from roofbench._base.streaming import batches_of
from roofbench._base.tables import unescape_formulas
from roofbench._blocks.placement import FOREIGN_FLAG, CoreRoof
from roofbench._blocks.results import BlockTiming
from roofbench._blocks.rows import (
    COUNT_COLUMNS,
    SOURCE_COLUMNS,
    Row,
    columns,
    from_row,
    row_batches,
    to_row,
)
from roofbench._calls.results import CallTiming
from roofbench._readers.source import Request, Source
from roofbench._readers.tables.decimals import DecimalMark, find_decimal_mark, parse_numbers
from roofbench._readers.tables.names import describe_header, find_column
from roofbench._roofline.model import RooflineModel

BLOCK_BOUND = "block_bound"
NEEDED_COLUMNS = ("hex", "status", "cycles", "uncertainty")
# The classifier works these out again.
_RESULTS = (
    "arithmetic_intensity",
    "achieved_throughput",
    "peak_throughput",
    "efficiency",
    "distance_to_ridge",
)
_NOT_A_ROW = re.compile("$|#|```")


def are_blocks(item: object) -> bool:
    return isinstance(item, list) and isinstance(item[0], BlockTiming)


def are_calls(item: object) -> bool:
    return isinstance(item, list) and isinstance(item[0], CallTiming)


def read_blocks(timings: Sequence[BlockTiming], request: Request) -> Source:
    return _block_source("the timed blocks", _core_roof(request.model), map(to_row, timings))


def read_calls(calls: Sequence[CallTiming], _request: Request) -> Source:
    for call in calls:
        if call.arithmetic_intensity is None:
            raise InputError(f"to place {call.name} on a roofline, time it with flops= and bytes=")
    names = ("name", "flops", "bytes", "seconds", "cycles", "uncertainty")
    columns = {name: [getattr(call, name) for call in calls] for name in names}
    columns["status"] = [call.status.value for call in calls]
    columns["flags"] = [" ".join(call.flags) for call in calls]
    return Source("the timed calls", pl.LazyFrame(columns))


def as_timed_blocks(source: Source, request: Request) -> Source:
    """Places a table of timed blocks anew, as `time_table` would. Any other table is left as it is."""
    names = source.frame.collect_schema().names()
    if not source.is_users_table or request.column_names or not set(names) >= set(NEEDED_COLUMNS):
        return source
    try:
        roof = _core_roof(request.model)
    except InputError as error:
        if "flops" not in names:
            raise
        return replace(source, notes=(f"Read as plain samples, and not as timed blocks: {error}.",))
    saved = {index: row for index, row, _ in saved_rows(source)}
    blocks = _block_source(source.name, roof, saved.values())
    ours = {*columns(with_roofline=True), BLOCK_BOUND}
    others = source.frame.select(pl.nth([at for at, name in enumerate(names) if name not in ours])).collect()
    frame = blocks.frame.collect().hstack(others[list(saved)]) if others.width else blocks.frame
    return replace(blocks, frame=frame.lazy(), first_row=source.first_row)


def _core_roof(model: RooflineModel | None) -> CoreRoof:
    if model is None:
        raise InputError("timed blocks need the model of one core, such as host-1")
    return CoreRoof(model)


def _block_source(name: str, roof: CoreRoof, rows: Iterable[Row]) -> Source:
    """The finer bound of a block keeps a column of its own."""
    frame = pl.concat(row_batches(map(roof.place, rows), with_roofline=True))
    warnings = []
    if foreign := frame["flags"].str.contains(FOREIGN_FLAG).sum():
        warnings.append(
            f"{name}: {foreign:,} of the blocks ran on another kind of processor than the model's"
        )
    points = frame.drop(_RESULTS).rename({"bound": BLOCK_BOUND}).lazy()
    return Source(name, points, warnings=tuple(warnings), level=roof.level, adjusted_model=roof.model)


def saved_rows(source: Source) -> Iterator[tuple[int, Row, BlockTiming]]:
    """Each timing, after its row's index in the frame and the row with any counts that were saved."""
    names = source.frame.collect_schema().names()
    kinds = (
        columns(with_roofline=False)
        | dict.fromkeys(COUNT_COLUMNS, int)
        | {"flop_kind": str, "bottleneck": str}
    )
    found = {name: column for name in kinds if (column := find_column(name, names))}
    if names and (missing := [name for name in NEEDED_COLUMNS if name not in found]):
        raise InputError(
            f"{source.name} is no table of timed blocks, since it lacks {', '.join(missing)}; "
            f"{describe_header(names)}"
        )
    numbers = [column for name, column in found.items() if kinds[name] is not str]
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

    batches = ([values(batch[column]) for column in found.values()] for batch in batches_of(source.frame))
    for index, cells in enumerate(cells for batch in batches for cells in zip(*batch, strict=True)):
        if not any(cells[1:]) and _NOT_A_ROW.match(str(cells[0] or "")):
            continue
        row = dict(zip(found, cells, strict=True))
        try:
            timing = from_row(row)
            counts = {name: row.get(name) for name in COUNT_COLUMNS}
            counts = msgspec.convert(counts, dict[str, int | None], strict=False)
            origin = {
                name: msgspec.convert(row.get(name), kind | None, strict=False)
                for name, kind in SOURCE_COLUMNS.items()
            }
        except msgspec.ValidationError as error:
            cause = str(error).replace(" - at `$.", " in the column `")
            raise InputError(f"{source.name}, row {index + source.first_row:,}: {cause}") from error
        texts = {name: row.get(name) for name in ("cpu", "clock", "flop_kind", "bottleneck")}
        yield index, to_row(timing) | texts | counts | origin, timing
