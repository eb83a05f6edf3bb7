"""Cells that carry a unit of their own, such as `1.2 GB`, `4 ms` or `2G`."""

from fractions import Fraction

import polars as pl

from roofbench._base.wording import words
from roofbench._readers.tables.decimals import UNIT_AT_END
from roofbench._readers.tables.headers import BITS, Quantity, in_flops, unit_meaning

_MOST_UNITS = 100


def split_units(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The cells without their units, and the units, which are null where there is none."""
    return cells.str.replace(UNIT_AT_END, "$1"), cells.str.extract(UNIT_AT_END, 2)


def unit_factor(
    unit: str, quantity: Quantity, plain_scale: Fraction | None, work_unit: str
) -> Fraction | None:
    """Converts to SI. A bare prefix counts only in a column whose own unit has none."""
    if unit in ("k", "K", "M", "G", "T") and plain_scale == 1 and quantity != Quantity.SECONDS:
        return Fraction(1000) ** (1 + "KMGT".index(unit.upper()))
    meaning = None if BITS.search(unit) else unit_meaning(words(in_flops(unit, work_unit)))
    if meaning and (meaning.quantity == quantity or (meaning.may_be_rate and quantity == Quantity.RATE)):
        return meaning.scale
    return None


def unit_factors(units: pl.Series, quantity: Quantity, scale: Fraction, work_unit: str) -> pl.Series:
    """What converts each cell to the column's own unit; null if its unit is not one for the quantity."""
    factors = {
        unit: float(factor / scale)
        for unit in units.drop_nulls().unique(maintain_order=True).head(_MOST_UNITS)
        if (factor := unit_factor(unit, quantity, scale, work_unit))
    }
    return units.replace_strict(factors, default=None, return_dtype=pl.Float64)
