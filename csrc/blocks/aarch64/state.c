#include "blocks/aarch64/state.h"

#include <sys/auxv.h>

#include "blocks/aarch64/encode.h"

/* Denormals of every precision are flushed to zero, and no exception traps. */
enum { FLOAT_MODES = 1 << 24 | 1 << 19 };
/* These are bits of AT_HWCAP and AT_HWCAP2 that older headers lack. */
enum { HAS_SVE = 1 << 22, HAS_SME = 1 << 23 };
enum { PREDICATE_COUNT = 16 };

void rb_arch_prepare(rb_control *control, const rb_task *task) {
    memcpy(control->vectors, task->request.start.vectors, sizeof control->vectors);
}

/* The generated code holds the control area's address, and a block can read that code. */
bool rb_arch_may_share_job(const rb_task *task) {
    (void)task;
    return false;
}

bool rb_arch_saw_float_assists(const rb_control *control, const rb_task *task) {
    (void)control, (void)task;
    return false;
}

/* A block that faults in streaming mode leaves it on, and NEON is illegal there. */
static void leave_streaming_mode(rb_writer *writer) {
    if (getauxval(AT_HWCAP2) & HAS_SME)
        put32(writer, SMSTOP);
}

void rb_emit_system_registers(rb_writer *writer, const rb_task *task) {
    leave_streaming_mode(writer);
    set_register(writer, X0, FLOAT_MODES);
    put32(writer, WRITE_FPCR | X0);
    put32(writer, WRITE_FPSR | XZR);
    set_register(writer, X0, task->request.start.thread_base);
    put32(writer, WRITE_TPIDR | X0);
}

void rb_emit_restore_lines(rb_writer *writer, uint32_t count) {
    if (count == 0)
        return;
    point_at_control(writer, X4, 0);
    point_at_control(writer, X0, offsetof(rb_control, restored));
    set_register(writer, X1, count);
    uint64_t top = writer->address;
    put_transfer(writer, LDR, X2, X0, offsetof(rb_restored_line, address));
    put_transfer(writer, LDR, X3, X0, offsetof(rb_restored_line, contents));
    put_operation(writer, ADD_EXTENDED, X3, X4, X3);
    for (size_t offset = 0; offset < RB_LINE_BYTES; offset += 2 * RB_VECTOR_BYTES) {
        put_pair(writer, LDP_VECTORS, 0, X3, offset);
        put_pair(writer, STP_VECTORS, 0, X2, offset);
    }
    put_immediate(writer, ADD_IMMEDIATE, X0, X0, sizeof(rb_restored_line));
    put_immediate(writer, SUB_IMMEDIATE, X1, X1, 1);
    put_near(writer, CBNZ | X1, top);
}

/* x0 points at the control area. Without SVE this emits none, so the block's own instruction faults. */
static void load_vectors(rb_writer *writer, const rb_block *block) {
    bool is_scalable = block->traits & RB_TRAIT_MASKS && getauxval(AT_HWCAP) & HAS_SVE;
    for (int reg = 0; reg < RB_VECTOR_COUNT; reg++) {
        if (!(block->vectors >> reg & 1))
            continue;
        put_transfer(writer, LDR_VECTOR, reg, X0,
                     offsetof(rb_control, vectors) + (size_t)reg * RB_VECTOR_BYTES);
        if (is_scalable)
            put_operation(writer, DUP_QUADWORD, reg, reg, 0);
    }
    if (is_scalable) {
        for (uint32_t reg = 0; reg < PREDICATE_COUNT; reg++)
            put32(writer, PTRUE | reg);
        put32(writer, SETFFR);
    }
}

/* sp takes no immediate value, so it comes through another register. */
static void set_stack(rb_writer *writer, uint64_t value, int spare) {
    if (spare != RB_NO_REGISTER) {
        set_register(writer, spare, value);
        put_move(writer, SP, spare);
        return;
    }
    /* With no spare register, save x0 in sp, load the value into x0, and swap the two. */
    put_move(writer, SP, X0);
    set_register(writer, X0, value);
    put_operation(writer, ADD_EXTENDED, SP, SP, X0);
    put_operation(writer, SUB_EXTENDED, X0, SP, X0);
    put_operation(writer, SUB_EXTENDED, SP, SP, X0);
}

static void set_registers(rb_writer *writer, const rb_start *start, uint32_t which, int spare) {
    uint32_t general = which & ~(1u << SP);
    if (which != general)
        set_stack(writer, start->registers[SP], general ? __builtin_ctz(general) : spare);
    for (; general; general &= general - 1)
        set_register(writer, __builtin_ctz(general), start->registers[__builtin_ctz(general)]);
}

void rb_emit_reloads(rb_writer *writer, const rb_start *start, int spare) {
    set_registers(writer, start, (uint32_t)start->reloaded, spare);
}

void rb_emit_enter(rb_writer *writer, const rb_task *task) {
    put32(writer, PUSH_X30);
    point_at_control(writer, X0, 0);
    put_move(writer, X1, SP);
    put_transfer(writer, STR, X1, X0, offsetof(rb_control, saved_stack));
    load_vectors(writer, &task->request.block);
    put32(writer, WRITE_NZCV | XZR);
    set_registers(writer, &task->request.start, UINT32_MAX, RB_NO_REGISTER);
}

void rb_emit_leave(rb_writer *writer, const rb_task *task) {
    if (task->request.block.traits & RB_TRAIT_SETS_CONTROL)
        rb_emit_system_registers(writer, task);
    point_at_control(writer, X0, 0);
    put_transfer(writer, LDR, X1, X0, offsetof(rb_control, saved_stack));
    put_move(writer, SP, X1);
    put32(writer, POP_X30);
}
