#include "blocks/x86_64/state.h"

#include "blocks/x86_64/encode.h"

/* This masks exceptions, treats denormals as zero, and presets the sticky flags, which are slow to set. */
enum { FLOAT_MODES = 0x9fff };
enum { X87_INVALID = 1, X87_DENORMAL = 2, X87_OVERFLOW = 8, X87_UNDERFLOW = 16 };

void rb_arch_prepare(rb_control *control, const rb_task *task) {
    memcpy(control->vectors, task->request.start.vectors, sizeof control->vectors);
    control->float_modes = FLOAT_MODES;
    control->x87_status = 0;
    if (task->request.block.traits & RB_TRAIT_TILES) {
        enum { TILES = 8, ROWS = 16, ROW_BYTES = 64, ROW_BYTES_AT = 16, ROWS_AT = 48 };
        memset(control->tile_configuration, 0, sizeof control->tile_configuration);
        control->tile_configuration[0] = 1; /* the palette */
        for (int tile = 0; tile < TILES; tile++) {
            control->tile_configuration[ROW_BYTES_AT + 2 * tile] = ROW_BYTES;
            control->tile_configuration[ROWS_AT + tile] = ROWS;
        }
    }
}

bool rb_arch_may_share_job(const rb_task *task) {
    const rb_block *block = &task->request.block;
    /* Only the monitor can set the thread base. */
    for (uint32_t index = 0; index < block->access_count; index++)
        if (task->accesses[index].kind & RB_ACCESS_THREAD_BASE)
            return false;
    return !(block->traits &
             (RB_TRAIT_UNTRACEABLE | RB_TRAIT_X87 | RB_TRAIT_MMX | RB_TRAIT_SETS_CONTROL | RB_TRAIT_TILES));
}

/* The x87 unit has no mode that avoids its microcode assists, so they can only be reported. */
bool rb_arch_saw_float_assists(const rb_control *control, const rb_task *task) {
    return (task->request.block.traits & RB_TRAIT_X87) &&
           (control->x87_status & (X87_INVALID | X87_DENORMAL | X87_OVERFLOW | X87_UNDERFLOW));
}

void rb_emit_float_modes(rb_writer *writer) {
    PUT(writer, 0x65, 0x0f, 0xae); /* ldmxcsr */
    put_control_operand(writer, 2, offsetof(rb_control, float_modes));
}

void rb_emit_restore_lines(rb_writer *writer, uint32_t first, uint32_t count) {
    if (count == 0)
        return;
    set_register(writer, RSI, offsetof(rb_control, restored) + first * sizeof(rb_restored_line));
    set_register(writer, RCX, count);
    uint64_t top = writer->address;
    PUT(writer, 0x65, 0x48, 0x8b, 0x7e, offsetof(rb_restored_line, address)); /* mov rdi, gs:[rsi+address] */
    PUT(writer, 0x65, 0x8b, 0x56, offsetof(rb_restored_line, contents));      /* mov edx, gs:[rsi+contents] */
    for (uint8_t offset = 0; offset < RB_LINE_BYTES; offset += 16) {
        PUT(writer, 0x65, 0x0f, 0x28, 0x42, offset); /* movaps xmm0, gs:[rdx+offset] */
        PUT(writer, 0x0f, 0x29, 0x47, offset);       /* movaps [rdi+offset], xmm0 */
    }
    PUT(writer, 0x83, 0xc6, sizeof(rb_restored_line), 0xff, 0xc9, 0x0f, 0x85); /* add esi; dec ecx; jnz */
    put_target(writer, top);
}

/* Writes the prefixes and opcode of `opcode reg, source, operand`, in the shortest encoding that fits. */
static void put_vector_opcode(rb_writer *writer, uint32_t bytes, bool packed_double, uint8_t opcode, int reg,
                              int source) {
    uint8_t type = packed_double, length = (uint8_t)(bytes / 32);
    if (bytes == 64 || reg >= 16) {
        PUT(writer, 0x62,
            (uint8_t)(0xf1 ^ ((reg & 8) << 4 | (source & 16) << 2 | (source & 8) << 2 | (reg & 16))),
            (uint8_t)(type << 7 | (~source & 15) << 3 | 4 | type),
            (uint8_t)(length << 5 | (~source & 16) >> 1));
    } else if (bytes == 32) {
        PUT(writer, 0xc4, (uint8_t)(0xe1 ^ ((reg & 8) << 4 | (source & 8) << 2)),
            (uint8_t)((~source & 15) << 3 | 4 | type));
    } else {
        if (packed_double)
            PUT(writer, 0x66);
        if (reg >= 8)
            PUT(writer, (uint8_t)(0x44 | source >> 3));
        PUT(writer, 0x0f);
    }
    PUT(writer, opcode);
}

