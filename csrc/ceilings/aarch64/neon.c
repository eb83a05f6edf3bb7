#include "ceilings/rows.h"

#ifdef __aarch64__

#define WIDTH 16

/* clang-format off */
#define FOR(numbers, body) ".irp n," numbers "\n" body ".endr\n"
#define N "\\n\\()"
#define EVEN_CHAINS "0,2,4,6,8,10,12,14,16,18,20,22,24,26,28"
#define ODD_CHAINS "1,3,5,7,9,11,13,15,17,19,21,23,25,27,29"
#define EVERY_CHAIN EVEN_CHAINS "," ODD_CHAINS
#define EVERY_REGISTER EVERY_CHAIN ",30,31"
#define LOAD_REGISTERS FOR(EVERY_REGISTER, "ldr q" N ", [%[registers], #64*" N "]\n")
#define SAVE_REGISTERS FOR(EVERY_REGISTER, "str q" N ", [%[registers], #64*" N "]\n")
#define CLOBBERED "cc", "memory", "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8", "v9", "v10", "v11", \
    "v12", "v13", "v14", "v15", "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23", "v24", "v25", "v26", \
    "v27", "v28", "v29", "v30", "v31"

/* Inside a .rept, Clang's assembler would drop the separator in N before .irp saw it. */
_Static_assert(RB_CEILING_REPEATS == 4, "the loop below spells its repeats out");
#define ARITHMETIC(name, body) \
    static void name(rb_ceiling_registers *registers, void *data, size_t bytes, size_t passes) { \
        (void)data, (void)bytes; \
        __asm__ volatile(LOAD_REGISTERS \
                         ".p2align 6\n1:\n" body body body body \
                         "subs %[passes], %[passes], #1; b.ne 1b\n" \
                         SAVE_REGISTERS \
                         : [passes] "+r"(passes) \
                         : [registers] "r"(registers) \
                         : CLOBBERED); \
    }

#define VECTOR_FMA(lanes) "fmla v" N lanes ", v30" lanes ", v31" lanes "\n"
#define VECTOR_ADD(lanes, sum) "fadd v" sum lanes ", v30" lanes ", v31" lanes "\n"
#define SCALAR_FMA(size) "fmadd " size N ", " size "30, " size "31, " size N "\n"
#define SCALAR_ADD(size, sum) "fadd " size sum ", " size "30, " size "31\n"
/* The sums feed nothing. */
#define MIXED(fma, odd, even) \
    FOR("0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23", \
        fma ".if " N " & 1\n" odd ".else\n" even ".endif\n")
