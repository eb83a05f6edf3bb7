"""Warnings about rows that are valid but suspect."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from roofbench._classify.matching import Ceilings
from roofbench._readers.tables.cells import Cells
from roofbench._readers.tables.headers import Quantity
from roofbench._readers.tables.layout import Layout
from roofbench._roofline.placement import unassigned_share
from roofbench._roofline.point import Points

# Rounding rarely gives this ratio, and the smallest mistake of units, FMA for FLOP, exceeds it.
_DISAGREEMENT = 1.6
_UNASSIGNED = 0.05


def row_warnings(
    batch: pl.DataFrame, layout: Layout, ceilings: Ceilings, cells: Cells, points: Points
) -> Iterator[tuple[str, int]]:
    """Each warning with the number of rows for which it holds, which may be none."""
    yield "a time of 0 was taken as not measured", cells.zero_times
    for scope in (scope for scope, label in ceilings.parts.items() if not label):
        what = f"{ceilings.model.target} has no {scope} ceiling, so those FLOPs add no ideal time"
        yield what, int(np.count_nonzero(points.shares[scope]))
    if ceilings.parts:
        is_uneven = np.abs(unassigned_share(points)) > _UNASSIGNED
        yield "the FLOPs by precision do not add up to the total", int(np.count_nonzero(is_uneven))
    if len(points.levels) > 1 and not layout.rows_choose_levels:
        lacks = {
            label: np.isnan(one.intensity)
            for label, one in points.levels.items()
            if one.intensity is not None
        }
        has_work = True if points.flops is None else points.flops > 0
        has_some = ~np.all(list(lacks.values()), axis=0) & has_work
        for label, rows in lacks.items():
            yield (
                f"no traffic is given for {label}, which may be what binds",
                int(np.count_nonzero(rows & has_some)),
            )
    yield from _disagreements(layout, ceilings, cells, points)
    if layout.is_earlier_output and "flags" in batch.columns and batch.schema["flags"].to_python() is str:
        is_uncounted = batch.get_column("flags").cast(str).str.contains("tensor_uncounted")
        yield "work on tensor cores is not counted, so the FLOPs are too few", int(is_uncounted.sum())


def _disagreements(
    layout: Layout, ceilings: Ceilings, cells: Cells, points: Points
) -> Iterator[tuple[str, int]]:
    for (quantity, scope), given in cells.given.items():
        if quantity == Quantity.RATE and scope is None:
            values = points.rate
        elif quantity in (Quantity.INTENSITY, Quantity.BANDWIDTH):
            values = getattr(points.levels[ceilings.levels[scope]], quantity)
        else:
            continue
        column = layout.roles[quantity, scope][0]
        if values is None or given is values or (column.is_ours and scope):
            continue
        ratio = given / values
        differs = (given > 0) & ((ratio > _DISAGREEMENT) | (ratio < 1 / _DISAGREEMENT))
        what = f"{column.name!r} was set aside, far from what other columns give; check the units"
        yield what, int(np.count_nonzero(differs))
