/* Times blocks on a bench: the runner, pages and clock that a monitor keeps for its core. */
#ifndef ROOFBENCH_BLOCKS_MEASURE_H
#define ROOFBENCH_BLOCKS_MEASURE_H

#include "blocks/pages.h"
#include "clock/contention.h"

typedef struct {
    rb_child child;
    rb_pages pages;
    rb_core_design core;
    rb_clock clock;
    rb_contention contention;
    double timestamp_hertz;
    double step_cycles; /* of the clock, at the core's latest speed */
    size_t code_offset; /* where the next routine goes */
} rb_bench;

/* Describes a sampling job in the control area. The caller fills in its placements. */
void rb_bench_plan_rounds(rb_bench *bench, rb_job job, uint32_t rounds, uint32_t samples, rb_gate gate,
                          double max_wait);

/* Makes a reply say that the core was shared throughout. */
static inline void rb_drop_rounds(rb_reply *reply) {
    reply->round_count = 0;
    reply->shared_seconds = reply->sampling_seconds;
}

/* Answers one request. A block of size 0 only samples the probes. */
rb_reply rb_bench_measure(rb_bench *bench, const rb_task *task);

#endif
