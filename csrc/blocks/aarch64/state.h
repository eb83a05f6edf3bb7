/* Code that puts the processor into a block's start state, and takes it out again. */
#ifndef ROOFBENCH_BLOCKS_AARCH64_STATE_H
#define ROOFBENCH_BLOCKS_AARCH64_STATE_H

#include "blocks/arch.h"

/* An upper bound on what the emitters below write together, without the reloads. */
enum { RB_STATE_CODE_BYTES = 1280 };

/* This code runs once, before all the runs of a routine. */
void rb_emit_system_registers(rb_writer *writer, const rb_task *task);

/* Before each run, these set memory and then every register. From then on, sp and x30 are the block's. */
void rb_emit_restore_lines(rb_writer *writer, uint32_t count);
void rb_emit_enter(rb_writer *writer, const rb_task *task);

/* Before each copy, this sets the reloaded registers, in at most RB_RELOAD_BYTES each. It may overwrite
 * `spare`, unless that is RB_NO_REGISTER. */
void rb_emit_reloads(rb_writer *writer, const rb_start *start, int spare);

/* After each run, this restores the runner's sp and x30. */
void rb_emit_leave(rb_writer *writer, const rb_task *task);

#endif
