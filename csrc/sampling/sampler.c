#include "sampling/sampler.h"

#include <linux/perf_event.h>
#include <math.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "platform/seconds.h"
#include "sampling/channel.h"
#include "sampling/counting.h"
#include "sampling/memory.h"
#include "sampling/procfs.h"
#include "sampling/stops.h"

enum {
    PERIOD_NANOSECONDS = 993319, /* A prime, so that samples do not keep step with a program's own timer. */
    RING_BYTES = 1 << 17,
    LONGEST_RECORD_BYTES = 1 << 13,
    MAX_UNSENT_BYTES = 1 << 23,
};
static const double DRAIN_SECONDS = 0.008, POLL_SECONDS = 0.002, MAPS_SECONDS = 0.05;
/* CPU time beyond this between two stops was spent before a sleep, somewhere else. */
static const uint64_t LONGEST_POLLED_NANOSECONDS = 20000000;
/* The client needs few stacks, however many threads there are. */
static const double STACKS_A_SECOND = 1000, MOST_SAVED_STACKS = 64;

static double busy_threads = 1, allowed_stacks;

static size_t page_bytes(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

static void open_task_clock(rb_thread *thread) {
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .size = PERF_ATTR_SIZE_VER3,
        .config = PERF_COUNT_SW_TASK_CLOCK,
        .sample_period = PERIOD_NANOSECONDS,
        .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .exclude_kernel = 1,
        .exclude_hv = 1,
        .mmap = 1,
        .sample_regs_user = RB_PERF_REGISTER_MASK,
        .sample_stack_user = RB_SAMPLED_STACK_BYTES,
    };
    int perf = (int)syscall(SYS_perf_event_open, &attributes, thread->id, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (perf < 0)
        return;
    void *ring = mmap(NULL, page_bytes() + RING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, perf, 0);
    if (ring == MAP_FAILED) {
        close(perf);
        return;
    }
    thread->sampler.perf = perf;
    thread->sampler.ring = ring;
    rb_program.totals.uses_perf = true;
}

/* It is exact only while the thread is stopped. */
static uint64_t cpu_nanoseconds(const rb_thread *thread) {
    char *text = rb_read_proc(thread->id, "schedstat");
    uint64_t exact = strtoull(text, NULL, 10);
    free(text);
    return exact ? exact : rb_read_statistics(thread->id).cpu_nanoseconds;
}

static uint64_t take_cpu_nanoseconds(rb_thread *thread) {
    uint64_t now = cpu_nanoseconds(thread), before = thread->sampler.cpu_nanoseconds;
    thread->sampler.cpu_nanoseconds = now > before ? now : before;
    return thread->sampler.cpu_nanoseconds - before;
}

void rb_start_sampling(rb_thread *thread) {
    if (thread->sampler.is_on || !rb_program.started_at || rb_program.has_ended)
        return;
    thread->sampler.is_on = true;
    if (!rb_program.settings.avoids_perf)
        open_task_clock(thread);
    if (thread->sampler.perf < 0)
        take_cpu_nanoseconds(thread);
}

static void report_sample(rb_thread *thread, rb_program_sample *sample, const void *stack, size_t stack_bytes,
                          bool can_read_maps) {
    rb_space *space = thread->space;
    if (rb_unsent_bytes() > MAX_UNSENT_BYTES) {
        rb_program.totals.unsampled_seconds += 1e-9 * sample->nanoseconds;
        return;
    }
    if (!rb_translate_sample(space, sample) || allowed_stacks < 1)
        stack_bytes = 0;
    allowed_stacks -= stack_bytes > 0;
    if (can_read_maps && (space->maps_are_stale || !rb_is_known_code(space, sample->address)))
        rb_refresh_maps(thread);
    sample->space = space->number;
    sample->thread = thread->id;
    sample->busy_threads = busy_threads;
    rb_report(RB_SAMPLE, sample, sizeof *sample, stack, stack_bytes);
}

/* After its header come the address, the registers' ABI, the registers, and the stack between two sizes. */
static void report_record(rb_thread *thread, const uint64_t *words, bool can_read_maps) {
    if (words[2] != PERF_SAMPLE_REGS_ABI_64)
        return;
    rb_program_sample sample = {.address = words[1], .nanoseconds = PERIOD_NANOSECONDS};
    rb_order_perf_registers(words + 3, sample.registers);
    const uint64_t *stack = words + 3 + RB_SAMPLED_REGISTERS + 1;
    report_sample(thread, &sample, stack, stack[-1] ? stack[stack[-1] / 8] : 0, can_read_maps);
}

void rb_drain_samples(rb_thread *thread, bool can_read_maps) {
    struct perf_event_mmap_page *control = thread->sampler.ring;
    if (!control)
        return;
    const uint8_t *data = (const uint8_t *)control + page_bytes();
    uint64_t head = __atomic_load_n(&control->data_head, __ATOMIC_ACQUIRE), tail = control->data_tail;
    while (tail < head) {
        uint64_t words[LONGEST_RECORD_BYTES / 8];
        size_t start = tail % RING_BYTES;
        struct perf_event_header header;
        memcpy(&header, data + start, sizeof header);
        size_t size = header.size < sizeof words ? header.size : sizeof words;
        size_t first = size < RING_BYTES - start ? size : RING_BYTES - start;
        memcpy(words, data + start, first);
        memcpy((uint8_t *)words + first, data, size - first);
        tail += header.size;
        if (header.type == PERF_RECORD_SAMPLE)
            report_record(thread, words, can_read_maps);
        else if (header.type == PERF_RECORD_MMAP)
            thread->space->maps_are_stale = true;
        else if (header.type == PERF_RECORD_LOST)
            rb_program.totals.unsampled_seconds += 1e-9 * PERIOD_NANOSECONDS * (double)words[2];
    }
    __atomic_store_n(&control->data_tail, tail, __ATOMIC_RELEASE);
}

void rb_stop_sampling(rb_thread *thread) {
    rb_thread_sampler *sampler = &thread->sampler;
    uint64_t unsampled = 0;
    if (!sampler->is_on)
        return;
    if (sampler->perf < 0) {
        unsampled = take_cpu_nanoseconds(thread);
    } else {
        rb_drain_samples(thread, true);
        if (read(sampler->perf, &unsampled, sizeof unsampled) == sizeof unsampled)
            unsampled %= PERIOD_NANOSECONDS;
        munmap(sampler->ring, page_bytes() + RING_BYTES);
        close(sampler->perf);
    }
    rb_program.totals.unsampled_seconds += 1e-9 * (double)unsampled;
    *sampler = (rb_thread_sampler){.perf = -1};
}

void rb_sample_stopped(rb_thread *thread) {
    rb_thread_sampler *sampler = &thread->sampler;
    rb_registers registers;
    if (!sampler->wants_sample || !rb_get_registers(thread->id, &registers))
        return;
    sampler->wants_sample = false;
    uint64_t used = take_cpu_nanoseconds(thread);
    if (used > LONGEST_POLLED_NANOSECONDS) {
        rb_program.totals.unsampled_seconds += 1e-9 * (double)(used - LONGEST_POLLED_NANOSECONDS);
        used = LONGEST_POLLED_NANOSECONDS;
    }
    /* A thread that was in the kernel stops on its way out. Time without samples counts as the kernel's. */
    if (!used || rb_is_in_system_call(&registers, thread->space->memory))
        return;
    if (rb_may_follow_fault(&registers)) {
        uint64_t faults_before = sampler->page_faults;
        sampler->page_faults = rb_read_statistics(thread->id).page_faults;
        if (sampler->page_faults > faults_before)
            return;
    }
    rb_program_sample sample = {.address = rb_program_counter(&registers), .nanoseconds = (uint32_t)used};
    rb_order_registers(&registers, sample.registers);
    uint8_t stack[RB_SAMPLED_STACK_BYTES];
    ssize_t size =
        pread(thread->space->memory, stack, sizeof stack, (off_t)sample.registers[RB_SAMPLED_STACK_POINTER]);
    /* Nothing tells this sampler that one library has taken another's place. */
    thread->space->maps_are_stale |= rb_monotonic_seconds() - thread->space->maps_read_at > MAPS_SECONDS;
    report_sample(thread, &sample, stack, size > 0 ? (size_t)size : 0, true);
}

static void drain_all(double elapsed) {
    static double cpu_seconds_before;
    RB_FOR_THREADS(thread) {
        rb_account_cpu_time(thread);
    }
    busy_threads = (rb_program.totals.cpu_seconds - cpu_seconds_before) / elapsed;
    cpu_seconds_before = rb_program.totals.cpu_seconds;
    allowed_stacks = fmin(allowed_stacks + STACKS_A_SECOND * elapsed, MOST_SAVED_STACKS);
    RB_FOR_THREADS(thread) {
        rb_drain_samples(thread, true);
    }
    rb_flush_reports();
}

/* Stops the threads that run without a task clock. Returns whether any thread lacks one. */
static bool poll_threads(void) {
    bool is_needed = false;
    RB_FOR_THREADS(thread) {
        if (!thread->sampler.is_on || thread->sampler.perf >= 0)
            continue;
        is_needed = true;
        if (!thread->is_stopped && !thread->is_interrupted && rb_read_statistics(thread->id).state == 'R') {
            thread->sampler.wants_sample = true;
            rb_interrupt(thread);
        }
    }
    return is_needed;
}

double rb_sampling_tick(void) {
    static double drained_at, next_poll;
    double now = rb_monotonic_seconds();
    if (now - drained_at >= DRAIN_SECONDS) {
        drain_all(drained_at ? now - drained_at : INFINITY);
        drained_at = now;
    }
    if (now >= next_poll)
        next_poll = now + (poll_threads() ? POLL_SECONDS * (0.5 + drand48()) : DRAIN_SECONDS);
    return fmin(next_poll, drained_at + DRAIN_SECONDS) - now;
}
