/* Pure functions that turn samples into cycles, and rounds of samples into an estimate with an interval. */
#ifndef ROOFBENCH_CLOCK_ESTIMATOR_H
#define ROOFBENCH_CLOCK_ESTIMATOR_H

#include <stdbool.h>
#include <stddef.h>

#include "clock/sample.h"

enum { RB_MAX_ROUND_SAMPLES = 64, RB_MAX_VISITS = 256 };

/* What turns a clock's ticks into cycles. */
typedef struct {
    rb_clock_kind kind;
    double multiply_latency; /* cycles, of one link of the reference chain */
    uint32_t doublings;      /* how often every run's length is doubled: see RB_LEAST_STEPS */
    double step;             /* the ticks that it moves at a time */
    bool averages_steps;     /* a run spans enough steps for the samples' mean to have no error from them */
    double least_multiply_latency; /* of any core of this architecture */
} rb_clock;

/* A round is a few consecutive samples under the same conditions. */
typedef struct {
    double difference; /* the long subject's cycles minus the short one's */
    double subject_long;
    double ticks_per_cycle;
    double overhead;               /* cycles that timing nothing takes */
    double probes[RB_PROBE_COUNT]; /* as if they had not been doubled */
    double multiply_latency;       /* as this round shows it: the clock's, unless the core was another */
    double step;                   /* the clock's, in cycles */
    double resolution;             /* of `difference`: see rb_resolution() */
} rb_round;

typedef struct {
    double value;
    double uncertainty; /* half a 95% interval; infinite below two values */
} rb_estimate;

/* Sorts `values`; `count` is at least 1. */
double rb_median(double *values, size_t count);

/* The mean of the middle half. Sorts `values`. */
double rb_interquartile_mean(double *values, size_t count);

/* Returns the step that a figure must allow for: 0 if samples average the clock's steps out. */
static inline double rb_unaveraged_step(const rb_clock *clock) {
    return clock->averages_steps ? 0 : clock->step;
}

/* Estimates a clock's step from its readings of durations that vary by much less than that. Sorts `ticks`. */
double rb_step_of_readings(double *ticks, size_t count);

/* Returns the error that the clock's steps can cause in a difference of `cycles`. Rounds do not average it
 * out, since it is the same in each. */
double rb_resolution(const rb_clock *clock, double ticks_per_cycle, double cycles);

/* `count` is from 1 to RB_MAX_ROUND_SAMPLES. */
rb_round rb_reduce_round(const rb_clock *clock, const rb_sample *samples, size_t count);

/* Combines independent figures for one quantity. Sorts `values`; `count` is at least 1. */
rb_estimate rb_combine(double *values, size_t count);

/* Combines visits, each of `sizes[i]` rounds that follow one another in `rounds`. Rounds of one visit
 * share the state that the core was in, so the interval widens when visits differ by more than their
 * rounds explain. Reorders `rounds`. There are 1 to RB_MAX_VISITS visits, none empty. */
rb_estimate rb_combine_visits(double *rounds, const size_t *sizes, size_t visit_count);

#endif
