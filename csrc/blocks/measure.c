/* A visit to a block has three steps. Trial runs map its pages, the unrolling shrinks until its data fits L1,
 * and then it is timed at several code addresses. */
#include "blocks/measure.h"

#include <math.h>
#include <signal.h>
#include <string.h>

#include "blocks/footprint.h"
#include "blocks/routines.h"
#include "clock/watch.h"

/* Routines cycle through this much of the arena, which stays in L2. Larger ones take what they need. */
enum { ROTATING_CODE_BYTES = 256 << 10 };
enum {
    MAX_REPEATS = 32,
    PILOT_SAMPLES = 2,
    ROUND_SAMPLES = 4,
    MOST_TRIP_BITS = 3,
    RECENT_CONTENTS = 4,
    WARM_REPEATS = 2
};
/* No core has more instructions than this in flight. */
enum { MOST_IN_FLIGHT = 768 };
/* A sample's long run should take this much more than its short one: about fifty steps of a coarse clock. */
static const double SAMPLE_CYCLES = 1500;
/* Zen 3's lightest throttling still allows this many loads and vector operations a cycle. */
static const double UNTHROTTLED_DEMAND = 2.4;
/* Vector work is throttled before loads are: the vector probe gets this slow while loads run at full rate. */
static const double DENSE_VECTOR_WORK = 1.2, UNTHROTTLED_LOADS_VECTOR_SLOWDOWN = 1.3;
/* A run longer than this is interrupted too often, and gains nothing from its length. */
static const double SLOW_RUN_CYCLES = 100000;

typedef struct {
    rb_bench *bench;
    const rb_task *task;
    rb_method method; /* the task's, unless the plan had to start again with fewer copies */
    rb_reply reply;
    rb_layout layouts[2 * RB_MAX_ROUNDS];
    uint32_t layout_count;
    uint32_t restored_lines;
    uint32_t faults;
} visit;

void rb_bench_plan_rounds(rb_bench *bench, rb_job job, uint32_t rounds, uint32_t samples, rb_gate gate,
                          double max_wait) {
    rb_control *control = bench->child.control;
    control->job = job;
    control->shuffle_ways = false;
    control->use_counter = bench->clock.kind == RB_CLOCK_CYCLE_COUNTER;
    control->round_count = rounds;
    control->samples_per_round = samples;
    control->sampler.gate = gate;
    control->sampler.doublings = bench->clock.doublings;
    control->max_wait_ticks = (uint64_t)(max_wait * bench->timestamp_hertz);
}

/* Reduces a finished round, and updates the contention baseline from its probes. */
static rb_round read_round(rb_bench *bench, uint32_t index) {
    const rb_control *control = bench->child.control;
    uint32_t count = control->samples_per_round;
    rb_round round = rb_reduce_round(&bench->clock, control->samples + index * count, count);
    rb_contention_observe(&bench->contention, &round);
    return round;
}

static rb_writer reserve_code(rb_bench *bench, size_t bytes) {
    if (bench->code_offset + bytes > ROTATING_CODE_BYTES)
        bench->code_offset = 0;
    return (rb_writer){bench->child.code + bench->code_offset, RB_CODE_ADDRESS + bench->code_offset,
                       bench->child.control_address};
}

