# Reads and writes traces. `data` and `offsets` always come from frame_trace or rewrite_trace, and rows are in range.
from cpython.bytes cimport PyBytes_AsStringAndSize
from cpython.unicode cimport PyUnicode_AsUTF8AndSize, PyUnicode_DecodeUTF8
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

import numpy


cdef extern from "chakra/scan.h" nogil:
    enum:
        RB_DELIMITED
        RB_NODE_ATTRIBUTE
        RB_KIND_STRING
        RB_KIND_BYTES
        RB_KIND_DOUBLE
        RB_LARGEST_RECORD
    ctypedef struct rb_span:
        const uint8_t *at
        const uint8_t *end
    ctypedef struct rb_field:
        uint32_t tag
        uint64_t value
        rb_span content
    ctypedef struct rb_trace_verdict:
        int fault
        size_t record
        size_t offset
    ctypedef struct rb_trace:
        const uint8_t *data
        const int64_t *offsets
        size_t count
    ctypedef struct rb_column:
        uint32_t field
        uint32_t part
        rb_span name
        uint8_t *kinds
        uint64_t *values
        uint64_t kinds_seen
    ctypedef struct rb_attribute:
        rb_span name
    rb_attribute rb_parse_attribute(rb_span)
    rb_span rb_trace_node(const rb_trace *, size_t)
    bint rb_read_field(rb_span *, rb_field *)
    bint rb_read_delimited(rb_span *, rb_span *)
    bint rb_same_bytes(rb_span, rb_span)
    rb_trace_verdict rb_trace_frame(const uint8_t *, size_t, int64_t *, size_t)
    rb_trace_verdict rb_trace_check(const rb_trace *)
    void rb_trace_scan(const rb_trace *, const int64_t *, size_t, rb_column *, size_t)
    void rb_trace_find_repeats(const rb_trace *, const rb_span *, size_t, uint8_t *)
    void rb_trace_count_dependencies(const rb_trace *, uint32_t, int64_t *)
    void rb_trace_read_dependencies(const rb_trace *, uint32_t, const int64_t *, uint64_t *)


cdef extern from "chakra/write.h" nogil:
    enum: RB_MOST_EDITS
    ctypedef struct rb_edit:
        uint32_t field
        rb_span name
        uint32_t kind
        const uint64_t *values
        size_t stride
        rb_span texts
        const int64_t *offsets
        const uint8_t *mask
    ctypedef struct rb_rewrite:
        const rb_trace *source
        const int64_t *rows
        size_t row_count
        const rb_edit *edits
        size_t edit_count
    size_t rb_rewrite_measure(const rb_rewrite *, int64_t, int64_t *)
    void rb_rewrite_write(const rb_rewrite *, const int64_t *, uint8_t *)


LARGEST_TRACE_RECORD = RB_LARGEST_RECORD
MOST_TRACE_EDITS = RB_MOST_EDITS

cdef enum:
    TEXT_CACHE_SIZE = 4096
    SMALL_NODE_BYTES = 32


cdef rb_span span_of(const uint8_t[::1] buffer) noexcept:
    return rb_span(&buffer[0], &buffer[0] + buffer.shape[0])


cdef rb_trace trace_of(const uint8_t[::1] data, const int64_t[::1] offsets) noexcept:
    return rb_trace(&data[0], &offsets[0], offsets.shape[0] - 1)


def message_fields(const uint8_t[::1] message):
    cdef rb_span rest = span_of(message), start = rest
    cdef rb_field field
    fields = []
    while rb_read_field(&rest, &field):
        is_delimited = field.tag & 7 == RB_DELIMITED
        value = (<const char *>field.content.at)[: field.value] if is_delimited else field.value
        fields.append((field.tag >> 3, field.tag & 7, value))
        start = rest
    return fields, start.end - start.at


def frame_trace(const uint8_t[::1] data, bint checks_messages):
    # Untouched pages cost nothing and real nodes are larger than this, so one pass is usually enough.
    cdef size_t capacity = data.shape[0] // SMALL_NODE_BYTES + 1
    cdef rb_trace_verdict verdict
    cdef int64_t[::1] ends
    while True:
        ends = offsets = numpy.empty(capacity, numpy.int64)
        with nogil:
            verdict = rb_trace_frame(&data[0], data.shape[0], &ends[0], capacity)
        if verdict.fault or verdict.record <= capacity:
            break
        capacity = verdict.record
    cdef rb_trace trace = rb_trace(&data[0], &ends[0], verdict.record - 1)
    if checks_messages and not verdict.fault:
        with nogil:
            verdict = rb_trace_check(&trace)
    return None if verdict.fault else offsets[: trace.count + 1], verdict.fault, verdict.record, verdict.offset


