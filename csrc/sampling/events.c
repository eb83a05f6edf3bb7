#include "sampling/events.h"

#include <errno.h>
#include <linux/kcmp.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "platform/seconds.h"
#include "sampling/channel.h"
#include "sampling/counting.h"
#include "sampling/procfs.h"
#include "sampling/repair.h"
#include "sampling/sampler.h"
#include "sampling/stops.h"

/* A new thread whose parent was killed before it could report the birth is let go after this long. */
static const double ORPHAN_SECONDS = 2;
/* A program that stops without pause must not keep the tracer from its other work. */
enum { MAX_EVENTS_AT_ONCE = 64 };

static void hold(rb_thread *thread) {
    if (rb_program.settings.holds_new_code && !rb_program.is_detaching) {
        thread->wants_hold = true;
        rb_interrupt(thread);
    }
}

static void start_program(rb_thread *thread) {
    if (!rb_program.started_at) {
        rb_account_cpu_time(thread);
        rb_program.started_at = rb_monotonic_seconds();
    }
    rb_refresh_maps(thread);
    rb_start_sampling(thread);
    hold(thread);
}

int rb_attach_to(const rb_attach *settings) {
    long options = PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACEVFORKDONE |
                   PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT | PTRACE_O_TRACESYSGOOD;
    if (ptrace(PTRACE_SEIZE, settings->pid, 0, options) != 0)
        return errno;
    rb_program.settings = *settings;
    rb_thread *thread = rb_add_thread(settings->pid);
    rb_enter_new_space(thread, NULL);
    if (!settings->starts_at_exec)
        start_program(thread);
    return 0;
}

static void forget(rb_thread *thread) {
    if (thread->space)
        rb_stop_sampling(thread);
    rb_remove_thread(thread);
}

static void detach(rb_thread *thread) {
    ptrace(PTRACE_DETACH, thread->id, 0, 0);
    forget(thread);
}

static pid_t event_thread(const rb_thread *thread) {
    unsigned long id = 0;
    ptrace(PTRACE_GETEVENTMSG, thread->id, 0, &id);
    return (pid_t)id;
}

/* Containers often deny kcmp, and then only a bare clone(CLONE_VM) is misjudged. */
static bool shares_memory(const rb_thread *parent, const rb_thread *child, int event) {
    if (child->process == parent->process)
        return true;
    long order = syscall(SYS_kcmp, parent->id, child->id, KCMP_VM, 0, 0);
    return order < 0 ? event == PTRACE_EVENT_VFORK : order == 0;
}

static void on_birth(rb_thread *parent, int event) {
    pid_t id = event_thread(parent);
    parent->is_in_vfork = event == PTRACE_EVENT_VFORK;
    if (!id)
        return;
    rb_thread *child = rb_find_thread(id);
    child = child ? child : rb_add_thread(id);
    if (shares_memory(parent, child, event))
        rb_enter_space(child, parent->space);
    else
        rb_enter_new_space(child, parent->space);
    rb_start_sampling(child);
}

/* A thread that execs takes over the first thread's id, and the others have gone. */
static bool on_exec(rb_thread *thread) {
    rb_thread *former = rb_find_thread(event_thread(thread));
    if (former && former != thread) {
        rb_drain_samples(former, false);
        forget(former);
    }
    rb_drain_samples(thread, false);
    thread->is_exiting = false;
    thread->continuation = (rb_continuation){0};
    rb_enter_new_space(thread, NULL);
    rb_registers registers;
    if (!rb_get_registers(thread->id, &registers)) {
        rb_report_notice(thread->space->number, 0, RB_IS_32_BIT);
        return false;
    }
    start_program(thread);
    return true;
}

static void on_exit_stop(rb_thread *thread) {
    rb_stop_sampling(thread);
    rb_count_last_iterations(thread);
    thread->is_exiting = true;
}

static bool is_ignored(const rb_thread *thread, int signal) {
    uint64_t bit = 1ULL << (signal - 1);
    bool is_by_default = signal == SIGCHLD || signal == SIGWINCH || signal == SIGURG || signal == SIGCONT;
    return is_by_default ? !(rb_status_field(thread->id, "SigCgt", 16) & bit)
                         : (rb_status_field(thread->id, "SigIgn", 16) & bit) != 0;
}

static int on_signal(rb_thread *thread, int signal) {
    rb_abandon_continuation(thread);
    if (thread->process == rb_program.settings.pid)
        rb_program.delivered_at[signal] = rb_monotonic_seconds();
    /* Without a tracer, an ignored signal would not have woken the thread. Faults cannot be ignored. */
    bool may_be_fault = signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE;
    if (!may_be_fault && is_ignored(thread, signal)) {
        rb_repair_call(thread);
        return signal;
    }
    thread->continuation.deadline = 0;
    return rb_prepare_for_signal(thread, signal);
}

