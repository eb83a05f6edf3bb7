/* Finds the capacity of the core's store queue, for the probe that sees a stalled sibling.
 *
 * A sibling thread that mostly waits for memory hardly slows a probe of throughput, yet it takes half of the
 * core's queues for as long as it is awake. The probe holds more stores than half of the queue and fewer than
 * all of it, so it takes one of two times, about 1.7 times apart. */
#ifndef ROOFBENCH_CLOCK_STORE_QUEUE_H
#define ROOFBENCH_CLOCK_STORE_QUEUE_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint32_t capacity; /* 0 if none was found: there is then no probe */
    uint32_t stores;   /* of the probe */
    double limit;      /* cycles, halfway between the probe's two times */
} rb_store_queue;

/* Returns the cycles that the probe takes with this many stores, without the clock's overhead. */
typedef double rb_queue_timer(void *context, uint32_t stores);

/* A core that is shared throughout shows half its capacity. This takes about half a millisecond. */
rb_store_queue rb_find_store_queue(rb_queue_timer *timer, void *context);

/* Tries more stores than the known capacity, and searches again if they fit. Returns whether it grew. */
bool rb_recheck_store_queue(rb_store_queue *queue, rb_queue_timer *timer, void *context);

#endif
