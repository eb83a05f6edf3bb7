#include "clock/timestamp.h"

#include <math.h>

#include "clock/arch.h"
#include "platform/seconds.h"

enum { RATE_SAMPLES = 7, STEP_SAMPLES = 64, CHAIN_SAMPLES = 5, SWEEP_CYCLES = 256, LATENCY_SAMPLES = 96 };

/* A preemption between two clock reads spoils one measurement of the rate, but not the middle ones. */
double rb_measure_timestamp_hertz(void) {
    double rates[RATE_SAMPLES];
    for (int sample = 0; sample < RATE_SAMPLES; sample++) {
        double start = rb_monotonic_seconds(), now;
        uint64_t first = rb_timestamp();
        while ((now = rb_monotonic_seconds()) - start < 1e-4) {
        }
        rates[sample] = (double)(rb_timestamp() - first) / (now - start);
    }
    return rb_interquartile_mean(rates, RATE_SAMPLES);
}

/* The rate does not tell the step: a counter of 1 GHz may add 40 at a time. Where a read takes longer than a
 * step, this is the time of a read, which errs on the safe side. */
static double smallest_step(void) {
    double step = INFINITY;
    for (int sample = 0; sample < STEP_SAMPLES; sample++) {
        uint64_t first = rb_timestamp(), next;
        while ((next = rb_timestamp()) == first) {
        }
        step = fmin(step, (double)(next - first));
    }
    return step;
}

/* Finds a step that is shorter than a read, from durations that grow by a cycle at a time. */
static double swept_step(void) {
    double ticks[SWEEP_CYCLES];
    for (int sweep = 0; sweep < 2; sweep++) {
        for (uint64_t cycles = 0; cycles < SWEEP_CYCLES; cycles++) {
            uint64_t start = rb_ordered_timestamp();
            rb_delay(cycles);
            ticks[cycles] = (double)(rb_ordered_timestamp() - start);
        }
    }
    return rb_step_of_readings(ticks, SWEEP_CYCLES);
}

static double chain_ticks(uint32_t doublings) {
    double ticks = INFINITY;
    for (int sample = 0; sample < CHAIN_SAMPLES; sample++)
        ticks = fmin(ticks, rb_time_multiplies(RB_NO_COUNTER, rb_stretch(RB_CHAIN_LONG, doublings)));
    return ticks;
}

/* An addition takes one cycle everywhere. The fastest runs are those that a sibling disturbed least. */
static double multiply_latency(uint32_t doublings) {
    double multiplies = INFINITY, additions = INFINITY;
    for (int sample = 0; sample < LATENCY_SAMPLES >> doublings / 2; sample++) {
        multiplies =
            fmin(multiplies, rb_time_multiplies(RB_NO_COUNTER, rb_stretch(RB_CHECK_LONG, doublings)));
        additions =
            fmin(additions, rb_time_additions(RB_NO_COUNTER, rb_stretch(3 * RB_CHECK_LONG, doublings)));
    }
    return fmax(RB_LEAST_MULTIPLY_LATENCY, round(3 * multiplies / additions));
}

rb_clock rb_fit_timestamp_clock(void) {
    const uint32_t most_doublings = RB_MOST_DOUBLINGS;
    rb_clock clock = {.kind = RB_CLOCK_TIMESTAMP,
                      .doublings = RB_LEAST_DOUBLINGS,
                      .averages_steps = most_doublings == 0,
                      .least_multiply_latency = RB_LEAST_MULTIPLY_LATENCY};
    clock.step = clock.averages_steps ? swept_step() : smallest_step();
    while (clock.doublings < most_doublings && chain_ticks(clock.doublings) < RB_LEAST_STEPS * clock.step)
        clock.doublings++;
    clock.multiply_latency = multiply_latency(clock.doublings);
    return clock;
}

/* The margin keeps a noisy reading from doubling runs that only just fit. */
void rb_keep_up_with_core(rb_clock *clock, double ticks_per_cycle) {
    const uint32_t most_doublings = RB_MOST_DOUBLINGS;
    double ticks = (RB_CHAIN_LONG << clock->doublings) * clock->multiply_latency * ticks_per_cycle;
    if (clock->doublings < most_doublings && ticks > 0 && ticks < 0.75 * RB_LEAST_STEPS * clock->step)
        clock->doublings++;
}
