"""A table's first rows, which settle what its headers leave open."""

from functools import cached_property

import numpy as np
import polars as pl

from roofbench._readers.tables.cell_units import split_units, unit_factor
from roofbench._readers.tables.decimals import parse_numbers
from roofbench._readers.tables.headers import Quantity
from roofbench._roofline.point import Values

_SAMPLED_ROWS = 200


class FirstRows:
    """They are read when they are first needed."""

    def __init__(self, frame: pl.LazyFrame) -> None:
        self._frame, self.was_read = frame, False

    @cached_property
    def rows(self) -> pl.DataFrame:
        self.was_read = True
        return self._frame.head(_SAMPLED_ROWS).collect()

    def numbers(self, name: str) -> Values:
        cells = self.rows.get_column(name)
        if cells.dtype == pl.String:
            readings = (parse_numbers(cells.str.strip_chars(), mark) for mark in ("point", "comma"))
            cells = min(readings, key=pl.Series.null_count)
        return cells.cast(pl.Float64).to_numpy() if cells.dtype.is_numeric() else np.full(len(cells), np.nan)

    def has_units(self, name: str, quantity: Quantity, work_unit: str) -> bool:
        cells = self.rows.get_column(name)
        if cells.dtype != pl.String:
            return False
        units = split_units(cells.str.strip_chars())[1].drop_nulls()
        return any(unit_factor(unit, quantity, None, work_unit) for unit in units)
