/* A trace's framing: a header, then nodes, each after its length as a varint.
 *
 * The caller owns all memory. Every function in this folder is thread-safe, and those that visit nodes run
 * on the thread pool. */
#ifndef ROOFBENCH_CHAKRA_RECORDS_H
#define ROOFBENCH_CHAKRA_RECORDS_H

#include "chakra/wire.h"

enum { RB_LARGEST_RECORD = 64 << 20 };

typedef enum {
    RB_TRACE_SOUND,
    RB_TRACE_CUT_OFF,
    RB_TRACE_TOO_LARGE,
    /* Two empty nodes in a row, which is what a stretch of zero bytes looks like. */
    RB_TRACE_ZEROS,
    RB_TRACE_MALFORMED,
    RB_TRACE_NOT_UTF8,
    RB_TRACE_SECOND_HEADER,
} rb_trace_fault;

typedef struct {
    rb_trace_fault fault;
    /* The record at fault, where the header is 0, and the offset of its length. */
    size_t record, offset;
} rb_trace_verdict;

typedef struct {
    const uint8_t *data;
    /* count + 1 entries: where each node's length starts, then the size of the data. */
    const int64_t *offsets;
    size_t count;
} rb_trace;

/* Walks the records' length prefixes. If the framing is valid, the verdict's `record` is the number of
 * records, and `offsets` gets the end of each, as an rb_trace needs them, up to `capacity`. */
rb_trace_verdict rb_trace_frame(const uint8_t *data, size_t size, int64_t *offsets, size_t capacity);

/* Finds the first record that protobuf could not parse. On a trace that fails this, the other functions give
 * meaningless values, but stay within their buffers. */
rb_trace_verdict rb_trace_check(const rb_trace *trace);

/* Returns a node's message, without its length. */
RB_WIRE_INLINE rb_span rb_trace_node(const rb_trace *trace, size_t node) {
    rb_span record = {trace->data + trace->offsets[node], trace->data + trace->offsets[node + 1]};
    uint64_t length;
    rb_read_varint(&record, RB_LONGEST_VARINT32, &length);
    return record;
}

/* Calls `task` on ranges that together cover 0 to `count`, on several threads if that is worth it. */
typedef void rb_range_task(void *context, size_t first, size_t end);
void rb_for_node_ranges(size_t count, rb_range_task *task, void *context);

#endif
