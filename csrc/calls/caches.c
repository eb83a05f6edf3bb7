/* Takes data out of the caches, for calls that are timed cold. */
#include "calls/calls.h"

enum { LINE_BYTES = 64 };

void rb_read_lines(const void *start, size_t size) {
    for (size_t offset = 0; offset < size; offset += LINE_BYTES)
        (void)((const volatile char *)start)[offset];
}

void rb_flush_lines(const void *start, size_t size) {
    const char *bytes = start;
    /* Steps are counted from the first line's start, so that the last line is reached too. */
    size_t lead = (uintptr_t)start % LINE_BYTES;
    for (size_t offset = 0; size && offset < lead + size; offset += LINE_BYTES) {
        const char *line = offset ? bytes + offset - lead : bytes;
#ifdef __aarch64__
        __asm__ volatile("dc civac, %0" : : "r"(line) : "memory");
#else
        __asm__ volatile("clflush %0" : : "m"(*line) : "memory");
#endif
    }
#ifdef __aarch64__
    __asm__ volatile("dsb ish" : : : "memory");
#else
    __asm__ volatile("mfence" : : : "memory");
#endif
}
