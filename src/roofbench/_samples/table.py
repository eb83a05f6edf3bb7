"""Classifying a table of any length, a batch of rows at a time."""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from roofbench._base.errors import InputError
from roofbench._base.files import StrPath
from roofbench._base.tables import table_format, write_table
from roofbench._catalog import load_model
from roofbench._roofline.model import RooflineModel, choose_ceilings
from roofbench._roofline.point import Bound, KernelRooflinePoint
from roofbench._roofline.summary import Summary
from roofbench._samples.columns import SAMPLE_COLUMN, with_samples
from roofbench._samples.sources import scan_file, table_errors

if TYPE_CHECKING:
    import polars as pl
    from numpy.typing import NDArray

TABLE_KIND = "samples"

_POINT_COLUMNS = [point_field.name for point_field in fields(KernelRooflinePoint)]


@dataclass(frozen=True, eq=False)
class TableResult:
    """A table's summary under one roof of `model`, and its rows on demand."""

    summary: Summary
    model: RooflineModel = field(repr=False)
    precision: str
    level: str
    _samples: pl.LazyFrame = field(repr=False)

    @property
    def rows(self) -> pl.LazyFrame:
        """The table with `KernelRooflinePoint`'s fields as columns. Collecting it reads the input again."""
        return _Roof(self.model, self.precision, self.level).classified_rows(self._samples)


def classify_table(
    path_or_frame: StrPath | Sequence[StrPath] | pl.DataFrame | pl.LazyFrame,
    model: RooflineModel | StrPath,
    precision: str | None = None,
    level: str | None = None,
    *,
    output: StrPath | None = None,
) -> TableResult:
    """Classifies a CSV or Parquet file, several of them, or a Polars frame, in one streaming pass.

    The table has the columns `arithmetic_intensity` and `achieved_throughput`, or `flops`, `bytes` and
    `seconds`. `model` may be anything that `load_model` takes. `output` receives the classified rows.
    """
    model = model if isinstance(model, RooflineModel) else load_model(model)
    roof = _Roof(model, *choose_ceilings(model, precision, level))
    if output is not None:
        table_format(output)
    name, samples = _open_samples(path_or_frame, output)

    summary, lock = Summary(), threading.Lock()

    def count(part: Summary) -> None:
        nonlocal summary
        with lock:
            summary += part

    with table_errors(name):
        if output is None:
            for batch in samples.select(SAMPLE_COLUMN).collect_batches():
                count(roof.summarize(batch.to_series()))
        else:
            write_table(roof.classified_rows(samples, count), output, kind=TABLE_KIND)
    return TableResult(summary, model, roof.precision, roof.level, samples)


def first_invalid_row(result: TableResult) -> int:
    """Counted from 1, in a result that has one."""
    import polars as pl

    numbered = result.rows.select("bound").with_row_index("row", offset=1)
    first = numbered.filter(pl.col("bound") == Bound.INVALID.label).head(1).collect(engine="streaming")
    return int(first.item(0, "row"))


def _open_samples(source: object, output: StrPath | None) -> tuple[str, pl.LazyFrame]:
    """A name for messages, and every input's rows with their samples."""
    import polars as pl

    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        with table_errors("the frame"):
            return "the frame", with_samples(source.lazy(), "the frame")
    paths = source if isinstance(source, list | tuple) and source else [source]
    names, frames = [], []
    for path in paths:
        if not isinstance(path, str | os.PathLike):
            raise InputError(
                f"expected a path, a list of paths or a Polars frame, not a {type(path).__name__}"
            )
        names.append(name := os.fspath(path))
        with table_errors(name):
            frames.append(with_samples(scan_file(path), name))
        if output is not None and os.path.exists(output) and Path(path).samefile(output):  # noqa: PTH110
            raise InputError(f"the output would replace the input {name}; give it another name")
    return " or ".join(names), pl.concat(frames, how="diagonal_relaxed")


@dataclass(frozen=True)
class _Roof:
    model: RooflineModel
    precision: str
    level: str

    def summarize(self, samples: pl.Series) -> Summary:
        intensity, achieved, _ = self._kernel_inputs(samples)
        return self.model.summarize(intensity, achieved, self.precision, self.level, threads=1)

    def classified_rows(
        self, samples: pl.LazyFrame, count: Callable[[Summary], None] | None = None
    ) -> pl.LazyFrame:
        """`count`, if given, receives the summary of each batch as it passes."""
        import polars as pl

        def classify(batch: pl.DataFrame) -> pl.DataFrame:
            points = self._points(batch.get_column(SAMPLE_COLUMN), count)
            return batch.drop(SAMPLE_COLUMN).hstack(points)

        kept = samples.drop(_POINT_COLUMNS, strict=False)
        schema = classify(pl.DataFrame(schema=kept.collect_schema())).schema
        return kept.map_batches(
            classify,
            schema=schema,
            streamable=True,
            predicate_pushdown=False,
            projection_pushdown=False,
            slice_pushdown=False,
        )

    def _points(self, samples: pl.Series, count: Callable[[Summary], None] | None) -> pl.DataFrame:
        import polars as pl

        intensity, achieved, is_copy = self._kernel_inputs(samples)
        # Polars already runs a batch on each core.
        result = self.model.classify_batch(intensity, achieved, self.precision, self.level, threads=1)
        if count:
            count(self.model.summarize(intensity, achieved, self.precision, self.level, threads=1))
        with np.errstate(divide="ignore", over="ignore"):
            distance = self.model.ridge_point(self.precision, self.level) / np.abs(intensity)
        result.peak_throughput[is_copy] = 0
        distance[is_copy] = math.inf
        distance[result.bound == Bound.INVALID.value] = math.nan
        figures = {
            "arithmetic_intensity": samples.struct.field("intensity"),
            "achieved_throughput": samples.struct.field("achieved"),
            "peak_throughput": pl.Series(result.peak_throughput),
            "efficiency": pl.Series(result.efficiency),
            "distance_to_ridge": pl.Series(distance),
        }
        labels = [bound.label for bound in Bound]
        bounds = pl.Series(labels, dtype=pl.Enum(labels)).gather(result.bound)
        return pl.DataFrame(
            {name: values.fill_nan(None) for name, values in figures.items()} | {"bound": bounds}
        )

    def _kernel_inputs(
        self, samples: pl.Series
    ) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.intp]]:
        """Intensities and rates for the kernels, and the rows that only copy."""
        intensity, achieved, broken = (
            samples.struct.field(name).to_numpy() for name in ("intensity", "achieved", "broken")
        )
        if broken.any():
            intensity = np.where(broken, math.nan, intensity)
        copies = np.flatnonzero(intensity == 0)
        if copies.size:
            # A copy's efficiency is its share of the bandwidth. So is that of any memory-bound sample with
            # the same traffic, and exactly so if its intensity is a power of two.
            stand_in = math.ldexp(1, math.frexp(self.model.ridge_point(self.precision, self.level))[1] - 2)
            intensity, achieved = intensity.copy(), achieved.copy()
            intensity[copies] = stand_in
            achieved[copies] = stand_in * samples.struct.field("byte_rate").to_numpy()[copies]
        return intensity, achieved, copies
