#include "chakra/write.h"

#include "chakra/scan.h"

/* A sink counts the bytes that it is given and, unless it only measures, stores as many as fit. Where there
 * is room it stores whole words, and the next write overwrites the excess. */
typedef struct {
    bool only_measures;
    uint8_t *data;
    size_t size, capacity;
} sink;

RB_WIRE_INLINE size_t varint_size(uint64_t value) {
    return (size_t)((63 - __builtin_clzll(value | 1)) * 9 + 73) / 64;
}

RB_WIRE_INLINE bool has_room(const sink *out, size_t size) {
    return !out->only_measures && out->size + size <= out->capacity;
}

RB_WIRE_INLINE void put_fixed(sink *out, uint64_t value, size_t size) {
    value = rb_little_endian(value);
    if (has_room(out, 8))
        memcpy(out->data + out->size, &value, 8);
    else if (has_room(out, size))
        memcpy(out->data + out->size, &(uint64_t){value}, size);
    out->size += size;
}

/* Spreads the low 56 bits over eight bytes, seven bits to each. */
RB_WIRE_INLINE uint64_t spread(uint64_t bits) {
    bits = (bits & 0x000000000fffffffu) | (bits & 0x00fffffff0000000u) << 4;
    bits = (bits & 0x00003fff00003fffu) | (bits & 0x0fffc0000fffc000u) << 2;
    return (bits & 0x007f007f007f007fu) | (bits & 0x3f803f803f803f80u) << 1;
}

RB_WIRE_INLINE void put_varint(sink *out, uint64_t value) {
    if (out->only_measures) {
        out->size += varint_size(value);
    } else if (value < 0x80) {
        put_fixed(out, value, 1);
    } else {
        if (value >> 56) {
            put_fixed(out, spread(value) | RB_TOP_BITS, 8);
            value >>= 56;
        }
        size_t size = varint_size(value);
        put_fixed(out, spread(value) | RB_TOP_BITS >> 8 >> (64 - 8 * size), size);
    }
}

RB_WIRE_INLINE void put_bytes(sink *out, rb_span bytes) {
    size_t size = rb_span_size(bytes);
    if (size > 0 && has_room(out, size)) {
        uint8_t *at = out->data + out->size;
        if (size >= 8 && size <= 16) {
            memcpy(at, bytes.at, 8);
            memcpy(at + size - 8, bytes.end - 8, 8);
        } else if (size >= 4 && size < 8) {
            memcpy(at, bytes.at, 4);
            memcpy(at + size - 4, bytes.end - 4, 4);
        } else {
            memcpy(at, bytes.at, size);
        }
    }
    out->size += size;
}

RB_WIRE_INLINE void put_delimited(sink *out, uint32_t number, rb_span content) {
    put_varint(out, RB_TAG(number, RB_DELIMITED));
    put_varint(out, rb_span_size(content));
    put_bytes(out, content);
}

RB_WIRE_INLINE rb_span text_at(const rb_edit *edit, uint64_t offset) {
    rb_span text = {edit->texts.at, edit->texts.at};
    if (offset < rb_span_size(edit->texts))
        rb_read_delimited(&(rb_span){edit->texts.at + offset, edit->texts.end}, &text);
    return text;
}

RB_WIRE_INLINE uint32_t narrow_double(uint64_t bits) {
    double wide;
    memcpy(&wide, &bits, sizeof wide);
    float narrow = (float)wide;
    uint32_t narrow_bits;
    memcpy(&narrow_bits, &narrow, sizeof narrow_bits);
    return narrow_bits;
}

RB_WIRE_INLINE void put_value(sink *out, const rb_edit *edit, uint64_t value) {
    uint32_t wire_type = rb_kind_wire_type(edit->kind);
    if (wire_type == RB_DELIMITED) {
        put_delimited(out, edit->kind, text_at(edit, value));
        return;
    }
    put_varint(out, RB_TAG(edit->kind, wire_type));
    if (wire_type == RB_FIXED64)
        put_fixed(out, value, 8);
    else if (wire_type == RB_FIXED32)
        put_fixed(out, edit->kind == RB_KIND_FLOAT ? narrow_double(value) : value, 4);
    else if (edit->kind == RB_KIND_SINT32 || edit->kind == RB_KIND_SINT64)
        put_varint(out, value << 1 ^ -(value >> 63));
    else
        put_varint(out, value);
}

/* `former` is the attribute's message in the source, if it has more to keep than the name. */
RB_WIRE_INLINE void put_attribute_fields(sink *out, const rb_edit *edit, uint64_t value, rb_span former) {
    const uint8_t *start = former.at;
    if (!former.at && edit->name.at < edit->name.end)
        put_delimited(out, RB_ATTRIBUTE_NAME, edit->name);
    for (rb_field field; rb_read_field(&former, &field); start = former.at)
        if (!rb_is_value_tag(field.tag))
            put_bytes(out, (rb_span){start, former.at});
    put_value(out, edit, value);
}

