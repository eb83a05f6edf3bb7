/* The CPUs that the calling thread may run on. A build without the timing code reports all of them.
 * These functions are thread-safe, and cache nothing. */
#ifndef ROOFBENCH_PLATFORM_AFFINITY_H
#define ROOFBENCH_PLATFORM_AFFINITY_H

#include <stdbool.h>

enum { RB_MAX_CPUS = 4096 };

/* Writes up to `capacity` allowed CPU numbers, ascending, and returns how many are allowed (at least 1). */
int rb_allowed_cpus(int *cpus, int capacity);

/* Confines the calling thread to one CPU. Returns false where the system refuses or has no such call. */
bool rb_pin_thread(int cpu);

#endif
