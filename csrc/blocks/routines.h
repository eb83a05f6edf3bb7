/* Lays out copies of a block as functions that the runner can call. */
#ifndef ROOFBENCH_BLOCKS_ROUTINES_H
#define ROOFBENCH_BLOCKS_ROUTINES_H

#include "blocks/arch.h"

/* What a trial records in rb_control: nothing, each access's registers, or the way of the loop's own branch.
 */
typedef enum { RB_TRIAL_PLAIN, RB_TRIAL_ADDRESSES, RB_TRIAL_BRANCH } rb_trial_kind;

/* Writes a routine that runs the copies once, in a row and untimed. */
rb_layout rb_emit_trial(rb_writer *writer, const rb_task *task, const rb_shape *shape, rb_trial_kind kind);

/* Writes a routine that warms up with one run, times the repeats and returns their ticks. */
rb_layout rb_emit_timed(rb_writer *writer, const rb_task *task, const rb_shape *shape);

#endif
