/* The protobuf wire format, and the trace's field numbers. No function here reads outside its span, whatever
 * the bytes. */
#ifndef ROOFBENCH_CHAKRA_WIRE_H
#define ROOFBENCH_CHAKRA_WIRE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define RB_WIRE_INLINE static inline __attribute__((always_inline))
#define RB_TOP_BITS UINT64_C(0x8080808080808080)

enum { RB_VARINT, RB_FIXED64, RB_DELIMITED, RB_GROUP_START, RB_GROUP_END, RB_FIXED32 };
enum { RB_LONGEST_VARINT = 10, RB_LONGEST_VARINT32 = 5 };

#define RB_TAG(number, wire_type) ((uint32_t)(number) << 3 | (wire_type))

enum { RB_HEADER_VERSION = 1, RB_HEADER_ATTRIBUTE };
enum {
    RB_NODE_ID = 1,
    RB_NODE_NAME,
    RB_NODE_TYPE,
    RB_NODE_CTRL_DEPS,
    RB_NODE_DATA_DEPS,
    RB_NODE_START,
    RB_NODE_DURATION,
    RB_NODE_INPUTS,
    RB_NODE_OUTPUTS,
    RB_NODE_ATTRIBUTE
};
enum { RB_IO_VALUES = 1, RB_IO_SHAPES, RB_IO_TYPES };
enum { RB_ATTRIBUTE_NAME = 1, RB_ATTRIBUTE_DOC };
enum { RB_LIST_VALUES = 1 };

/* A kind is the number of the attribute's field that holds the value. Each list follows its scalar. */
enum {
    RB_KIND_ABSENT = 0,
    RB_KIND_NO_VALUE = 1,
    RB_KIND_DOUBLE = 3,
    RB_KIND_FLOAT = 5,
    RB_KIND_INT32 = 7,
    RB_KIND_INT64 = 9,
    RB_KIND_UINT32 = 11,
    RB_KIND_UINT64 = 13,
    RB_KIND_SINT32 = 15,
    RB_KIND_SINT64 = 17,
    RB_KIND_FIXED32 = 19,
    RB_KIND_FIXED64 = 21,
    RB_KIND_SFIXED32 = 23,
    RB_KIND_SFIXED64 = 25,
    RB_KIND_BOOL = 27,
    RB_KIND_STRING = 29,
    RB_KIND_BYTES = 31,
    RB_LAST_KIND = 32
};

typedef struct {
    const uint8_t *at, *end;
} rb_span;

typedef struct {
    uint32_t tag;
    /* A number's bits, or the length of `content`. */
    uint64_t value;
    /* The first byte after the tag. */
    const uint8_t *payload;
    /* Empty unless the field is delimited. */
    rb_span content;
} rb_field;

RB_WIRE_INLINE size_t rb_span_size(rb_span span) {
    return (size_t)(span.end - span.at);
}

RB_WIRE_INLINE uint64_t rb_little_endian(uint64_t word) {
    return __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? word : __builtin_bswap64(word);
}

RB_WIRE_INLINE uint64_t rb_load_word(const uint8_t *at) {
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return rb_little_endian(word);
}

RB_WIRE_INLINE bool rb_is_list(uint32_t kind) {
    return kind % 2 == 0;
}

/* Returns the wire type of a kind from RB_KIND_DOUBLE to RB_LAST_KIND. */
RB_WIRE_INLINE uint32_t rb_kind_wire_type(uint32_t kind) {
    static const uint8_t of_scalar[] = {RB_FIXED64, RB_FIXED32, RB_VARINT, RB_VARINT,    RB_VARINT,
                                        RB_VARINT,  RB_VARINT,  RB_VARINT, RB_FIXED32,   RB_FIXED64,
                                        RB_FIXED32, RB_FIXED64, RB_VARINT, RB_DELIMITED, RB_DELIMITED};
    return rb_is_list(kind) ? RB_DELIMITED : of_scalar[(kind - RB_KIND_DOUBLE) / 2];
}

/* To protobuf, a known number with another wire type is an unknown field. */
RB_WIRE_INLINE bool rb_is_value_tag(uint32_t tag) {
    uint32_t kind = tag >> 3;
    return kind >= RB_KIND_DOUBLE && kind <= RB_LAST_KIND && (tag & 7) == rb_kind_wire_type(kind);
}

/* The readers advance the span past what they read, and return false if it is cut off or malformed. */
RB_WIRE_INLINE bool rb_read_varint(rb_span *span, int longest, uint64_t *value) {
    const uint8_t *at = span->at;
    if (__builtin_expect(at < span->end && *at < 0x80, 1)) {
        *value = *at;
        span->at = at + 1;
        return true;
    }
    uint64_t bits = 0;
    for (int shift = 0; shift < 7 * longest && at < span->end; shift += 7) {
        bits |= (uint64_t)(*at & 0x7f) << shift;
        if (*at++ < 0x80) {
            *value = bits;
            span->at = at;
            return true;
        }
    }
    return false;
}

