import array
import ctypes
import importlib.util
import struct
from ctypes import POINTER, c_bool, c_double, c_float, c_int, c_int8, c_long, c_short, c_uint16, c_void_p
from pathlib import Path

import numpy as np
import pytest

import roofbench as rb

HERE = Path(__file__).parent
MIXED_TYPES = [c_int8, c_double, c_uint16, c_float, c_int, c_bool]
MIXED = [-5, 2.5, 65535, 0.25, -(2**31), True]
CROWDED = [-index if index % 2 else index + 0.5 for index in range(1, 17)] + [17.5, -18, 19.5]
ADD_TYPES = [c_long, *[POINTER(c_double)] * 3]


def address_of(function):
    return ctypes.cast(function, c_void_p).value


@pytest.fixture
def ffi():
    ffi = pytest.importorskip("cffi").FFI()
    ffi.cdef((HERE / "callees.h").read_text())
    return ffi


@pytest.mark.parametrize("overlap", [False, True])
def test_declared_types_reach_the_function(quickly, library, overlap):
    library.mixed.argtypes = MIXED_TYPES
    timing = quickly(library.mixed, MIXED, overlap=overlap)
    assert library.values[:6] == MIXED
    assert (timing.name, timing.conditions.kind) == ("mixed", "ctypes")
    assert timing.cycles > 0


@pytest.mark.parametrize("overlap", [False, True])
def test_arguments_beyond_the_registers_go_on_the_stack(quickly, library, overlap):
    library.crowded.argtypes = [
        *[c_long, c_double] * 6,
        c_int,
        c_double,
        c_long,
        c_double,
        c_float,
        c_short,
        c_double,
    ]
    quickly(library.crowded, CROWDED, overlap=overlap)
    assert library.values[:19] == CROWDED


@pytest.mark.parametrize("single", [c_float, np.float32])
@pytest.mark.parametrize("wrap", [int, np.uint64, c_void_p])
def test_an_address_takes_types_from_the_values(quickly, library, single, wrap):
    timing = quickly(
        wrap(address_of(library.mixed)), (np.int8(-5), 2.5, 65535, single(0.25), c_int(-(2**31)), np.True_)
    )
    assert library.values[:6] == MIXED
    assert timing.conditions.kind == "address"


def test_a_variadic_function_finds_its_floats(quickly, library):
    values = [index + 0.5 for index in range(31)]
    quickly(library.variadic, (31, *values))
    assert library.values[:31] == values


@pytest.mark.parametrize("count", [0, 7, 8])
def test_the_stack_is_aligned(quickly, library, count):
    quickly(library.stack_alignment, [0] * count)
    assert library.bits.value == 0


@pytest.mark.parametrize("number", [0, -1, 2**64 - 1, -(2**63)])
def test_integers_keep_all_64_bits(quickly, library, number):
    quickly(library.whole, (number,))
    assert library.bits.value == number % 2**64


@pytest.mark.parametrize("declared", [None, [c_void_p]])
def test_every_kind_of_pointer(quickly, library, declared):
    library.pointer.argtypes = declared
    number, numbers, grid, plain = c_int(), (c_int * 3)(), np.zeros((3, 4), order="F"), array.array("d", [1])
    text = b"text"
    for value, address in [
        (None, 0),
        (4096, 4096),
        (c_void_p(64), 64),
        (ctypes.byref(number), ctypes.addressof(number)),
        (ctypes.pointer(number), ctypes.addressof(number)),
        (numbers, ctypes.addressof(numbers)),
        (grid, grid.ctypes.data),
        (grid[:, 1:], grid.ctypes.data + 24),
        (plain, plain.buffer_info()[0]),
        (text, address_of(text)),
        (library.nap, address_of(library.nap)),
    ]:
        quickly(library.pointer, (value,))
        assert library.bits.value == address


def test_arrays_are_passed_in_place(quickly, library):
    library.add.argtypes = ADD_TYPES
    x, total = np.arange(100.0), np.zeros(100)
    quickly(library.add, (100, x, x, total))
    assert total.tolist() == (2 * x).tolist()


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.zeros(4, np.float32), "holds float32, but the function takes a pointer to float64"),
        (np.zeros(4, ">f8"), "holds >f8"),
        ((c_int * 4)(), "holds int32"),
        (ctypes.pointer(c_float()), "holds float32"),
        (np.zeros(8)[::2], "not contiguous"),
        ([1.0, 2.0], "not list"),
        ("text", "not str"),
        (1.5, "not float"),
        (np.float64(1), "not float64"),
        (-1, "does not fit"),
    ],
)
def test_a_wrong_pointer_is_refused(quickly, library, value, message):
    library.add.argtypes = ADD_TYPES
    with pytest.raises(rb.InputError, match=f"argument 2 of add: .*{message}"):
        quickly(library.add, (0, value, None, None))


def test_ndpointer_makes_its_own_checks(quickly, library):
    library.pointer.argtypes = [np.ctypeslib.ndpointer(np.float32, ndim=1)]
    good = np.zeros(3, np.float32)
    quickly(library.pointer, (good,))
    assert library.bits.value == good.ctypes.data
    with pytest.raises(rb.InputError, match="float32"):
        quickly(library.pointer, (np.zeros(3),))


