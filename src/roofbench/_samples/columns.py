"""From a table's columns to samples: which columns play which role, and what their cells come to."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from roofbench._base.errors import InputError

if TYPE_CHECKING:
    import polars as pl

SAMPLE_COLUMN = "__roofbench_sample__"
"""A struct of `intensity`, `achieved`, `byte_rate` (null unless bytes and seconds are known) and `broken`."""

_POINT = ("arithmetic_intensity", "achieved_throughput")
_COUNTS = ("flops", "bytes", "seconds")
_MOST_NAMES_SHOWN = 12


def with_samples(frame: pl.LazyFrame, name: str) -> pl.LazyFrame:
    """Adds SAMPLE_COLUMN. Columns that play a role become numbers, and the others stay as they are."""
    import polars as pl

    schema = frame.collect_schema()
    columns = _find_columns(schema.names(), name)
    texts = [column for column in columns.values() if schema[column] == pl.String]
    # In steps, because Polars would parse a column again for each use. Until the last step, SAMPLE_COLUMN
    # counts the cells that hold any text; if fewer hold numbers afterwards, one was unreadable.
    parsed = frame.with_columns(pl.col(texts).str.strip_chars()).with_columns(
        pl.col(texts).cast(pl.Float64, strict=False),
        pl.sum_horizontal(pl.lit(0), *(pl.col(text) != "" for text in texts)).alias(SAMPLE_COLUMN),
    )
    readable = pl.sum_horizontal(pl.lit(0), *(pl.col(text).is_not_null() for text in texts))
    numbers = {role: _numbers(column, schema[column], name) for role, column in columns.items()}
    faults = [
        pl.col(SAMPLE_COLUMN) > readable,
        *((number < 0).fill_null(False) for number in numbers.values()),
    ]

    absent = pl.lit(None, pl.Float64)
    # Two negative counts must not make a plausible quotient, nor a -0 a negative one.
    counts = (numbers.get(role, absent) for role in _COUNTS)
    flops, traffic, seconds = (pl.when(count >= 0).then(count.abs()) for count in counts)
    intensity, achieved = (numbers.get(role, absent) for role in _POINT)
    sample = pl.struct(
        # Counts come first: beside them, the other two are most likely left from an earlier run.
        intensity=pl.coalesce(flops / traffic, intensity),
        achieved=pl.coalesce(flops / seconds, achieved),
        byte_rate=traffic / seconds,
        broken=pl.any_horizontal(faults),
    )
    return parsed.with_columns(sample.alias(SAMPLE_COLUMN))


def _find_columns(names: list[str], table: str) -> dict[str, str]:
    """The column for each role, in every set of roles that is complete."""
    matches = {role: [name for name in names if _role_of(name) == role] for role in _POINT + _COUNTS}
    roles = [role for group in (_POINT, _COUNTS) if all(matches[role] for role in group) for role in group]
    if not roles:
        raise InputError(
            f"{table} needs the columns arithmetic_intensity and achieved_throughput, "
            f"or flops, bytes and seconds; {_describe_header(names)}"
        )
    for role in roles:
        # An earlier output has our own spelling of a point's columns beside the user's.
        if role in _POINT and role in names and f"{role}_duplicated_0" not in names:
            matches[role] = [role]
        if len(matches[role]) > 1:
            raise InputError(f"{table} has {len(matches[role])} columns for {role}; rename all but one")
    return {role: matches[role][0] for role in roles}


def _role_of(name: str) -> str:
    # Polars gives a repeated CSV header this suffix.
    return re.sub(r"[\s_-]+", "_", re.sub(r"_duplicated_\d+$", "", name).strip().lower())


def _describe_header(names: list[str]) -> str:
    shown = ", ".join(f"{name!r:.60}" for name in names[:_MOST_NAMES_SHOWN]) or "none"
    more = f" and {len(names) - _MOST_NAMES_SHOWN} more" if len(names) > _MOST_NAMES_SHOWN else ""
    hint = " (the header must be the first line, with commas between names)" if len(names) == 1 else ""
    return f"it has {shown}{more}{hint}"


def _numbers(column: str, dtype: pl.DataType, table: str) -> pl.Expr:
    import polars as pl

    if dtype.is_numeric() or dtype in (pl.String, pl.Null):
        return pl.col(column).cast(pl.Float64)
    if dtype == pl.Duration and _role_of(column) == "seconds":
        return pl.col(column).dt.total_nanoseconds() / 1e9
    raise InputError(f"{table}: the column {column!r} holds {dtype}, not numbers")
