"""The rows of a user's table that are not samples: empty ones, comments, repeated headers and totals."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from roofbench._base.errors import InputError
from roofbench._base.wording import words
from roofbench._classify.tally import Keys, Tally, name_keys
from roofbench._native.core import first_rows
from roofbench._readers.tables.cells import Cells, Fault, quoted
from roofbench._readers.tables.headers import meaning_of

ROW_NUMBER = "__roofbench_row__"

# "sum" and "mean" are left out, since kernels have those names. Excel calls a subtotal "NAME Total".
_TOTAL = r"^[\s*]*(?i:(grand |sub-?)?totals?|summe|gesamt(ergebnis)?)[:\s*]*$| Total$"
_STATISTIC = r"^[\s*]*(Mean|Median|(?i:average|avg|geomean))[:\s*]*$"
_MOST_HEADERS_CHECKED = 1000
_LARGEST_WHOLE_PART = 1e5


class UncountedCellsError(Exception):
    """A row may be short, so the pass must start again once the file's cells have been counted."""


@dataclass(frozen=True)
class OtherRows:
    table: str
    label_columns: tuple[str, ...]
    """The columns that may hold a label such as "Total"."""
    numeric_columns: tuple[str, ...]
    header: tuple[str, ...] | None
    """The numeric columns' names as a CSV file has them, by which a repeated header is found."""
    last_column: str | None = None
    """Of a CSV file whose rows have not been counted. An empty cell in it may be a missing one."""
    short_rows: tuple[int, ...] = ()
    spare_column: str | None = None
    """A last column for remarks, which catches the overflow of a row with a decimal comma."""
    total_row: int | None = None

    def drop(self, batch: pl.DataFrame, tally: Tally) -> tuple[pl.DataFrame, dict[str, Keys]]:
        """The samples, and the `name_keys` of those of their columns that had to be hashed."""
        keys = {}
        if self.header:
            batch = self._without_comments(self._without_headers(_without_blanks(batch)), tally)
        if self.last_column and batch.get_column(self.last_column).null_count():
            raise UncountedCellsError
        if self.total_row is not None and (is_total := batch[ROW_NUMBER] == self.total_row).any():
            tally.notes[f"Left out as the sum of the others in {self.table}"] += 1
            batch = batch.filter(~is_total)
        # A column of numbers is text only until it has been read.
        for name in (name for name in self.label_columns if not batch.schema[name].is_numeric()):
            labels = batch.get_column(name).alias("")
            keys[name] = name_keys(labels)
            distinct = labels[first_rows(keys[name])]
            for label in distinct.filter(distinct.str.contains(_STATISTIC)):
                doubt = f"{label!r} is taken for a sample; if such rows sum up the others, remove them"
                tally.warnings[f"{self.table}: {doubt}"] += int((labels == label).sum())
            if not (totals := distinct.filter(distinct.str.contains(_TOTAL))).is_empty():
                is_total = labels.is_in(totals.to_list()).fill_null(False)
                tally.notes[f"Left out as totals in {self.table}"] += int(is_total.sum())
                batch, keys = batch.filter(~is_total), {}
        return batch, keys

    def faults(self, batch: pl.DataFrame, cells: Cells) -> Iterator[Fault]:
        """The rows whose cells may lie under the wrong headers."""
        if self.short_rows:
            is_short = np.isin(batch[ROW_NUMBER].to_numpy(), self.short_rows)
            yield Fault(is_short, "it has fewer cells than the header; an empty cell needs its separator")
        if self.spare_column:
            remarks, read = batch.get_column(self.spare_column), {each.name: each for each in cells.parsed}
            figures = [read.get(name, batch.get_column(name)).to_numpy() for name in self.numeric_columns]
            has_whole_part = np.any(
                [(each % 1 == 0) & (each < _LARGEST_WHOLE_PART) for each in figures], axis=0
            )
            is_number = remarks.str.contains(r"^\s*\d[\d.eE+-]*\s*$").fill_null(False).to_numpy()
            what = "is a number, so a decimal comma may have split a cell; quote that cell, or use a point"
            yield Fault(is_number & has_whole_part, quoted(self.spare_column, remarks, what))

    def last_label(self, batch: pl.DataFrame) -> str | None:
        labels = [
            batch.get_column(name)[-1] for name in self.label_columns if name not in self.numeric_columns
        ]
        return " ".join(filter(None, labels)) if labels else None

    def _without_comments(self, batch: pl.DataFrame, tally: Tally) -> pl.DataFrame:
        """A name such as `#3` is no comment."""
        first = next(column for column in batch.get_columns() if column.name != ROW_NUMBER)
        if first.dtype != pl.String or not first.str.starts_with("#").any():
            return batch
        is_comment = (first.str.starts_with("#") & ~first.str.contains(r"^#\d+$")).fill_null(False)
        tally.notes[f"Left out as comments in {self.table}"] += int(is_comment.sum())
        return batch.filter(~is_comment)

    def _without_headers(self, batch: pl.DataFrame) -> pl.DataFrame:
        cells = [pl.nth(batch.get_column_index(name)) for name in self.numeric_columns]
        if not cells or any(batch.schema[name] != pl.String for name in self.numeric_columns):
            return batch
        are_words = pl.all_horizontal(cell.str.contains(r'^[\s"#]*\pL') for cell in cells)
        repeats = []
        for row, *names in (
            batch.filter(are_words).select(ROW_NUMBER, *cells).head(_MOST_HEADERS_CHECKED).rows()
        ):
            if list(map(words, names)) == list(map(words, self.header or ())):
                repeats.append(row)
            elif sum(meaning_of(name) is not None for name in set(names)) >= 2:
                raise InputError(
                    f"{self.table}: row {row:,} starts another table; save each in a file of its own"
                )
        return batch.filter(~pl.col(ROW_NUMBER).is_in(repeats)) if repeats else batch


def _without_blanks(batch: pl.DataFrame) -> pl.DataFrame:
    """A comment, or the fence that closes a listing, counts as blank."""
    columns = [(at, column) for at, column in enumerate(batch.get_columns()) if column.name != ROW_NUMBER]
    if not all(column.null_count() or column.dtype == pl.String for _, column in columns):
        return batch
    is_blank = (
        pl.nth(at).str.contains(r"^\s*($|#|```)" if at == columns[0][0] else r"^\s*$").fill_null(True)
        if column.dtype == pl.String
        else pl.nth(at).is_null()
        for at, column in columns
    )
    return batch.filter(~pl.all_horizontal(is_blank))
