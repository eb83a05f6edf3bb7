/* Learns the probes' baseline at start-up, then checks a clock against a chain whose cycles are known.
 * The samples come from the caller, who takes them on the core in question, in any process. */
#ifndef ROOFBENCH_CLOCK_CALIBRATION_H
#define ROOFBENCH_CLOCK_CALIBRATION_H

#include "clock/contention.h"

/* Samples rb_sample_additions() with the clock being calibrated, waiting at the gate for at most `patience`
 * seconds. Returns how many of the RB_CHECK_ROUNDS rounds it completed, and where their samples are. */
typedef uint32_t rb_check_source(void *context, rb_gate gate, double patience, const rb_sample **samples);

typedef struct {
    rb_check_source *source;
    void *context;
    /* If set, this is called between jobs, as a user of the clock would: see rb_follow_core(). */
    void (*keep_up)(rb_clock *clock, rb_contention *contention, double ticks_per_cycle);

    rb_clock *clock;
    rb_contention *contention; /* as rb_meet_core() leaves it */

    /* Results. */
    double check_error; /* relative, on the known answer */
    double ticks_per_cycle;
} rb_calibration;

/* This does not wait for a plausible baseline: visits go on learning it, and none is clean until then.
 *
 * Returns whether the clock can be used. A cycle counter must reproduce the known answer. The time-stamp
 * counter is refused only for an error that no neighbour could cause, as under an emulator. */
bool rb_calibrate(rb_calibration *calibration);

#endif
