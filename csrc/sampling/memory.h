/* Allocation. Without memory the tracer ends, and the program runs on. */
#ifndef ROOFBENCH_SAMPLING_MEMORY_H
#define ROOFBENCH_SAMPLING_MEMORY_H

#include <stdlib.h>
#include <string.h>

static inline void *rb_resized(void *data, size_t bytes) {
    data = realloc(data, bytes ? bytes : 1);
    if (!data)
        exit(EXIT_FAILURE);
    return data;
}

static inline void *rb_zeroed(size_t bytes) {
    return memset(rb_resized(NULL, bytes), 0, bytes);
}

static inline void *rb_duplicate(const void *data, size_t bytes) {
    void *copy = rb_resized(NULL, bytes);
    return bytes ? memcpy(copy, data, bytes) : copy;
}

/* Adds an uninitialised item to an array, and gives its address. */
#define RB_APPEND(items, count)                                                                              \
    ((items) = rb_resized(items, ++(count) * sizeof *(items)), &(items)[(count) - 1])

#endif
