"""A classified table's rows as points."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from roofbench._classify.api import TableResult, captions, visit_figures
from roofbench._classify.classifier import intensity_column
from roofbench._report.picture.cloud import MOST_MARKERS, About, Cloud
from roofbench._roofline.model import RooflineModel
from roofbench._roofline.point import Bound

if TYPE_CHECKING:
    import polars as pl

_NOTABLE = 10  # of the groups with the most to gain


def _describe(table: TableResult, series: str | None, rows: pl.DataFrame, index: int) -> About:
    import polars as pl

    row = rows.row(index, named=True)
    level = row.get("bound_level") or table.levels[0]
    others = {other: row.get(intensity_column(other)) for other in table.levels if other != level}
    return About(
        name=rows[table.by].slice(index, 1).cast(pl.String).item() if table.by and table.by in row else None,
        series=series,
        precision=row.get("bound_precision") or next(iter(table.precisions), None),
        level=level,
        other_levels=tuple((other, value) for other, value in others.items() if value is not None),
        bound=row["bound"],
        attainable=row["peak_throughput"],
        efficiency=row["efficiency"],
        more=(("Flags", row.get("flags") or ""),),
    )


def _add_rows(cloud: Cloud, table: TableResult, series: str | None, rows: pl.DataFrame) -> None:
    intensity, byte_rates = rows["arithmetic_intensity"], None
    if (is_invalid := rows["bound"] == Bound.INVALID.label).any():
        intensity = intensity.set(is_invalid, None)
    if (intensity == 0).any():
        # Without FLOPs, efficiency is the share of the binding level's bandwidth.
        slopes = {str(level): table.model.peak_bandwidth[level] for level in table.levels}
        slope: float | pl.Series = slopes[table.levels[0]]
        if "bound_level" in rows.columns:
            slope = rows["bound_level"].replace_strict(slopes, default=slope)
        byte_rates = (rows["efficiency"] * slope).to_numpy()
    describe = partial(_describe, table, series, rows)
    cloud.add(intensity.to_numpy(), rows["achieved_throughput"].to_numpy(), describe, byte_rates)


def add_table(cloud: Cloud, table: TableResult, series: str | None, drawn: RooflineModel | None) -> None:
    cloud.captions += captions(table)
    if table.model != drawn:
        cloud.captions.append(f"The samples' bounds and efficiencies are those on {table.model.target}.")
    if table.summary.total - table.summary.counts[Bound.INVALID] <= MOST_MARKERS:
        if table.groups is not None:
            cloud.notable += table.groups["name"].head(_NOTABLE).to_list()
        for rows in table.rows.collect_batches():
            _add_rows(cloud, table, series, rows)
        return

    visit_figures(table, partial(_add_rows, cloud, table, series))
