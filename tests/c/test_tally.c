/* When a block counts as settled, on rounds that are made up, so that a busy machine cannot fail these. */
#include <math.h>

#include "blocks/tally.h"
#include "check.h"

static const rb_report REPORT = {.short_copies = 200, .long_copies = 800};
static rb_request request;
static rb_tally tally;
static int visits;

static double uniform(void) {
    return (rand() + 1.0) / (RAND_MAX + 2.0);
}

static double gauss(double mean, double spread) {
    return mean + spread * sqrt(-2 * log(uniform())) * cos(2 * M_PI * uniform());
}

static void begin(double tolerance, rb_effort effort) {
    srand(1);
    request = (rb_request){.goal = {tolerance, .budget = 1, .max_rounds = 128, effort},
                           .block = {.instruction_count = 1}};
    visits = 0;
    rb_tally_open(&tally, &request);
}

static rb_findings clean(uint32_t rounds, double cycles, double spread) {
    rb_findings findings = {.round_count = rounds, .sampling_seconds = 1e-4, .multiply_latency = 3};
    for (uint32_t round = 0; round < rounds; round++)
        findings.cycles[round] = gauss(cycles, spread);
    return findings;
}

/* The sibling slows each run by a random share, of at most `slowdown`. */
static rb_findings shared(double cycles, double slowdown, double seconds) {
    rb_findings findings = {.sampling_seconds = seconds, .shared_seconds = seconds, .multiply_latency = 3};
    if (tally.is_gated)
        return findings;
    rb_ungated_rounds *ungated = &findings.ungated;
    *ungated = (rb_ungated_rounds){.count = RB_MAX_ROUNDS, .issue_rate = 3};
    for (int round = 0; round < RB_MAX_ROUNDS; round++)
        ungated->cycles[round] = cycles * (1 + slowdown * gauss(0.5, 0.05));
    for (int run = 0; run < RB_MAX_ROUNDS * RB_ROUND_SAMPLES; run++) {
        ungated->short_runs[run] = cycles / 3 * (1 + slowdown * uniform());
        ungated->long_runs[run] = cycles * 4 / 3 * (1 + slowdown * uniform());
    }
    return findings;
}

static rb_verdict take(rb_findings findings) {
    CHECK(++visits < 1000);
    return rb_tally_take(&tally, &REPORT, &findings, true);
}

/* Checks the verdict that visits lead to. `findings` is evaluated anew for each. */
#define CHECK_VERDICT(expected, findings)                                                                    \
    do {                                                                                                     \
        rb_verdict verdict;                                                                                  \
        while (!(verdict = take(findings))) {                                                                \
        }                                                                                                    \
        CHECK(verdict == (expected));                                                                        \
    } while (0)

static bool estimates(double cycles, double uncertainty) {
    return fabs(tally.estimate.value - cycles) < 1e-3 &&
           fabs(tally.estimate.uncertainty - uncertainty) < 1e-3;
}

static bool interval_holds(double cycles) {
    return fabs(tally.estimate.value - cycles) <= tally.estimate.uncertainty;
}

static void one_steady_visit_is_not_enough(void) {
    begin(0.02, RB_FULL_EFFORT);
    CHECK_VERDICT(RB_SETTLED, clean(16, 3, 0));
    CHECK(visits == 2 && estimates(3, 0.5 / 600) && tally.estimate.uncertainty > 0);
}

static void the_clocks_resolution_widens_rounds_that_agree(void) {
    rb_findings coarse = clean(16, 3, 0);
    coarse.resolution = 0.04;
    begin(0.02, RB_FULL_EFFORT);
    CHECK_VERDICT(RB_SETTLED, coarse);
    CHECK(estimates(3, 0.04));
    begin(0.01, RB_FULL_EFFORT);
    CHECK_VERDICT(RB_CLOCK_TOO_COARSE, coarse);
    CHECK(visits == 2);
}

