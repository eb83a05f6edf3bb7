"""A batch of a table's rows as numbers in SI units, and the cells that cannot be read as numbers."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from roofbench._readers.tables.cell_units import split_units, unit_factors
from roofbench._readers.tables.decimals import DecimalMark, parse_numbers
from roofbench._readers.tables.headers import Quantity, Role
from roofbench._readers.tables.layout import Column, Layout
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


class _Form(NamedTuple):
    mark: DecimalMark
    work_unit: str


def read_cells(batch: pl.DataFrame, layout: Layout, mark: DecimalMark) -> Cells:
    cells, form = Cells({}, [], []), _Form(mark, layout.work_unit)
    for role, columns in layout.roles.items():
        values = first_known(*[_read_column(batch, column, role, form, cells) for column in columns])
        assert values is not None
        cells.given[role] = values
    if layout.clock_column and _TIME in cells.given:
        clock = Column(layout.clock_column, Fraction(1))
        cells.given[_TIME] = cells.given[_TIME] / _read_column(batch, clock, _TIME, form, cells)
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


def _read_column(batch: pl.DataFrame, column: Column, role: Role, form: _Form, cells: Cells) -> Values:
    if column.terms:
        parts = (
            _read_column(batch, Column(name, factor), role, form, cells)
            if name
            else np.full(1, float(factor))
            for name, factor in column.terms
        )
        return sum(parts, np.zeros(len(batch)))
    raw = numbers = batch.get_column(column.name).alias("")
    if raw.dtype == pl.String:
        numbers = _parsed(raw, column, role[0], form, cells)
        # The units stay in the output if the header has none.
        cells.parsed.extend([] if column.needs_units else [numbers.alias(column.name)])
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
    is_unit_fraction = column.scale.numerator == 1  # Division by 1000 is exact where 0.001 is not.
    return values / column.scale.denominator if is_unit_fraction else values * float(column.scale)


def _parsed(raw: pl.Series, column: Column, quantity: Quantity, form: _Form, cells: Cells) -> pl.Series:
    """The numbers, in the column's own unit. A cell's unit wins over the header's."""
    text = raw.str.strip_chars()
    numbers = parse_numbers(text, form.mark)
    if column.needs_units:
        cells.faults.append(Fault(numbers.is_not_null().to_numpy(), quoted(column.name, raw, "has no unit")))
        numbers = numbers.clear(len(numbers))
    if numbers.null_count() > raw.null_count():
        digits, units = split_units(text)
        bare = parse_numbers(digits, form.mark)
        numbers = numbers.fill_null(bare * unit_factors(units, quantity, column.scale, form.work_unit))
        is_unread = numbers.is_null() & ~text.is_in(_EMPTY_CELLS).fill_null(True)
        has_other_unit = is_unread & bare.is_not_null() & units.is_not_null()
        cells.faults.append(
            Fault(has_other_unit.to_numpy(), quoted(column.name, raw, f"is in no known unit of {quantity}"))
        )
        cells.faults.append(Fault(is_unread.to_numpy(), quoted(column.name, raw, "is not a number")))
    return numbers
