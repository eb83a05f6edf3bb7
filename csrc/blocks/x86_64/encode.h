/* The few x86-64 encodings that generated routines need. */
#ifndef ROOFBENCH_BLOCKS_X86_64_ENCODE_H
#define ROOFBENCH_BLOCKS_X86_64_ENCODE_H

#include "blocks/writer.h"

enum { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI };
enum { STORE_REGISTER_BYTES = 9 };

#define PUT(writer, ...) put(writer, (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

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

#define LFENCE 0x0f, 0xae, 0xe8
#define MFENCE 0x0f, 0xae, 0xf0
#define VZEROUPPER 0xc5, 0xf8, 0x77
#define NOP 0x90
#define INT3 0xcc
#define RET 0xc3

#endif
