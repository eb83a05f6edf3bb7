"""Compares two saved profiles, function by function."""

import math
import statistics
from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from roofbench._compare.changes import Change, Figure, partners
from roofbench._compare.timings import warn_of_differences
from roofbench._readers.profiles import saved_rows
from roofbench._readers.source import Source

_WHOLE = "(the whole program)"
_LEAST_SHARE = 0.005
# Two runs of one program differ by this much on a shared host, and one run cannot show how much.
_RUN_DOUBT = 0.15
_SURE_SAMPLES, _SAME_INSTRUCTIONS = 200, 0.05
_SUMMED = ("seconds", "samples", "flops", "bytes", "instructions")
_Sums = dict[str, Any]


def _functions(rows: pl.DataFrame) -> dict[str, _Sums]:
    """Loops move and merge between builds, so their functions stand for them."""
    sums = [pl.col(name).sum() if name in rows.columns else pl.lit(0).alias(name) for name in _SUMMED]
    by_name = (
        rows.group_by(pl.coalesce("function", "name").alias("name"))
        .agg(sums)
        .sort("seconds", descending=True)
    )
    return {_WHOLE: rows.select(sums).row(0, named=True)} | {row["name"]: row for row in by_name.to_dicts()}


def _drift(old: dict[str, _Sums], new: dict[str, _Sums]) -> float:
    """How far the functions that ran the same instructions moved, which is the machine's doing."""
    moves = [
        abs(theirs["seconds"] / ours["seconds"] - 1)
        for name, ours, theirs in partners(old, new)
        if ours and theirs and name != _WHOLE and min(ours["samples"], theirs["samples"]) >= _SURE_SAMPLES
        if ours["instructions"]
        and abs(theirs["instructions"] / ours["instructions"] - 1) < _SAME_INSTRUCTIONS
    ]
    return statistics.median(moves) if len(moves) >= 3 else 0


def compare_profiles(sources: Sequence[Source]) -> Iterator[Change]:
    frames = [saved_rows(source) for source in sources]
    warn_of_differences("cpu", *({*frame["cpu"]} if "cpu" in frame.columns else set() for frame in frames))
    warn_of_differences("threads", *({frame["threads"].max()} for frame in frames))
    old, new = map(_functions, frames)
    allowance = max(_RUN_DOUBT, 2 * _drift(old, new))
    for name, *sides in partners(old, new):
        wholes = old[_WHOLE]["seconds"], new[_WHOLE]["seconds"]
        if not any(
            side and side["seconds"] >= _LEAST_SHARE * whole
            for side, whole in zip(sides, wholes, strict=True)
        ):
            continue
        counts = [side["samples"] for side in sides if side and side["samples"]]
        doubt = math.hypot(allowance, *(2 / math.sqrt(count) for count in counts))
        ours, theirs = (
            side and Figure(name, side["seconds"], side["flops"], side["bytes"]) for side in sides
        )
        yield Change(name, "seconds", ours or None, theirs or None, 0 if sides[0] == sides[1] else doubt)
