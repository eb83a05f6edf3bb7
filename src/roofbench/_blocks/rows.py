"""Block timings as the rows of a table."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

import msgspec

from roofbench._base.forks import require_polars_threads
from roofbench._base.status import Status
from roofbench._blocks.results import BlockTiming
from roofbench._code.isa.chains import CHAIN_FLAG
from roofbench._roofline.labels import Precision

if TYPE_CHECKING:
    import polars as pl

    from roofbench._blocks.explain.results import Explanation
    from roofbench._code.sources.block import SourceBlock

TABLE_KIND = "timings"
Row = dict[str, Any]
PRECISIONS = (Precision.FP64, Precision.FP32, Precision.FP16, Precision.BF16)
_ROWS_AT_ONCE = 2048

COLUMNS: dict[str, type] = {
    "hex": str,
    "status": str,
    "cycles": float,
    "uncertainty": float,
    "pages": int,
    "flags": str,
    "detail": str,
    "name": str,
    "host": str,
    "cpu": str,
    "core": int,
    "clock": str,
    "mode": str,
    "memory": str,
    "tolerance": float,
    "unroll_short": int,
    "unroll_long": int,
    "start": str,
    "start_values": str,
    "clean_share": float,
}
# These come after the roofline's columns, so that no released column changes its place.
LOOP_COLUMNS: dict[str, type] = {"loop_branch": str, "line_offset": int}
SOURCE_COLUMNS: dict[str, type] = {
    "function": str,
    "source": str,
    "vector_bits": int,
    "elements": float,
    "cycles_per_element": float,
    "branches": str,
}
EXPLANATION_COLUMNS: dict[str, type] = {
    "bottleneck": str,
    "also": str,
    "lifted_cycles": float,
    "advice": str,
    "chain": str,
    "cycles_saved": str,
}
COUNT_COLUMNS = ("flops", *(f"{each}_flops" for each in PRECISIONS), "bytes", "bytes_loaded", "bytes_stored")
ROOFLINE_COLUMNS: dict[str, type] = {
    **dict.fromkeys(COUNT_COLUMNS, int),
    "seconds": float,
    "flops_per_cycle": float,
    "bytes_per_cycle": float,
    "arithmetic_intensity": float,
    "achieved_throughput": float,
    "peak_throughput": float,
    "efficiency": float,
    "distance_to_ridge": float,
    "bound": str,
    "flop_kind": str,
}


def columns(*, with_roofline: bool, explained: bool = False) -> dict[str, type]:
    later = LOOP_COLUMNS | SOURCE_COLUMNS | (EXPLANATION_COLUMNS if explained else {})
    return COLUMNS | (ROOFLINE_COLUMNS if with_roofline else {}) | later


def source_cells(block: SourceBlock, cycles: float | None) -> Row:
    return {
        "function": block.function,
        "source": block.source,
        "vector_bits": block.vector_bits,
        "elements": block.elements,
        "cycles_per_element": round(cycles / block.elements, 6) if cycles and block.elements else None,
        "branches": " ".join(block.branches) or None,
    }


def explained_row(found: Explanation) -> Row:
    """A measured answer replaces the flag that round latencies gave."""
    row, instructions = to_row(found.timing), found.instructions
    if found.bottleneck != "unknown":
        flags = [flag for flag in found.timing.flags if flag != CHAIN_FLAG]
        row["flags"] = " ".join(flags + [CHAIN_FLAG] * (found.bottleneck == "latency")) or None
    savings = ("-" if each.cycles_saved is None else f"{each.cycles_saved:g}" for each in instructions)
    return row | {
        "bottleneck": found.bottleneck.value,
        "also": " ".join(found.also) or None,
        "lifted_cycles": found.lifted_cycles,
        "advice": found.advice,
        "chain": " ".join(str(number) for number, each in enumerate(instructions) if each.on_chain) or None,
        "cycles_saved": " ".join(savings) or None,
    }


def to_row(timing: BlockTiming) -> Row:
    """Columns that do not apply are left out."""
    row: Row = {
        # An argument that was not UTF-8 holds surrogates, which no file can hold.
        "hex": timing.hex.encode(errors="replace").decode(),
        "status": timing.status.value,
        "cycles": timing.cycles,
        "uncertainty": timing.uncertainty,
        "pages": timing.pages,
        "flags": " ".join(timing.flags) or None,
        "detail": timing.detail or None,
        "name": timing.name,
    }
    if conditions := timing.conditions:
        row.update({field: getattr(conditions, field) for field in conditions.__struct_fields__})
        row["unroll_short"], row["unroll_long"] = row.pop("unroll") or (None, None)
        row["start_values"] = conditions.start_values or None
    return row


def from_row(row: Row) -> BlockTiming:
    """The reverse of `to_row`. Raises msgspec.ValidationError for a cell of the wrong type."""
    cells = {name: cell for name, cell in row.items() if cell is not None}
    status = cells["status"] = str(cells.get("status", "")).lower()
    figures = [cells.get("cycles"), cells.get("uncertainty")]
    if status in (Status.OK, Status.NOISY) and not all(
        isinstance(one, int | float) and one >= 0 for one in figures
    ):
        raise msgspec.ValidationError(
            f"the status {status} needs numbers for cycles and uncertainty, not {figures}"
        )
    conditions = None
    if cells.keys() >= {"host", "cpu", "core", "clock", "mode", "memory", "tolerance", "start"}:
        unroll = (cells["unroll_short"], cells.get("unroll_long")) if "unroll_short" in cells else None
        conditions = {"start_values": "", "clean_share": None, "unroll": unroll, **cells}
    flags = str(cells.get("flags", "")).split()
    return msgspec.convert(
        {"hex": "", **cells, "flags": flags, "conditions": conditions}, BlockTiming, strict=False
    )


def row_batches(
    rows: Iterable[Row], *, with_roofline: bool, explained: bool = False
) -> Iterator[pl.DataFrame]:
    """At least one, so that a table without rows still has its columns."""
    import polars as pl

    require_polars_threads()
    schema, unread = pl.Schema(columns(with_roofline=with_roofline, explained=explained)), iter(rows)
    yield pl.from_dicts(list(islice(unread, _ROWS_AT_ONCE)), schema)
    while batch := list(islice(unread, _ROWS_AT_ONCE)):
        yield pl.from_dicts(batch, schema)


def bhive_lines(rows: Iterable[Row]) -> Iterator[str]:
    """BHive's CSV has no column for a status, so it gets only the `ok` figures."""
    return (f"{row['hex']},{100 * row['cycles']:.6f}\n" for row in rows if row["status"] == Status.OK)
