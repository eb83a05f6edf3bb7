/* Blocks that a decoder would refuse, or that wreck their own state, get their outcome and harm nothing. */
#include <signal.h>
#include <sys/auxv.h>
#include <sys/syscall.h>

#include "../check.h"
#include "fixture.h"

/* In the same runner, with every system register as it should be. */
static void check_that_the_next_block_is_unharmed(pid_t runner) {
    NEW_TASK("mrs x2, tpidr_el0; mrs x3, fpcr; stp x2, x3, [sp]; str q31, [sp, #16]");
    run();
    CHECK(word_at(region(SP)) == region(40) && (word_at(region(SP) + 8) & ~(1u << 19)) == 1 << 24);
    CHECK(word_at(region(SP) + 16) == 0);
    CHECK(bench.child.pid == runner);
}

static rb_report outcome_is(rb_outcome outcome) {
    pid_t runner = bench.child.pid;
    rb_report report = measure();
    CHECK(report.outcome == outcome);
    check_that_the_next_block_is_unharmed(runner);
    return report;
}

static rb_report stops_with(int signal, int instruction) {
    rb_report report = outcome_is(RB_SIGNALLED);
    CHECK(report.signal == signal && report.instruction == 4 * instruction);
    return report;
}

static void system_calls_are_stopped(void) {
    /* The filter lets the last two through from the runner's own instruction alone. */
    const uint64_t numbers[] = {SYS_getpid, SYS_exit_group, SYS_munmap, SYS_mmap};
    for (size_t index = 0; index < sizeof numbers / sizeof *numbers; index++) {
        NEW_TASK("nop; svc #0; nop");
        task.request.start.registers[8] = numbers[index];
        stops_with(SIGSYS, 1);
    }
    /* What the kernel would take for a call to be restarted. */
    NEW_TASK("nop; mov x0, #-512; svc #0; nop");
    stops_with(SIGSYS, 2);
}

static void illegal_instructions_and_traps_are_located(void) {
    NEW_TASK("nop; nop; udf #0");
    stops_with(SIGILL, 2);
    NEW_TASK("nop; msr sctlr_el1, x0");
    stops_with(SIGILL, 1);
    NEW_TASK("hvc #0");
    stops_with(SIGILL, 0);
    NEW_TASK("nop; brk #0; nop"); /* as the runner's own stop is */
    stops_with(SIGTRAP, 1);
}

static void an_endless_loop_times_out(void) {
    NEW_TASK("nop; nop; nop; nop; 1: .rept 100; add x0, x0, #1; .endr; b 1b");
    task.request.method.timeout = 0.01;
    CHECK(outcome_is(RB_TIMED_OUT).instruction >= 16);
}

static void wild_stores_fault(void) {
    const uint64_t addresses[] = {0, 65528, UINT64_C(1) << 54, UINT64_C(0xffff800008000000)};
    for (size_t index = 0; index < sizeof addresses / sizeof *addresses; index++) {
        NEW_TASK("nop; str x1, [x0]");
        task.request.start.registers[0] = addresses[index];
        CHECK((stops_with(SIGSEGV, 1).address ^ addresses[index]) << 8 == 0);
    }
    NEW_TASK("ldr x1, [x0]; add x0, x0, #16, lsl #12");
    task.request.block.traits = RB_TRAIT_UNTRACEABLE;
    set_copies(SHORT_COPIES, RB_MAX_PAGES + 1);
    task.request.start.shared_page = true;
    outcome_is(RB_TOO_MANY_PAGES);
}

static void a_fault_is_located_in_a_later_traced_copy(void) {
    NEW_TASK("ldr x2, [sp]; sub x0, x0, x1; ldr x2, [x0, x3]; nop");
    task.request.start.registers[1] = region(0) / 4;
    task.request.start.registers[3] = 0;
    task.request.start.reloaded = 1 << 3;
    declare_access(0, SP, 0, 8, READ);
    declare_access(2, 0, 0, 8, READ)->index = 3;
    CHECK(stops_with(SIGSEGV, 2).copy == 3);
}

static void code_cannot_be_written(void) {
    NEW_TASK("adr x0, .; str wzr, [x0]");
    CHECK(stops_with(SIGSEGV, 1).signal_code == SEGV_ACCERR);
    NEW_TASK("str wzr, [x0]");
    task.request.start.registers[0] = bench.child.control->job_entry;
    CHECK(stops_with(SIGSEGV, 0).signal_code == SEGV_ACCERR);
}

static void a_misaligned_exclusive_access_faults(void) {
    NEW_TASK("nop; ldxr x1, [x0]");
    task.request.start.registers[0] += 63;
    stops_with(SIGBUS, 1);
}

static void wrecked_registers_are_put_right(void) {
    NEW_TASK("mov x30, #0; mov sp, x30; mov x29, #1; mov x19, #-1; movi v31.16b, #0xff");
    outcome_is(RB_RAN);
    NEW_TASK("mov x0, #-1; msr tpidr_el0, x0; msr fpcr, x0; msr fpsr, x0; msr nzcv, x0");
    task.request.block.traits |= RB_TRAIT_SETS_CONTROL;
    outcome_is(RB_RAN);
    NEW_TASK("mov x0, #-1; msr tpidr_el0, x0; msr fpcr, x0; mov sp, x0; udf #0");
    stops_with(SIGILL, 4);
}

static void streaming_mode_ends_with_the_block(void) {
    enum { HAS_SME = 1 << 23 };
    NEW_TASK(".inst 0xd503477f; udf #0"); /* smstart */
    stops_with(SIGILL, getauxval(AT_HWCAP2) & HAS_SME ? 1 : 0);
    NEW_TASK("mrs x1, s3_3_c4_c2_2; str x1, [x0]"); /* svcr */
    if (getauxval(AT_HWCAP2) & HAS_SME) {
        run();
        CHECK(word_at(region(0)) == 0);
    }
}

static void a_killed_runner_is_replaced(void) {
    pid_t runner = bench.child.pid;
    CHECK(kill(runner, SIGKILL) == 0);
    NEW_TASK("str x1, [x0]");
    run();
    CHECK(word_at(region(0)) == region(1) && bench.child.pid != runner);
}

int main(int count, char **arguments) {
    (void)count;
    open_bench(arguments[0]);
    system_calls_are_stopped();
    illegal_instructions_and_traps_are_located();
    an_endless_loop_times_out();
    wild_stores_fault();
    a_fault_is_located_in_a_later_traced_copy();
    code_cannot_be_written();
    a_misaligned_exclusive_access_faults();
    wrecked_registers_are_put_right();
    streaming_mode_ends_with_the_block();
    a_killed_runner_is_replaced();
    rb_child_end(&bench.child);
    return 0;
}
