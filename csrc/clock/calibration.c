#include "clock/calibration.h"

#include <math.h>

#include "clock/timestamp.h"
#include "platform/seconds.h"

static const double CHECK_TOLERANCE = 0.015, CHECK_PATIENCE = 0.05, LAST_RESORT_SECONDS = 5;
/* A counter read that a hypervisor traps costs thousands of cycles, and unevenly. */
static const double MOST_OVERHEAD_CYCLES = 600;
enum { CHECK_ATTEMPTS = 12, LEAST_BASELINE_JOBS = 8 };

/* Times the chain of additions. Returns the cycles of one, or NaN if too few rounds were taken. */
static double time_one_addition(rb_calibration *calibration, bool gated) {
    rb_gate gate = gated ? rb_contention_gate(calibration->contention, calibration->clock, 0) : RB_GATE_OPEN;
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
    rb_keep_up_with_core(calibration->clock, calibration->ticks_per_cycle);
    return count >= 4 ? rb_interquartile_mean(cycles, count) : NAN;
}

bool rb_calibrate(rb_calibration *calibration, rb_clock_kind kind) {
    rb_clock *clock = calibration->clock;
    rb_contention *contention = calibration->contention;
    /* The time-stamp counter learns a multiply's latency from additions, which take one cycle everywhere.
     * The latency is 2 to 5 cycles or so. It is rounded, so the check below fails unless it was whole. */
    *clock = rb_fit_timestamp_clock();
    rb_contention_init(contention);
    double latencies[LEAST_BASELINE_JOBS];
    for (int job = 0; job < LEAST_BASELINE_JOBS; job++)
        latencies[job] = 1 / time_one_addition(calibration, false);
    clock->kind = kind;
    clock->multiply_latency = round(rb_interquartile_mean(latencies, LEAST_BASELINE_JOBS));
    if (!(clock->multiply_latency >= 1))
        return false;

    rb_contention_init(contention);
    calibration->baseline_is_plausible = false;
    double deadline = rb_monotonic_seconds() + calibration->baseline_seconds;
    for (int job = 0; job < LEAST_BASELINE_JOBS ||
                      (!calibration->baseline_is_plausible && rb_monotonic_seconds() < deadline);
         job++) {
        if (isnan(time_one_addition(calibration, false)) ||
            (kind == RB_CLOCK_CYCLE_COUNTER && contention->overhead > MOST_OVERHEAD_CYCLES))
            return false;
        calibration->baseline_is_plausible =
            rb_contention_is_plausible(contention, calibration->stores_per_cycle);
    }

    /* Even a chain slows a little on a shared core, so half the attempts wait for clean samples. */
    calibration->check_error = NAN;
    /* The time-stamp counter is the last resort, so it gets time to outlast a disturbance. */
    deadline = kind == RB_CLOCK_TIMESTAMP ? rb_monotonic_seconds() + LAST_RESORT_SECONDS : 0;
    for (int attempt = 0; (attempt < CHECK_ATTEMPTS || rb_monotonic_seconds() < deadline) &&
                          !(fabs(calibration->check_error) <= CHECK_TOLERANCE);
         attempt++) {
        double error = time_one_addition(calibration, attempt % 2 == 0) - 1;
        if (isnan(calibration->check_error) || fabs(error) < fabs(calibration->check_error))
            calibration->check_error = error;
    }
    return fabs(calibration->check_error) <= CHECK_TOLERANCE;
}
