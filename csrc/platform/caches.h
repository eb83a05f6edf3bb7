/* How much data the caches hold, for the choice between ordinary and non-temporal stores. */
#ifndef ROOFBENCH_PLATFORM_CACHES_H
#define ROOFBENCH_PLATFORM_CACHES_H

#include <stddef.h>

/* The bytes that this many threads can keep in caches that take stores faster than memory does, or SIZE_MAX
 * if the system does not say. It is thread-safe, and quick after the first call. */
size_t rb_fast_cache_bytes(int threads);

#endif
