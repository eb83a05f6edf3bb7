/* The kernels of every x86 vector width. The including file defines:
 *   TABLE   the name of the table to define
 *   WIDTH   a vector's bytes
 *   VECTOR  its registers' name: "xmm", "ymm" or "zmm"
 *   HALF    the name of the registers that are half as wide, if there are any
 *   VEX     1 for three-operand instructions and FMA, 0 for SSE2 */
#include "ceilings/rows.h"

#define QUOTED(text) #text
#define TEXT(macro) QUOTED(macro)
#define V(number) "%%" VECTOR number
#define X(number) "%%xmm" number

#if VEX
#define MOVE(from, to) "vmovaps " from ", " to "\n"
#define MOVE_PAST_CACHE(from, to) "vmovntps " from ", " to "\n"
#define APPLY(operation, operand, result) "v" operation " " operand ", " result ", " result "\n"
#define CLEAR_UPPER "vzeroupper\n"
#else
#define MOVE(from, to) "movaps " from ", " to "\n"
#define MOVE_PAST_CACHE(from, to) "movntps " from ", " to "\n"
#define APPLY(operation, operand, result) operation " " operand ", " result "\n"
#define CLEAR_UPPER ""
#endif

/* clang-format off */
#define FOR(numbers, body) ".irp n," numbers "\n" body ".endr\n"
#define N "\\n"
#define EVERY_REGISTER "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15"
#define LOAD_REGISTERS(R) CLEAR_UPPER FOR(EVERY_REGISTER, MOVE("64*" N "(%[registers])", R(N)))
#define SAVE_REGISTERS(R) FOR(EVERY_REGISTER, MOVE(R(N), "64*" N "(%[registers])")) CLEAR_UPPER
#define CLOBBERED "cc", "memory", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", \
    "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15"

/* A kernel touches only registers of its own width, R, since a wide one in use can lower the core's clock. */
_Static_assert(RB_CEILING_REPEATS == 4, "the loop below spells its repeats out");
#define ARITHMETIC(name, R, body) ARITHMETIC_LOOP(name, R, body body body body, 1)
#define ARITHMETIC_LOOP(name, R, body, turns) \
    static void name(rb_ceiling_registers *registers, void *data, size_t bytes, size_t passes) { \
        (void)data, (void)bytes; \
        passes *= turns; \
        __asm__ volatile(LOAD_REGISTERS(R) \
                         ".p2align 6\n1:\n" body \
                         "dec %[passes]; jnz 1b\n" \
                         SAVE_REGISTERS(R) \
                         : [passes] "+r"(passes) \
                         : [registers] "r"(registers) \
                         : CLOBBERED); \
    }

#define EVERY_CHAIN "0,1,2,3,4,5,6,7,8,9,10,11,12,13"
#define FMA(type, R) "vfmadd231" type " " R("14") ", " R("15") ", " R(N) "\n"
#define ADD(type, R, sum) "vadd" type " " R("14") ", " R("15") ", " R(sum) "\n"
/* The sums feed nothing, which leaves enough registers to hide the FMAs' latency. The loop is not unrolled,
 * since Golden Cove can settle into a poorer use of its ports in a longer one. */
#define MIXED(type, R, even) \
    FOR("0,1,2,3,4,5,6,7,8,9,10,11", FMA(type, R) ".if " N " & 1\n" ADD(type, R, "13") ".else\n" even ".endif\n")
