#include "blocks/tally.h"

#include <math.h>
#include <string.h>

enum { FIRST_ROUNDS = 5, MIN_ROUNDS = 8, MIN_VISITS = 2, LEAST_SAMPLES = 32, LAST_SAMPLES = 256 };
static const double TOLERANCE_FLOOR = 0.02; /* cycles */
/* A run takes whole cycles, and the two round differently, the same way in every round. */
static const double END_CYCLES = 0.5;
static const double ROUGH_ERROR = 0.03;
static const double PLACEMENT_SPREAD = 0.05; /* of the middle half of the rounds */

static void choose_gating(rb_tally *tally, bool may_wait) {
    tally->is_gated = may_wait && tally->request->goal.effort == RB_FULL_EFFORT && !tally->may_be_its_chain;
    tally->wanted_rounds = tally->is_gated ? FIRST_ROUNDS : RB_MAX_ROUNDS;
}

void rb_tally_open(rb_tally *tally, const rb_request *request) {
    memset(tally, 0, offsetof(rb_tally, sizes));
    tally->request = request;
    tally->multiply_latency = INFINITY;
    tally->may_be_its_chain = request->block.chain_cycles && !request->start.reloaded;
    choose_gating(tally, true);
}

/* Rounds from a small core are not mixed with those from a large one, whose multiplier is faster. */
static void add_clean_rounds(rb_tally *tally, uint32_t counted_copies, const rb_findings *findings) {
    if (!findings->round_count || findings->multiply_latency > tally->multiply_latency)
        return;
    if (counted_copies != tally->counted_copies || findings->multiply_latency != tally->multiply_latency)
        tally->visit_count = tally->round_count = 0;
    tally->counted_copies = counted_copies;
    tally->multiply_latency = findings->multiply_latency;
    tally->resolution = findings->resolution;
    tally->block_error = findings->block_error;
    tally->loop_error = tally->request->method.varies_trips ? findings->loop_error / counted_copies : 0;
    memcpy(tally->rounds + tally->round_count, findings->cycles, findings->round_count * sizeof(double));
    tally->round_count += tally->sizes[tally->visit_count++] = findings->round_count;
}

static double target_of(const rb_tally *tally, double cycles) {
    return fmax(tally->request->goal.tolerance * cycles, TOLERANCE_FLOOR);
}

static void keep_few(rb_few_rounds *kept, const double *cycles, uint32_t count) {
    for (uint32_t index = 0; index < count && kept->count < RB_FEW_ROUNDS; index++)
        kept->cycles[kept->count++] = cycles[index];
}

/* No block runs faster than its chain of dependencies, and a sibling can only slow it. One that reads as fast
 * as its chain therefore does not feel the sibling. */
static bool runs_as_its_chain(rb_tally *tally, uint32_t counted_copies, const rb_ungated_rounds *ungated) {
    if (!tally->may_be_its_chain)
        return false;
    keep_few(&tally->chain_rounds, ungated->cycles, ungated->count);
    if (tally->chain_rounds.count < RB_FEW_ROUNDS)
        return false;
    tally->may_be_its_chain = false;
    rb_estimate estimate = rb_combine(tally->chain_rounds.cycles, tally->chain_rounds.count);
    double excess = estimate.value - tally->request->block.chain_cycles;
    estimate.uncertainty = hypot(hypot(estimate.uncertainty, excess), END_CYCLES / counted_copies);
    if (!(estimate.uncertainty <= target_of(tally, estimate.value)))
        return false;
    tally->estimate = estimate;
    return true;
}

