#include "ceilings/core_sensor.h"

#include <math.h>
#include <string.h>

#include "clock/arch.h"
#include "clock/sampler.h"
#include "clock/timestamp.h"
#include "clock/watch.h"

double rb_core_sensor_hertz(const rb_core_sensor *sensor, const rb_round *reading) {
    return reading->ticks_per_cycle > 0 ? sensor->timestamp_hertz / reading->ticks_per_cycle : 0;
}

bool rb_core_sensor_is_clean(const rb_core_sensor *sensor, const rb_round *reading) {
    return rb_contention_is_plausible(&sensor->contention) &&
           rb_contention_is_clean(&sensor->contention, reading);
}

enum { READING_SAMPLES = 4, REFIT_READINGS = 3 };

/* A team often fills both threads of a core, so this does not wait for the clock's known-answer check. */
void rb_core_sensor_init(rb_core_sensor *sensor) {
    sensor->timestamp_hertz = rb_measure_timestamp_hertz();
    sensor->clock = rb_fit_timestamp_clock();
    rb_meet_core(&sensor->clock, &sensor->contention);
}

rb_round rb_core_sensor_read(rb_core_sensor *sensor) {
    rb_sample samples[READING_SAMPLES];
    rb_sampler sampler = {.counter = RB_NO_COUNTER,
                          .gate = rb_contention_open_gate(&sensor->contention),
                          .doublings = sensor->clock.doublings,
                          .random = rb_timestamp()};
    /* The chains come first, which gives the kernel's own stores time to leave the queue. */
    for (rb_sample *sample = samples; sample < samples + READING_SAMPLES; sample++) {
        *sample = (rb_sample){0};
        rb_sampler_time_references(&sampler, sample);
        rb_sampler_run_probes(&sampler);
        memcpy(sample->probes, sampler.probes, sizeof sample->probes);
    }
    rb_round reading = rb_reduce_round(&sensor->clock, samples, READING_SAMPLES);
    rb_contention_observe(&sensor->contention, &reading);
    return reading;
}

double rb_core_sensor_refit(rb_core_sensor *sensor) {
    rb_follow_core(&sensor->clock, &sensor->contention, 0);
    if (sensor->clock.averages_steps)
        return 0;
    double ticks = INFINITY; /* for each unit of length */
    for (int index = 0; index < REFIT_READINGS; index++) {
        uint64_t start = rb_ordered_timestamp();
        rb_round reading = rb_core_sensor_read(sensor);
        ticks = fmin(ticks, (double)(rb_ordered_timestamp() - start) / (1 << sensor->clock.doublings));
        rb_keep_up_with_core(&sensor->clock, reading.ticks_per_cycle);
    }
    return ticks * (1 << sensor->clock.doublings) / sensor->timestamp_hertz;
}
