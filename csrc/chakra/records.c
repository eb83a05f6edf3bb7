#include "chakra/records.h"

#include <stdatomic.h>

#include "platform/affinity.h"
#include "platform/pool.h"

enum { NODES_PER_TASK = 16384, PREFETCH_BYTES = 2048 };

typedef struct {
    size_t count;
    rb_range_task *task;
    void *context;
} range_job;

static void run_range(void *context, size_t index, int worker) {
    (void)worker;
    const range_job *job = context;
    size_t first = index * NODES_PER_TASK;
    job->task(job->context, first, job->count - first < NODES_PER_TASK ? job->count : first + NODES_PER_TASK);
}

void rb_for_node_ranges(size_t count, rb_range_task *task, void *context) {
    size_t tasks = (count + NODES_PER_TASK - 1) / NODES_PER_TASK;
    size_t threads = tasks > 1 ? (size_t)rb_allowed_cpus(NULL, 0) : 1;
    threads = threads < RB_MAX_THREADS ? threads : RB_MAX_THREADS;
    rb_parallel_for(tasks, (int)threads, run_range, &(range_job){count, task, context});
}

rb_trace_verdict rb_trace_frame(const uint8_t *data, size_t size, int64_t *offsets, size_t capacity) {
    rb_span rest = {data, data + size};
    size_t record = 0, previous = 0;
    bool follows_empty_node = false;
    do {
        size_t offset = (size_t)(rest.at - data);
        /* Each length depends on the one before, so only a prefetch lets the loads overlap. */
        if (size - offset > PREFETCH_BYTES)
            __builtin_prefetch(rest.at + PREFETCH_BYTES);
        uint64_t length;
        if (!rb_read_varint(&rest, RB_LONGEST_VARINT32, &length))
            return (rb_trace_verdict){
                size - offset < RB_LONGEST_VARINT32 ? RB_TRACE_CUT_OFF : RB_TRACE_MALFORMED, record, offset};
        if (length > RB_LARGEST_RECORD)
            return (rb_trace_verdict){RB_TRACE_TOO_LARGE, record, offset};
        if (length > rb_span_size(rest))
            return (rb_trace_verdict){RB_TRACE_CUT_OFF, record, offset};
        if (length == 0 && follows_empty_node)
            return (rb_trace_verdict){RB_TRACE_ZEROS, record - 1, previous};
        follows_empty_node = length == 0 && record > 0;
        previous = offset;
        rest.at += length;
        if (record < capacity)
            offsets[record] = rest.at - data;
        record++;
    } while (rest.at < rest.end);
    return (rb_trace_verdict){RB_TRACE_SOUND, record, size};
}

static bool is_utf8(rb_span text) {
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
    while (text.at < text.end) {
        uint32_t letter = *text.at++;
        if (letter < 0x80)
            continue;
        size_t more = letter >= 0xf0 ? 3 : letter >= 0xe0 ? 2 : 1;
        if (letter < 0xc0 || letter > 0xf4 || rb_span_size(text) < more)
            return false;
        letter &= 0x3fu >> more;
        for (size_t index = 0; index < more; index++) {
            if ((*text.at & 0xc0) != 0x80)
                return false;
            letter = letter << 6 | (*text.at++ & 0x3f);
        }
        if (letter < least[more] || letter > 0x10ffff || (letter >= 0xd800 && letter <= 0xdfff))
            return false;
    }
    return true;
}

RB_WIRE_INLINE rb_trace_fault check_text(rb_span text) {
    uint64_t all = 0;
    if (rb_span_size(text) >= 8) {
        all = rb_load_word(text.at) | rb_load_word(text.end - 8);
        for (const uint8_t *at = text.at + 8; at < text.end - 8; at += 8)
            all |= rb_load_word(at);
    } else {
        for (const uint8_t *at = text.at; at < text.end; at++)
            all |= *at;
    }
    return (all & RB_TOP_BITS) == 0 || is_utf8(text) ? RB_TRACE_SOUND : RB_TRACE_NOT_UTF8;
}

RB_WIRE_INLINE rb_trace_fault check_packed(rb_span numbers, uint32_t wire_type) {
    if (wire_type != RB_VARINT)
        return rb_span_size(numbers) % (wire_type == RB_FIXED32 ? 4 : 8) ? RB_TRACE_MALFORMED
                                                                         : RB_TRACE_SOUND;
    for (uint64_t number; numbers.at < numbers.end;)
        if (!rb_read_varint(&numbers, RB_LONGEST_VARINT, &number))
            return RB_TRACE_MALFORMED;
    return RB_TRACE_SOUND;
}

