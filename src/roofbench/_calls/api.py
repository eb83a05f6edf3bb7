"""The public function that times calls."""

import gc
import inspect
import math
from numbers import Real
from typing import Any

from roofbench._base.errors import InputError
from roofbench._base.options import DEFAULT_TOLERANCE, checked_budget, checked_tolerance, checks_option_names
from roofbench._base.status import Status
from roofbench._calls.results import CallConditions, CallTiming
from roofbench._host.processor import cpu_name
from roofbench._host.support import require_timing
from roofbench._native import core


@checks_option_names()
def time_call(
    function: Any,
    args: tuple[Any, ...] | list[Any] = (),
    *,
    flops: float | None = None,
    bytes: float | None = None,  # noqa: A002
    tolerance: float = DEFAULT_TOLERANCE,
    budget: float | None = None,
    overlap: bool = False,
    name: str | None = None,
) -> CallTiming:
    """Measures one call of `function(*args)` in steady state, by making many in this thread.

    A ctypes or cffi function, a Numba `cfunc` or an address is called from native code, with the GIL
    released. Any other callable is called as Python would, with garbage collection off; what it raises
    propagates.

    Args:
        flops, bytes: what one call computes and moves, for its place on a roofline.
        tolerance: the uncertainty to reach, as a fraction of the figure.
        budget: seconds of sampling and waiting for a quiet core, after which the result is `noisy`.
            By default 0.1, or for a slow function the time of 30 calls, up to 5 seconds.
        overlap: let the core start a native call before the last has finished, as in a plain loop.
        name: a label for the result; by default the function's own.
    """
    require_timing()
    from roofbench._calls.arguments import pack
    from roofbench._calls.measurement import Measurement
    from roofbench._calls.native import recognise

    if not isinstance(args, tuple | list):
        raise InputError(f"args must be a tuple, such as (x,), not of type {type(args).__name__}")
    work, traffic = _amount("flops", flops), _amount("bytes", bytes)
    tolerance = checked_tolerance(tolerance)
    budget = None if budget is None else checked_budget(budget)

    arguments = tuple(args)
    if native := recognise(function):
        kind, own_name = native.kind, native.name
        callee = core.Callee.from_native(
            native.address, pack(native, arguments), overlap, (function, arguments)
        )
    else:
        _check_python_callable(function, overlap)
        kind, own_name = "python", getattr(function, "__name__", type(function).__name__)
        callee = core.Callee.from_python(function, arguments)

    measurement = Measurement(callee, tolerance, budget)
    was_collecting = gc.isenabled()
    gc.disable()  # As in timeit: a collection's cost depends on the whole process, not on the function.
    try:
        estimate = measurement.run()
    finally:
        if was_collecting:
            gc.enable()
    seconds = estimate.seconds
    return CallTiming(
        name=str(own_name if name is None else name),
        status=Status.NOISY if estimate.problem else Status.OK,
        seconds=seconds,
        cycles=estimate.cycles,
        uncertainty=estimate.uncertainty,
        flops=work,
        bytes=traffic,
        arithmetic_intensity=_intensity(work, traffic),
        achieved_throughput=None if work is None else work / seconds,
        achieved_bandwidth=None if traffic is None else traffic / seconds,
        flags=estimate.flags,
        detail=estimate.problem,
        conditions=CallConditions(
            cpu=cpu_name(measurement.cpu),
            core=measurement.cpu,
            clock=core.TIMESTAMP_NAME,
            clock_hertz=estimate.hertz,
            kind=kind,
            overlap=bool(overlap) and not measurement.is_long,
            tolerance=tolerance,
            gated=estimate.is_gated,
            repeats=measurement.repeats,
            rounds=estimate.rounds,
            clean_share=round(measurement.clean_share, 3),
            cpu_share=round(estimate.cpu_share, 3),
        ),
    )


def _amount(name: str, value: Any) -> float | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"{name} must be a finite number from 0, for one call, not {value!r}")
    return float(value)


def _intensity(flops: float | None, traffic: float | None) -> float | None:
    if flops is None or traffic is None or flops == traffic == 0:
        return None
    return flops / traffic if traffic else math.inf


def _check_python_callable(function: Any, overlap: bool) -> None:
    if not callable(function):
        raise InputError(
            f"cannot call an object of type {type(function).__name__}: pass the function itself and its "
            "arguments apart, as in time_call(f, (x, y))"
        )
    lazy_kinds = inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction
    if any(is_lazy(function) for is_lazy in lazy_kinds):
        raise InputError(
            "calling a generator or coroutine function runs none of its body: time a function that "
            "consumes it, such as lambda: list(f()) or lambda: asyncio.run(f())"
        )
    if overlap:
        raise InputError("overlap applies only to native functions")
