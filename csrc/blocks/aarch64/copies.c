#include "blocks/aarch64/copies.h"

#include "blocks/aarch64/encode.h"
#include "blocks/aarch64/state.h"
#include "blocks/pages.h"

/* The first literal is the thread base. Each literal load has one of its own after that. */
enum { LITERAL_BYTES = 16, REGISTER_FIELD = 31 };

static uint32_t instruction_at(const rb_task *task, uint32_t offset) {
    uint32_t instruction;
    memcpy(&instruction, task->code + offset, sizeof instruction);
    return instruction;
}

static bool is_literal_load(uint32_t instruction) {
    return (instruction & 0x3b000000) == 0x18000000;
}

/* Recording an address needs a register, whose value is saved in tpidr_el0 meanwhile. So a traced block reads
 * its thread base from a literal, and one that writes its own cannot be traced. */
static bool writes_thread_base(const rb_task *task) {
    for (uint32_t offset = 0; offset < task->request.block.size; offset += INSTRUCTION_BYTES)
        if ((instruction_at(task, offset) & ~REGISTER_FIELD) == WRITE_TPIDR)
            return true;
    return false;
}

bool rb_arch_can_emit(const rb_task *task, uint32_t copies, bool traced) {
    return task->request.block.size % INSTRUCTION_BYTES == 0 &&
           rb_arch_routine_bytes(task, copies, traced) <= NEAR_REACH && !(traced && writes_thread_base(task));
}

uint32_t rb_arch_tracing_bytes(const rb_access *access) {
    uint32_t stores =
        (access->base == SP ? 4 : access->base != RB_NO_REGISTER) + (access->index != RB_NO_REGISTER);
    return stores ? CONTROL_ADDRESS_BYTES + (2 + stores) * INSTRUCTION_BYTES : 0;
}

static void put_tracing(rb_writer *writer, const rb_access *access, size_t slot) {
    if (rb_arch_tracing_bytes(access) == 0)
        return;
    int pointer = X0;
    while (pointer == access->base || pointer == access->index)
        pointer++;
    put32(writer, WRITE_TPIDR | (uint32_t)pointer);
    point_at_control(writer, pointer, slot);
    if (access->base == SP) { /* sp cannot be stored directly */
        put_transfer(writer, STR, X3, pointer, offsetof(rb_traced, index));
        put_move(writer, X3, SP);
        put_transfer(writer, STR, X3, pointer, offsetof(rb_traced, base));
        put_transfer(writer, LDR, X3, pointer, offsetof(rb_traced, index));
    } else if (access->base != RB_NO_REGISTER) {
        put_transfer(writer, STR, access->base, pointer, offsetof(rb_traced, base));
    }
    if (access->index != RB_NO_REGISTER)
        put_transfer(writer, STR, access->index, pointer, offsetof(rb_traced, index));
    put32(writer, READ_TPIDR | (uint32_t)pointer);
}

size_t rb_copies_bytes(const rb_task *task, uint32_t copies, bool traced) {
    const rb_request *request = &task->request;
    bool may_branch = request->method.loop && request->block.free_register == RB_NO_REGISTER;
    size_t copy = request->block.size + may_branch * INSTRUCTION_BYTES +
                  RB_RELOAD_BYTES * (size_t)__builtin_popcountll(request->start.reloaded);
    for (uint32_t index = 0; traced && index < request->block.access_count; index++)
        copy += rb_arch_tracing_bytes(&task->accesses[index]);
    return RB_LINE_BYTES + LITERAL_BYTES * (1 + (size_t)request->block.relocation_count) + copy * copies;
}

uint64_t rb_emit_literals(rb_writer *writer, const rb_task *task) {
    pad_to_line(writer, UDF_FILLER);
    uint64_t literals = writer->address;
    put(writer, (uint64_t[2]){task->request.start.thread_base}, LITERAL_BYTES);
    for (uint32_t index = 0; index < task->request.block.relocation_count; index++) {
        const rb_relocation *relocation = &task->relocations[index];
        if (!is_literal_load(instruction_at(task, relocation->field)))
            continue;
        uint8_t lines[2 * RB_LINE_BYTES];
        uint32_t skew = relocation->target % RB_LINE_BYTES;
        rb_start_contents(task, RB_NEAR_DATA + relocation->target - skew, lines, sizeof lines);
        put(writer, lines + skew, LITERAL_BYTES);
    }
    return literals;
}

/* `slot` is where this copy's first address is recorded. */
static void put_block(rb_writer *writer, const rb_task *task, uint64_t literals, bool traced, size_t slot) {
    const rb_block *block = &task->request.block;
    const rb_access *access = task->accesses, *accesses_end = access + (traced ? block->access_count : 0);
    const rb_relocation *relocation = task->relocations,
                        *relocations_end = relocation + block->relocation_count;
    uint64_t last_literal = literals;
    for (uint32_t offset = 0; offset < block->size; offset += INSTRUCTION_BYTES) {
        for (; access < accesses_end && access->instruction == offset; slot += sizeof(rb_traced))
            put_tracing(writer, access++, slot);
        uint32_t instruction = instruction_at(task, offset), reg = instruction & REGISTER_FIELD;
        if (relocation < relocations_end && relocation->field == offset) {
            if (is_literal_load(instruction))
                put_near(writer, instruction, last_literal += LITERAL_BYTES);
            else
                put_adrp(writer, (int)reg, RB_NEAR_DATA + relocation->target);
            relocation++;
        } else if (traced && instruction == (READ_TPIDR | reg)) {
            put_near(writer, LDR_LITERAL | reg, literals);
        } else {
            put32(writer, instruction);
        }
    }
}

void rb_emit_copies(rb_writer *writer, const rb_task *task, const rb_copies *copies, rb_layout *layout) {
    const rb_block *block = &task->request.block;
    layout->first_copy = writer->address;
    layout->copies = copies->count;
    for (uint32_t copy = 0; copy < copies->count; copy++) {
        uint64_t start = writer->address;
        if (copies->branches)
            put_branch(writer, B, start + INSTRUCTION_BYTES);
        rb_emit_reloads(writer, &task->request.start, copies->spare);
        layout->preamble_bytes = (uint32_t)(writer->address - start);
        put_block(writer, task, copies->literals, layout->traced,
                  offsetof(rb_control, trace) + (size_t)copy * block->access_count * sizeof(rb_traced));
        layout->copy_bytes = (uint32_t)(writer->address - start);
        if (!layout->traced && block->relocation_count == 0) {
            repeat_last(writer, layout->copy_bytes, copies->count);
            return;
        }
    }
}
