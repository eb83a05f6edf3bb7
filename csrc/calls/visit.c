#include <math.h>
#include <sys/resource.h>

#include "calls/calls.h"
#include "clock/sampler.h"
#include "clock/watch.h"
#include "platform/seconds.h"

enum { ROUND_SAMPLES = 4, WATCH_SAMPLES = 8, MOST_WATCH_ROUNDS = 256 };
static const double SPELL_CHECK_SECONDS = 5e-4;

static rb_usage usage_so_far(void) {
    struct rusage own;
    getrusage(RUSAGE_THREAD, &own);
    double own_seconds = rb_seconds_of(CLOCK_THREAD_CPUTIME_ID);
    return (rb_usage){rb_seconds_of(CLOCK_MONOTONIC_RAW), own_seconds, own.ru_nvcsw, own.ru_nivcsw};
}

static rb_usage usage_since(const rb_usage *start) {
    rb_usage now = usage_so_far();
    return (rb_usage){now.seconds - start->seconds, now.own_seconds - start->own_seconds,
                      now.waits - start->waits, now.preemptions - start->preemptions};
}

bool rb_try_calls(const rb_callee *callee, uint64_t count, rb_usage *usage) {
    rb_usage start = usage_so_far();
    double started = rb_seconds_of(CLOCK_MONOTONIC_RAW);
    bool ran = callee->loop(callee->context, count, false);
    double seconds = rb_seconds_of(CLOCK_MONOTONIC_RAW) - started;
    *usage = usage_since(&start);
    usage->seconds = seconds;
    return ran;
}

typedef struct {
    const rb_callee *callee;
    uint64_t count;
    bool failed;
    rb_sampler sampler;
} run;

static uint64_t time_loop(run *current, uint64_t count, bool idle) {
    if (current->failed)
        return 0;
    uint64_t start = rb_ordered_timestamp();
    bool ran = current->callee->loop(current->callee->context, count, idle);
    uint64_t ticks = rb_ordered_timestamp() - start;
    if (!ran) {
        current->failed = true;
        current->sampler.deadline = 0;
    }
    return ticks;
}

static uint32_t saturated(uint64_t ticks) {
    return ticks < UINT32_MAX ? (uint32_t)ticks : UINT32_MAX;
}

static void sample_calls(const void *context, rb_sample *sample) {
    run *current = (run *)context;
    bool overlaps = current->callee->overlaps;
    sample->subject_short = saturated(time_loop(current, current->count, !overlaps));
    sample->subject_long = saturated(time_loop(current, current->count << overlaps, false));
}

static bool has_plausible_baseline(const rb_meter *meter) {
    return rb_contention_is_plausible(&meter->contention);
}

static bool take_round(run *current, rb_sample *samples) {
    if (!rb_sampler_unthrottle(&current->sampler))
        return false;
    for (int taken = 0; taken < ROUND_SAMPLES; taken++)
        if (!rb_sampler_take(&current->sampler, sample_calls, current, &samples[taken]) || current->failed)
            return false;
    return true;
}

bool rb_visit_short_calls(rb_meter *meter, const rb_callee *callee, uint64_t count, bool gated,
                          double patience, rb_call_visit *visit) {
    *visit = (rb_call_visit){.is_gated = gated && has_plausible_baseline(meter)};
    /* Nobody knows how many loads the function makes, so wait until loads are not throttled at all. */
    int full_rate = meter->contention.design.unthrottled_loads_per_cycle;
    double load_cycles = full_rate ? RB_UNTHROTTLED_SLOWDOWN * RB_PROBE_LOAD_COUNT / full_rate : 0;
    rb_gate gate = visit->is_gated ? rb_contention_gate(&meter->contention, &meter->clock, load_cycles)
                                   : rb_contention_open_gate(&meter->contention);
    rb_usage start = usage_so_far();
    uint64_t started = rb_timestamp();
    run current = {
        callee, count, false,
        rb_sampler_start(gate, meter->clock.doublings, (uint64_t)(patience * meter->timestamp_hertz))};

    double ticks_per_cycle = 0, cycles = 0, latencies[RB_CALL_ROUNDS];
    rb_sample samples[ROUND_SAMPLES];
    bool moved;
    do {
        if (!take_round(&current, samples))
            break;
        moved = rb_current_cpu() != meter->cpu;
        if (moved && visit->is_gated)
            break;
        rb_round round = rb_reduce_round(&meter->clock, samples, ROUND_SAMPLES);
        if (!moved)
            rb_contention_observe(&meter->contention, &round);
        if (!(round.ticks_per_cycle > 0) ||
            (visit->is_gated && !rb_contention_is_clean(&meter->contention, &round)))
            continue;
        visit->cycles[visit->round_count++] = round.difference / (double)count;
        visit->resolution = round.resolution / (double)count;
        latencies[visit->round_count - 1] = round.multiply_latency;
        ticks_per_cycle += round.ticks_per_cycle;
        for (int index = 0; index < ROUND_SAMPLES; index++)
            cycles +=
                ((double)samples[index].subject_long - samples[index].subject_short) / round.ticks_per_cycle;
    } while (!moved && visit->round_count < RB_CALL_ROUNDS && rb_timestamp() < current.sampler.deadline);

    if (visit->is_gated && current.sampler.accepted)
        visit->clean_share = rb_sampler_clean_share(&current.sampler, rb_timestamp() - started);
    if (visit->round_count) {
        visit->multiply_latency = rb_median(latencies, visit->round_count);
        visit->hertz = meter->timestamp_hertz * visit->round_count / ticks_per_cycle;
        visit->mean_cycles = cycles / (double)(count * ROUND_SAMPLES * visit->round_count);
    }
    visit->usage = usage_since(&start);
    if (rb_current_cpu() != meter->cpu)
        return !current.failed;
    if (visit->is_gated && visit->round_count &&
        !rb_end_spell(&meter->clock, &meter->contention,
                      (uint64_t)(SPELL_CHECK_SECONDS * meter->timestamp_hertz))) {
        visit->is_gated = false;
        visit->clean_share = 0;
    }
    rb_follow_core(&meter->clock, &meter->contention,
                   visit->round_count ? ticks_per_cycle / visit->round_count : 0);
    return !current.failed;
}

