#include "blocks/docket.h"

#include <math.h>
#include <stdlib.h>

#include "blocks/calibrate.h"
#include "clock/watch.h"

enum { PREPARED_AT_ONCE = 8, ENOUGH_READY = 2 * RB_MAX_SLOTS };
/* A job waits at most this long for clean samples, and far less if there are blocks to prepare meanwhile. */
static const double MAX_WAIT = 0.02, BRIEF_WAIT = 2e-4;
/* After this long without a clean round, the core is taken to be always shared, and jobs barely wait. */
static const double MAX_STARVED_SECONDS = 60, STARVED_WAIT = 0.002;
static const double RECENT_SECONDS = 0.25;
/* On a core that is mostly clean, a final figure takes hardly longer than a first one. */
static const double QUIET_SHARE = 0.4, QUIET_BUDGET = 5e-4;

static void push(rb_queue *queue, rb_entry *entry) {
    entry->next = NULL;
    *(queue->count++ ? &queue->last->next : &queue->first) = entry;
    queue->last = entry;
}

static rb_entry *pop(rb_queue *queue) {
    rb_entry *entry = queue->first;
    queue->first = entry->next;
    queue->count--;
    return entry;
}

rb_entry *rb_entry_new(const rb_request *request) {
    const rb_block *block = &request->block;
    rb_entry *entry = malloc(sizeof *entry + block->access_count * sizeof(rb_access) +
                             request->start.fill_count * sizeof(rb_fill) +
                             block->relocation_count * sizeof(rb_relocation) + block->size);
    if (!entry)
        abort();
    rb_task *task = &entry->task;
    task->request = *request;
    task->accesses = (rb_access *)(entry + 1);
    task->fills = (rb_fill *)(task->accesses + block->access_count);
    task->relocations = (rb_relocation *)(task->fills + request->start.fill_count);
    task->code = (uint8_t *)(task->relocations + block->relocation_count);
    return entry;
}

static double recent_clean_share(const rb_docket *docket) {
    return docket->recent_seconds > 0 ? 1 - docket->recent_shared_seconds / docket->recent_seconds : 1;
}

void rb_docket_add(rb_docket *docket, rb_entry *entry) {
    rb_goal *goal = &entry->task.request.goal;
    if (goal->effort == RB_FIRST_FIGURE && docket->recent_seconds > 0 &&
        recent_clean_share(docket) > QUIET_SHARE) {
        goal->effort = RB_FULL_EFFORT;
        goal->budget = fmax(goal->budget, QUIET_BUDGET);
    }
    rb_visit_open(&entry->visit, docket->bench, &entry->task);
    rb_tally_open(&entry->tally, &entry->task.request);
    entry->shares_jobs = rb_visit_may_share(&entry->visit);
    if (entry->task.request.block.size == 0)
        entry->visit.method.known_cycles = 1;
    push(entry->shares_jobs ? &docket->unprepared : &docket->ready, entry);
}

rb_result rb_docket_status(const rb_docket *docket) {
    return (rb_result){.id = RB_NO_BLOCK,
                       .clock = docket->bench->clock.kind,
                       .block_error = rb_block_error(docket->known),
                       .loop_error = rb_loop_error(docket->known),
                       .baseline_is_plausible = rb_contention_is_plausible(&docket->bench->contention),
                       .starved_seconds = docket->starved_seconds,
                       .recent_clean_share = recent_clean_share(docket)};
}

static void finish(rb_docket *docket, rb_entry *entry, rb_verdict verdict) {
    rb_tally *tally = &entry->tally;
    const rb_request *request = &entry->task.request;
    rb_result result = rb_docket_status(docket);
    result.id = request->id;
    result.report = entry->visit.report;
    result.verdict = verdict;
    result.rounds = (uint32_t)tally->round_count;
    result.drop_cause = tally->drop_cause;
    result.cycles = tally->estimate.value, result.uncertainty = tally->estimate.uncertainty;
    result.multiply_latency = tally->round_count ? tally->multiply_latency : 0;
    result.sampling_seconds = tally->sampling_seconds, result.shared_seconds = tally->shared_seconds;
    if (verdict && rb_tally_varies_with_placement(tally))
        result.report.flags |= RB_FLAG_PLACEMENT_DEPENDENT;
    if (verdict && rb_may_miss_op_cache(docket->bench, docket->known, request))
        result.report.flags |= RB_FLAG_OP_CACHE_MISSES;
    docket->deliver(&result);
    rb_visit_close(&entry->visit);
    free(entry);
}

void rb_docket_recall(rb_docket *docket) {
    while (!rb_docket_is_empty(docket)) {
        rb_entry *entry = pop(docket->ready.count ? &docket->ready : &docket->unprepared);
        entry->visit.report.outcome = RB_RECALLED;
        finish(docket, entry, RB_UNDECIDED);
    }
}

