/* A sample is one timing of a subject, the code under test, with what is needed to judge and scale it. Its
 * fields are clock ticks.
 *
 * A subject is timed at two lengths, and so is a chain of multiplies whose latency is known. Each
 * difference cancels the overhead, and their ratio turns ticks into cycles at the clock rate of that
 * very moment. A chain of additions shows that the multiplies still have that latency, which they do not on
 * another kind of core. Probes, run before and after, slow down when another thread shares the core. */
#ifndef ROOFBENCH_CLOCK_SAMPLE_H
#define ROOFBENCH_CLOCK_SAMPLE_H

#include <stdbool.h>
#include <stdint.h>

/* The first two probes measure throughput. The third measures capacity: see clock/store_queue.h. */
enum { RB_PROBE_STORES, RB_PROBE_ISSUE, RB_PROBE_QUEUE, RB_PROBE_COUNT };
enum { RB_THROUGHPUT_PROBES = RB_PROBE_QUEUE };

enum {
    RB_CHAIN_SHORT = 40, /* dependent multiplies; enough to hide the end of their loop */
    RB_CHAIN_LONG = 500,
    RB_CHAIN_ADDITIONS = 400,
    RB_CHECK_SHORT = 100, /* dependent additions: the known answer that a clock must reproduce */
    RB_CHECK_LONG = 3100,
    RB_PROBE_STORE_COUNT = 640,
    RB_PROBE_ISSUE_COUNT = 1920, /* slots: 32 rounds of 60 */
    RB_MOST_QUEUED_STORES = 320,
    RB_MIX_SHORT = 8, /* rounds of the known mix: see rb_time_mix() */
    RB_MIX_LONG = 136,
    RB_PROBE_LOAD_COUNT = 4800,
    RB_PROBE_VECTOR_ROUNDS = 80, /* as long as the loads take on Zen 3 */
};

enum { RB_CHECK_ROUNDS = 16, RB_CHECK_ROUND_SAMPLES = 8 }; /* of one check of a clock */

/* Under a coarse counter, every length is doubled until the long chain takes this many of its steps. */
enum { RB_LEAST_STEPS = 256 };

typedef struct {
    uint32_t subject_short, subject_long;
    uint32_t chain_short, chain_long;
    uint32_t probes[RB_PROBE_COUNT]; /* the slower of before and after */
    uint32_t additions;              /* 0 if they were not timed */
} rb_sample;

/* A gate holds sampling back while the core is shared. It opens when each probe takes at most
 * limit / RB_GATE_UNIT of the long chain's time. That ratio is independent of the clock rate. */
enum { RB_GATE_UNIT = 1024 };
typedef struct {
    uint32_t limits[RB_PROBE_COUNT];
    uint32_t queued_stores; /* of the queue probe; 0 leaves it out */
    uint32_t load_limit;    /* see rb_sampler_unthrottle(); 0 for none */
    uint32_t uses_vectors;  /* whether that takes the vector probe, which needs FMA, in place of the loads */
} rb_gate;

static inline bool rb_gate_admits(const rb_gate *gate, const uint32_t probes[RB_PROBE_COUNT],
                                  uint64_t chain) {
    for (int probe = 0; probe < RB_PROBE_COUNT; probe++)
        if ((uint64_t)probes[probe] * RB_GATE_UNIT > chain * gate->limits[probe])
            return false;
    return true;
}

typedef enum { RB_CLOCK_TIMESTAMP, RB_CLOCK_CYCLE_COUNTER } rb_clock_kind;

#endif