/* This is not inlined and takes the sink by value, so that the caller's sink can stay in registers. */
static __attribute__((noinline)) size_t put_any_attribute(sink out, const rb_edit *edit, uint64_t value,
                                                          rb_span former) {
    sink counter = {.only_measures = true};
    put_attribute_fields(&counter, edit, value, former);
    put_varint(&out, RB_TAG(RB_NODE_ATTRIBUTE, RB_DELIMITED));
    put_varint(&out, counter.size);
    put_attribute_fields(&out, edit, value, former);
    return out.size;
}

/* The constant prefix of an integer attribute, encoded once. Only the message's length and the integer differ
 * between nodes. rb_read_named_integer is the same fast path for reading. */
typedef struct {
    /* Zero if the attribute cannot take this path. */
    size_t size;
    uint8_t bytes[32];
} attribute_head;

static attribute_head head_of(const rb_edit *edit) {
    attribute_head head = {0};
    bool is_integer =
        (edit->kind >= RB_KIND_INT32 && edit->kind <= RB_KIND_UINT64 && !rb_is_list(edit->kind)) ||
        edit->kind == RB_KIND_BOOL;
    if (edit->field != RB_NODE_ATTRIBUTE || !is_integer || edit->name.at == edit->name.end)
        return head;
    sink out = {.data = head.bytes, .capacity = sizeof head.bytes};
    put_fixed(&out, RB_TAG(RB_NODE_ATTRIBUTE, RB_DELIMITED), 2);
    put_delimited(&out, RB_ATTRIBUTE_NAME, edit->name);
    put_varint(&out, RB_TAG(edit->kind, RB_VARINT));
    head.size = out.size <= out.capacity ? out.size : 0;
    return head;
}

RB_WIRE_INLINE void put_attribute(sink *out, const rb_edit *edit, const attribute_head *head, size_t node,
                                  rb_span former) {
    if (edit->kind == RB_KIND_ABSENT)
        return;
    uint64_t value = edit->values[node * edit->stride];
    if (former.at || !head->size || !(out->only_measures || has_room(out, sizeof head->bytes))) {
        out->size = put_any_attribute(*out, edit, value, former);
        return;
    }
    size_t start = out->size;
    if (!out->only_measures)
        memcpy(out->data + start, head->bytes, sizeof head->bytes);
    out->size += head->size;
    put_varint(out, value);
    if (!out->only_measures)
        out->data[start + 1] = (uint8_t)(out->size - start - 2);
}

RB_WIRE_INLINE void put_dependencies(sink *out, const rb_edit *edit, size_t node) {
    int64_t first = edit->offsets[node], end = edit->offsets[node + 1];
    size_t size = 0;
    for (int64_t index = first; index < end; index++)
        size += varint_size(edit->values[index]);
    if (size == 0)
        return;
    put_varint(out, RB_TAG(edit->field, RB_DELIMITED));
    put_varint(out, size);
    for (int64_t index = first; index < end; index++)
        put_varint(out, edit->values[index]);
}

RB_WIRE_INLINE bool is_dependency(uint32_t number) {
    return number == RB_NODE_CTRL_DEPS || number == RB_NODE_DATA_DEPS;
}

/* A plain field that is zero or empty is left out. */
RB_WIRE_INLINE void put_plain(sink *out, const rb_edit *edit, size_t node) {
    if (is_dependency(edit->field)) {
        put_dependencies(out, edit, node);
        return;
    }
    uint64_t value = edit->values[node * edit->stride];
    if (edit->field == RB_NODE_NAME) {
        rb_span name = text_at(edit, value);
        if (name.at < name.end)
            put_delimited(out, RB_NODE_NAME, name);
    } else if (value != 0) {
        put_varint(out, RB_TAG(edit->field, RB_VARINT));
        put_varint(out, value);
    }
}

RB_WIRE_INLINE bool applies(const rb_edit *edit, size_t node) {
    return !edit->mask || !edit->mask[node];
}

/* Whether the field is one that an edit of its number replaces, and not an unknown one. */
RB_WIRE_INLINE bool is_plain_tag(uint32_t tag) {
    uint32_t number = tag >> 3, wire_type = tag & 7;
    if (is_dependency(number))
        return wire_type == RB_DELIMITED || wire_type == RB_VARINT;
    return wire_type == (number == RB_NODE_NAME ? RB_DELIMITED : RB_VARINT);
}

typedef struct {
    rb_rewrite rewrite;
    /* The edits of plain fields end here. */
    const rb_edit *attributes;
    attribute_head heads[RB_MOST_EDITS];
    int64_t *sizes;
    const int64_t *offsets;
    uint8_t *out;
} write_job;

