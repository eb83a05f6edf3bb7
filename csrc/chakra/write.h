/* Encodes columns as trace bytes. Writing new nodes is editing empty ones, so one routine does both jobs.
 *
 * What an edit sets is encoded as protobuf would, and every other byte of a node is kept. */
#ifndef ROOFBENCH_CHAKRA_WRITE_H
#define ROOFBENCH_CHAKRA_WRITE_H

#include "chakra/records.h"

enum { RB_MOST_EDITS = 64 };

/* Arrays are indexed by the source's nodes. */
typedef struct {
    /* One of RB_NODE_*, but neither RB_NODE_INPUTS nor RB_NODE_OUTPUTS. */
    uint32_t field;
    /* With RB_NODE_ATTRIBUTE, its name and kind. RB_KIND_ABSENT removes it, and needs no values. An attribute
     * that exists keeps its place and its other fields; a new one comes last. */
    rb_span name;
    uint32_t kind;
    /* Node i takes values[i * stride]. Numbers are as rb_column has them. A name, a string, bytes or a list's
     * message is given as the offset of its length in `texts`. */
    const uint64_t *values;
    size_t stride;
    rb_span texts;
    /* For dependencies: node i takes the values from offsets[i] up to offsets[i + 1]. */
    const int64_t *offsets;
    /* Non-zero for the nodes that this edit leaves alone. May be NULL. */
    const uint8_t *mask;
} rb_edit;

typedef struct {
    /* NULL stands for empty nodes. */
    const rb_trace *source;
    /* Row i of the output is node rows[i], or node i if this is NULL. */
    const int64_t *rows;
    size_t row_count;
    /* Up to RB_MOST_EDITS, ascending by field; no two for the same field or attribute. */
    const rb_edit *edits;
    size_t edit_count;
} rb_rewrite;

/* Fills row_count + 1 `offsets` with where each record will start, from `start` on, and where the last ends.
 * Returns the first row that would be larger than RB_LARGEST_RECORD, or row_count. */
size_t rb_rewrite_measure(const rb_rewrite *rewrite, int64_t start, int64_t *offsets);

/* Fills `out` from the first offset to the last, and stays within them even if the edits have changed. */
void rb_rewrite_write(const rb_rewrite *rewrite, const int64_t *offsets, uint8_t *out);

#endif
