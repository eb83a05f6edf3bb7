/* Learns the probes' baseline at start-up, then checks a clock against a chain whose cycles are known.
 * The samples come from the caller, who takes them on the core in question, in any process. */
#ifndef ROOFBENCH_CLOCK_CALIBRATION_H
#define ROOFBENCH_CLOCK_CALIBRATION_H

#include "clock/contention.h"

enum { RB_CHECK_ROUNDS = 16, RB_CHECK_ROUND_SAMPLES = 8 };

/* Samples rb_sample_additions() with the clock being calibrated, waiting at the gate for at most `patience`
 * seconds. Returns how many of the RB_CHECK_ROUNDS rounds it completed, and where their samples are. */
typedef uint32_t rb_check_source(void *context, rb_gate gate, double patience, const rb_sample **samples);

typedef struct {
    rb_check_source *source;
    void *context;
    int stores_per_cycle;
    double baseline_seconds; /* how long to wait for a plausible baseline */

    /* Results. */
    rb_clock *clock;
    rb_contention *contention;
    double check_error; /* relative, on the known answer */
    double ticks_per_cycle;
    bool baseline_is_plausible;
} rb_calibration;

/* Returns whether a clock of this kind reproduces the known answer. */
bool rb_calibrate(rb_calibration *calibration, rb_clock_kind kind);

#endif
