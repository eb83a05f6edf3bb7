#include "blocks/rounds.h"

#include <math.h>
#include <string.h>

#include "blocks/plan.h"
#include "blocks/routines.h"
#include "blocks/writer.h"
#include "clock/watch.h"

enum { MAX_REPEATS = 32, PILOT_SAMPLES = 2, MOST_TRIP_BITS = 3, RECENT_CONTENTS = 4, WARM_REPEATS = 2 };
/* A shared job takes no more blocks once its code has this size. */
enum { JOB_CODE_BYTES = 256 << 10 };
/* A sample's long run should take this much more than its short one: about fifty steps of a coarse clock. */
static const double SAMPLE_CYCLES = 1500;
static const double BRIEF_SAMPLE_CYCLES = 300;
/* Zen 3's lightest throttling still allows this many loads and vector operations a cycle. */
static const double UNTHROTTLED_DEMAND = 2.4;
/* Vector work is throttled before loads are: the vector probe gets this slow while loads run at full rate. */
static const double DENSE_VECTOR_WORK = 1.2, UNTHROTTLED_LOADS_VECTOR_SLOWDOWN = 1.3;
/* A run longer than this is interrupted too often, and gains nothing from its length. */
static const double SLOW_RUN_CYCLES = 100000;

/* A predictor foresees the end of a short loop and not of a long one, and where that changes depends on the
 * core. The end of a loop of varying length is never foreseen, so both runs pay the same for it. */
static uint32_t trip_bits(const rb_visit *current) {
    uint32_t iterations = current->report.short_copies / rb_arch_copies_per_iteration(current->task),
             bits = 0;
    while (current->method.varies_trips && bits < MOST_TRIP_BITS && 4u << bits <= iterations)
        bits++;
    return bits;
}

/* A core powers up its wide units, and learns a loop, only over thousands of cycles. */
static bool is_slow_to_settle(const rb_visit *current) {
    return current->task->request.block.vector_bytes > 16 || current->method.loop;
}

/* Chooses the limits for clean samples of a block of about `cycles` a copy. The more loads and vector work it
 * has per cycle, the less throttling is allowed. */
static rb_gate choose_gate(const rb_visit *current, double cycles) {
    const rb_bench *bench = current->bench;
    const rb_block *block = &current->task->request.block;
    int full_rate = bench->contention.design.unthrottled_loads_per_cycle;
    double density = (block->vector_work / 32.0 + block->access_count) / cycles;
    bool is_vector_dense =
        block->vector_work && density >= DENSE_VECTOR_WORK && bench->contention.design.has_vector_probe;
    double slowdown = fmax(UNTHROTTLED_DEMAND / density, RB_UNTHROTTLED_SLOWDOWN);
    if (is_vector_dense)
        slowdown = fmin(slowdown, UNTHROTTLED_LOADS_VECTOR_SLOWDOWN);
    double allowance = full_rate && slowdown < 2 ? slowdown * RB_PROBE_LOAD_COUNT / full_rate : 0;
    rb_gate gate = rb_contention_gate(&bench->contention, &bench->clock, allowance);
    gate.uses_vectors = is_vector_dense;
    return gate;
}

static double step_cycles(const rb_bench *bench) {
    return bench->clock.kind == RB_CLOCK_CYCLE_COUNTER ? 1 : bench->clock.step / bench->ticks_per_cycle;
}

/* On a shared core, a brief sample is likelier to fall in the sibling's lull, and more of them fit the time.
 */
static bool takes_brief_samples(const rb_visit *visit) {
    return !visit->method.gated && visit->bench->contention.queue.stores;
}

static uint32_t choose_repeats(const rb_visit *visit) {
    const rb_bench *bench = visit->bench;
    double wanted = bench->clock.averages_steps ? SAMPLE_CYCLES
                                                : fmax(SAMPLE_CYCLES, RB_LEAST_STEPS * step_cycles(bench));
    if (takes_brief_samples(visit) && !is_slow_to_settle(visit))
        wanted = BRIEF_SAMPLE_CYCLES;
    double once = visit->method.known_cycles * (visit->report.long_copies - visit->report.short_copies);
    return (uint32_t)fmin(ceil(wanted / once), MAX_REPEATS << bench->clock.doublings);
}

/* Appends a line to the job's table. Its contents are already in the next free place. */
static void add_line(rb_sampling_job *job, uint64_t address) {
    rb_control *control = job->bench->child.control;
    uint8_t (*contents)[RB_LINE_BYTES] = control->restored_contents;
    uint32_t fresh = job->contents_count, same = fresh < RECENT_CONTENTS ? 0 : fresh - RECENT_CONTENTS;
    while (memcmp(contents[same], contents[fresh], RB_LINE_BYTES) != 0)
        same++;
    job->contents_count += same == fresh;
    control->restored[job->line_count++] =
        (rb_restored_line){address, (uint64_t)(contents[same] - (uint8_t *)control)};
}

