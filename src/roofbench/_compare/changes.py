"""The rows of a comparison."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, TypeVar

import polars as pl

from roofbench._base.forks import require_polars_threads
from roofbench._base.verdict import judge

TABLE_KIND = "comparison"
_Key = TypeVar("_Key")
_Item = TypeVar("_Item")
COLUMNS: dict[str, type] = {
    "name": str,
    "old": float,
    "new": float,
    "unit": str,
    "ratio": float,
    "uncertainty": float,
    "verdict": str,
    "flags": str,
    **dict.fromkeys(("old_name", "new_name"), str),
    **dict.fromkeys(("old_flops", "new_flops", "old_bytes", "new_bytes"), float),
}


class Figure(NamedTuple):
    """The time of one unit of work, with that unit's FLOPs and bytes."""

    name: str
    time: float | None
    flops: float | None = None
    bytes: float | None = None


class Change(NamedTuple):
    name: str
    unit: str
    old: Figure | None
    new: Figure | None
    doubt: float = math.inf  # the ratio's uncertainty, as a share of it
    flags: tuple[str, ...] = ()


def partners(
    old: Mapping[_Key, _Item], new: Mapping[_Key, _Item]
) -> Iterator[tuple[_Key, _Item | None, _Item | None]]:
    return ((key, old.get(key), new.get(key)) for key in {**old, **new})


def _row(change: Change, tolerance: float) -> dict[str, object]:
    old, new = change.old, change.new
    row: dict[str, object] = {"name": change.name, "unit": change.unit}
    for side, figure in (("old", old), ("new", new)):
        if figure:
            row |= {side: figure.time, f"{side}_name": figure.name}
            row |= {f"{side}_flops": figure.flops, f"{side}_bytes": figure.bytes}
    if not (old and new):
        return row | {"flags": "only_old" if old else "only_new"}
    row["flags"] = " ".join(dict.fromkeys(change.flags)) or None
    if not (old.time and new.time):
        return row | {"verdict": "inconclusive"}
    ratio = new.time / old.time
    uncertainty = ratio * change.doubt
    return row | {
        "ratio": ratio,
        "uncertainty": uncertainty,
        "verdict": judge(ratio, uncertainty, tolerance).value,
    }


def to_frame(changes: Iterable[Change], tolerance: float) -> pl.DataFrame:
    """What has no partner comes last, and has no verdict."""
    require_polars_threads()
    rows = [_row(change, tolerance) for change in changes]
    return pl.from_dicts(sorted(rows, key=lambda row: "verdict" not in row), pl.Schema(COLUMNS))
