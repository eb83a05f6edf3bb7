/* See clock/arch.h. A cycle counter is read with rdpmc. */
#ifndef ROOFBENCH_CLOCK_X86_64_H
#define ROOFBENCH_CLOCK_X86_64_H

#include "clock/sample.h"

enum { RB_CAN_READ_CYCLE_COUNTER = 1, RB_HAS_QUEUE_PROBE = 1, RB_LEAST_MULTIPLY_LATENCY = 3 };
/* No doubling is needed: a run spans some fifty steps of the coarsest counter, which averages them out. */
enum { RB_LEAST_DOUBLINGS = 0, RB_MOST_DOUBLINGS = 0 };

static inline uint64_t rb_stretch(uint64_t count, uint32_t doublings) {
    (void)doublings;
    return count;
}

static inline uint64_t rb_timestamp(void) {
    uint32_t low, high;
    __asm__ volatile("rdtsc" : "=a"(low), "=d"(high));
    return (uint64_t)high << 32 | low;
}

/* lfence, not cpuid, orders the read: cpuid leaves a virtual machine. */
static inline uint32_t rb_clock_read(int32_t counter) {
    uint32_t low;
    if (counter == RB_NO_COUNTER)
        __asm__ volatile("lfence; rdtsc; lfence" : "=a"(low) : : "rdx", "memory");
    else
        __asm__ volatile("lfence; rdpmc; lfence" : "=a"(low) : "c"(counter) : "rdx", "memory");
    return low;
}

/* Reads all 64 bits, with the same fences. */
static inline uint64_t rb_ordered_timestamp(void) {
    uint32_t low, high;
    __asm__ volatile("lfence; rdtsc; lfence" : "=a"(low), "=d"(high) : : "memory");
    return (uint64_t)high << 32 | low;
}

#define RB_TIMED_LOOP(name, instruction, per_round)                                                          \
    __attribute__((noinline, unused, aligned(64))) static uint32_t name(int32_t counter, uint64_t count) {   \
        uint64_t rounds = count / per_round, value = 3, other = 5, slots[2] = {0};                           \
        uint32_t start = rb_clock_read(counter);                                                             \
        __asm__ volatile(".p2align 6\n1: .rept " #per_round "\n" instruction "\n.endr\n dec %0; jnz 1b"      \
                         : "+r"(rounds), "+a"(value), "+S"(other), "+m"(slots)                               \
                         : "D"(slots));                                                                      \
        return rb_clock_read(counter) - start;                                                               \
    }

RB_TIMED_LOOP(rb_time_multiplies, "imul %1, %1", 20)
/* The operands are registers, since recent Intel cores fold chains of immediate additions. */
RB_TIMED_LOOP(rb_time_additions, "add %2, %1", 20)
RB_TIMED_LOOP(rb_time_stores, "mov %1, (%4)", 40)
RB_TIMED_LOOP(rb_time_loads, "cmpq $0, (%4)", 60)
RB_TIMED_LOOP(rb_demand_accesses, "mov (%4), %1; mov %2, 8(%4); mov (%4), %1", 20)
/* With the fused branch, 60 slots a round: whole cycles at widths 4, 5 and 6. */
RB_TIMED_LOOP(rb_time_issue, ".byte 0x0f, 0x1f, 0x00", 59)

/* Ordinary code in small: stores, loads and arithmetic, padded so that only the issue width bounds them. */
RB_TIMED_LOOP(
    rb_time_mix,
    ".rept 8; mov %2, (%4); mov 8(%4), %1; add %2, %1; .rept 4; .byte 0x0f, 0x1f, 0x00; .endr; .endr", 1)

/* The compiler knows no vector registers in the runner. */
#ifdef __SSE__
#define RB_AND_VECTORS(...) , __VA_ARGS__
#else
#define RB_AND_VECTORS(...)
#endif

/* Two chains of square roots, with `stores` stores between them. The chains overlap only if all the stores
 * fit the queue, since none of them can leave it before the first chain has ended. */
__attribute__((noinline, unused, aligned(64))) static uint32_t rb_time_queue(int32_t counter,
                                                                             uint64_t stores) {
    enum { STORE_BYTES = 2 };
    uint64_t slot, entry, root = 0x7e37e43c8800759c; /* 1e300, which eight roots do not bring near 1 */
    /* An SSE instruction can wait for AVX state to be put aside, so the first comes before the clock read. */
    __asm__ volatile("movq %0, %%xmm0" : : "r"(root) : "memory" RB_AND_VECTORS("xmm0"));
    uint32_t start = rb_clock_read(counter);
    __asm__ volatile("lea 1f(%%rip), %0; sub %2, %0; movq %3, %%xmm0; movq %3, %%xmm1\n"
                     ".rept 8; sqrtsd %%xmm0, %%xmm0; .endr\n"
                     ".byte 0x3e; jmp *%0\n" /* notrack */
                     ".rept %c4; mov %%eax, (%%rdi); .endr\n"
                     "1: .rept 8; sqrtsd %%xmm1, %%xmm1; .endr"
                     : "=&r"(entry)
                     : "D"(&slot), "r"(STORE_BYTES * stores), "r"(root), "i"(RB_MOST_QUEUED_STORES)
                     : "cc", "memory" RB_AND_VECTORS("xmm0", "xmm1"));
    return rb_clock_read(counter) - start;
}

/* Waits for about `cycles` + 1 cycles, or a multiple of that. */
static inline void rb_delay(uint64_t cycles) {
    __asm__ volatile("1: sub $1, %0; jnc 1b" : "+r"(cycles) : : "cc");
}

/* Two 256-bit FMAs and one and a half loads a cycle, as in a matrix product: 20 cycles a round. */
__attribute__((noinline, unused, aligned(64))) static uint32_t rb_time_vectors(int32_t counter,
                                                                               uint64_t rounds) {
    static const _Alignas(64) uint8_t zeros[64];
    uint32_t start = rb_clock_read(counter);
    __asm__ volatile(".p2align 6\n1: .rept 5\n"
                     "vmovups (%1), %%ymm0; vmovups 32(%1), %%ymm1\n"
                     ".irp n, 2, 3; vfmadd231ps %%ymm0, %%ymm1, %%ymm\\n; .endr; vmovups (%1), %%ymm0\n"
                     ".irp n, 4, 5; vfmadd231ps %%ymm0, %%ymm1, %%ymm\\n; .endr\n"
                     "vmovups (%1), %%ymm0; vmovups 32(%1), %%ymm1\n"
                     ".irp n, 6, 7; vfmadd231ps %%ymm0, %%ymm1, %%ymm\\n; .endr; vmovups (%1), %%ymm0\n"
                     ".irp n, 8, 9; vfmadd231ps %%ymm0, %%ymm1, %%ymm\\n; .endr\n"
                     ".endr\n dec %0; jnz 1b; vzeroupper"
                     : "+r"(rounds)
                     : "r"(zeros)
                     : "memory" RB_AND_VECTORS("xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7",
                                               "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14",
                                               "xmm15"));
    return rb_clock_read(counter) - start;
}

#endif
