"""Arrays of samples under one roof: turns what users pass into what the native kernels take."""

from __future__ import annotations

from itertools import combinations
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from roofbench._base.errors import InputError
from roofbench._native.core import classify_samples, refill_packed, summarize_samples
from roofbench._roofline.summary import Summary, summary_from_native

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_NATIVE_FLOATS = (_FLOAT64, _FLOAT32)
_EVERY_CPU, _MOST_THREADS = 0, 1 << 16


# This is a Struct, because building a frozen dataclass takes longer than classifying a hundred samples.
class BatchResult(msgspec.Struct, frozen=True, eq=False):
    """Arrays in the shape of the samples. A figure that does not exist is NaN."""

    bound: NDArray[np.uint8]
    """Values of `Bound`."""
    peak_throughput: NDArray[np.floating[Any]]
    """The attainable FLOP/s."""
    efficiency: NDArray[np.floating[Any]]
    """Achieved over attainable."""


def classify_arrays(
    compute: float,
    bandwidth: float,
    intensities: ArrayLike,
    achieved: ArrayLike,
    out: BatchResult | None,
    threads: int | None,
) -> BatchResult:
    # The usual call with `out` skips the conversions and checks below, which would find nothing to do.
    if type(out) is BatchResult and (threads is None or (type(threads) is int and threads > 0)):
        limit = _EVERY_CPU if threads is None else min(threads, _MOST_THREADS)
        if refill_packed(
            compute, bandwidth, intensities, achieved, out.bound, out.peak_throughput, out.efficiency, limit
        ):
            return out
    first, second = as_operands(intensities, achieved)
    limit = _EVERY_CPU if threads is None else _thread_limit(threads)
    if out is None:
        return BatchResult(*classify_samples(compute, bandwidth, first, second, None, limit))
    arrays = _reusable_arrays(out, first.shape, np.promote_types(first.dtype, second.dtype))
    first, second = (
        operand.copy() if any(np.may_share_memory(operand, array) for array in arrays) else operand
        for operand in (first, second)
    )
    classify_samples(compute, bandwidth, first, second, arrays, limit)
    return out


def summarize_arrays(
    compute: float, bandwidth: float, intensities: ArrayLike, achieved: ArrayLike, threads: int | None
) -> Summary:
    first, second = as_operands(intensities, achieved)
    limit = _EVERY_CPU if threads is None else _thread_limit(threads)
    return summary_from_native(*summarize_samples(compute, bandwidth, first, second, limit))


def as_operands(intensities: ArrayLike, achieved: ArrayLike) -> tuple[NDArray[Any], NDArray[Any]]:
    if (
        type(intensities) is np.ndarray
        and type(achieved) is np.ndarray
        and intensities.dtype is achieved.dtype
        and achieved.dtype in _NATIVE_FLOATS
        and intensities.shape == achieved.shape
    ):
        return intensities, achieved
    first, second = _floats(intensities, "intensities"), _floats(achieved, "achieved")
    if first.shape == second.shape:
        return first, second
    try:
        shape = np.broadcast_shapes(first.shape, second.shape)
    except ValueError:
        raise InputError(
            f"intensities of shape {first.shape} and achieved of shape {second.shape} do not broadcast"
        ) from None
    return np.broadcast_to(first, shape), np.broadcast_to(second, shape)


def _floats(values: ArrayLike, name: str) -> NDArray[Any]:
    """float32 and float64 as they lie in memory; anything else as a float64 copy. Masked values are NaN."""
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cmMV":
            raise TypeError(f"they are {array.dtype}")
        array = array.astype(_FLOAT32 if array.dtype.type is np.float32 else _FLOAT64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be real numbers: {error}") from error
    if isinstance(values, np.ndarray) and np.ma.is_masked(values):
        return np.where(np.ma.getmaskarray(values), array.dtype.type(np.nan), array)
    return array


def _reusable_arrays(
    out: BatchResult, shape: tuple[int, ...], real: np.dtype[Any]
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    if not isinstance(out, BatchResult):
        raise InputError(f"out must be an earlier BatchResult, not a {type(out).__name__}")
    arrays = out.bound, out.peak_throughput, out.efficiency
    for name, array, dtype in zip(
        out.__struct_fields__, arrays, (np.dtype(np.uint8), real, real), strict=True
    ):
        if not isinstance(array, np.ndarray) or array.shape != shape or array.dtype != dtype:
            raise InputError(f"for these samples, out.{name} must be a {dtype} array of shape {shape}")
        if not array.flags.carray:
            raise InputError(f"out.{name} must be writable, aligned and C-contiguous")
    if any(np.may_share_memory(one, other) for one, other in combinations(arrays, 2)):
        raise InputError("the arrays of out must not overlap")
    return arrays


def _thread_limit(threads: int) -> int:
    if not isinstance(threads, int | np.integer) or threads < 1:
        raise InputError(f"threads must be a whole number from 1 up, or None for every CPU, not {threads!r}")
    return min(threads, _MOST_THREADS)
