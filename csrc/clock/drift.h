/* Judges a spell of sampling by known code that was timed in it, through the same gate as the subjects.
 *
 * The gate is built for the neighbours that are known. If another kind gets through, code whose figure is
 * known reads wrong too, and then no figure of that spell can be trusted. */
#ifndef ROOFBENCH_CLOCK_DRIFT_H
#define ROOFBENCH_CLOCK_DRIFT_H

#include <stdbool.h>

/* A chain of additions must read one cycle each, within this. */
#define RB_CHECK_TOLERANCE 0.015

enum { RB_DRIFT_WINDOW = 5 };

typedef struct {
    double recent[RB_DRIFT_WINDOW]; /* the latest figures of the mix */
    unsigned count;
    double quiet_mix; /* the lowest median of the window so far; infinite until it is full */
    bool is_drifting; /* at the latest check */
} rb_drift;

void rb_drift_init(rb_drift *drift);

/* Takes one check: the additions' relative error, and the mix's cycles. `step` is the clock's, in cycles. */
void rb_drift_observe(rb_drift *drift, double addition_error, double mix_cycles, double step);

#endif
