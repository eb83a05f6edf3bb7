#include "ceilings/core_sensor.h"

#include <math.h>

#include "clock/arch.h"
#include "clock/core.h"
#include "clock/sampler.h"
#include "clock/timestamp.h"

double rb_core_sensor_hertz(const rb_core_sensor *sensor, const rb_round *reading) {
    return reading->ticks_per_cycle > 0 ? sensor->timestamp_hertz / reading->ticks_per_cycle : 0;
}

bool rb_core_sensor_is_clean(const rb_core_sensor *sensor, const rb_round *reading) {
    return rb_contention_is_plausible(&sensor->contention, sensor->stores_per_cycle) &&
           rb_contention_is_clean(&sensor->contention, reading);
}

enum { READING_SAMPLES = 4, LATENCY_SAMPLES = 200, REFIT_READINGS = 3 };

/* An addition takes one cycle everywhere; a multiply's latency depends on the core. rb_calibrate() finds it
 * too, but from typical runs, and it may wait for seconds and then fail on a shared core. A team often fills
 * both threads of a core, so this takes the fastest runs and cannot fail. */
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

void rb_core_sensor_init(rb_core_sensor *sensor) {
    sensor->timestamp_hertz = rb_measure_timestamp_hertz();
    sensor->clock = rb_fit_timestamp_clock();
    sensor->clock.multiply_latency = multiply_latency(sensor->clock.doublings);
    sensor->stores_per_cycle = rb_this_core().stores_per_cycle;
    rb_contention_init(&sensor->contention);
}

rb_round rb_core_sensor_read(rb_core_sensor *sensor) {
    rb_sample samples[READING_SAMPLES] = {0};
    uint32_t doublings = sensor->clock.doublings;
    for (rb_sample *sample = samples; sample < samples + READING_SAMPLES; sample++) {
        sample->chain_long = rb_time_multiplies(RB_NO_COUNTER, rb_stretch(RB_CHAIN_LONG, doublings));
        sample->chain_short = rb_time_multiplies(RB_NO_COUNTER, rb_stretch(RB_CHAIN_SHORT, doublings));
        rb_run_probes(RB_NO_COUNTER, doublings, sample->probes);
    }
    rb_round reading = rb_reduce_round(&sensor->clock, samples, READING_SAMPLES);
    rb_contention_observe(&sensor->contention, &reading);
    return reading;
}

double rb_core_sensor_refit(rb_core_sensor *sensor) {
    if (sensor->clock.step == 0)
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