static void load_vectors(rb_writer *writer, const rb_block *block) {
    for (int reg = 0; reg < RB_VECTOR_COUNT; reg++) {
        if (!(block->vectors >> reg & 1))
            continue;
        PUT(writer, 0x65);
        put_vector_opcode(writer, block->vector_bytes, false, 0x28, reg, 0); /* movaps */
        put_control_operand(writer, reg, offsetof(rb_control, vectors) + (size_t)reg * RB_VECTOR_BYTES);
        /* A register that a load wrote can cost every floating-point reader a bypass cycle. */
        if (block->traits & (RB_TRAIT_SINGLE | RB_TRAIT_DOUBLE)) {
            put_vector_opcode(writer, block->vector_bytes, block->traits & RB_TRAIT_DOUBLE, 0x5f, reg, reg);
            PUT(writer, (uint8_t)(0xc0 | (reg & 7) << 3 | (reg & 7))); /* max reg, reg */
        }
    }
}

void rb_emit_enter(rb_writer *writer, const rb_task *task) {
    const rb_block *block = &task->request.block;
    store_register(writer, RSP, offsetof(rb_control, saved_stack));
    load_vectors(writer, block);
    if (block->traits & RB_TRAIT_TILES) {
        PUT(writer, 0x65, 0xc4, 0xe2, 0x78, 0x49); /* ldtilecfg */
        put_control_operand(writer, 0, offsetof(rb_control, tile_configuration));
    }
    if (block->traits & RB_TRAIT_X87) {
        PUT(writer, 0xdb, 0xe3); /* fninit */
        for (uint32_t depth = 0; depth < block->x87_depth; depth++)
            PUT(writer, 0xd9, 0xe8); /* fld1 */
    }
    for (int reg = 0; reg < 8; reg++) {
        if (block->traits & RB_TRAIT_MMX) {
            PUT(writer, 0x65, 0x0f, 0x6f); /* movq */
            put_control_operand(writer, reg, offsetof(rb_control, vectors));
        }
        if (block->traits & RB_TRAIT_MASKS)
            PUT(writer, 0xc4, 0xe1, 0xfc, 0x46, (uint8_t)(0xc0 | reg << 3)); /* kxnorq k, k0, k0 */
    }
    PUT(writer, 0x31, 0xc0, 0x83, 0xc0, 0x01); /* xor eax, eax; add eax, 1: every status flag clear */
    for (int reg = 0; reg < RB_REGISTER_COUNT; reg++)
        set_register(writer, reg, task->request.start.registers[reg]);
}

void rb_emit_reloads(rb_writer *writer, const rb_task *task) {
    const rb_start *start = &task->request.start;
    for (uint64_t left = start->reloaded; left; left &= left - 1) {
        int reg = __builtin_ctzll(left);
        if (reg >= RB_FIRST_MASK_REGISTER) {
            PUT(writer, 0xc5, 0xfc, 0x46, (uint8_t)(0xc0 | (reg & 7) << 3)); /* kxnorw k, k0, k0 */
        } else if (reg >= RB_FIRST_VECTOR_MASK) {
            uint8_t length = task->request.block.vector_bytes > 16 ? 4 : 0;
            PUT(writer, 0xc4, reg & 8 ? 0x41 : 0xe1, (uint8_t)((~reg & 15) << 3 | length | 1), 0x76,
                (uint8_t)(0xc0 | (reg & 7) << 3 | (reg & 7))); /* vpcmpeqd v, v, v */
        } else {
            set_register(writer, reg, start->registers[reg]);
        }
    }
}

void rb_emit_leave(rb_writer *writer, const rb_task *task) {
    const rb_block *block = &task->request.block;
    load_register(writer, RSP, offsetof(rb_control, saved_stack));
    if (block->traits & RB_TRAIT_SETS_CONTROL) {
        PUT(writer, 0x6a, 0x02, 0x9d); /* push 2; popfq */
        rb_emit_float_modes(writer); /* The queue probe must not meet an exception that the block unmasked. */
    }
    if (block->traits & RB_TRAIT_TILES)
        PUT(writer, 0xc4, 0xe2, 0x78, 0x49, 0xc0); /* tilerelease */
    if (block->traits & RB_TRAIT_X87) {
        PUT(writer, 0x65, 0xdd); /* fnstsw */
        put_control_operand(writer, 7, offsetof(rb_control, x87_status));
    }
    if (block->vector_bytes > 16)
        PUT(writer, VZEROUPPER);
}
