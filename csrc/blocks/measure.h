/* Visits blocks: one with the runner to itself, or several in one job. */
#ifndef ROOFBENCH_BLOCKS_MEASURE_H
#define ROOFBENCH_BLOCKS_MEASURE_H

#include "blocks/rounds.h"

/* The visit can be made again and again. It keeps what it has learnt until it is closed. */
void rb_visit_open(rb_visit *visit, rb_bench *bench, const rb_task *task);
void rb_visit_close(rb_visit *visit);

/* Plans the visit and takes its rounds. Returns false, with the cause in its report, if the block failed. */
bool rb_visit_alone(rb_visit *visit);

/* Returns whether the block can be planned once, and then visited in jobs with others. */
bool rb_visit_may_share(const rb_visit *visit);

/* Plans such a visit. It may turn out that it cannot share after all: see `knows_its_lines`. */
bool rb_visit_prepare(rb_visit *visit);

/* Runs a shared job, and returns how many of its visits have their findings. If that is not all, the next one
 * stopped the job, and a visit alone will say why. */
uint32_t rb_visit_together(rb_sampling_job *job, double max_wait);

#endif
