/* The counters: one file that every space maps, with a slot for each thread, which its gs base selects.
 * The file outlives any process, and a slot's next user simply counts on. */
#include <sys/mman.h>
#include <unistd.h>

#include "sampling/channel.h"
#include "sampling/memory.h"
#include "sampling/x86_64/copies.h"

enum { SLOTS = 512, SLOT_BYTES = RB_MAX_COUNTERS * sizeof(uint64_t) };

static int file = -1;
static uint64_t *counters;
static int slot_users[SLOTS], slots_ever_used;

size_t rb_counters_bytes(void) {
    return (size_t)SLOTS * SLOT_BYTES;
}

int rb_counters_file(void) {
    if (counters)
        return file;
    if (file < 0)
        file = memfd_create("roofbench-counters", MFD_CLOEXEC);
    if (file < 0 || ftruncate(file, (off_t)rb_counters_bytes()) != 0)
        return -1;
    void *mapped = mmap(NULL, rb_counters_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    counters = mapped == MAP_FAILED ? NULL : mapped;
    return counters ? file : -1;
}

static uint64_t first_base(const rb_space *space) {
    return space->counting->counters - (uint64_t)(int64_t)RB_COUNTER_DISPLACEMENT;
}

bool rb_has_foreign_gs(const rb_thread *thread, const rb_registers *registers) {
    const rb_counting *counting = thread->space->counting;
    bool is_ours = counting && counting->counters &&
                   registers->gs_base - first_base(thread->space) < rb_counters_bytes();
    return registers->gs || (registers->gs_base && !is_ours);
}

void rb_give_slot(rb_thread *thread) {
    rb_registers registers;
    if (thread->slot >= 0 || thread->is_exiting || !thread->space->counting ||
        !thread->space->counting->counters || !rb_get_registers(thread->id, &registers) ||
        rb_has_foreign_gs(thread, &registers))
        return;
    int slot = 0;
    for (int other = 1; other < SLOTS && slot_users[slot]; other++)
        if (slot_users[other] < slot_users[slot])
            slot = other;
    if (slot_users[slot]++)
        rb_report_notice(thread->space->number, 0, RB_TOO_MANY_THREADS);
    if (slot >= slots_ever_used)
        slots_ever_used = slot + 1;
    thread->slot = slot;
    registers.gs_base = first_base(thread->space) + (uint64_t)slot * SLOT_BYTES;
    thread->continuation.interrupted.gs_base = registers.gs_base;
    rb_set_registers(thread->id, &registers);
}

void rb_release_slot(rb_thread *thread) {
    if (thread->slot >= 0)
        slot_users[thread->slot]--;
    thread->slot = -1;
}

void rb_close_probe(const rb_thread *thread, const rb_registers *registers, rb_location location) {
    if (!location.landmark || !location.landmark->probe || thread->slot < 0)
        return;
    const rb_probe *probe = &location.installed->copy->probes[location.landmark->probe - 1];
    uint64_t values[RB_SAMPLED_REGISTERS];
    rb_order_registers(registers, values);
    uint64_t value = values[probe->register_number];
    uint64_t *pair = counters + (size_t)thread->slot * RB_MAX_COUNTERS + probe->counter;
    if (probe->kind == RB_PROBE_64)
        pair[1] += value;
    else
        pair[1] += (uint32_t)(probe->kind == RB_PROBE_32_UP ? value - pair[0] : pair[0] - value);
}

void rb_count_last_iterations(rb_thread *thread) {
    rb_registers registers;
    if (!rb_get_registers(thread->id, &registers))
        return;
    if (rb_has_foreign_gs(thread, &registers))
        rb_refuse_space(thread->space, RB_USES_GS);
    rb_close_probe(thread, &registers, rb_locate(thread->space, registers.rip));
    rb_release_slot(thread);
}

uint64_t *rb_sum_counters(size_t *count) {
    *count = rb_counters_in_use();
    uint64_t *sums = rb_zeroed(*count * sizeof *sums);
    for (size_t slot = 0; slot < (size_t)slots_ever_used; slot++)
        for (size_t index = 0; index < *count; index++)
            sums[index] += counters[slot * RB_MAX_COUNTERS + index];
    return sums;
}