/* In a shared job, the block's pages may have gone since its trial, and its vectors are another block's. */
static void add_lines(rb_sampling_job *job, const rb_visit *visit, rb_slot *slot) {
    rb_bench *bench = job->bench;
    uint8_t (*contents)[RB_LINE_BYTES] = bench->child.control->restored_contents;
    const rb_request *request = &visit->task->request;
    slot->first_line = job->line_count;
    for (uint32_t index = 0; index < (job->is_shared ? visit->line_count : visit->restored_count); index++) {
        uint64_t address = visit->lines[index];
        rb_start_contents(visit->task, address, contents[job->contents_count], RB_LINE_BYTES);
        add_line(job, address);
        if (job->is_shared && (index == 0 || (address ^ visit->lines[index - 1]) >= RB_SMALLEST_PAGE_BYTES))
            rb_pages_add_if_safe(&bench->pages, address);
    }
    for (uint32_t left = job->is_shared ? request->block.vectors : 0; left; left &= left - 1) {
        size_t offset = (size_t)__builtin_ctz(left) * RB_VECTOR_BYTES / RB_LINE_BYTES * RB_LINE_BYTES;
        memcpy(contents[job->contents_count], (const uint8_t *)request->start.vectors + offset,
               RB_LINE_BYTES);
        add_line(job, bench->child.control_address + offsetof(rb_control, vectors) + offset);
    }
    slot->line_count = job->is_shared ? job->line_count - slot->first_line : 0;
}

static uint64_t sets_of_data(const rb_visit *visit) {
    if (!visit->knows_its_lines)
        return UINT64_MAX;
    uint64_t sets = 0;
    for (uint32_t index = 0; index < visit->line_count; index++)
        sets |= UINT64_C(1) << visit->lines[index] / RB_LINE_BYTES % 64;
    return sets;
}

static size_t pair_bytes(const rb_visit *visit) {
    return rb_arch_routine_bytes(visit->task, visit->report.short_copies, false) +
           rb_arch_routine_bytes(visit->task, visit->report.long_copies, false);
}

/* Gives each round the code at a new address: predictors and caches then start afresh for each. */
static void place(rb_sampling_job *job, rb_visit *visit, uint32_t repeats, rb_slot *slot) {
    rb_writer *writer = &job->writer;
    rb_shape shape = {.repeats = repeats,
                      .warm_repeats = is_slow_to_settle(visit) ? WARM_REPEATS * repeats : 0,
                      .first_line = slot->first_line,
                      .restored_lines = visit->restored_count,
                      .trip_bits = trip_bits(visit),
                      .loop = visit->method.loop,
                      .clock = job->bench->clock.kind};
    size_t room = (RB_CODE_ADDRESS + RB_CODE_BYTES - writer->address) / pair_bytes(visit);
    uint32_t places = room < slot->round_count ? (uint32_t)room : slot->round_count;
    rb_layout *layouts = visit->layouts;
    const rb_writer first = *writer;
    size_t stride = 0;
    for (uint32_t index = 0; index < 2 * places; index += 2) {
        /* Only relocations tie the code to its address. */
        bool is_copied = index > 0 && !visit->task->request.block.relocation_count;
        for (uint32_t length = 0; length < 2; length++) {
            shape.copies = length ? visit->report.long_copies : visit->report.short_copies;
            rb_layout *layout = &layouts[index + length];
            *layout = is_copied ? layout[-2] : rb_emit_timed(writer, visit->task, &shape);
            layout->entry += is_copied * stride, layout->first_copy += is_copied * stride;
        }
        if (is_copied)
            put(writer, first.next, stride);
        pad_to_line(writer, 0);
        stride = index ? stride : writer->address - first.address;
    }
    visit->layout_count = 2 * places;
    for (uint32_t round = 0; round < slot->round_count; round++)
        slot->placements[round] =
            (rb_placement){layouts[2 * (round % places)].entry, layouts[2 * (round % places) + 1].entry};
}

void rb_job_begin(rb_sampling_job *job, rb_bench *bench, bool is_shared) {
    *job = (rb_sampling_job){.bench = bench, .is_shared = is_shared};
}

void rb_job_end(rb_sampling_job *job, double max_wait) {
    rb_bench *bench = job->bench;
    rb_commit_code(bench, &job->writer);
    rb_bench_plan_job(bench, RB_JOB_SAMPLE, rb_contention_open_gate(&bench->contention), max_wait);
    bench->child.control->slot_count = job->count;
}

