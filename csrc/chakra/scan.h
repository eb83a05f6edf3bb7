/* Decodes trace bytes into columns. Where a message repeats a field, or a node an attribute, the last one
 * counts. */
#ifndef ROOFBENCH_CHAKRA_SCAN_H
#define ROOFBENCH_CHAKRA_SCAN_H

#include "chakra/records.h"

typedef struct {
    /* One of RB_NODE_*, but not a list of dependencies. */
    uint32_t field;
    /* With RB_NODE_INPUTS and RB_NODE_OUTPUTS, one of RB_IO_*. */
    uint32_t part;
    /* With RB_NODE_ATTRIBUTE, its name. */
    rb_span name;

    /* For each row, the kind in which the node holds the value. */
    uint8_t *kinds;
    /* For each row: an integer, extended to 64 bits by its kind's sign; the bits of a double, also for a
     * float; for a string or bytes, the offset of its length in the data; for a list, that of the whole
     * attribute. Zero where there is no value. */
    uint64_t *values;
    /* Gets bit k set if some row has kind k. */
    uint64_t kinds_seen;
} rb_column;

/* Fills every column in one pass. Row i is node rows[i], or node i if `rows` is NULL. */
void rb_trace_scan(const rb_trace *trace, const int64_t *rows, size_t row_count, rb_column *columns,
                   size_t column_count);

/* `field` is RB_NODE_DATA_DEPS or RB_NODE_CTRL_DEPS. The first call fills count + 1 `offsets`, of which the
 * last is the number of `ids` that the second one fills. */
void rb_trace_count_dependencies(const rb_trace *trace, uint32_t field, int64_t *offsets);
void rb_trace_read_dependencies(const rb_trace *trace, uint32_t field, const int64_t *offsets, uint64_t *ids);

/* Marks each node that has an attribute twice, among at most 64 `names`. */
void rb_trace_find_repeats(const rb_trace *trace, const rb_span *names, size_t name_count, uint8_t *marks);

typedef struct {
    rb_span name;
    /* Its tag is 0 if the attribute has no value. */
    rb_field value;
} rb_attribute;

rb_attribute rb_parse_attribute(rb_span message);

RB_WIRE_INLINE bool rb_same_bytes(rb_span first, rb_span second) {
    size_t size = rb_span_size(first);
    if (size != rb_span_size(second))
        return false;
    /* Most names fit two overlapping words, which saves a call to memcmp. */
    if (size >= 8 && size <= 16)
        return !memcmp(first.at, second.at, 8) && !memcmp(first.end - 8, second.end - 8, 8);
    if (size >= 4 && size < 8)
        return !memcmp(first.at, second.at, 4) && !memcmp(first.end - 4, second.end - 4, 4);
    return size == 0 || !memcmp(first.at, second.at, size);
}

#endif
