#include "clock/calibration.h"

#include <math.h>

static const double CHECK_PATIENCE = 0.005;
/* A sibling can slow a chain of additions, but not by this factor. */
static const double MOST_NEIGHBOUR_FACTOR = 2;
/* A counter read that a hypervisor traps costs thousands of cycles, and unevenly. */
static const double MOST_OVERHEAD_CYCLES = 600;
enum { CHECK_ATTEMPTS = 12, BASELINE_JOBS = 8 };

/* Times the chain of additions. Returns the cycles of one, or NaN if too few rounds were taken. */
static double time_one_addition(rb_calibration *calibration, bool gated) {
    rb_gate gate = gated ? rb_contention_gate(calibration->contention, calibration->clock, 0)
                         : rb_contention_open_gate(calibration->contention);
    const rb_sample *samples;
    uint32_t count = calibration->source(calibration->context, gate, CHECK_PATIENCE, &samples);
    double cycles[RB_CHECK_ROUNDS];
    for (uint32_t index = 0; index < count; index++) {
        rb_round round = rb_reduce_round(calibration->clock, samples + index * RB_CHECK_ROUND_SAMPLES,
                                         RB_CHECK_ROUND_SAMPLES);
        rb_contention_observe(calibration->contention, &round);
        cycles[index] =
            round.difference / ((RB_CHECK_LONG - RB_CHECK_SHORT) << calibration->clock->doublings);
        calibration->ticks_per_cycle = round.ticks_per_cycle;
    }
    if (calibration->keep_up)
        calibration->keep_up(calibration->clock, calibration->contention, calibration->ticks_per_cycle);
    return count >= 4 ? rb_interquartile_mean(cycles, count) : NAN;
}

bool rb_calibrate(rb_calibration *calibration) {
    rb_contention *contention = calibration->contention;
    bool is_counter = calibration->clock->kind == RB_CLOCK_CYCLE_COUNTER;
    for (int job = 0; job < BASELINE_JOBS; job++)
        if (isnan(time_one_addition(calibration, false)) ||
            (is_counter && !(contention->overhead <= MOST_OVERHEAD_CYCLES)))
            return false;

    /* Even a chain slows a little on a shared core, so half the attempts wait for clean samples. */
    calibration->check_error = NAN;
    for (int attempt = 0; attempt < CHECK_ATTEMPTS && !(fabs(calibration->check_error) <= RB_CHECK_TOLERANCE);
         attempt++) {
        double error = time_one_addition(calibration, attempt % 2 == 0) - 1;
        if (isnan(calibration->check_error) || fabs(error) < fabs(calibration->check_error))
            calibration->check_error = error;
    }
    if (fabs(calibration->check_error) <= RB_CHECK_TOLERANCE)
        return true;
    /* Nothing is left to fall back on after the time-stamp counter. Later checks say when it can be trusted.
     */
    contention->drift.is_drifting = true;
    return !is_counter && fabs(log(1 + calibration->check_error)) < log(MOST_NEIGHBOUR_FACTOR);
}
