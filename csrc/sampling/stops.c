#include "sampling/stops.h"

#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "platform/seconds.h"
#include "sampling/counting.h"
#include "sampling/procfs.h"

static const double PATIENCE_SECONDS = 0.2;

void rb_interrupt(rb_thread *thread) {
    thread->is_interrupted = true;
    ptrace(PTRACE_INTERRUPT, thread->id, 0, 0);
}

void rb_resume(rb_thread *thread, int signal) {
    if (thread->has_news)
        return;
    rb_give_slot(thread);
    /* Any other stop cancels an interrupt, but only the plain stop repairs a call that it cut short. */
    if ((thread->is_interrupted || thread->wants_group_stop) && !thread->is_exiting)
        rb_interrupt(thread);
    thread->wants_group_stop = false;
    bool watches_calls = thread->continuation.is_active || rb_program.settings.holds_new_code;
    thread->is_stopped = false;
    ptrace(watches_calls ? PTRACE_SYSCALL : PTRACE_CONT, thread->id, 0, (long)signal);
}

void rb_note_status(rb_thread *thread, int status) {
    thread->status = status;
    thread->is_stopped = thread->has_news = true;
}

static int event_of(int status) {
    return WIFSTOPPED(status) ? status >> 16 : PTRACE_EVENT_EXIT;
}

static bool is_plain_stop(int status) {
    return event_of(status) == PTRACE_EVENT_STOP && WSTOPSIG(status) == SIGTRAP;
}

bool rb_is_plainly_stopped(const rb_thread *thread) {
    return thread->is_stopped && is_plain_stop(thread->status);
}

static bool wait_until(const rb_thread *thread, double deadline, int *status) {
    sigset_t child_signal;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    for (;;) {
        pid_t found = waitpid(thread->id, status, WNOHANG | __WALL);
        double left = deadline - rb_monotonic_seconds();
        if (found || left <= 0)
            return found > 0;
        sigtimedwait(&child_signal, NULL, &(struct timespec){.tv_nsec = (long)(left * 1e9)});
    }
}

/* A parent in vfork cannot be stopped, but it reports to the tracer before it runs again. */
static bool could_run(const rb_thread *thread) {
    return !thread->is_stopped && !thread->is_exiting && !thread->is_in_vfork;
}

static bool changes_threads(const rb_thread *thread) {
    int event = event_of(thread->status);
    return thread->has_news && event >= PTRACE_EVENT_FORK && event <= PTRACE_EVENT_EXEC;
}

bool rb_stop_space(const rb_space *space) {
    RB_FOR_THREADS_IN(thread, space) {
        if (could_run(thread))
            rb_interrupt(thread);
    }
    double deadline = rb_monotonic_seconds() + PATIENCE_SECONDS;
    RB_FOR_THREADS_IN(thread, space) {
        int status;
        if (could_run(thread) && wait_until(thread, deadline, &status))
            rb_note_status(thread, status);
        if (could_run(thread) || changes_threads(thread))
            return false;
    }
    return true;
}

static uint64_t bit_of(int signal) {
    return 1ULL << (signal - 1);
}

static uint64_t fault_signals(void) {
    return bit_of(SIGSEGV) | bit_of(SIGBUS) | bit_of(SIGILL) | bit_of(SIGFPE) | bit_of(SIGTRAP);
}

/* The kernel resets the handler of a fault's signal if that is blocked, so those are let through. */
uint64_t rb_block_signals(const rb_thread *thread) {
    uint64_t mask = 0;
    ptrace(PTRACE_GETSIGMASK, thread->id, sizeof mask, &mask);
    rb_restore_signals(thread, ~fault_signals());
    return mask;
}

void rb_restore_signals(const rb_thread *thread, uint64_t mask) {
    ptrace(PTRACE_SETSIGMASK, thread->id, sizeof mask, &mask);
}

/* Returns false if the thread has died. A dead first thread reports nothing while others live. */
static bool wait_for_stop(rb_thread *thread, int *status) {
    while (!wait_until(thread, rb_monotonic_seconds() + PATIENCE_SECONDS, status)) {
        char state = rb_read_statistics(thread->id).state;
        if (!state || state == 'Z') {
            thread->is_exiting = true;
            thread->is_stopped = thread->has_news = false;
            return false;
        }
    }
    if (event_of(*status) != PTRACE_EVENT_EXIT)
        return true;
    rb_note_status(thread, *status);
    return false;
}

rb_advance_result rb_advance(rb_thread *thread, int request) {
    rb_advance_result result = RB_THREAD_LOST;
    uint64_t postponed = 0;
    for (int status; result == RB_THREAD_LOST;) {
        if (request == PTRACE_CONT)
            ptrace(PTRACE_INTERRUPT, thread->id, 0, 0);
        ptrace(request, thread->id, 0, 0);
        if (!wait_for_stop(thread, &status))
            return RB_THREAD_LOST;
        int signal = WSTOPSIG(status);
        siginfo_t info = {0};
        ptrace(PTRACE_GETSIGINFO, thread->id, 0, &info);
        if (event_of(status)) {
            /* If the whole process is being stopped, another interrupt brings this thread back to that. */
            thread->wants_group_stop |= signal != SIGTRAP;
            result = request == PTRACE_CONT ? RB_ARRIVED : result;
        } else if (signal == RB_SYSTEM_CALL_TRAP || (signal == SIGTRAP && info.si_code > 0)) {
            result = RB_ARRIVED;
        } else if (fault_signals() & bit_of(signal) && info.si_code > 0) {
            result = RB_MET_FAULT;
        } else {
            postponed |= bit_of(signal);
        }
    }
    for (int signal = 1; signal < SIGRTMIN; signal++)
        if (postponed & bit_of(signal))
            syscall(SYS_tgkill, thread->process, thread->id, signal);
    return result;
}
