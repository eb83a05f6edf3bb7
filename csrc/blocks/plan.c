#include "blocks/plan.h"

#include <stdlib.h>
#include <string.h>

#include "blocks/footprint.h"
#include "blocks/routines.h"

/* No core has more instructions than this in flight. */
enum { MOST_IN_FLIGHT = 768 };

/* Runs the copies once, untimed, and returns how many of them completed. */
static uint32_t run_shape(rb_visit *current, rb_shape shape, rb_trial_kind kind, uint32_t max_faults) {
    rb_bench *bench = current->bench;
    uint32_t copies = shape.copies + shape.overrun;
    rb_writer writer =
        rb_reserve_code(bench, rb_arch_routine_bytes(current->task, copies, kind == RB_TRIAL_ADDRESSES));
    current->layouts[0] = rb_emit_trial(&writer, current->task, &shape, kind);
    current->layout_count = 1;
    rb_commit_code(bench, &writer);
    bench->child.control->job = RB_JOB_TRACE;
    bench->child.control->trace_routine = current->layouts[0].entry;
    rb_pages_refill(&bench->pages);
    if (rb_run_job(current, max_faults, 0))
        return copies;
    return current->report.outcome == RB_RUNNER_LOST ? 0 : current->report.copy;
}

static uint32_t run_trial(rb_visit *current, uint32_t copies, rb_trial_kind kind, uint32_t max_faults) {
    return run_shape(current, (rb_shape){.copies = copies}, kind, max_faults);
}

void rb_set_copies(rb_visit *current, uint32_t copies) {
    const rb_method *method = &current->method;
    uint32_t scaled = (uint32_t)((uint64_t)method->short_copies * copies / method->long_copies);
    current->report.long_copies = copies;
    current->report.short_copies = scaled ? scaled : 1;
}

static void keep_lines(rb_visit *current, const uint64_t *restored, uint32_t restored_count,
                       const uint64_t *touched, uint32_t touched_count) {
    if (restored_count > RB_MAX_RESTORED_LINES) {
        restored_count = RB_MAX_RESTORED_LINES;
        current->report.flags |= RB_FLAG_CACHE_MISSES;
    }
    current->restored_count = restored_count;
    current->line_count = restored_count + touched_count;
    current->lines = realloc(current->lines, (current->line_count + 1) * sizeof *current->lines);
    if (!current->lines)
        abort();
    memcpy(current->lines, restored, restored_count * sizeof *restored);
    memcpy(current->lines + restored_count, touched, touched_count * sizeof *touched);
}

static void fetch_before_each_round(rb_visit *current, const uint64_t *lines, uint32_t count) {
    rb_control *control = current->bench->child.control;
    memcpy(control->fetched, lines, count * sizeof *lines);
    control->fetched_count = count;
}

/* Prefetching an unmapped page takes no fault, only a slow walk of the page tables. Returns false if the
 * block has no prefetch. */
static bool map_prefetched_pages(rb_visit *current, const rb_traced *trace, uint32_t copies) {
    const rb_task *task = current->task;
    uint32_t count = task->request.block.access_count;
    bool prefetches = false;
    for (uint32_t index = 0; index < count; index++) {
        const rb_access *access = &task->accesses[index];
        if (access->kind & (RB_ACCESS_READ | RB_ACCESS_WRITE))
            continue;
        prefetches = true;
        for (uint32_t copy = 0; copy < copies; copy++)
            rb_pages_add_if_safe(&current->bench->pages,
                                 rb_access_address(task, access, &trace[copy * count + index]));
    }
    return prefetches;
}

static bool plan_from_trace(rb_visit *current) {
    static rb_footprint footprint;
    const rb_task *task = current->task;
    const rb_method *method = &current->method;
    const rb_traced *trace = current->bench->child.control->trace;
    uint64_t page_bytes = current->bench->child.control->page_bytes;
    uint32_t copies = run_trial(current, method->long_copies, RB_TRIAL_ADDRESSES, RB_RESIDENT_PAGES);
    if (current->report.outcome == RB_OVERFLOWS_CACHE && copies < method->least_copies &&
        method->may_overflow_cache)
        copies = run_trial(current, method->least_copies, RB_TRIAL_ADDRESSES, RB_MAX_PAGES);
    if (copies < method->least_copies)
        return false;
    copies = rb_footprint_resident_copies(task, trace, copies, page_bytes,
                                          current->bench->contention.design.has_two_way_cache);
    if (copies < method->least_copies) {
        current->report.outcome = RB_OVERFLOWS_CACHE;
        if (!method->may_overflow_cache)
            return false;
        current->report.flags |= RB_FLAG_CACHE_MISSES;
        copies = method->least_copies;
    }
    rb_set_copies(current, copies);
    bool prefetches = map_prefetched_pages(current, trace, copies);
    rb_footprint_describe(task, trace, copies, page_bytes, &footprint);
    current->report.pages = footprint.pages;
    current->report.flags |= footprint.flags;
    current->knows_its_lines = !prefetches && footprint.touched_count <= RB_MAX_TOUCHED_LINES &&
                               footprint.restored_count <= RB_MAX_TOUCHED_LINES &&
                               !task->request.start.shared_page;
    keep_lines(current, footprint.restored, footprint.restored_count, footprint.touched,
               current->knows_its_lines ? footprint.touched_count : 0);
    fetch_before_each_round(current, footprint.written, footprint.written_count);
    return true;
}

