#include "platform/caches.h"

#include <stdint.h>

#if defined(__x86_64__) && defined(__GLIBC__)
#include <pthread.h>
#include <unistd.h>

static long private_bytes, shared_bytes;

/* An older glibc runs CPUID for each question, which traps in a virtual machine. */
static void read_sizes(void) {
    /* On Intel's servers, a core fetches a line from L3 and writes it back more slowly than it streams one.
     */
    if (__builtin_cpu_is("intel") && __builtin_cpu_supports("avx512f"))
        private_bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
    else
        shared_bytes = sysconf(_SC_LEVEL3_CACHE_SIZE);
}

size_t rb_fast_cache_bytes(int threads) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_sizes);
    if (private_bytes > 0)
        return (size_t)private_bytes * (size_t)threads;
    return shared_bytes > 0 ? (size_t)shared_bytes : SIZE_MAX;
}
#else
size_t rb_fast_cache_bytes(int threads) {
    (void)threads;
    return SIZE_MAX;
}
#endif
