"""Counts the work on tensor cores, from counters that overlap."""

import math
import re
from collections import defaultdict
from typing import NamedTuple

import polars as pl

from roofbench._readers.nsight.counters import Counters, Form, is_positive, sum_present
from roofbench._readers.nsight.names import TENSOR_ACTIVITY, TENSOR_INSTRUCTIONS, TENSOR_OPS
from roofbench._roofline.labels import Precision

VOLTA = 7.0
VOLTA_FLOPS_PER_INSTRUCTION = 512

_PATH = re.compile(rf"{TENSOR_OPS}(?:op_([a-z]+)_)?src_(\w+?)(?:_dst_([a-z0-9]+))?(?:_sparsity_(on|off))?")
# Other source types keep their names. Turing, which has the first of these, knows neither bf16 nor tf32.
_PRECISIONS = {"fp16_bf16_tf32": "fp16", "fp64": "fp64_matrix", "fp4_fp6_fp8": "fp8", "fp4_fp6": "fp6"}
_USUAL = {*Precision} - {Precision.FP6, Precision.FP4}
_NEVER_SPARSE = {"fp64_matrix", "int1"}
_PEAK: Form = "peak"


class _Path(NamedTuple):
    """The part of a precision's work that a counter covers. None covers every value."""

    opcode: str | None = None
    destination: str | None = None
    sparsity: str | None = None


class TensorWork(NamedTuple):
    work: dict[str, pl.Series]
    peaks: dict[str, pl.Series]
    is_sparse: pl.Series
    is_uncounted: pl.Series
    wide_sums: dict[str, pl.Series]
    """The part of each precision's work that is known to accumulate in fp32."""


def tensor_work(counters: Counters, form: Form, is_volta: pl.Series) -> TensorWork:
    is_sparse = pl.repeat(False, len(is_volta), eager=True)
    work, peaks, wide_sums = {}, {}, {}
    for precision, paths in _paths(counters).items():
        counts = {
            path: found for path, name in paths.items() if (found := counters.get(name, form)) is not None
        }
        if not counts:
            continue
        whole, sparse = _covered(counts, _Path()), _sparse(counts)
        # The roofline sections hold many exotic types that a program never uses.
        if precision not in _USUAL and not is_positive(whole.fill_nan(1)).any():
            continue
        work[precision] = whole
        if sparse is not None:
            # The counters include the zeros that sparse instructions skip, and the roofs are dense.
            is_sparse = is_sparse | is_positive(sparse - whole / 100)
            work[precision] = whole - sparse.fill_null(0) / 2
        if any(path.destination == "fp32" for path in counts):
            wide_sums[precision] = (
                work[precision] * _covered(counts, _Path(destination="fp32")) / whole
            ).fill_nan(0)
        if (peak := _dense_peak(counters, precision, paths, counts)) is not None:
            peaks[precision] = peak

    instructions = counters.get(TENSOR_INSTRUCTIONS, form)
    if instructions is not None and is_volta.any():
        for results, own_form in ((work, form), (peaks, _PEAK)):
            values = counters.total({TENSOR_INSTRUCTIONS: VOLTA_FLOPS_PER_INSTRUCTION}, own_form)
            if values is not None:
                on_volta = values.set(~is_volta, None)
                results["fp16"] = results.get("fp16", on_volta).fill_null(on_volta)

    is_uncounted = pl.repeat(False, len(is_volta), eager=True)
    if not _covers_every_precision(counters):
        # A NaN may hide work, so it counts as activity.
        for sign in (instructions, counters.metrics.get(TENSOR_ACTIVITY)):
            if sign is not None:
                is_uncounted |= is_positive(sign.fill_nan(1))
        for counted in work.values():
            is_uncounted &= ~is_positive(counted.fill_nan(1))
    return TensorWork(work, peaks, is_sparse, is_uncounted, wide_sums)


def _paths(counters: Counters) -> dict[str, dict[_Path, str]]:
    paths: dict[str, dict[_Path, str]] = defaultdict(dict)
    for metric in counters.metrics:
        if match := _PATH.fullmatch(metric.partition(".")[0]):
            opcode, source, destination, sparsity = match.groups()
            paths[_PRECISIONS.get(source, source)][_Path(opcode, destination, sparsity)] = match[0]
    return paths


def _covered(counts: dict[_Path, pl.Series], path: _Path) -> pl.Series:
    """Returns the work within a path: its own counter or the sum of its parts, whichever is larger."""
    within = {
        other: values
        for other, values in counts.items()
        if all(mine in (None, theirs) for mine, theirs in zip(path, other, strict=True))
    }
    if len(within) == 1:
        return next(iter(within.values()))
    views = [within[path]] if path in within else []
    for axis, field in enumerate(_Path._fields):
        parts = sorted({part for other in within if (part := other[axis])})
        if path[axis] is None and parts:
            views.append(sum_present(_covered(within, path._replace(**{field: part})) for part in parts))
    # max_horizontal ignores NaN, so the sum times zero puts it back.
    return pl.select(pl.max_horizontal(views)).to_series() + sum_present(views) * 0


def _sparse(counts: dict[_Path, pl.Series]) -> pl.Series | None:
    sparse = {path: values for path, values in counts.items() if path.sparsity == "on"}
    for path, dense in counts.items():
        if path.sparsity == "off" and (both := counts.get(path._replace(sparsity=None))) is not None:
            sparse.setdefault(path._replace(sparsity="on"), (both - dense).clip(0, math.inf))
    return _covered(sparse, _Path(sparsity="on")) if sparse else None


def _dense_peak(
    counters: Counters, precision: str, paths: dict[_Path, str], counts: dict[_Path, pl.Series]
) -> pl.Series | None:
    peaks = {path: peak for path, name in paths.items() if (peak := counters.get(name, "peak")) is not None}
    # GeForce cards accumulate in fp32 at half the rate, so the roof is that of the accumulators in use.
    used = {path.destination for path, values in counts.items() if is_positive(values).any()}
    peaks = {path: peak for path, peak in peaks.items() if path.destination in {None, *used}} or peaks
    if dense := [peak for path, peak in peaks.items() if path.sparsity == "off"]:
        return pl.select(pl.max_horizontal(dense)).to_series()
    if not peaks:
        return None
    # From Ampere on, a counter that includes sparse work has the sparse peak.
    is_doubled = (counters.launches["capability"].fill_null(8) >= 8) & (precision not in _NEVER_SPARSE)
    return pl.select(pl.max_horizontal(list(peaks.values()))).to_series() / (1 + is_doubled.cast(pl.Float64))


def _covers_every_precision(counters: Counters) -> bool:
    """If so, a busy pipe with no operations ran half-precision vector instructions, as some chips do."""
    capabilities = set(counters.launches["capability"].fill_null(math.inf))
    needed = {"fp16", "int8"}
    needed |= {"bf16", "tf32", "fp64_matrix"} if max(capabilities) >= 8 else set()
    needed |= {"fp8"} if max(capabilities) >= 8.9 else set()
    return needed <= _paths(counters).keys()
