/* Numbers distinct strings of bytes, since a profile repeats a few names and shapes millions of times. */
#ifndef ROOFBENCH_KINETO_TEXTS_H
#define ROOFBENCH_KINETO_TEXTS_H

#include <stddef.h>
#include <stdint.h>

enum { RB_NO_TEXT = -1 };

typedef struct {
    const char *start;
    size_t length;
} rb_chars;

typedef struct {
    uint64_t hash;
    size_t offset, length;
} rb_text_entry;

/* Starts as zeros. */
typedef struct {
    char *bytes;
    size_t used, room;
    rb_text_entry *entries;
    int32_t *slots; /* An entry's number plus one. There are twice as many as `entries` has room for. */
    size_t count, slot_count;
} rb_texts;

/* The number of the text that has these parts, each followed by a zero byte; or RB_NO_TEXT without memory. */
int32_t rb_number_text(rb_texts *texts, const rb_chars *parts, size_t part_count);

rb_chars rb_text(const rb_texts *texts, int32_t number);
void rb_free_texts(rb_texts *texts);

#endif
