"""The columns of a profile. docs/formats.md explains them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from roofbench._base.forks import require_polars_threads
from roofbench._code.isa.work import FLOPS_BY_PRECISION, FLOPS_BY_WIDTH
from roofbench._roofline.point import Bound

if TYPE_CHECKING:
    import polars as pl

TABLE_KIND = "profile"
KINDS = ("loop", "function", "kernel", "other")
RESULT_COLUMNS = (
    *("arithmetic_intensity", "achieved_throughput", "peak_throughput", "efficiency", "distance_to_ridge"),
    *("bound", "ideal_seconds", "invalid_reason", "bound_precision", "seconds_to_gain"),
)
_TEXTS = ("bound", "invalid_reason", "bound_precision")
COLUMNS: dict[str, type] = {
    **dict.fromkeys(("kind", "name", "function", "module", "source", "caller"), str),
    **dict.fromkeys(("seconds", "share"), float),
    **dict.fromkeys(("threads", "flops", "bytes", "instructions", "iterations"), int),
    **dict.fromkeys(("cycles_per_iteration", "l1_cycles_per_iteration"), float),
    "footprint_bytes": int,
    "bound_level": str,
    "flags": str,
    **{name: str if name in _TEXTS else float for name in RESULT_COLUMNS},
    **dict.fromkeys((*FLOPS_BY_PRECISION, *FLOPS_BY_WIDTH.values(), "bytes_loaded", "bytes_stored"), int),
    "flop_kind": str,
    "samples": int,
    "address": str,
    "cpu": str,
    "diagnosis": str,
    "bottleneck": str,
}


def to_frame(rows: Sequence[dict[str, object]]) -> "pl.DataFrame":
    import polars as pl

    require_polars_threads()
    frame = pl.DataFrame({name: [row.get(name) for row in rows] for name in COLUMNS}, COLUMNS)
    return frame.cast({"bound": pl.Enum([bound.label for bound in Bound])}).fill_nan(None)
