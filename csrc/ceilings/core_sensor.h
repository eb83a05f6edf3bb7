/* Reads a core's clock rate, and whether another thread shares the core. A reading takes microseconds, or up
 * to 100 under a coarse time-stamp counter. One instance serves one core and one thread at a time. */
#ifndef ROOFBENCH_CEILINGS_CORE_SENSOR_H
#define ROOFBENCH_CEILINGS_CORE_SENSOR_H

#include "clock/contention.h"

typedef struct {
    rb_clock clock;
    rb_contention contention;
    double timestamp_hertz;
} rb_core_sensor;

/* Call this on the core to be read. It takes a few milliseconds. */
void rb_core_sensor_init(rb_core_sensor *sensor);

rb_round rb_core_sensor_read(rb_core_sensor *sensor);

/* Fits the probes to the core as it is now. Under a coarse counter, it returns a reading's length in seconds.
 * Under a fine one it returns 0, since readings are too short to matter. */
double rb_core_sensor_refit(rb_core_sensor *sensor);

/* Returns 0 for a reading that was disturbed beyond use. */
double rb_core_sensor_hertz(const rb_core_sensor *sensor, const rb_round *reading);

/* No reading is clean until the sensor has seen the core unshared. */
bool rb_core_sensor_is_clean(const rb_core_sensor *sensor, const rb_round *reading);

#endif