def scan_trace(const uint8_t[::1] data, const int64_t[::1] offsets, const int64_t[::1] rows, list requests):
    cdef rb_trace trace = trace_of(data, offsets)
    cdef const int64_t *chosen = NULL
    if rows is not None:
        chosen = &rows[0]
    cdef size_t row_count = trace.count if rows is None else rows.shape[0], count = len(requests), index
    cdef uint8_t[::1] kinds
    cdef uint64_t[::1] values
    arrays = [(numpy.empty(row_count, numpy.uint8), numpy.empty(row_count, numpy.uint64)) for _ in requests]
    cdef rb_column *columns = <rb_column *>calloc(count + 1, sizeof(rb_column))
    if columns == NULL:
        raise MemoryError
    try:
        for index in range(count):
            field, part, name = requests[index]
            kinds, values = arrays[index]
            columns[index] = rb_column(field, part, span_of(name), &kinds[0], &values[0], 0)
        with nogil:
            rb_trace_scan(&trace, chosen, row_count, columns, count)
        return [(*arrays[index], columns[index].kinds_seen) for index in range(count)]
    finally:
        free(columns)


def trace_dependencies(const uint8_t[::1] data, const int64_t[::1] offsets, uint32_t field):
    cdef rb_trace trace = trace_of(data, offsets)
    starts = numpy.empty(trace.count + 1, numpy.int64)
    cdef int64_t[::1] start_view = starts
    with nogil:
        rb_trace_count_dependencies(&trace, field, &start_view[0])
    ids = numpy.empty(start_view[trace.count], numpy.uint64)
    cdef uint64_t[::1] id_view = ids
    with nogil:
        rb_trace_read_dependencies(&trace, field, &start_view[0], &id_view[0])
    return starts, ids


cdef size_t text_slot(rb_span text) noexcept:
    """Hashes the last bytes, since names often share a prefix."""
    cdef uint64_t mixed = text.end - text.at
    cdef const uint8_t *at = text.at if mixed <= 24 else text.end - 24
    while at < text.end:
        mixed = mixed * 31 + at[0]
        at += 1
    return mixed % TEXT_CACHE_SIZE


def unpack_texts(const uint8_t[::1] data, const uint8_t[::1] kinds, const uint64_t[::1] values):
    cdef rb_span whole = span_of(data), rest, text
    # Traces repeat a few names and shapes many times over, so equal strings share an object where they can.
    cdef rb_span[TEXT_CACHE_SIZE] spans
    memset(spans, 0, sizeof(spans))
    cdef list cached = [""] * TEXT_CACHE_SIZE, texts = [""] * kinds.shape[0]
    cdef Py_ssize_t row
    cdef size_t slot
    for row in range(kinds.shape[0]):
        if kinds[row] < RB_KIND_DOUBLE or (kinds[row] % 2 and kinds[row] < RB_KIND_STRING):
            continue
        rest = rb_span(whole.at + min(values[row], <uint64_t>data.shape[0]), whole.end)
        if not rb_read_delimited(&rest, &text):
            raise ValueError("no text starts at this offset")
        if kinds[row] != RB_KIND_STRING:
            texts[row] = (<const char *>text.at)[: text.end - text.at]
            continue
        slot = text_slot(text)
        if not rb_same_bytes(spans[slot], text):
            spans[slot] = text
            cached[slot] = PyUnicode_DecodeUTF8(<const char *>text.at, text.end - text.at, NULL)
        texts[row] = cached[slot]
    return texts


def trace_repeats(const uint8_t[::1] data, const int64_t[::1] offsets, list names):
    cdef rb_trace trace = trace_of(data, offsets)
    cdef rb_span[64] spans
    cdef size_t index, name_count = len(names)
    if name_count > 64:
        raise ValueError("too many names")
    for index in range(name_count):
        spans[index] = span_of(names[index])
    marks = numpy.empty(trace.count, numpy.uint8)
    cdef uint8_t[::1] mark_view = marks
    with nogil:
        rb_trace_find_repeats(&trace, &spans[0], name_count, &mark_view[0])
    return marks


