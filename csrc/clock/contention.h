/* Learns the baseline: how long the probes take on a core that nobody shares. The gate is built from that.
 * One instance serves one core and one thread. */
#ifndef ROOFBENCH_CLOCK_CONTENTION_H
#define ROOFBENCH_CLOCK_CONTENTION_H

#include <stdbool.h>

#include "clock/estimator.h"

/* The baseline is the slowest of this many fastest rounds, so that a few outliers cannot set it. */
enum { RB_BASELINE_ROUNDS = 8 };

typedef struct {
    double fastest[RB_PROBE_COUNT][RB_BASELINE_ROUNDS]; /* cycles, ascending */
    double overhead;                                    /* cycles, a running mean */
} rb_contention;

/* A probe takes this multiple of its ideal time when nothing is throttled. */
#define RB_UNTHROTTLED_SLOWDOWN 1.035

extern const rb_gate RB_GATE_OPEN;

void rb_contention_init(rb_contention *contention);
void rb_contention_observe(rb_contention *contention, const rb_round *round);

/* The result is infinite until enough rounds were observed. */
double rb_contention_baseline(const rb_contention *contention, int probe);

/* This is the `stores_per_cycle` of a core whose design is not known. Any baseline is then plausible. */
enum { RB_UNKNOWN_RATE = 0 };

/* Whether the baseline is what an unshared core of this design gives. A start-up window can be wholly
 * busy, and a baseline taken from it would pass shared samples as clean. */
bool rb_contention_is_plausible(const rb_contention *contention, int stores_per_cycle);

/* Whether a round's probes are within the margin of the baseline. */
bool rb_contention_is_clean(const rb_contention *contention, const rb_round *round);

/* `load_cycles` is the most that the load probe may take, or 0 if the subject does not care. */
rb_gate rb_contention_gate(const rb_contention *contention, const rb_clock *clock, double load_cycles);

#endif
