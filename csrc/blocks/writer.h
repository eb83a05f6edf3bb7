/* Appends bytes to generated code. */
#ifndef ROOFBENCH_BLOCKS_WRITER_H
#define ROOFBENCH_BLOCKS_WRITER_H

#include <string.h>

#include "blocks/arch.h"

static inline void put(rb_writer *writer, const void *bytes, size_t count) {
    memcpy(writer->next, bytes, count);
    writer->next += count;
    writer->address += count;
}

static inline void put32(rb_writer *writer, uint32_t value) {
    put(writer, &value, sizeof value);
}

/* Extends the last `size` bytes to `copies` of them, doubling each time. */
static inline void repeat_last(rb_writer *writer, size_t size, uint32_t copies) {
    const uint8_t *first = writer->next - size;
    for (size_t done = size, total = size * copies; done < total; done *= 2)
        put(writer, first, done < total - done ? done : total - done);
}

/* The padding is never run. The filler should trap, so that a stray jump into it shows. */
static inline void pad(rb_writer *writer, size_t count, uint8_t filler) {
    memset(writer->next, filler, count);
    writer->next += count;
    writer->address += count;
}

static inline void pad_to_line(rb_writer *writer, uint8_t filler) {
    pad(writer, -writer->address % RB_LINE_BYTES, filler);
}

#endif
