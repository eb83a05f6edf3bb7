#include "clock/watch.h"

#include <math.h>

#include "clock/sampler.h"
#include "clock/timestamp.h"

enum { CHECK_SAMPLES = 5, SCALE_SAMPLES = 2 };

typedef struct {
    double ticks_per_cycle, overhead_ticks;
} scale;

static scale measure_scale(const rb_clock *clock) {
    double short_ticks = INFINITY, long_ticks = INFINITY;
    for (int sample = 0; sample < SCALE_SAMPLES; sample++) {
        short_ticks = fmin(short_ticks, rb_time_multiplies(RB_NO_COUNTER, RB_CHAIN_SHORT));
        long_ticks = fmin(long_ticks, rb_time_multiplies(RB_NO_COUNTER, RB_CHAIN_LONG));
    }
    double link = (long_ticks - short_ticks) / (RB_CHAIN_LONG - RB_CHAIN_SHORT);
    return (scale){link / clock->multiply_latency, short_ticks - RB_CHAIN_SHORT * link};
}

static double time_queue(void *context, uint32_t stores) {
    const scale *own = context;
    rb_time_queue(RB_NO_COUNTER, stores); /* This teaches the predictor where the probe's jump goes. */
    return (rb_time_queue(RB_NO_COUNTER, stores) - own->overhead_ticks) / own->ticks_per_cycle;
}

void rb_meet_core(const rb_clock *clock, rb_contention *contention) {
    rb_contention_init(contention, clock);
    contention->design = rb_this_core();
    /* A sibling that wakes or a clock that changes in the middle of a search can blur the edge. */
    for (int attempt = 0; RB_HAS_QUEUE_PROBE && attempt < 3 && !contention->queue.capacity; attempt++) {
        scale own = measure_scale(clock);
        contention->queue = rb_find_store_queue(time_queue, &own);
    }
}

void rb_follow_core(rb_clock *clock, rb_contention *contention, double ticks_per_cycle) {
    rb_keep_up_with_core(clock, ticks_per_cycle);
    if (rb_contention_has_found_larger_core(contention)) {
        clock->multiply_latency = contention->latest_latency;
        rb_meet_core(clock, contention);
    } else if (contention->queue.capacity && contention->latest_latency == contention->multiply_latency) {
        scale own = measure_scale(clock);
        rb_recheck_store_queue(&contention->queue, time_queue, &own);
    }
}

bool rb_core_is_clean_now(const rb_clock *clock, const rb_contention *contention) {
    rb_sampler sampler = rb_sampler_start(rb_contention_gate(contention, clock, 0), clock->doublings, 0);
    return rb_sampler_is_clean(&sampler);
}

/* Returns false if the gate stayed closed. */
static bool time_known_code(rb_sampler *sampler, const rb_clock *clock, rb_subject *subject,
                            rb_round *round) {
    rb_sample samples[CHECK_SAMPLES];
    for (int index = 0; index < CHECK_SAMPLES; index++)
        if (!rb_sampler_take(sampler, subject, sampler, &samples[index]))
            return false;
    *round = rb_reduce_round(clock, samples, CHECK_SAMPLES);
    return true;
}

static void check_drift(const rb_clock *clock, rb_contention *contention, rb_sampler *sampler) {
    rb_round additions, mix;
    if (!time_known_code(sampler, clock, rb_sample_additions, &additions) ||
        !time_known_code(sampler, clock, rb_sample_mix, &mix) ||
        !rb_contention_is_own_core(contention, &additions) || !rb_contention_is_own_core(contention, &mix))
        return;
    double stretch = 1 << clock->doublings;
    double error = additions.difference / ((RB_CHECK_LONG - RB_CHECK_SHORT) * stretch) - 1;
    rb_drift_observe(&contention->drift, error, mix.difference / stretch, mix.step / stretch);
}

bool rb_end_spell(const rb_clock *clock, rb_contention *contention, uint64_t patience) {
    rb_clock timestamp = *clock;
    timestamp.kind = RB_CLOCK_TIMESTAMP;
    bool began_well = !contention->drift.is_drifting;
    rb_sampler sampler =
        rb_sampler_start(rb_contention_gate(contention, clock, 0), clock->doublings, patience);
    check_drift(&timestamp, contention, &sampler);
    /* A change of clock rate spoils one check, and a neighbour the next as well. */
    if (contention->drift.is_drifting)
        check_drift(&timestamp, contention, &sampler);
    return began_well && !contention->drift.is_drifting;
}
