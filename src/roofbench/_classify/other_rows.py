"""The rows of a user's table that are not samples: empty ones, comments, repeated headers and totals."""

from dataclasses import dataclass

import polars as pl

from roofbench._base.errors import InputError
from roofbench._base.wording import words
from roofbench._classify.tally import Keys, Tally, name_keys
from roofbench._native.core import first_rows
from roofbench._readers.tables.headers import meaning_of

ROW_NUMBER = "__roofbench_row__"

# "sum" and "mean" are left out, since kernels have those names. Excel calls a subtotal "NAME Total".
_TOTAL = r"^\s*(?i:(grand |sub-?)?totals?|summe|gesamt(ergebnis)?):?\s*$| Total$"
_MOST_HEADERS_CHECKED = 1000


@dataclass(frozen=True)
class OtherRows:
    table: str
    label_columns: tuple[str, ...]
    """The columns that may hold a label such as "Total"."""
    numeric_columns: tuple[str, ...]
    header: tuple[str, ...] | None
    """The numeric columns' names as a CSV file has them, by which a repeated header is found."""

    def drop(self, batch: pl.DataFrame, tally: Tally) -> tuple[pl.DataFrame, dict[str, Keys]]:
        """The samples, and the `name_keys` of those of their columns that had to be hashed."""
        keys = {}
        if self.header:
            batch = self._without_headers(_without_blanks(batch))
        # A column of numbers is text only until it has been read.
        for name in (name for name in self.label_columns if not batch.schema[name].is_numeric()):
            labels = batch.get_column(name).alias("")
            keys[name] = name_keys(labels)
            distinct = labels[first_rows(keys[name])]
            if not (totals := distinct.filter(distinct.str.contains(_TOTAL))).is_empty():
                is_total = labels.is_in(totals.to_list()).fill_null(False)
                tally.notes[f"Left out as totals in {self.table}"] += int(is_total.sum())
                batch, keys = batch.filter(~is_total), {}
        return batch, keys

    def _without_headers(self, batch: pl.DataFrame) -> pl.DataFrame:
        cells = [pl.nth(batch.get_column_index(name)) for name in self.numeric_columns]
        if any(batch.schema[name] != pl.String for name in self.numeric_columns):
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
