#include "ceilings/gauge.h"

#include <math.h>
#include <time.h>

double rb_monotonic_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

double rb_gauge_hertz(const rb_gauge *gauge, const rb_round *reading) {
    return reading->ticks_per_cycle > 0 ? gauge->timestamp_hertz / reading->ticks_per_cycle : 0;
}

bool rb_gauge_is_clean(const rb_gauge *gauge, const rb_round *reading) {
    return rb_contention_is_plausible(&gauge->contention, gauge->stores_per_cycle) &&
           rb_contention_is_clean(&gauge->contention, reading);
}

#ifdef __x86_64__
#include "clock/core.h"
#include "clock/x86_64.h"

enum { READING_SAMPLES = 4, RATE_SAMPLES = 7, LATENCY_SAMPLES = 200, LEAST_MULTIPLY_LATENCY = 3 };

/* A preemption between two clock reads spoils one measurement of the rate, but not the middle ones. */
static double timestamp_hertz(void) {
    double rates[RATE_SAMPLES];
    for (int sample = 0; sample < RATE_SAMPLES; sample++) {
        double start = rb_monotonic_seconds(), now;
        uint64_t first = rb_timestamp();
        while ((now = rb_monotonic_seconds()) - start < 3e-4) {
        }
        rates[sample] = (double)(rb_timestamp() - first) / (now - start);
    }
    return rb_interquartile_mean(rates, RATE_SAMPLES);
}

/* An addition takes one cycle everywhere; a multiply takes 3 on large cores and more on small ones. */
static double multiply_latency(void) {
    double multiplies = INFINITY, additions = INFINITY;
    for (int sample = 0; sample < LATENCY_SAMPLES; sample++) {
        multiplies = fmin(multiplies, rb_time_multiplies(RB_NO_COUNTER, RB_CHECK_LONG));
        additions = fmin(additions, rb_time_additions(RB_NO_COUNTER, 3 * RB_CHECK_LONG));
    }
    return fmax(LEAST_MULTIPLY_LATENCY, round(3 * multiplies / additions));
}

void rb_gauge_init(rb_gauge *gauge) {
    gauge->timestamp_hertz = timestamp_hertz();
    gauge->clock = (rb_clock){RB_CLOCK_TIMESTAMP, multiply_latency()};
    gauge->stores_per_cycle = rb_this_core().stores_per_cycle;
    rb_contention_init(&gauge->contention);
}

rb_round rb_gauge_read(rb_gauge *gauge) {
    rb_sample samples[READING_SAMPLES] = {0};
    for (rb_sample *sample = samples; sample < samples + READING_SAMPLES; sample++) {
        sample->chain_long = rb_time_multiplies(RB_NO_COUNTER, RB_CHAIN_LONG);
        sample->chain_short = rb_time_multiplies(RB_NO_COUNTER, RB_CHAIN_SHORT);
        rb_run_probes(RB_NO_COUNTER, sample->probes);
    }
    rb_round reading = rb_reduce_round(&gauge->clock, samples, READING_SAMPLES);
    rb_contention_observe(&gauge->contention, &reading);
    return reading;
}

#else /* There are no kernels to gauge. */

void rb_gauge_init(rb_gauge *gauge) {
    *gauge = (rb_gauge){.stores_per_cycle = 1};
    rb_contention_init(&gauge->contention);
}

rb_round rb_gauge_read(rb_gauge *gauge) {
    (void)gauge;
    return (rb_round){0};
}

#endif
