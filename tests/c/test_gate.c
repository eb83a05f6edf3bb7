/* The probes, the gate and the checks behind it, on samples that were recorded or made up. Nothing is timed.
 */
#include <math.h>

#include "check.h"
#include "clock/calibration.h"
#include "recorded_samples.h"

static void observe(rb_contention *contention, const rb_round *round, int times) {
    while (times-- > 0)
        rb_contention_observe(contention, round);
}

static void the_probes_tell_a_shared_core(void) {
    rb_round alone = rb_reduce_round(&ZEN_CLOCK, ZEN_ALONE, RECORDED);
    rb_round shared = rb_reduce_round(&ZEN_CLOCK, ZEN_BUSY_SIBLING, RECORDED);
    CHECK(shared.difference > 1.25 * alone.difference);

    rb_contention contention;
    rb_contention_init(&contention, &ZEN_CLOCK);
    contention.design.stores_per_cycle = 2;
    observe(&contention, &shared, 1000);
    CHECK(!rb_contention_is_plausible(&contention));
    observe(&contention, &alone, RB_BASELINE_ROUNDS);
    CHECK(rb_contention_is_plausible(&contention));
    CHECK(rb_contention_is_clean(&contention, &alone));
    CHECK(!rb_contention_is_clean(&contention, &shared));

    rb_gate gate = rb_contention_gate(&contention, &ZEN_CLOCK, 0);
    uint32_t limit = gate.limits[RB_PROBE_STORES];
    for (int index = 0; index < RECORDED; index++) {
        CHECK(ZEN_ALONE[index].probes[RB_PROBE_STORES] * RB_GATE_UNIT <= ZEN_ALONE[index].chain_long * limit);
        CHECK(ZEN_BUSY_SIBLING[index].probes[RB_PROBE_STORES] * RB_GATE_UNIT >
              ZEN_BUSY_SIBLING[index].chain_long * limit);
    }

    rb_round freak = alone;
    freak.probes[RB_PROBE_STORES] /= 2;
    observe(&contention, &freak, RB_BASELINE_ROUNDS - 1);
    CHECK(rb_contention_is_clean(&contention, &alone));
}

static void the_probes_of_an_unknown_core_are_judged_by_its_own_baseline(void) {
    /* It stores once and issues twice a cycle. Lengths are doubled twice, and a tick is ten cycles. */
    const rb_clock slow = {RB_CLOCK_TIMESTAMP, 4, .doublings = 2, .step = 1};
    const rb_sample alone = {0, 0, 64, 800, {256, 384}, 0}, shared = {0, 0, 64, 800, {256, 600}, 0};
    rb_round round = rb_reduce_round(&slow, &alone, 1), shared_round = rb_reduce_round(&slow, &shared, 1);
    rb_contention contention;
    rb_contention_init(&contention, &slow);
    CHECK(!rb_contention_is_plausible(&contention));
    observe(&contention, &round, RB_BASELINE_ROUNDS);
    CHECK(rb_contention_is_plausible(&contention));
    contention.design.stores_per_cycle = 1;
    CHECK(!rb_contention_is_plausible(&contention));
    CHECK(rb_contention_is_clean(&contention, &round) && !rb_contention_is_clean(&contention, &shared_round));
    uint32_t limit = rb_contention_gate(&contention, &slow, 0).limits[RB_PROBE_ISSUE];
    CHECK(alone.probes[RB_PROBE_ISSUE] * RB_GATE_UNIT <= alone.chain_long * limit);
    CHECK(shared.probes[RB_PROBE_ISSUE] * RB_GATE_UNIT > shared.chain_long * limit);
}

static bool passes(rb_gate gate, const rb_sample *sample) {
    for (int probe = 0; probe < RB_PROBE_COUNT; probe++)
        if ((uint64_t)sample->probes[probe] * RB_GATE_UNIT >
            (uint64_t)sample->chain_long * gate.limits[probe])
            return false;
    return true;
}

/* A core whose chain of roots takes 150 cycles, with a clock that rounds to `step` cycles. */
typedef struct {
    uint32_t capacity, step;
    unsigned readings, unshared_one_in; /* 0 for a core that is shared throughout */
} queue_model;

static double time_model(void *context, uint32_t stores) {
    queue_model *core = context;
    unsigned moment = core->readings++ / 100;
    bool is_alone = core->unshared_one_in && moment % core->unshared_one_in == 0;
    double cycles = 150 + stores / 3.0 + (stores > core->capacity / (is_alone ? 1 : 2) ? 150 : 0);
    return floor(cycles / core->step + fmod(core->readings * 0.618, 1)) * core->step;
}

static void the_store_queue_is_found_on_any_design(void) {
    const uint32_t capacities[] = {44, 56, 64, 72, 104, 112, 120};
    for (size_t index = 0; index < sizeof capacities / sizeof *capacities; index++) {
        for (uint32_t step = 2; step <= 32; step *= 16) {
            queue_model core = {capacities[index], step, .unshared_one_in = 3};
            rb_store_queue queue = rb_find_store_queue(time_model, &core);
            CHECK(queue.capacity == core.capacity && queue.stores > core.capacity / 2);
            for (int reading = 0; reading < 1000; reading++) {
                core.unshared_one_in = reading % 2;
                CHECK((time_model(&core, queue.stores) < queue.limit) == core.unshared_one_in);
            }
        }
    }
    CHECK(rb_find_store_queue(time_model, &(queue_model){1000, 2, .unshared_one_in = 1}).stores == 0);
}

