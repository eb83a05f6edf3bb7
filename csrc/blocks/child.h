/* The monitor starts its runner process with these functions, gives it jobs and learns why it stopped.
 * They support one thread and one runner at a time. */
#ifndef ROOFBENCH_BLOCKS_CHILD_H
#define ROOFBENCH_BLOCKS_CHILD_H

#include "blocks/arch.h"

typedef struct {
    const char *executable;
    pid_t client;         /* when it is gone, the monitor exits */
    pid_t pid;            /* 0 while there is no runner */
    uint32_t counter_pmu; /* the perf type of a hybrid processor's core, or 0 */
    int shared_fd;
    rb_control *control;
    uint8_t *code, *frames;
    uint64_t control_address;
    int error_number; /* of the last failed start */
} rb_child;

typedef enum { RB_STOP_DONE, RB_STOP_REFUSED, RB_STOP_SIGNAL, RB_STOP_TIMEOUT, RB_STOP_LOST } rb_stop_kind;

typedef struct {
    rb_stop_kind kind; /* RB_STOP_REFUSED: the runner could not map a page or read its counter */
    int signal, code;
    uint64_t address, pointer;
} rb_stop;

/* Starts a runner with no data pages, ending the earlier one if there is one. */
rb_startup rb_child_start(rb_child *child, bool wants_counter);

/* Runs the job described in the control area for at most `cpu_seconds`. */
rb_stop rb_child_run(rb_child *child, uint64_t thread_base, double cpu_seconds);

/* Ends and reaps the runner. Safe in a signal handler. */
void rb_child_end(rb_child *child);

/* Exits the process, ending the runner first, if the client has died. */
void rb_child_exit_if_orphaned(rb_child *child);

#endif
