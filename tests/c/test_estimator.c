/* The estimator and the contention gate, on samples that were recorded or made up. Nothing is timed. */
#include <math.h>
#include <string.h>

#include "check.h"
#include "clock/contention.h"

/* Recorded on a Zen 3 guest, whose clock moves in steps of 24.5 ticks. The subject is a loop of nops that
 * takes 10 cycles a round on a core of its own, and its two lengths differ by 150 rounds. */
static const rb_sample ALONE[] = {
    {220, 1347, 98, 1201, {319, 294}},  {221, 1372, 98, 1200, {319, 294}},
    {220, 1372, 122, 1176, {319, 294}}, {221, 1348, 98, 1201, {319, 318}},
    {221, 1372, 123, 1200, {318, 318}}, {220, 1347, 122, 1201, {318, 294}},
    {221, 1348, 123, 1176, {318, 294}}, {220, 1347, 122, 1201, {318, 294}},
};
static const rb_sample SHARED[] = {
    {294, 2328, 122, 1176, {515, 612}}, {343, 1911, 98, 1201, {515, 515}},
    {343, 2303, 122, 1201, {514, 514}}, {368, 2229, 98, 1200, {490, 514}},
    {343, 2230, 122, 1176, {490, 515}}, {367, 2352, 123, 1176, {515, 515}},
    {368, 2254, 98, 1200, {515, 539}},  {343, 2401, 123, 1176, {490, 539}},
};
enum { RECORDED = 8, TRUE_CYCLES = 1500 };
static const rb_clock TIMESTAMP = {RB_CLOCK_TIMESTAMP, 3};

static void observe(rb_contention *contention, const rb_round *round, int times) {
    while (times-- > 0)
        rb_contention_observe(contention, round);
}

static void a_clean_round_gives_the_true_cycles_despite_an_interrupt(void) {
    CHECK(fabs(rb_reduce_round(&TIMESTAMP, ALONE, RECORDED).difference / TRUE_CYCLES - 1) < 0.02);
    rb_sample interrupted[RECORDED];
    memcpy(interrupted, ALONE, sizeof interrupted);
    interrupted[2].subject_long += 40000;
    interrupted[5].chain_long += 40000;
    CHECK(fabs(rb_reduce_round(&TIMESTAMP, interrupted, RECORDED).difference / TRUE_CYCLES - 1) < 0.02);
}

static void the_probes_tell_a_shared_core(void) {
    rb_round alone = rb_reduce_round(&TIMESTAMP, ALONE, RECORDED);
    rb_round shared = rb_reduce_round(&TIMESTAMP, SHARED, RECORDED);
    CHECK(shared.difference > 1.25 * TRUE_CYCLES);

    rb_contention contention;
    rb_contention_init(&contention);
    observe(&contention, &shared, 1000);
    CHECK(!rb_contention_is_plausible(&contention, 2));
    observe(&contention, &alone, RB_BASELINE_ROUNDS);
    CHECK(rb_contention_is_plausible(&contention, 2));
    CHECK(rb_contention_is_clean(&contention, &alone));
    CHECK(!rb_contention_is_clean(&contention, &shared));

    rb_gate gate = rb_contention_gate(&contention, &TIMESTAMP, 0);
    uint32_t limit = gate.limits[RB_PROBE_STORES];
    for (int index = 0; index < RECORDED; index++) {
        CHECK(ALONE[index].probes[RB_PROBE_STORES] * RB_GATE_UNIT <= ALONE[index].chain_long * limit);
        CHECK(SHARED[index].probes[RB_PROBE_STORES] * RB_GATE_UNIT > SHARED[index].chain_long * limit);
    }

    rb_round freak = alone;
    freak.probes[RB_PROBE_STORES] /= 2;
    observe(&contention, &freak, RB_BASELINE_ROUNDS - 1);
    CHECK(rb_contention_is_clean(&contention, &alone));
}

static void ticks_become_cycles_at_any_clock_rate(void) {
    for (double ticks = 0.5; ticks < 2; ticks += 0.25) {
        rb_sample sample = {(uint32_t)(600 * ticks),
                            (uint32_t)(2600 * ticks),
                            (uint32_t)((100 + 5 * RB_CHAIN_SHORT) * ticks),
                            (uint32_t)((100 + 5 * RB_CHAIN_LONG) * ticks),
                            {0, 0}};
        rb_round round = rb_reduce_round(&(rb_clock){RB_CLOCK_TIMESTAMP, 5}, &sample, 1);
        CHECK(fabs(round.difference - 2000) < 1e-6 && fabs(round.overhead - 100) < 1e-6);
        /* A cycle counter is not scaled. */
        CHECK(rb_reduce_round(&(rb_clock){RB_CLOCK_CYCLE_COUNTER, 5}, &sample, 1).difference == 2000 * ticks);
    }
}

static void an_interval_matches_the_textbook(void) {
    /* Trimmed to 3..8; winsorised squares about 5.5 sum to 42.5; t(5) is 2.57. */
    double values[] = {900, 2, 3, 4, 5, 6, 7, 8, 9, -900};
    rb_estimate estimate = rb_combine(values, 10);
    CHECK(estimate.value == 5.5);
    CHECK(fabs(estimate.uncertainty - 2.57 * sqrt(42.5 / 30)) < 1e-9);
    CHECK(isinf(rb_combine(values, 1).uncertainty));
}

int main(void) {
    a_clean_round_gives_the_true_cycles_despite_an_interrupt();
    the_probes_tell_a_shared_core();
    ticks_become_cycles_at_any_clock_rate();
    an_interval_matches_the_textbook();
    return 0;
}
