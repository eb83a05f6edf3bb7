/* Reads the PyTorch profiler's JSON a piece at a time, and keeps only operators, launches and device work. */
#ifndef ROOFBENCH_KINETO_EVENTS_H
#define ROOFBENCH_KINETO_EVENTS_H

#include <stdbool.h>

#include "kineto/texts.h"

typedef enum {
    RB_EVENT_OPERATOR,
    RB_EVENT_LAUNCH,
    RB_EVENT_KERNEL,
    RB_EVENT_COPY,
    RB_EVENT_OTHER
} rb_event_kind;

/* Times are in nanoseconds. The texts are JSON, as the file has it. */
typedef struct {
    int64_t start, duration;
    int64_t correlation; /* Pairs device work with its launch; -1 if there is none. */
    int32_t kind;
    int32_t name;
    int32_t lane;      /* A process and a thread; or for device work, the device. */
    int32_t arguments; /* An operator's name, dimensions, types, values and strides; or RB_NO_TEXT. */
} rb_event;

typedef enum { RB_SCAN_BEFORE, RB_SCAN_IN_MEMBERS, RB_SCAN_IN_EVENTS, RB_SCAN_DONE } rb_scan_place;
typedef enum { RB_SCAN_OK, RB_SCAN_MALFORMED, RB_SCAN_BAD_TIME, RB_SCAN_NO_MEMORY } rb_scan_status;

/* Starts as zeros. */
typedef struct {
    rb_scan_place place;
    rb_event *events;
    size_t count, room;
    rb_texts texts;
    rb_texts members; /* The key and value of `deviceProperties` and `distributedInfo`. No others are kept. */
} rb_event_scan;

/* Sets `used` to the bytes that it has dealt with, or to the place of a fault. The next call must start with
 * the rest, which is an unfinished value. */
rb_scan_status rb_scan_events(rb_event_scan *scan, const char *text, size_t length, size_t *used);

void rb_free_event_scan(rb_event_scan *scan);

#endif
