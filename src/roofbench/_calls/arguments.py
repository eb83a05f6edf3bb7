"""Turns the arguments of a native function into the 64-bit words that it is called with."""

import ctypes
import operator
import struct
from numbers import Integral, Real
from typing import Any

import numpy as np

from roofbench._base.errors import InputError
from roofbench._calls.native import (
    CTYPES_FUNCTION,
    NativeFunction,
    Parameter,
    cffi_elements,
    cffi_of,
    ctypes_address,
    ctypes_elements,
    parameter_for,
)
from roofbench._native import core

_REFERENCE = type(ctypes.byref(ctypes.c_int()))


def pack(function: NativeFunction, values: tuple[Any, ...]) -> list[tuple[int, bool]]:
    """Returns each value's bits and whether it is a float. Pointers are valid while the values live."""
    declared = function.parameters
    if len(values) < len(declared) or (len(values) > len(declared) and not function.takes_more):
        least = "at least " if function.takes_more else ""
        raise InputError(
            f"{function.name} takes {least}{len(declared)} argument(s), but args has {len(values)}"
        )
    if len(values) > core.MAX_CALL_ARGUMENTS:
        raise InputError(f"at most {core.MAX_CALL_ARGUMENTS} arguments can be passed, not {len(values)}")
    words = []
    for index, value in enumerate(values):
        try:
            words.append(_word(declared[index] if index < len(declared) else parameter_for(value), value))
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"argument {index + 1} of {function.name}: {error}") from error
    return words


def _word(parameter: Parameter, value: Any) -> tuple[int, bool]:
    if parameter.check:
        parameter.check(value)
    if parameter.is_pointer or parameter.dtype is None:
        return _address(value, parameter.dtype), False
    number = _unwrapped(value)
    if parameter.dtype.kind != "f":
        return _integer(number, parameter.dtype), False
    if not isinstance(number, Real):
        raise TypeError(f"expected a number, not {type(value).__name__}")
    return int.from_bytes(struct.pack(f"<{parameter.dtype.char}", number), "little"), True


def _unwrapped(value: Any) -> Any:
    if isinstance(value, ctypes._SimpleCData):
        value = value.value
    elif (ffi := cffi_of(value)) and ffi.typeof(value).kind in ("primitive", "enum"):
        return float(value) if ffi.typeof(value).cname in ("float", "double") else int(value)
    if isinstance(value, bytes) and len(value) == 1:
        return int.from_bytes(value, signed=True)
    return value.item() if isinstance(value, np.bool_) else value


def _integer(value: Any, dtype: np.dtype[Any]) -> int:
    number = operator.index(value)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    if not low <= number <= high:
        raise OverflowError(f"{number} does not fit {dtype}")
    return number % 2**64


def _address(value: Any, target: np.dtype[Any] | None) -> int:
    if value is None:
        return 0
    if isinstance(value, Integral):
        return _integer(value, np.dtype("u8"))
    if isinstance(value, ctypes.c_void_p | ctypes.c_char_p | ctypes.c_wchar_p | _REFERENCE):
        return ctypes_address(value)
    if ffi := cffi_of(value):
        declared = ffi.typeof(value)
        if declared.kind not in ("pointer", "array", "function"):
            raise TypeError(f"expected a pointer, not a cffi {declared.cname}")
        _check_elements(cffi_elements(declared, ffi), target)
        return int(ffi.cast("uintptr_t", value))
    if isinstance(value, ctypes._Pointer | CTYPES_FUNCTION):
        _check_elements(ctypes_elements(type(value)), target)
        return ctypes_address(value)
    if isinstance(value, ctypes.Structure | ctypes.Union):
        return ctypes.addressof(value)
    return _buffer_address(value, target)


def _buffer_address(value: Any, target: np.dtype[Any] | None) -> int:
    try:
        if isinstance(value, np.generic):
            raise TypeError
        array = value if isinstance(value, np.ndarray) else np.asarray(memoryview(value))
    except TypeError:
        raise TypeError(
            f"expected an array, bytes, a pointer, an address or None, not {type(value).__name__}"
        ) from None
    if not (array.flags.c_contiguous or array.flags.f_contiguous):
        raise ValueError(
            "the array is not contiguous; pass np.ascontiguousarray(a), or a.ctypes.data if the function "
            "is told the strides"
        )
    if not isinstance(value, bytes | bytearray):
        _check_elements(array.dtype, target)
    return int(array.ctypes.data)


def _check_elements(given: np.dtype[Any] | None, target: np.dtype[Any] | None) -> None:
    """An array of the wrong type would be read past its end, or would time different arithmetic."""
    if given is None or target is None or (target.itemsize == 1 and target.kind != "b"):
        return
    # C code commonly takes complex numbers as pairs of reals.
    if target not in (given, np.empty(0, given).real.dtype):
        raise TypeError(f"it holds {given}, but the function takes a pointer to {target}")