static void half_a_queue_grows_once_the_sibling_rests(void) {
    queue_model core = {112, 2, .unshared_one_in = 0};
    rb_store_queue queue = rb_find_store_queue(time_model, &core);
    CHECK(queue.capacity == 56 && !rb_recheck_store_queue(&queue, time_model, &core));
    core.unshared_one_in = 1;
    CHECK(rb_recheck_store_queue(&queue, time_model, &core) && queue.capacity == 112);
    CHECK(!rb_recheck_store_queue(&queue, time_model, &core));
}

static void only_the_queue_probe_sees_a_stalled_sibling(void) {
    rb_round alone = rb_reduce_round(&XEON_CLOCK, XEON_ALONE, RECORDED);
    rb_round busy = rb_reduce_round(&XEON_CLOCK, XEON_BUSY_SIBLING, RECORDED);
    rb_round stalled = rb_reduce_round(&XEON_CLOCK, XEON_STALLED_SIBLING, RECORDED);
    CHECK(stalled.difference > 1.05 * alone.difference);
    rb_contention contention;
    rb_contention_init(&contention, &XEON_CLOCK);
    observe(&contention, &alone, RB_BASELINE_ROUNDS);
    CHECK(rb_contention_is_clean(&contention, &stalled) && !rb_contention_is_clean(&contention, &busy));

    contention.queue = rb_find_store_queue(time_model, &(queue_model){112, 2, .unshared_one_in = 1});
    CHECK(rb_contention_is_clean(&contention, &alone) && !rb_contention_is_clean(&contention, &stalled));
    rb_gate gate = rb_contention_gate(&contention, &XEON_CLOCK, 0);
    for (int index = 0; index < RECORDED; index++)
        CHECK(passes(gate, &XEON_ALONE[index]) && !passes(gate, &XEON_BUSY_SIBLING[index]) &&
              !passes(gate, &XEON_STALLED_SIBLING[index]));
}

static void known_code_shows_a_sibling_that_got_through(void) {
    rb_round alone = rb_reduce_round(&XEON_CLOCK, XEON_ALONE, RECORDED);
    rb_round stalled = rb_reduce_round(&XEON_CLOCK, XEON_STALLED_SIBLING, RECORDED);
    rb_drift drift;
    rb_drift_init(&drift);
    for (int check = 0; check < 100; check++) {
        /* A change of clock rate makes one figure in ten too low. */
        rb_drift_observe(&drift, 0.002, alone.difference * (check % 10 ? 1 : 0.9), alone.step);
        CHECK(!drift.is_drifting);
    }
    for (int check = 0; check < 1000; check++) {
        rb_drift_observe(&drift, 0.002, stalled.difference, stalled.step);
        CHECK(drift.is_drifting);
    }
    rb_drift_observe(&drift, 0.02, alone.difference, alone.step);
    CHECK(drift.is_drifting);
    rb_drift_observe(&drift, 0, alone.difference, alone.step);
    CHECK(!drift.is_drifting);
}

/* A sample of `cycles` on a core of 0.8 ticks a cycle, whose additions take `addition` cycles each. */
static rb_sample made_up(double cycles, double multiply_latency, double addition) {
#define TICKS(cycles) (uint32_t)(0.8 * (80 + (cycles)))
    return (rb_sample){TICKS(100),
                       TICKS(100 + cycles),
                       TICKS(RB_CHAIN_SHORT * multiply_latency),
                       TICKS(RB_CHAIN_LONG * multiply_latency),
                       {TICKS(320), TICKS(320), 0},
                       TICKS(RB_CHAIN_ADDITIONS * addition)};
}

static void a_move_to_a_small_core_is_neither_clean_nor_scaled_wrongly(void) {
    for (double latency = 4; latency <= 5; latency++) {
        rb_sample on_large = made_up(2000, 3, 1), on_small = made_up(2000, latency, 1);
        rb_round large = rb_reduce_round(&XEON_CLOCK, &on_large, 1),
                 small = rb_reduce_round(&XEON_CLOCK, &on_small, 1);
        CHECK(fabs(small.difference / 2000 - 1) < 0.005);
        rb_contention contention;
        rb_contention_init(&contention, &XEON_CLOCK);
        observe(&contention, &large, RB_BASELINE_ROUNDS);
        observe(&contention, &small, 1000);
        CHECK(!rb_contention_is_clean(&contention, &small) && rb_contention_is_clean(&contention, &large));
        CHECK(!rb_contention_has_found_larger_core(&contention));

        rb_contention_init(&contention, &(rb_clock){.multiply_latency = latency});
        observe(&contention, &large, 2);
        CHECK(!rb_contention_has_found_larger_core(&contention));
        observe(&contention, &large, 30);
        CHECK(rb_contention_has_found_larger_core(&contention));
    }
}

