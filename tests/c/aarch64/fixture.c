#include "fixture.h"

#include <libgen.h>
#include <string.h>
#include <unistd.h>

#include "../check.h"
#include "blocks/measure.h"
#include "platform/affinity.h"

rb_bench bench;
static rb_access accesses[RB_MAX_ACCESSES];
static rb_fill fills[RB_MAX_FILLS];
static rb_relocation relocations[RB_MAX_RELOCATIONS];
static uint8_t task_code[RB_MAX_BLOCK_BYTES];
rb_task task = {.accesses = accesses, .fills = fills, .relocations = relocations, .code = task_code};
rb_findings findings;

rb_handshake open_bench(const char *program) {
    static char folder[4096], runner[sizeof folder + 32];
    snprintf(folder, sizeof folder, "%s", program);
    snprintf(runner, sizeof runner, "%s/roofbench-runner", dirname(folder));
    int cpu;
    rb_allowed_cpus(&cpu, 1);
    CHECK(rb_pin_thread(cpu));
    bench.child = (rb_child){.executable = runner, .client = getppid()};
    rb_handshake handshake = rb_bench_open(&bench, true);
    if (handshake.startup != RB_READY)
        fprintf(stderr, "step %u, errno %d, check error %g\n", handshake.startup, handshake.error_number,
                handshake.check_error);
    CHECK(handshake.startup == RB_READY);
    return handshake;
}

void use_page_size(uint64_t bytes) {
    NEW_TASK("nop"); /* being untraceable, it unmaps every page */
    run();
    bench.child.control->page_bytes = bytes;
}

uint64_t region(int number) {
    return 0x10080000 + (uint64_t)number * (0x100000 + 2 * RB_LINE_BYTES);
}

void new_task(const void *code, size_t size) {
    task.request =
        (rb_request){.block = {.size = (uint32_t)size,
                               .traits = RB_TRAIT_STORES | RB_TRAIT_UNTRACEABLE,
                               .free_register = NONE},
                     .start = {.thread_base = region(40), .memory_word = region(41)},
                     .method = {.rounds = 1, .max_wait = 10, .timeout = 10, .may_overflow_cache = true}};
    for (int number = 0; number < RB_REGISTER_COUNT; number++)
        task.request.start.registers[number] = region(number);
    set_copies(SHORT_COPIES, LONG_COPIES);
    memcpy(task.code, code, size);
}

rb_access *declare_access(uint32_t instruction, int base, int64_t displacement, uint16_t size, uint8_t kind) {
    task.request.block.traits &= ~(uint32_t)RB_TRAIT_UNTRACEABLE;
    rb_access *access = &task.accesses[task.request.block.access_count++];
    *access = (rb_access){displacement, 4 * instruction, size, (uint16_t)base, (int8_t)base, NONE, 1, kind};
    return access;
}

void declare_relocation(uint32_t instruction, uint32_t target) {
    task.relocations[task.request.block.relocation_count++] = (rb_relocation){4 * instruction, 0, target};
}

void fill_word(uint64_t address, uint64_t word) {
    task.fills[task.request.start.fill_count++] = (rb_fill){address, address + sizeof word, word, 0};
}

void set_copies(uint32_t short_copies, uint32_t long_copies) {
    task.request.method.short_copies = short_copies;
    task.request.method.long_copies = task.request.method.least_copies = long_copies;
}

rb_report measure(void) {
    CHECK(rb_arch_can_emit(&task, task.request.method.long_copies, false));
    rb_visit visit;
    rb_visit_open(&visit, &bench, &task);
    rb_visit_alone(&visit);
    rb_visit_close(&visit);
    findings = visit.findings;
    return visit.report;
}

rb_report run(void) {
    rb_report report = measure();
    if (report.outcome != RB_RAN)
        fprintf(stderr, "outcome %u, signal %d, code %d, at byte %d of copy %u, address %#lx\n",
                report.outcome, report.signal, report.signal_code, report.instruction, report.copy,
                report.address);
    CHECK(report.outcome == RB_RAN && findings.round_count + findings.ungated.count > 0);
    return report;
}

const void *memory_at(uint64_t address) {
    uint64_t page_bytes = bench.child.control->page_bytes;
    for (uint32_t index = 0; index < bench.pages.count; index++)
        if (address - bench.pages.addresses[index] < page_bytes)
            return bench.child.frames + (bench.pages.shared ? 0 : index * page_bytes) + address % page_bytes;
    return NULL;
}

uint64_t word_at(uint64_t address) {
    uint64_t word;
    CHECK(memory_at(address));
    memcpy(&word, memory_at(address), sizeof word);
    return word;
}