#define FUSED_KERNELS(name, kind, shape) \
    ARITHMETIC(name, FOR(EVERY_CHAIN, kind##_FMA(shape))) \
    ARITHMETIC(name##_1_1, MIXED(kind##_FMA(shape), kind##_ADD(shape, "25"), kind##_ADD(shape, "24"))) \
    ARITHMETIC(name##_2_1, MIXED(kind##_FMA(shape), kind##_ADD(shape, "25"), ""))
/* Adds the products of v30 and v31 to every chain, by an instruction that older assemblers lack. */
#define PRODUCTS(opcode) FOR(EVERY_CHAIN, ".inst " opcode " + (31 << 16) + (30 << 5) + " N "\n")
#define UNFUSED(lanes) \
    FOR("0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29", \
        ".if " N " & 1\n fadd v" N lanes ", v" N lanes ", v31" lanes "\n" \
        ".else\n fmul v" N lanes ", v" N lanes ", v30" lanes "\n.endif\n")

/* Cuts the data into equal streams, a to d, and walks them side by side. The body moves eight vectors of each.
 * A step has two of those, so that the counting does not hold up a core that decodes four instructions a cycle. */
#define MEMORY(name, streams, body) \
    static void name(rb_ceiling_registers *registers, void *data, size_t bytes, size_t passes) { \
        size_t length = bytes / streams; \
        char *a, *b, *c, *d; \
        __asm__ volatile(LOAD_REGISTERS \
                         "1: mov %[a], %[data]; add %[b], %[a], %[length]\n" \
                         "add %[c], %[b], %[length]; add %[d], %[c], %[length]\n" \
                         ".p2align 5\n2:\n" FOR("0,128", body) \
                         ".if " #streams " > 2\n add %[d], %[d], #256; add %[c], %[c], #256\n.endif\n" \
                         ".if " #streams " > 1\n add %[b], %[b], #256\n.endif\n" \
                         "add %[a], %[a], #256; cmp %[a], %[end]; b.lo 2b\n" \
                         "subs %[passes], %[passes], #1; b.ne 1b\n" \
                         SAVE_REGISTERS \
                         : [passes] "+&r"(passes), [a] "=&r"(a), [b] "=&r"(b), [c] "=&r"(c), [d] "=&r"(d) \
                         : [registers] "r"(registers), [data] "r"(data), [length] "r"(length), \
                           [end] "r"((char *)data + length) \
                         : CLOBBERED); \
    }

/* Two banks of eight registers. All loads come before their uses, for the cores that run in order. */
#define LOW(index) #index
#define HIGH(index) "2" #index
#define OPERAND(index) "31"
#define PAIR(operation, R, first, second, stream) \
    operation " q" R(first) ", q" R(second) ", [%[" #stream "], #" N " + 16*" #first "]\n"
#define MOVE(operation, R, stream) \
    PAIR(operation, R, 0, 1, stream) PAIR(operation, R, 2, 3, stream) \
    PAIR(operation, R, 4, 5, stream) PAIR(operation, R, 6, 7, stream)
#define ADD_ONE(R, index) "add v" #index ".2d, v" #index ".2d, v" R(index) ".2d\n"
#define ADD(R) \
    ADD_ONE(R, 0) ADD_ONE(R, 1) ADD_ONE(R, 2) ADD_ONE(R, 3) ADD_ONE(R, 4) ADD_ONE(R, 5) ADD_ONE(R, 6) ADD_ONE(R, 7)
#define SUM(stream) MOVE("ldp", HIGH, stream) ADD(HIGH)
#define UPDATE(stream, R) MOVE("ldp", LOW, stream) ADD(R) MOVE("stp", LOW, stream)

/* Loads go round 256 bytes, and stores round one line, where a core may merge them. Each moves a pair of
 * vectors, so there are half as many groups. */
#define NEXT(counter, span) ".set " counter ", (" counter " + 32) & (" span " - 1)\n"
#define PORTS(loads, stores) \
    static void ports_##loads##_##stores(rb_ceiling_registers *registers, void *data, size_t bytes, size_t passes) { \
        passes *= bytes / RB_CEILING_GRAIN; \
        __asm__ volatile(LOAD_REGISTERS \
                         ".set .Lload, 0\n.set .Lstore, 0\n" \
                         ".p2align 6\n1:\n.rept %c[groups]\n" \
                         ".rept " #loads "\n ldp q1, q0, [%[from], #.Lload]\n" NEXT(".Lload", "256") ".endr\n" \
                         ".rept " #stores "\n stp q31, q31, [%[to], #.Lstore]\n" NEXT(".Lstore", "64") ".endr\n" \
                         ".endr\n" \
                         "subs %[passes], %[passes], #1; b.ne 1b\n" \
                         SAVE_REGISTERS \
                         : [passes] "+&r"(passes) \
                         : [registers] "r"(registers), [from] "r"(data), \
                           [to] "r"((char *)data + RB_CEILING_GRAIN / 2), [groups] "i"(RB_CEILING_PORT_GROUPS / 2) \
                         : CLOBBERED); \
    }

FUSED_KERNELS(fp64_fma, VECTOR, ".2d")
FUSED_KERNELS(fp32_fma, VECTOR, ".4s")
FUSED_KERNELS(fp64_scalar, SCALAR, "d")
FUSED_KERNELS(fp32_scalar, SCALAR, "s")
ARITHMETIC(fp64_no_fma, UNFUSED(".2d"))
ARITHMETIC(fp32_no_fma, UNFUSED(".4s"))
ARITHMETIC(fmla_half, PRODUCTS("0x4e400c00"))
ARITHMETIC(bfdot, PRODUCTS("0x6e40fc00"))
ARITHMETIC(bfmmla, PRODUCTS("0x6e40ec00"))
ARITHMETIC(sdot, PRODUCTS("0x4e809400"))
ARITHMETIC(smmla, PRODUCTS("0x4e80a400"))

RB_FOR_PORT_RATIOS(PORTS)
MEMORY(load, 1, SUM(a))
MEMORY(load_4_streams, 4, SUM(a) SUM(b) SUM(c) SUM(d))
MEMORY(copy, 2, MOVE("ldp", LOW, a) MOVE("stp", LOW, b))
MEMORY(accumulate, 2, MOVE("ldp", HIGH, a) UPDATE(b, HIGH))
MEMORY(update, 1, UPDATE(a, OPERAND))
MEMORY(update_4_streams, 4, UPDATE(a, OPERAND) UPDATE(b, OPERAND) UPDATE(c, OPERAND) UPDATE(d, OPERAND))
MEMORY(streaming_store, 1, MOVE("stnp", OPERAND, a))
MEMORY(streaming_copy, 2, MOVE("ldp", LOW, a) MOVE("stnp", LOW, b))
/* clang-format on */

const rb_ceiling_kernel rb_ceilings_neon[] = {
    RB_FUSED_ROWS("fp64", fp64_fma, WIDTH, RB_FP64, 2),
    RB_FUSED_ROWS("fp32", fp32_fma, WIDTH, RB_FP32, 4),
    RB_FUSED_ROWS("fp64", fp64_scalar, 8, RB_FP64, 1),
    RB_FUSED_ROWS("fp32", fp32_scalar, 4, RB_FP32, 1),
    RB_ARITHMETIC_ROW("fp64_no_fma", fp64_no_fma, WIDTH, RB_FP64, 2, RB_NO_EXTENSION),
    RB_ARITHMETIC_ROW("fp32_no_fma", fp32_no_fma, WIDTH, RB_FP32, 4, RB_NO_EXTENSION),
    RB_ARITHMETIC_ROW("fp16_fma", fmla_half, WIDTH, RB_FP16, 16, RB_NEON_FP16),
    RB_ARITHMETIC_ROW("bf16_dot", bfdot, WIDTH, RB_BF16, 16, RB_NEON_BF16),
    RB_ARITHMETIC_ROW("bf16_mmla", bfmmla, WIDTH, RB_BF16, 32, RB_NEON_BF16),
    RB_ARITHMETIC_ROW("int8_dot", sdot, WIDTH, RB_INT8, 32, RB_NEON_DOT),
    RB_ARITHMETIC_ROW("int8_mmla", smmla, WIDTH, RB_INT8, 64, RB_NEON_I8MM),
    RB_MEMORY_ROWS,
    {0},
};

#endif
