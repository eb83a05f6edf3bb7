/* A stop, or a signal that only a traced process notices, can make a system call fail with EINTR or
 * transfer less than it would have. These functions undo that. They do nothing on AArch64, where the
 * call's first argument is gone by then. */
#ifndef ROOFBENCH_SAMPLING_REPAIR_H
#define ROOFBENCH_SAMPLING_REPAIR_H

#include "sampling/program.h"

/* Restarts or continues the call that the thread is leaving, if it was cut short. */
void rb_repair_call(rb_thread *thread);
/* Handles a stop at a system call. Returns whether the program has just mapped code from a file. */
bool rb_follow_call(rb_thread *thread);
/* Any other stop ends a continuation that has not begun, and the thread has its earlier result again. */
void rb_abandon_continuation(rb_thread *thread);

#endif