RB_WIRE_INLINE bool rb_read_delimited(rb_span *span, rb_span *content) {
    uint64_t length;
    if (!rb_read_varint(span, RB_LONGEST_VARINT32, &length) || length > rb_span_size(*span))
        return false;
    *content = (rb_span){span->at, span->at + length};
    span->at = content->end;
    return true;
}

RB_WIRE_INLINE bool rb_read_fixed(rb_span *span, size_t size, uint64_t *value) {
    if (rb_span_size(*span) < size)
        return false;
    *value = 0;
    for (size_t index = 0; index < size; index++)
        *value |= (uint64_t)*span->at++ << 8 * index;
    return true;
}

/* Reads the next field if it is delimited, has this one-byte tag, and has a one-byte length. */
RB_WIRE_INLINE bool rb_read_short(rb_span *span, uint32_t tag, rb_span *content) {
    const uint8_t *at = span->at;
    size_t size = rb_span_size(*span);
    if (size < 2 || at[0] != tag || at[1] >= 0x80 || at[1] > size - 2)
        return false;
    *content = (rb_span){at + 2, at + 2 + at[1]};
    span->at = content->end;
    return true;
}

/* Nearly every attribute is a short name and then one integer, so that case has a fast path. If the message
 * has that shape, this gives the name, the tag and the bytes of the varint. */
RB_WIRE_INLINE bool rb_read_named_integer(rb_span message, rb_span *name, uint32_t *tag, rb_span *varint) {
    if (!rb_read_short(&message, RB_TAG(RB_ATTRIBUTE_NAME, RB_DELIMITED), name) || rb_span_size(message) < 2)
        return false;
    bool is_bool = message.at[0] == (uint8_t)RB_TAG(RB_KIND_BOOL, RB_VARINT) && message.at[1] == 1;
    *tag = message.at[0];
    if (!is_bool && *tag != RB_TAG(RB_KIND_INT64, RB_VARINT) && *tag != RB_TAG(RB_KIND_UINT64, RB_VARINT) &&
        *tag != RB_TAG(RB_KIND_INT32, RB_VARINT))
        return false;
    *varint = (rb_span){message.at + 1 + is_bool, message.end};
    size_t size = rb_span_size(*varint);
    if (size - 1 >= 8 || rb_span_size(*name) + size < 5)
        return false;
    /* The name and its tags make the message at least a word long. */
    uint64_t continues = rb_load_word(message.end - 8) & RB_TOP_BITS;
    return (continues ^ RB_TOP_BITS >> 8) >> (64 - 8 * size) == 0;
}

/* Decodes a varint that rb_read_named_integer gave. */
RB_WIRE_INLINE uint64_t rb_named_integer(rb_span varint) {
    uint64_t bits = rb_load_word(varint.end - 8) >> (64 - 8 * rb_span_size(varint));
    bits = (bits & 0x007f007f007f007fu) | (bits & 0x7f007f007f007f00u) >> 1;
    bits = (bits & 0x00003fff00003fffu) | (bits & 0x3fff00003fff0000u) >> 2;
    return (bits & 0x000000000fffffffu) | (bits & 0x0fffffff00000000u) >> 4;
}

/* Returns where the group with this start tag ends, or NULL. `span` starts after the tag. */
const uint8_t *rb_group_end(rb_span span, uint32_t tag);

/* This also returns false at the end of the message. */
RB_WIRE_INLINE bool rb_read_field(rb_span *span, rb_field *field) {
    uint64_t tag;
    if (span->at == span->end || !rb_read_varint(span, RB_LONGEST_VARINT32, &tag) || tag < RB_TAG(1, 0) ||
        tag > UINT32_MAX)
        return false;
    *field = (rb_field){.tag = (uint32_t)tag, .payload = span->at, .content = {span->at, span->at}};
    uint32_t wire_type = tag & 7;
    if (wire_type == RB_DELIMITED) {
        bool is_whole = rb_read_delimited(span, &field->content);
        field->value = rb_span_size(field->content);
        return is_whole;
    }
    if (wire_type == RB_VARINT)
        return rb_read_varint(span, RB_LONGEST_VARINT, &field->value);
    if (wire_type == RB_FIXED64)
        return rb_read_fixed(span, 8, &field->value);
    if (wire_type == RB_FIXED32)
        return rb_read_fixed(span, 4, &field->value);
    const uint8_t *end = wire_type == RB_GROUP_START ? rb_group_end(*span, field->tag) : NULL;
    if (end)
        span->at = end;
    return end != NULL;
}

#endif
