#include "kineto/events.h"

#include <stdlib.h>

#include "kineto/json.h"

enum { NAME, DIMENSIONS, TYPES, VALUES, STRIDES, ARGUMENT_PARTS };
enum { NANOSECOND_DIGITS = 3 };

typedef struct {
    rb_event_kind kind;
    rb_chars phase, lane[2], start, duration, correlation, device, arguments[ARGUMENT_PARTS];
} fields;

/* The capitalised names are those of 2021. */
static rb_event_kind kind_of(rb_chars category) {
    if (JSON_IS(category, "cpu_op") || JSON_IS(category, "Operator"))
        return RB_EVENT_OPERATOR;
    if (JSON_IS(category, "cuda_runtime") || JSON_IS(category, "cuda_driver") || JSON_IS(category, "Runtime"))
        return RB_EVENT_LAUNCH;
    if (JSON_IS(category, "kernel") || JSON_IS(category, "Kernel"))
        return RB_EVENT_KERNEL;
    if (JSON_IS(category, "gpu_memcpy") || JSON_IS(category, "gpu_memset") || JSON_IS(category, "Memcpy") ||
        JSON_IS(category, "Memset"))
        return RB_EVENT_COPY;
    return RB_EVENT_OTHER;
}

static bool read_arguments(json_cursor *json, fields *event) {
    for (rb_chars key, value; !json_take(json, '}');) {
        if (!json_key(json, &key) || !json_value(json, &value))
            return false;
        if (JSON_IS(key, "correlation"))
            event->correlation = value;
        else if (JSON_IS(key, "device"))
            event->device = value;
        else if (JSON_IS(key, "Input Dims") || JSON_IS(key, "Input dims"))
            event->arguments[DIMENSIONS] = value;
        else if (JSON_IS(key, "Input type"))
            event->arguments[TYPES] = value;
        else if (JSON_IS(key, "Concrete Inputs"))
            event->arguments[VALUES] = value;
        else if (JSON_IS(key, "Input Strides"))
            event->arguments[STRIDES] = value;
    }
    return true;
}

static bool read_fields(json_cursor *json, fields *event) {
    if (!json_take(json, '{'))
        return false;
    for (rb_chars key, value; !json_take(json, '}');) {
        if (!json_key(json, &key))
            return false;
        if (JSON_IS(key, "args") && json_take(json, '{')) {
            if (!read_arguments(json, event))
                return false;
        } else if (!json_value(json, &value)) {
            return false;
        } else if (JSON_IS(key, "cat")) {
            if ((event->kind = kind_of(value)) == RB_EVENT_OTHER)
                return json_skip_nested(json, 1);
        } else if (JSON_IS(key, "ph")) {
            event->phase = value;
        } else if (JSON_IS(key, "name")) {
            event->arguments[NAME] = value;
        } else if (JSON_IS(key, "pid")) {
            event->lane[0] = value;
        } else if (JSON_IS(key, "tid")) {
            event->lane[1] = value;
        } else if (JSON_IS(key, "ts")) {
            event->start = value;
        } else if (JSON_IS(key, "dur")) {
            event->duration = value;
        }
    }
    return true;
}

static rb_scan_status keep_event(rb_event_scan *scan, const fields *found) {
    rb_event event = {.kind = (int32_t)found->kind, .correlation = -1, .arguments = RB_NO_TEXT};
    if (!json_scaled(found->start, NANOSECOND_DIGITS, &event.start) ||
        (found->duration.length && !json_scaled(found->duration, NANOSECOND_DIGITS, &event.duration)))
        return RB_SCAN_BAD_TIME;
    if (found->correlation.length)
        json_scaled(found->correlation, 0, &event.correlation);

    rb_texts *texts = &scan->texts;
    event.name = rb_number_text(texts, found->arguments, 1);
    if (found->kind == RB_EVENT_OPERATOR || found->kind == RB_EVENT_LAUNCH)
        event.lane = rb_number_text(texts, found->lane, 2);
    else
        event.lane = rb_number_text(texts, found->device.length ? &found->device : found->lane, 1);
    if (found->kind == RB_EVENT_OPERATOR && found->arguments[DIMENSIONS].length &&
        (event.arguments = rb_number_text(texts, found->arguments, ARGUMENT_PARTS)) == RB_NO_TEXT)
        return RB_SCAN_NO_MEMORY;
    if (event.name == RB_NO_TEXT || event.lane == RB_NO_TEXT)
        return RB_SCAN_NO_MEMORY;

    if (scan->count == scan->room) {
        size_t room = 2 * scan->room + 1024;
        rb_event *events = realloc(scan->events, room * sizeof *events);
        if (!events)
            return RB_SCAN_NO_MEMORY;
        scan->events = events;
        scan->room = room;
    }
    scan->events[scan->count++] = event;
    return RB_SCAN_OK;
}

static rb_scan_status read_event(rb_event_scan *scan, json_cursor *json) {
    json_take(json, ',');
    if (json_take(json, ']')) {
        scan->place = RB_SCAN_IN_MEMBERS;
        return RB_SCAN_OK;
    }
    fields event = {.kind = RB_EVENT_OTHER};
    if (!read_fields(json, &event))
        return RB_SCAN_MALFORMED;
    return event.kind != RB_EVENT_OTHER && JSON_IS(event.phase, "X") ? keep_event(scan, &event) : RB_SCAN_OK;
}

static rb_scan_status read_member(rb_event_scan *scan, json_cursor *json) {
    rb_chars member[2];
    if (json_take(json, '}')) {
        scan->place = RB_SCAN_DONE;
        return RB_SCAN_OK;
    }
    if (!json_key(json, &member[0]))
        return RB_SCAN_MALFORMED;
    if (JSON_IS(member[0], "traceEvents") && json_take(json, '[')) {
        scan->place = RB_SCAN_IN_EVENTS;
        return RB_SCAN_OK;
    }
    if (!json_value(json, &member[1]))
        return RB_SCAN_MALFORMED;
    bool is_wanted = JSON_IS(member[0], "deviceProperties") || JSON_IS(member[0], "distributedInfo");
    return is_wanted && rb_number_text(&scan->members, member, 2) == RB_NO_TEXT ? RB_SCAN_NO_MEMORY
                                                                                : RB_SCAN_OK;
}

static rb_scan_status read_next(rb_event_scan *scan, json_cursor *json) {
    if (scan->place == RB_SCAN_IN_EVENTS)
        return read_event(scan, json);
    if (scan->place == RB_SCAN_IN_MEMBERS)
        return read_member(scan, json);
    if (scan->place == RB_SCAN_DONE || !json_take(json, '{'))
        return RB_SCAN_MALFORMED;
    scan->place = RB_SCAN_IN_MEMBERS;
    return RB_SCAN_OK;
}

rb_scan_status rb_scan_events(rb_event_scan *scan, const char *text, size_t length, size_t *used) {
    json_cursor json = {text, text + length};
    for (;;) {
        json_peek(&json);
        *used = (size_t)(json.at - text);
        rb_scan_status status = read_next(scan, &json);
        if (status == RB_SCAN_MALFORMED && json.at == json.end)
            return RB_SCAN_OK;
        if (status != RB_SCAN_OK) {
            *used = (size_t)(json.at - text);
            return status;
        }
    }
}

void rb_free_event_scan(rb_event_scan *scan) {
    free(scan->events);
    rb_free_texts(&scan->texts);
    rb_free_texts(&scan->members);
    *scan = (rb_event_scan){0};
}
