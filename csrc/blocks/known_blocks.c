#include "blocks/known_blocks.h"

#include <math.h>
#include <string.h>

typedef struct {
    uint32_t size;
    uint8_t code[16];
} snippet;

#ifdef __aarch64__
static const snippet ADD = {4, {0x00, 0x00, 0x01, 0x8b}}, MULTIPLY = {4, {0x00, 0x7c, 0x01, 0x9b}};
static const snippet NOPS = {4, {0x1f, 0x20, 0x03, 0xd5}};
/* No code is known that all these cores decode more slowly than they issue it. */
static const snippet LONG_MOVE = {0}, SHORT_MOVE = {0};
#else
static const snippet ADD = {3, {0x48, 0x01, 0xc8}}, MULTIPLY = {4, {0x48, 0x0f, 0xaf, 0xc1}};
/* Twelve slots with the counting: whole cycles at widths 4 and 6. */
static const snippet NOPS = {11, {0x90, 0x90, 0x90, 0x90, 0x90, 0x90, 0x90, 0x90, 0x90, 0x90, 0x90}};
/* Moves need no execution unit. Decoders deliver fewer of them than an op cache does: AMD's of any length,
 * and Intel's if they are long. */
static const snippet LONG_MOVE = {7, {0x3e, 0x3e, 0x3e, 0x3e, 0x49, 0x89, 0xc0}},
                     SHORT_MOVE = {3, {0x49, 0x89, 0xc0}};
#endif

enum { MOST_ATTEMPTS = 12, ROUNDS = 8, COUNTER = 2 };
/* These are the lengths that the client chooses for one instruction, and for a loop with much data. */
enum { SHORT_COPIES = 200, LONG_COPIES = 800, SHORT_LOOP = 32, LONG_LOOP = 64 };
/* No predictor foresees the end of this many iterations or of twice as many, so the two penalties cancel. */
enum { ENDLESS_LOOP = 1024 };
static const double BLOCK_TOLERANCE = 0.015;
static const double LOOP_TOLERANCE_CYCLES = 4; /* a misprediction costs ten or more */
static const double MAX_WAIT = 0.01;

/* Returns the cycles of a copy of `count` snippets, or NaN if the core was shared. */
static double time_snippets(rb_bench *bench, const snippet *part, uint32_t count, rb_method method) {
    static uint8_t code[RB_MAX_BLOCK_BYTES];
    static rb_task task = {.code = code};
    method.least_copies = method.long_copies;
    method.rounds = ROUNDS, method.gated = true, method.max_wait = MAX_WAIT, method.timeout = 5;
    task.request = (rb_request){.block = {.size = part->size * count, .free_register = COUNTER},
                                .start = {.registers = {0x9e3779b97f4a7c15, 0x9e3779b97f4a7c15}},
                                .method = method};
    for (uint32_t index = 0; index < count; index++)
        memcpy(task.code + index * part->size, part->code, part->size);
    rb_visit visit;
    rb_visit_open(&visit, bench, &task);
    rb_findings *found = &visit.findings;
    bool has_rounds = rb_visit_alone(&visit) && found->round_count >= ROUNDS / 2;
    rb_visit_close(&visit);
    return has_rounds ? rb_combine(found->cycles, found->round_count).value : NAN;
}

static double chain_error(rb_bench *bench, const snippet *link, double latency) {
    rb_method unrolled = {.short_copies = SHORT_COPIES, .long_copies = LONG_COPIES};
    double error = fabs(time_snippets(bench, link, 1, unrolled) / latency - 1);
    return error <= BLOCK_TOLERANCE ? 0 : error;
}

static double time_loop(rb_bench *bench, uint32_t short_trips, uint32_t long_trips) {
    rb_method loop = {
        .loop = true, .varies_trips = true, .short_copies = short_trips, .long_copies = long_trips};
    return time_snippets(bench, &NOPS, 1, loop);
}

static double loop_error(rb_bench *bench) {
    double brief = time_loop(bench, SHORT_LOOP, LONG_LOOP),
           steady = time_loop(bench, ENDLESS_LOOP, 2 * ENDLESS_LOOP);
    double error = fabs(brief - steady) * (LONG_LOOP - SHORT_LOOP);
    return error <= LOOP_TOLERANCE_CYCLES ? 0 : error;
}

bool rb_check_known_blocks(rb_bench *bench, rb_known_blocks *known) {
    for (int which = 0; which < RB_KNOWN_COUNT; which++) {
        unsigned attempts = known->attempts[which];
        if (attempts == MOST_ATTEMPTS || (attempts && known->errors[which] == 0))
            continue;
        double error = which == RB_KNOWN_LOOP ? loop_error(bench)
                       : which == RB_KNOWN_ADDITIONS
                           ? chain_error(bench, &ADD, 1)
                           : chain_error(bench, &MULTIPLY, bench->clock.multiply_latency);
        if (isnan(error))
            break;
        known->errors[which] = attempts ? fmin(known->errors[which], error) : error;
        known->attempts[which]++;
    }
    return known->attempts[RB_KNOWN_COUNT - 1] > 0;
}

double rb_block_error(const rb_known_blocks *known) {
    return fmax(known->errors[RB_KNOWN_ADDITIONS], known->errors[RB_KNOWN_MULTIPLIES]);
}

double rb_loop_error(const rb_known_blocks *known) {
    return known->errors[RB_KNOWN_LOOP];
}

enum { FIRST_OP_CACHE_SIZE = 256, MOST_OP_CACHE = 8192, LEAST_ARM_OP_CACHE = 1536 };
static const double DECODING_SLOWDOWN = 1.03;
/* Real code packs into an op cache less tightly than the moves that measure it. */
static const double USABLE_SHARE = 0.8;

/* Times a loop of `count` moves as the client would a large block, and returns the cycles of one. */
static double time_moves(rb_bench *bench, uint32_t count) {
    const snippet *move = count * LONG_MOVE.size <= RB_MAX_BLOCK_BYTES ? &LONG_MOVE : &SHORT_MOVE;
    rb_method loop = {.loop = true, .copies_per_iteration = 1, .short_copies = 4, .long_copies = 12};
    return time_snippets(bench, move, count, loop) / count;
}

/* Returns the most instructions that a loop can have at full speed, or 0 if the core was shared. */
static uint32_t measure_op_cache(rb_bench *bench) {
    uint32_t fitting = FIRST_OP_CACHE_SIZE;
    double limit = DECODING_SLOWDOWN * time_moves(bench, fitting);
    while (fitting < MOST_OP_CACHE) {
        uint32_t size = fitting + fitting / 4;
        double cycles = time_moves(bench, size);
        if (cycles > limit)
            cycles = time_moves(bench, size);
        if (isnan(cycles + limit))
            return 0;
        if (cycles > limit)
            break;
        fitting = size;
    }
    return fitting;
}

bool rb_may_miss_op_cache(rb_bench *bench, rb_known_blocks *known, const rb_request *request) {
    if (!request->method.loop)
        return false;
    uint32_t copies = request->method.copies_per_iteration;
    double instructions = (double)request->block.instruction_count * (copies ? copies : 1);
    if (instructions <= USABLE_SHARE * FIRST_OP_CACHE_SIZE)
        return false;
    if (!known->op_cache_capacity && LONG_MOVE.size)
        known->op_cache_capacity = measure_op_cache(bench);
    return instructions > USABLE_SHARE * (LONG_MOVE.size ? known->op_cache_capacity : LEAST_ARM_OP_CACHE);
}
