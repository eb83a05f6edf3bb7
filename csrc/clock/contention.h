/* Learns the baseline: how long the probes take on a core that nobody shares. The gate is built from that.
 * One instance serves one core and one thread. */
#ifndef ROOFBENCH_CLOCK_CONTENTION_H
#define ROOFBENCH_CLOCK_CONTENTION_H

#include <stdbool.h>

#include "clock/core.h"
#include "clock/drift.h"
#include "clock/estimator.h"
#include "clock/store_queue.h"

/* The baseline is the slowest of this many fastest rounds, so that a few outliers cannot set it. */
enum { RB_BASELINE_ROUNDS = 8 };

typedef struct {
    rb_core_design design;

    /* A hypervisor can move a CPU to another kind of core. All that is learnt holds for this kind alone. */
    double multiply_latency;
    double latest_latency;
    unsigned latest_rounds; /* in a row, that showed `latest_latency` */

    double fastest[RB_THROUGHPUT_PROBES][RB_BASELINE_ROUNDS]; /* cycles, ascending */
    double overhead;                                          /* cycles, a running mean */
    rb_store_queue queue;
    rb_drift drift;
} rb_contention;

/* A probe takes this multiple of its ideal time when nothing is throttled. */
#define RB_UNTHROTTLED_SLOWDOWN 1.035

void rb_contention_init(rb_contention *contention, const rb_clock *clock);
void rb_contention_observe(rb_contention *contention, const rb_round *round);

/* Whether the round ran on the kind of core that the baseline is for. */
bool rb_contention_is_own_core(const rb_contention *contention, const rb_round *round);

/* Whether the latest rounds all ran on a core with a faster multiplier, which is the larger kind. */
bool rb_contention_has_found_larger_core(const rb_contention *contention);

/* Of a throughput probe. The result is infinite until enough rounds were observed. */
double rb_contention_baseline(const rb_contention *contention, int probe);

/* Whether the baseline is what an unshared core of this design gives; with RB_UNKNOWN_RATE, any is. A
 * start-up window can be wholly busy, and a baseline taken from it would pass shared samples as clean. */
bool rb_contention_is_plausible(const rb_contention *contention);

/* Whether a round ran on this core, with every probe within its limit. */
bool rb_contention_is_clean(const rb_contention *contention, const rb_round *round);

/* `load_cycles` is the most that the load probe may take, or 0 if the subject does not care. */
rb_gate rb_contention_gate(const rb_contention *contention, const rb_clock *clock, double load_cycles);

/* A gate that runs the same probes, and lets every sample through. */
rb_gate rb_contention_open_gate(const rb_contention *contention);

#endif
