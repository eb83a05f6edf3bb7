/* The clock's own check runs none of the generated code. These blocks do, so they show a core whose fences
 * let runs overlap, or that mispredicts the end of the longer loop alone. Either error is the same in every
 * round, so no spread would show it. The lengths are those that the client chooses for so short a block. */
#include "blocks/aarch64/known_blocks.h"

#include <math.h>
#include <string.h>

#define ADD_X0_X1 0x8b010000u
#define MUL_X0_X1 0x9b017c00u
#define NOP 0xd503201fu

enum { ATTEMPTS = 4, ROUNDS = 8, COUNTER = 2 };
enum { SHORT_COPIES = 200, LONG_COPIES = 800, SHORT_LOOP = 12, LONG_LOOP = 48 };
/* No predictor foresees the end of this many iterations or of twice as many, so the two penalties cancel. */
enum { ENDLESS_LOOP = 1024 };
static const double BLOCK_TOLERANCE = 0.015;
static const double LOOP_TOLERANCE_CYCLES = 4; /* a misprediction costs ten or so */

/* Returns the cycles of a copy, or NaN. Odd attempts do not wait for an unshared core. */
static double time_instruction(rb_bench *bench, uint32_t instruction, bool loop, uint32_t short_copies,
                               uint32_t long_copies, int attempt) {
    static rb_task task;
    task.request = (rb_request){.block = {.size = sizeof instruction, .free_register = COUNTER},
                                .start = {.registers = {0x9e3779b97f4a7c15, 0x9e3779b97f4a7c15}},
                                .method = {.loop = loop,
                                           .short_copies = short_copies,
                                           .long_copies = long_copies,
                                           .least_copies = long_copies,
                                           .rounds = ROUNDS,
                                           .gated = attempt % 2 == 0,
                                           .max_wait = 0.05,
                                           .timeout = 5}};
    memcpy(task.code, &instruction, sizeof instruction);
    rb_reply reply = rb_bench_measure(bench, &task);
    return reply.round_count >= ROUNDS / 2 ? rb_combine(reply.cycles, reply.round_count).value : NAN;
}

/* Returns the smallest error of several attempts, so that a brief disturbance does not count. */
static double chain_error(rb_bench *bench, uint32_t instruction, double latency) {
    double error = 1;
    for (int attempt = 0; attempt < ATTEMPTS && error > BLOCK_TOLERANCE; attempt++) {
        double cycles = time_instruction(bench, instruction, false, SHORT_COPIES, LONG_COPIES, attempt);
        error = fmin(error, fabs(cycles / latency - 1));
    }
    return error > BLOCK_TOLERANCE ? error : 0;
}

static double loop_error(rb_bench *bench) {
    double error = LONG_LOOP;
    for (int attempt = 0; attempt < ATTEMPTS && error > LOOP_TOLERANCE_CYCLES; attempt++) {
        double brief = time_instruction(bench, NOP, true, SHORT_LOOP, LONG_LOOP, attempt);
        double steady = time_instruction(bench, NOP, true, ENDLESS_LOOP, 2 * ENDLESS_LOOP, attempt);
        error = fmin(error, fabs(brief - steady) * (LONG_LOOP - SHORT_LOOP));
    }
    return error > LOOP_TOLERANCE_CYCLES ? error : 0;
}

void rb_bench_check_blocks(rb_bench *bench, rb_handshake *handshake) {
    handshake->block_error =
        fmax(chain_error(bench, ADD_X0_X1, 1), chain_error(bench, MUL_X0_X1, bench->clock.multiply_latency));
    handshake->loop_error = loop_error(bench);
}
