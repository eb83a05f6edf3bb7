/* Times calls in the caller's own thread, with the time-stamp counter and the reference chain.
 *
 * Nothing here pins a thread, handles a signal or keeps state, so a callee runs as it would anywhere else.
 * A meter describes one CPU, and time spent on another never counts as clean. */
#ifndef ROOFBENCH_CALLS_CALLS_H
#define ROOFBENCH_CALLS_CALLS_H

#include <stddef.h>

#include "clock/contention.h"

#ifdef __aarch64__
enum { RB_INTEGER_ARGUMENTS = 8 };
#else
enum { RB_INTEGER_ARGUMENTS = 6 };
#endif
enum { RB_FLOAT_ARGUMENTS = 8, RB_STACK_ARGUMENTS = 32, RB_CALL_ROUNDS = 8 };

/* Makes `count` calls or, if `idle`, runs the same loop without them. Returns false if a call failed. */
typedef bool rb_call_loop(void *context, uint64_t count, bool idle);

typedef bool rb_call_preparer(void *preparation);

typedef struct {
    rb_call_loop *loop;
    void *context;
    bool overlaps; /* calls overlap each other and the loop, so an idle loop cannot be subtracted */
    /* If set, it runs before each call, outside the timing, and each call is timed alone. Only long visits
     * heed it. It returns false if it failed. */
    rb_call_preparer *prepare;
    void *preparation;
} rb_callee;

/* The bits of each argument, where the calling convention puts them. */
typedef struct {
    uint64_t address;
    uint64_t integers[RB_INTEGER_ARGUMENTS], floats[RB_FLOAT_ARGUMENTS];
    uint64_t stack_count, stack[RB_STACK_ARGUMENTS];
} rb_native_call;

/* Unless `overlaps`, every instruction of one call completes before the next call starts. */
rb_callee rb_native_callee(rb_native_call *call, bool overlaps);

typedef struct {
    int cpu;
    rb_clock clock;
    rb_contention contention;
    double timestamp_hertz;
} rb_meter;

/* No function here may be called in a build without the timing code. */

int rb_current_cpu(void);

/* The first pushes other data out of the caches, and the second removes this data from them. */
void rb_read_lines(const void *start, size_t size);
void rb_flush_lines(const void *start, size_t size);

/* Calibrates for the current CPU in a few milliseconds, or a few hundred under a coarse counter. Returns
 * false if the clock cannot be used or the thread moved meanwhile. */
bool rb_meter_open(rb_meter *meter);

/* What the system saw while the calls ran. */
typedef struct {
    double seconds;
    double own_seconds; /* of CPU time, in this thread */
    long waits, preemptions;
} rb_usage;

/* A visit is one uninterrupted spell of measuring a callee. */
typedef struct {
    uint32_t round_count;
    double cycles[RB_CALL_ROUNDS]; /* per call, a figure for each round */
    double mean_cycles;            /* per call, with no slow sample trimmed */
    double resolution;             /* cycles per call that the clock's steps can hide */
    double hertz;                  /* of the core */
    double multiply_latency;       /* in cycles, which tells a small core from a large one */
    double clean_share;            /* of the time, in which no other thread was seen on the core */
    bool is_gated;                 /* every round was taken on an unshared core */
    rb_usage usage;
} rb_call_visit;

/* These three return false as soon as a call fails, and make no call after it. */

/* Makes `count` calls, and reports only their usage. */
bool rb_try_calls(const rb_callee *callee, uint64_t count, rb_usage *usage);

/* Takes rounds of short samples, each of `count` calls, for at most about `patience` seconds. If `gated`,
 * only samples that were clean at both ends count, and there may be none. */
bool rb_visit_short_calls(rb_meter *meter, const rb_callee *callee, uint64_t count, bool gated,
                          double patience, rb_call_visit *visit);

/* Times one run of `count` calls, as one round. The core is watched for `watch` seconds before it and after
 * it, which says nothing certain about the run itself. */
bool rb_visit_long_calls(rb_meter *meter, const rb_callee *callee, uint64_t count, double watch,
                         rb_call_visit *visit);

#endif