static void what_known_blocks_were_off_by_widens_every_figure(void) {
    rb_findings steady = clean(16, 3, 0);
    steady.block_error = 0.1;
    begin(0.02, RB_FULL_EFFORT);
    CHECK_VERDICT(RB_KNOWN_BLOCKS_WRONG, steady);
    CHECK(visits == 2 && estimates(3, 0.3));
    begin(0.15, RB_FULL_EFFORT);
    CHECK_VERDICT(RB_SETTLED, steady);
}

static void a_mispredicted_loop_end_is_spread_over_the_iterations_of_loops_alone(void) {
    rb_findings steady = clean(16, 3, 0);
    steady.loop_error = 60;
    begin(0.02, RB_FULL_EFFORT);
    CHECK_VERDICT(RB_SETTLED, steady);
    begin(0.02, RB_FULL_EFFORT);
    request.method.varies_trips = true;
    CHECK_VERDICT(RB_KNOWN_BLOCKS_WRONG, steady);
    CHECK(estimates(3, 60.0 / 600));
}

static void a_steadily_wrong_visit_is_outvoted(void) {
    begin(0.02, RB_FULL_EFFORT);
    CHECK_VERDICT(RB_SETTLED, clean(5, visits ? 3 : 4.5, 0));
    CHECK(visits == 5 && tally.estimate.value == 3);
}

static void visits_that_keep_disagreeing_are_noisy_though_each_is_steady(void) {
    begin(0.02, RB_FULL_EFFORT);
    CHECK_VERDICT(RB_UNSTEADY, clean(5, 3 + visits % 2, 0));
    CHECK(interval_holds(3.5));
}

static void more_rounds_settle_what_would_hold_up_a_batch(void) {
    begin(0.02, RB_FULL_EFFORT);
    CHECK_VERDICT(RB_UNSTEADY, clean(16, 10, 2));
    begin(0.02, RB_FULL_EFFORT);
    request.goal.max_rounds = 1024;
    CHECK_VERDICT(RB_SETTLED, clean(16, 10, 2));
}

static void the_tolerance_has_a_floor_in_cycles(void) {
    rb_findings spread = {5, {0.23, 0.24, 0.25, 0.26, 0.27}, .multiply_latency = 3};
    begin(0.02, RB_FULL_EFFORT);
    CHECK_VERDICT(RB_SETTLED, spread);
    CHECK(visits == 2 && tally.estimate.uncertainty > 0.02 * 0.25 && tally.estimate.uncertainty <= 0.02);
}

static int visits_to_reach(double tolerance) {
    begin(tolerance, RB_FULL_EFFORT);
    request.goal.max_rounds = 1024;
    CHECK_VERDICT(RB_SETTLED, clean(5, 50, 1));
    CHECK(tally.estimate.uncertainty <= tolerance * tally.estimate.value);
    return visits;
}

static void a_core_that_is_always_shared_gives_its_lulls_and_never_settles(void) {
    begin(0.02, RB_FULL_EFFORT);
    CHECK_VERDICT(RB_NEVER_CLEAN, shared(1, 1, 0.05));
    CHECK(visits > 20 && fabs(tally.estimate.value - 1) < 0.03 && interval_holds(1));
    CHECK(tally.shared_seconds == tally.sampling_seconds);
}

static void a_block_that_needs_every_issue_slot_has_the_widest_interval(void) {
    begin(0.02, RB_FIRST_FIGURE);
    CHECK_VERDICT(RB_NEVER_CLEAN, shared(10, 0, 0.5));
    CHECK(tally.estimate.uncertainty < 1);
    begin(0.02, RB_FIRST_FIGURE);
    request.block.instruction_count = 30;
    CHECK_VERDICT(RB_NEVER_CLEAN, shared(10, 0, 0.5));
    CHECK(interval_holds(10 / 1.5));
}

