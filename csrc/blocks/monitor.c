/* The monitor executable: see protocol.h.
 *
 * It is a process of its own, not a thread of the client, because every stop of a traced child raises
 * SIGCHLD in the tracer and can be taken by any wait() there. */
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "blocks/calibrate.h"
#include "blocks/turns.h"
#include "platform/affinity.h"

/* A process forked from the client can hold the pipes open after the client has died. */
enum { ORPHAN_CHECK_MILLISECONDS = 200 };

static rb_bench bench;
static rb_known_blocks known;
static rb_turns turns;
static rb_task task;

/* Quick replies are sent in groups, since a client that woke for each would disturb the core's caches. Each
 * group is one spell. */
static const double QUICK_SECONDS = 0.005;
static rb_reply held[12];
static size_t held_count;
static uint64_t held_since;
_Static_assert(sizeof held <= PIPE_BUF, "a group of replies must be one atomic write");

static _Noreturn void finish(int signal) {
    (void)signal;
    rb_child_end(&bench.child);
    _exit(0);
}

/* Messages are shorter than PIPE_BUF, so each is written whole or not at all. */
static void send_message(const void *message, size_t size) {
    if (write(STDOUT_FILENO, message, size) != (ssize_t)size)
        finish(0);
}

static void send_replies(void) {
    if (held_count == 0)
        return;
    rb_turn_begin(&turns, &bench.child);
    rb_bench_end_spell(&bench, &known, held, held_count);
    rb_turn_end(&turns);
    send_message(held, held_count * sizeof *held);
    held_count = 0;
}

static void receive(void *into, size_t size) {
    static char buffer[1 << 16];
    static size_t next, end;
    for (char *cursor = into; size > 0;) {
        while (next == end) {
            int wait = held_count ? 0 : ORPHAN_CHECK_MILLISECONDS;
            if (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, wait) <= 0) {
                send_replies();
                rb_child_exit_if_orphaned(&bench.child);
                continue;
            }
            ssize_t count = read(STDIN_FILENO, buffer, sizeof buffer);
            if (count <= 0)
                finish(0);
            next = 0, end = (size_t)count;
        }
        size_t count = size < end - next ? size : end - next;
        memcpy(cursor, buffer + next, count);
        cursor += count, next += count, size -= count;
    }
}

static bool is_within_limits(const rb_request *request) {
    const rb_block *block = &request->block;
    const rb_method *method = &request->method;
    return block->size <= RB_MAX_BLOCK_BYTES && block->access_count <= RB_MAX_ACCESSES &&
           block->relocation_count <= RB_MAX_RELOCATIONS && request->start.fill_count <= RB_MAX_FILLS &&
           method->rounds >= 1 && method->rounds <= RB_MAX_ROUNDS && method->short_copies >= 1 &&
           method->short_copies < method->long_copies && method->least_copies >= 2 &&
           method->least_copies <= method->long_copies && method->long_copies <= RB_MAX_COPIES &&
           method->line_offset < RB_LINE_BYTES && method->replaced_bytes <= block->size &&
           (!method->own_branch.bytes || method->long_copies <= RB_MAX_OWN_TRIPS) &&
           2 * rb_arch_routine_bytes(&task, method->long_copies, false) <= RB_CODE_BYTES &&
           rb_arch_can_emit(&task, method->long_copies, false);
}

static void reset_signals(void) {
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGTERM, finish);
}

int main(int count, char **arguments) {
    if (count != 6 && count != 9) {
        fputs("roofbench-monitor is started by roofbench, not by hand\n", stderr);
        return 2;
    }
    reset_signals();
    bench.child = (rb_child){.executable = arguments[1],
                             .client = atoi(arguments[3]),
                             .counter_pmu = (uint32_t)atoi(arguments[5])};
    turns =
        count == 9 ? rb_turns_open(arguments[6], arguments[7], atoi(arguments[8])) : rb_turns_open("", "", 0);
    rb_turn_begin(&turns, &bench.child);
    /* The runner inherits the pinning. Each waits while the other runs, so they never compete. */
    rb_handshake handshake = rb_pin_thread(atoi(arguments[2]))
                                 ? rb_bench_open(&bench, &known, strcmp(arguments[4], "auto") == 0)
                                 : (rb_handshake){.startup = RB_FAILED_PIN, .error_number = errno};
    rb_turn_end(&turns);
    send_message(&handshake, sizeof handshake);
    while (handshake.startup == RB_READY) {
        receive(&task.request, sizeof task.request);
        if (!is_within_limits(&task.request)) {
            fputs("roofbench-monitor: a request is past the limits of the protocol\n", stderr);
            break;
        }
        const rb_block *block = &task.request.block;
        receive(task.accesses, block->access_count * sizeof *task.accesses);
        receive(task.fills, task.request.start.fill_count * sizeof *task.fills);
        receive(task.relocations, block->relocation_count * sizeof *task.relocations);
        receive(task.code, block->size);
        if (held_count == 0)
            held_since = rb_timestamp();
        rb_turn_begin(&turns, &bench.child);
        rb_reply reply = rb_bench_measure(&bench, &task);
        if (reply.round_count && rb_may_miss_op_cache(&bench, &known, &task.request))
            reply.flags |= RB_FLAG_OP_CACHE_MISSES;
        rb_turn_end(&turns);
        held[held_count++] = reply;
        if (held_count == sizeof held / sizeof *held ||
            (double)(rb_timestamp() - held_since) > QUICK_SECONDS * handshake.timestamp_hertz)
            send_replies();
    }
    finish(0);
}
