/* Writes copies of a block. It relocates pc-relative operands, and can add code that records addresses. */
#ifndef ROOFBENCH_BLOCKS_AARCH64_COPIES_H
#define ROOFBENCH_BLOCKS_AARCH64_COPIES_H

#include "blocks/arch.h"

/* Returns an upper bound on what the two emitters write together. */
size_t rb_copies_bytes(const rb_task *task, uint32_t copies, bool traced);

/* Writes the values that the copies load relative to pc, and returns where they are. */
uint64_t rb_emit_literals(rb_writer *writer, const rb_task *task);

typedef struct {
    uint64_t literals;
    uint32_t count;
    int spare;     /* a register that holds nothing, or RB_NO_REGISTER */
    bool branches; /* each copy comes behind a taken branch */
} rb_copies;

/* Traces if `layout` says so, and fills in the rest of `layout` except the entry. */
void rb_emit_copies(rb_writer *writer, const rb_task *task, const rb_copies *copies, rb_layout *layout);

#endif
