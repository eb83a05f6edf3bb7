/* See clock/arch.h. The time-stamp counter is cntvct_el0. */
#ifndef ROOFBENCH_CLOCK_AARCH64_H
#define ROOFBENCH_CLOCK_AARCH64_H

#include "clock/sample.h"

/* Linux lets a process read the cycle counter only where root has set kernel.perf_user_access. */
enum { RB_CAN_READ_CYCLE_COUNTER = 0, RB_LEAST_MULTIPLY_LATENCY = 1 };
/* The counter is too coarse for so short a probe, and few of these cores have a sibling thread. */
enum { RB_HAS_QUEUE_PROBE = 0 };
/* The minimum keeps one misprediction to 0.3% of a chain of two-cycle multiplies, however fine the counter.
 * The maximum is enough for a 24 MHz counter beside such a core at 5 GHz. */
enum { RB_LEAST_DOUBLINGS = 2, RB_MOST_DOUBLINGS = 6 };

static inline uint64_t rb_stretch(uint64_t count, uint32_t doublings) {
    return count << doublings;
}

static inline uint64_t rb_timestamp(void) {
    uint64_t ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
}

/* isb alone would not wait for a load that has retired without its data. */
static inline uint64_t rb_ordered_timestamp(void) {
    uint64_t ticks;
    __asm__ volatile("dsb nshld\n isb\n mrs %0, cntvct_el0\n isb" : "=r"(ticks) : : "memory");
    return ticks;
}

/* The operands are odd and keep all their bits, since some multipliers finish early on small ones. The
 * loop counter comes first, so that a core that runs in order issues it beside the chain. */
#define RB_TIMED_LOOP(name, instruction, per_round)                                                          \
    __attribute__((noinline, unused, aligned(64))) static uint32_t name(int32_t counter, uint64_t count) {   \
        (void)counter;                                                                                       \
        uint64_t rounds = count / per_round, value = 0x9e3779b97f4a7c15, other = value, slot = 0;            \
        uint64_t start = rb_ordered_timestamp();                                                             \
        __asm__ volatile(".p2align 6\n1: subs %0, %0, #1\n"                                                  \
                         ".rept " #per_round "\n" instruction "\n.endr\n b.ne 1b"                            \
                         : "+r"(rounds), "+r"(value), "+r"(other), "+Q"(slot)                                \
                         :                                                                                   \
                         : "cc");                                                                            \
        return (uint32_t)(rb_ordered_timestamp() - start);                                                   \
    }

RB_TIMED_LOOP(rb_time_multiplies, "mul %1, %1, %2", 20)
RB_TIMED_LOOP(rb_time_additions, "add %1, %1, %2", 20)
RB_TIMED_LOOP(rb_time_stores, "str %1, %3", 40)
RB_TIMED_LOOP(rb_time_issue, "nop", 59)
RB_TIMED_LOOP(rb_time_mix, ".rept 8; str %2, %3; add %1, %2, %2; nop; nop; nop; nop; nop; .endr", 1)

static inline uint32_t rb_time_queue(int32_t counter, uint64_t stores) {
    (void)counter, (void)stores;
    return 0;
}

static inline void rb_delay(uint64_t cycles) {
    __asm__ volatile("1: subs %0, %0, #1; b.cs 1b" : "+r"(cycles) : : "cc");
}

#endif
