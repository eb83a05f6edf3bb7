/* roofbench-tracer follows one program for a client, which talks to it on standard input and output.
 * If the client goes, the program is restored and let go.
 *
 * `roofbench-tracer GATE TRACER PATH ARGUMENTS...` instead becomes the program, once it is being traced. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "platform/seconds.h"
#include "sampling/channel.h"
#include "sampling/counting.h"
#include "sampling/events.h"
#include "sampling/sampler.h"

/* A signal that reached the program within this time of reaching the client was sent to both. */
static const double SAME_SIGNAL_SECONDS = 0.1;
enum { PIPE_BYTES = 1 << 20, CANNOT_RUN = 127, FIRST_REAL_TIME_SIGNAL = 32 };

static double forward_asked_at[NSIG];

/* The gate is a socket: a byte each way, and then the errno if the program cannot be run. */
static int launch(int gate, pid_t tracer, char **command) {
    char byte = 0;
    prctl(PR_SET_PTRACER, (unsigned long)tracer, 0, 0, 0);
    if (write(gate, &byte, 1) != 1 || read(gate, &byte, 1) != 1 || fcntl(gate, F_SETFD, FD_CLOEXEC) != 0)
        return CANNOT_RUN;
    /* posix_spawn has left the C library's two signals ignored, and sigaction refuses to touch them. */
    for (int signal = FIRST_REAL_TIME_SIGNAL; signal < SIGRTMIN; signal++)
        syscall(SYS_rt_sigaction, signal, (uint64_t[4]){0}, NULL, sizeof(uint64_t));
    execvp(command[0], command + 1);
    byte = (char)errno;
    return write(gate, &byte, 1) == 1 ? CANNOT_RUN : EXIT_FAILURE;
}

static void serve(const rb_header *header, const void *body) {
    const uint32_t *number = body;
    rb_space *space;
    if (header->kind == RB_ATTACH) {
        int32_t error = rb_attach_to(body);
        rb_report(RB_ATTACHED, &error, sizeof error, NULL, 0);
        rb_flush_reports();
    } else if (header->kind == RB_DEFINE) {
        rb_define_copy(body, header->size);
    } else if (header->kind == RB_INSTALL) {
        for (const rb_order *order = body; order < (const rb_order *)body + header->size / sizeof *order;
             order++)
            if ((space = rb_find_space(order->space)))
                rb_order_copy(space, order);
    } else if (header->kind == RB_PAUSE && (space = rb_find_space(*number))) {
        rb_pause_space(space);
    } else if (header->kind == RB_RELEASE && (space = rb_find_space(*number))) {
        space->awaits_release = true;
    } else if (header->kind == RB_FORWARD && *number < NSIG) {
        forward_asked_at[*number] = rb_monotonic_seconds();
    } else if (header->kind == RB_FINISH) {
        rb_program.has_ended = true;
    }
}

/* The tracer is in the program's process group, so what the terminal sends it has reached the program too.
 * That covers a program which takes its signals by sigwait, and so never stops for them. */
static void read_signals(int signals) {
    struct signalfd_siginfo info;
    while (read(signals, &info, sizeof info) == sizeof info)
        if (info.ssi_code == SI_KERNEL && getpgid(rb_program.settings.pid) == getpgrp())
            rb_program.delivered_at[info.ssi_signo] = rb_monotonic_seconds();
}

static void forward_signals(void) {
    double now = rb_monotonic_seconds();
    for (int signal = 1; signal < NSIG; signal++) {
        double asked_at = forward_asked_at[signal];
        if (!asked_at || now - asked_at < SAME_SIGNAL_SECONDS)
            continue;
        /* The client may have been busy for a while before it could ask. */
        if (rb_program.delivered_at[signal] < asked_at - 5 * SAME_SIGNAL_SECONDS ||
            rb_program.delivered_at[signal] < rb_program.forwarded_at[signal] + SAME_SIGNAL_SECONDS) {
            kill(rb_program.settings.pid, signal);
            rb_program.forwarded_at[signal] = now;
        }
        forward_asked_at[signal] = 0;
    }
}

static void carry_out_orders(void) {
    static uint64_t round;
    round++;
    RB_FOR_THREADS(thread) {
        rb_space *space = thread->space;
        if (!space || space->last_round == round)
            continue;
        space->last_round = round;
        if (rb_carry_out_orders(space) && space->awaits_release) {
            space->awaits_release = false;
            rb_release_space(space);
        }
    }
}

static void finish(void) {
    rb_program.totals.wall_seconds =
        rb_program.started_at ? rb_monotonic_seconds() - rb_program.started_at : 0;
    rb_program.totals.outlived = rb_find_thread(rb_program.settings.pid) != NULL;
    rb_begin_detaching();
    size_t count;
    uint64_t *sums = rb_sum_counters(&count);
    rb_report(RB_TOTALS, &rb_program.totals, sizeof rb_program.totals, sums, count * sizeof *sums);
    rb_flush_reports();
    free(sums);
}

static int set_up(void) {
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    for (int stream = STDIN_FILENO; stream <= STDOUT_FILENO; stream++) {
        fcntl(stream, F_SETFL, O_NONBLOCK);
        fcntl(stream, F_SETPIPE_SZ, PIPE_BYTES);
    }
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    signal(SIGCHLD, SIG_DFL); /* If the client ignored it, stops would raise none. */
    return signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC);
}

int main(int count, char **arguments) {
    if (count > 4)
        return launch(atoi(arguments[1]), atoi(arguments[2]), arguments + 3);
    int signals = set_up();
    bool has_client = true;
    while (!rb_program.is_detaching || rb_program.threads || rb_unsent_bytes()) {
        double pause = rb_sampling_tick();
        if (rb_handle_events())
            pause = 0;
        if ((rb_program.has_ended || !has_client) && !rb_program.is_detaching) {
            finish();
            continue;
        }
        struct pollfd waits[] = {{has_client ? STDIN_FILENO : -1, POLLIN, 0}, {signals, POLLIN, 0}};
        ppoll(waits, 2, &(struct timespec){.tv_nsec = pause > 0 ? (long)(pause * 1e9) : 0}, NULL);
        if (waits[1].revents)
            read_signals(signals);
        if (waits[0].revents)
            has_client = rb_read_requests();
        rb_header header;
        for (const void *body; (body = rb_next_request(&header));)
            serve(&header, body);
        if (!rb_program.is_detaching) {
            forward_signals();
            carry_out_orders();
        }
    }
    return EXIT_SUCCESS;
}
