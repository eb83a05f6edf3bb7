from libc.math cimport hypot


cdef extern from "clock/estimator.h" nogil:
    enum: RB_MAX_VISITS

    ctypedef struct rb_estimate:
        double value
        double uncertainty

    rb_estimate rb_combine_visits(double *rounds, const size_t *sizes, size_t visit_count)

cdef enum:
    MOST_ROUNDS = 4096

MAX_VISITS = RB_MAX_VISITS


def combine_visits(visits, double resolution=0):
    """Returns an estimate and half its 95% interval, from each visit's rounds and the clock's resolution."""
    cdef double[MOST_ROUNDS] rounds
    cdef size_t[RB_MAX_VISITS] sizes
    cdef size_t round_count = 0, visit_count = 0
    for visit in visits:
        if visit_count == RB_MAX_VISITS or not 0 < len(visit) <= MOST_ROUNDS - round_count:
            raise ValueError("a visit is empty, or there are too many")
        sizes[visit_count] = len(visit)
        visit_count += 1
        for figure in visit:
            rounds[round_count] = figure
            round_count += 1
    if visit_count == 0:
        raise ValueError("there are no visits")
    cdef rb_estimate estimate = rb_combine_visits(rounds, sizes, visit_count)
    return estimate.value, hypot(estimate.uncertainty, resolution)
