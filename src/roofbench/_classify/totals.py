"""Finds a last row that is the sum of the others, whatever it is called."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from roofbench._readers.tables.headers import Quantity, Role
from roofbench._roofline.point import Values

_COUNTS = (Quantity.FLOPS, Quantity.BYTES, Quantity.SECONDS)
_SAYS_TOTAL = re.compile(r"(?i)(?<![\w.])(totals?|sums?|all|overall|combined|gesamt|summe|Σ|∑)(?![\w.])")
_ROUNDING, _ROUNDING_IF_MARKED = 0.005, 0.05


class Sums(NamedTuple):
    """Of a table's rows so far. The arrays have an entry for each column that adds up."""

    rows: int
    sums: Values
    least: Values
    last: Values
    last_number: int
    last_label: str | None
    """Empty for an empty cell, and None if the table has no labels."""

    def plus(self, other: "Sums") -> "Sums":
        later = max(self, other, key=lambda each: each.last_number)
        return later._replace(
            rows=self.rows + other.rows, sums=self.sums + other.sums, least=np.fmin(self.least, other.least)
        )

    @property
    def looks_like_total(self) -> bool:
        return not (self.last_label or "").strip() or bool(_SAYS_TOTAL.search(self.last_label or ""))

    @property
    def ends_in_sum(self) -> bool:
        """In a sweep that doubles, the last size is the sum but for the first, which rounding
        must not hide."""
        given = self.last > 0
        gaps, last = np.abs(self.sums - 2 * self.last)[given], self.last[given]
        is_marked = self.last_label is not None and self.looks_like_total
        is_rounded = gaps <= (_ROUNDING_IF_MARKED if is_marked else _ROUNDING) * last
        is_exact = is_marked or bool(np.all(gaps < self.least[given] / 2))
        return self.rows > 2 and bool(given.any() and is_rounded.all()) and is_exact


def summed_columns(given: Mapping[Role, Values]) -> list[Values]:
    """A spreadsheet's user may sum rates too, where a table has nothing else."""
    return [values for (quantity, _), values in given.items() if quantity in _COUNTS] or [*given.values()]


def sums_of(columns: list[Values], last_number: int, last_label: str | None) -> Sums:
    sums = [total if np.isfinite(total := values.sum()) else np.nansum(values) for values in columns]
    least = [
        np.fmin.reduce(values) or np.fmin.reduce(values[values > 0], initial=np.inf) for values in columns
    ]
    last = np.array([values[-1] for values in columns])
    return Sums(len(columns[0]), np.array(sums), np.array(least), last, last_number, last_label)
