/* The x86-64 parts of the routines in blocks/routines.h. */
#include "blocks/x86_64/encode.h"
#include "blocks/x86_64/state.h"

enum { FRAME_BYTES = RB_STATE_CODE_BYTES + 1024 };
/* A loop counter in memory is a dependency chain of several cycles; this many copies hide it. */
enum { COPIES_PER_MEMORY_COUNT = 4 };

uint32_t rb_arch_tracing_bytes(const rb_access *access) {
    return STORE_REGISTER_BYTES * ((access->base != RB_NO_REGISTER) + (access->index != RB_NO_REGISTER));
}

size_t rb_arch_routine_bytes(const rb_task *task, uint32_t copies, bool traced) {
    const rb_request *request = &task->request;
    size_t copy = request->block.size + RB_RELOAD_BYTES * (size_t)__builtin_popcount(request->start.reloaded);
    if (traced)
        copy += 2 * STORE_REGISTER_BYTES * (size_t)request->block.access_count;
    return FRAME_BYTES + copy * copies;
}

bool rb_arch_can_emit(const rb_task *task, uint32_t copies, bool traced) {
    (void)task, (void)copies, (void)traced;
    return true;
}

static void put_reloads(rb_writer *writer, const rb_start *start) {
    for (uint32_t left = start->reloaded; left; left &= left - 1)
        set_register(writer, __builtin_ctz(left), start->registers[__builtin_ctz(left)]);
}

/* Writes the block's bytes from `from` up to `to`, with their relocations. */
static void put_code(rb_writer *writer, const rb_task *task, uint32_t from, uint32_t to,
                     uint32_t *relocated) {
    rb_writer start = *writer;
    put(writer, task->code + from, to - from);
    for (; *relocated < task->request.block.relocation_count; ++*relocated) {
        const rb_relocation *relocation = &task->relocations[*relocated];
        if (relocation->field >= to)
            break;
        uint32_t distance = (uint32_t)(RB_NEAR_DATA + relocation->target -
                                       (start.address + relocation->instruction_end - from));
        memcpy(start.next + relocation->field - from, &distance, sizeof distance);
    }
}

static void put_copies(rb_writer *writer, const rb_task *task, uint32_t copies, rb_layout *layout) {
    const rb_block *block = &task->request.block;
    size_t slot = offsetof(rb_control, trace);
    layout->first_copy = writer->address;
    layout->copies = copies;
    for (uint32_t copy = 0; copy < copies; copy++) {
        uint64_t start = writer->address;
        put_reloads(writer, &task->request.start);
        layout->preamble_bytes = (uint32_t)(writer->address - start);
        uint32_t written = 0, relocated = 0;
        for (uint32_t index = 0; layout->traced && index < block->access_count; index++) {
            const rb_access *access = &task->accesses[index];
            put_code(writer, task, written, access->instruction, &relocated);
            written = access->instruction;
            if (access->base != RB_NO_REGISTER)
                store_register(writer, access->base, slot + offsetof(rb_traced, base));
            if (access->index != RB_NO_REGISTER)
                store_register(writer, access->index, slot + offsetof(rb_traced, index));
            slot += sizeof(rb_traced);
        }
        put_code(writer, task, written, block->size, &relocated);
        layout->copy_bytes = (uint32_t)(writer->address - start);
        if (!layout->traced && block->relocation_count == 0) {
            repeat_last(writer, layout->copy_bytes, copies);
            return;
        }
    }
}

/* Taking a branch here, not sliding through padding, also lets AMD cores switch to their op cache. */
static void jump_to_next_line(rb_writer *writer) {
    PUT(writer, 0xeb, (uint8_t)(-(writer->address + 2) % RB_LINE_BYTES));
    pad_to_line(writer, INT3);
}

