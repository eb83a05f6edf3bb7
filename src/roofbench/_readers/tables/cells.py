"""A batch of a table's rows as numbers in SI units, and the cells that cannot be read as numbers."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from roofbench._readers.tables.columns import Column, Layout
from roofbench._readers.tables.decimals import DecimalMark, parse_numbers
from roofbench._readers.tables.headers import Quantity, Role
from roofbench._readers.tables.quantities import first_known
from roofbench._roofline.point import Values

_LONGEST_QUOTE = 40
_TIME = (Quantity.SECONDS, None)
# How R, Python and databases write an empty cell.
_EMPTY_CELLS = ["", "NA", "None", "null", "NULL"]


class Fault(NamedTuple):
    rows: NDArray[np.bool_]
    reason: pl.Series | str


class Cells(NamedTuple):
    given: dict[Role, Values]
    parsed: list[pl.Series]
    """The columns that were text, as numbers in their own units."""
    faults: list[Fault]
    zero_times: int = 0


def read_cells(batch: pl.DataFrame, layout: Layout, mark: DecimalMark) -> Cells:
    cells = Cells({}, [], [])
    for role, columns in layout.roles.items():
        values = first_known(*[_read_column(batch, column, role, mark, cells) for column in columns])
        assert values is not None
        cells.given[role] = values
    if layout.is_earlier_output and "invalid_reason" in batch.columns:
        _keep_earlier_faults(batch, layout, cells)
    # A time of 0 is one that was rounded away, and gives no rate.
    if (seconds := cells.given.get(_TIME)) is not None and (seconds == 0).any():
        cells.given[_TIME] = np.where(seconds == 0, np.nan, seconds)
        return cells._replace(zero_times=int(np.count_nonzero(seconds == 0)))
    return cells


def _keep_earlier_faults(batch: pl.DataFrame, layout: Layout, cells: Cells) -> None:
    """Our output leaves a bad cell empty. Until it is filled in, its row stays invalid."""
    reasons = batch.get_column("invalid_reason").cast(pl.String)
    if reasons.null_count() < len(reasons):
        for role, columns in layout.roles.items():
            for column in columns:
                was_bad = reasons.str.starts_with(f"{column.name}: ").fill_null(False).to_numpy()
                cells.faults.append(Fault(was_bad & np.isnan(cells.given[role]), reasons))


def quoted(column: str, cells: pl.Series, what: str) -> pl.Series:
    shown = cells.alias("").cast(pl.String).str.slice(0, _LONGEST_QUOTE)
    return f"{column}: '" + shown + f"' {what}"


def _read_column(batch: pl.DataFrame, column: Column, role: Role, mark: DecimalMark, cells: Cells) -> Values:
    raw = numbers = batch.get_column(column.name).alias("")
    if raw.dtype == pl.String:
        text = raw.str.strip_chars()
        numbers = parse_numbers(text, mark)
        cells.parsed.append(numbers.alias(column.name))
        if numbers.null_count() > raw.null_count():
            is_unreadable = numbers.is_null() & ~text.is_in(_EMPTY_CELLS).fill_null(True)
            cells.faults.append(Fault(is_unreadable.to_numpy(), quoted(column.name, raw, "is not a number")))
    elif raw.dtype == pl.Duration:
        numbers = raw.dt.total_nanoseconds() / 1e9
    values: Values = numbers.cast(pl.Float64).to_numpy()
    # Most batches pass this quick check. Zeros do not, since -0 must become 0 before a division.
    if not (values.min(initial=1) > 0 and values.max(initial=1) < np.inf):
        is_nan = np.isnan(values) & numbers.is_not_null().to_numpy()
        # A time or a rate of NaN was not measured, but a sum without one of its parts would be wrong.
        may_be_nan = role in (_TIME, (Quantity.RATE, None), (Quantity.BANDWIDTH, None))
        may_be_infinite = role[0] == Quantity.INTENSITY
        checks = {
            "is negative": values < 0,
            "is not a number": is_nan & (not may_be_nan),
            "is not finite": np.isinf(values) & (not may_be_infinite),
        }
        values = np.abs(values)
        for what, rows in checks.items():
            if rows.any():
                cells.faults.append(Fault(rows, quoted(column.name, raw, what)))
                values[rows] = np.nan
    if column.scale == 1:
        return values
    return values * float(column.scale) if column.scale > 1 else values / column.scale.denominator