@pytest.mark.parametrize(
    ("index", "value", "message"),
    [
        (0, 128, "128 does not fit int8"),
        (0, 1.5, "float"),
        (1, "1", "expected a number"),
        (2, -1, "uint16"),
        (3, 1e300, "too large"),
        (5, 2, "bool"),
    ],
)
def test_a_wrong_number_is_refused(quickly, library, index, value, message):
    library.mixed.argtypes = MIXED_TYPES
    with pytest.raises(rb.InputError, match=f"argument {index + 1} of mixed: .*{message}"):
        quickly(library.mixed, [*MIXED[:index], value, *MIXED[index + 1 :]])


def test_the_number_of_arguments_is_checked(quickly, library):
    library.mixed.argtypes = MIXED_TYPES
    for values in MIXED[:5], [*MIXED, 0]:
        with pytest.raises(rb.InputError, match=f"takes 6 .* has {len(values)}"):
            quickly(library.mixed, values)
    with pytest.raises(rb.InputError, match="at most 32"):
        quickly(library.whole, [0] * 33)


def test_what_needs_another_convention_is_refused(quickly, library):
    class Pair(ctypes.Structure):
        _fields_ = (("first", c_double), ("second", c_double))

    for result in Pair, ctypes.c_longdouble:
        library.make_pair.restype = result
        with pytest.raises(rb.InputError, match="by value"):
            quickly(library.make_pair)
    for value in Pair(), 1j:
        with pytest.raises(rb.InputError, match="by value"):
            quickly(library.whole, (value,))
    with pytest.raises(rb.InputError, match="needs the GIL"):
        quickly(ctypes.pythonapi.Py_IsInitialized)


def test_an_address_without_code_is_refused(quickly, library):
    for address in 0, 42, -1, 2**70, c_void_p(), ctypes.CFUNCTYPE(None)(), ctypes.addressof(library.values):
        with pytest.raises(rb.InputError, match="no executable code"):
            quickly(address)


def test_the_gil_is_released(quickly, library):
    quickly(library.ask, (ctypes.pythonapi.PyGILState_Check,))
    assert library.bits.value == 0


def test_a_native_sleep_is_flagged(quickly, library):
    timing = quickly(library.nap, (3_000_000,))
    assert "waits" in timing.flags
    assert timing.seconds > 0.0029


def test_work_in_other_threads_is_never_ok(quickly, library):
    timing = quickly(library.spin_in_thread, budget=0.1, tolerance=0.4)
    assert timing.status == "noisy"
    assert "threads" in timing.flags


def test_cffi_library(quickly, library, library_path, ffi):
    functions = ffi.dlopen(str(library_path))
    assert quickly(functions.mixed, MIXED).conditions.kind == "cffi"
    assert library.values[:6] == MIXED
    quickly(functions.crowded, CROWDED)
    assert library.values[:19] == CROWDED
    quickly(functions.variadic, (2, ffi.cast("double", 1.5), 2.5))
    assert library.values[:2] == [1.5, 2.5]
    total = ffi.new("double[2]")
    quickly(functions.add, (ffi.cast("long", 2), np.ones(2), ffi.new("double[]", [1, 2]), total))
    assert list(total) == [2, 3]


def test_cffi_refusals(quickly, library_path, ffi):
    functions = ffi.dlopen(str(library_path))
    with pytest.raises(rb.InputError, match="holds float32"):
        quickly(functions.add, (0, ffi.new("float[2]"), ffi.NULL, None))
    with pytest.raises(rb.InputError, match="struct pair by value"):
        quickly(functions.make_pair)
    with pytest.raises(rb.InputError, match="cast it to a function pointer"):
        quickly(ffi.new("int *"))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_compiled_cffi_module_is_called_natively(quickly, library_path, ffi, tmp_path):
    pytest.importorskip("setuptools")
    ffi.set_source("compiled", '#include "callees.c"', include_dirs=[str(HERE)])
    spec = importlib.util.spec_from_file_location("compiled", ffi.compile(tmpdir=str(tmp_path)))
    functions = importlib.util.module_from_spec(spec).lib
    timing = quickly(functions.mixed, MIXED)
    assert list(functions.seen[0:6]) == MIXED
    assert (timing.name, timing.conditions.kind) == ("mixed", "cffi")


def test_numba(quickly):
    numba = pytest.importorskip("numba")

    @numba.cfunc("void(CPointer(float32), float32, int64)")
    def store(into, value, index):
        into[index] = value

    values = np.zeros(2, np.float32)
    timing = quickly(store, (values, 1.5, 1))
    assert values.tobytes() == struct.pack("ff", 0, 1.5)
    assert (timing.name, timing.conditions.kind) == ("store", "numba")
    with pytest.raises(rb.InputError, match="holds float64"):
        quickly(store, (np.zeros(2), 1.5, 1))
    with pytest.raises(rb.InputError, match="by value"):
        quickly(numba.cfunc("float64(complex128)")(lambda z: z.real), (1j,))