static rb_trace_fault check_list(rb_span list, uint32_t item_kind) {
    rb_trace_fault fault = RB_TRACE_SOUND;
    for (rb_field field; !fault && list.at < list.end;) {
        if (!rb_read_field(&list, &field))
            return RB_TRACE_MALFORMED;
        if (field.tag != RB_TAG(RB_LIST_VALUES, RB_DELIMITED) || item_kind == RB_KIND_BYTES)
            continue;
        fault = item_kind == RB_KIND_STRING ? check_text(field.content)
                                            : check_packed(field.content, rb_kind_wire_type(item_kind));
    }
    return fault;
}

static rb_trace_fault check_any_attribute(rb_span attribute) {
    rb_trace_fault fault = RB_TRACE_SOUND;
    for (rb_field field; !fault && attribute.at < attribute.end;) {
        if (!rb_read_field(&attribute, &field))
            return RB_TRACE_MALFORMED;
        uint32_t number = field.tag >> 3;
        if ((field.tag & 7) != RB_DELIMITED)
            continue;
        if (number <= RB_ATTRIBUTE_DOC || number == RB_KIND_STRING)
            fault = check_text(field.content);
        else if (number <= RB_LAST_KIND && rb_is_list(number))
            fault = check_list(field.content, number - 1);
    }
    return fault;
}

RB_WIRE_INLINE rb_trace_fault check_attribute(rb_span attribute) {
    rb_span name, varint;
    uint32_t tag;
    return rb_read_named_integer(attribute, &name, &tag, &varint) ? check_text(name)
                                                                  : check_any_attribute(attribute);
}

static rb_trace_fault check_io(rb_span io) {
    rb_trace_fault fault = RB_TRACE_SOUND;
    for (rb_field field; !fault && io.at < io.end;) {
        if (!rb_read_field(&io, &field))
            return RB_TRACE_MALFORMED;
        if (field.tag >> 3 <= RB_IO_TYPES)
            fault = check_text(field.content);
    }
    return fault;
}

RB_WIRE_INLINE rb_trace_fault check_node(rb_span node) {
    if (node.at < node.end && *node.at == RB_TAG(RB_HEADER_VERSION, RB_DELIMITED))
        return RB_TRACE_SECOND_HEADER;
    rb_trace_fault fault = RB_TRACE_SOUND;
    for (rb_field field; !fault && node.at < node.end;) {
        rb_span attribute;
        if (rb_read_short(&node, RB_TAG(RB_NODE_ATTRIBUTE, RB_DELIMITED), &attribute)) {
            fault = check_attribute(attribute);
            continue;
        }
        if (!rb_read_field(&node, &field))
            return RB_TRACE_MALFORMED;
        if ((field.tag & 7) != RB_DELIMITED)
            continue;
        uint32_t number = field.tag >> 3;
        if (number == RB_NODE_ATTRIBUTE)
            fault = check_any_attribute(field.content);
        else if (number == RB_NODE_NAME)
            fault = check_text(field.content);
        else if (number == RB_NODE_CTRL_DEPS || number == RB_NODE_DATA_DEPS)
            fault = check_packed(field.content, RB_VARINT);
        else if (number == RB_NODE_INPUTS || number == RB_NODE_OUTPUTS)
            fault = check_io(field.content);
    }
    return fault;
}

static rb_trace_fault check_header(rb_span record) {
    rb_span header;
    if (!rb_read_delimited(&record, &header))
        return RB_TRACE_MALFORMED;
    rb_trace_fault fault = RB_TRACE_SOUND;
    for (rb_field field; !fault && header.at < header.end;) {
        if (!rb_read_field(&header, &field))
            return RB_TRACE_MALFORMED;
        if (field.tag == RB_TAG(RB_HEADER_VERSION, RB_DELIMITED))
            fault = check_text(field.content);
        else if (field.tag == RB_TAG(RB_HEADER_ATTRIBUTE, RB_DELIMITED))
            fault = check_any_attribute(field.content);
    }
    return fault;
}

typedef struct {
    const rb_trace *trace;
    atomic_size_t first_invalid;
} check_job;

static void check_range(void *context, size_t first, size_t end) {
    check_job *job = context;
    size_t known = atomic_load(&job->first_invalid);
    size_t node = first;
    while (node < end && node < known && !check_node(rb_trace_node(job->trace, node)))
        node++;
    while (node < end && node < known)
        if (atomic_compare_exchange_weak(&job->first_invalid, &known, node))
            break;
}

rb_trace_verdict rb_trace_check(const rb_trace *trace) {
    rb_trace_fault fault = check_header((rb_span){trace->data, trace->data + trace->offsets[0]});
    if (fault)
        return (rb_trace_verdict){fault, 0, 0};
    check_job job = {trace, trace->count};
    rb_for_node_ranges(trace->count, check_range, &job);
    size_t node = atomic_load(&job.first_invalid);
    fault = node < trace->count ? check_node(rb_trace_node(trace, node)) : RB_TRACE_SOUND;
    return (rb_trace_verdict){fault, node + 1, (size_t)trace->offsets[node]};
}