#define FUSED_KERNELS(name, type, R) \
    ARITHMETIC(name, R, FOR(EVERY_CHAIN, FMA(type, R))) \
    ARITHMETIC_LOOP(name##_1_1, R, MIXED(type, R, ADD(type, R, "12")), RB_CEILING_REPEATS) \
    ARITHMETIC_LOOP(name##_2_1, R, MIXED(type, R, ""), RB_CEILING_REPEATS)
#define PAIR(type, R, product, sum) APPLY("mul" type, R("14"), R(product)) APPLY("add" type, R("15"), R(sum))
#define UNFUSED(type, R) \
    PAIR(type, R, "0", "1") PAIR(type, R, "2", "3") PAIR(type, R, "4", "5") PAIR(type, R, "6", "7") \
    PAIR(type, R, "8", "9") PAIR(type, R, "10", "11") PAIR(type, R, "12", "13")

/* Each adds the products of registers 14 and 15 to every chain. Older assemblers lack these instructions. */
#define OPERANDS ", 0xc7 + 8*(" N " & 7)\n"
#define EVEX_PRODUCTS(map, prefix, opcode) FOR(EVERY_CHAIN, \
    ".byte 0x62, 0xd0 + " map " - 16*(" N " & 8), 0x0c + " prefix ", 0x08 + " TEXT(WIDTH) ", " opcode OPERANDS)
#define VDPBF16PS EVEX_PRODUCTS("2", "2", "0x52")
#define VFMADD231PH EVEX_PRODUCTS("6", "1", "0xb8")
#define VPDPBUSD EVEX_PRODUCTS("2", "1", "0x50")
#define VEX_VPDPBUSD FOR(EVERY_CHAIN, ".byte 0xc4, 0xc2 - 16*(" N " & 8), 0x0d, 0x50" OPERANDS)

/* Golden Cove slows wide moves by up to a fifth until a wide operation has woken its upper lanes. */
#define WAKE APPLY("maxps", V("14"), V("14"))

/* Cuts the data into equal streams, a to d, and walks them side by side, eight vectors a step. Each has
 * its own pointer, since Intel's cores issue indexed accesses more slowly. */
#define MEMORY(name, streams, body, ending) \
    static void name(rb_ceiling_registers *registers, void *data, size_t bytes, size_t passes) { \
        size_t length = bytes / streams; \
        char *a, *b, *c, *d; \
        __asm__ volatile(LOAD_REGISTERS(V) WAKE \
                         "1: mov %[data], %[a]; lea (%[a],%[length]), %[b]\n" \
                         "lea (%[b],%[length]), %[c]; lea (%[c],%[length]), %[d]\n" \
                         ".p2align 5\n2:\n" FOR("0,1,2,3,4,5,6,7", body) \
                         ".if " #streams " > 2\n add %[step], %[d]; add %[step], %[c]\n.endif\n" \
                         ".if " #streams " > 1\n add %[step], %[b]\n.endif\n" \
                         "add %[step], %[a]; cmp %[end], %[a]; jb 2b\n" \
                         "dec %[passes]; jnz 1b\n" \
                         ending SAVE_REGISTERS(V) \
                         : [passes] "+&r"(passes), [a] "=&r"(a), [b] "=&r"(b), [c] "=&r"(c), [d] "=&r"(d) \
                         : [registers] "r"(registers), [data] "r"(data), [length] "r"(length), \
                           [end] "r"((char *)data + length), [step] "i"(8 * WIDTH) \
                         : CLOBBERED); \
    }

#define AT(stream) TEXT(WIDTH) "*" N "(%[" #stream "])"
#define SUM(stream) APPLY("paddq", AT(stream), V(N))
#define UPDATE(stream, addend) MOVE(AT(stream), V(N)) APPLY("paddq", addend, V(N)) MOVE(V(N), AT(stream))

/* Loads go round 256 bytes, and stores round one line, where a core may merge them. */
#define NEXT(counter, step, span) ".set " counter ", (" counter " + " step ") & (" span " - 1)\n"
#define PORTS(loads, stores) PORT_KERNEL(ports_##loads##_##stores, loads, stores, VECTOR, TEXT(WIDTH), "")
#define PORT_KERNEL(name, loads, stores, stored, stored_bytes, padding) \
    static void name(rb_ceiling_registers *registers, void *data, size_t bytes, size_t passes) { \
        passes *= bytes / RB_CEILING_GRAIN; \
        __asm__ volatile(LOAD_REGISTERS(V) WAKE \
                         ".set .Lload, 0\n.set .Lstore, 0\n" \
                         ".p2align 6\n1:\n.rept %c[groups]\n" \
                         ".rept " #loads "\n" MOVE(".Lload - 128(%[from])", V("0")) \
                         NEXT(".Lload", TEXT(WIDTH), "256") ".endr\n" \
                         ".rept " #stores "\n" MOVE("%%" stored "15", ".Lstore(%[to])") \
                         NEXT(".Lstore", stored_bytes, "64") ".endr\n" \
                         padding ".endr\n" \
                         "dec %[passes]; jnz 1b\n" \
                         SAVE_REGISTERS(V) \
                         : [passes] "+&r"(passes) \
                         : [registers] "r"(registers), [from] "r"((char *)data + 128), \
                           [to] "r"((char *)data + RB_CEILING_GRAIN / 2), [groups] "i"(RB_CEILING_PORT_GROUPS) \
                         : CLOBBERED); \
    }

ARITHMETIC(fp64_no_fma, V, UNFUSED("pd", V))
ARITHMETIC(fp32_no_fma, V, UNFUSED("ps", V))
#if VEX
FUSED_KERNELS(fp64_fma, "pd", V)
FUSED_KERNELS(fp32_fma, "ps", V)
ARITHMETIC(fp16_fma, V, VFMADD231PH)
ARITHMETIC(bf16_dot, V, VDPBF16PS)
#endif
#if WIDTH == 16
ARITHMETIC(fp64_scalar, X, UNFUSED("sd", X))
ARITHMETIC(fp32_scalar, X, UNFUSED("ss", X))
#elif WIDTH == 32
FUSED_KERNELS(fp64_scalar, "sd", X)
FUSED_KERNELS(fp32_scalar, "ss", X)
ARITHMETIC(int8_dot, V, VEX_VPDPBUSD)
#else
ARITHMETIC(int8_dot, V, VPDPBUSD)
#endif

RB_FOR_PORT_RATIOS(PORTS)
#ifdef HALF
/* A core may have two store ports that each take half a vector. */
PORT_KERNEL(ports_2_1_in_halves, 2, 2, HALF, TEXT(WIDTH) "/2", "")
/* A core that takes six instructions a cycle spreads them over its ports best when each six are alike. */
PORT_KERNEL(ports_3_2_padded, 3, 2, VECTOR, TEXT(WIDTH), "nop\n")
/* Zen 5 takes eight, and moves a tenth less without the nop. */
PORT_KERNEL(ports_2_1_padded, 2, 1, VECTOR, TEXT(WIDTH), "nop\n")
#endif
MEMORY(load, 1, SUM(a), "")
MEMORY(load_4_streams, 4, SUM(a) SUM(b) SUM(c) SUM(d), "")
MEMORY(copy, 2, MOVE(AT(a), V(N)) MOVE(V(N), AT(b)), "")
MEMORY(accumulate, 2, UPDATE(b, AT(a)), "")
MEMORY(update, 1, UPDATE(a, V("15")), "")
MEMORY(update_4_streams, 4, UPDATE(a, V("15")) UPDATE(b, V("15")) UPDATE(c, V("15")) UPDATE(d, V("15")), "")
MEMORY(streaming_store, 1, MOVE_PAST_CACHE(V("15"), AT(a)), "sfence\n")
MEMORY(streaming_copy, 2, MOVE(AT(a), V(N)) MOVE_PAST_CACHE(V(N), AT(b)), "sfence\n")
/* clang-format on */

const rb_ceiling_kernel TABLE[] = {
    RB_ARITHMETIC_ROW("fp64_no_fma", fp64_no_fma, WIDTH, RB_FP64, WIDTH / 8, RB_NO_EXTENSION),
    RB_ARITHMETIC_ROW("fp32_no_fma", fp32_no_fma, WIDTH, RB_FP32, WIDTH / 4, RB_NO_EXTENSION),
#if VEX
    RB_FUSED_ROWS("fp64", fp64_fma, WIDTH, RB_FP64, WIDTH / 8),
    RB_FUSED_ROWS("fp32", fp32_fma, WIDTH, RB_FP32, WIDTH / 4),
#endif
#if WIDTH == 16
    RB_ARITHMETIC_ROW("fp64_no_fma", fp64_scalar, 8, RB_FP64, 1, RB_NO_EXTENSION),
    RB_ARITHMETIC_ROW("fp32_no_fma", fp32_scalar, 4, RB_FP32, 1, RB_NO_EXTENSION),
#elif WIDTH == 32
    RB_FUSED_ROWS("fp64", fp64_scalar, 8, RB_FP64, 1),
    RB_FUSED_ROWS("fp32", fp32_scalar, 4, RB_FP32, 1),
    RB_ARITHMETIC_ROW("int8_dot", int8_dot, WIDTH, RB_INT8, 2 * WIDTH, RB_AVX_VNNI),
#else
    RB_ARITHMETIC_ROW("int8_dot", int8_dot, WIDTH, RB_INT8, 2 * WIDTH, RB_AVX512_VNNI),
#endif
#if VEX
    RB_ARITHMETIC_ROW("fp16_fma", fp16_fma, WIDTH, RB_FP16, WIDTH, RB_AVX512_FP16),
    RB_ARITHMETIC_ROW("bf16_dot", bf16_dot, WIDTH, RB_BF16, WIDTH, RB_AVX512_BF16),
#endif
    RB_MEMORY_ROWS,
#ifdef HALF
    RB_NAMED_PORT_ROW(ports_2_1_in_halves, 2, 1),
    RB_NAMED_PORT_ROW(ports_3_2_padded, 3, 2),
    RB_NAMED_PORT_ROW(ports_2_1_padded, 2, 1),
#endif
    {0},
};
