"""Finds the address and the signature of a function from ctypes, cffi or Numba, or of a plain address."""

import ctypes
import sys
from collections.abc import Callable
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from roofbench._base.errors import InputError
from roofbench._host.processor import read_setting

CTYPES_FUNCTION: Any = ctypes._CFuncPtr  # type: ignore[attr-defined]
_NEEDS_GIL: int = ctypes._FUNCFLAG_PYTHONAPI  # type: ignore[attr-defined]
_CTYPES_NUMBERS, _CTYPES_POINTERS = frozenset("?bBhHiIlLqQfd"), frozenset("PzZ")
_CFFI_NUMBERS = {"float": "f4", "double": "f8", "_Bool": "?"}


class Parameter(NamedTuple):
    is_pointer: bool
    dtype: np.dtype[Any] | None  # its own type or its target's; None for a pointer to anything but numbers
    check: Callable[[Any], object] | None = None  # the library's own test of a value, which raises TypeError


class NativeFunction(NamedTuple):
    kind: str
    name: str
    address: int
    parameters: tuple[Parameter, ...] = ()
    takes_more: bool = True  # further arguments are passed according to their own types


def cffi_of(value: Any) -> Any:
    """Returns an FFI object if `value` comes from cffi, in which case the user has already imported cffi."""
    backend = sys.modules.get("_cffi_backend")
    if backend and (
        isinstance(value, backend.FFI.CData) or isinstance(getattr(value, "__self__", None), backend.Lib)
    ):
        return backend.FFI()
    return None


def recognise(function: Any) -> NativeFunction | None:
    """Returns None unless it is a native function."""
    numba_callbacks = sys.modules.get("numba.core.ccallback")
    if isinstance(function, CTYPES_FUNCTION):
        native = _from_ctypes(function, "ctypes", getattr(function, "__name__", None))
    elif numba_callbacks and isinstance(function, numba_callbacks.CFunc):
        native = _from_numba(function)
    elif ffi := cffi_of(function):
        native = _from_cffi(function, ffi)
    elif isinstance(function, ctypes.c_void_p):
        native = NativeFunction("address", hex(function.value or 0), function.value or 0)
    elif isinstance(function, Integral) and not isinstance(function, bool):
        native = NativeFunction("address", hex(int(function)), int(function))
    else:
        return None
    _require_code(native.address)
    return native


def _require_code(address: int) -> None:
    """Turns the commonest crash into an error: time_call(f(x)) passes f's result as an address."""
    mappings = read_setting(Path("/proc/self/maps"))
    for mapping in (mappings or "").splitlines():
        span, permissions, _ = mapping.split(maxsplit=2)
        start, _, end = span.partition("-")
        if "x" in permissions and int(start, 16) <= address < int(end, 16):
            return
    if mappings or not 0 < address < 2**64:
        raise InputError(
            f"there is no executable code at the address {address:#x}; pass a function and its arguments "
            "apart, as in time_call(f, (x, y))"
        )


def _unsupported(what: object) -> InputError:
    return InputError(
        f"cannot pass or return {what} by value: only integers, float, double and pointers are supported. "
        "Wrap the call in a native function, or in a lambda to time it through Python"
    )


def _ctypes_code(declared: Any) -> str | None:
    code = getattr(declared, "_type_", None)
    return code if isinstance(code, str) else None


def ctypes_address(pointer: Any) -> int:
    return ctypes.cast(pointer, ctypes.c_void_p).value or 0


def ctypes_elements(pointer_type: Any) -> np.dtype[Any] | None:
    target: Any = getattr(pointer_type, "_type_", None)
    return np.dtype(target) if _ctypes_code(target) in _CTYPES_NUMBERS else None


