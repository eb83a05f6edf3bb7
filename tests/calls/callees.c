/* Functions that record how they were called. */
#include <pthread.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>
#include <time.h>

#include "callees.h"

double seen[32];
uint64_t seen_bits;

static void record(const double *values, size_t bytes) {
    memcpy(seen, values, bytes);
}

void mixed(int8_t a, double b, uint16_t c, float d, int e, _Bool f) {
    double values[] = {a, b, c, d, e, f};
    record(values, sizeof values);
}

void crowded(long a, double b, long c, double d, long e, double f, long g, double h, long i, double j, long k,
             double l, int m, double n, long o, double p, float q, short r, double s) {
    double values[] = {a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s};
    record(values, sizeof values);
    *(volatile long *)&o = -1; /* A callee may overwrite its stack arguments. */
}

void variadic(int count, ...) {
    va_list values;
    va_start(values, count);
    for (int index = 0; index < count; index++)
        seen[index] = va_arg(values, double);
    va_end(values);
}

void whole(uint64_t bits) {
    seen_bits = bits;
}

void pointer(void *address) {
    seen_bits = (uintptr_t)address;
}

void stack_alignment(void) {
    seen_bits = (uintptr_t)__builtin_frame_address(0) % 16;
}

void add(long count, const double *x, const double *y, double *sum) {
    for (long index = 0; index < count; index++)
        sum[index] = x[index] + y[index];
}

void ask(int (*question)(void)) {
    seen_bits = (uint64_t)question();
}

void nap(long nanoseconds) {
    nanosleep(&(struct timespec){0, nanoseconds}, NULL);
}

static void *spin(void *unused) {
    struct timespec used;
    do
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    while (used.tv_nsec < 5000000);
    return unused;
}

void spin_in_thread(void) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, spin, NULL) == 0)
        pthread_join(thread, NULL);
}

struct pair make_pair(void) {
    return (struct pair){1, 2};
}