typedef struct {
    uint32_t rounds, clean_rounds;
    double ticks_per_cycle[2 * MOST_WATCH_ROUNDS], multiply_latencies[2 * MOST_WATCH_ROUNDS];
} core_readings;

static void sample_nothing(const void *context, rb_sample *sample) {
    (void)context;
    sample->subject_short = sample->subject_long = 0;
}

/* Records the clock rate, and whether the core is shared. It does not wait for an unshared core. */
static void watch_core(rb_meter *meter, double seconds, core_readings *seen) {
    rb_sampler sampler = rb_sampler_start(rb_contention_open_gate(&meter->contention), meter->clock.doublings,
                                          (uint64_t)(seconds * meter->timestamp_hertz));
    for (int rounds = 0; rounds < MOST_WATCH_ROUNDS && (!rounds || rb_timestamp() < sampler.deadline);
         rounds++) {
        rb_sample samples[WATCH_SAMPLES];
        for (int taken = 0; taken < WATCH_SAMPLES; taken++)
            rb_sampler_take(&sampler, sample_nothing, NULL, &samples[taken]);
        rb_round round = rb_reduce_round(&meter->clock, samples, WATCH_SAMPLES);
        if (!(round.ticks_per_cycle > 0))
            continue;
        seen->multiply_latencies[seen->rounds] = round.multiply_latency;
        seen->ticks_per_cycle[seen->rounds++] = round.ticks_per_cycle;
        if (rb_current_cpu() != meter->cpu)
            continue;
        rb_contention_observe(&meter->contention, &round);
        seen->clean_rounds +=
            has_plausible_baseline(meter) && rb_contention_is_clean(&meter->contention, &round);
    }
}

/* Returns the ticks of the calls alone, and adds their usage. */
static double time_calls(run *current, uint64_t count, rb_usage *usage) {
    double idle_ticks =
        fmin((double)time_loop(current, count, true), (double)time_loop(current, count, true));
    rb_usage start = usage_so_far();
    double ticks = (double)time_loop(current, count, false) - idle_ticks;
    rb_usage used = usage_since(&start);
    *usage = (rb_usage){usage->seconds + used.seconds, usage->own_seconds + used.own_seconds,
                        usage->waits + used.waits, usage->preemptions + used.preemptions};
    return ticks;
}

static double time_prepared_calls(run *current, uint64_t count, rb_usage *usage) {
    double ticks = 0;
    for (uint64_t call = 0; call < count && !current->failed; call++) {
        current->failed = !current->callee->prepare(current->callee->preparation);
        ticks += time_calls(current, 1, usage);
    }
    return ticks;
}

bool rb_visit_long_calls(rb_meter *meter, const rb_callee *callee, uint64_t count, double watch,
                         rb_call_visit *visit) {
    *visit = (rb_call_visit){0};
    core_readings seen = {0};
    run current = {.callee = callee};
    watch_core(meter, watch, &seen);
    double ticks = (callee->prepare ? time_prepared_calls : time_calls)(&current, count, &visit->usage);
    if (current.failed)
        return false;
    uint32_t before = seen.rounds;
    watch_core(meter, watch, &seen);
    /* A call that was on a small core at either end counts as a small core's. */
    if (before && seen.rounds > before)
        visit->multiply_latency = fmax(rb_median(seen.multiply_latencies, before),
                                       rb_median(seen.multiply_latencies + before, seen.rounds - before));
    if (visit->multiply_latency) {
        double ticks_per_cycle = rb_interquartile_mean(seen.ticks_per_cycle, seen.rounds);
        visit->hertz = meter->timestamp_hertz / ticks_per_cycle;
        visit->mean_cycles = visit->cycles[visit->round_count++] = ticks / ticks_per_cycle / (double)count;
        visit->resolution =
            rb_resolution(&meter->clock, ticks_per_cycle, ticks / ticks_per_cycle) / (double)count;
        visit->clean_share = (double)seen.clean_rounds / seen.rounds;
        if (rb_current_cpu() == meter->cpu)
            rb_follow_core(&meter->clock, &meter->contention, ticks_per_cycle);
    }
    return true;
}
