"""Converts an export's metrics into series of numbers in base units, with an entry for each launch.

Throughout, None means that the file lacks a metric, null that a launch was not asked for it, and NaN that
the launch should have a value and has none.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property, reduce
from operator import add
from typing import Literal

import polars as pl

from roofbench._readers.nsight.export import Export
from roofbench._readers.nsight.names import (
    COUNT,
    CYCLES,
    DURATION,
    PEAK,
    PER_CYCLE,
    PER_SECOND,
    TENSOR_ACTIVITY,
    clock_of,
    is_optional,
)
from roofbench._readers.nsight.values import UNAVAILABLE, is_coarse, plain_numbers, unit_scale

Form = Literal["amount", "rate", "peak"]


class Counters:
    def __init__(self, export: Export, name: str) -> None:
        self.launches = export.launches
        cells = _parsed(export, name)
        rounded = cells.filter("rounded")["launch"].unique().sort()
        self.is_rounded = pl.repeat(False, len(self.launches), eager=True).scatter(rounded, True)
        ranked = defaultdict(list)
        by_kind = cells.partition_by("kind", as_dict=True)
        for kind, (metric, _) in enumerate(export.kinds):
            if (kind,) in by_kind:
                ranked[metric.name, metric.rank].append(by_kind[kind,])
        choices = defaultdict(list)
        for (metric_name, _), parts in sorted(ranked.items()):
            choices[metric_name].append(self._column(metric_name, pl.concat(parts)))
        self.metrics: dict[str, pl.Series] = {}
        for metric_name, columns in choices.items():
            if (values := first_usable(columns)) is not None and values.count():
                self.metrics[metric_name] = values

    @cached_property
    def seconds(self) -> pl.Series | None:
        cycles, clock = self.metrics.get(CYCLES), self.metrics.get(clock_of(CYCLES))
        seconds = first_usable(
            [self.metrics.get(DURATION), None if cycles is None or clock is None else cycles / clock]
        )
        return None if seconds is None else seconds.replace([0.0, math.inf], [math.nan, math.nan])

    def get(self, counter: str, form: Form) -> pl.Series | None:
        """Returns a counter's total for each launch, its rate per second, or its peak rate per second."""
        metrics, clock = self.metrics, self.metrics.get(clock_of(counter))
        if form == "peak":
            return _product(metrics.get(counter + PEAK), clock)
        rate = first_usable(
            [metrics.get(counter + PER_SECOND), _product(metrics.get(counter + PER_CYCLE), clock)]
        )
        if form == "rate":
            return rate
        return first_usable([metrics.get(counter + COUNT), _product(rate, self.seconds)])

    def total(self, weights: Mapping[str, float], form: Form) -> pl.Series | None:
        """Returns a weighted sum of counters, or None unless the file has them all."""
        terms = [
            values * weight
            for name, weight in weights.items()
            if (values := self.get(name, form)) is not None
        ]
        if len(terms) < len(weights):
            return None
        whole = reduce(add, terms)
        return whole.fill_null(sum_present(terms) * math.nan)

    def _column(self, metric: str, cells: pl.DataFrame) -> pl.Series:
        value = pl.col("value")
        # A label can repeat. min() prefers a number to nan and n/a; max() keeps any sign of tensor activity.
        chosen = value.replace(UNAVAILABLE, None).max() if metric == TENSOR_ACTIVITY else value.min()
        once = cells.group_by("launch").agg(chosen).sort("launch")
        column = pl.repeat(None, len(self.launches), dtype=pl.Float64, eager=True)
        column = column.scatter(once["launch"], once["value"])
        if column.null_count() == 0 and not column.is_infinite().any():
            return column
        collected = value != UNAVAILABLE if is_optional(metric) else value.is_not_null()
        # The details page leaves out the tensor paths that a launch did not use.
        lacking = value == UNAVAILABLE if "tensor" in metric else value.fill_null(UNAVAILABLE) == UNAVAILABLE
        settled = pl.when(collected.any().over("part", "device_name", "capability")).then(
            pl.when(lacking).then(math.nan).otherwise(value)
        )
        return self.launches.with_columns(value=column).select(settled).to_series()


def first_usable(choices: Iterable[pl.Series | None]) -> pl.Series | None:
    """Picks each launch's first number among the choices, or else NaN if any choice has NaN."""
    present = [choice for choice in choices if choice is not None]
    if len(present) < 2:
        return present[0] if present else None
    return reduce(lambda a, b: a.fill_null(b), [*(choice.fill_nan(None) for choice in present), *present])


def sum_present(terms: Iterable[pl.Series]) -> pl.Series:
    """The sum is null only where every term is."""
    return reduce(lambda a, b: (a + b).fill_null(a).fill_null(b), terms)


def is_positive(values: pl.Series) -> pl.Series:
    return (values.fill_nan(None) > 0).fill_null(False)


def _product(a: pl.Series | None, b: pl.Series | None) -> pl.Series | None:
    return None if a is None or b is None else a * b.fill_null(math.nan)


def _parsed(export: Export, name: str) -> pl.DataFrame:
    scales, can_be_coarse = [], []
    for metric, unit in export.kinds:
        scale = unit_scale(unit, metric.name, name)
        scales.append(scale * metric.factor)
        can_be_coarse.append(scale > 1e-9 if metric.name == DURATION else scale > 1 and "byte" in unit)
    kind, plain = export.cells["kind"], pl.col("plain")
    not_a_number = pl.when(pl.col("cell").is_in(["n/a", "N/A"])).then(UNAVAILABLE).otherwise(math.nan)
    return export.cells.with_columns(
        plain=plain_numbers(export.cells["cell"], export.separator, name),
        scale=pl.Series(scales, dtype=pl.Float64).gather(kind),
        can_be_coarse=pl.Series(can_be_coarse, dtype=pl.Boolean).gather(kind),
    ).select(
        "launch",
        "kind",
        value=(plain.cast(pl.Float64) * pl.col("scale")).fill_null(not_a_number),
        rounded=pl.col("can_be_coarse") & is_coarse(plain),
    )
