/* Blocks run in the sandbox, and what they leave in memory shows the state that they were given. */
#include <signal.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "../check.h"
#include "blocks/footprint.h"
#include "blocks/routines.h"
#include "compiled.h"
#include "fixture.h"

static uint64_t page_bytes;

static void new_compiled_task(uintptr_t function) {
    const uint32_t *code = (const uint32_t *)function, RET = 0xd65f03c0;
    size_t count = 0;
    while (code[count] != RET)
        count++;
    new_task(code, 4 * count);
    task.request.start.reloaded = 3; /* the arguments */
}

static void compiled_blocks_compute_what_their_functions_do(void) {
    new_compiled_task((uintptr_t)scale_and_add);
    double x[8], y[8], factor = 3, start = 1.25;
    memcpy(&task.request.start.memory_word, &start, sizeof start);
    memcpy(task.request.start.vectors[0], &factor, sizeof factor);
    task.request.block.vectors = 1;
    run();
    for (int index = 0; index < 8; index++)
        x[index] = y[index] = start;
    for (int copy = 0; copy < LONG_COPIES; copy++)
        scale_and_add(y, x, factor);
    CHECK(memcmp(memory_at(region(0)), y, sizeof y) == 0);

    new_compiled_task((uintptr_t)mix_bits);
    run();
    uint64_t state = task.request.start.memory_word;
    for (int copy = 0; copy < LONG_COPIES; copy++)
        mix_bits(&state, region(1));
    CHECK(word_at(region(0)) == state);

    new_compiled_task((uintptr_t)sum_of_next_two);
    fill_word(region(0), region(10));
    fill_word(region(10), region(11));
    fill_word(region(10) + 8, 30);
    fill_word(region(11) + 8, 12);
    CHECK(run().pages == 4 && word_at(region(1)) == 42);

    new_compiled_task((uintptr_t)through_the_stack);
    task.request.start.memory_word = 0;
    run();
    uint32_t values[3] = {0};
    for (int copy = 0; copy < LONG_COPIES; copy++)
        through_the_stack(values);
    CHECK(memcmp(memory_at(region(0)), values, sizeof values) == 0);
}

#define EVERY_X "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30"

static uint64_t odd_value(int number) {
    return 0xfedcba9876543210u >> number ^ (uint64_t)number << 32;
}

/* Tracing borrows registers, and a loop has none left to count in. */
static void every_register_is_the_blocks(bool traced, bool loop) {
    NEW_TASK(".irp n," EVERY_X "\n add x\\n, x\\n, #1; str x\\n, [sp, #8 * \\n]\n.endr\n add sp, sp, #256");
    for (int number = 0; number < SP; number++) {
        task.request.start.registers[number] = odd_value(number);
        if (traced)
            declare_access(2 * (uint32_t)number + 1, SP, 8 * number, 8, WRITE);
    }
    task.request.method.loop = loop;
    run();
    for (int number = 0; number < SP; number++)
        CHECK(word_at(region(SP) + 256 * (LONG_COPIES - 1) + 8 * (uint64_t)number) ==
              odd_value(number) + LONG_COPIES);
}

static void every_register_can_be_a_traced_address(void) {
    NEW_TASK(".irp n," EVERY_X "\n ldr xzr, [x\\n], #8\n.endr\n ldr xzr, [sp], #16");
    for (int number = 0; number <= SP; number++)
        declare_access((uint32_t)number, number, 0, 8, READ);
    run();
    const rb_traced *trace = bench.child.control->trace;
    for (uint64_t copy = 0; copy < LONG_COPIES; copy++)
        for (int number = 0; number <= SP; number++)
            CHECK(trace++->base == region(number) + copy * (number == SP ? 16 : 8));
}

static void vectors_and_system_registers_have_their_start_values(void) {
    NEW_TASK(".irp n," EVERY_X ",31\n str q\\n, [x0, #16 * \\n]\n.endr\n"
             "mrs x2, tpidr_el0; mrs x3, fpcr; mrs x4, nzcv; mrs x5, fpsr; stp x2, x3, [x1]; stp x4, x5, "
             "[x1, #16]");
    task.request.block.vectors = UINT32_MAX;
    for (size_t byte = 0; byte < sizeof task.request.start.vectors; byte++)
        task.request.start.vectors[byte / 16][byte % 16] = (uint8_t)(byte + byte / 256);
    run();
    CHECK(memcmp(memory_at(region(0)), task.request.start.vectors, sizeof task.request.start.vectors) == 0);
    const uint64_t flush_to_zero = 1 << 24, flush_halves = 1 << 19;
    CHECK(word_at(region(1)) == task.request.start.thread_base);
    CHECK((word_at(region(1) + 8) & ~flush_halves) == flush_to_zero);
    CHECK(word_at(region(1) + 16) == 0 && word_at(region(1) + 24) == 0);
}

