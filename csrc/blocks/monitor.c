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
#include "blocks/docket.h"
#include "blocks/turns.h"
#include "platform/affinity.h"
#include "platform/seconds.h"

/* A process forked from the client can hold the pipes open after the client has died. */
enum { ORPHAN_CHECK_MILLISECONDS = 200 };

static rb_bench bench;
static rb_known_blocks known;
static rb_turns turns;

/* Results are sent in groups, since a client that woke for each would disturb the core's caches. */
static const double HOLDING_SECONDS = 0.005, STATUS_SECONDS = 0.1;
static rb_result held[PIPE_BUF / sizeof(rb_result)];
static size_t held_count;
static double sent_at;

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

static void send_results(void) {
    if (held_count)
        send_message(held, held_count * sizeof *held);
    held_count = 0;
    sent_at = rb_monotonic_seconds();
}

static void hold(const rb_result *result) {
    held[held_count++] = *result;
    if (held_count == sizeof held / sizeof *held)
        send_results();
}

static rb_docket docket = {&bench, &known, hold, .starved_seconds = 0};
static char input[1 << 16];
static size_t input_next, input_end;

static bool has_input(int milliseconds) {
    if (input_next == input_end && poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, milliseconds) > 0) {
        ssize_t count = read(STDIN_FILENO, input, sizeof input);
        if (count <= 0)
            finish(0);
        input_next = 0, input_end = (size_t)count;
    }
    return input_next < input_end;
}

static void receive(void *into, size_t size) {
    for (char *cursor = into; size > 0;) {
        while (!has_input(held_count ? 0 : ORPHAN_CHECK_MILLISECONDS)) {
            send_results();
            rb_child_exit_if_orphaned(&bench.child);
        }
        size_t count = size < input_end - input_next ? size : input_end - input_next;
        memcpy(cursor, input + input_next, count);
        cursor += count, input_next += count, size -= count;
    }
}

static bool is_within_limits(const rb_request *request) {
    const rb_block *block = &request->block;
    const rb_method *method = &request->method;
    return block->size <= RB_MAX_BLOCK_BYTES && block->access_count <= RB_MAX_ACCESSES &&
           block->relocation_count <= RB_MAX_RELOCATIONS && request->start.fill_count <= RB_MAX_FILLS &&
           method->short_copies >= 1 && method->short_copies < method->long_copies &&
           method->least_copies >= 2 && method->least_copies <= method->long_copies &&
           method->long_copies <= RB_MAX_COPIES && method->line_offset < RB_LINE_BYTES &&
           method->replaced_bytes <= block->size &&
           (!method->own_branch.bytes || method->long_copies <= RB_MAX_OWN_TRIPS);
}

static void require(bool is_allowed) {
    if (!is_allowed) {
        fputs("roofbench-monitor: a request is past the limits of the protocol\n", stderr);
        finish(0);
    }
}

static void receive_request(void) {
    rb_request request;
    receive(&request, sizeof request);
    if (request.id == RB_NO_BLOCK) {
        rb_docket_recall(&docket);
        return;
    }
    require(is_within_limits(&request));
    rb_entry *entry = rb_entry_new(&request);
    rb_task *task = &entry->task;
    receive(task->accesses, (size_t)(task->code + request.block.size - (uint8_t *)task->accesses));
    uint32_t copies = request.method.long_copies;
    require(2 * rb_arch_routine_bytes(task, copies, false) + RB_LINE_BYTES <= RB_CODE_BYTES &&
            rb_arch_can_emit(task, copies, false));
    rb_docket_add(&docket, entry);
}

static _Noreturn void serve(void) {
    for (;;) {
        while (rb_docket_is_empty(&docket) || has_input(0))
            receive_request();
        rb_turn_begin(&turns, &bench.child);
        rb_docket_step(&docket);
        rb_turn_end(&turns);
        double silence = rb_monotonic_seconds() - sent_at;
        if (silence > STATUS_SECONDS && !held_count && docket.starved_seconds > 0) {
            rb_result status = rb_docket_status(&docket);
            hold(&status);
        }
        if (silence > HOLDING_SECONDS && held_count)
            send_results();
        rb_child_exit_if_orphaned(&bench.child);
    }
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
                                 ? rb_bench_open(&bench, strcmp(arguments[4], "auto") == 0)
                                 : (rb_handshake){.startup = RB_FAILED_PIN, .error_number = errno};
    rb_turn_end(&turns);
    send_message(&handshake, sizeof handshake);
    if (handshake.startup == RB_READY)
        serve();
    finish(0);
}
