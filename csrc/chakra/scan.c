#include "chakra/scan.h"

typedef struct {
    const rb_trace *trace;
    const int64_t *rows;
    rb_column *columns;
    size_t column_count;
    /* Bit n is set if a column wants the node's field n. */
    uint32_t wanted;
    /* Likewise for the sizes of the attributes' names, modulo 64. */
    uint64_t name_sizes;
} scan_job;

rb_attribute rb_parse_attribute(rb_span message) {
    rb_attribute attribute = {.name = {message.at, message.at}};
    for (rb_field field; rb_read_field(&message, &field);) {
        if (field.tag == RB_TAG(RB_ATTRIBUTE_NAME, RB_DELIMITED))
            attribute.name = field.content;
        else if (rb_is_value_tag(field.tag))
            attribute.value = field;
    }
    return attribute;
}

RB_WIRE_INLINE uint64_t extend_sign(uint64_t bits) {
    return ((bits & UINT32_MAX) ^ 0x80000000u) - 0x80000000u;
}

RB_WIRE_INLINE uint64_t from_zigzag(uint64_t bits) {
    return bits >> 1 ^ -(bits & 1);
}

RB_WIRE_INLINE uint64_t widen_float(uint32_t bits) {
    float narrow;
    memcpy(&narrow, &bits, sizeof narrow);
    double wide = narrow;
    uint64_t wide_bits;
    memcpy(&wide_bits, &wide, sizeof wide_bits);
    return wide_bits;
}

static uint64_t column_value(const rb_trace *trace, uint32_t kind, uint64_t bits, const uint8_t *payload) {
    switch (kind) {
    case RB_KIND_INT32:
    case RB_KIND_SFIXED32:
        return extend_sign(bits);
    case RB_KIND_UINT32:
        return bits & UINT32_MAX;
    case RB_KIND_SINT32:
        return from_zigzag(bits & UINT32_MAX);
    case RB_KIND_SINT64:
        return from_zigzag(bits);
    case RB_KIND_BOOL:
        return bits != 0;
    case RB_KIND_FLOAT:
        return widen_float((uint32_t)bits);
    default:
        return rb_is_list(kind) || kind >= RB_KIND_STRING ? (uint64_t)(payload - trace->data) : bits;
    }
}

RB_WIRE_INLINE void store(const scan_job *job, const rb_column *column, size_t row, uint32_t kind,
                          const rb_field *field) {
    bool is_ready = kind == RB_KIND_INT64 || kind == RB_KIND_UINT64;
    column->values[row] =
        is_ready ? field->value : column_value(job->trace, kind, field->value, field->payload);
    column->kinds[row] = (uint8_t)kind;
}

static void scan_any_attribute(const scan_job *job, size_t row, const uint8_t *payload, rb_span message) {
    rb_attribute attribute = rb_parse_attribute(message);
    uint32_t kind = attribute.value.tag ? attribute.value.tag >> 3 : RB_KIND_NO_VALUE;
    if (rb_is_list(kind))
        attribute.value.payload = payload;
    for (const rb_column *column = job->columns; column < job->columns + job->column_count; column++) {
        if (column->field != RB_NODE_ATTRIBUTE || !rb_same_bytes(column->name, attribute.name))
            continue;
        store(job, column, row, kind, &attribute.value);
    }
}

RB_WIRE_INLINE void scan_attribute(const scan_job *job, size_t row, const uint8_t *payload, rb_span message) {
    rb_span name, varint;
    uint32_t tag;
    if (!rb_read_named_integer(message, &name, &tag, &varint)) {
        scan_any_attribute(job, row, payload, message);
        return;
    }
    if (!(job->name_sizes >> rb_span_size(name) % 64 & 1))
        return;
    for (const rb_column *column = job->columns; column < job->columns + job->column_count; column++)
        if (rb_same_bytes(column->name, name) && column->field == RB_NODE_ATTRIBUTE)
            store(job, column, row, tag >> 3, &(rb_field){.value = rb_named_integer(varint)});
}

static void scan_io(const scan_job *job, size_t row, uint32_t number, rb_span io) {
    for (rb_field part; rb_read_field(&io, &part);)
        for (const rb_column *column = job->columns; column < job->columns + job->column_count; column++)
            if (column->field == number && part.tag == RB_TAG(column->part, RB_DELIMITED))
                store(job, column, row, RB_KIND_STRING, &part);
}

RB_WIRE_INLINE void scan_plain(const scan_job *job, size_t row, uint32_t kind, const rb_field *field) {
    for (const rb_column *column = job->columns; column < job->columns + job->column_count; column++)
        if (column->field == field->tag >> 3)
            store(job, column, row, kind, field);
}

RB_WIRE_INLINE void scan_node(const scan_job *job, size_t row, rb_span node) {
    while (node.at < node.end) {
        rb_span attribute;
        rb_field field;
        if (rb_read_short(&node, RB_TAG(RB_NODE_ATTRIBUTE, RB_DELIMITED), &attribute)) {
            if (job->wanted >> RB_NODE_ATTRIBUTE & 1)
                scan_attribute(job, row, attribute.at - 1, attribute);
            continue;
        }
        if (!rb_read_field(&node, &field))
            return;
        uint32_t number = field.tag >> 3;
        if (number > RB_NODE_ATTRIBUTE || !(job->wanted >> number & 1))
            continue;
        if (field.tag == RB_TAG(RB_NODE_ATTRIBUTE, RB_DELIMITED))
            scan_any_attribute(job, row, field.payload, field.content);
        else if (field.tag == RB_TAG(RB_NODE_ID, RB_VARINT) ||
                 field.tag == RB_TAG(RB_NODE_START, RB_VARINT) ||
                 field.tag == RB_TAG(RB_NODE_DURATION, RB_VARINT))
            scan_plain(job, row, RB_KIND_UINT64, &field);
        else if (field.tag == RB_TAG(RB_NODE_TYPE, RB_VARINT))
            scan_plain(job, row, RB_KIND_INT32, &field);
        else if (field.tag == RB_TAG(RB_NODE_NAME, RB_DELIMITED))
            scan_plain(job, row, RB_KIND_STRING, &field);
        else if (field.tag == RB_TAG(RB_NODE_INPUTS, RB_DELIMITED) ||
                 field.tag == RB_TAG(RB_NODE_OUTPUTS, RB_DELIMITED))
            scan_io(job, row, number, field.content);
    }
}

