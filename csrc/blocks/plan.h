/* Trial runs map a block's pages, and shrink its unrolling until its data fits L1. */
#ifndef ROOFBENCH_BLOCKS_PLAN_H
#define ROOFBENCH_BLOCKS_PLAN_H

#include "blocks/bench.h"

/* Fills in the visit's report and lines, and leaves the pages with their start contents or nearly so. Returns
 * false, with the cause in the report, if the block cannot run. */
bool rb_plan_visit(rb_visit *visit);

/* Shrinks both runs in proportion. */
void rb_set_copies(rb_visit *visit, uint32_t long_copies);

#endif
