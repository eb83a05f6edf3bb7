/* Only for the emulated machine, where each instruction takes one nanosecond. The figures of blocks and calls
 * then have known answers, however slowly the counter ticks. This proves the arithmetic, and nothing about a
 * real core. */
#include <errno.h>
#include <math.h>

#include "../check.h"
#include "calls/calls.h"
#include "ceilings/core_sensor.h"
#include "ceilings/team.h"
#include "fixture.h"

/* A round of the reference chain is 20 multiplies and two instructions that a real core runs beside them. */
static const double CYCLES_PER_INSTRUCTION = 20.0 / 22;

static void check_figure(const char *what, double *rounds, size_t count, double resolution,
                         double instructions) {
    CHECK(count >= 4);
    rb_estimate estimate = rb_combine_visits(rounds, &count, 1);
    double truth = instructions * CYCLES_PER_INSTRUCTION,
           uncertainty = hypot(estimate.uncertainty, resolution);
    printf("%s: %.4f +/- %.4f cycles for %.4f\n", what, estimate.value, uncertainty, truth);
    CHECK(resolution > 0 && uncertainty < 0.02 * truth && fabs(estimate.value - truth) <= uncertainty);
}

static void check_block(const char *what, double instructions) {
    task.request.method.rounds = 8;
    task.request.method.gated = true;
    run();
    check_figure(what, findings.cycles, findings.round_count, findings.resolution, instructions);
}

static void blocks_read_their_instructions(void) {
    NEW_TASK("nop");
    set_copies(200, 800);
    check_block("nop", 1);

    NEW_TASK("ldr x1, [x0]; add x1, x1, #1; str x1, [x0]");
    declare_access(0, 0, 0, 8, READ);
    declare_access(2, 0, 0, 8, WRITE);
    set_copies(66, 266);
    check_block("increment", 3);

    NEW_TASK(".rept 10; add x1, x1, x2; .endr");
    task.request.method.loop = true;
    task.request.block.free_register = 0;
    set_copies(10, 40);
    check_block("loop", 12);
    task.request.method.varies_trips = true;
    task.request.method.line_offset = 52;
    set_copies(20, 40);
    check_block("loop of varying length", 12);
    task.request.block.free_register = NONE;
    check_block("loop without a counter", 11);
}

/* As if the core had been four times as slow when its clock was fitted. */
static void runs_lengthen_when_the_core_speeds_up(void) {
    uint32_t fitted = bench.clock.doublings;
    if (fitted < RB_LEAST_DOUBLINGS + 2)
        return;
    bench.clock.doublings -= 2;
    NEW_TASK("nop");
    set_copies(200, 800);
    task.request.method.known_cycles = 1; /* A pilot would lengthen the runs before the first visit. */
    run();
    CHECK(findings.resolution > 0.01);
    for (int visit = 0; visit < 3; visit++)
        run();
    CHECK(bench.clock.doublings >= fitted - 1 && bench.clock.doublings <= fitted &&
          findings.resolution < 0.007);
}

__attribute__((visibility("hidden"))) void hundred_instructions(void);
__asm__(".pushsection .text; hundred_instructions: .rept 99; nop; .endr; ret; .popsection");

static void calls_read_their_instructions(void) {
    rb_meter meter;
    CHECK(rb_meter_open(&meter));
    rb_native_call call = {.address = (uint64_t)hundred_instructions};
    rb_callee callee = rb_native_callee(&call, false);
    rb_call_visit visit;
    CHECK(rb_visit_short_calls(&meter, &callee, 300, true, 10, &visit) && visit.is_gated);
    check_figure("call", visit.cycles, visit.round_count, visit.resolution, 101);
}

static void the_sensor_reads_the_clock_rate(void) {
    rb_core_sensor sensor;
    rb_core_sensor_init(&sensor);
    double rates[2 * RB_BASELINE_ROUNDS];
    int clean = 0;
    for (int index = 0; index < 2 * RB_BASELINE_ROUNDS; index++) {
        rb_round reading = rb_core_sensor_read(&sensor);
        rates[index] = rb_core_sensor_hertz(&sensor, &reading);
        clean += rb_core_sensor_is_clean(&sensor, &reading);
    }
    CHECK(clean > RB_BASELINE_ROUNDS / 2);
    CHECK(fabs(rb_interquartile_mean(rates, 2 * RB_BASELINE_ROUNDS) / 1e9 / CYCLES_PER_INSTRUCTION - 1) <
          0.01);
}

/* A thread that works for less than three quarters of a slice counts as absent from it. */
static void reading_the_sensor_leaves_each_slice_its_time(void) {
    enum { SLICES = 8 };
    rb_team *team;
    CHECK(rb_team_open(&team, &(int){0}, 1, 0) == 0);
    const rb_ceiling_kernel *kernels[RB_CEILING_MOST_KERNELS];
    CHECK(rb_ceiling_kernels(RB_ISA_NEON, kernels) > 0);
    rb_trial trial = {kernels[0], NULL, 20, 0, 0, 250e-6, SLICES};
    rb_slice slices[SLICES];
    CHECK(rb_team_run(team, &trial, slices) == 0);
    double shares[SLICES];
    for (int index = 0; index < SLICES; index++)
        shares[index] = (slices[index].end - slices[index].start) / trial.slice_seconds;
    double share = rb_interquartile_mean(shares, SLICES);
    printf("a thread works for %.2f of a slice\n", share);
    CHECK(fabs(share - 1) < 0.1);
    rb_team_close(team);
}

int main(int count, char **arguments) {
    (void)count;
    rb_handshake handshake = open_bench(arguments[0]);
    printf("a counter of %.1f MHz steps every %.0f cycles; lengths are doubled %u times\n",
           handshake.timestamp_hertz / 1e6, bench.clock.step / bench.ticks_per_cycle, bench.clock.doublings);
    CHECK(handshake.clock == RB_CLOCK_TIMESTAMP && handshake.counter_error == EOPNOTSUPP);
    CHECK(handshake.multiply_latency == 1 && rb_contention_is_plausible(&bench.contention));
    /* Here an addition does not take what the reference chain calls a cycle, and the check must notice. */
    rb_known_blocks known = {0};
    CHECK(rb_check_known_blocks(&bench, &known));
    printf("known blocks are off by %.4f, loops by %.1f cycles\n", rb_block_error(&known),
           rb_loop_error(&known));
    CHECK(fabs(rb_block_error(&known) - (1 - CYCLES_PER_INSTRUCTION)) < 0.01 && rb_loop_error(&known) == 0);
    blocks_read_their_instructions();
    runs_lengthen_when_the_core_speeds_up();
    rb_child_end(&bench.child);
    calls_read_their_instructions();
    the_sensor_reads_the_clock_rate();
    reading_the_sensor_leaves_each_slice_its_time();
    return 0;
}