static void sve_registers_are_filled_or_the_block_is_illegal(void) {
    NEW_TASK("nop; st1d {z9.d}, p7, [x0]; cntb x2; cntp x3, p15, p15.b; stp x2, x3, [x1]");
    task.request.block.traits |= RB_TRAIT_MASKS;
    task.request.block.vectors = 1 << 9;
    memcpy(task.request.start.vectors[9], "sixteen bytes...", 16);
    if (!(getauxval(AT_HWCAP) & HWCAP_SVE)) {
        rb_report report = measure();
        CHECK(report.outcome == RB_SIGNALLED && report.signal == SIGILL && report.instruction == 4);
        return;
    }
    run();
    uint64_t bytes = word_at(region(1));
    CHECK(bytes >= 16 && word_at(region(1) + 8) == bytes);
    for (uint64_t offset = 0; offset < bytes; offset += 16)
        CHECK(memcmp(memory_at(region(0) + offset), "sixteen bytes...", 16) == 0);
}

static void a_loop_counts_in_the_free_register_and_keeps_the_flags(void) {
    NEW_TASK("adc x1, x1, xzr; cmp x1, xzr; stp x1, x30, [x0]");
    task.request.method.loop = true;
    task.request.block.free_register = 30;
    run();
    CHECK(word_at(region(0)) == region(1) + LONG_COPIES - 1 && word_at(region(0) + 8) == 1);
}

static void sp_is_reloaded_without_harm_to_other_registers(uint32_t others, int free_register) {
    NEW_TASK("add x0, x0, #1; mov x2, sp; stp x0, x2, [x1]; mov sp, x0");
    task.request.start.reloaded = 1u << SP | others;
    task.request.block.free_register = free_register;
    run();
    CHECK(word_at(region(1)) == region(0) + (others & 1 ? 1 : LONG_COPIES) &&
          word_at(region(1) + 8) == region(SP));
}

static void operands_relative_to_pc_reach_the_same_data_from_every_copy(uint32_t copies) {
    NEW_TASK(
        "adrp x2, .; adr x3, .; ldr x4, .; ldr q0, .; add x5, x5, x4; stp x2, x3, [x0]; str x5, [x0, #16];"
        "str q0, [x0, #32]; str x4, [x2, #8]");
    set_copies(SHORT_COPIES, copies);
    declare_relocation(0, 0x7fff0000);
    declare_relocation(1, 0x3000);
    declare_relocation(2, 0x40);
    declare_relocation(3, 0xb8);
    fill_word(RB_NEAR_DATA + 0x40, 7);
    fill_word(RB_NEAR_DATA + 0xb8, 8);
    fill_word(RB_NEAR_DATA + 0xc0, 9);
    rb_report report = run();
    const uint64_t expected[] = {
        RB_NEAR_DATA + 0x7fff0000, RB_NEAR_DATA + 0x3000, region(5) + 7 * copies, region(41), 8, 9};
    CHECK(report.long_copies == copies && memcmp(memory_at(region(0)), expected, sizeof expected) == 0);
    CHECK(word_at(RB_NEAR_DATA + 0x7fff0008) == 7);
    CHECK(!rb_arch_can_emit(&task, (1 << 20) / task.request.block.size, false));
}

static void traced_addresses_allow_for_extensions_tags_and_the_thread_base(void) {
    NEW_TASK("mrs x4, tpidr_el0; ldr x5, [x4, #16]; ldr x5, [x0, w1, sxtw #3]; ldr x5, [x2]; prfm pldl1keep, "
             "[x3, w1, uxtw]");
    task.request.start.registers[1] = 0x12345678ffff0000;
    task.request.start.registers[2] |= UINT64_C(0x5a) << 56;
    declare_access(1, 4, 16, 8, READ);
    rb_access *indexed = declare_access(2, 0, 0, 8, READ | RB_ACCESS_INDEX_SXTW);
    indexed->index = 1, indexed->scale = 8;
    declare_access(3, 2, 0, 8, READ);
    declare_access(4, 3, 0, 1, RB_ACCESS_INDEX_UXTW)->index = 1;
    CHECK(run().pages == 4);
    const uint64_t expected[] = {region(40) + 16, region(0) - 0x80000, region(2), region(3) + 0xffff0000};
    for (int index = 0; index < 4; index++) {
        CHECK(rb_access_address(&task, &task.accesses[index], &bench.child.control->trace[index]) ==
              expected[index]);
        CHECK(memory_at(expected[index]));
    }
}

