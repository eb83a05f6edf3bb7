"""Makes a function, its arguments and its preparation into something that the native sampler can call."""

import gc
import inspect
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import repeat
from types import FunctionType
from typing import Any

from roofbench._base.errors import InputError
from roofbench._calls.arguments import pack
from roofbench._calls.eviction import evicting
from roofbench._calls.native import recognise
from roofbench._native import core

_COPIES_KEPT = 512


def make_callee(
    function: Any, args: Any, *, overlap: bool = False, setup: Callable[[], object] | None, cold: bool
) -> tuple[core.Callee, str, str]:
    """Also returns the function's kind and its name."""
    if not isinstance(args, tuple | list):
        raise InputError(f"args must be a tuple, such as (x,), not of type {type(args).__name__}")
    if not (setup is None or callable(setup)):
        raise InputError(f"setup must be a function without arguments, not of type {type(setup).__name__}")
    if overlap and (setup or cold):
        raise InputError("calls cannot overlap if setup or cold comes between them")
    arguments = tuple(args)
    if native := recognise(function):
        kind, name = native.kind, native.name
        callee = core.Callee.from_native(
            native.address, pack(native, arguments), overlap, (function, arguments)
        )
    else:
        _check_python_callable(function, overlap)
        kind, name = "python", getattr(function, "__name__", type(function).__name__)
        callee = core.Callee.from_python(function, arguments)
    if preparation := evicting(arguments, setup) if cold else setup:
        callee.prepare_with(preparation)
    return callee, kind, name


def copies_of(function: Any, args: Any, callee: core.Callee) -> Iterator[core.Callee]:
    """Yields a Python function at ever new addresses; any other callee stays as it is.

    Two equal functions can differ by a tenth, by where their code lies. Copies turn that bias into noise.
    """
    if not isinstance(function, FunctionType):
        yield from repeat(callee)
    kept: deque[core.Callee] = deque(maxlen=_COPIES_KEPT)  # A freed copy would give the next its address.
    while True:
        code, name = function.__code__.replace(), function.__name__
        copy = FunctionType(code, function.__globals__, name, function.__defaults__, function.__closure__)
        copy.__kwdefaults__ = function.__kwdefaults__
        kept.append(core.Callee.from_python(copy, tuple(args)))
        if callee.preparation:
            kept[-1].prepare_with(callee.preparation)
        yield kept[-1]


@contextmanager
def without_collection() -> Iterator[None]:
    """As in timeit: a collection's cost depends on the whole process, not on the function."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()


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