static void a_round_that_read_another_counter_is_not_clean(void) {
    const rb_clock counter = {.kind = RB_CLOCK_CYCLE_COUNTER, .multiply_latency = 3};
    rb_sample cycles = {100, 2100, 200, 1580, {400, 400, 0}, 480},
              instructions = {100, 900, 60, 566, {90, 90, 0}, 450};
    rb_round right = rb_reduce_round(&counter, &cycles, 1),
             wrong = rb_reduce_round(&counter, &instructions, 1);
    rb_contention contention;
    rb_contention_init(&contention, &counter);
    observe(&contention, &right, RB_BASELINE_ROUNDS);
    CHECK(rb_contention_is_clean(&contention, &right) && !rb_contention_is_clean(&contention, &wrong));
}

static uint32_t slowed_additions(void *addition, rb_gate gate, double patience, const rb_sample **samples) {
    static rb_sample own[RB_CHECK_ROUNDS * RB_CHECK_ROUND_SAMPLES];
    (void)gate, (void)patience;
    for (size_t index = 0; index < sizeof own / sizeof *own; index++)
        own[index] = made_up((RB_CHECK_LONG - RB_CHECK_SHORT) * *(double *)addition, 3, *(double *)addition);
    *samples = own;
    return RB_CHECK_ROUNDS;
}

static void a_neighbour_never_stops_the_clock_but_an_emulator_does(void) {
    const struct {
        double addition;
        bool is_usable, is_trusted;
    } cases[] = {{1, true, true}, {1.02, true, false}, {1.4, true, false}, {3, false, false}};
    for (size_t index = 0; index < sizeof cases / sizeof *cases; index++) {
        rb_clock clock = XEON_CLOCK;
        rb_contention contention;
        rb_contention_init(&contention, &clock);
        double addition = cases[index].addition;
        rb_calibration calibration = {
            .source = slowed_additions, .context = &addition, .clock = &clock, .contention = &contention};
        CHECK(rb_calibrate(&calibration) == cases[index].is_usable);
        CHECK(contention.drift.is_drifting != cases[index].is_trusted);
    }
}

static bool is_plausible_on(rb_contention contention, rb_x86_identity identity) {
    contention.design = rb_x86_design(identity);
    return rb_contention_is_plausible(&contention);
}

static void a_wide_core_that_shows_half_its_queue_is_not_plausible(void) {
    const rb_x86_identity zen4 = {RB_AMD, 0x19, 0x11, true, true, true},
                          zen5 = {RB_AMD, 0x1a, 2, true, true, true};
    rb_round fast = rb_reduce_round(&ZEN_CLOCK, ZEN_ALONE, RECORDED);
    rb_contention contention;
    rb_contention_init(&contention, &ZEN_CLOCK);
    observe(&contention, &fast, RB_BASELINE_ROUNDS);
    contention.queue.capacity = 52;
    CHECK(is_plausible_on(contention, zen4) && !is_plausible_on(contention, zen5));
    contention.queue.capacity = 32;
    CHECK(!is_plausible_on(contention, zen4));
    contention.queue.capacity = 104;
    CHECK(is_plausible_on(contention, zen5));
}

static void narrow_cores_without_a_sibling_have_a_plausible_baseline(void) {
    const rb_x86_identity tremont = {RB_INTEL, 6, 156, false, false, false},
                          zhaoxin = {RB_OTHER_MAKER, 7, 59, true, false, false},
                          jaguar = {RB_AMD, 0x16, 0, true, false, false},
                          skylake = {RB_INTEL, 6, 85, true, true, false},
                          zen4 = {RB_AMD, 0x19, 0x11, true, true, true};
    rb_sample sample = made_up(1000, 3, 1);
    sample.probes[RB_PROBE_ISSUE] = TICKS(653);
    rb_round three_wide = rb_reduce_round(&XEON_CLOCK, &sample, 1);
    rb_contention contention;
    rb_contention_init(&contention, &XEON_CLOCK);
    observe(&contention, &three_wide, RB_BASELINE_ROUNDS);
    CHECK(is_plausible_on(contention, tremont) && is_plausible_on(contention, zhaoxin) &&
          is_plausible_on(contention, jaguar));
    CHECK(!is_plausible_on(contention, skylake) && !is_plausible_on(contention, zen4));
}

int main(void) {
    the_probes_tell_a_shared_core();
    the_probes_of_an_unknown_core_are_judged_by_its_own_baseline();
    the_store_queue_is_found_on_any_design();
    half_a_queue_grows_once_the_sibling_rests();
    only_the_queue_probe_sees_a_stalled_sibling();
    known_code_shows_a_sibling_that_got_through();
    a_move_to_a_small_core_is_neither_clean_nor_scaled_wrongly();
    a_round_that_read_another_counter_is_not_clean();
    a_neighbour_never_stops_the_clock_but_an_emulator_does();
    narrow_cores_without_a_sibling_have_a_plausible_baseline();
    a_wide_core_that_shows_half_its_queue_is_not_plausible();
    return 0;
}