static void put_loop(rb_writer *writer, const rb_task *task, uint32_t copies, rb_layout *layout) {
    int counter = task->request.block.free_register;
    uint32_t per_round = 1;
    if (counter != RB_NO_REGISTER) {
        set_register(writer, counter, copies);
    } else {
        per_round = copies < COPIES_PER_MEMORY_COUNT ? copies : COPIES_PER_MEMORY_COUNT;
        PUT(writer, 0x65, 0xc7); /* mov dword */
        put_control_operand(writer, 0, offsetof(rb_control, loop_counter));
        put32(writer, copies / per_round);
    }
    PUT(writer, LFENCE);
    jump_to_next_line(writer);
    put_copies(writer, task, per_round, layout);
    /* dec keeps the carry flag, which chains of adc pass from one iteration to the next. */
    if (counter != RB_NO_REGISTER) {
        PUT(writer, (uint8_t)(0x48 | counter >> 3), 0xff, (uint8_t)(0xc8 | (counter & 7)));
    } else {
        PUT(writer, 0x65, 0xff);
        put_control_operand(writer, 1, offsetof(rb_control, loop_counter));
    }
    PUT(writer, 0x0f, 0x85);
    put_target(writer, layout->first_copy);
    rb_layout remainder = {0};
    put_copies(writer, task, copies % per_round, &remainder);
}

uint64_t rb_arch_emit_run(rb_writer *writer, const rb_task *task, uint32_t copies, uint32_t restored_lines,
                          bool loop, rb_layout *layout) {
    pad_to_line(writer, INT3);
    uint64_t entry = writer->address;
    rb_emit_restore_lines(writer, restored_lines);
    rb_emit_enter(writer, task);
    if (task->request.block.access_count)
        PUT(writer, MFENCE);
    if (loop) {
        put_loop(writer, task, copies, layout);
    } else {
        PUT(writer, LFENCE);
        jump_to_next_line(writer);
        put_copies(writer, task, copies, layout);
    }
    if (task->request.block.traits & RB_TRAIT_STORES)
        PUT(writer, MFENCE);
    PUT(writer, LFENCE);
    rb_emit_leave(writer, task);
    PUT(writer, RET);
    return entry;
}

static void put_call(rb_writer *writer, uint64_t target) {
    PUT(writer, 0xe8);
    put_target(writer, target);
}

uint64_t rb_arch_emit_prologue(rb_writer *writer, const rb_task *task, uint64_t run) {
    (void)task;
    pad_to_line(writer, INT3);
    uint64_t entry = writer->address;
    PUT(writer, 0x53, 0x55, 0x41, 0x54, 0x41, 0x55, 0x41, 0x56, 0x41, 0x57); /* push rbx, rbp, r12 to r15 */
    rb_emit_float_modes(writer);
    put_call(writer, run);
    return entry;
}

void rb_arch_emit_epilogue(rb_writer *writer) {
    PUT(writer, 0x41, 0x5f, 0x41, 0x5e, 0x41, 0x5d, 0x41, 0x5c, 0x5d, 0x5b, RET);
}

static void put_clock_read(rb_writer *writer, rb_clock_kind clock) {
    if (clock == RB_CLOCK_CYCLE_COUNTER) {
        PUT(writer, 0x65, 0x8b); /* mov ecx */
        put_control_operand(writer, RCX, offsetof(rb_control, sampler.counter));
        PUT(writer, LFENCE, 0x0f, 0x33, LFENCE); /* rdpmc */
    } else {
        PUT(writer, LFENCE, 0x0f, 0x31, LFENCE); /* rdtsc */
    }
}

void rb_arch_emit_timed_repeats(rb_writer *writer, const rb_timed_shape *shape, uint64_t run) {
    put_clock_read(writer, shape->clock);
    PUT(writer, 0x65, 0x89); /* mov [started], eax */
    put_control_operand(writer, RAX, offsetof(rb_control, started));
    /* The calls are unrolled, because a loop's last branch would be mispredicted in only some samples. */
    for (uint32_t repeat = 0; repeat < shape->repeats; repeat++)
        put_call(writer, run);
    put_clock_read(writer, shape->clock);
    PUT(writer, 0x65, 0x2b); /* sub eax, [started] */
    put_control_operand(writer, RAX, offsetof(rb_control, started));
}
