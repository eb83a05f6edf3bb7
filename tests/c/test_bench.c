/* How a bench recovers when its core or its counter changes. Blocks run, but no check depends on their speed.
 */
#include <string.h>
#include <unistd.h>

#include "blocks/calibrate.h"
#include "blocks/measure.h"
#include "check.h"
#include "platform/affinity.h"

static rb_bench bench;
static rb_known_blocks known;
static uint8_t code[16] = {0x90};
static rb_task task = {.request = {.block = {.size = 1, .instruction_count = 1},
                                   .method = {.short_copies = 200,
                                              .long_copies = 800,
                                              .least_copies = 800,
                                              .rounds = 8,
                                              .timeout = 10}},
                       .code = code};

static rb_visit visit_task(void) {
    rb_visit visit;
    rb_visit_open(&visit, &bench, &task);
    rb_visit_alone(&visit);
    rb_visit_close(&visit);
    return visit;
}

static void a_lost_counter_gives_way_to_the_time_stamp_counter(void) {
    /* This mock of the event's page is all zeros, as the real one is once the kernel has dropped the event.
     */
    bench.child.control->counter_page = bench.child.control_address + offsetof(rb_control, evictors);
    bench.clock.kind = RB_CLOCK_CYCLE_COUNTER;
    for (int block = 0; block < 2; block++) {
        rb_visit visit = visit_task();
        CHECK(visit.report.outcome == RB_RAN && visit.findings.ungated.count > 0);
        CHECK(bench.clock.kind == RB_CLOCK_TIMESTAMP);
    }
}

static void a_bench_that_began_on_a_small_core_adopts_the_large_one(void) {
    double latency = bench.clock.multiply_latency;
    bench.clock.multiply_latency = bench.contention.multiply_latency = latency + 2;
    task.request.method.gated = true;
    task.request.method.max_wait = 0.01;
    CHECK(visit_task().findings.round_count == 0);
    task.request.method.gated = false;
    for (int visit = 0; visit < 1000 && bench.clock.multiply_latency > latency; visit++)
        visit_task();
    CHECK(bench.clock.multiply_latency <= latency);
}

static void no_clean_round_of_a_drifting_spell_is_kept(void) {
    rb_findings findings = {.round_count = 5, .sampling_seconds = 1};
    bench.contention.drift.is_drifting = true;
    rb_bench_end_spell(&bench, &known, &(rb_findings *){&findings}, 1);
    CHECK(findings.round_count == 0 && findings.drop_cause == RB_DROPPED_FOR_DRIFT &&
          findings.shared_seconds == 1);
}

static void a_loop_lies_at_its_own_offset_with_its_own_branch(void) {
    const uint8_t loop[] = {0x48, 0x83, 0xc0, 0x01, 0x48,
                            0x39, 0xc7, 0x75, 0xf7}; /* add rax, 1; cmp rdi, rax; jne */
    enum { BRANCH_BYTES = 2, NOT_EQUAL = 5, RDI = 7, OFFSET = 59 };
    memcpy(task.code, loop, task.request.block.size = sizeof loop - BRANCH_BYTES);
    rb_method *method = &task.request.method;
    method->loop = method->varies_trips = true;
    method->line_offset = OFFSET;
    method->own_branch = (rb_own_branch){BRANCH_BYTES, NOT_EQUAL, RDI, .trip_step = 1};
    CHECK(visit_task().report.outcome == RB_RAN);
    const uint8_t *found = memmem(bench.child.code, RB_CODE_BYTES, loop, sizeof loop);
    CHECK(found && (found - bench.child.code) % RB_LINE_BYTES == OFFSET);
    method->own_branch.trip_base = 1;
    CHECK(visit_task().report.outcome == RB_WRONG_TRIP_COUNT);
}

int main(int count, char **arguments) {
    int cpu;
    rb_allowed_cpus(&cpu, 1);
    CHECK(count == 2 && rb_pin_thread(cpu));
    bench.child = (rb_child){.executable = arguments[1], .client = getppid()};
    rb_handshake handshake = rb_bench_open(&bench, false);
    if (handshake.startup == RB_FAILED_PTRACE) {
        puts("skipped: ptrace is denied here");
        return 77;
    }
    CHECK(handshake.startup == RB_READY);
    a_lost_counter_gives_way_to_the_time_stamp_counter();
    a_bench_that_began_on_a_small_core_adopts_the_large_one();
    no_clean_round_of_a_drifting_spell_is_kept();
    a_loop_lies_at_its_own_offset_with_its_own_branch();
    rb_child_end(&bench.child);
    return 0;
}
