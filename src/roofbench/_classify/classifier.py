"""Classifies one batch of a table's rows. It is a pure function of the batch, so it can run anywhere."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import polars as pl

from roofbench._classify.matching import Ceilings
from roofbench._classify.mixes import MIX_COLUMNS, levels_with_loads, with_mixes
from roofbench._classify.other_rows import ROW_NUMBER, OtherRows
from roofbench._classify.row_warnings import row_warnings
from roofbench._classify.tally import INVALID_ROWS_KEPT, InvalidRow, Keys, Tally, count_rows
from roofbench._classify.totals import Sums, summed_columns, sums_of
from roofbench._readers.tables.cells import Cells, Fault, quoted, read_cells
from roofbench._readers.tables.decimals import DecimalMark
from roofbench._readers.tables.layout import Layout
from roofbench._readers.tables.quantities import derive
from roofbench._roofline.ceilings import find_precision
from roofbench._roofline.placement import Placed, lacks_a_roof, place
from roofbench._roofline.point import Bound, Points, Values

_DESCRIPTIVE_COLUMNS = ("hex", "status", "flags", "invalid_reason")  # Warnings and pictures read these.
_BOUND_LABELS = [bound.label for bound in Bound]
# Indexing a Series is several times as fast as its `gather`, which goes through the query engine.
_BOUNDS = pl.Series(_BOUND_LABELS, dtype=pl.Enum(_BOUND_LABELS))
_INVALID = np.uint8(Bound.INVALID)  # NumPy would widen the bounds to compare them with an enum.
_NO_REASON = pl.Series([None], dtype=pl.String)


@dataclass(frozen=True)
class Classifier:
    name: str
    position: int
    """The source's place among several."""
    layout: Layout
    ceilings: Ceilings
    by: str | None
    file_column: str | None
    other_rows: OtherRows | None
    """None for a table that one of our readers made."""
    mark: DecimalMark = "point"

    @property
    def needed_columns(self) -> set[str | None]:
        labels = self.other_rows.label_columns if self.other_rows else ()
        read: tuple[str | None, ...] = (self.layout.precision_column, *self.layout.numeric_columns)
        if self.other_rows:
            read += self.other_rows.last_column, self.other_rows.spare_column
        return {ROW_NUMBER, self.by, *_DESCRIPTIVE_COLUMNS, *MIX_COLUMNS, *labels, *read}

    def for_source(self, name: str, position: int) -> "Classifier":
        """The classifier for another source that has the same columns."""
        other_rows = self.other_rows and replace(self.other_rows, table=name)
        return replace(self, name=name, position=position, other_rows=other_rows)

    def rows(self, batch: pl.DataFrame) -> pl.DataFrame:
        return self(batch, with_rows=True, with_tally=False)[0]

    def __call__(
        self,
        batch: pl.DataFrame,
        *,
        with_rows: bool,
        with_groups: bool = False,
        with_tally: bool = True,
        files: pl.Series | None = None,
        starts: Sequence[int] = (0,),
    ) -> tuple[pl.DataFrame, Tally]:
        """The output's rows, if they are wanted, and what they add up to.

        If the batch joins several files, `files` gives the name for each row number, and `starts` the first
        number of each.
        """
        tally = Tally()
        known_keys: dict[str, Keys] = {}
        if self.other_rows:
            batch, known_keys = self.other_rows.drop(batch, tally)
        if self.file_column:
            owner = pl.lit(self.name) if files is None else files[batch[ROW_NUMBER]]
            batch = batch.with_columns(owner.alias(self.file_column))
        with np.errstate(all="ignore"):
            cells = read_cells(batch, self.layout, self.mark)
            if self.other_rows:
                cells.faults[:0] = self.other_rows.faults(batch, cells)
                if with_tally and len(batch):
                    tally.sums = self._sums(batch, cells, self.other_rows, starts)
            points = self._points(batch, cells)
            placed = self._place(points, cells.faults, len(batch), summarize=with_tally)
            reasons = _reasons(cells.faults, placed)
            if with_tally:
                names = _text(batch, self.by) if with_groups and self.by else None
                tally.add(count_rows(placed, names, known_keys.get(self.by or "")))
                for warning, count in row_warnings(batch, self.layout, self.ceilings, cells, points):
                    tally.warnings[f"{self.name}: {warning}"] += count
        first = np.flatnonzero(placed.bound == _INVALID)[:INVALID_ROWS_KEPT].tolist()
        tally.invalid = [
            (self.position, InvalidRow(self.name, batch[ROW_NUMBER][at], reasons[at])) for at in first
        ]
        if not with_rows:
            return pl.DataFrame(), tally
        added = self._added_columns(placed, points, reasons)
        kept = {column.name: column for column in [*batch.get_columns(), *cells.parsed]}
        dropped = {ROW_NUMBER, "bound_level", "bound_precision", *added}
        return pl.DataFrame({name: kept[name] for name in kept if name not in dropped} | added), tally

    def _sums(
        self, batch: pl.DataFrame, cells: Cells, other_rows: OtherRows, starts: Sequence[int]
    ) -> dict[int, Sums]:
        columns, numbers = summed_columns(cells.given), batch[ROW_NUMBER]
        firsts = (
            numbers.search_sorted(pl.Series(starts, dtype=numbers.dtype), "left").to_list()
            if len(starts) > 1
            else [0]
        )
        return {
            self.position + rank: sums_of(
                [each[first:end] for each in columns], numbers[end - 1], other_rows.last_label(batch[:end])
            )
            for rank, (first, end) in enumerate(pairwise([*firsts, len(batch)]))
            if end - first > 2 or len(starts) == 1
        }

    def _points(self, batch: pl.DataFrame, cells: Cells) -> Points:
        points = derive(cells.given, self.ceilings.parts, self.ceilings.levels)
        points = with_mixes(points, batch, levels_with_loads(self.layout, self.ceilings), self.mark)
        if self.ceilings.parts:
            return points
        if column := self.layout.precision_column:
            return points._replace(shares=self._named_precisions(column, _text(batch, column), cells.faults))
        return points._replace(shares={str(self.ceilings.precision): 1.0})

    def _named_precisions(self, column: str, texts: pl.Series, faults: list[Fault]) -> dict[str, Values]:
        """All of a row's FLOPs are in the precision that its cell names."""
        model, texts = self.ceilings.model, texts.fill_null("")
        labels, names = list(model.peak_compute), texts.unique().to_list()
        chosen = (find_precision(model, name) if name.strip() else self.ceilings.precision for name in names)
        indices = [labels.index(label) if label else -1 for label in chosen]
        index = texts.replace_strict(names, indices, return_dtype=pl.Int64).to_numpy()
        if -1 in indices:
            is_empty = (texts.str.strip_chars() == "").to_numpy()
            faults.append(Fault((index < 0) & is_empty, f"{column} is empty, and there is no --precision"))
            faults.append(Fault(index < 0, quoted(column, texts, f"is none of {', '.join(labels)}")))
        return {label: (index == at).astype(np.float64) for at, label in enumerate(labels) if at in indices}

    def _place(self, points: Points, faults: list[Fault], count: int, *, summarize: bool) -> Placed:
        model = self.ceilings.model
        is_invalid = np.any([np.zeros(count, bool), *(fault.rows for fault in faults)], axis=0)
        placed = place(points, model, is_invalid, summarize=summarize)
        if self.ceilings.parts and (is_guess := lacks_a_roof(points, model, placed)).any():
            faults.append(Fault(is_guess, f"most of its FLOPs are in no precision that {model.target} has"))
            return place(points, model, is_invalid | is_guess, summarize=summarize)
        return placed

    def _added_columns(self, placed: Placed, points: Points, reasons: pl.Series) -> dict[str, pl.Series]:
        def figures(values: Values | None) -> pl.Series:
            return pl.Series(np.full(len(reasons), np.nan) if values is None else values, nan_to_null=True)

        def ceiling(labels: list[str], index: np.ndarray) -> pl.Series:
            names = pl.Series([*map(str, labels), None], dtype=pl.String)
            return names[np.where(placed.bound == _INVALID, len(labels), index)]

        columns = {name: figures(values) for name, values in placed.figures().items()}
        columns["bound"] = _BOUNDS[placed.bound]
        columns |= {"ideal_seconds": figures(placed.ideal_seconds), "invalid_reason": reasons}
        if self.ceilings.parts or self.layout.precision_column:
            columns["bound_precision"] = ceiling(placed.precisions, placed.precision)
        if any(self.ceilings.levels):
            columns["bound_level"] = ceiling(placed.levels, placed.level)
        if len(placed.levels) > 1:
            columns |= {
                intensity_column(level): figures(points.levels[level].intensity) for level in placed.levels
            }
        return columns


def intensity_column(level: str) -> str:
    return f"{level}_intensity"


def _text(batch: pl.DataFrame, name: str) -> pl.Series:
    return batch.get_column(name).alias("").cast(pl.String)


def _reasons(faults: list[Fault], placed: Placed) -> pl.Series:
    is_invalid = placed.bound == _INVALID
    if not is_invalid.any():
        return _NO_REASON.new_from_index(0, len(is_invalid))
    unexplained = Fault(is_invalid, "no intensity: a cell is empty, or there are neither FLOPs nor bytes")
    options = (pl.when(pl.Series(rows)).then(pl.lit(reason)) for rows, reason in [*faults, unexplained])
    return pl.select(pl.coalesce(options)).to_series()