def _ctypes_parameter(declared: Any) -> Parameter:
    code = _ctypes_code(declared)
    if code in _CTYPES_NUMBERS:
        return Parameter(False, np.dtype(declared))
    if code == "c":
        return Parameter(False, np.dtype("i1"))
    if code in _CTYPES_POINTERS:
        # NumPy's ndpointer checks an array's type, shape and flags.
        return Parameter(True, None, declared.from_param if hasattr(declared, "_dtype_") else None)
    if isinstance(declared, type) and issubclass(declared, ctypes._Pointer | ctypes.Array):
        return Parameter(True, ctypes_elements(declared))
    if isinstance(declared, type) and issubclass(declared, CTYPES_FUNCTION):
        return Parameter(True, None)
    raise _unsupported(getattr(declared, "__name__", declared))


def _from_ctypes(function: Any, kind: str, name: str | None) -> NativeFunction:
    if function._flags_ & _NEEDS_GIL:
        raise InputError("a PyDLL or PYFUNCTYPE function needs the GIL: time it through Python, in a lambda")
    if isinstance(function.restype, type) and hasattr(function.restype, "from_param"):
        _ctypes_parameter(function.restype)
    address = ctypes_address(function)
    parameters = tuple(map(_ctypes_parameter, function.argtypes or ()))
    return NativeFunction(kind, name or hex(address), address, parameters, function.argtypes is None)


def _from_numba(function: Any) -> NativeFunction:
    try:
        prototype = function.ctypes
    except TypeError as error:
        raise _unsupported(f"a type of this cfunc ({error})") from error
    return _from_ctypes(prototype, "numba", function.__name__)


def _cffi_number(declared: Any, ffi: Any) -> np.dtype[Any] | None:
    if declared.cname in _CFFI_NUMBERS:
        return np.dtype(_CFFI_NUMBERS[declared.cname])
    if declared.kind not in ("primitive", "enum") or "double" in declared.cname or "float" in declared.cname:
        return None
    is_signed = declared.cname == "char" or int(ffi.cast(declared, -1)) < 0
    return np.dtype(f"{'i' if is_signed else 'u'}{ffi.sizeof(declared)}")


def cffi_elements(pointer_type: Any, ffi: Any) -> np.dtype[Any] | None:
    is_untyped = pointer_type.kind == "function" or pointer_type.item.cname == "char"
    return None if is_untyped else _cffi_number(pointer_type.item, ffi)


def _cffi_parameter(declared: Any, ffi: Any) -> Parameter:
    if declared.kind in ("function", "pointer"):
        return Parameter(True, cffi_elements(declared, ffi))
    dtype = _cffi_number(declared, ffi)
    if dtype is None:
        raise _unsupported(declared.cname)
    return Parameter(False, dtype)


def _from_cffi(function: Any, ffi: Any) -> NativeFunction:
    name = None
    if not isinstance(function, ffi.CData):  # A compiled module wraps its functions for Python.
        name = function.__name__
        function = ffi.addressof(function.__self__, name)
    declared = ffi.typeof(function)
    if declared.kind != "function":
        raise InputError(f"cannot call a cffi object of type {declared.cname}: cast it to a function pointer")
    if declared.result.kind != "void":
        _cffi_parameter(declared.result, ffi)
    address = int(ffi.cast("uintptr_t", function))
    parameters = tuple(_cffi_parameter(parameter, ffi) for parameter in declared.args)
    return NativeFunction("cffi", name or hex(address), address, parameters, declared.ellipsis)


def parameter_for(value: Any) -> Parameter:
    """Chooses how to pass a value for which no type is declared."""
    if isinstance(value, ctypes._SimpleCData):
        return _ctypes_parameter(type(value))
    if isinstance(value, ctypes.Structure | ctypes.Union | complex | np.complexfloating | np.longdouble):
        raise _unsupported(type(value).__name__)
    if (ffi := cffi_of(value)) and ffi.typeof(value).kind != "array":
        return _cffi_parameter(ffi.typeof(value), ffi)
    if isinstance(value, float | np.float32):
        return Parameter(False, np.dtype(type(value)))
    if isinstance(value, Integral | np.bool_):
        return Parameter(False, np.dtype("i8" if int(value) < 0 else "u8"))
    return Parameter(True, None)
