/* Code that puts the processor into a block's start state, and takes it out again. */
#ifndef ROOFBENCH_BLOCKS_X86_64_STATE_H
#define ROOFBENCH_BLOCKS_X86_64_STATE_H

#include "blocks/arch.h"

/* An upper bound on what the emitters below write for a run, apart from its reloads. */
enum { RB_STATE_CODE_BYTES = 2048 };

/* This code runs once, before all the runs of a routine. */
void rb_emit_float_modes(rb_writer *writer);

/* Before each run, these set memory and then every register. From then on, the stack is the block's. */
void rb_emit_restore_lines(rb_writer *writer, uint32_t first, uint32_t count);
void rb_emit_enter(rb_writer *writer, const rb_task *task);

/* Before each copy, this sets the registers that are reloaded. */
void rb_emit_reloads(rb_writer *writer, const rb_task *task);

/* After each run, this restores the runner's stack and flags. */
void rb_emit_leave(rb_writer *writer, const rb_task *task);

#endif
