"""Adds the placed rows of a classified table to a picture's points."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import polars as pl

from roofbench._base.status import Status
from roofbench._blocks.placement import FOREIGN_FLAG
from roofbench._classify.api import TableResult, captions, placed_rows, read_only_levels
from roofbench._classify.classifier import intensity_column
from roofbench._classify.mixes import has_loads, loads_and_stores
from roofbench._readers.timings import BLOCK_BOUND
from roofbench._report.picture.cloud import MOST_MARKERS, About, Cloud
from roofbench._roofline.model import RooflineModel
from roofbench._roofline.point import Bound, Values

_COLUMNS_OF_BLOCKS = {"hex", "status", "flags", "flops", "bytes", "seconds"}
_NOTABLE = 10  # of the groups with the most to gain


def add_table(cloud: Cloud, table: TableResult, series: str | None, drawn: RooflineModel | None) -> None:
    cloud.captions += captions(table)
    if table.model != drawn:
        cloud.captions.append(f"The samples' bounds and efficiencies are those on {table.model.target}.")
    has_markers = table.summary.total - table.summary.counts[Bound.INVALID] <= MOST_MARKERS
    if has_markers and table.groups is not None:
        cloud.notable += table.groups["name"].head(_NOTABLE).to_list()
    for rows in placed_rows(table, all_columns=has_markers):
        are_blocks = set(rows.columns) >= _COLUMNS_OF_BLOCKS
        _add_rows(cloud, table, series, _drawable_blocks(cloud, rows) if are_blocks else rows)


def _drawable_blocks(cloud: Cloud, rows: pl.DataFrame) -> pl.DataFrame:
    """Leaves out the timed blocks that have no place under these roofs, and counts them by reason."""
    flops, moved = pl.col("flops"), pl.col("bytes")
    reasons = {
        "that could not be timed": ~(pl.col("seconds") > 0).fill_null(False),
        "timed on another kind of processor": pl.col("flags").cast(pl.String).str.contains(FOREIGN_FLAG),
        "whose work is unknown": (flops + moved).is_null(),
        "with neither FLOPs nor traffic": flops + moved == 0,
    }
    found = rows.select(pl.coalesce(pl.when(applies).then(pl.lit(why)) for why, applies in reasons.items()))
    cloud.left_out.update(found.to_series().drop_nulls())
    return rows.filter(found.to_series().is_null())


def _add_rows(cloud: Cloud, table: TableResult, series: str | None, rows: pl.DataFrame) -> None:
    if rows.schema.get("status") == pl.String:
        cloud.noisy += int((rows["status"] == Status.NOISY.value).sum())
    intensity, byte_rates = rows["arithmetic_intensity"], None
    if (is_invalid := rows["bound"] == Bound.INVALID.label).any():
        intensity = intensity.set(is_invalid, None)
    if (intensity == 0).any():
        byte_rates = _byte_rates(table, rows)
    describe = partial(_describe, table, series, rows)
    cloud.add(intensity.to_numpy(), rows["achieved_throughput"].to_numpy(), describe, byte_rates)


def _byte_rates(table: TableResult, rows: pl.DataFrame) -> Values:
    """Without FLOPs, efficiency is a share of the binding level's bandwidth, unless the loads bind."""

    def at_level(ceilings: Mapping[str, float]) -> Values:
        slopes = {str(level): ceilings.get(level, np.nan) for level in table.levels}
        if "bound_level" not in rows.columns:
            return np.full(len(rows), slopes[table.levels[0]])
        return rows["bound_level"].replace_strict(slopes, default=slopes[table.levels[0]]).to_numpy()

    slopes = at_level(table.model.peak_bandwidth)
    if read_only_levels(table) and has_loads(rows.columns):
        loaded, stored = loads_and_stores(rows, "point")
        with np.errstate(all="ignore"):
            load_rates = loaded / rows["ideal_seconds"].to_numpy()
            loads_bind = np.isclose(load_rates, at_level(table.model.peak_read_bandwidth), rtol=0.01, atol=0)
            slopes = np.where(loads_bind, load_rates * (1 + stored / loaded), slopes)
    return np.asarray(rows["efficiency"].to_numpy() * slopes)


def _describe(table: TableResult, series: str | None, rows: pl.DataFrame, index: int) -> About:
    row = rows.row(index, named=True)
    name = rows[table.by].slice(index, 1).cast(pl.String).item() if table.by and table.by in row else None
    level = row.get("bound_level") or table.levels[0]
    others = {other: row.get(intensity_column(other)) for other in table.levels if other != level}
    facts = {"Flags": row.get("flags") or "", "Status": "noisy" if row.get("status") == Status.NOISY else ""}
    if isinstance(row.get("cycles"), float) and isinstance(row.get("uncertainty"), float):
        facts["Cycles"] = f"{row['cycles']:,.2f} ± {row['uncertainty']:.3f}"
    return About(
        name=name or (row["hex"] if BLOCK_BOUND in row else None),
        series=series,
        precision=row.get("bound_precision") or next(iter(table.precisions), None),
        level=level,
        other_levels=tuple((other, value) for other, value in others.items() if value is not None),
        bound=row.get(BLOCK_BOUND) or row["bound"],
        attainable=row["peak_throughput"],
        efficiency=row["efficiency"],
        more=tuple(facts.items()),
    )
