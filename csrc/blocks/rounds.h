/* Places blocks' timed routines in a job, and reduces the samples that the job took. */
#ifndef ROOFBENCH_BLOCKS_ROUNDS_H
#define ROOFBENCH_BLOCKS_ROUNDS_H

#include "blocks/bench.h"

typedef struct {
    rb_bench *bench;
    rb_writer writer;
    bool is_shared; /* by several blocks, each of which then sets up its own memory */
    rb_visit *visits[RB_MAX_SLOTS];
    uint32_t repeats[RB_MAX_SLOTS];
    uint32_t count, line_count, contents_count;
} rb_sampling_job;

void rb_job_begin(rb_sampling_job *job, rb_bench *bench, bool is_shared);

/* Adds a visit that has been planned. One whose cycles are not known yet gets a pilot: a few single runs,
 * from which it learns them. Returns false, and adds nothing, if the job is full; never so for the first. */
bool rb_job_add(rb_sampling_job *job, rb_visit *visit);

/* Makes the job ready to run. It will wait at most `max_wait` seconds for clean samples. */
void rb_job_end(rb_sampling_job *job, double max_wait);

/* After the job has run, this gives its first `count` visits their findings. */
void rb_job_reduce(rb_sampling_job *job, uint32_t count);

#endif
