#include "clock/contention.h"

#include <math.h>

/* A busy sibling thread slows the throughput probes by 35% or more; clock steps and scaling errors reach 15%.
 */
static const double CLEAN_FACTOR = 1.15, CLEAN_SLACK_CYCLES = 32;
static const double PLAUSIBLE_FACTOR = 1.15;

enum { LARGER_CORE_ROUNDS = 16 };

void rb_contention_init(rb_contention *contention, const rb_clock *clock) {
    *contention = (rb_contention){.multiply_latency = clock->multiply_latency, .overhead = NAN};
    for (int probe = 0; probe < RB_THROUGHPUT_PROBES; probe++)
        for (int rank = 0; rank < RB_BASELINE_ROUNDS; rank++)
            contention->fastest[probe][rank] = INFINITY;
    rb_drift_init(&contention->drift);
}

bool rb_contention_is_own_core(const rb_contention *contention, const rb_round *round) {
    return round->multiply_latency == contention->multiply_latency;
}

bool rb_contention_has_found_larger_core(const rb_contention *contention) {
    return contention->latest_rounds >= LARGER_CORE_ROUNDS &&
           contention->latest_latency < contention->multiply_latency;
}

void rb_contention_observe(rb_contention *contention, const rb_round *round) {
    if (!(round->ticks_per_cycle > 0 && round->overhead + round->step > 0))
        return;
    contention->latest_rounds =
        round->multiply_latency == contention->latest_latency ? contention->latest_rounds + 1 : 1;
    contention->latest_latency = round->multiply_latency;
    if (!rb_contention_is_own_core(contention, round))
        return;
    double known = contention->overhead;
    contention->overhead = isnan(known) ? round->overhead : known + (round->overhead - known) / 32;
    for (int probe = 0; probe < RB_THROUGHPUT_PROBES; probe++) {
        double *fastest = contention->fastest[probe], cycles = round->probes[probe];
        int rank = RB_BASELINE_ROUNDS - 1;
        if (!(cycles > 0 && cycles < fastest[rank]))
            continue;
        for (; rank > 0 && fastest[rank - 1] > cycles; rank--)
            fastest[rank] = fastest[rank - 1];
        fastest[rank] = cycles;
    }
}

double rb_contention_baseline(const rb_contention *contention, int probe) {
    return contention->fastest[probe][RB_BASELINE_ROUNDS - 1];
}

bool rb_contention_is_plausible(const rb_contention *contention) {
    int stores_per_cycle = contention->design.stores_per_cycle;
    /* A sibling takes half of the queue. */
    if (contention->queue.capacity && contention->queue.capacity < contention->design.store_queue * 2 / 3)
        return false;
    if (stores_per_cycle == RB_UNKNOWN_RATE)
        return isfinite(rb_contention_baseline(contention, RB_PROBE_STORES) +
                        rb_contention_baseline(contention, RB_PROBE_ISSUE));
    /* Every design whose rate is known issues at least four operations a cycle when alone. */
    return rb_contention_baseline(contention, RB_PROBE_STORES) <=
               PLAUSIBLE_FACTOR * RB_PROBE_STORE_COUNT / stores_per_cycle &&
           rb_contention_baseline(contention, RB_PROBE_ISSUE) <= PLAUSIBLE_FACTOR * RB_PROBE_ISSUE_COUNT / 4;
}

static double clean_limit(const rb_contention *contention, int probe) {
    if (probe == RB_PROBE_QUEUE)
        return contention->queue.stores ? contention->queue.limit : INFINITY;
    return rb_contention_baseline(contention, probe) * CLEAN_FACTOR + CLEAN_SLACK_CYCLES;
}

bool rb_contention_is_clean(const rb_contention *contention, const rb_round *round) {
    for (int probe = 0; probe < RB_PROBE_COUNT; probe++)
        if (!(round->probes[probe] <= clean_limit(contention, probe)))
            return false;
    return rb_contention_is_own_core(contention, round);
}

rb_gate rb_contention_open_gate(const rb_contention *contention) {
    return (rb_gate){{UINT32_MAX, UINT32_MAX, UINT32_MAX}, .queued_stores = contention->queue.stores};
}

rb_gate rb_contention_gate(const rb_contention *contention, const rb_clock *clock, double load_cycles) {
    rb_gate gate = rb_contention_open_gate(contention);
    double stretch = 1 << clock->doublings;
    double chain = RB_CHAIN_LONG * stretch * clock->multiply_latency + contention->overhead;
    for (int probe = 0; probe < RB_PROBE_COUNT; probe++) {
        double limit =
            RB_GATE_UNIT * (clean_limit(contention, probe) * stretch + contention->overhead) / chain;
        if (limit < UINT32_MAX)
            gate.limits[probe] = (uint32_t)limit;
    }
    if (load_cycles > 0)
        gate.load_limit = (uint32_t)(RB_GATE_UNIT * (load_cycles + contention->overhead) / chain);
    return gate;
}
