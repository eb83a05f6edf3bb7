/* Monitors on one core take turns, whichever program or user started them.
 *
 * A turn lasts for one job, and a monitor waits for nothing else while it has one, so there is no
 * deadlock. The locks are flock()s, which die with their holder. */
#ifndef ROOFBENCH_BLOCKS_TURNS_H
#define ROOFBENCH_BLOCKS_TURNS_H

#include "blocks/child.h"

typedef struct {
    int fd;        /* -1 where the system offers no lock */
    bool is_stuck; /* a wait for it timed out, so it is not waited for until it has been free again */
} rb_lock;

typedef struct {
    rb_lock core;
    rb_lock queue; /* held by the next in line, so that a busy monitor cannot keep taking the core back */
    int max_wait;  /* seconds; a holder that was stopped or frozen must not stop everybody else */
} rb_turns;

/* The paths are files or folders that can be opened for reading. This installs a handler for SIGALRM. */
rb_turns rb_turns_open(const char *core_path, const char *queue_path, int max_wait);

/* Waits for the core. Ends the process if the child's client goes away meanwhile. */
void rb_turn_begin(rb_turns *turns, rb_child *child);
void rb_turn_end(const rb_turns *turns);

#endif
