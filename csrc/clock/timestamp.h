/* Measures the time-stamp counter's rate and step, in the calling thread. */
#ifndef ROOFBENCH_CLOCK_TIMESTAMP_H
#define ROOFBENCH_CLOCK_TIMESTAMP_H

#include "clock/estimator.h"

/* Measures the rate of rb_timestamp(), in under a millisecond. */
double rb_measure_timestamp_hertz(void);

/* Finds the counter's step, run lengths that suit it on this core, and the multiply's latency. */
rb_clock rb_fit_timestamp_clock(void);

/* Lengthens the runs if the core has sped up since they were fitted, as an idle one does under load. Call it
 * between jobs: samples must be reduced with the lengths that they had. */
void rb_keep_up_with_core(rb_clock *clock, double ticks_per_cycle);

#endif
