/* The few AArch64 encodings that generated routines need. None of them changes the condition flags. */
#ifndef ROOFBENCH_BLOCKS_AARCH64_ENCODE_H
#define ROOFBENCH_BLOCKS_AARCH64_ENCODE_H

#include "blocks/writer.h"

/* Register 31 is sp or xzr, depending on the instruction. */
enum { X0, X1, X2, X3, X4, X19 = 19, X30 = 30, SP = 31, XZR = 31 };
enum { INSTRUCTION_BYTES = 4, CONTROL_ADDRESS_BYTES = 3 * INSTRUCTION_BYTES, UDF_FILLER = 0 };

/* Whole instructions. */
#define RET 0xd65f03c0u
#define ISB 0xd5033fdfu
#define DSB_LOADS 0xd503359fu
#define DSB_ALL 0xd503379fu
#define PUSH_X30 0xf81f0ffeu
#define POP_X30 0xf84107feu
#define SETFFR 0x252c9000u
#define SMSTOP 0xd503467fu

/* To be combined with one register. */
#define WRITE_NZCV 0xd51b4200u
#define WRITE_FPCR 0xd51b4400u
#define WRITE_FPSR 0xd51b4420u
#define WRITE_TPIDR 0xd51bd040u
#define READ_TPIDR 0xd53bd040u
#define READ_CNTVCT 0xd53be040u
#define PTRUE 0x2518e3e0u
#define CBNZ 0xb5000000u
#define LDR_LITERAL 0x58000000u
#define ADRP 0x90000000u
#define MOVZ 0xd2800000u
#define MOVK 0xf2800000u

/* For put_immediate() and put_operation(). The first four take sp as their source and their result. */
#define ADD_IMMEDIATE 0x91000000u
#define SUB_IMMEDIATE 0xd1000000u
#define ADD_EXTENDED 0x8b206000u
#define SUB_EXTENDED 0xcb206000u
#define SUB_WORDS 0x4b000000u
#define DUP_QUADWORD 0x05302000u

/* For put_transfer() and put_pair(). */
#define STR 0xf9000000u
#define LDR 0xf9400000u
#define STR_WORD 0xb9000000u
#define LDR_WORD 0xb9400000u
#define LDR_VECTOR 0x3dc00000u
#define STP 0xa9000000u
#define LDP 0xa9400000u
#define STP_VECTORS 0xad000000u
#define LDP_VECTORS 0xad400000u

/* For put_branch(). */
#define B 0x14000000u
#define BL 0x94000000u

static inline void put_operation(rb_writer *writer, uint32_t opcode, int result, int source, int other) {
    put32(writer, opcode | (uint32_t)(other << 16 | source << 5 | result));
}

/* `amount` is below 4,096. */
static inline void put_immediate(rb_writer *writer, uint32_t opcode, int result, int source, size_t amount) {
    put_operation(writer, opcode | (uint32_t)amount << 10, result, source, 0);
}

/* Either register may be sp. */
static inline void put_move(rb_writer *writer, int result, int source) {
    put_immediate(writer, ADD_IMMEDIATE, result, source, 0);
}

/* `offset` is a multiple of the register's size, and below 4,096 of those. */
static inline void put_transfer(rb_writer *writer, uint32_t opcode, int reg, int base, size_t offset) {
    put_immediate(writer, opcode, reg, base, offset >> (opcode == LDR_VECTOR ? 4 : opcode >> 30));
}

/* Moves `first` and the register after it. */
static inline void put_pair(rb_writer *writer, uint32_t opcode, int first, int base, size_t offset) {
    size_t scaled = offset / (opcode == STP || opcode == LDP ? 8 : 16);
    put32(writer, opcode | (uint32_t)scaled << 15 | (uint32_t)((first + 1) << 10 | base << 5 | first));
}

/* Reaches 128 MiB, and so the whole arena. */
static inline void put_branch(rb_writer *writer, uint32_t opcode, uint64_t target) {
    put32(writer, opcode | ((target - writer->address) >> 2 & 0x3ffffff));
}

/* Writes cbnz or a literal load with a new target. These reach 1 MiB. */
enum { NEAR_REACH = 1 << 20 };
static inline void put_near(rb_writer *writer, uint32_t instruction, uint64_t target) {
    put32(writer, (instruction & 0xff00001f) | ((target - writer->address) >> 2 & 0x7ffff) << 5);
}

/* Reaches 4 GiB, in steps of 4,096 bytes on every page size. */
static inline void put_adrp(rb_writer *writer, int reg, uint64_t target) {
    uint64_t steps = (target >> 12) - (writer->address >> 12);
    put32(writer, ADRP | (steps & 3) << 29 | (steps >> 2 & 0x7ffff) << 5 | (uint32_t)reg);
}

static inline void put_quarter(rb_writer *writer, uint32_t opcode, int reg, uint64_t value, int quarter) {
    put32(writer, opcode | (uint32_t)(quarter << 21 | reg) | (value >> 16 * quarter & 0xffff) << 5);
}

/* Writes one to four instructions. `reg` must not be sp. */
static inline void set_register(rb_writer *writer, int reg, uint64_t value) {
    int lowest = value ? __builtin_ctzll(value) / 16 : 0;
    put_quarter(writer, MOVZ, reg, value, lowest);
    for (int quarter = lowest + 1; quarter < 4; quarter++)
        if (value >> 16 * quarter & 0xffff)
            put_quarter(writer, MOVK, reg, value, quarter);
}

/* No register is left to hold the control area's address, so this builds it from immediates, in
 * CONTROL_ADDRESS_BYTES of code. */
static inline void point_at_control(rb_writer *writer, int reg, size_t offset) {
    for (int quarter = 0; quarter < 3; quarter++)
        put_quarter(writer, quarter ? MOVK : MOVZ, reg, writer->control_address + offset, quarter);
}

/* Later instructions wait until earlier ones have their results. DSB_ALL also waits for their stores. */
static inline void put_fence(rb_writer *writer, uint32_t barrier) {
    put32(writer, barrier);
    put32(writer, ISB);
}

#endif