static void scan_range(void *context, size_t first, size_t end) {
    const scan_job job = *(const scan_job *)context;
    for (rb_column *column = job.columns; column < job.columns + job.column_count; column++) {
        memset(column->kinds + first, RB_KIND_ABSENT, end - first);
        memset(column->values + first, 0, (end - first) * sizeof *column->values);
    }
    for (size_t row = first; row < end; row++)
        scan_node(&job, row, rb_trace_node(job.trace, job.rows ? (size_t)job.rows[row] : row));
    for (rb_column *column = job.columns; column < job.columns + job.column_count; column++) {
        uint64_t seen = 0;
        for (size_t row = first; row < end; row++)
            seen |= (uint64_t)1 << column->kinds[row];
        __atomic_fetch_or(&column->kinds_seen, seen, __ATOMIC_RELAXED);
    }
}

void rb_trace_scan(const rb_trace *trace, const int64_t *rows, size_t row_count, rb_column *columns,
                   size_t column_count) {
    scan_job job = {trace, rows, columns, column_count, 0, 0};
    for (size_t index = 0; index < column_count; index++) {
        columns[index].kinds_seen = 0;
        job.name_sizes |= (uint64_t)1 << rb_span_size(columns[index].name) % 64;
        job.wanted |= 1u << columns[index].field;
    }
    rb_for_node_ranges(row_count, scan_range, &job);
}

typedef struct {
    const rb_trace *trace;
    uint32_t field;
    int64_t *counts;
    const int64_t *offsets;
    uint64_t *ids;
} dependency_job;

/* Returns how many there are, and stores them unless `ids` is NULL. They may be packed, unpacked or both. */
RB_WIRE_INLINE int64_t read_dependencies(rb_span node, uint32_t number, uint64_t *ids) {
    int64_t count = 0;
    for (rb_field field; node.at < node.end;) {
        if (rb_read_short(&node, RB_TAG(RB_NODE_ATTRIBUTE, RB_DELIMITED), &field.content))
            continue;
        if (!rb_read_field(&node, &field))
            break;
        if (field.tag != RB_TAG(number, RB_DELIMITED) && field.tag != RB_TAG(number, RB_VARINT))
            continue;
        rb_span numbers = {(field.tag & 7) == RB_VARINT ? field.payload : field.content.at, node.at};
        for (uint64_t id; rb_read_varint(&numbers, RB_LONGEST_VARINT, &id); count++)
            if (ids)
                ids[count] = id;
    }
    return count;
}

static void count_range(void *context, size_t first, size_t end) {
    const dependency_job *job = context;
    for (size_t node = first; node < end; node++)
        job->counts[node] = read_dependencies(rb_trace_node(job->trace, node), job->field, NULL);
}

static void read_range(void *context, size_t first, size_t end) {
    const dependency_job *job = context;
    for (size_t node = first; node < end; node++)
        if (job->offsets[node] < job->offsets[node + 1])
            read_dependencies(rb_trace_node(job->trace, node), job->field, job->ids + job->offsets[node]);
}

void rb_trace_count_dependencies(const rb_trace *trace, uint32_t field, int64_t *offsets) {
    rb_for_node_ranges(trace->count, count_range, &(dependency_job){trace, field, offsets + 1, NULL, NULL});
    offsets[0] = 0;
    for (size_t node = 0; node < trace->count; node++)
        offsets[node + 1] += offsets[node];
}

void rb_trace_read_dependencies(const rb_trace *trace, uint32_t field, const int64_t *offsets,
                                uint64_t *ids) {
    rb_for_node_ranges(trace->count, read_range, &(dependency_job){trace, field, NULL, offsets, ids});
}

typedef struct {
    const rb_trace *trace;
    const rb_span *names;
    size_t name_count;
    uint8_t *marks;
} repeat_job;

static bool has_repeat(const repeat_job *job, rb_span node) {
    uint64_t seen = 0;
    for (rb_field field; rb_read_field(&node, &field);) {
        if (field.tag != RB_TAG(RB_NODE_ATTRIBUTE, RB_DELIMITED))
            continue;
        rb_span name, varint;
        uint32_t tag;
        if (!rb_read_named_integer(field.content, &name, &tag, &varint))
            name = rb_parse_attribute(field.content).name;
        size_t index = 0;
        while (index < job->name_count && !rb_same_bytes(name, job->names[index]))
            index++;
        uint64_t bit = index < job->name_count ? (uint64_t)1 << index : 0;
        if (seen & bit)
            return true;
        seen |= bit;
    }
    return false;
}

static void repeat_range(void *context, size_t first, size_t end) {
    const repeat_job *job = context;
    for (size_t node = first; node < end; node++)
        job->marks[node] = has_repeat(job, rb_trace_node(job->trace, node));
}

void rb_trace_find_repeats(const rb_trace *trace, const rb_span *names, size_t name_count, uint8_t *marks) {
    rb_for_node_ranges(trace->count, repeat_range, &(repeat_job){trace, names, name_count, marks});
}
