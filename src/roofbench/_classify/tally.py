"""What batches of classified rows add up to, in whichever order they come."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from roofbench._classify.totals import Sums
from roofbench._native.core import GROUP_SUMS, sum_by_key
from roofbench._roofline.placement import Placed
from roofbench._roofline.point import Bound, Values
from roofbench._roofline.summary import Summary

Keys = NDArray[np.uint64]

INVALID_ROWS_KEPT = 5
_MOST_UNMERGED_GROUPS = 50_000
_LIMIT_SUMS = ("samples", "seconds", "ideal_seconds")
_ROUNDING = 1e-9
_TIE_BREAKING_WEIGHT = 2.0**-100


class InvalidRow(NamedTuple):
    """A row that has no place on the roofline, and why."""

    file: str
    row: int
    """Counted from 1. In a CSV file the header and the lines above it count, as in a spreadsheet."""
    reason: str


@dataclass
class Tally:
    summary: Summary = field(default_factory=Summary)
    limits: dict[tuple[Bound, str], Values] = field(default_factory=dict)
    """Samples, seconds and ideal seconds, by bound and ceiling."""
    timed: int = 0
    precisions: set[str] = field(default_factory=set)
    invalid: list[tuple[int, InvalidRow]] = field(default_factory=list)
    """The first few invalid rows, each after its source's position."""
    notes: Counter[str] = field(default_factory=Counter)
    warnings: Counter[str] = field(default_factory=Counter)
    """Both `notes` and `warnings` count the rows to which each text applies."""
    groups: list[pl.DataFrame] = field(default_factory=list)
    """Partial sums, which are merged into the first from time to time."""
    sums: dict[int, Sums] = field(default_factory=dict)
    """Of each user's table, by its position."""

    def add(self, other: Tally) -> None:
        self.summary += other.summary
        for limit, sums in other.limits.items():
            self.limits[limit] = self.limits.get(limit, 0) + sums
        self.timed += other.timed
        self.precisions |= other.precisions
        self.invalid = sorted(self.invalid + other.invalid)[:INVALID_ROWS_KEPT]
        self.notes += other.notes
        self.warnings += other.warnings
        for position, own in other.sums.items():
            self.sums[position] = self.sums[position].plus(own) if position in self.sums else own
        self.groups += other.groups
        if sum(map(len, self.groups[1:])) > _MOST_UNMERGED_GROUPS + sum(map(len, self.groups[:1])):
            self.groups = [_merged(self.groups)]


def name_keys(names: pl.Series) -> Keys:
    """Hashes the names, since grouping text is ten times slower. One batch in 10^10 has a collision."""
    return names.hash().to_numpy()


def count_rows(placed: Placed, names: pl.Series | None, known_keys: Keys | None) -> Tally:
    """`known_keys` are the `name_keys` of `names`, if the caller has them."""
    # Rows of one key share a name, a bound and both ceilings, so the first row gives those for all.
    if names is None:
        keys = placed.bound.astype(np.uint64)
    else:
        keys = (name_keys(names) if known_keys is None else known_keys) + placed.bound
    if len(placed.precisions) + len(placed.levels) > 2:
        keys += (len(Bound) * (placed.level * len(placed.precisions) + placed.precision)).astype(np.uint64)
    figures = map(np.ascontiguousarray, (placed.seconds, placed.ideal_seconds, placed.efficiency))
    first, table = sum_by_key(keys, *figures)
    is_valid = placed.bound[first] != Bound.INVALID
    first, sums = first[is_valid], dict(zip(GROUP_SUMS, table[is_valid].T, strict=True))
    is_memory, precision = placed.bound[first] == Bound.MEMORY, placed.precision[first]

    limits = [(Bound.MEMORY, level) for level in placed.levels]
    limits += [(Bound.COMPUTE, label) for label in placed.precisions]
    limit = np.where(is_memory, placed.level[first], precision + len(placed.levels))
    by_limit = np.array([np.bincount(limit, sums[name], len(limits)) for name in _LIMIT_SUMS], float).T
    tally = Tally(
        placed.summary or Summary(),
        limits={key: row for key, row in zip(limits, by_limit, strict=True) if row[0]},
        timed=int(sums["timed"].sum()),
        precisions={placed.precisions[index] for index in np.flatnonzero(np.bincount(precision))},
    )
    if names is not None:
        # A group's bound is that of most of its time; or, failing that, of most of its samples.
        weight = (
            sums["seconds"]
            + (sums["ideal_seconds"] - sums["timed_ideal"])
            + sums["samples"] * _TIE_BREAKING_WEIGHT
        )
        balance = np.where(is_memory, weight, -weight)
        tally.groups = [pl.DataFrame({"name": names[first], "memory_minus_compute": balance, **sums})]
    return tally


def _merged(parts: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(parts).group_by("name").sum()


def limit_table(tally: Tally) -> pl.DataFrame:
    schema = {"bound": pl.String, "ceiling": pl.String, "samples": pl.Int64}
    schema |= {"seconds": pl.Float64, "ideal_seconds": pl.Float64}
    rows = [
        (bound.label, str(ceiling), int(samples), seconds, ideal)
        for (bound, ceiling), (samples, seconds, ideal) in sorted(tally.limits.items())
    ]
    table = pl.DataFrame(rows, schema, orient="row")
    return table.with_columns(pl.when(pl.col(name) > 0).then(name) for name in ("seconds", "ideal_seconds"))


def group_table(tally: Tally) -> pl.DataFrame | None:
    """A row for each name, those with the most time to gain first."""
    if not tally.groups:
        return None
    seconds, ideal, gain = pl.col("seconds"), pl.col("ideal_seconds"), pl.col("seconds_to_gain")
    mean = pl.when(pl.col("with_efficiency") > 0).then(pl.col("efficiencies") / pl.col("with_efficiency"))
    tidy = pl.col("name").str.strip_chars().str.normalize("NFC")
    is_memory = pl.col("memory_minus_compute") > 0
    groups = _merged([pl.concat(tally.groups).with_columns(tidy)])
    return groups.select(
        "name",
        pl.col("samples").cast(pl.Int64),
        bound=pl.when(is_memory).then(pl.lit(Bound.MEMORY.label)).otherwise(pl.lit(Bound.COMPUTE.label)),
        efficiency=pl.when(seconds > 0).then(pl.col("timed_ideal") / seconds).otherwise(mean),
        seconds=pl.when(seconds > 0).then(seconds),
        ideal_seconds=pl.when(ideal > 0).then(ideal),
        seconds_to_gain=pl.when(seconds > 0).then(gain * (gain > _ROUNDING * seconds)),
    ).sort(
        "seconds_to_gain",
        "ideal_seconds",
        "efficiency",
        "name",
        descending=[True, True, False, False],
        nulls_last=True,
    )
