"""Block timings as the rows of a table."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from roofbench._blocks.results import BlockTiming

if TYPE_CHECKING:
    import polars as pl

TABLE_KIND = "timings"
Row = dict[str, Any]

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


def to_row(timing: BlockTiming, name: str | None = None) -> Row:
    """Columns that do not apply are left out."""
    row: Row = {
        # An argument that was not UTF-8 holds surrogates, which no file can.
        "hex": timing.hex.encode(errors="replace").decode(),
        "status": timing.status.value,
        "cycles": timing.cycles,
        "uncertainty": timing.uncertainty,
        "pages": timing.pages,
        "flags": " ".join(timing.flags) or None,
        "detail": timing.detail or None,
        "name": name,
    }
    if conditions := timing.conditions:
        row.update({field: getattr(conditions, field) for field in conditions.__struct_fields__})
        row["unroll_short"], row["unroll_long"] = row.pop("unroll") or (None, None)
        row["start_values"] = conditions.start_values or None
    return row


def schema(more: Mapping[str, type] | None = None) -> pl.Schema:
    import polars as pl

    return pl.Schema({**COLUMNS, **(more or {})})