bool rb_job_add(rb_sampling_job *job, rb_visit *visit) {
    rb_bench *bench = job->bench;
    rb_control *control = bench->child.control;
    const rb_method *method = &visit->method;
    bool is_pilot = !(method->known_cycles > 0);
    uint32_t rounds = is_pilot ? 1 : method->rounds;
    if (job->count == 0) {
        job->writer =
            rb_reserve_code(bench, job->is_shared ? JOB_CODE_BYTES / 2 : rounds * pair_bytes(visit));
        pad_to_line(&job->writer, 0);
        if (job->is_shared)
            rb_pages_begin(&bench->pages, visit->task, false);
    } else if (job->count == RB_MAX_SLOTS ||
               job->writer.address - RB_CODE_ADDRESS - bench->code_offset > JOB_CODE_BYTES ||
               job->line_count + visit->line_count + RB_VECTOR_COUNT >= RB_MAX_RESTORED_LINES) {
        return false;
    }
    rb_slot *slot = &control->slots[job->count];
    slot->gate = is_pilot || !method->gated ? rb_contention_open_gate(&bench->contention)
                                            : choose_gate(visit, method->known_cycles);
    slot->round_count = rounds;
    slot->shares_references = takes_brief_samples(visit);
    slot->sample_count = is_pilot ? PILOT_SAMPLES : RB_ROUND_SAMPLES;
    slot->shuffled_sets = is_pilot ? 0 : sets_of_data(visit);
    add_lines(job, visit, slot);
    job->repeats[job->count] = is_pilot ? 1 : choose_repeats(visit);
    if (visit->task->request.block.size)
        place(job, visit, job->repeats[job->count], slot);
    else
        memset(slot->placements, 0, sizeof slot->placements);
    job->visits[job->count++] = visit;
    return true;
}

/* Leaves the cycles unknown if the runs were so slow that they must be shortened and tried again. */
static void read_pilot(rb_visit *visit, const rb_sample *samples) {
    const rb_bench *bench = visit->bench;
    const rb_report *report = &visit->report;
    /* The first sample is cold, and any other can be interrupted. */
    double short_ticks = INFINITY, long_ticks = INFINITY;
    for (const rb_sample *sample = samples; sample < samples + PILOT_SAMPLES; sample++) {
        short_ticks = fmin(short_ticks, sample->subject_short);
        long_ticks = fmin(long_ticks, sample->subject_long);
    }
    double scale = bench->clock.kind == RB_CLOCK_CYCLE_COUNTER ? 1 : bench->ticks_per_cycle;
    uint32_t fewer = report->long_copies / 8;
    if (long_ticks / scale > SLOW_RUN_CYCLES && fewer >= 4 &&
        visit->task->request.method.least_copies < visit->task->request.method.long_copies)
        rb_set_copies(visit, fewer);
    else
        visit->method.known_cycles =
            fmax((long_ticks - short_ticks) / scale, 1) / (report->long_copies - report->short_copies);
}

static uint32_t count_admitted(const rb_gate *gate, const rb_sample *samples) {
    uint32_t count = 0;
    for (const rb_sample *sample = samples; sample < samples + RB_ROUND_SAMPLES; sample++)
        count += rb_gate_admits(gate, sample->probes, sample->chain_long);
    return count;
}

/* The baseline takes the fastest probes, so it must not rest on one reading of anything. */
static void observe_probes(rb_bench *bench, const rb_slot *slot, uint32_t index, const rb_round *round) {
    if (!slot->shares_references) {
        rb_contention_observe(&bench->contention, round);
    } else if (index % RB_ROUND_SAMPLES == RB_ROUND_SAMPLES - 1) {
        rb_sample lasts[RB_ROUND_SAMPLES];
        for (uint32_t back = 0; back < RB_ROUND_SAMPLES; back++)
            lasts[back] = slot->samples[index - back][RB_ROUND_SAMPLES - 1];
        rb_round pooled = rb_reduce_round(&bench->clock, lasts, RB_ROUND_SAMPLES);
        rb_contention_observe(&bench->contention, &pooled);
    }
}

/* Only the queue probe sees a sibling for as long as it is awake. */
static bool was_always_shared(const rb_gate *gate, const rb_sample *samples) {
    rb_gate queue_only = {.limits = {UINT32_MAX, UINT32_MAX, gate->limits[RB_PROBE_QUEUE]}};
    return count_admitted(gate->queued_stores ? &queue_only : gate, samples) == 0;
}

/* A sibling slows the reference chain a little, so one of the faster chains gives all the runs their scale.
 */