static void on_plain_stop(rb_thread *thread) {
    thread->is_interrupted = false;
    rb_abandon_continuation(thread);
    if (WSTOPSIG(thread->status) != SIGTRAP) { /* Job control has stopped the process. */
        if (rb_program.is_detaching) {
            detach(thread);
            return;
        }
        rb_give_slot(thread);
        thread->is_stopped = false;
        ptrace(PTRACE_LISTEN, thread->id, 0, 0);
        return;
    }
    rb_sample_stopped(thread);
    if (thread->wants_hold && !rb_program.is_detaching) {
        thread->wants_hold = false;
        thread->is_held = true;
        if (rb_program.settings.holds_new_code) {
            rb_refresh_maps(thread);
            rb_report(RB_HELD, &thread->space->number, sizeof thread->space->number, NULL, 0);
            rb_flush_reports();
        }
        return;
    }
    rb_repair_call(thread);
    if (rb_program.is_detaching && !thread->continuation.is_active)
        detach(thread);
    else
        rb_resume(thread, 0);
}

static void on_end(rb_thread *thread) {
    rb_program.has_ended |= thread->id == rb_program.settings.pid;
    forget(thread);
}

static void handle(rb_thread *thread) {
    thread->has_news = false;
    if (!WIFSTOPPED(thread->status)) {
        on_end(thread);
        return;
    }
    int event = thread->status >> 16, signal = 0;
    if (event == PTRACE_EVENT_STOP) {
        on_plain_stop(thread);
        return;
    }
    if (event == PTRACE_EVENT_EXEC && !on_exec(thread)) {
        on_exit_stop(thread); /* It stays traced, so that its end is seen, but is not sampled. */
        thread->is_exiting = false;
    } else if (event == PTRACE_EVENT_EXIT) {
        on_exit_stop(thread);
    } else if (event == PTRACE_EVENT_VFORK_DONE) {
        thread->is_in_vfork = false;
    } else if (event && event != PTRACE_EVENT_EXEC) {
        on_birth(thread, event);
    } else if (!event && WSTOPSIG(thread->status) != RB_SYSTEM_CALL_TRAP) {
        signal = on_signal(thread, WSTOPSIG(thread->status));
    } else if (!event && rb_follow_call(thread)) {
        hold(thread);
    }
    thread->is_interrupted |= rb_program.is_detaching && !thread->continuation.is_active;
    rb_resume(thread, signal);
}

/* Reaping a process sends SIGCHLD to its parent. If a thread there is stopped, or is about to be, the kernel
 * may wake a sleeping one for it, and then let the first take it. The sleeper's call would fail with no stop
 * at which to repair it, so it is given one. */
static void prepare_parent(const rb_thread *child) {
    const rb_thread *parent = rb_find_thread((pid_t)rb_status_field(child->id, "PPid", 10));
    if (child->id != child->process || !parent || !parent->space || !is_ignored(parent, SIGCHLD))
        return;
    bool may_miss_it = false;
    RB_FOR_THREADS_IN(thread, parent->space) {
        may_miss_it |= thread->is_interrupted || rb_read_statistics(thread->id).state != 'S';
    }
    RB_FOR_THREADS_IN(thread, parent->space) {
        if (may_miss_it && !thread->is_stopped && !thread->is_exiting && !thread->is_in_vfork)
            rb_interrupt(thread);
    }
}

static bool collect_status(void) {
    siginfo_t info = {0};
    int status;
    if (waitid(P_ALL, 0, &info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL) != 0 || !info.si_pid)
        return false;
    rb_thread *thread = rb_find_thread(info.si_pid);
    thread = thread ? thread : rb_add_thread(info.si_pid);
    /* A process's CPU time can be read only until it is reaped. */
    if (info.si_code != CLD_TRAPPED) {
        rb_account_cpu_time(thread);
        prepare_parent(thread);
    }
    if (waitpid(thread->id, &status, WNOHANG | __WALL) > 0)
        rb_note_status(thread, status);
    return true;
}

/* Handling one thread can remove another, so the search starts over each time. */
static bool handle_next(void) {
    RB_FOR_THREADS(thread) {
        if (thread->has_news && (thread->space || !WIFSTOPPED(thread->status))) {
            handle(thread);
            return true;
        }
        if (!thread->space && rb_monotonic_seconds() - thread->seen_at > ORPHAN_SECONDS) {
            detach(thread);
            return true;
        }
    }
    return false;
}

bool rb_handle_events(void) {
    for (int count = 0; count < MAX_EVENTS_AT_ONCE; count++)
        if (!handle_next() && !collect_status())
            return false;
    return true;
}

void rb_pause_space(rb_space *space) {
    space->awaits_release = false;
    RB_FOR_THREADS_IN(thread, space) {
        thread->wants_hold = !thread->is_held;
        if (!thread->is_stopped)
            rb_interrupt(thread);
    }
}

void rb_release_space(rb_space *space) {
    RB_FOR_THREADS_IN(thread, space) {
        /* A thread that has just mapped code has a release of its own to come. */
        thread->wants_hold &= rb_program.settings.holds_new_code;
        thread->has_news |= thread->is_held;
        thread->is_held = false;
    }
}

void rb_begin_detaching(void) {
    rb_program.is_detaching = rb_program.has_ended = true;
    rb_program.settings.holds_new_code = false;
    RB_FOR_THREADS(thread) {
        if (!thread->space)
            continue;
        rb_account_cpu_time(thread);
        rb_stop_sampling(thread);
        rb_program.totals.left_running += thread->id == thread->process && !thread->is_exiting;
        if (!thread->space->is_withdrawn)
            rb_withdraw_copies(thread->space);
        thread->space->is_withdrawn = true;
        rb_release_space(thread->space);
        if (!thread->is_stopped)
            rb_interrupt(thread);
    }
}
