/* Start-up: learn the probes' baseline, then make each clock prove itself on a known answer. */
#include <errno.h>
#include <math.h>
#include <time.h>

#include "blocks/bench.h"

static const double BASELINE_SECONDS = 3, CHECK_TOLERANCE = 0.015;
/* A counter read that a hypervisor traps costs thousands of cycles, and unevenly. */
static const double MOST_OVERHEAD_CYCLES = 600;
enum { CHECK_ATTEMPTS = 12, CALIBRATION_SAMPLES = 8, LEAST_BASELINE_JOBS = 8 };

static double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

void rb_bench_plan_rounds(rb_bench *bench, rb_job job, uint32_t rounds, uint32_t samples, rb_gate gate,
                          double patience) {
    rb_control *control = bench->child.control;
    control->job = job;
    control->shuffle_ways = false;
    control->use_counter = bench->clock.kind == RB_CLOCK_CYCLE_COUNTER;
    control->round_count = rounds;
    control->samples_per_round = samples;
    control->sampler.gate = gate;
    control->patience = (uint64_t)(patience * bench->timestamp_hertz);
}

rb_round rb_bench_round(rb_bench *bench, uint32_t index) {
    const rb_control *control = bench->child.control;
    uint32_t count = control->samples_per_round;
    rb_round round = rb_reduce_round(&bench->clock, control->samples + index * count, count);
    rb_contention_observe(&bench->contention, &round);
    return round;
}

/* Times the chain of additions. Returns the cycles of one, or NaN if too few rounds were taken. */
static double time_one_addition(rb_bench *bench, bool gated, double *ticks_per_cycle) {
    rb_gate gate = gated ? rb_contention_gate(&bench->contention, &bench->clock, 0) : RB_GATE_OPEN;
    rb_bench_plan_rounds(bench, RB_JOB_CHECK_CLOCK, RB_MAX_ROUNDS, CALIBRATION_SAMPLES, gate, 0.05);
    if (rb_child_run(&bench->child, 0, 5).kind != RB_STOP_DONE)
        return NAN;
    uint32_t count = bench->child.control->rounds_done;
    double cycles[RB_MAX_ROUNDS];
    for (uint32_t index = 0; index < count; index++) {
        rb_round round = rb_bench_round(bench, index);
        cycles[index] = round.difference / (RB_CHECK_LONG - RB_CHECK_SHORT);
        *ticks_per_cycle = round.ticks_per_cycle;
    }
    return count >= 4 ? rb_interquartile_mean(cycles, count) : NAN;
}

static bool calibrate(rb_bench *bench, rb_clock_kind kind, rb_greeting *greeting) {
    /* The time-stamp counter learns a multiply's latency from additions, which take one cycle everywhere.
     * It is 3 cycles on large cores and more on small ones, and that it comes out whole is the check. */
    bench->clock = (rb_clock){RB_CLOCK_TIMESTAMP, 1};
    rb_contention_init(&bench->contention);
    double latencies[LEAST_BASELINE_JOBS];
    for (int job = 0; job < LEAST_BASELINE_JOBS; job++)
        latencies[job] = 1 / time_one_addition(bench, false, &greeting->ticks_per_cycle);
    bench->clock = (rb_clock){kind, round(rb_interquartile_mean(latencies, LEAST_BASELINE_JOBS))};
    if (!(bench->clock.multiply_latency >= 1))
        return false;

    rb_contention_init(&bench->contention);
    double deadline = seconds_now() + BASELINE_SECONDS;
    for (int job = 0;
         job < LEAST_BASELINE_JOBS || (!greeting->baseline_is_plausible && seconds_now() < deadline); job++) {
        if (isnan(time_one_addition(bench, false, &greeting->ticks_per_cycle)) ||
            (kind == RB_CLOCK_CYCLE_COUNTER && bench->contention.overhead > MOST_OVERHEAD_CYCLES))
            return false;
        greeting->baseline_is_plausible =
            rb_contention_is_plausible(&bench->contention, bench->core.stores_per_cycle);
    }

    /* Even a chain slows a little on a shared core, so half the attempts wait for clean samples. */
    greeting->check_error = NAN;
    for (int attempt = 0; attempt < CHECK_ATTEMPTS && !(fabs(greeting->check_error) <= CHECK_TOLERANCE);
         attempt++) {
        double error = time_one_addition(bench, attempt % 2 == 0, &greeting->ticks_per_cycle) - 1;
        if (isnan(greeting->check_error) || fabs(error) < fabs(greeting->check_error))
            greeting->check_error = error;
    }
    return fabs(greeting->check_error) <= CHECK_TOLERANCE;
}

static double measure_timestamp_hertz(void) {
    double start = seconds_now(), now;
    uint64_t first = rb_timestamp();
    while ((now = seconds_now()) - start < 2e-4) {
    }
    return (double)(rb_timestamp() - first) / (now - start);
}

rb_greeting rb_bench_open(rb_bench *bench, bool may_use_counter) {
    rb_greeting greeting = {.startup = rb_child_start(&bench->child, may_use_counter)};
    if (greeting.startup != RB_READY) {
        greeting.error_number = bench->child.error_number;
        return greeting;
    }
    bench->pages.child = &bench->child;
    bench->core = rb_this_core();
    /* A preemption between two clock reads spoils one measurement of the rate, but not the middle one. */
    double rates[] = {measure_timestamp_hertz(), measure_timestamp_hertz(), measure_timestamp_hertz()};
    greeting.timestamp_hertz = bench->timestamp_hertz = rb_interquartile_mean(rates, 3);

    greeting.counter_error = may_use_counter ? bench->child.control->counter_error : ECANCELED;
    if ((greeting.counter_error || !calibrate(bench, RB_CLOCK_CYCLE_COUNTER, &greeting)) &&
        !calibrate(bench, RB_CLOCK_TIMESTAMP, &greeting))
        greeting.startup = RB_FAILED_CLOCK;
    greeting.clock = bench->clock.kind;
    greeting.multiply_latency = bench->clock.multiply_latency;
    for (int probe = 0; probe < RB_PROBE_COUNT; probe++)
        greeting.probe_cycles[probe] = rb_contention_baseline(&bench->contention, probe);
    return greeting;
}
