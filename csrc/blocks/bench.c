#include "blocks/bench.h"

#include <signal.h>

/* Routines cycle through this much of the arena, which stays in L2. Larger ones take what they need. */
enum { ROTATING_CODE_BYTES = 384 << 10 };

bool rb_bench_revive(rb_bench *bench) {
    if (bench->child.pid)
        return true;
    bench->pages.count = 0;
    if (rb_child_start(&bench->child, bench->clock.kind == RB_CLOCK_CYCLE_COUNTER) != RB_READY)
        return false;
    if (bench->child.control->counter_error)
        bench->clock.kind = RB_CLOCK_TIMESTAMP;
    return true;
}

rb_writer rb_reserve_code(rb_bench *bench, size_t bytes) {
    if (bench->code_offset + bytes > ROTATING_CODE_BYTES)
        bench->code_offset = 0;
    return (rb_writer){bench->child.code + bench->code_offset, RB_CODE_ADDRESS + bench->code_offset,
                       bench->child.control_address};
}

void rb_commit_code(rb_bench *bench, const rb_writer *writer) {
    bench->child.control->new_code_start = RB_CODE_ADDRESS + bench->code_offset;
    bench->child.control->new_code_end = writer->address;
    bench->code_offset = writer->address - RB_CODE_ADDRESS;
}

void rb_bench_plan_job(rb_bench *bench, rb_job job, rb_gate gate, double max_wait) {
    rb_control *control = bench->child.control;
    control->job = job;
    control->slot_count = 0;
    control->use_counter = bench->clock.kind == RB_CLOCK_CYCLE_COUNTER;
    control->sampler.gate = gate;
    control->sampler.doublings = bench->clock.doublings;
    control->max_wait_ticks = (uint64_t)(max_wait * bench->timestamp_hertz);
}

/* Finds the copy and the offset in the block that an instruction pointer belongs to. */
static bool locate(const rb_layout *layout, const rb_task *task, uint64_t pointer, uint32_t *copy,
                   int32_t *instruction) {
    uint64_t distance = pointer - layout->first_copy;
    if (distance >= (uint64_t)layout->copies * layout->copy_bytes)
        return false;
    *copy = (uint32_t)(distance / layout->copy_bytes);
    int64_t offset = (int64_t)(distance % layout->copy_bytes) - layout->preamble_bytes;
    for (uint32_t index = 0; layout->traced && index < task->request.block.access_count; index++) {
        int64_t site = task->accesses[index].instruction;
        if (offset <= site)
            break;
        offset -= rb_arch_tracing_bytes(&task->accesses[index]);
        if (offset < site)
            offset = site;
    }
    *instruction = offset < 0 ? 0 : (int32_t)offset;
    return true;
}

static void record_stop(rb_visit *current, const rb_stop *stop, rb_outcome outcome) {
    rb_report *report = &current->report;
    report->outcome = outcome;
    report->signal = stop->signal;
    report->signal_code = stop->code;
    report->address = stop->address;
    report->instruction = -1;
    report->copy = 0;
    uint64_t pointer = rb_arch_faulting_address(stop->pointer, stop->signal);
    for (uint32_t index = 0; index < current->layout_count; index++)
        if (locate(&current->layouts[index], current->task, pointer, &report->copy, &report->instruction))
            break;
}

bool rb_run_job(rb_visit *current, uint32_t max_faults, double max_wait) {
    rb_bench *bench = current->bench;
    const rb_request *request = &current->task->request;
    rb_stop fault = {0};
    for (;;) {
        rb_stop stop =
            rb_child_run(&bench->child, request->start.thread_base, request->method.timeout + max_wait);
        switch (stop.kind) {
        case RB_STOP_DONE:
            current->report.outcome = RB_RAN;
            return true;
        case RB_STOP_REFUSED:
            /* The cycle counter is gone for good. All that was learnt is in cycles, so it holds for the other
             * clock. */
            if (bench->child.control->failed_step == RB_FAILED_CLOCK)
                bench->clock.kind = RB_CLOCK_TIMESTAMP;
            if (bench->child.control->failed_step != RB_FAILED_MEMORY) {
                record_stop(current, &stop, RB_RUNNER_LOST);
                return false;
            }
            rb_pages_undo_add(&bench->pages);
            record_stop(current, &fault, RB_SIGNALLED);
            return false;
        case RB_STOP_TIMEOUT:
            record_stop(current, &stop, RB_TIMED_OUT);
            return false;
        case RB_STOP_LOST:
            record_stop(current, &stop, RB_RUNNER_LOST);
            return false;
        case RB_STOP_SIGNAL:
            break;
        }
        if (stop.signal != SIGSEGV || stop.code != SEGV_MAPERR || !rb_pages_is_mappable(stop.address)) {
            record_stop(current, &stop, RB_SIGNALLED);
            return false;
        }
        if (++current->faults > max_faults || !rb_pages_add(&bench->pages, stop.address)) {
            record_stop(current, &stop, max_faults < RB_MAX_PAGES ? RB_OVERFLOWS_CACHE : RB_TOO_MANY_PAGES);
            return false;
        }
        fault = stop;
        if (request->block.traits & RB_TRAIT_STORES)
            rb_pages_refill(&bench->pages);
        if (request->block.traits & RB_TRAIT_SETS_CONTROL)
            rb_arch_reset_extended_state(bench->child.pid);
    }
}