/* Without a trace, faults alone tell which pages the block uses, so it starts with none. */
static bool plan_from_faults(rb_visit *current) {
    static uint64_t changed[RB_MAX_RESTORED_LINES];
    const rb_method *method = &current->method;
    rb_pages *pages = &current->bench->pages;
    enum { L1_PAGES = 8 };
    uint32_t copies = run_trial(current, method->long_copies, RB_TRIAL_PLAIN, L1_PAGES);
    if (current->report.outcome == RB_OVERFLOWS_CACHE && copies < method->least_copies &&
        method->may_overflow_cache) {
        current->report.flags |= pages->shared ? RB_FLAG_ALIASING : RB_FLAG_CACHE_MISSES;
        copies = run_trial(current, method->least_copies, RB_TRIAL_PLAIN, RB_MAX_PAGES);
    }
    if (copies < method->least_copies)
        return false;
    rb_set_copies(current, copies);
    current->report.pages = pages->count;
    uint32_t changed_count = rb_pages_changed_lines(pages, changed, RB_MAX_RESTORED_LINES);
    /* A few large pages can outgrow L1. */
    if (changed_count > L1_PAGES * RB_SMALLEST_PAGE_BYTES / RB_LINE_BYTES)
        current->report.flags |= RB_FLAG_CACHE_MISSES;
    keep_lines(current, changed, changed_count, changed, 0);
    if (RB_WRITES_BYPASS_CACHE)
        fetch_before_each_round(current, changed, current->restored_count);
    return true;
}

static bool plan_memory(rb_visit *current) {
    const rb_block *block = &current->task->request.block;
    const rb_method *method = &current->method;
    bool traceable = !(block->traits & RB_TRAIT_UNTRACEABLE) &&
                     (uint64_t)block->access_count * method->long_copies <= RB_MAX_TRACED &&
                     (!block->access_count || rb_arch_can_emit(current->task, method->long_copies, true));
    rb_pages_begin(&current->bench->pages, current->task, !traceable);
    if (!traceable)
        return plan_from_faults(current);
    if (block->access_count)
        return plan_from_trace(current);
    current->knows_its_lines = true;
    rb_set_copies(current, method->long_copies);
    return true;
}

/* A loop that ran more or fewer times than it was meant to would give a wrong figure, and nothing else. */
static bool confirm_trip_count(rb_visit *current, uint32_t trips) {
    if (run_trial(current, trips, RB_TRIAL_BRANCH, RB_MAX_PAGES) < trips)
        return false;
    const uint8_t *taken = current->bench->child.control->taken;
    if (memchr(taken, false, trips) == taken + trips - 1)
        return true;
    current->report.outcome = RB_WRONG_TRIP_COUNT;
    return false;
}

/* The core runs on past a loop's end before it sees the misprediction. A real array has memory after it, but
 * an absent page would cost each run a walk of the page tables, which no TLB remembers. A fault here is
 * harmless. */
static void map_overrun(rb_visit *current) {
    const rb_block *block = &current->task->request.block;
    if (!current->method.varies_trips || !block->access_count)
        return;
    rb_report planned = current->report;
    rb_shape shape = {.copies = planned.long_copies,
                      .overrun = MOST_IN_FLIGHT / (block->instruction_count + 1) + 1};
    if (rb_arch_can_emit(current->task, shape.copies + shape.overrun, false))
        run_shape(current, shape, RB_TRIAL_PLAIN, current->faults + RB_RESIDENT_PAGES);
    rb_pages_refill(&current->bench->pages);
    current->report = planned;
}

bool rb_plan_visit(rb_visit *current) {
    rb_method *method = &current->method;
    const rb_report *report = &current->report;
    current->faults = 0;
    current->bench->child.control->fetched_count = 0;
    if (!plan_memory(current))
        return false;
    while (method->own_branch.moves_data && report->long_copies < method->long_copies) {
        method->short_copies = report->short_copies;
        method->long_copies = report->long_copies;
        current->faults = current->report.flags = 0;
        if (!plan_memory(current))
            return false;
    }
    map_overrun(current);
    current->report.outcome = RB_RAN;
    return !method->own_branch.bytes || method->known_cycles > 0 ||
           (confirm_trip_count(current, report->long_copies) &&
            confirm_trip_count(current, report->short_copies));
}
