#include "blocks/calibrate.h"

#include <errno.h>

#include "clock/calibration.h"
#include "clock/timestamp.h"
#ifdef __aarch64__
#include "blocks/aarch64/known_blocks.h"
#endif

static const double BASELINE_SECONDS = 3;
_Static_assert((int)RB_CHECK_ROUNDS <= (int)RB_MAX_ROUNDS, "the check must fit one job");

static uint32_t check_in_runner(void *context, rb_gate gate, double max_wait, const rb_sample **samples) {
    rb_bench *bench = context;
    rb_bench_plan_rounds(bench, RB_JOB_CHECK_CLOCK, RB_CHECK_ROUNDS, RB_CHECK_ROUND_SAMPLES, gate, max_wait);
    *samples = bench->child.control->samples;
    return rb_child_run(&bench->child, 0, 5).kind == RB_STOP_DONE ? bench->child.control->rounds_done : 0;
}

rb_handshake rb_bench_open(rb_bench *bench, bool may_use_counter) {
    rb_handshake handshake = {.startup = rb_child_start(&bench->child, may_use_counter)};
    if (handshake.startup != RB_READY) {
        handshake.error_number = bench->child.error_number;
        return handshake;
    }
    bench->pages.child = &bench->child;
    bench->core = rb_this_core();
    handshake.timestamp_hertz = bench->timestamp_hertz = rb_measure_timestamp_hertz();

    rb_calibration calibration = {.source = check_in_runner,
                                  .context = bench,
                                  .stores_per_cycle = bench->core.stores_per_cycle,
                                  .baseline_seconds = BASELINE_SECONDS,
                                  .clock = &bench->clock,
                                  .contention = &bench->contention};
    handshake.counter_error = may_use_counter ? bench->child.control->counter_error : ECANCELED;
    if ((handshake.counter_error || !rb_calibrate(&calibration, RB_CLOCK_CYCLE_COUNTER)) &&
        !rb_calibrate(&calibration, RB_CLOCK_TIMESTAMP))
        handshake.startup = RB_FAILED_CLOCK;
    bench->step_cycles = bench->clock.step / calibration.ticks_per_cycle;
    handshake.check_error = calibration.check_error;
    handshake.ticks_per_cycle = calibration.ticks_per_cycle;
    handshake.baseline_is_plausible = calibration.baseline_is_plausible;
    handshake.clock = bench->clock.kind;
    handshake.multiply_latency = bench->clock.multiply_latency;
#ifdef __aarch64__
    if (handshake.startup == RB_READY)
        rb_bench_check_blocks(bench, &handshake);
#endif
    return handshake;
}
