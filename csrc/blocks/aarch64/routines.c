/* The AArch64 parts of the routines in blocks/routines.h. */
#include "blocks/aarch64/copies.h"
#include "blocks/aarch64/encode.h"
#include "blocks/aarch64/state.h"

enum { FRAME_BYTES = RB_STATE_CODE_BYTES + 768 };
/* x19 to x30. The runner uses no vector registers. */
enum { SAVED_PAIRS = 6, PAIR_BYTES = 16 };

size_t rb_arch_routine_bytes(const rb_task *task, uint32_t copies, bool traced) {
    return FRAME_BYTES + rb_copies_bytes(task, copies, traced);
}

uint32_t rb_arch_copies_per_iteration(const rb_task *task) {
    (void)task;
    return 1;
}

/* Gives the counter this run's iterations. Every other register is still free. */
static void put_trip_count(rb_writer *writer, const rb_shape *shape) {
    point_at_control(writer, X1, 0);
    set_register(writer, X2, shape->copies);
    if (shape->trip_bits) {
        put_transfer(writer, LDR_WORD, X0, X1, offsetof(rb_control, trip_random));
        set_register(writer, X3, RB_TRIP_MULTIPLIER);
        put32(writer, 0x1b030c00); /* madd w0, w0, w3, w3 */
        put_transfer(writer, STR_WORD, X0, X1, offsetof(rb_control, trip_random));
        put32(writer, 0xcb400042 | (32 - shape->trip_bits) << 10); /* sub x2, x2, x0, lsr */
    }
    put_transfer(writer, STR, X2, X1, offsetof(rb_control, trip_count));
}

uint64_t rb_arch_emit_run(rb_writer *writer, const rb_task *task, const rb_shape *shape, rb_layout *layout) {
    const rb_block *block = &task->request.block;
    bool loop = shape->loop;
    rb_copies copies = {rb_emit_literals(writer, task), shape->copies + shape->overrun, block->free_register,
                        loop};
    int counter = loop ? block->free_register : RB_NO_REGISTER;
    pad_to_line(writer, UDF_FILLER);
    uint64_t entry = writer->address;
    rb_emit_restore_lines(writer, shape->restored_lines);
    if (counter != RB_NO_REGISTER)
        put_trip_count(writer, shape);
    rb_emit_enter(writer, task);
    if (counter != RB_NO_REGISTER) {
        point_at_control(writer, counter, 0);
        put_transfer(writer, LDR, counter, counter, offsetof(rb_control, trip_count));
        copies = (rb_copies){copies.literals, 1, RB_NO_REGISTER, false};
    }
    put_fence(writer, block->access_count ? DSB_ALL : DSB_LOADS);
    uint32_t offset = loop ? task->request.method.line_offset & -(uint32_t)INSTRUCTION_BYTES : 0;
    put_branch(writer, B, ((writer->address + RB_LINE_BYTES) & -(uint64_t)RB_LINE_BYTES) + offset);
    pad(writer, -writer->address % RB_LINE_BYTES + offset, UDF_FILLER);
    rb_emit_copies(writer, task, &copies, layout);
    /* These keep the flags, which chains of adc pass from one iteration to the next. */
    if (counter != RB_NO_REGISTER) {
        put_immediate(writer, SUB_IMMEDIATE, counter, counter, 1);
        put_near(writer, CBNZ | (uint32_t)counter, layout->first_copy);
    }
    put_fence(writer, block->traits & RB_TRAIT_STORES ? DSB_ALL : DSB_LOADS);
    rb_emit_leave(writer, task);
    put32(writer, RET);
    return entry;
}

static void put_saved_registers(rb_writer *writer, uint32_t opcode) {
    for (int pair = 0; pair < SAVED_PAIRS; pair++)
        put_pair(writer, opcode, X19 + 2 * pair, SP, (size_t)pair * PAIR_BYTES);
}

uint64_t rb_arch_emit_prologue(rb_writer *writer, const rb_task *task, uint64_t run) {
    pad_to_line(writer, UDF_FILLER);
    uint64_t entry = writer->address;
    put_immediate(writer, SUB_IMMEDIATE, SP, SP, SAVED_PAIRS * PAIR_BYTES);
    put_saved_registers(writer, STP);
    rb_emit_system_registers(writer, task);
    put_branch(writer, BL, run);
    return entry;
}

void rb_arch_emit_epilogue(rb_writer *writer) {
    put_saved_registers(writer, LDP);
    put_immediate(writer, ADD_IMMEDIATE, SP, SP, SAVED_PAIRS * PAIR_BYTES);
    put32(writer, RET);
}

/* Reads the clock into x0. */
static void put_clock_read(rb_writer *writer) {
    put_fence(writer, DSB_LOADS);
    put32(writer, READ_CNTVCT | X0);
    put32(writer, ISB);
}

void rb_arch_emit_timed_repeats(rb_writer *writer, const rb_shape *shape, uint64_t run) {
    point_at_control(writer, X1, 0);
    set_register(writer, X2, shape->repeats);
    put_clock_read(writer);
    put_transfer(writer, STR_WORD, X0, X1, offsetof(rb_control, started));

    /* A coarse clock can need a thousand repeats, so this is a loop. Its one misprediction is negligible. */
    uint64_t top = writer->address;
    put_transfer(writer, STR, X2, X1, offsetof(rb_control, loop_counter));
    put_branch(writer, BL, run);
    point_at_control(writer, X1, 0);
    put_transfer(writer, LDR, X2, X1, offsetof(rb_control, loop_counter));
    put_immediate(writer, SUB_IMMEDIATE, X2, X2, 1);
    put_near(writer, CBNZ | X2, top);

    put_clock_read(writer);
    put_transfer(writer, LDR_WORD, X2, X1, offsetof(rb_control, started));
    put_operation(writer, SUB_WORDS, X0, X0, X2);
}
