/* A kernel of ROUND_FLOPS a call, and a way to choose a program's behaviour by its first argument. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define KERNEL __attribute__((noinline, noclone))
enum { LENGTH = 1000, ROUND_FLOPS = 2 * LENGTH, ROUNDS = 100000 };

static double x[LENGTH], y[LENGTH];

KERNEL double dot(long n, const double *a, const double *b) {
    double sum = 0;
    for (long i = 0; i < n; i++)
        sum += a[i] * b[i];
    return sum;
}

KERNEL double work(long rounds) {
    double sum = 0;
    while (rounds--) {
        sum += dot(LENGTH, x, y);
        __asm__ volatile("" ::: "memory");
    }
    return sum;
}

static inline double seconds_on(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + 1e-9 * now.tv_nsec;
}

static char **arguments;

#define CASE(name)                                                                                           \
    if (!strcmp(arguments[1], #name))                                                                        \
    name()

static void run(void);

int main(int count, char **given) {
    for (int i = 0; i < LENGTH; i++)
        x[i] = y[i] = 1 + i % 3;
    arguments = given;
    setvbuf(stdout, NULL, _IOLBF, 0);
    run();
    return 0;
}
