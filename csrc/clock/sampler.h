/* Takes samples of a subject while the core is not shared. It is freestanding and inline, so that the
 * sandboxed runner and in-process callers run the same loop. */
#ifndef ROOFBENCH_CLOCK_SAMPLER_H
#define ROOFBENCH_CLOCK_SAMPLER_H

#include <stdbool.h>

#include "clock/arch.h"

typedef struct {
    int32_t counter;
    rb_gate gate;
    uint32_t doublings;              /* as in rb_clock */
    uint64_t deadline;               /* the rb_timestamp() at which waiting ends */
    uint32_t probes[RB_PROBE_COUNT]; /* the latest readings */
    uint32_t chains[2];              /* the two latest readings of the long chain */
    uint64_t random;
    uint64_t waited;   /* time-stamp ticks spent at a closed gate */
    uint32_t accepted; /* samples that were clean at both ends */
    uint32_t spoiled;  /* samples that began clean and did not end so */
} rb_sampler;

/* Times both lengths of a subject into the sample's `subject_` fields. */
typedef void rb_subject(const void *context, rb_sample *sample);

/* The subject with a known answer. Its context is the sampler. */
static inline void rb_sample_additions(const void *context, rb_sample *sample) {
    const rb_sampler *sampler = context;
    sample->subject_short =
        rb_time_additions(sampler->counter, rb_stretch(RB_CHECK_SHORT, sampler->doublings));
    sample->subject_long = rb_time_additions(sampler->counter, rb_stretch(RB_CHECK_LONG, sampler->doublings));
}

/* The subject that feels any sibling, and whose figure is learnt. Its context is the sampler. */
static inline void rb_sample_mix(const void *context, rb_sample *sample) {
    const rb_sampler *sampler = context;
    sample->subject_short = rb_time_mix(sampler->counter, rb_stretch(RB_MIX_SHORT, sampler->doublings));
    sample->subject_long = rb_time_mix(sampler->counter, rb_stretch(RB_MIX_LONG, sampler->doublings));
}

static inline bool rb_sampler_is_clean(const rb_sampler *sampler) {
    /* An interrupt in one chain must not open the gate. */
    uint64_t chain = sampler->chains[0] < sampler->chains[1] ? sampler->chains[0] : sampler->chains[1];
    return rb_gate_admits(&sampler->gate, sampler->probes, chain);
}

static inline uint32_t rb_sampler_time_chain(rb_sampler *sampler) {
    sampler->chains[1] = sampler->chains[0];
    return sampler->chains[0] =
               rb_time_multiplies(sampler->counter, rb_stretch(RB_CHAIN_LONG, sampler->doublings));
}

static inline void rb_sampler_run_probes(rb_sampler *sampler) {
    int32_t counter = sampler->counter;
    uint32_t *ticks = sampler->probes, doublings = sampler->doublings, queued = sampler->gate.queued_stores;
    ticks[RB_PROBE_STORES] = rb_time_stores(counter, rb_stretch(RB_PROBE_STORE_COUNT, doublings));
    /* After other code, Zen 5 takes a whole run of this to reach its full width, so the second counts. */
    for (int run = 0; run < 2; run++)
        ticks[RB_PROBE_ISSUE] = rb_time_issue(counter, rb_stretch(RB_PROBE_ISSUE_COUNT / 60 * 59, doublings));
    /* It comes last, so that the subject's own stores have left the queue. */
    ticks[RB_PROBE_QUEUE] = queued ? rb_time_queue(counter, queued) : 0;
}

static inline uint32_t rb_sampler_random(rb_sampler *sampler) {
    sampler->random = sampler->random * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(sampler->random >> 32);
}

/* A coarse counter steps every so many core cycles exactly. Without a random delay, every sample of a run
 * could start at the same place in a step, and be rounded the same way. */
static inline void rb_sampler_dither(rb_sampler *sampler) {
    rb_delay(rb_sampler_random(sampler) >> 27);
}

static inline void rb_sampler_time_references(rb_sampler *sampler, rb_sample *sample) {
    rb_sampler_dither(sampler);
    sample->additions =
        rb_time_additions(sampler->counter, rb_stretch(RB_CHAIN_ADDITIONS, sampler->doublings));
    sample->chain_short =
        rb_time_multiplies(sampler->counter, rb_stretch(RB_CHAIN_SHORT, sampler->doublings));
    sample->chain_long = rb_sampler_time_chain(sampler);
}

static inline void rb_sampler_probe(rb_sampler *sampler) {
    rb_sampler_time_chain(sampler);
    rb_sampler_run_probes(sampler);
}

