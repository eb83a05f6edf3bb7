#include "clock/store_queue.h"

#include <math.h>

#include "clock/sample.h"

enum { STRIDE = 4, SIZES = RB_MOST_QUEUED_STORES / STRIDE + 1, SWEEPS = 12, LEAST_CAPACITY = 16 };
/* Chains that do not overlap take twice as long as one. These are multiples of one chain's time. */
static const double OVERLAPPED = 1.6, LEAST_GAP = 0.4;

/* One reading that was rounded down or met a faster clock must not count, so this keeps the two lowest. */
typedef struct {
    double lowest, second;
} readings;

static void include(readings *kept, double cycles) {
    kept->second = fmin(kept->second, fmax(kept->lowest, cycles));
    kept->lowest = fmin(kept->lowest, cycles);
}

rb_store_queue rb_find_store_queue(rb_queue_timer *timer, void *context) {
    readings times[SIZES];
    for (uint32_t size = 0; size < SIZES; size++)
        times[size] = (readings){INFINITY, INFINITY};
    /* Sweeps spread each size's readings over time, so that all sizes meet the quietest moments. */
    for (int sweep = 0; sweep < SWEEPS; sweep++)
        for (uint32_t size = 0; size < SIZES; size++)
            include(&times[size], timer(context, size * STRIDE));

    double chain = times[0].second;
    uint32_t fitting = SIZES - 1;
    while (fitting > 0 && !(times[fitting].second < OVERLAPPED * chain))
        fitting--;
    uint32_t probed = fitting * 3 / 4, beyond = fitting + 2;
    if (fitting * STRIDE < LEAST_CAPACITY || beyond >= SIZES ||
        !(times[beyond].second - times[probed].second >= LEAST_GAP * chain))
        return (rb_store_queue){0};
    return (rb_store_queue){fitting * STRIDE, probed * STRIDE,
                            (times[probed].second + times[beyond].second) / 2};
}

bool rb_recheck_store_queue(rb_store_queue *queue, rb_queue_timer *timer, void *context) {
    uint32_t more = queue->capacity * 5 / 4;
    if (queue->capacity == 0 || more > RB_MOST_QUEUED_STORES || !(timer(context, more) < queue->limit))
        return false;
    rb_store_queue found = rb_find_store_queue(timer, context);
    if (found.capacity <= queue->capacity)
        return false;
    *queue = found;
    return true;
}
