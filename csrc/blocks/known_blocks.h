/* Times blocks whose figures are known, to learn what the harness gets wrong on this core.
 *
 * The clock's own check runs none of the generated code. These blocks do, so they show a core whose fences
 * let runs overlap, or on which a loop's end costs the two runs different amounts. Either error is the same
 * in every round, so no spread would show it. */
#ifndef ROOFBENCH_BLOCKS_KNOWN_BLOCKS_H
#define ROOFBENCH_BLOCKS_KNOWN_BLOCKS_H

#include "blocks/measure.h"

enum { RB_KNOWN_ADDITIONS, RB_KNOWN_MULTIPLIES, RB_KNOWN_LOOP, RB_KNOWN_COUNT };

/* Each is the smallest error of several attempts, so that a disturbance does not count. Zero it to start. */
typedef struct {
    double errors[RB_KNOWN_COUNT];     /* 0 for one that is within its tolerance */
    unsigned attempts[RB_KNOWN_COUNT]; /* that found the core unshared */
    uint32_t op_cache_capacity;        /* in instructions; 0 until it is known */
} rb_known_blocks;

/* Makes an attempt at each block that has not yet read true. Returns whether all have had a figure. */
bool rb_check_known_blocks(rb_bench *bench, rb_known_blocks *known);

/* These are a result's `block_error` and `loop_error`. */
double rb_block_error(const rb_known_blocks *known);
double rb_loop_error(const rb_known_blocks *known);

/* Returns whether a loop's body may not stay in the op cache. The first large one has the capacity measured.
 */
bool rb_may_miss_op_cache(rb_bench *bench, rb_known_blocks *known, const rb_request *request);

#endif