static void a_block_that_moves_its_thread_base_sees_it_move(void) {
    NEW_TASK("mrs x1, tpidr_el0; add x1, x1, #8; msr tpidr_el0, x1; str x1, [x0]; mrs x2, tpidr_el0; str x2, "
             "[x2]");
    task.request.block.traits |= RB_TRAIT_SETS_CONTROL;
    declare_access(3, 0, 0, 8, WRITE);
    declare_access(5, 2, 0, 8, WRITE);
    CHECK(run().pages == 2 && word_at(region(0)) == region(40) + 8 * LONG_COPIES);
}

static void pages_are_mapped_whole_and_kept_apart(bool traced) {
    enum { STRIDE = 8192 + RB_LINE_BYTES };
    NEW_TASK("str x0, [x0]; add x0, x0, x1");
    task.request.start.registers[1] = STRIDE;
    if (traced)
        declare_access(0, 0, 0, 8, WRITE);
    uint64_t spanned = (LONG_COPIES - 1) * STRIDE / page_bytes + 1;
    CHECK(run().pages == (spanned < LONG_COPIES ? spanned : LONG_COPIES));
    for (uint64_t address = region(0); address < region(0) + LONG_COPIES * STRIDE; address += STRIDE)
        CHECK(word_at(address) == address && word_at(address | (page_bytes - 8)) == region(41));

    NEW_TASK("ldr q0, [x0]");
    task.request.start.registers[0] += page_bytes - 8;
    if (traced)
        declare_access(0, 0, 0, 16, READ);
    CHECK(run().pages == 2);
}

static void one_page_aliases_at_the_page_size_alone(uint64_t distance) {
    NEW_TASK("str x2, [x0]; ldr x3, [x1]; str x3, [x0, #64]");
    task.request.start.shared_page = true;
    task.request.start.registers[1] = region(0) + distance;
    declare_access(0, 0, 0, 8, WRITE);
    declare_access(1, 1, 0, 8, READ);
    declare_access(2, 0, 64, 8, WRITE);
    bool aliases = distance % page_bytes == 0;
    CHECK(run().flags == (aliases ? RB_FLAG_ALIASING : RB_FLAG_PAGE_OFFSET_ALIASING));
    CHECK(word_at(region(0) + 64) == region(aliases ? 2 : 41));
}

static void one_large_page_can_outgrow_the_cache(void) {
    NEW_TASK("ldr x1, [x0], #64");
    task.request.start.shared_page = true;
    declare_access(0, 0, 0, 8, READ);
    set_copies(200, 800);
    task.request.method.least_copies = 96;
    uint32_t resident_lines = bench.contention.design.has_two_way_cache ? 192 : 384;
    CHECK(run().long_copies == (page_bytes / RB_LINE_BYTES > resident_lines ? resident_lines : 800));
}

static void a_set_holds_as_many_lines_as_this_core_has_ways(void) {
    uint64_t design;
    __asm__("mrs %0, midr_el1" : "=r"(design));
    uint64_t part = design >> 4 & 0xfff;
    bool has_two_ways = design >> 24 == 'A' && (part == 0xd07 || part == 0xd08);
    NEW_TASK("ldr x1, [x0]; add x0, x0, #4, lsl #12");
    declare_access(0, 0, 0, 8, READ);
    task.request.method.least_copies = 2;
    CHECK(run().long_copies == (has_two_ways ? 2 : 4));
}

static void written_lines_are_fetched_before_each_round(bool traced) {
    const rb_control *control = bench.child.control;
    NEW_TASK("stp q0, q1, [x0], #32; ldr x2, [x1]");
    if (traced)
        declare_access(0, 0, 0, 32, WRITE), declare_access(1, 1, 0, 8, READ);
    run();
    CHECK(control->fetched_count == LONG_COPIES / 2);
    for (uint64_t line = 0; line < control->fetched_count; line++)
        CHECK(control->fetched[line] == region(0) + line * RB_LINE_BYTES);

    NEW_TASK("nop");
    task.request.block.traits = 0;
    run();
    CHECK(control->fetched_count == 0);
}

static void untraced_stores_that_outgrow_the_cache_are_flagged(void) {
    NEW_TASK("str x1, [x0], #64");
    set_copies(200, 800);
    CHECK(run().flags == RB_FLAG_CACHE_MISSES);
}

