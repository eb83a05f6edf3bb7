"""Compares two tables of samples, name by name."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from roofbench._base.errors import InputError, warn_caller
from roofbench._base.intervals import half_interval
from roofbench._base.wording import counted
from roofbench._classify.api import classify_items
from roofbench._classify.streams import Choices
from roofbench._compare.changes import Change, Figure, partners
from roofbench._readers.saved import typed_rows
from roofbench._readers.source import Source
from roofbench._readers.tables.names import describe_header, find_column, kernel_column
from roofbench._roofline.ceilings import MissingCeilingError
from roofbench._roofline.labels import MemoryLevel
from roofbench._roofline.model import RooflineModel

_RESULTS = ("achieved_throughput", "arithmetic_intensity", "ideal_seconds", "efficiency")
# One sample says nothing of its own spread. Repeats within a run understate that between runs.
_SINGLE_DOUBT, _LEAST_DOUBT, _LEVEL = 0.03, 0.01, 0.95
# Times do not depend on the roof, so a table that was never classified can go under any.
_ANY_MODEL = RooflineModel("any machine", {"peak": 1e30}, dict.fromkeys(map(str, MemoryLevel), 1e30))
_MOST_PAIRED = 100_000

_Group = dict[str, Any]


def _classified(item: object, source: Source, model: RooflineModel | None, by: str | None) -> pl.LazyFrame:
    names = source.frame.collect_schema().names()
    if by is None and {"shape", "rule"} <= set(names):
        by = "shape"  # An operator's calls differ too much in size to be repeats of one another.
    if all(find_column(name, names) for name in _RESULTS):
        key = kernel_column(names) if by is None else find_column(by, names)
        kinds: dict[str, type] = {
            **dict.fromkeys(_RESULTS, float),
            "bound": str,
            **({key: str} if key else {}),
        }
        rows = typed_rows(source, kinds, pl.col("bound").cast(pl.String).is_in(["compute", "memory"])).lazy()
    else:
        try:
            result = classify_items([item], model or source.model or _ANY_MODEL, Choices(by=by))
        except MissingCeilingError:  # The model has several precisions, and the table names none.
            result = classify_items([item], _ANY_MODEL, Choices(by=by))
        key, rows = result.by, result.rows.filter(pl.col("bound") != "invalid")
        for file, row, reason in result.first_invalid:
            warn_caller(f"{file}, row {row:,} is left out: {reason}")
        for warning in result.warnings:
            warn_caller(warning)
    if key is None:
        raise InputError(
            f"{source.name} has no column of names to pair its rows by, so give --by; "
            f"{describe_header(names)}"
        )
    name = pl.nth(rows.collect_schema().names().index(key)).cast(pl.String)
    return rows.select(name.str.strip_chars().str.normalize("NFC").alias("name"), *_RESULTS)


def _groups(rows: pl.LazyFrame) -> dict[str, _Group]:
    seconds, rate = pl.col("ideal_seconds") / pl.col("efficiency"), pl.col("achieved_throughput")
    measures = {
        "seconds": seconds,
        "pace": 1 / rate,
        "flops": seconds * rate,
        "per_flop": 1 / pl.col("arithmetic_intensity"),
    }
    finite = {name: pl.when(value.is_finite()).then(value) for name, value in measures.items()}
    groups = (
        rows.drop_nulls("name")
        .group_by("name", maintain_order=True)
        .agg(
            *(value.mean().alias(name) for name, value in finite.items()),
            *(finite[name].std().alias(f"{name}_deviation") for name in ("seconds", "pace")),
            **{f"each_{name}": finite[name].head(_MOST_PAIRED) for name in ("seconds", "flops")},
            count=pl.len(),
        )
    )
    return {group["name"]: group for group in groups.collect().to_dicts()}


def _figure(group: _Group, measure: str) -> Figure:
    flops = group["flops"] if measure == "seconds" else 1
    moved = None if flops is None or group["per_flop"] is None else flops * group["per_flop"]
    return Figure(group["name"], group[measure], flops, moved)


def _doubt(group: _Group, measure: str) -> float:
    if group["count"] < 2 or not group[measure]:
        return _SINGLE_DOUBT / math.sqrt(2)
    return half_interval(group[f"{measure}_deviation"] or 0, group["count"], _LEVEL) / float(group[measure])


def _paired_doubt(old: _Group, new: _Group) -> float | None:
    """Rows of one name may differ in size. If both sides have the same sizes, that spread is no noise."""
    if not 1 < old["count"] == new["count"] <= _MOST_PAIRED:
        return None
    rows = [np.array([side["each_flops"], side["each_seconds"]], float) for side in (old, new)]
    (sizes, before), (new_sizes, after) = (each[:, np.argsort(each[0], kind="stable")] for each in rows)
    if not np.allclose(sizes, new_sizes, rtol=1e-3) or np.allclose(sizes, sizes[0], rtol=1e-3):
        return None
    rest = after - before * after.sum() / before.sum()
    return half_interval(float(rest.std(ddof=1)), len(rest), _LEVEL) / float(after.mean())


def compare_samples(
    items: Sequence[object], sources: Sequence[Source], model: RooflineModel | None, by: str | None
) -> Iterator[Change]:
    old, new = (
        _groups(_classified(item, source, model, by)) for item, source in zip(items, sources, strict=True)
    )
    singles = 0
    for name, ours, theirs in partners(old, new):
        sides = [side for side in (ours, theirs) if side]
        measure, unit = (
            ("seconds", "seconds") if all(side["seconds"] for side in sides) else ("pace", "seconds per FLOP")
        )
        figures = [_figure(side, measure) if side else None for side in (ours, theirs)]
        doubt, flags = max(math.hypot(*(_doubt(side, measure) for side in sides)), _LEAST_DOUBT), []
        if ours and theirs:
            if measure == "seconds" and (paired := _paired_doubt(ours, theirs)) is not None:
                doubt = max(paired, _LEAST_DOUBT)
            is_single, is_copy = min(ours["count"], theirs["count"]) == 1, ours == theirs
            singles += is_single and not is_copy
            doubt, flags = 0 if is_copy else doubt, ["single_sample"] * is_single
            if (
                ours["flops"]
                and theirs["flops"]
                and not math.isclose(ours["flops"], theirs["flops"], rel_tol=0.01)
            ):
                flags.append("work_differs")
        yield Change(name, unit, figures[0], figures[1], doubt, tuple(flags))
    if singles:
        warn_caller(
            f"{counted(singles, 'name')} had a single sample, so {_SINGLE_DOUBT:.0%} is assumed for the "
            f"noise; "
            "rows that repeat a name would show it"
        )