static rb_verdict judge_clean_rounds(rb_tally *tally, bool is_out_of_time) {
    static double reordered[RB_MAX_VISITS * RB_MAX_ROUNDS];
    memcpy(reordered, tally->rounds, tally->round_count * sizeof *reordered);
    rb_estimate *estimate = &tally->estimate;
    *estimate = rb_combine_visits(reordered, tally->sizes, tally->visit_count);
    double bias = hypot(tally->block_error * estimate->value, tally->loop_error);
    double fixed = hypot(tally->resolution, bias), target = target_of(tally, estimate->value);
    estimate->uncertainty = hypot(hypot(estimate->uncertainty, fixed), END_CYCLES / tally->counted_copies);
    if (tally->visit_count < MIN_VISITS || tally->round_count < MIN_ROUNDS)
        return is_out_of_time ? RB_TOO_FEW_ROUNDS : RB_UNDECIDED;
    if (estimate->uncertainty <= target && estimate->value > -estimate->uncertainty)
        return RB_SETTLED;
    if (fixed >= target)
        return bias > tally->resolution ? RB_KNOWN_BLOCKS_WRONG : RB_CLOCK_TOO_COARSE;

    double rounds = (double)tally->round_count, most = tally->request->goal.max_rounds;
    double needed = rounds * pow(estimate->uncertainty / target, 2);
    if (rounds >= most || (rounds >= most / 5 && needed > 2 * most))
        return RB_UNSTEADY;
    if (is_out_of_time || tally->visit_count == RB_MAX_VISITS)
        return RB_OUT_OF_BUDGET;
    if (tally->is_gated)
        tally->wanted_rounds = (uint32_t)fmin(fmax(ceil(needed) - rounds, FIRST_ROUNDS), RB_MAX_ROUNDS);
    return RB_UNDECIDED;
}

static rb_verdict judge_ungated_rounds(rb_tally *tally, bool is_out_of_time) {
    bool has_waited = tally->request->goal.effort == RB_FULL_EFFORT;
    if (!is_out_of_time && (has_waited || tally->may_be_its_chain))
        return RB_UNDECIDED;
    rb_few_rounds *rough = &tally->rough_rounds;
    if (rough->count >= (is_out_of_time ? MIN_ROUNDS / 2 : MIN_ROUNDS)) {
        rb_estimate *estimate = &tally->estimate;
        *estimate = rb_combine(rough->cycles, rough->count);
        estimate->uncertainty =
            hypot(estimate->uncertainty, fmax(ROUGH_ERROR * estimate->value, TOLERANCE_FLOOR));
        return RB_ROUGH;
    }
    /* A block that waited in vain has not spent its budget on samples, so it takes some now. */
    if (!is_out_of_time || tally->lulls.sample_count < (has_waited ? LAST_SAMPLES : LEAST_SAMPLES))
        return RB_UNDECIDED;
    tally->estimate = rb_lulls_estimate(&tally->lulls, tally->request->block.instruction_count);
    return RB_NEVER_CLEAN;
}

rb_verdict rb_tally_take(rb_tally *tally, const rb_report *report, const rb_findings *findings,
                         bool may_wait) {
    const rb_goal *goal = &tally->request->goal;
    tally->sampling_seconds += findings->sampling_seconds;
    tally->shared_seconds += findings->shared_seconds;
    tally->drop_cause = findings->drop_cause ? findings->drop_cause : tally->drop_cause;
    uint32_t counted_copies = report->long_copies - report->short_copies;
    add_clean_rounds(tally, counted_copies, findings);
    rb_lulls_add(&tally->lulls, counted_copies, findings);
    keep_few(&tally->rough_rounds, findings->ungated.rough_cycles, findings->ungated.rough_count);
    if (runs_as_its_chain(tally, counted_copies, &findings->ungated))
        return RB_SETTLED;
    bool has_clean_figure = tally->round_count >= MIN_ROUNDS / 2;
    bool has_stopped_waiting = tally->sampling_seconds >= goal->budget ||
                               (goal->effort == RB_FULL_EFFORT && !may_wait && !findings->round_count);
    bool is_out_of_time = has_stopped_waiting && !tally->may_be_its_chain;
    choose_gating(tally, !has_stopped_waiting);
    if (has_clean_figure)
        return judge_clean_rounds(tally, is_out_of_time);
    return judge_ungated_rounds(tally, is_out_of_time);
}

bool rb_tally_varies_with_placement(rb_tally *tally) {
    size_t count = tally->round_count, quarter = count / 4;
    if (!tally->request->method.varies_trips || !quarter)
        return false;
    rb_median(tally->rounds, count);
    return tally->rounds[count - 1 - quarter] - tally->rounds[quarter] >
           PLACEMENT_SPREAD * tally->estimate.value;
}
