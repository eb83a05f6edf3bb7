/* A bench is the runner, pages and clock that a monitor keeps for its core. A visit is one turn of a block on
 * it. */
#ifndef ROOFBENCH_BLOCKS_BENCH_H
#define ROOFBENCH_BLOCKS_BENCH_H

#include "blocks/pages.h"
#include "clock/contention.h"

typedef struct {
    rb_child child;
    rb_pages pages;
    rb_clock clock;
    rb_contention contention;
    double timestamp_hertz;
    double ticks_per_cycle; /* at the core's latest speed */
    size_t code_offset;     /* where the next routine goes */
} rb_bench;

/* The rounds of a visit that did not wait for the gate, clean or not. */
typedef struct {
    uint32_t count;
    double cycles[RB_MAX_ROUNDS];
    double short_runs[RB_MAX_ROUNDS * RB_ROUND_SAMPLES], long_runs[RB_MAX_ROUNDS * RB_ROUND_SAMPLES];
    double issue_rate; /* the operations a cycle that the core typically allowed */
    /* Those that were clean, but of samples too brief to be trusted within a few percent. */
    uint32_t rough_count;
    double rough_cycles[RB_MAX_ROUNDS];
} rb_ungated_rounds;

/* What one visit found. Figures are cycles per copy. */
typedef struct {
    uint32_t round_count;
    double cycles[RB_MAX_ROUNDS]; /* of each clean round */
    double resolution;            /* what the clock's steps can hide, however many rounds agree */
    rb_ungated_rounds ungated;
    double sampling_seconds, shared_seconds; /* the second is part of the first */
    double multiply_latency;                 /* it falls if the CPU has moved to a larger kind of core */
    double block_error, loop_error;          /* see blocks/known_blocks.h */
    rb_drop_cause drop_cause;
} rb_findings;

typedef struct {
    rb_bench *bench;
    const rb_task *task;
    rb_method method; /* the task's, with the copies that were found to fit */
    rb_report report;
    rb_findings findings;

    /* The lines to restore before each run, and then every line that the block touches, if those are known.
     */
    uint64_t *lines;
    uint32_t restored_count, line_count;
    bool knows_its_lines;

    /* The latest routines, and the page faults since the visit began. */
    rb_layout layouts[2 * RB_MAX_ROUNDS];
    uint32_t layout_count, faults;
} rb_visit;

static inline uint32_t rb_clean_rounds(const rb_findings *findings) {
    return findings->round_count + findings->ungated.rough_count;
}

/* Makes the findings say that the core was shared throughout. */
static inline void rb_drop_rounds(rb_findings *findings) {
    findings->round_count = 0;
    findings->shared_seconds = findings->sampling_seconds;
}

/* Starts a runner if there is none. Returns false if that failed. */
bool rb_bench_revive(rb_bench *bench);

/* Returns room for `bytes` of code. Commit the writer before the job that runs it. */
rb_writer rb_reserve_code(rb_bench *bench, size_t bytes);
void rb_commit_code(rb_bench *bench, const rb_writer *writer);

/* Describes a sampling job in the control area, as yet without slots. */
void rb_bench_plan_job(rb_bench *bench, rb_job job, rb_gate gate, double max_wait);

/* Runs the planned job, which is this visit's alone. After each page fault it maps the page and restarts the
 * job. Returns false, with the cause in the visit's report, if the block failed. */
bool rb_run_job(rb_visit *visit, uint32_t max_faults, double max_wait);

#endif
