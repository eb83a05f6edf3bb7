/* Samples each thread: by the kernel's task clock where that is allowed, and otherwise by stopping it. */
#ifndef ROOFBENCH_SAMPLING_SAMPLER_H
#define ROOFBENCH_SAMPLING_SAMPLER_H

#include "sampling/program.h"

void rb_start_sampling(rb_thread *thread);
/* Reports the samples that the kernel holds. After an exec, the maps that they need can no longer be read. */
void rb_drain_samples(rb_thread *thread, bool can_read_maps);
void rb_stop_sampling(rb_thread *thread);
/* Takes the sample for which the thread was stopped, if it was. */
void rb_sample_stopped(rb_thread *thread);
/* Does what is due, and returns the seconds until more is. */
double rb_sampling_tick(void);

#endif
