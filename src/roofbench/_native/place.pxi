from libc.stdint cimport int32_t, uint8_t
from libc.stdlib cimport free, malloc

import numpy


cdef extern from "classify/place.h" nogil:
    ctypedef struct rb_figures:
        const double *values
        size_t step
    ctypedef struct rb_precision:
        double peak
        rb_figures share
    ctypedef struct rb_level:
        double bandwidth
        rb_figures intensity
        rb_figures bytes
        rb_figures byte_rate
        double read_bandwidth
        rb_figures loaded_share
    ctypedef struct rb_points:
        size_t count
        rb_figures flops
        rb_figures achieved
        const uint8_t *is_invalid
        const rb_precision *precisions
        const rb_level *levels
        int32_t precision_count
        int32_t level_count
        bint precisions_overlap
        const uint8_t *overlaps
    ctypedef struct rb_placed:
        uint8_t *bound
        int32_t *precision
        int32_t *level
        double *intensity
        double *peak
        double *efficiency
        double *distance_to_ridge
        double *ideal_seconds
    ctypedef struct rb_point:
        uint8_t bound
        double peak
        double efficiency
        double distance_to_ridge
    void rb_place(const rb_points *, rb_placed, rb_summary *)
    rb_point rb_classify_one(rb_roof, double, double)


def classify_sample(double compute, double bandwidth, double intensity, double achieved):
    cdef rb_point point = rb_classify_one(rb_roof(compute, bandwidth), intensity, achieved)
    return point.bound, point.peak, point.efficiency, point.distance_to_ridge


cdef rb_figures figures_of(figures, size_t count, list held) except *:
    """Takes an array, one number for all points, or None. `held` keeps the memory alive."""
    array = numpy.ascontiguousarray(numpy.nan if figures is None else figures, float64)
    cdef const double[::1] values = array
    if len(values) != 1 and len(values) != count:
        raise ValueError("the columns differ in length")
    held.append(array)
    return rb_figures(&values[0], len(values) != 1)


def place_points(
    size_t count, flops, achieved, precisions, levels, bint overlap, const uint8_t[::1] overlaps,
    const uint8_t[::1] is_invalid, bint summarize,
):
    is_uneven = is_invalid is not None and len(is_invalid) != count
    is_uneven |= overlaps is not None and len(overlaps) != count
    if not precisions or not levels or is_uneven:
        raise ValueError("points need a precision, a level and columns of one length")
    cdef list held = []
    cdef uint8_t[::1] bound = numpy.empty(count, uint8)
    cdef int32_t[:, ::1] ceilings = numpy.empty((2, count), numpy.int32)
    cdef double[:, ::1] figures = numpy.empty((5, count))
    cdef rb_placed placed = rb_placed(
        &bound[0], &ceilings[0, 0], &ceilings[1, 0],
        &figures[0, 0], &figures[1, 0], &figures[2, 0], &figures[3, 0], &figures[4, 0],
    )
    cdef rb_precision *compute = <rb_precision *>malloc(len(precisions) * sizeof(rb_precision))
    cdef rb_level *memory = <rb_level *>malloc(len(levels) * sizeof(rb_level))
    cdef rb_summary *summary = <rb_summary *>malloc(sizeof(rb_summary)) if summarize else NULL
    cdef rb_points points
    try:
        if compute == NULL or memory == NULL or (summarize and summary == NULL):
            raise MemoryError
        for index, (peak, share) in enumerate(precisions):
            compute[index] = rb_precision(peak, figures_of(share, count, held))
        for index, (bandwidth, intensity, moved, byte_rate, read_bandwidth, loaded_share) in enumerate(levels):
            memory[index] = rb_level(
                bandwidth,
                figures_of(intensity, count, held),
                figures_of(moved, count, held),
                figures_of(byte_rate, count, held),
                read_bandwidth,
                figures_of(loaded_share, count, held),
            )
        points = rb_points(
            count, figures_of(flops, count, held), figures_of(achieved, count, held), NULL,
            compute, memory, len(precisions), len(levels), overlap, NULL,
        )
        if overlaps is not None:
            points.overlaps = &overlaps[0]
        if is_invalid is not None:
            points.is_invalid = &is_invalid[0]
        with nogil:
            rb_place(&points, placed, summary)
        return (bound.base, *ceilings.base, *figures.base), summary_fields(summary) if summarize else None
    finally:
        free(compute)
        free(memory)
        free(summary)