/* Returns the edit for an attribute of the source, or NULL. Clears `message` if a new attribute would be the
 * same. */
RB_WIRE_INLINE const rb_edit *attribute_edit(const rb_edit *edit, const rb_edit *end, size_t node,
                                             rb_span *message) {
    rb_span name, varint;
    uint32_t tag;
    if (rb_read_named_integer(*message, &name, &tag, &varint) && name.at < name.end)
        *message = (rb_span){0};
    else
        name = rb_parse_attribute(*message).name;
    for (; edit < end; edit++)
        if (rb_same_bytes(edit->name, name))
            return applies(edit, node) ? edit : NULL;
    return NULL;
}

RB_WIRE_INLINE void put_node(sink *out, const write_job *job, size_t row) {
    const rb_rewrite *rewrite = &job->rewrite;
    size_t node = rewrite->rows ? (size_t)rewrite->rows[row] : row;
    const rb_edit *edits = rewrite->edits, *attributes = job->attributes, *end = edits + rewrite->edit_count;
    const rb_edit *plain = edits;
    uint64_t placed = 0;
    if (rewrite->source) {
        uint32_t replaced = 0;
        for (const rb_edit *edit = edits; edit < attributes; edit++)
            replaced |= (uint32_t)applies(edit, node) << edit->field;
        /* Neighbouring fields that stay are copied together. */
        rb_span rest = rb_trace_node(rewrite->source, node), kept = {rest.at, rest.at};
        for (rb_field field; rb_read_field(&rest, &field); kept.end = rest.at) {
            uint32_t number = field.tag >> 3;
            const rb_edit *edit = NULL;
            if (field.tag == RB_TAG(RB_NODE_ATTRIBUTE, RB_DELIMITED) && attributes < end)
                edit = attribute_edit(attributes, end, node, &field.content);
            bool is_dropped =
                edit || (number <= RB_NODE_DURATION && replaced >> number & 1 && is_plain_tag(field.tag));
            if (!is_dropped && (plain == attributes || plain->field > number))
                continue;
            put_bytes(out, kept);
            kept.at = is_dropped ? rest.at : kept.end;
            for (; plain < attributes && plain->field <= number; plain++)
                if (replaced >> plain->field & 1)
                    put_plain(out, plain, node);
            if (edit && !(placed >> (edit - edits) & 1)) {
                placed |= (uint64_t)1 << (edit - edits);
                put_attribute(out, edit, &job->heads[edit - edits], node, field.content);
            }
        }
        put_bytes(out, kept);
    }
    for (; plain < attributes; plain++)
        if (applies(plain, node))
            put_plain(out, plain, node);
    for (size_t index = (size_t)(attributes - edits); edits + index < end; index++)
        if (!(placed >> index & 1) && applies(&edits[index], node))
            put_attribute(out, &edits[index], &job->heads[index], node, (rb_span){0});
}

static void measure_range(void *context, size_t first, size_t end) {
    const write_job *job = context;
    for (size_t row = first; row < end; row++) {
        sink counter = {.only_measures = true};
        put_node(&counter, job, row);
        job->sizes[row] = (int64_t)counter.size;
    }
}

static void write_range(void *context, size_t first, size_t end) {
    const write_job *job = context;
    for (size_t row = first; row < end; row++) {
        sink out = {
            .data = job->out, .size = (size_t)job->offsets[row], .capacity = (size_t)job->offsets[end]};
        size_t record_size = (size_t)job->offsets[row + 1] - out.size, length = record_size - 1;
        while (length + varint_size(length) > record_size)
            length--;
        put_varint(&out, length);
        put_node(&out, job, row);
    }
}

static void run(write_job *job, rb_range_task *task) {
    const rb_rewrite *rewrite = &job->rewrite;
    job->attributes = rewrite->edits;
    for (size_t index = 0; index < rewrite->edit_count; index++) {
        job->attributes += rewrite->edits[index].field != RB_NODE_ATTRIBUTE;
        job->heads[index] = head_of(&rewrite->edits[index]);
    }
    rb_for_node_ranges(rewrite->row_count, task, job);
}

size_t rb_rewrite_measure(const rb_rewrite *rewrite, int64_t start, int64_t *offsets) {
    run(&(write_job){.rewrite = *rewrite, .sizes = offsets + 1}, measure_range);
    offsets[0] = start;
    for (size_t row = 0; row < rewrite->row_count; row++) {
        int64_t size = offsets[row + 1];
        if (size > RB_LARGEST_RECORD)
            return row;
        offsets[row + 1] = offsets[row] + (int64_t)varint_size((uint64_t)size) + size;
    }
    return rewrite->row_count;
}

void rb_rewrite_write(const rb_rewrite *rewrite, const int64_t *offsets, uint8_t *out) {
    run(&(write_job){.rewrite = *rewrite, .offsets = offsets, .out = out}, write_range);
}
