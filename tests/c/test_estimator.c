/* The estimator, on samples that were recorded or made up. Nothing is timed. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"
#include "recorded_samples.h"

enum { TRUE_CYCLES = 1500 };

static void a_clean_round_gives_the_true_cycles_despite_an_interrupt(void) {
    CHECK(fabs(rb_reduce_round(&ZEN_CLOCK, ZEN_ALONE, RECORDED).difference / TRUE_CYCLES - 1) < 0.02);
    rb_sample interrupted[RECORDED];
    memcpy(interrupted, ZEN_ALONE, sizeof interrupted);
    interrupted[2].subject_long += 40000;
    interrupted[5].chain_long += 40000;
    CHECK(fabs(rb_reduce_round(&ZEN_CLOCK, interrupted, RECORDED).difference / TRUE_CYCLES - 1) < 0.02);
}

static void ticks_become_cycles_at_any_clock_rate(void) {
    for (double ticks = 0.5; ticks < 2; ticks += 0.25) {
        rb_sample sample = {(uint32_t)(600 * ticks),
                            (uint32_t)(2600 * ticks),
                            (uint32_t)((100 + 5 * RB_CHAIN_SHORT) * ticks),
                            (uint32_t)((100 + 5 * RB_CHAIN_LONG) * ticks),
                            {0},
                            0};
        rb_round round =
            rb_reduce_round(&(rb_clock){.kind = RB_CLOCK_TIMESTAMP, .multiply_latency = 5}, &sample, 1);
        CHECK(fabs(round.difference - 2000) < 1e-6 && fabs(round.overhead - 100) < 1e-6);
        /* A cycle counter is not scaled. */
        CHECK(rb_reduce_round(&(rb_clock){.kind = RB_CLOCK_CYCLE_COUNTER, .multiply_latency = 5}, &sample, 1)
                  .difference == 2000 * ticks);
    }
}

/* A counter that steps every 133 cycles, read at places in its step that follow from `phase`. */
enum { STEP_CYCLES = 133, OVERHEAD = 60 };
static uint32_t coarse_ticks(double cycles, double *phase, double drift) {
    double start = *phase;
    *phase = fmod(*phase + drift, 1);
    return (uint32_t)(start + (cycles + OVERHEAD) / STEP_CYCLES);
}

static void a_slow_clock_is_as_uncertain_as_it_says(void) {
    const rb_clock slow = {RB_CLOCK_TIMESTAMP, 3, .doublings = 5, .step = 1};
    int trials = 0, covered = 0, covered_by_spread = 0;
    for (double truth = RB_LEAST_STEPS * STEP_CYCLES; trials < 1000; truth += 7.3, trials++) {
        /* The drift is a period that nearly fits the clock's in some trials, and is unrelated to it in
         * others. */
        double phase = fmod(trials * 0.618034, 1), drift = trials % 2 ? 0.25 : 0.381966, rounds[8],
               resolution = 0;
        for (int index = 0; index < 8; index++) {
            rb_sample samples[4] = {0};
            for (rb_sample *sample = samples; sample < samples + 4; sample++) {
                sample->subject_short = coarse_ticks(truth / 3, &phase, drift);
                sample->subject_long = coarse_ticks(truth * 4 / 3, &phase, drift);
                sample->chain_short = coarse_ticks(3 * RB_CHAIN_SHORT << slow.doublings, &phase, drift);
                sample->chain_long = coarse_ticks(3 * RB_CHAIN_LONG << slow.doublings, &phase, drift);
            }
            rb_round round = rb_reduce_round(&slow, samples, 4);
            rounds[index] = round.difference, resolution = round.resolution;
        }
        rb_estimate estimate = rb_combine_visits(rounds, (size_t[]){8}, 1);
        CHECK(resolution < 0.006 * truth);
        covered += fabs(estimate.value - truth) <= hypot(estimate.uncertainty, resolution);
        covered_by_spread += fabs(estimate.value - truth) <= estimate.uncertainty;
    }
    printf("%d and %d of %d intervals hold the truth, with and without the resolution\n", covered,
           covered_by_spread, trials);
    CHECK(covered >= 0.93 * trials && covered <= 0.98 * trials && covered_by_spread < 0.93 * trials);
}

/* Reads a duration on a clock that steps every `step` ticks, from a random place in a step. */
static uint32_t stepped(double ticks, double step) {
    return (uint32_t)(floor(drand48() + ticks / step) * step);
}

/* The mean of the middle half was up to 0.4% off at some lengths, however many rounds were taken. */
static void a_stepping_clock_has_no_offset_at_any_length(void) {
    enum { ROUNDS = 500, STEP = 32, FIXED = 70 };
    const rb_clock clock = {RB_CLOCK_TIMESTAMP, 3, 0, STEP, true, 3};
    srand48(1);
    for (double truth = 1500; truth < 1500 + STEP; truth += 3) {
        double rounds[ROUNDS];
        for (int index = 0; index < ROUNDS; index++) {
            rb_sample samples[4] = {0};
            for (rb_sample *sample = samples; sample < samples + 4; sample++) {
                sample->subject_short = stepped(16 * STEP, STEP);
                sample->subject_long = stepped(16 * STEP + truth, STEP);
                sample->chain_short = stepped(FIXED + 3 * RB_CHAIN_SHORT, STEP);
                sample->chain_long = stepped(FIXED + 3 * RB_CHAIN_LONG, STEP);
            }
            rounds[index] = rb_reduce_round(&clock, samples, 4).difference;
        }
        CHECK(fabs(rb_combine(rounds, ROUNDS).value / truth - 1) < 0.0012);
    }
}

static void the_step_is_found_from_readings(void) {
    for (double step = 2; step < 40; step += 7.5) {
        double ticks[256];
        for (int cycles = 0; cycles < 256; cycles++)
            ticks[cycles] = stepped(50 + 0.75 * cycles, step) + (cycles % 50 ? 0 : 9000);
        CHECK(fabs(rb_step_of_readings(ticks, 256) - step) < 1.5);
    }
}

static void an_interval_matches_the_textbook(void) {
    /* Trimmed to 3..8; winsorised squares about 5.5 sum to 42.5; t(5) is 2.57. */
    double values[] = {900, 2, 3, 4, 5, 6, 7, 8, 9, -900};
    rb_estimate estimate = rb_combine(values, 10);
    CHECK(estimate.value == 5.5);
    CHECK(fabs(estimate.uncertainty - 2.57 * sqrt(42.5 / 30)) < 1e-9);
    CHECK(isinf(rb_combine(values, 1).uncertainty));
}

int main(void) {
    a_clean_round_gives_the_true_cycles_despite_an_interrupt();
    ticks_become_cycles_at_any_clock_rate();
    a_slow_clock_is_as_uncertain_as_it_says();
    a_stepping_clock_has_no_offset_at_any_length();
    the_step_is_found_from_readings();
    an_interval_matches_the_textbook();
    return 0;
}
