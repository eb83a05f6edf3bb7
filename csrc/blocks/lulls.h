/* A figure from a core that was shared throughout. A sibling only ever slows a run, and it has lulls, so the
 * fastest runs come nearest to the truth. */
#ifndef ROOFBENCH_BLOCKS_LULLS_H
#define ROOFBENCH_BLOCKS_LULLS_H

#include "blocks/bench.h"

enum { RB_KEPT_LULLS = 4 };

/* A zeroed one is empty. */
typedef struct {
    uint32_t sample_count, counted_copies;
    double shorts[RB_KEPT_LULLS], longs[RB_KEPT_LULLS]; /* the fastest runs, ascending */
    double issue_rate;                                  /* of the latest visit */
} rb_lulls;

/* Runs with other numbers of copies than the latest are forgotten. */
void rb_lulls_add(rb_lulls *lulls, uint32_t counted_copies, const rb_findings *findings);

/* The interval holds the figure of an unshared core for about nine blocks in ten. */
rb_estimate rb_lulls_estimate(const rb_lulls *lulls, uint32_t instruction_count);

#endif
