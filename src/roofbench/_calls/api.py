"""The public functions that time and compare calls."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

from roofbench._base.errors import InputError
from roofbench._base.options import DEFAULT_TOLERANCE, checked_budget, checked_tolerance, checks_option_names
from roofbench._base.status import Status
from roofbench._calls.results import CallConditions, CallTiming, Comparison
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
    setup: Callable[[], object] | None = None,
    cold: bool = False,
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
        setup: runs before every call, with no arguments and outside the timing, as to refill an array.
        cold: empty the caches before every call, after any `setup`.
    """
    require_timing()
    from roofbench._calls.callees import make_callee, without_collection
    from roofbench._calls.measurement import Measurement

    work, traffic = _amount("flops", flops), _amount("bytes", bytes)
    tolerance = checked_tolerance(tolerance)
    budget = None if budget is None else checked_budget(budget)
    callee, kind, own_name = make_callee(function, args, overlap=overlap, setup=setup, cold=cold)
    measurement = Measurement(callee, tolerance, budget)
    with without_collection():
        estimate = measurement.run()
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
            has_setup=setup is not None,
            cold=bool(cold),
        ),
    )


@checks_option_names()
def compare_calls(
    old: Any,
    new: Any,
    args: tuple[Any, ...] | list[Any] = (),
    *,
    tolerance: float = 0.01,
    budget: float | None = None,
    new_args: tuple[Any, ...] | list[Any] | None = None,
    setup: Callable[[], object] | None = None,
    cold: bool = False,
) -> Comparison:
    """Times `old(*args)` and `new(*args)` in turns, so that both meet the same neighbours.

    It takes the functions that `time_call` does, and stops as soon as it has a verdict and a useful ratio.

    Args:
        tolerance: the change that matters, as a fraction. `faster` and `slower` are shown to exceed it.
        budget: seconds after which the verdict is `inconclusive`. By default 3, or for slow functions
            the time of 200 turns, up to 10 seconds.
        new_args: the arguments of `new`, if they differ.
        setup, cold: as for `time_call`; they apply to both functions.
    """
    require_timing()
    from roofbench._calls.callees import copies_of, make_callee, without_collection
    from roofbench._calls.turns import take_turns

    tolerance = checked_tolerance(tolerance)
    budget = None if budget is None else checked_budget(budget)
    callees = [
        copies_of(function, arguments, make_callee(function, arguments, setup=setup, cold=cold)[0])
        for function, arguments in ((old, args), (new, args if new_args is None else new_args))
    ]
    with without_collection():
        return take_turns(callees[0], callees[1], tolerance, budget)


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
