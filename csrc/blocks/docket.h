/* The blocks that a monitor has in progress, and the choice of what to do next.
 *
 * Clean time is the scarce thing. Blocks are therefore made ready while the core is shared, and a clean
 * stretch is spent on the samples of one after another. */
#ifndef ROOFBENCH_BLOCKS_DOCKET_H
#define ROOFBENCH_BLOCKS_DOCKET_H

#include "blocks/known_blocks.h"
#include "blocks/tally.h"

typedef struct rb_entry {
    struct rb_entry *next;
    rb_task task;
    rb_visit visit;
    bool shares_jobs;
    rb_tally tally;
} rb_entry;

typedef struct {
    rb_entry *first, *last;
    size_t count;
} rb_queue;

typedef struct {
    rb_bench *bench;
    rb_known_blocks *known;
    void (*deliver)(const rb_result *result);
    /* A block goes to the back after each visit, so that the core's state at one is independent of the last.
     */
    rb_queue unprepared, ready;
    double starved_seconds, recent_seconds, recent_shared_seconds;
} rb_docket;

/* Returns an entry with room for the request's arrays, which the caller fills before it adds the entry. */
rb_entry *rb_entry_new(const rb_request *request);
void rb_docket_add(rb_docket *docket, rb_entry *entry);

static inline bool rb_docket_is_empty(const rb_docket *docket) {
    return docket->unprepared.count + docket->ready.count == 0;
}

/* Prepares a few blocks or runs one job, and delivers any results. The docket must not be empty. */
void rb_docket_step(rb_docket *docket);

/* Delivers every block as RB_RECALLED. */
void rb_docket_recall(rb_docket *docket);

/* Returns a result that only says how the core is doing. */
rb_result rb_docket_status(const rb_docket *docket);

#endif
