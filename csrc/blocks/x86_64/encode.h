/* The few x86-64 encodings that generated routines need. */
#ifndef ROOFBENCH_BLOCKS_X86_64_ENCODE_H
#define ROOFBENCH_BLOCKS_X86_64_ENCODE_H

#include <string.h>

#include "blocks/arch.h"

enum { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI };
enum { STORE_REGISTER_BYTES = 9 };

static inline void put(rb_writer *writer, const void *bytes, size_t count) {
    memcpy(writer->next, bytes, count);
    writer->next += count;
    writer->address += count;
}

#define PUT(writer, ...) put(writer, (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

static inline void put32(rb_writer *writer, uint32_t value) {
    put(writer, &value, sizeof value);
}

/* Completes a jump or call whose opcode has been written. */
static inline void put_target(rb_writer *writer, uint64_t target) {
    put32(writer, (uint32_t)(target - (writer->address + 4)));
}

/* Completes an instruction with the operand gs:[offset]. Its first byte was the gs prefix, 0x65. */
static inline void put_control_operand(rb_writer *writer, int reg, size_t offset) {
    PUT(writer, (uint8_t)((reg & 7) << 3 | 4), 0x25);
    put32(writer, (uint32_t)offset);
}

static inline void store_register(rb_writer *writer, int reg, size_t offset) {
    PUT(writer, 0x65, (uint8_t)(0x48 | (reg >> 3) << 2), 0x89);
    put_control_operand(writer, reg, offset);
}

static inline void load_register(rb_writer *writer, int reg, size_t offset) {
    PUT(writer, 0x65, (uint8_t)(0x48 | (reg >> 3) << 2), 0x8b);
    put_control_operand(writer, reg, offset);
}

static inline void set_register(rb_writer *writer, int reg, uint64_t value) {
    if (value > UINT32_MAX) {
        PUT(writer, (uint8_t)(0x48 | reg >> 3), (uint8_t)(0xb8 | (reg & 7)));
        put(writer, &value, sizeof value);
        return;
    }
    if (reg >= 8)
        PUT(writer, 0x41);
    PUT(writer, (uint8_t)(0xb8 | (reg & 7)));
    put32(writer, (uint32_t)value);
}

/* The padding is never run: int3 makes a mistake in that respect visible. */
static inline void pad_to_line(rb_writer *writer) {
    size_t count = -writer->address % RB_LINE_BYTES;
    memset(writer->next, 0xcc, count);
    writer->next += count;
    writer->address += count;
}

#define LFENCE 0x0f, 0xae, 0xe8
#define MFENCE 0x0f, 0xae, 0xf0
#define VZEROUPPER 0xc5, 0xf8, 0x77
#define RET 0xc3

#endif