static void memory_is_restored_before_each_run(bool traced) {
    NEW_TASK("ldr x1, [x0, #56]; add x1, x1, #1; str x1, [x0, #56]; add x0, x0, #32");
    if (traced)
        declare_access(0, 0, 56, 8, READ), declare_access(2, 0, 56, 8, WRITE);
    run();
    for (uint64_t copy = 0; copy < LONG_COPIES; copy++)
        CHECK(word_at(region(0) + 56 + 32 * copy) == region(41) + 1);
}

/* Routines cycle through the arena, so each of these lands where another has run. */
static void new_code_replaces_old(void) {
    for (uint32_t value = 1; value < 6; value++) {
        const uint32_t code[] = {0xd2800001 | value << 5, 0xf9000001}; /* mov x1, #value; str x1, [x0] */
        new_task(code, sizeof code);
        bench.code_offset = 0;
        run();
        CHECK(word_at(region(0)) == value);
        CHECK(bench.child.control->new_code_end == bench.child.control->new_code_start);
    }
}

/* Each routine has room for the most that can be written into it. */
static void routines_fit_their_bound(void) {
    static uint8_t arena[1 << 16];
    NEW_TASK("ldr q0, .; ldr x0, [sp, x1]");
    memset(task.request.start.registers, 0xff, sizeof task.request.start.registers);
    task.request.start.thread_base = UINT64_MAX;
    task.request.start.reloaded = 1u << SP;
    task.request.block.vectors = task.request.block.traits = UINT32_MAX;
    task.request.method.loop = true;
    declare_relocation(0, 0);
    declare_access(1, SP, 0, 8, READ)->index = 1;
    for (uint64_t skew = 0; skew < RB_LINE_BYTES; skew += 4) {
        rb_writer writer = {arena, skew, 0};
        rb_emit_timed(&writer, &task,
                      &(rb_shape){.copies = 100,
                                  .repeats = 1000,
                                  .restored_lines = 1000,
                                  .trip_bits = 3,
                                  .loop = task.request.method.loop});
        CHECK(writer.address - skew <= rb_arch_routine_bytes(&task, 100, false));
        writer = (rb_writer){arena, skew, 0};
        rb_emit_trial(&writer, &task, &(rb_shape){.copies = 100}, RB_TRIAL_ADDRESSES);
        CHECK(writer.address - skew <= rb_arch_routine_bytes(&task, 100, true));
    }
}

static void memory_works_with_pages_of(uint64_t bytes) {
    use_page_size(page_bytes = bytes);
    compiled_blocks_compute_what_their_functions_do();
    operands_relative_to_pc_reach_the_same_data_from_every_copy(LONG_COPIES);
    traced_addresses_allow_for_extensions_tags_and_the_thread_base();
    for (int traced = 0; traced < 2; traced++) {
        pages_are_mapped_whole_and_kept_apart(traced);
        memory_is_restored_before_each_run(traced);
        written_lines_are_fetched_before_each_round(traced);
    }
    one_page_aliases_at_the_page_size_alone(4096);
    one_page_aliases_at_the_page_size_alone(bytes);
    one_large_page_can_outgrow_the_cache();
    a_set_holds_as_many_lines_as_this_core_has_ways();
    untraced_stores_that_outgrow_the_cache_are_flagged();
}

int main(int count, char **arguments) {
    (void)count;
    open_bench(arguments[0]);
    uint64_t system_page_bytes = (uint64_t)sysconf(_SC_PAGESIZE);
    CHECK(bench.child.control->page_bytes == system_page_bytes);
    for (int way = 0; way < 4; way++)
        every_register_is_the_blocks(way & 1, way & 2);
    every_register_can_be_a_traced_address();
    vectors_and_system_registers_have_their_start_values();
    sve_registers_are_filled_or_the_block_is_illegal();
    a_loop_counts_in_the_free_register_and_keeps_the_flags();
    sp_is_reloaded_without_harm_to_other_registers(0, NONE);
    sp_is_reloaded_without_harm_to_other_registers(0, 9);
    sp_is_reloaded_without_harm_to_other_registers(1, NONE);
    operands_relative_to_pc_reach_the_same_data_from_every_copy(RB_MAX_UNROLLED_BYTES / 36);
    a_block_that_moves_its_thread_base_sees_it_move();
    new_code_replaces_old();
    routines_fit_their_bound();
    for (uint64_t bytes = system_page_bytes; bytes <= RB_LARGEST_PAGE_BYTES; bytes *= 4)
        memory_works_with_pages_of(bytes);
    rb_child_end(&bench.child);
    return 0;
}
