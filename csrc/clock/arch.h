/* This architecture's clock reads, reference chains and probes. They need no C library, which the
 * sandboxed runner lacks.
 *
 * `counter` is the number of a cycle counter, or RB_NO_COUNTER for the time-stamp counter. Readings are 32
 * bits wide, so only differences mean anything. The loops are small so that they leave the op cache to
 * the code being timed. */
#ifndef ROOFBENCH_CLOCK_ARCH_H
#define ROOFBENCH_CLOCK_ARCH_H

enum { RB_NO_COUNTER = -1 };

#if defined(__x86_64__)
#include "clock/x86_64.h"
#elif defined(__aarch64__)
#include "clock/aarch64.h"
#endif

#endif
