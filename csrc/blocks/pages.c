#include "blocks/pages.h"

#include <string.h>

/* Refilling more than this for every block costs more than the faults that keeping them saves. */
enum { MAX_KEPT_BYTES = 320 << 10 };
/* This is the usual vm.mmap_min_addr. Root could map lower, but results must not depend on the user. */
enum { LOWEST_ADDRESS = 65536 };

static uint64_t page_bytes(const rb_pages *pages) {
    return pages->child->control->page_bytes;
}

static uint8_t *frame(const rb_pages *pages, uint32_t index) {
    return pages->child->frames + (pages->shared ? 0 : index * page_bytes(pages));
}

static uint32_t frame_count(const rb_pages *pages) {
    return pages->shared && pages->count > 1 ? 1 : pages->count;
}

/* This is the mixing step of SplitMix64. */
static uint64_t random_word(uint64_t address) {
    uint64_t word = address / 8 * 0x9e3779b97f4a7c15;
    word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9;
    word = (word ^ word >> 27) * 0x94d049bb133111eb;
    return word ^ word >> 31;
}

void rb_start_contents(const rb_task *task, uint64_t address, uint8_t *into, size_t size) {
    const rb_start *start = &task->request.start;
    const rb_fill *fills = task->fills;
    uint32_t count = start->shared_page ? 0 : start->fill_count, first = count;
    while (first > 0 && !(fills[first - 1].start <= address && address + size <= fills[first - 1].end))
        first--;
    uint64_t word = first ? fills[first - 1].word : start->memory_word;
    const uint64_t line[] = {word, word, word, word, word, word, word, word};
    for (size_t offset = 0; offset < size; offset += sizeof line)
        memcpy(into + offset, line, sizeof line);
    uint64_t varied_bits = first ? fills[first - 1].varied_bits : start->varied_bits;
    for (size_t offset = 0; varied_bits && offset < size; offset += sizeof word)
        memcpy(into + offset, &(uint64_t){word ^ (random_word(address + offset) & varied_bits)}, sizeof word);
    for (const rb_fill *fill = fills + first; fill < fills + count; fill++)
        for (uint64_t at = fill->start > address ? fill->start : address;
             at < fill->end && at < address + size; at++)
            into[at - address] = (uint8_t)((fill->word ^ (random_word(at) & fill->varied_bits)) >>
                                           8 * ((at - fill->start) % 8));
}

void rb_pages_begin(rb_pages *pages, const rb_task *task, bool empty) {
    bool shared = task->request.start.shared_page;
    if (empty || shared != pages->shared || pages->count * page_bytes(pages) > MAX_KEPT_BYTES) {
        rb_control *control = pages->child->control;
        pages->count -= control->map_count;
        control->map_count = 0;
        memcpy(control->unmaps + control->unmap_count, pages->addresses,
               pages->count * sizeof *pages->addresses);
        control->unmap_count += pages->count;
        pages->count = 0;
    }
    pages->shared = shared;
    pages->task = task;
}

void rb_pages_refill(rb_pages *pages) {
    for (uint32_t index = 0; index < frame_count(pages); index++)
        rb_start_contents(pages->task, pages->addresses[index], frame(pages, index), page_bytes(pages));
}

bool rb_pages_is_mappable(uint64_t address) {
    return address >= LOWEST_ADDRESS;
}

bool rb_pages_add(rb_pages *pages, uint64_t address) {
    if (pages->count == RB_MAX_PAGES)
        return false;
    rb_control *control = pages->child->control;
    uint32_t index = pages->count++;
    pages->addresses[index] = address & -page_bytes(pages);
    rb_start_contents(pages->task, pages->addresses[index], frame(pages, index), page_bytes(pages));
    control->maps[control->map_count++] = (rb_mapping){
        pages->addresses[index], RB_FRAMES_OFFSET + (uint64_t)(frame(pages, index) - pages->child->frames)};
    return true;
}

void rb_pages_add_if_safe(rb_pages *pages, uint64_t address) {
    if (!rb_pages_is_mappable(address) || (address >= RB_CODE_ADDRESS && address - RB_NEAR_DATA > UINT32_MAX))
        return;
    for (uint32_t index = pages->count; index-- > 0;)
        if (address - pages->addresses[index] < page_bytes(pages))
            return;
    rb_pages_add(pages, address);
}

void rb_pages_undo_add(rb_pages *pages) {
    pages->count -= pages->child->control->map_count;
    pages->child->control->map_count = 0;
}

uint32_t rb_pages_changed_lines(const rb_pages *pages, uint64_t *lines, uint32_t capacity) {
    uint32_t count = 0;
    for (uint32_t index = 0; index < frame_count(pages); index++) {
        static uint8_t expected[RB_LARGEST_PAGE_BYTES];
        rb_start_contents(pages->task, pages->addresses[index], expected, page_bytes(pages));
        for (size_t offset = 0; offset < page_bytes(pages); offset += RB_LINE_BYTES)
            if (memcmp(expected + offset, frame(pages, index) + offset, RB_LINE_BYTES) != 0 &&
                count++ < capacity)
                lines[count - 1] = pages->addresses[index] + offset;
    }
    return count;
}