static void a_first_figure_never_waits_and_ends_once_brief_rounds_were_clean(void) {
    begin(0.02, RB_FIRST_FIGURE);
    CHECK(!tally.is_gated);
    rb_findings findings = shared(2, 0, 1e-4);
    for (; findings.ungated.rough_count < 4; findings.ungated.rough_count++)
        findings.ungated.rough_cycles[findings.ungated.rough_count] = 2;
    CHECK_VERDICT(RB_ROUGH, findings);
    CHECK(visits == 2 && estimates(2, 0.06));
}

static void begin_with_chain(uint32_t cycles, uint64_t reloaded) {
    begin(0.02, RB_FULL_EFFORT);
    request.block.chain_cycles = cycles;
    request.start.reloaded = reloaded;
    rb_tally_open(&tally, &request);
}

static void only_a_block_as_fast_as_its_chain_settles_on_a_shared_core(void) {
    begin_with_chain(3, 0);
    CHECK_VERDICT(RB_SETTLED, shared(3, 0.02, 0.05));
    CHECK(visits == 2 && interval_holds(3));
    begin_with_chain(3, 0);
    CHECK_VERDICT(RB_NEVER_CLEAN, shared(3, 0.1, 0.05));
    begin_with_chain(3, 1);
    CHECK_VERDICT(RB_NEVER_CLEAN, shared(3, 0.02, 0.05));
    begin_with_chain(3, 0);
    CHECK_VERDICT(RB_SETTLED, tally.is_gated ? clean(5, 4, 0) : shared(4, 0.5, 1e-4));
    CHECK(tally.estimate.value == 4);
}

static void rounds_from_a_small_core_are_not_mixed_with_a_large_ones(void) {
    rb_findings small = clean(5, 5, 0), large = clean(5, 3, 0);
    small.multiply_latency = 5;
    begin(0.02, RB_FULL_EFFORT);
    CHECK_VERDICT(RB_SETTLED, visits % 2 ? large : small);
    CHECK(visits == 4 && tally.estimate.value == 3 && tally.multiply_latency == 3);
}

static bool varies_with_placement(double spread) {
    begin(0.02, RB_FULL_EFFORT);
    request.goal.max_rounds = 1024;
    request.method.varies_trips = true;
    CHECK_VERDICT(RB_SETTLED, clean(16, 10, spread));
    return rb_tally_varies_with_placement(&tally);
}

static void waiting_for_a_quiet_moment_does_not_spoil_the_figure(void) {
    begin(0.02, RB_FULL_EFFORT);
    CHECK_VERDICT(RB_SETTLED, visits < 10 ? shared(1, 1, 0.05) : clean(5, 1, 0));
    CHECK(tally.estimate.value == 1 && fabs(tally.shared_seconds - 0.5) < 1e-9);
}

int main(void) {
    one_steady_visit_is_not_enough();
    the_clocks_resolution_widens_rounds_that_agree();
    what_known_blocks_were_off_by_widens_every_figure();
    a_mispredicted_loop_end_is_spread_over_the_iterations_of_loops_alone();
    a_steadily_wrong_visit_is_outvoted();
    visits_that_keep_disagreeing_are_noisy_though_each_is_steady();
    more_rounds_settle_what_would_hold_up_a_batch();
    the_tolerance_has_a_floor_in_cycles();
    CHECK(visits_to_reach(0.005) > 4 * visits_to_reach(0.02));
    a_core_that_is_always_shared_gives_its_lulls_and_never_settles();
    a_block_that_needs_every_issue_slot_has_the_widest_interval();
    a_first_figure_never_waits_and_ends_once_brief_rounds_were_clean();
    only_a_block_as_fast_as_its_chain_settles_on_a_shared_core();
    rounds_from_a_small_core_are_not_mixed_with_a_large_ones();
    CHECK(!varies_with_placement(0.1) && varies_with_placement(1));
    waiting_for_a_quiet_moment_does_not_spoil_the_figure();
    begin(0.02, RB_FULL_EFFORT);
    CHECK_VERDICT(RB_UNSTEADY, clean(5, -1, 0));
    return 0;
}
