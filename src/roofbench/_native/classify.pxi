from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS, PyBUF_STRIDES, PyBUF_WRITABLE, PyBuffer_IsContiguous, PyBuffer_Release,
    PyObject_GetBuffer,
)
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uint8_t, uint64_t, uintptr_t
from libc.stdlib cimport free, malloc

import numpy


cdef extern from "classify/classify.h" nogil:
    enum:
        RB_BOUND_COUNT
        RB_BIN_BITS
        RB_LOWEST_OCTAVE
        RB_NO_EFFICIENCY_BIN
    ctypedef struct rb_roof:
        double compute
        double bandwidth
    ctypedef struct rb_operand:
        const char *data
        const ptrdiff_t *strides
        bint is_float
    ctypedef struct rb_samples:
        int dimensions
        const ptrdiff_t *shape
        rb_operand intensity
        rb_operand achieved
    ctypedef struct rb_results:
        uint8_t *bound
        void *peak
        void *efficiency
    ctypedef struct rb_summary:
        uint64_t *bounds
        double lowest
        double highest
        uint64_t *bins
    ctypedef struct rb_batch_options:
        rb_isa isa
        int threads
    void rb_classify(rb_roof, const rb_samples *, rb_results, rb_batch_options)
    void rb_summarize(rb_roof, const rb_samples *, rb_summary *, rb_batch_options)


BIN_BITS = RB_BIN_BITS
LOWEST_OCTAVE = RB_LOWEST_OCTAVE

cdef enum:
    # Results start on a page. NumPy's large arrays start just after one, and a result that lies a little ahead
    # of an input within its page makes each load wait for the store before it.
    PAGE = 4096
    # Below this many samples, aligning the results costs more than it gains.
    FEW_SAMPLES = 4096
    # From this many on, results start on a huge page, which spares a thousand small page faults an array.
    MANY_SAMPLES = 1 << 23
    HUGE_PAGE = 1 << 21

cdef object new_array = numpy.empty
cdef object array_type = numpy.ndarray
cdef object uint8 = numpy.dtype(numpy.uint8)
cdef object float32 = numpy.dtype(numpy.float32)
cdef object float64 = numpy.dtype(numpy.float64)


cdef class SampleBuffers:
    """Holds two float32 or float64 arrays of one shape, and the arrays of their results."""

    cdef Py_buffer[5] views
    cdef int held
    cdef rb_samples samples
    cdef Py_ssize_t count, item_size

    def __dealloc__(self):
        for index in range(self.held):
            PyBuffer_Release(&self.views[index])

    cdef Py_buffer *hold(self, array, int flags) except NULL:
        PyObject_GetBuffer(array, &self.views[self.held], flags)
        self.held += 1
        return &self.views[self.held - 1]

    cdef void *hold_result(self, array, Py_ssize_t item_size) except? NULL:
        cdef Py_buffer *view = self.hold(array, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE)
        if view.len != self.count * item_size:
            raise ValueError("a result array does not fit the samples")
        return view.buf


cdef rb_operand operand_of(Py_buffer *view) noexcept:
    return rb_operand(<const char *>view.buf, <const ptrdiff_t *>view.strides, view.itemsize == 4)


cdef SampleBuffers hold_samples(intensity, achieved):
    cdef SampleBuffers buffers = SampleBuffers.__new__(SampleBuffers)
    cdef Py_buffer *first = buffers.hold(intensity, PyBUF_STRIDES)
    cdef Py_buffer *second = buffers.hold(achieved, PyBUF_STRIDES)
    cdef bint matching = first.ndim == second.ndim and first.itemsize in (4, 8) and second.itemsize in (4, 8)
    for axis in range(first.ndim):
        matching = matching and first.shape[axis] == second.shape[axis]
    if not matching:
        raise ValueError("the samples must be float arrays of one shape")
    buffers.samples = rb_samples(
        first.ndim, <const ptrdiff_t *>first.shape, operand_of(first), operand_of(second)
    )
    buffers.count = first.len // first.itemsize
    buffers.item_size = max(first.itemsize, second.itemsize)
    return buffers


cdef new_result(shape, dtype, Py_ssize_t count):
    if count < FEW_SAMPLES:
        return new_array(shape, dtype)
    cdef uintptr_t alignment = PAGE if count < MANY_SAMPLES else HUGE_PAGE
    storage = new_array(count * dtype.itemsize + alignment, uint8)
    cdef const uint8_t[::1] memory = storage
    return array_type(shape, dtype, storage, -<uintptr_t>&memory[0] % alignment)


