#include "blocks/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

/* The runner is interrupted this often. Its own CPU time counts, so a loaded machine causes no timeout. */
enum { TICK_MICROSECONDS = 50000 };

static bool map_shared_file(rb_child *child) {
    child->shared_fd = memfd_create("roofbench", MFD_CLOEXEC);
    if (child->shared_fd < 0 || ftruncate(child->shared_fd, RB_SHARED_BYTES) != 0)
        return false;
    uint8_t *shared = mmap(NULL, RB_SHARED_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, child->shared_fd, 0);
    if (shared == MAP_FAILED)
        return false;
    child->control = (rb_control *)shared;
    child->code = shared + RB_CODE_OFFSET;
    child->frames = shared + RB_FRAMES_OFFSET;
    return true;
}

static bool choose_control_address(rb_child *child) {
    uint32_t page;
    if (getrandom(&page, sizeof page, 0) != sizeof page)
        return false;
    child->control_address = RB_FIRST_CONTROL_ADDRESS + page % RB_CONTROL_PLACES * RB_LARGEST_PAGE_BYTES;
    return true;
}

static _Noreturn void fail_in_child(rb_control *control, rb_startup step) {
    control->error_number = errno;
    control->failed_step = (int32_t)step;
    _exit(1);
}

static _Noreturn void become_runner(const rb_child *child, pid_t monitor) {
    /* PTRACE_O_EXITKILL takes over at the first stop; until then this covers the monitor's death. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != monitor)
        _exit(1);
    if (ptrace(PTRACE_TRACEME, 0, 0, 0) != 0)
        fail_in_child(child->control, RB_FAILED_PTRACE);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    if (dup2(child->shared_fd, RB_SHARED_FD) < 0 || fcntl(RB_SHARED_FD, F_SETFD, 0) != 0)
        fail_in_child(child->control, RB_FAILED_MEMORY);
    for (int standard = 0; standard < RB_SHARED_FD; standard++)
        close(standard);
    struct timeval tick = {.tv_usec = TICK_MICROSECONDS};
    setitimer(ITIMER_PROF, &(struct itimerval){tick, tick}, NULL);
    execve(child->executable, (char *[]){"roofbench-runner", NULL}, (char *[]){NULL});
    fail_in_child(child->control, RB_FAILED_EXEC);
}

/* Returns the signal that stopped the runner, or 0 if it has died. */
static int wait_for_stop(rb_child *child) {
    int status;
    pid_t found;
    do
        found = waitpid(child->pid, &status, 0);
    while (found < 0 && errno == EINTR);
    if (found > 0 && WIFSTOPPED(status))
        return WSTOPSIG(status);
    child->pid = 0;
    return 0;
}

static bool is_fault(int signal) {
    return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE ||
           signal == SIGTRAP || signal == SIGSYS;
}

/* Resumes the runner until its own code stops it. No signal is ever delivered to it. */
static rb_stop resume(rb_child *child, double cpu_seconds) {
    /* The timer runs freely, so the first tick can come at once. */
    double ticks_left = cpu_seconds * 1e6 / TICK_MICROSECONDS + 1;
    while (ptrace(PTRACE_CONT, child->pid, 0, 0) == 0) {
        rb_stop stop = {RB_STOP_SIGNAL, .signal = wait_for_stop(child)};
        if (stop.signal == 0 || !rb_arch_instruction_pointer(child->pid, &stop.pointer))
            break;
        /* A block's own trap stops elsewhere. */
        if (stop.signal == SIGTRAP && stop.pointer == child->control->job_done)
            return (rb_stop){.kind = child->control->failed_step ? RB_STOP_REFUSED : RB_STOP_DONE};
        siginfo_t cause;
        if (is_fault(stop.signal) && ptrace(PTRACE_GETSIGINFO, child->pid, 0, &cause) == 0 &&
            cause.si_code > 0) {
            stop.code = cause.si_code;
            stop.address = (uint64_t)cause.si_addr & RB_ADDRESS_BITS;
            /* On AArch64, the kernel has rewound pc if the call's first argument equals a restart code. */
            if (stop.signal == SIGSYS)
                stop.pointer = (uint64_t)cause.si_call_addr;
            return stop;
        }
        rb_child_exit_if_orphaned(child);
        if (stop.signal == SIGPROF && --ticks_left <= 0) {
            stop.kind = RB_STOP_TIMEOUT;
            return stop;
        }
    }
    rb_child_end(child);
    return (rb_stop){.kind = RB_STOP_LOST};
}

static rb_startup start_failed(rb_child *child, rb_startup step) {
    child->error_number = errno;
    if (child->control && child->control->failed_step) {
        step = (rb_startup)child->control->failed_step;
        child->error_number = child->control->error_number;
    }
    rb_child_end(child);
    return step;
}

rb_startup rb_child_start(rb_child *child, bool wants_counter) {
    rb_child_end(child);
    if (!child->control && !map_shared_file(child))
        return start_failed(child, RB_FAILED_MEMORY);
    memset(child->control, 0, offsetof(rb_control, checks));
    child->control->use_counter = wants_counter;
    child->control->counter_pmu = child->counter_pmu;
    child->control->page_bytes = (uint64_t)sysconf(_SC_PAGESIZE);
    if (!choose_control_address(child))
        return start_failed(child, RB_FAILED_MEMORY);

    pid_t monitor = getpid(), pid = fork();
    if (pid < 0)
        return start_failed(child, RB_FAILED_FORK);
    if (pid == 0)
        become_runner(child, monitor);
    child->pid = pid;

    /* The first trap is the one that follows execve. */
    int signal;
    while ((signal = wait_for_stop(child)) != SIGTRAP)
        if (signal == 0 || is_fault(signal) || ptrace(PTRACE_CONT, pid, 0, 0) != 0)
            return start_failed(child, RB_FAILED_PTRACE);
    if (ptrace(PTRACE_SETOPTIONS, pid, 0, PTRACE_O_EXITKILL) != 0 ||
        !rb_arch_init_registers(pid, child->control_address))
        return start_failed(child, RB_FAILED_PTRACE);
    errno = 0;
    if (resume(child, 1).kind != RB_STOP_DONE)
        return start_failed(child, RB_FAILED_RUNNER_SETUP);
    return RB_READY;
}

rb_stop rb_child_run(rb_child *child, uint64_t thread_base, double cpu_seconds) {
    rb_control *control = child->control;
    control->failed_step = 0;
    control->sampler.waited = control->sampler.accepted = control->sampler.spoiled = 0;
    if (child->pid == 0 ||
        !rb_arch_set_entry(child->pid, control->job_entry, child->control_address, thread_base)) {
        rb_child_end(child);
        return (rb_stop){.kind = RB_STOP_LOST};
    }
    return resume(child, cpu_seconds);
}

void rb_child_end(rb_child *child) {
    if (child->pid == 0)
        return;
    kill(child->pid, SIGKILL);
    while (wait_for_stop(child) != 0) {
    }
}

void rb_child_exit_if_orphaned(rb_child *child) {
    if (getppid() != child->client) {
        rb_child_end(child);
        _exit(0);
    }
}
