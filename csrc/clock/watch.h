/* Keeps what is known of a core true while it is in use. These functions time code in the calling thread, on
 * the time-stamp counter, so the caller must be on the core in question. */
#ifndef ROOFBENCH_CLOCK_WATCH_H
#define ROOFBENCH_CLOCK_WATCH_H

#include "clock/contention.h"

/* Starts the baseline afresh, and finds the store queue. */
void rb_meet_core(const rb_clock *clock, rb_contention *contention);

/* Takes in a faster clock rate, a store queue that is larger than it first seemed, or a larger kind of core.
 * It usually takes a microsecond. Call it between jobs: samples must be judged by the probes that they had.
 */
void rb_follow_core(rb_clock *clock, rb_contention *contention, double ticks_per_cycle);

/* Runs the probes once. */
bool rb_core_is_clean_now(const rb_clock *clock, const rb_contention *contention);

/* Ends a spell of sampling by timing known code, for which it waits at most `patience` ticks at the gate.
 * Returns false if that code read wrong, at this end of the spell or at its start: see clock/drift.h. */
bool rb_end_spell(const rb_clock *clock, rb_contention *contention, uint64_t patience);

#endif