static void commit_code(rb_bench *bench, const rb_writer *writer) {
    bench->child.control->new_code_start = RB_CODE_ADDRESS + bench->code_offset;
    bench->child.control->new_code_end = writer->address;
    bench->code_offset = writer->address - RB_CODE_ADDRESS;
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

static void record_stop(visit *current, const rb_stop *stop, rb_outcome outcome) {
    rb_reply *reply = &current->reply;
    reply->outcome = outcome;
    reply->signal = stop->signal;
    reply->signal_code = stop->code;
    reply->address = stop->address;
    reply->instruction = -1;
    reply->copy = 0;
    uint64_t pointer = rb_arch_faulting_address(stop->pointer, stop->signal);
    for (uint32_t index = 0; index < current->layout_count; index++)
        if (locate(&current->layouts[index], current->task, pointer, &reply->copy, &reply->instruction))
            break;
}

/* Runs the planned job. After each page fault it maps the page and restarts the job. */
static bool run_job(visit *current, uint32_t max_faults, double max_wait) {
    rb_bench *bench = current->bench;
    const rb_request *request = &current->task->request;
    rb_stop fault = {0};
    for (;;) {
        rb_stop stop =
            rb_child_run(&bench->child, request->start.thread_base, request->method.timeout + max_wait);
        switch (stop.kind) {
        case RB_STOP_DONE:
            current->reply.outcome = RB_RAN;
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

/* Runs the copies once, untimed, and returns how many of them completed. */
static uint32_t run_shape(visit *current, rb_shape shape, rb_trial_kind kind, uint32_t max_faults) {
    rb_bench *bench = current->bench;
    uint32_t copies = shape.copies + shape.overrun;
    rb_writer writer =
        reserve_code(bench, rb_arch_routine_bytes(current->task, copies, kind == RB_TRIAL_ADDRESSES));
    current->layouts[0] = rb_emit_trial(&writer, current->task, &shape, kind);
    current->layout_count = 1;
    commit_code(bench, &writer);
    bench->child.control->job = RB_JOB_TRACE;
    bench->child.control->trace_routine = current->layouts[0].entry;
    rb_pages_refill(&bench->pages);
    if (run_job(current, max_faults, 0))
        return copies;
    return current->reply.outcome == RB_RUNNER_LOST ? 0 : current->reply.copy;
}

static uint32_t run_trial(visit *current, uint32_t copies, rb_trial_kind kind, uint32_t max_faults) {
    return run_shape(current, (rb_shape){.copies = copies}, kind, max_faults);
}

static void set_copies(visit *current, uint32_t copies) {
    const rb_method *method = &current->method;
    uint32_t scaled = (uint32_t)((uint64_t)method->short_copies * copies / method->long_copies);
    current->reply.long_copies = copies;
    current->reply.short_copies = scaled ? scaled : 1;
}

static void restore_before_each_run(visit *current, const uint64_t *lines, uint32_t count) {
    rb_bench *bench = current->bench;
    if (count > RB_MAX_RESTORED_LINES) {
        count = RB_MAX_RESTORED_LINES;
        current->reply.flags |= RB_FLAG_CACHE_MISSES;
    }
    rb_control *control = bench->child.control;
    for (uint32_t index = 0, distinct = 0; index < count; index++) {
        uint8_t (*contents)[RB_LINE_BYTES] = control->restored_contents;
        rb_start_contents(current->task, lines[index], contents[distinct], RB_LINE_BYTES);
        uint32_t same = distinct < RECENT_CONTENTS ? 0 : distinct - RECENT_CONTENTS;
        while (memcmp(contents[same], contents[distinct], RB_LINE_BYTES) != 0)
            same++;
        distinct += same == distinct;
        control->restored[index] =
            (rb_restored_line){lines[index], (uint64_t)(contents[same] - (uint8_t *)control)};
    }
    current->restored_lines = count;
}

static void fetch_before_each_round(visit *current, const uint64_t *lines, uint32_t count) {
    rb_control *control = current->bench->child.control;
    memcpy(control->fetched, lines, count * sizeof *lines);
    control->fetched_count = count;
}

/* Prefetching an unmapped page takes no fault, only a slow walk of the page tables. Returns false if the
 * block has no prefetch. */
static bool map_prefetched_pages(visit *current, const rb_traced *trace, uint32_t copies) {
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

static bool plan_from_trace(visit *current) {
    static rb_footprint footprint;
    const rb_task *task = current->task;
    const rb_method *method = &current->method;
    const rb_traced *trace = current->bench->child.control->trace;
    uint64_t page_bytes = current->bench->child.control->page_bytes;
    uint32_t copies = run_trial(current, method->long_copies, RB_TRIAL_ADDRESSES, RB_RESIDENT_PAGES);
    if (current->reply.outcome == RB_OVERFLOWS_CACHE && copies < method->least_copies &&
        method->may_overflow_cache)
        copies = run_trial(current, method->least_copies, RB_TRIAL_ADDRESSES, RB_MAX_PAGES);
    if (copies < method->least_copies)
        return false;
    copies =
        rb_footprint_resident_copies(task, trace, copies, page_bytes, current->bench->core.has_two_way_cache);
    if (copies < method->least_copies) {
        current->reply.outcome = RB_OVERFLOWS_CACHE;
        if (!method->may_overflow_cache)
            return false;
        current->reply.flags |= RB_FLAG_CACHE_MISSES;
        copies = method->least_copies;
    }
    set_copies(current, copies);
    bool prefetches = map_prefetched_pages(current, trace, copies);
    rb_footprint_describe(task, trace, copies, page_bytes, &footprint);
    current->reply.pages = footprint.pages;
    current->reply.flags |= footprint.flags;
    restore_before_each_run(current, footprint.restored, footprint.restored_count);
    fetch_before_each_round(current, footprint.written, footprint.written_count);
    current->reply.may_skip_trial = !prefetches && footprint.restored_count + footprint.written_count == 0;
    return true;
}

/* Without a trace, faults alone tell which pages the block uses, so it starts with none. */
static bool plan_from_faults(visit *current) {
    static uint64_t changed[RB_MAX_RESTORED_LINES];
    const rb_method *method = &current->method;
    rb_pages *pages = &current->bench->pages;
    enum { L1_PAGES = 8 };
    uint32_t copies = run_trial(current, method->long_copies, RB_TRIAL_PLAIN, L1_PAGES);
    if (current->reply.outcome == RB_OVERFLOWS_CACHE && copies < method->least_copies &&
        method->may_overflow_cache) {
        current->reply.flags |= pages->shared ? RB_FLAG_ALIASING : RB_FLAG_CACHE_MISSES;
        copies = run_trial(current, method->least_copies, RB_TRIAL_PLAIN, RB_MAX_PAGES);
    }
    if (copies < method->least_copies)
        return false;
    set_copies(current, copies);
    current->reply.pages = pages->count;
    uint32_t changed_count = rb_pages_changed_lines(pages, changed, RB_MAX_RESTORED_LINES);
    /* A few large pages can outgrow L1. */
    if (changed_count > L1_PAGES * RB_SMALLEST_PAGE_BYTES / RB_LINE_BYTES)
        current->reply.flags |= RB_FLAG_CACHE_MISSES;
    restore_before_each_run(current, changed, changed_count);
    if (RB_WRITES_BYPASS_CACHE)
        fetch_before_each_round(current, changed, current->restored_lines);
    return true;
}

static bool plan_memory(visit *current) {
    const rb_block *block = &current->task->request.block;
    const rb_method *method = &current->method;
    bool traceable = !(block->traits & RB_TRAIT_UNTRACEABLE) &&
                     (uint64_t)block->access_count * method->long_copies <= RB_MAX_TRACED &&
                     (!block->access_count || rb_arch_can_emit(current->task, method->long_copies, true));
    rb_pages_begin(&current->bench->pages, current->task, !traceable);
    if (!traceable)
        return plan_from_faults(current);
    if (block->access_count && !method->skip_trial)
        return plan_from_trace(current);
    if (block->access_count)
        rb_pages_refill(&current->bench->pages);
    set_copies(current, method->long_copies);
    return true;
}

/* A loop that ran more or fewer times than it was meant to would give a wrong figure, and nothing else. */
static bool confirm_trip_count(visit *current, uint32_t trips) {
    if (run_trial(current, trips, RB_TRIAL_BRANCH, RB_MAX_PAGES) < trips)
        return false;
    const uint8_t *taken = current->bench->child.control->taken;
    if (memchr(taken, false, trips) == taken + trips - 1)
        return true;
    current->reply.outcome = RB_WRONG_TRIP_COUNT;
    return false;
}

/* The core runs on past a loop's end before it sees the misprediction. A real array has memory after it, but
 * an absent page would cost each run a walk of the page tables, which no TLB remembers. A fault here is
 * harmless. */
static void map_overrun(visit *current) {
    const rb_block *block = &current->task->request.block;
    if (!current->method.varies_trips || !block->access_count)
        return;
    rb_reply planned = current->reply;
    rb_shape shape = {.copies = planned.long_copies,
                      .overrun = MOST_IN_FLIGHT / (block->instruction_count + 1) + 1};
    if (rb_arch_can_emit(current->task, shape.copies + shape.overrun, false))
        run_shape(current, shape, RB_TRIAL_PLAIN, current->faults + RB_RESIDENT_PAGES);
    rb_pages_refill(&current->bench->pages);
    current->reply = planned;
}

static bool plan(visit *current) {
    rb_method *method = &current->method;
    const rb_reply *reply = &current->reply;
    if (!plan_memory(current))
        return false;
    while (method->own_branch.moves_data && reply->long_copies < method->long_copies) {
        method->short_copies = reply->short_copies;
        method->long_copies = reply->long_copies;
        current->faults = current->reply.flags = 0;
        if (!plan_memory(current))
            return false;
    }
    map_overrun(current);
    return !method->own_branch.bytes || method->known_cycles > 0 ||
           (confirm_trip_count(current, reply->long_copies) &&
            confirm_trip_count(current, reply->short_copies));
}

/* A predictor foresees the end of a short loop and not of a long one, and where that changes depends on the
 * core. The end of a loop of varying length is never foreseen, so both runs pay the same for it. */
static uint32_t trip_bits(const visit *current) {
    uint32_t iterations = current->reply.short_copies / rb_arch_copies_per_iteration(current->task), bits = 0;
    while (current->method.varies_trips && bits < MOST_TRIP_BITS && 4u << bits <= iterations)
        bits++;
    return bits;
}

/* A core powers up its wide units, and learns a loop, only over thousands of cycles. */
static bool is_slow_to_settle(const visit *current) {
    return current->task->request.block.vector_bytes > 16 || current->method.loop;
}

/* Gives each round the code at a new address: predictors and caches then start afresh for each. */
static void place(visit *current, uint32_t rounds, uint32_t repeats) {
    rb_bench *bench = current->bench;
    const rb_reply *reply = &current->reply;
    size_t bytes = rb_arch_routine_bytes(current->task, reply->short_copies, false) +
                   rb_arch_routine_bytes(current->task, reply->long_copies, false);
    uint32_t places = RB_CODE_BYTES / bytes < rounds ? (uint32_t)(RB_CODE_BYTES / bytes) : rounds;
    rb_writer writer = reserve_code(bench, bytes * places);
    rb_shape shape = {.repeats = repeats,
                      .warm_repeats = is_slow_to_settle(current) ? WARM_REPEATS * repeats : 0,
                      .restored_lines = current->restored_lines,
                      .trip_bits = trip_bits(current),
                      .loop = current->method.loop,
                      .clock = bench->clock.kind};
    rb_layout *layouts = current->layouts;
    for (uint32_t index = 0; index < 2 * places; index++) {
        shape.copies = index % 2 ? reply->long_copies : reply->short_copies;
        layouts[index] = rb_emit_timed(&writer, current->task, &shape);
    }
    current->layout_count = 2 * places;
    commit_code(bench, &writer);
    for (uint32_t round = 0; round < rounds; round++)
        bench->child.control->placements[round] =
            (rb_placement){layouts[2 * (round % places)].entry, layouts[2 * (round % places) + 1].entry};
}

/* Estimates one copy's cycles from a few single runs, or returns 0 if they fail. Shortens very slow runs. */
static double pilot(visit *current) {
    const rb_method *method = &current->method;
    rb_reply *reply = &current->reply;
    for (;;) {
        place(current, 1, 1);
        rb_bench_plan_rounds(current->bench, RB_JOB_SAMPLE, 1, PILOT_SAMPLES,
                             rb_contention_open_gate(&current->bench->contention), 0);
        if (!run_job(current, RB_MAX_PAGES, 0))
            return 0;
        /* Take the fastest of each, because the first sample is cold and any other can be interrupted. */
        const rb_sample *samples = current->bench->child.control->samples;
        rb_sample best = samples[0];
        for (int index = 1; index < PILOT_SAMPLES; index++) {
            best.subject_short = (uint32_t)fmin(best.subject_short, samples[index].subject_short);
            best.subject_long = (uint32_t)fmin(best.subject_long, samples[index].subject_long);
            best.additions = (uint32_t)fmin(best.additions, samples[index].additions);
            best.chain_short = (uint32_t)fmin(best.chain_short, samples[index].chain_short);
            best.chain_long = (uint32_t)fmin(best.chain_long, samples[index].chain_long);
        }
        rb_round round = rb_reduce_round(&current->bench->clock, &best, 1);
        uint32_t fewer = reply->long_copies / 8;
        if (!(round.subject_long > SLOW_RUN_CYCLES) || fewer < 4 ||
            method->least_copies == method->long_copies)
            return fmax(round.difference, 1) / (reply->long_copies - reply->short_copies);
        set_copies(current, fewer);
    }
}

/* Chooses the limits for clean samples of a block of about `cycles` a copy. The more loads and vector work it
 * has per cycle, the less throttling is allowed. */
static rb_gate choose_gate(const visit *current, double cycles) {
    const rb_bench *bench = current->bench;
    const rb_block *block = &current->task->request.block;
    if (!current->task->request.method.gated)
        return rb_contention_open_gate(&bench->contention);
    int full_rate = bench->core.unthrottled_loads_per_cycle;
    double density = (block->vector_work / 32.0 + block->access_count) / cycles;
    bool is_vector_dense = block->vector_work && density >= DENSE_VECTOR_WORK && bench->core.has_vector_probe;
    double slowdown = fmax(UNTHROTTLED_DEMAND / density, RB_UNTHROTTLED_SLOWDOWN);
    if (is_vector_dense)
        slowdown = fmin(slowdown, UNTHROTTLED_LOADS_VECTOR_SLOWDOWN);
    double allowance = full_rate && slowdown < 2 ? slowdown * RB_PROBE_LOAD_COUNT / full_rate : 0;
    rb_gate gate = rb_contention_gate(&bench->contention, &bench->clock, allowance);
    gate.uses_vectors = is_vector_dense;
    return gate;
}

static void take_rounds(visit *current, double cycles) {
    rb_bench *bench = current->bench;
    const rb_method *method = &current->method;
    rb_control *control = bench->child.control;
    rb_reply *reply = &current->reply;
    uint32_t counted_copies = reply->long_copies - reply->short_copies;
    /* A coarse clock needs longer samples. */
    double sample_cycles = fmax(SAMPLE_CYCLES, RB_LEAST_STEPS * bench->step_cycles);
    uint32_t repeats = (uint32_t)fmin(ceil(sample_cycles / (cycles * counted_copies)),
                                      MAX_REPEATS << bench->clock.doublings);
    if (current->task->request.block.size)
        place(current, method->rounds, repeats);
    else
        memset(control->placements, 0, sizeof control->placements);
    rb_gate gate = choose_gate(current, cycles);
    rb_bench_plan_rounds(bench, RB_JOB_SAMPLE, method->rounds, ROUND_SAMPLES, gate, method->max_wait);
    control->shuffle_ways = current->task->request.block.access_count > 0;
    if (!run_job(current, RB_MAX_PAGES, method->max_wait))
        return;
    for (uint32_t index = 0; index < control->rounds_done; index++) {
        rb_round round = read_round(bench, index);
        if (!rb_contention_is_own_core(&bench->contention, &round))
            reply->drop_cause = RB_DROPPED_FOR_OTHER_CORE;
        if (!(round.ticks_per_cycle > 0) ||
            (method->gated && !rb_contention_is_clean(&bench->contention, &round)))
            continue;
        reply->cycles[reply->round_count++] = round.difference / repeats / counted_copies;
        reply->resolution = round.resolution / repeats / counted_copies;
        reply->ticks_per_cycle = round.ticks_per_cycle;
    }
    if (reply->round_count) {
        reply->drop_cause = RB_NONE_DROPPED;
        bench->step_cycles = rb_unaveraged_step(&bench->clock) / reply->ticks_per_cycle;
    }
    reply->is_gated = method->gated;
    reply->multiply_latency = bench->clock.multiply_latency;
    reply->sampling_seconds = (double)control->elapsed / bench->timestamp_hertz;
    reply->shared_seconds =
        reply->sampling_seconds * (1 - rb_sampler_clean_share(&control->sampler, control->elapsed));
    /* Until the core has been seen unshared, the gate only compares one shared moment with another. */
    if (method->gated && !rb_contention_is_plausible(&bench->contention, bench->core.stores_per_cycle))
        rb_drop_rounds(reply);
    rb_follow_core(&bench->clock, &bench->contention, reply->ticks_per_cycle);
    if (rb_arch_saw_float_assists(control, current->task))
        reply->flags |= RB_FLAG_FP_ASSISTS;
}

static rb_reply visit_block(rb_bench *bench, const rb_task *task) {
    visit current = {bench, task, task->request.method,
                     .reply = {.outcome = RB_RUNNER_LOST, .instruction = -1}};
    if (bench->child.pid == 0) {
        bench->pages.count = 0;
        if (rb_child_start(&bench->child, bench->clock.kind == RB_CLOCK_CYCLE_COUNTER) != RB_READY)
            return current.reply;
        if (bench->child.control->counter_error)
            bench->clock.kind = RB_CLOCK_TIMESTAMP;
    }
    rb_arch_reset_extended_state(bench->child.pid);
    rb_arch_prepare(bench->child.control, task);
    bench->child.control->fetched_count = 0;
    if (task->request.block.size == 0) {
        set_copies(&current, task->request.method.long_copies);
        take_rounds(&current, 1);
    } else if (plan(&current)) {
        double cycles =
            task->request.method.known_cycles > 0 ? task->request.method.known_cycles : pilot(&current);
        if (cycles > 0)
            take_rounds(&current, cycles);
    }
    return current.reply;
}

rb_reply rb_bench_measure(rb_bench *bench, const rb_task *task) {
    rb_reply reply = visit_block(bench, task);
    /* A block can neither kill its runner nor take its counter, so the cause lay outside. Retry once. */
    if (reply.outcome == RB_RUNNER_LOST)
        reply = visit_block(bench, task);
    reply.clock = bench->clock.kind;
    return reply;
}