def classify_samples(double compute, double bandwidth, intensity, achieved, tuple arrays, int threads):
    cdef SampleBuffers buffers = hold_samples(intensity, achieved)
    cdef rb_batch_options options
    options.threads = threads
    select_isa(&options.isa)

    if arrays is None:
        shape = buffers.count if buffers.samples.dimensions == 1 else intensity.shape
        real = float32 if buffers.item_size == 4 else float64
        arrays = (
            new_result(shape, uint8, buffers.count),
            new_result(shape, real, buffers.count),
            new_result(shape, real, buffers.count),
        )
    bound, peak, efficiency = arrays
    cdef rb_results results
    results.bound = <uint8_t *>buffers.hold_result(bound, 1)
    results.peak = buffers.hold_result(peak, buffers.item_size)
    results.efficiency = buffers.hold_result(efficiency, buffers.item_size)
    with nogil:
        rb_classify(rb_roof(compute, bandwidth), &buffers.samples, results, options)
    return arrays


cdef bint is_packed_like(Py_buffer *view, Py_buffer *first) noexcept:
    if view.ndim != first.ndim or <uintptr_t>view.buf & (view.itemsize - 1):
        return False
    for axis in range(view.ndim):
        if view.shape[axis] != first.shape[axis]:
            return False
    return PyBuffer_IsContiguous(view, c"C")


cdef bint share_memory(Py_buffer *one, Py_buffer *other) noexcept:
    cdef uintptr_t start = <uintptr_t>one.buf, other_start = <uintptr_t>other.buf
    return start < other_start + other.len and other_start < start + one.len


cdef inline bint is_array_of(array, dtype) except -1:
    return type(array) is array_type and array.dtype is dtype


def refill_packed(
    double compute, double bandwidth, intensity, achieved, bound, peak, efficiency, int threads
):
    """Classifies five packed arrays of the right types that lie apart. For any others it returns False.

    NumPy's own tests of these conditions take as long as ten thousand samples.
    """
    real = intensity.dtype if type(intensity) is array_type else None
    if not (
        (real is float64 or real is float32)
        and is_array_of(achieved, real)
        and is_array_of(bound, uint8)
        and is_array_of(peak, real)
        and is_array_of(efficiency, real)
    ):
        return False
    cdef SampleBuffers buffers = SampleBuffers.__new__(SampleBuffers)
    cdef Py_buffer *views = buffers.views
    for array in (intensity, achieved, bound, peak, efficiency):
        if not is_packed_like(buffers.hold(array, PyBUF_STRIDES), views):
            return False
    cdef int result, earlier
    for result in range(2, 5):
        if views[result].readonly:
            return False
        for earlier in range(result):
            if share_memory(&views[result], &views[earlier]):
                return False

    cdef rb_batch_options options
    options.threads = threads
    select_isa(&options.isa)
    cdef rb_samples samples = rb_samples(
        views.ndim, <const ptrdiff_t *>views.shape, operand_of(&views[0]), operand_of(&views[1])
    )
    cdef rb_results results = rb_results(<uint8_t *>views[2].buf, views[3].buf, views[4].buf)
    with nogil:
        rb_classify(rb_roof(compute, bandwidth), &samples, results, options)
    return True


cdef tuple summary_fields(const rb_summary *summary):
    bounds = [summary.bounds[bound] for bound in range(<int>RB_BOUND_COUNT)]
    bins = (<char *>summary.bins)[: RB_NO_EFFICIENCY_BIN * sizeof(uint64_t)]
    return bounds, summary.lowest, summary.highest, bins


def summarize_samples(double compute, double bandwidth, intensity, achieved, int threads):
    cdef SampleBuffers buffers = hold_samples(intensity, achieved)
    cdef rb_batch_options options
    options.threads = threads
    select_isa(&options.isa)

    cdef rb_summary *summary = <rb_summary *>malloc(sizeof(rb_summary))
    if summary == NULL:
        raise MemoryError
    try:
        with nogil:
            rb_summarize(rb_roof(compute, bandwidth), &buffers.samples, summary, options)
        return summary_fields(summary)
    finally:
        free(summary)
