"""Classifying one batch of a table's rows. It needs nothing else, so it can run in any process."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from roofbench._classify.matching import Ceilings, precision_label
from roofbench._classify.other_rows import ROW_NUMBER, OtherRows
from roofbench._classify.placement import Placed, Roof, compute_roof, mixed_roof, mostly_left_out, place
from roofbench._classify.row_warnings import row_doubts
from roofbench._classify.tally import INVALID_ROWS_KEPT, InvalidRow, Tally, count_rows
from roofbench._readers.tables.cells import Cells, Fault, quoted, read_cells
from roofbench._readers.tables.columns import Layout
from roofbench._readers.tables.decimals import DecimalMark
from roofbench._readers.tables.quantities import Quantities, derive
from roofbench._roofline.point import Bound

if TYPE_CHECKING:
    import polars as pl

    from roofbench._readers.tables.quantities import Values


@dataclass(frozen=True)
class Classifier:
    name: str
    position: int
    """Of the source, among several."""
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
        earlier = ("invalid_reason", "flags") if self.layout.is_earlier_output else ()
        read = (self.layout.precision_column, *earlier, *self.layout.numeric_columns)
        return {ROW_NUMBER, self.by, *labels, *read}

    def __call__(
        self, batch: pl.DataFrame, *, with_rows: bool, with_groups: bool = False, with_tally: bool = True
    ) -> tuple[pl.DataFrame, Tally]:
        """The rows are those of the output, or none."""
        import polars as pl

        tally = Tally()
        if self.other_rows:
            batch = self.other_rows.drop(batch, tally)
        if self.file_column:
            batch = batch.with_columns(pl.lit(self.name).alias(self.file_column))
        with np.errstate(all="ignore"):
            cells = read_cells(batch, self.layout, self.mark)
            found = derive(cells.given)
            placed = self._place(batch, cells, found)
            reasons = self._reasons(cells.faults, placed)
            if with_tally:
                names = self._text(batch, self.by) if with_groups and self.by else None
                tally.add(count_rows(placed, self.ceilings.model, names))
                for doubt, count in row_doubts(batch, self.layout, self.ceilings, cells, found):
                    tally.doubts[f"{self.name}: {doubt}"] += count
        first = np.flatnonzero(placed.bound == Bound.INVALID)[:INVALID_ROWS_KEPT].tolist()
        tally.invalid = [
            (self.position, InvalidRow(self.name, batch[ROW_NUMBER][at], reasons[at])) for at in first
        ]
        if not with_rows:
            return pl.DataFrame(), tally
        added = self._added_columns(placed, found, reasons)
        kept = {column.name: column for column in [*batch.get_columns(), *cells.parsed]}
        dropped = {ROW_NUMBER, "bound_level", "bound_precision", *added}
        return pl.DataFrame({name: kept[name] for name in kept if name not in dropped} | added), tally

    @staticmethod
    def _text(batch: pl.DataFrame, name: str) -> pl.Series:
        import polars as pl

        return batch.get_column(name).alias("").cast(pl.String)

    def _place(self, batch: pl.DataFrame, cells: Cells, found: Quantities) -> Placed:
        ceilings = self.ceilings
        if ceilings.parts:
            roof = mixed_roof(found, ceilings)
        elif self.layout.precision_column:
            roof = self._named_roofs(batch, self.layout.precision_column, cells)
        else:
            roof = compute_roof(ceilings, ceilings.precision)

        def under_roof() -> Placed:
            is_broken = np.zeros(len(batch), bool)
            for fault in cells.faults:
                is_broken |= fault.rows
            return place(found, ceilings, roof, is_broken)

        placed = under_roof()
        if ceilings.parts and (is_guess := mostly_left_out(found, ceilings, placed)).any():
            why = f"most of its FLOPs are in no precision that {ceilings.model.target} has"
            cells.faults.append(Fault(is_guess, why))
            placed = under_roof()
        return placed

    def _named_roofs(self, batch: pl.DataFrame, column: str, cells: Cells) -> Roof:
        import polars as pl

        model, texts = self.ceilings.model, self._text(batch, column).fill_null("")
        labels = list(model.peak_compute)
        names = texts.unique().to_list()
        chosen = (precision_label(model, name) if name.strip() else self.ceilings.precision for name in names)
        indices = [labels.index(label) if label else -1 for label in chosen]
        index = texts.replace_strict(names, indices, return_dtype=pl.Int64).to_numpy().astype(np.intp)
        if -1 in indices:
            is_empty = (texts.str.strip_chars() == "").to_numpy()
            what = f"is none of {', '.join(labels)}"
            cells.faults.append(
                Fault((index < 0) & is_empty, f"{column} is empty, and there is no --precision")
            )
            cells.faults.append(Fault(index < 0, quoted(column, texts, what)))
        return Roof(np.array([*model.peak_compute.values(), np.nan])[index], np.maximum(index, 0))

    @staticmethod
    def _reasons(faults: list[Fault], placed: Placed) -> pl.Series:
        import polars as pl

        is_invalid = placed.bound == Bound.INVALID
        if not is_invalid.any():
            return pl.repeat(None, len(is_invalid), dtype=pl.String, eager=True)
        unexplained = Fault(is_invalid, "no intensity: a cell is empty, or there are neither FLOPs nor bytes")
        options = (pl.when(pl.Series(rows)).then(pl.lit(reason)) for rows, reason in [*faults, unexplained])
        return pl.select(pl.coalesce(options)).to_series()

    def _added_columns(self, placed: Placed, found: Quantities, reasons: pl.Series) -> dict[str, pl.Series]:
        import polars as pl

        def figures(values: Values | None) -> pl.Series:
            return pl.Series(np.full(len(reasons), np.nan) if values is None else values, nan_to_null=True)

        def ceiling(labels: list[str], index: np.ndarray) -> pl.Series:
            names = pl.Series([*map(str, labels), None], dtype=pl.String)
            return names.gather(np.where(placed.bound == Bound.INVALID, len(labels), index))

        model, bounds = self.ceilings.model, [bound.label for bound in Bound]
        columns = {
            "arithmetic_intensity": figures(placed.intensity),
            "achieved_throughput": figures(placed.rate),
            "peak_throughput": figures(placed.peak),
            "efficiency": figures(placed.efficiency),
            "distance_to_ridge": figures(placed.distance),
            "bound": pl.Series(bounds, dtype=pl.Enum(bounds)).gather(placed.bound.astype(np.uint32)),
            "ideal_seconds": figures(placed.ideal_seconds),
            "invalid_reason": reasons,
        }
        if self.ceilings.parts or self.layout.precision_column:
            columns["bound_precision"] = ceiling(list(model.peak_compute), placed.precision)
        if any(self.ceilings.levels):
            columns["bound_level"] = ceiling(list(model.peak_bandwidth), placed.level)
        if len(self.ceilings.levels) > 1:
            for scope, label in self.ceilings.levels.items():
                columns[intensity_column(label)] = figures(found.levels[scope].intensity)
        return columns


def intensity_column(level: str) -> str:
    return f"{level}_intensity"
