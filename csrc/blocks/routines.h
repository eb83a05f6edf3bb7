/* Lays out copies of a block as functions that the runner can call. */
#ifndef ROOFBENCH_BLOCKS_ROUTINES_H
#define ROOFBENCH_BLOCKS_ROUTINES_H

#include "blocks/arch.h"

/* Writes a routine that runs the copies once, untimed. If `traced`, it records each access's registers in
 * rb_control. */
rb_layout rb_emit_trial(rb_writer *writer, const rb_task *task, uint32_t copies, bool traced);

/* Writes a routine that warms up with one run, times the repeats and returns their ticks. */
rb_layout rb_emit_timed(rb_writer *writer, const rb_task *task, const rb_timed_shape *shape);

#endif
