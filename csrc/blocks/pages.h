/* The block's address space: which pages the runner has, and what they hold at the start of a run.
 *
 * Pages stay mapped from one block to the next, because a fault costs as much as many samples. Their
 * contents never carry over. Changes reach the runner with its next job. */
#ifndef ROOFBENCH_BLOCKS_PAGES_H
#define ROOFBENCH_BLOCKS_PAGES_H

#include "blocks/child.h"

typedef struct {
    rb_child *child;
    const rb_task *task;
    bool shared; /* frame 0 backs every page; otherwise frame i backs addresses[i] */
    uint32_t count;
    uint64_t addresses[RB_MAX_PAGES];
} rb_pages;

/* Switches to a task, which must outlive the calls below. With `empty`, or when many pages have piled up, all
 * are unmapped first. */
void rb_pages_begin(rb_pages *pages, const rb_task *task, bool empty);

/* Gives every page its start contents again. */
void rb_pages_refill(rb_pages *pages);

/* Returns whether the runner could map a page at this address. */
bool rb_pages_is_mappable(uint64_t address);

/* Adds the page that holds `address`. Returns false if there are RB_MAX_PAGES already. */
bool rb_pages_add(rb_pages *pages, uint64_t address);

/* Adds the page that holds `address` if it is absent and safely below the runner's own. */
void rb_pages_add_if_safe(rb_pages *pages, uint64_t address);

/* Undoes the last addition, which the runner could not map. */
void rb_pages_undo_add(rb_pages *pages);

/* Writes what memory holds at the start of a run. `address` and `size` are multiples of a line. */
void rb_start_contents(const rb_task *task, uint64_t address, uint8_t *into, size_t size);

/* Lists the lines that differ from their start contents, and returns how many did, listed or not. */
uint32_t rb_pages_changed_lines(const rb_pages *pages, uint64_t *lines, uint32_t capacity);

#endif
