#include <sched.h>

#include "calls/calls.h"
#include "clock/calibration.h"
#include "clock/core.h"
#include "clock/sampler.h"
#include "clock/timestamp.h"
#include "clock/watch.h"

typedef struct {
    const rb_meter *meter;
    rb_sample samples[RB_CHECK_ROUNDS * RB_CHECK_ROUND_SAMPLES];
} check;

int rb_current_cpu(void) {
    return sched_getcpu();
}

static uint32_t check_in_this_thread(void *context, rb_gate gate, double patience,
                                     const rb_sample **samples) {
    check *own = context;
    rb_sampler sampler = rb_sampler_start(gate, own->meter->clock.doublings,
                                          (uint64_t)(patience * own->meter->timestamp_hertz));
    uint32_t taken = 0;
    while (taken < RB_CHECK_ROUNDS * RB_CHECK_ROUND_SAMPLES &&
           rb_sampler_take(&sampler, rb_sample_additions, &sampler, &own->samples[taken]))
        taken++;
    *samples = own->samples;
    return taken / RB_CHECK_ROUND_SAMPLES;
}

bool rb_meter_open(rb_meter *meter) {
    int cpu = rb_current_cpu();
    *meter = (rb_meter){.cpu = cpu, .timestamp_hertz = rb_measure_timestamp_hertz()};
    meter->clock = rb_fit_timestamp_clock();
    rb_meet_core(&meter->clock, &meter->contention);
    check own = {.meter = meter};
    rb_calibration calibration = {.source = check_in_this_thread,
                                  .context = &own,
                                  .keep_up = rb_follow_core,
                                  .clock = &meter->clock,
                                  .contention = &meter->contention};
    return rb_calibrate(&calibration) && rb_current_cpu() == cpu;
}
