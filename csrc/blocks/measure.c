#include "blocks/measure.h"

#include <stdlib.h>

#include "blocks/plan.h"

/* A block that takes longer than this in a shared job is given the runner, and its own timeout. */
static const double SHARED_JOB_SECONDS = 0.05;

void rb_visit_open(rb_visit *visit, rb_bench *bench, const rb_task *task) {
    visit->bench = bench, visit->task = task, visit->method = task->request.method;
    visit->report = (rb_report){.outcome = RB_RUNNER_LOST, .instruction = -1};
    visit->findings.round_count = visit->findings.ungated.count = visit->findings.ungated.rough_count = 0;
    visit->lines = NULL;
    visit->restored_count = visit->line_count = visit->layout_count = 0;
    visit->knows_its_lines = false;
}

void rb_visit_close(rb_visit *visit) {
    free(visit->lines);
}

bool rb_visit_prepare(rb_visit *visit) {
    rb_bench *bench = visit->bench;
    visit->report.outcome = RB_RUNNER_LOST;
    if (!rb_bench_revive(bench))
        return false;
    rb_arch_prepare(bench->child.control, visit->task);
    return rb_plan_visit(visit);
}

static bool sample_alone(rb_visit *visit) {
    rb_bench *bench = visit->bench;
    rb_sampling_job job;
    rb_job_begin(&job, bench, false);
    rb_job_add(&job, visit);
    rb_job_end(&job, visit->method.max_wait);
    if (!rb_run_job(visit, RB_MAX_PAGES, visit->method.max_wait))
        return false;
    rb_job_reduce(&job, 1);
    if (rb_arch_saw_float_assists(bench->child.control, visit->task))
        visit->report.flags |= RB_FLAG_FP_ASSISTS;
    return true;
}

static bool try_alone(rb_visit *visit) {
    rb_method *method = &visit->method;
    rb_arch_reset_extended_state(visit->bench->child.pid);
    bool has_run = rb_visit_prepare(visit);
    while (has_run && !(method->known_cycles > 0))
        has_run = sample_alone(visit);
    if (has_run) {
        /* Later plans start from these copies. */
        method->short_copies = visit->report.short_copies, method->long_copies = visit->report.long_copies;
        method->least_copies =
            method->least_copies < method->long_copies ? method->least_copies : method->long_copies;
        has_run = sample_alone(visit);
    }
    rb_arch_reset_extended_state(visit->bench->child.pid);
    return has_run;
}

bool rb_visit_alone(rb_visit *visit) {
    /* A block can neither kill its runner nor take its counter, so the cause lay outside. Retry once. */
    return try_alone(visit) || (visit->report.outcome == RB_RUNNER_LOST && try_alone(visit));
}

/* A loop has much data, and needs its pages mapped past that. */
bool rb_visit_may_share(const rb_visit *visit) {
    const rb_request *request = &visit->task->request;
    return request->block.size && !request->method.loop && !request->start.shared_page &&
           rb_arch_routine_bytes(visit->task, request->method.long_copies, false) <= RB_MAX_BLOCK_BYTES &&
           rb_arch_may_share_job(visit->task);
}

uint32_t rb_visit_together(rb_sampling_job *job, double max_wait) {
    rb_bench *bench = job->bench;
    rb_control *control = bench->child.control;
    rb_job_end(job, max_wait);
    control->current_slot = 0;
    rb_stop stop = rb_child_run(&bench->child, 0, SHARED_JOB_SECONDS + max_wait);
    if (stop.kind == RB_STOP_REFUSED)
        rb_pages_undo_add(&bench->pages);
    uint32_t done = stop.kind == RB_STOP_DONE ? job->count : control->current_slot % job->count;
    if (done < job->count)
        rb_arch_reset_extended_state(bench->child.pid);
    rb_job_reduce(job, done);
    return done;
}
