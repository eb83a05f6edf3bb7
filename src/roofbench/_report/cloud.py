"""The points of a picture, in constant memory: markers while they are few, and counts on a grid."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from roofbench._base.errors import InputError
from roofbench._roofline.batch import BatchResult, as_operands
from roofbench._roofline.point import Bound
from roofbench._samples.table import TableResult

if TYPE_CHECKING:
    from numpy.typing import NDArray

MOST_MARKERS = 2000
CELLS_AN_OCTAVE = 16
# Powers of two between which the grid lies: of FLOP/byte, and of FLOP/s.
INTENSITY_OCTAVES, RATE_OCTAVES = (-24, 32), (0, 76)
_COLUMNS, _ROWS = ((high - low) * CELLS_AN_OCTAVE for low, high in (INTENSITY_OCTAVES, RATE_OCTAVES))
_CHUNK = 1 << 18
_NAME_COLUMNS = ("name", "kernel", "kernel name", "kernel_name", "label")


class Cloud:
    def __init__(self) -> None:
        self.count = 0
        self.markers: list[tuple[float, float, str | None]] = []  # complete only up to MOST_MARKERS
        self.cells: NDArray[np.int64] = np.zeros(_ROWS * _COLUMNS, np.int64)
        self.without_traffic: NDArray[np.int64] = np.zeros(_ROWS, np.int64)  # by rate
        self.left_out: Counter[str] = Counter()  # by reason

    @property
    def grid(self) -> NDArray[np.int64]:
        return self.cells.reshape(_ROWS, _COLUMNS)

    def add(self, intensities: Any, achieved: Any, names: Sequence[str | None] | None = None) -> None:
        intensities, achieved = (array.reshape(-1) for array in as_operands(intensities, achieved))
        for start in range(0, intensities.size, _CHUNK):
            part = slice(start, start + _CHUNK)
            self._add_chunk(intensities[part], achieved[part], None if names is None else names[part])

    def _add_chunk(
        self, intensity: NDArray[Any], rate: NDArray[Any], names: Sequence[str | None] | None
    ) -> None:
        with np.errstate(all="ignore"):
            column = (np.log2(intensity, dtype=np.float32) - INTENSITY_OCTAVES[0]) * CELLS_AN_OCTAVE
            row = (np.log2(rate, dtype=np.float32) - RATE_OCTAVES[0]) * CELLS_AN_OCTAVE
        has_row = (row >= 0) & (row < _ROWS)
        on_grid = shown = has_row & (column >= 0) & (column < _COLUMNS)
        if not on_grid.all():
            at_edge = has_row & np.isposinf(intensity)
            np.add.at(self.without_traffic, row[at_edge].astype(np.intp), 1)
            shown = on_grid | at_edge
            self._count_reasons(intensity[~shown], rate[~shown])
            row, column = row[on_grid], column[on_grid]
        np.add.at(self.cells, row.astype(np.intp) * _COLUMNS + column.astype(np.intp), 1)
        self.count += int(np.count_nonzero(shown))
        if self.count <= MOST_MARKERS:
            for index in np.flatnonzero(shown).tolist():
                self.markers.append(
                    (float(intensity[index]), float(rate[index]), names[index] if names else None)
                )

    def _count_reasons(self, intensity: NDArray[Any], rate: NDArray[Any]) -> None:
        reasons = {
            "invalid": ~(intensity >= 0) | (rate < 0),
            "with no FLOPs (memory-bound)": intensity == 0,
            "with no measured rate": ~(rate > 0),
            "beyond the range of the axes": np.True_,
        }
        found = np.select(list(reasons.values()), range(len(reasons)))
        self.left_out += dict(zip(reasons, np.bincount(found).tolist(), strict=False))


def _add_table(cloud: Cloud, table: TableResult) -> None:
    import polars as pl

    rows = table.rows
    columns = [
        pl.when(pl.col("bound") != Bound.INVALID.label).then("arithmetic_intensity"),
        pl.col("achieved_throughput"),
    ]
    if table.summary.total <= MOST_MARKERS:
        named = [name for name in rows.collect_schema().names() if name.strip().lower() in _NAME_COLUMNS]
        columns += [pl.col(name).cast(pl.String) for name in named[:1]]
    for batch in rows.select(columns).collect_batches():
        intensity, achieved, *names = batch.get_columns()
        cloud.add(intensity.to_numpy(), achieved.to_numpy(), names[0].to_list() if names else None)


def _is_result(item: object) -> bool:
    return hasattr(item, "arithmetic_intensity") or isinstance(item, TableResult | tuple)


def _add(cloud: Cloud, item: Any, name: str | None) -> None:
    if isinstance(item, TableResult):
        _add_table(cloud, item)
    elif isinstance(item, BatchResult):
        raise InputError("a BatchResult does not keep its samples: plot the tuple (intensities, achieved)")
    elif isinstance(item, Mapping):
        for key, value in item.items():
            _add(cloud, value, str(key))
    elif isinstance(item, tuple) and len(item) == 2 and not any(map(_is_result, item)):
        cloud.add(*item, [name] if np.size(item[0]) == np.size(item[1]) == 1 else None)
    elif isinstance(item, list | tuple):
        for value in item:
            _add(cloud, value, None)
    elif hasattr(item, "arithmetic_intensity") and hasattr(item, "achieved_throughput"):
        name = name or getattr(item, "name", None)
        if item.arithmetic_intensity is None:
            raise InputError(f"to plot {name or 'a call'}, time it with flops= and bytes=")
        cloud.add(
            item.arithmetic_intensity,
            item.achieved_throughput,
            [name] if np.ndim(item.arithmetic_intensity) == 0 else None,
        )
    else:
        raise InputError(
            f"cannot plot a {type(item).__name__}: points are results that have an arithmetic intensity, "
            "or a tuple (intensities, achieved)"
        )


def gather(points: object) -> Cloud:
    cloud = Cloud()
    if points is not None:
        _add(cloud, points, None)
    return cloud
