#include "blocks/calibrate.h"

#include <errno.h>

#include "clock/calibration.h"
#include "clock/timestamp.h"
#include "clock/watch.h"

static const double SPELL_CHECK_SECONDS = 0.001;

static uint32_t check_in_runner(void *context, rb_gate gate, double max_wait, const rb_sample **samples) {
    rb_bench *bench = context;
    rb_bench_plan_job(bench, RB_JOB_CHECK_CLOCK, gate, max_wait);
    *samples = bench->child.control->checks;
    bool has_run = rb_child_run(&bench->child, 0, 5).kind == RB_STOP_DONE;
    return has_run ? bench->child.control->checks_done / RB_CHECK_ROUND_SAMPLES : 0;
}

static bool calibrate(rb_calibration *calibration, rb_clock_kind kind) {
    calibration->clock->kind = kind;
    rb_meet_core(calibration->clock, calibration->contention);
    return rb_calibrate(calibration);
}

rb_handshake rb_bench_open(rb_bench *bench, bool may_use_counter) {
    rb_handshake handshake = {.startup = rb_child_start(&bench->child, may_use_counter)};
    if (handshake.startup != RB_READY) {
        handshake.error_number = bench->child.error_number;
        return handshake;
    }
    bench->pages.child = &bench->child;
    handshake.timestamp_hertz = bench->timestamp_hertz = rb_measure_timestamp_hertz();
    bench->clock = rb_fit_timestamp_clock();

    rb_calibration calibration = {.source = check_in_runner,
                                  .context = bench,
                                  .keep_up = rb_follow_core,
                                  .clock = &bench->clock,
                                  .contention = &bench->contention};
    handshake.counter_error = may_use_counter ? bench->child.control->counter_error : ECANCELED;
    if (handshake.counter_error || !calibrate(&calibration, RB_CLOCK_CYCLE_COUNTER)) {
        if (bench->child.control->failed_step == RB_FAILED_CLOCK)
            handshake.counter_error = bench->child.control->error_number;
        if (!calibrate(&calibration, RB_CLOCK_TIMESTAMP))
            handshake.startup = RB_FAILED_CLOCK;
    }
    bench->ticks_per_cycle = calibration.ticks_per_cycle;
    handshake.check_error = calibration.check_error;
    handshake.ticks_per_cycle = calibration.ticks_per_cycle;
    handshake.clock = bench->clock.kind;
    handshake.multiply_latency = bench->clock.multiply_latency;
    return handshake;
}

void rb_bench_end_spell(rb_bench *bench, rb_known_blocks *known, rb_findings **findings, size_t count) {
    bool is_needed = false;
    for (size_t index = 0; index < count; index++)
        is_needed |= findings[index]->round_count > 0;
    uint64_t patience = (uint64_t)(SPELL_CHECK_SECONDS * bench->timestamp_hertz);
    bool has_drifted = is_needed && !rb_end_spell(&bench->clock, &bench->contention, patience);
    bool is_trusted = is_needed && !has_drifted && rb_check_known_blocks(bench, known);
    for (size_t index = 0; index < count; index++) {
        rb_findings *own = findings[index];
        own->block_error = rb_block_error(known);
        own->loop_error = rb_loop_error(known);
        if (own->round_count && !is_trusted) {
            rb_drop_rounds(own);
            own->drop_cause = has_drifted ? RB_DROPPED_FOR_DRIFT : RB_NONE_DROPPED;
        }
    }
}
