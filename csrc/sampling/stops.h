/* Stopping threads, and running a stopped one a little way without the program noticing. */
#ifndef ROOFBENCH_SAMPLING_STOPS_H
#define ROOFBENCH_SAMPLING_STOPS_H

#include "sampling/program.h"

enum { RB_SYSTEM_CALL_TRAP = SIGTRAP | 0x80 };

/* Asks for a stop. The thread runs no more of the program before it gets there. */
void rb_interrupt(rb_thread *thread);
/* Lets a stopped thread run, with a signal or 0, unless it has news to be handled first. */
void rb_resume(rb_thread *thread, int signal);
/* Takes note of a status from `waitpid`. */
void rb_note_status(rb_thread *thread, int status);

/* Whether the thread is in the stop that `rb_interrupt` asks for, and in nothing else. */
bool rb_is_plainly_stopped(const rb_thread *thread);
/* Stops every thread that could run in the space. Their statuses stay to be handled as news.
 * Returns false if one is slow to stop, or is changing the set of threads. */
bool rb_stop_space(const rb_space *space);

/* Blocks the signals that could come between two steps, and returns the mask to restore. */
uint64_t rb_block_signals(const rb_thread *thread);
void rb_restore_signals(const rb_thread *thread, uint64_t mask);

typedef enum { RB_ARRIVED, RB_MET_FAULT, RB_THREAD_LOST } rb_advance_result;
/* Resumes the thread by `request` until the stop that this brings: a step, a system call's entry or exit,
 * or for PTRACE_CONT a plain stop. A fault is not delivered, and recurs when the thread runs on. */
rb_advance_result rb_advance(rb_thread *thread, int request);

#endif