def trace_attribute_names(const uint8_t[::1] data, const int64_t[::1] offsets):
    cdef rb_trace trace = trace_of(data, offsets)
    cdef rb_span[TEXT_CACHE_SIZE] spans
    memset(spans, 0, sizeof(spans))
    cdef rb_span rest, name
    cdef rb_field field
    cdef size_t node, slot
    cdef dict names = {}
    for node in range(trace.count):
        rest = rb_trace_node(&trace, node)
        while rb_read_field(&rest, &field):
            if field.tag != RB_NODE_ATTRIBUTE << 3 | RB_DELIMITED:
                continue
            name = rb_parse_attribute(field.content).name
            slot = text_slot(name)
            if spans[slot].at == NULL or not rb_same_bytes(spans[slot], name):
                spans[slot] = name
                names[PyUnicode_DecodeUTF8(<const char *>name.at, name.end - name.at, NULL)] = None
    return list(names)


cdef const char *text_bytes(text, bint is_string, Py_ssize_t *size) except NULL:
    cdef char *start
    if not (isinstance(text, str) if is_string else isinstance(text, bytes)):
        raise TypeError(f"{text!r:.60} is not {'a string' if is_string else 'bytes'}")
    if is_string:
        return PyUnicode_AsUTF8AndSize(text, size)
    PyBytes_AsStringAndSize(text, &start, size)
    return start


def pack_texts(tuple texts, bint is_string):
    cdef Py_ssize_t size, total = 0, row
    cdef const char *start
    cdef size_t length
    for text in texts:
        text_bytes(text, is_string, &size)
        total += size + 1
        while size >= 0x80:
            size >>= 7
            total += 1
    packed, starts = numpy.empty(total, numpy.uint8), numpy.empty(len(texts), numpy.uint64)
    cdef uint8_t[::1] out = packed
    cdef uint64_t[::1] start_view = starts
    total = 0
    for row in range(len(texts)):
        start = text_bytes(texts[row], is_string, &size)
        start_view[row] = total
        length = size
        while length >= 0x80:
            out[total] = length & 0x7F | 0x80
            length >>= 7
            total += 1
        out[total] = length
        memcpy(&out[total] + 1, start, size)
        total += size + 1
    return packed, starts


cdef rb_edit edit_of(tuple description) except *:
    cdef const uint64_t[::1] values
    cdef const int64_t[::1] offsets
    cdef const uint8_t[::1] mask
    field, name, kind, values, texts, offsets, mask = description
    cdef rb_edit edit = rb_edit(
        field, span_of(name), kind, &values[0], values.shape[0] != 1, span_of(texts), NULL, NULL
    )
    if offsets is not None:
        edit.offsets = &offsets[0]
    if mask is not None:
        edit.mask = &mask[0]
    return edit


def rewrite_trace(source, const int64_t[::1] rows, size_t row_count, bytes prefix, list descriptions):
    cdef rb_trace trace
    cdef rb_edit[RB_MOST_EDITS] edits
    if len(descriptions) > RB_MOST_EDITS:
        raise ValueError("too many edits")
    cdef size_t index
    for index in range(len(descriptions)):
        edits[index] = edit_of(tuple(descriptions[index]))
    cdef rb_rewrite rewrite = rb_rewrite(NULL, NULL, row_count, &edits[0], len(descriptions))
    if source is not None:
        trace = trace_of(source[0], source[1])
        rewrite.source = &trace
    if rows is not None:
        rewrite.rows = &rows[0]

    offsets = numpy.empty(row_count + 1, numpy.int64)
    cdef int64_t[::1] offset_view = offsets
    cdef int64_t start = len(prefix)
    with nogil:
        index = rb_rewrite_measure(&rewrite, start, &offset_view[0])
    if index < row_count:
        raise OverflowError(index)
    data = numpy.empty(offset_view[row_count], numpy.uint8)
    cdef uint8_t[::1] out = data
    memcpy(&out[0], <const char *>prefix, start)
    with nogil:
        rb_rewrite_write(&rewrite, &offset_view[0], &out[0])
    return data, offsets