/* Returns a sampler on the time-stamp counter, ready for its first sample. It waits for `patience` ticks. */
static inline rb_sampler rb_sampler_start(rb_gate gate, uint32_t doublings, uint64_t patience) {
    rb_sampler sampler = {.counter = RB_NO_COUNTER,
                          .gate = gate,
                          .doublings = doublings,
                          .random = rb_timestamp(),
                          .deadline = rb_timestamp() + patience};
    rb_sampler_time_chain(&sampler);
    rb_sampler_probe(&sampler);
    return sampler;
}

#if __STDC_HOSTED__ /* The runner has no floating point. */
/* Returns the share of `elapsed` ticks of sampling in which the core was not shared. */
static inline double rb_sampler_clean_share(const rb_sampler *sampler, uint64_t elapsed) {
    double kept = sampler->spoiled ? (double)sampler->accepted / (sampler->accepted + sampler->spoiled) : 1;
    return (1 - (double)sampler->waited / (double)elapsed) * kept;
}
#endif

#ifdef __x86_64__

/* Keeps the throttled units busy for about `length` times as long as their probe takes. */
static inline void rb_sampler_demand(const rb_sampler *sampler, uint64_t length) {
    if (sampler->gate.uses_vectors)
        rb_time_vectors(sampler->counter, length * RB_PROBE_VECTOR_ROUNDS);
    else
        rb_demand_accesses(sampler->counter, length * RB_PROBE_LOAD_COUNT / 3);
}

/* Zen 3 throttles memory and vector work by how much the last milliseconds needed, so after a lull a block
 * that is dense in it runs up to twice as slow as it would in a real loop. Such work lifts the throttle
 * within a few milliseconds. Returns false if the deadline passed first. */
static inline bool rb_sampler_unthrottle(rb_sampler *sampler) {
    for (int passes_needed = sampler->gate.load_limit != 0; passes_needed > 0;) {
        uint64_t start = rb_timestamp();
        uint64_t loads = sampler->gate.uses_vectors
                             ? rb_time_vectors(sampler->counter, RB_PROBE_VECTOR_ROUNDS)
                             : rb_time_loads(sampler->counter, RB_PROBE_LOAD_COUNT);
        if (loads * RB_GATE_UNIT <= (uint64_t)rb_sampler_time_chain(sampler) * sampler->gate.load_limit) {
            passes_needed--;
            continue;
        }
        /* Among thousands of tries, a single pass would be luck. */
        passes_needed = 3;
        rb_sampler_demand(sampler, 12);
        rb_sampler_run_probes(sampler);
        uint64_t now = rb_timestamp();
        if (!rb_sampler_is_clean(sampler))
            sampler->waited += now - start;
        if (now >= sampler->deadline)
            return false;
    }
    return true;
}

#else /* No other core is known to throttle its work. */

static inline void rb_sampler_demand(const rb_sampler *sampler, uint64_t length) {
    (void)sampler, (void)length;
}

static inline bool rb_sampler_unthrottle(rb_sampler *sampler) {
    (void)sampler;
    return true;
}

#endif

/* Fills `sample` with one that was clean at both ends. Returns false once the deadline has passed without
 * one. Call rb_sampler_probe() before the first. */
static inline bool rb_sampler_take(rb_sampler *sampler, rb_subject *subject, const void *context,
                                   rb_sample *sample) {
    for (;;) {
        if (!rb_sampler_is_clean(sampler)) {
            uint64_t closed = rb_timestamp(), now;
            do {
                if (sampler->gate.load_limit)
                    rb_sampler_demand(sampler, 3);
                rb_sampler_probe(sampler);
                now = rb_timestamp();
            } while (!rb_sampler_is_clean(sampler) && now < sampler->deadline);
            sampler->waited += now - closed;
            if (now >= sampler->deadline)
                return false;
        }
        for (int probe = 0; probe < RB_PROBE_COUNT; probe++)
            sample->probes[probe] = sampler->probes[probe];
        subject(context, sample);
        rb_sampler_run_probes(sampler);
        if (!rb_sampler_is_clean(sampler)) {
            sampler->spoiled++;
            if (rb_timestamp() >= sampler->deadline)
                return false;
            continue;
        }
        for (int probe = 0; probe < RB_PROBE_COUNT; probe++)
            if (sampler->probes[probe] > sample->probes[probe])
                sample->probes[probe] = sampler->probes[probe];
        rb_sampler_time_references(sampler, sample);
        sampler->accepted++;
        return true;
    }
}

#endif
