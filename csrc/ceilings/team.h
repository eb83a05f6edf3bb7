/* Runs one kernel on several pinned threads at once, and records each thread's work in slices of time
 * that all of them share. The process's thread pool will not do: it promises neither pinning nor that its
 * tasks overlap.
 *
 * Threads live for one call and take no signals; the caller's affinity is left alone. Calls are short, so
 * that the caller can be interrupted between them. A team takes one caller at a time. Functions that return
 * int give 0 or an errno value. */
#ifndef ROOFBENCH_CEILINGS_TEAM_H
#define ROOFBENCH_CEILINGS_TEAM_H

#include "ceilings/kernels.h"

typedef struct rb_team rb_team;

typedef struct {
    const rb_ceiling_kernel *kernel;
    /* The bytes of its own memory that each thread cycles through, in multiples of RB_CEILING_GRAIN. A thread
     * carries on from where it last stopped. Arithmetic kernels ignore it. */
    const size_t *working_sets;
    /* The work between two readings of the clock: passes of arithmetic, or else bytes of memory, as a
     * multiple of RB_CEILING_GRAIN. */
    size_t step;
    /* The kernel runs untimed until every thread has reached both of these. */
    double warm_up_seconds, warm_up_work;
    double slice_seconds;
    size_t slice_count;
} rb_trial;

/* One thread's part of one slice. If the thread missed the slice, its work is 0. */
typedef struct {
    double start, end; /* seconds since the first slice began */
    double work;       /* FLOPs or bytes */
    double stall;      /* seconds by which the longest step exceeded the mean */
    double hertz;      /* the core's clock rate; 0 if unknown */
    double clean;      /* 1 if the core was unshared at both ends, or else 0 */
} rb_slice;

/* Reserves `bytes` of address space for each of `count` threads. */
int rb_team_open(rb_team **team, const int *cpus, size_t count, size_t bytes);
void rb_team_close(rb_team *team);

/* Each thread writes its memory up to `bytes`, which places the pages on the thread's own node. */
int rb_team_touch(rb_team *team, size_t bytes);

/* Fills slices[thread * slice_count + slice]. EINVAL if a working set reaches beyond touched memory. */
int rb_team_run(rb_team *team, const rb_trial *trial, rb_slice *slices);

#endif