static void prepare(rb_docket *docket) {
    for (int count = 0; count < PREPARED_AT_ONCE && docket->unprepared.count; count++) {
        rb_entry *entry = pop(&docket->unprepared);
        bool has_run = rb_visit_prepare(&entry->visit);
        if (has_run || entry->visit.report.outcome == RB_RUNNER_LOST) {
            entry->shares_jobs = has_run && entry->visit.knows_its_lines;
            push(&docket->ready, entry);
        } else {
            rb_arch_reset_extended_state(docket->bench->child.pid);
            finish(docket, entry, RB_UNDECIDED);
        }
    }
}

/* Copies the tally's wishes into the visit, and returns how long the block can still wait. */
static double plan_next_visit(rb_entry *entry) {
    const rb_tally *tally = &entry->tally;
    rb_method *method = &entry->visit.method;
    method->rounds = tally->wanted_rounds;
    method->gated = tally->is_gated;
    if (tally->estimate.value > 0)
        method->known_cycles = tally->estimate.value;
    return fmax(entry->task.request.goal.budget - tally->sampling_seconds, 0);
}

static double longest_wait(const rb_docket *docket) {
    if (docket->unprepared.count)
        return BRIEF_WAIT;
    return docket->starved_seconds > MAX_STARVED_SECONDS ? STARVED_WAIT : MAX_WAIT;
}

static void take_findings(rb_docket *docket, rb_entry **entries, uint32_t count) {
    rb_findings *findings[RB_MAX_SLOTS];
    for (uint32_t index = 0; index < count; index++)
        findings[index] = &entries[index]->visit.findings;
    rb_bench_end_spell(docket->bench, docket->known, findings, count);
    for (uint32_t index = 0; index < count; index++) {
        rb_entry *entry = entries[index];
        double seconds = findings[index]->sampling_seconds, kept = exp(-seconds / RECENT_SECONDS);
        docket->recent_seconds = kept * docket->recent_seconds + seconds;
        docket->recent_shared_seconds =
            kept * docket->recent_shared_seconds + findings[index]->shared_seconds;
        docket->starved_seconds = rb_clean_rounds(findings[index]) ? 0 : docket->starved_seconds + seconds;
        bool may_wait = docket->starved_seconds <= MAX_STARVED_SECONDS;
        rb_verdict verdict = rb_tally_take(&entry->tally, &entry->visit.report, findings[index], may_wait);
        const rb_request *request = &entry->task.request;
        /* A block of no code only watches the core, for its budget. */
        if (request->block.size == 0) {
            verdict = entry->tally.sampling_seconds >= request->goal.budget ? RB_SETTLED : RB_UNDECIDED;
            entry->tally.visit_count = entry->tally.round_count = 0;
        }
        if (verdict)
            finish(docket, entry, verdict);
        else
            push(&docket->ready, entry);
    }
}

static void visit_alone(rb_docket *docket) {
    rb_entry *entry = pop(&docket->ready);
    entry->visit.method.max_wait = fmin(plan_next_visit(entry), longest_wait(docket));
    if (rb_visit_alone(&entry->visit))
        take_findings(docket, &entry, 1);
    else
        finish(docket, entry, RB_UNDECIDED);
}

/* Fills a job from the front of the queue. Blocks that need the runner to themselves keep their places. */
static void visit_together(rb_docket *docket) {
    rb_bench *bench = docket->bench;
    rb_sampling_job job;
    rb_entry *entries[RB_MAX_SLOTS], *sampled[RB_MAX_SLOTS];
    bool is_pilot[RB_MAX_SLOTS];
    double least_budget = INFINITY;
    rb_job_begin(&job, bench, true);
    rb_queue passed = {0};
    while (docket->ready.count && job.count < RB_MAX_SLOTS) {
        rb_entry *entry = docket->ready.first;
        if (entry->shares_jobs) {
            double budget = plan_next_visit(entry);
            is_pilot[job.count] = !(entry->visit.method.known_cycles > 0);
            if (!rb_job_add(&job, &entry->visit))
                break;
            least_budget = entry->tally.is_gated ? fmin(least_budget, budget) : least_budget;
            entries[job.count - 1] = pop(&docket->ready);
        } else {
            push(&passed, pop(&docket->ready));
        }
    }
    if (passed.count) {
        passed.last->next = docket->ready.first;
        docket->ready = (rb_queue){passed.first, docket->ready.count ? docket->ready.last : passed.last,
                                   passed.count + docket->ready.count};
    }
    uint32_t done = rb_visit_together(&job, fmin(least_budget * job.count, longest_wait(docket))), count = 0;
    if (done < job.count)
        entries[done]->shares_jobs = false;
    for (uint32_t index = 0; index < job.count; index++) {
        if (index < done && !is_pilot[index])
            sampled[count++] = entries[index];
        else
            push(&docket->ready, entries[index]);
    }
    take_findings(docket, sampled, count);
}

void rb_docket_step(rb_docket *docket) {
    rb_bench *bench = docket->bench;
    if (docket->unprepared.count &&
        (docket->ready.count < ENOUGH_READY || !rb_core_is_clean_now(&bench->clock, &bench->contention)))
        prepare(docket);
    else if (docket->ready.first->shares_jobs && bench->child.pid)
        visit_together(docket);
    else
        visit_alone(docket);
}
