from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

import numpy as np

cdef extern from "kineto/nesting.h" nogil:
    ctypedef struct rb_chars:
        const char *start
        size_t length

    ctypedef struct rb_texts:
        size_t used, count

    ctypedef struct rb_event:
        pass

    ctypedef struct rb_event_scan:
        int place
        rb_event *events
        size_t count
        rb_texts texts, members

    enum:
        RB_SCAN_DONE, RB_SCAN_MALFORMED, RB_SCAN_BAD_TIME, RB_SCAN_NO_MEMORY

    rb_chars rb_text(const rb_texts *, int32_t)
    int rb_scan_events(rb_event_scan *, const char *, size_t, size_t *)
    void rb_free_event_scan(rb_event_scan *)
    void rb_find_parents(const rb_event *, int64_t, int64_t, int64_t *)
    void rb_mark_ancestors(const int64_t *, int64_t, const uint8_t *, uint8_t *)
    void rb_find_innermost(const int64_t *, int64_t, const uint8_t *, int64_t *)
    void rb_find_outermost(const int64_t *, int64_t, const uint8_t *, int64_t *)

# The members of rb_event, in order.
PROFILER_EVENT = np.dtype([
    ("start", "i8"), ("duration", "i8"), ("correlation", "i8"), ("kind", "i4"), ("name", "i4"), ("lane", "i4"),
    ("arguments", "i4"),
])


cdef list text_parts(const rb_texts *texts, Py_ssize_t number):
    if not 0 <= number < <Py_ssize_t>texts.count:
        raise IndexError(number)
    cdef rb_chars text = rb_text(texts, <int32_t>number)
    return text.start[:text.length - 1].split(b"\0")


cdef class EventScanner:
    cdef rb_event_scan scan

    def __dealloc__(self):
        rb_free_event_scan(&self.scan)

    def feed(self, const uint8_t[::1] text):
        cdef size_t used, length = len(text)
        cdef int status
        with nogil:
            status = rb_scan_events(&self.scan, <const char *>&text[0], length, &used)
        if status == RB_SCAN_NO_MEMORY:
            raise MemoryError
        if status == RB_SCAN_MALFORMED:
            raise ValueError("it is not valid JSON", used)
        if status == RB_SCAN_BAD_TIME:
            raise ValueError("an event's ts or dur is missing, or is no number of microseconds", used)
        return used

    @property
    def is_done(self):
        return self.scan.place == RB_SCAN_DONE

    @property
    def kept_bytes(self):
        return self.scan.count * sizeof(rb_event) + self.scan.texts.used + self.scan.members.used

    def take_events(self):
        events = np.empty(self.scan.count, PROFILER_EVENT)
        cdef uint8_t[::1] content = events.view(np.uint8)
        if self.scan.count:
            memcpy(&content[0], self.scan.events, len(content))
        self.scan.count = 0
        return events

    def text(self, Py_ssize_t number):
        return text_parts(&self.scan.texts, number)

    def members(self):
        return [text_parts(&self.scan.members, number) for number in range(self.scan.members.count)]


def event_parents(events, int64_t slack):
    if events.dtype != PROFILER_EVENT:
        raise TypeError("these are not events")
    cdef const uint8_t[::1] content = events.view(np.uint8)
    cdef int64_t[::1] parents = np.empty(len(events), np.int64)
    rb_find_parents(<const rb_event *>&content[0], len(parents), slack, &parents[0])
    return parents.base


cdef check_nest(parents, marks):
    if len(parents) != len(marks) or not np.all((parents >= -1) & (parents < np.arange(len(parents)))):
        raise ValueError("each event needs a mark, and a parent before it")


def marked_ancestors(parents, marks):
    check_nest(parents, marks)
    cdef const int64_t[::1] above = parents
    cdef const uint8_t[::1] own = marks.view(np.uint8)
    cdef uint8_t[::1] found = np.empty(len(own) + 1, np.uint8)
    rb_mark_ancestors(&above[0], len(own), &own[0], &found[0])
    return found.base[:len(own)].view(bool)


def outermost_marked(parents, marks):
    check_nest(parents, marks)
    cdef const int64_t[::1] above = parents
    cdef const uint8_t[::1] own = marks.view(np.uint8)
    cdef int64_t[::1] found = np.empty(len(own), np.int64)
    rb_find_outermost(&above[0], len(own), &own[0], &found[0])
    return found.base


def innermost_marked_above(parents, marks):
    check_nest(parents, marks)
    cdef const int64_t[::1] above = parents
    cdef const uint8_t[::1] own = marks.view(np.uint8)
    cdef int64_t[::1] found = np.empty(len(own), np.int64)
    rb_find_innermost(&above[0], len(own), &own[0], &found[0])
    return found.base
