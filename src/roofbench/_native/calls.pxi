from cpython.ref cimport PyObject, Py_XDECREF
from libc.stdint cimport uint32_t, uint64_t


cdef extern from "Python.h":
    PyObject *call_or_null "PyObject_Call"(PyObject *function, PyObject *arguments, PyObject *keywords)
    PyObject *call_bare_or_null "PyObject_CallNoArgs"(PyObject *function)


cdef extern from "calls/calls.h":
    ctypedef bint c_bool "bool"
    ctypedef c_bool (*call_loop "rb_call_loop *")(void *context, uint64_t count, c_bool idle) noexcept
    ctypedef c_bool (*call_preparer "rb_call_preparer *")(void *preparation) noexcept nogil


cdef extern from "calls/calls.h" nogil:
    enum: RB_INTEGER_ARGUMENTS, RB_FLOAT_ARGUMENTS, RB_STACK_ARGUMENTS, RB_CALL_ROUNDS

    ctypedef struct rb_callee:
        call_loop loop
        void *context
        c_bool overlaps
        call_preparer prepare
        void *preparation

    ctypedef struct rb_native_call:
        uint64_t address, stack_count
        uint64_t[RB_INTEGER_ARGUMENTS] integers
        uint64_t[RB_FLOAT_ARGUMENTS] floats
        uint64_t[RB_STACK_ARGUMENTS] stack

    ctypedef struct rb_meter:
        int cpu

    ctypedef struct rb_usage:
        double seconds, own_seconds
        long waits, preemptions

    ctypedef struct rb_call_visit:
        uint32_t round_count
        double[RB_CALL_ROUNDS] cycles
        double mean_cycles, resolution, hertz, multiply_latency, clean_share
        c_bool is_gated
        rb_usage usage

    rb_callee rb_native_callee(rb_native_call *call, c_bool overlaps)
    int rb_current_cpu()
    void rb_read_lines(const void *start, size_t size)
    void rb_flush_lines(const void *start, size_t size)
    c_bool rb_meter_open(rb_meter *meter)
    # A false result means that a Python callee has left its exception set.
    int rb_try_calls(const rb_callee *callee, uint64_t count, rb_usage *usage) except 0
    int rb_visit_short_calls(
        rb_meter *meter, const rb_callee *callee, uint64_t count, c_bool gated, double patience,
        rb_call_visit *visit,
    ) except 0
    int rb_visit_long_calls(
        rb_meter *meter, const rb_callee *callee, uint64_t count, double watch, rb_call_visit *visit
    ) except 0


MAX_CALL_ARGUMENTS = RB_STACK_ARGUMENTS

ctypedef struct python_call:
    PyObject *function
    PyObject *arguments


cdef c_bool loop_python(void *context, uint64_t count, c_bool idle) noexcept:
    cdef python_call *call = <python_call *>context
    cdef PyObject *result
    for _ in range(0 if idle else count):
        if call.arguments == NULL:
            result = call_bare_or_null(call.function)
        else:
            result = call_or_null(call.function, call.arguments, NULL)
        if result == NULL:
            return False
        Py_XDECREF(result)
    return True


cdef c_bool prepare_python(void *function) noexcept with gil:
    cdef PyObject *result = call_bare_or_null(<PyObject *>function)
    Py_XDECREF(result)
    return result != NULL


def read_lines(size_t address, size_t size):
    with nogil:
        rb_read_lines(<const void *>address, size)


def flush_lines(size_t address, size_t size):
    with nogil:
        rb_flush_lines(<const void *>address, size)


def current_cpu():
    return rb_current_cpu()


cdef class Meter:
    """One CPU's calibration. A visit works on a copy, so threads and nested timings can share it."""

    cdef rb_meter state

    @property
    def cpu(self):
        return self.state.cpu


def open_meter():
    cdef Meter meter = Meter()
    cdef bint opened
    with nogil:
        opened = rb_meter_open(&meter.state)
    return meter if opened else None


cdef dict visit_fields(rb_call_visit *visit):
    return dict(
        cycles=[visit.cycles[index] for index in range(visit.round_count)],
        mean_cycles=visit.mean_cycles,
        resolution=visit.resolution,
        hertz=visit.hertz,
        multiply_latency=visit.multiply_latency,
        clean_share=visit.clean_share,
        is_gated=visit.is_gated,
        usage=visit.usage,
    )


cdef class Callee:
    """A function with its arguments. Results are the fields of the C structures, as dictionaries."""

    cdef rb_callee callee
    cdef rb_native_call native
    cdef python_call python
    cdef object owners
    cdef readonly bint is_native
    cdef readonly object preparation

    @staticmethod
    def from_python(function, tuple arguments not None):
        cdef Callee self = Callee()
        self.owners = function, arguments
        self.python = python_call(<PyObject *>function, NULL)
        if arguments:
            self.python.arguments = <PyObject *>arguments
        self.callee.loop = loop_python
        self.callee.context = &self.python
        return self

    @staticmethod
    def from_native(address, words, overlap, owners):
        cdef Callee self = Callee()
        cdef int integers = 0, floats = 0
        if len(words) > RB_STACK_ARGUMENTS:
            raise ValueError("too many arguments")
        for bits, is_float in words:
            if is_float and floats < RB_FLOAT_ARGUMENTS:
                self.native.floats[floats] = bits
                floats += 1
            elif not is_float and integers < RB_INTEGER_ARGUMENTS:
                self.native.integers[integers] = bits
                integers += 1
            else:
                self.native.stack[self.native.stack_count] = bits
                self.native.stack_count += 1
        self.native.address = address
        self.owners = owners
        self.is_native = True
        self.callee = rb_native_callee(&self.native, overlap)
        return self

    def prepare_with(self, function):
        self.preparation = function
        self.callee.prepare = prepare_python
        self.callee.preparation = <void *>function

    def try_calls(self, uint64_t count):
        cdef rb_usage usage
        if self.is_native:
            with nogil:
                rb_try_calls(&self.callee, count, &usage)
        else:
            rb_try_calls(&self.callee, count, &usage)
        return usage

    def visit_short(self, Meter meter not None, uint64_t count, bint gated, double patience):
        cdef rb_meter state = meter.state
        cdef rb_call_visit visit
        if self.is_native:
            with nogil:
                rb_visit_short_calls(&state, &self.callee, count, gated, patience, &visit)
        else:
            rb_visit_short_calls(&state, &self.callee, count, gated, patience, &visit)
        meter.state = state
        return visit_fields(&visit)

    def visit_long(self, Meter meter not None, uint64_t count, double watch):
        cdef rb_meter state = meter.state
        cdef rb_call_visit visit
        if self.is_native:
            with nogil:
                rb_visit_long_calls(&state, &self.callee, count, watch, &visit)
        else:
            rb_visit_long_calls(&state, &self.callee, count, watch, &visit)
        meter.state = state
        return visit_fields(&visit)
