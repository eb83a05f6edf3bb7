#include "kineto/texts.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_SLOTS = 1024, WORD = sizeof(uint64_t) };

/* The bytes are followed by a word of zeros. */
static uint64_t hash_of(const char *bytes, size_t length) {
    uint64_t hash = length;
    for (size_t at = 0; at < length; at += WORD) {
        uint64_t word;
        memcpy(&word, bytes + at, WORD);
        hash = (hash ^ word) * 0x9e3779b97f4a7c15u;
        hash ^= hash >> 29;
    }
    return hash;
}

static bool add_slots(rb_texts *texts) {
    size_t count = texts->slot_count ? 2 * texts->slot_count : FIRST_SLOTS;
    rb_text_entry *entries = count <= INT32_MAX ? realloc(texts->entries, count / 2 * sizeof *entries) : NULL;
    if (!entries)
        return false;
    texts->entries = entries;
    int32_t *slots = calloc(count, sizeof *slots);
    if (!slots)
        return false;
    for (size_t number = 0; number < texts->count; number++) {
        size_t slot = entries[number].hash & (count - 1);
        while (slots[slot])
            slot = (slot + 1) & (count - 1);
        slots[slot] = (int32_t)number + 1;
    }
    free(texts->slots);
    texts->slots = slots;
    texts->slot_count = count;
    return true;
}

static bool make_room(rb_texts *texts, size_t length) {
    if (texts->room - texts->used < length + WORD) {
        size_t room = 2 * (texts->used + length + WORD);
        char *bytes = realloc(texts->bytes, room);
        if (!bytes)
            return false;
        texts->bytes = bytes;
        texts->room = room;
    }
    return 2 * texts->count < texts->slot_count || add_slots(texts);
}

int32_t rb_number_text(rb_texts *texts, const rb_chars *parts, size_t part_count) {
    size_t length = part_count;
    for (size_t part = 0; part < part_count; part++)
        length += parts[part].length;
    if (!make_room(texts, length))
        return RB_NO_TEXT;

    /* The text is put together where it will stay if it is new. */
    char *text = texts->bytes + texts->used, *end = text;
    for (size_t part = 0; part < part_count; part++) {
        if (parts[part].length)
            memcpy(end, parts[part].start, parts[part].length);
        end += parts[part].length;
        *end++ = 0;
    }
    memset(end, 0, WORD);

    uint64_t hash = hash_of(text, length);
    size_t mask = texts->slot_count - 1, slot = hash & mask;
    for (; texts->slots[slot]; slot = (slot + 1) & mask) {
        const rb_text_entry *entry = &texts->entries[texts->slots[slot] - 1];
        if (entry->hash == hash && entry->length == length &&
            !memcmp(texts->bytes + entry->offset, text, length))
            return texts->slots[slot] - 1;
    }
    texts->entries[texts->count] = (rb_text_entry){hash, texts->used, length};
    texts->used += length;
    texts->slots[slot] = (int32_t)++texts->count;
    return texts->slots[slot] - 1;
}

rb_chars rb_text(const rb_texts *texts, int32_t number) {
    const rb_text_entry *entry = &texts->entries[number];
    return (rb_chars){texts->bytes + entry->offset, entry->length};
}

void rb_free_texts(rb_texts *texts) {
    free(texts->bytes);
    free(texts->entries);
    free(texts->slots);
    *texts = (rb_texts){0};
}