static void keep_ungated(rb_ungated_rounds *kept, const rb_slot *slot, const rb_round *rounds,
                         const uint32_t *indices, double copies) {
    double scales[RB_MAX_ROUNDS], issue_cycles[RB_MAX_ROUNDS], overheads[RB_MAX_ROUNDS];
    for (uint32_t index = 0; index < kept->count; index++) {
        const rb_round *round = &rounds[indices[index]];
        kept->cycles[index] = round->difference / copies;
        scales[index] = round->ticks_per_cycle;
        issue_cycles[index] = round->probes[RB_PROBE_ISSUE];
        overheads[index] = round->overhead;
    }
    kept->issue_rate = RB_PROBE_ISSUE_COUNT / rb_median(issue_cycles, kept->count);
    rb_median(scales, kept->count);
    double scale = scales[kept->count / 4], overhead = rb_median(overheads, kept->count);
    for (uint32_t index = 0; index < kept->count * RB_ROUND_SAMPLES; index++) {
        const rb_sample *sample = &slot->samples[indices[index / RB_ROUND_SAMPLES]][index % RB_ROUND_SAMPLES];
        kept->short_runs[index] = (sample->subject_short / scale - overhead) / copies;
        kept->long_runs[index] = (sample->subject_long / scale - overhead) / copies;
    }
}

static void read_rounds(rb_visit *visit, const rb_slot *slot, uint32_t repeats) {
    rb_bench *bench = visit->bench;
    rb_findings *findings = &visit->findings;
    double copies = (double)repeats * (visit->report.long_copies - visit->report.short_copies);
    rb_gate gate = rb_contention_gate(&bench->contention, &bench->clock, 0);
    bool wants_only_shared = visit->task->request.goal.effort == RB_SHARED_FIGURE;
    /* Until the core has been seen unshared, the gate only compares one shared moment with another. */
    bool has_baseline = rb_contention_is_plausible(&bench->contention);
    /* A visit that does not wait for the gate does not wait for the throttle to lift either. */
    bool can_be_clean = has_baseline && !wants_only_shared &&
                        (visit->method.gated || !choose_gate(visit, visit->method.known_cycles).load_limit);
    rb_round rounds[RB_MAX_ROUNDS];
    uint32_t ungated[RB_MAX_ROUNDS];
    for (uint32_t index = 0; index < slot->rounds_done; index++) {
        const rb_sample *samples = slot->samples[index];
        rb_round round = rounds[index] = rb_reduce_round(&bench->clock, samples, RB_ROUND_SAMPLES);
        observe_probes(bench, slot, index, &round);
        if (!(round.ticks_per_cycle > 0))
            continue;
        if (!rb_contention_is_own_core(&bench->contention, &round))
            findings->drop_cause = RB_DROPPED_FOR_OTHER_CORE;
        else if (bench->clock.kind == RB_CLOCK_TIMESTAMP)
            bench->ticks_per_cycle = round.ticks_per_cycle;
        bool is_clean = can_be_clean && count_admitted(&gate, samples) == RB_ROUND_SAMPLES &&
                        rb_contention_is_clean(&bench->contention, &round);
        if (is_clean && takes_brief_samples(visit)) {
            findings->ungated.rough_cycles[findings->ungated.rough_count++] = round.difference / copies;
        } else if (is_clean) {
            findings->cycles[findings->round_count++] = round.difference / copies;
            findings->resolution = round.resolution / copies;
        }
        if (!visit->method.gated &&
            (!wants_only_shared || !has_baseline || was_always_shared(&gate, samples)))
            ungated[findings->ungated.count++] = index;
    }
    if (findings->ungated.count)
        keep_ungated(&findings->ungated, slot, rounds, ungated, copies);
    if (findings->round_count)
        findings->drop_cause = RB_NONE_DROPPED;
}

void rb_job_reduce(rb_sampling_job *job, uint32_t count) {
    rb_bench *bench = job->bench;
    const rb_control *control = bench->child.control;
    /* Each round has an equal part in the job's time, since all the blocks waited together. */
    double seconds = count == job->count ? (double)control->elapsed / bench->timestamp_hertz : 0, rounds = 0;
    double clean_share = seconds ? rb_sampler_clean_share(&control->sampler, control->elapsed) : 0;
    for (uint32_t index = 0; index < count; index++)
        rounds += control->slots[index].round_count;
    for (uint32_t index = 0; index < count; index++) {
        rb_visit *visit = job->visits[index];
        const rb_slot *slot = &control->slots[index];
        rb_findings *findings = &visit->findings;
        findings->round_count = findings->ungated.count = findings->ungated.rough_count = 0;
        findings->drop_cause = RB_NONE_DROPPED;
        findings->multiply_latency = bench->clock.multiply_latency;
        findings->sampling_seconds = seconds * slot->round_count / rounds;
        if (visit->method.known_cycles > 0)
            read_rounds(visit, slot, job->repeats[index]);
        else
            read_pilot(visit, slot->samples[0]);
        double kept = slot->rounds_done ? (double)rb_clean_rounds(findings) / slot->rounds_done : 1;
        findings->shared_seconds =
            findings->sampling_seconds * (1 - kept * (visit->method.gated ? clean_share : 1));
    }
    rb_follow_core(&bench->clock, &bench->contention, bench->ticks_per_cycle);
}
