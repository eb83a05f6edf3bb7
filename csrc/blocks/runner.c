/* The sandboxed child. It has no C library, so nothing of it is writable but the control area, and it
 * has no loop: the monitor points it at a function, which ends by stopping. */
#include <asm/unistd.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/mman.h>
#include <linux/perf_event.h>
#include <linux/prctl.h>
#include <linux/seccomp.h>
#include <stddef.h>

#include "blocks/bare.h"
#include "blocks/runner_rounds.h"

_Noreturn void runner_start(rb_control *control, uint64_t first_stack);
__attribute__((visibility("hidden"))) extern const char _DYNAMIC[];

static bool failed(long result) {
    return result < 0 && result > -4096;
}

static long map_shared(uint64_t address, long size, long protection, long offset) {
    /* A prefetch takes no fault, so a data page must be present from the start. */
    long flags = MAP_SHARED | MAP_FIXED_NOREPLACE | (offset >= RB_FRAMES_OFFSET ? MAP_POPULATE : 0);
    return bare_syscall((long)address, size, protection, flags, RB_SHARED_FD, offset, __NR_mmap);
}

static _Noreturn void give_up(rb_control *control, rb_startup step, long result) {
    control->failed_step = (int32_t)step;
    control->error_number = (int32_t)-result;
    bare_stop();
}

static void change_address_space(rb_control *control) {
    long page_bytes = (long)control->page_bytes;
    for (uint32_t index = 0; index < control->unmap_count; index++)
        bare_syscall((long)control->unmaps[index], page_bytes, 0, 0, 0, 0, __NR_munmap);
    control->unmap_count = 0;
    for (; control->map_count > 0; control->map_count--) {
        const rb_mapping *mapping = &control->maps[control->map_count - 1];
        long result = map_shared(mapping->address, page_bytes, PROT_READ | PROT_WRITE, (long)mapping->offset);
        if (failed(result))
            give_up(control, RB_FAILED_MEMORY, result);
    }
}

static _Noreturn void run_job(rb_control *control) {
    bare_sync_code(control->new_code_start, control->new_code_end);
    control->new_code_end = control->new_code_start;
    change_address_space(control);
    if (control->job == RB_JOB_TRACE)
        ((rb_routine *)control->trace_routine)();
    else if (!rb_run_sampling_job(control))
        give_up(control, RB_FAILED_CLOCK, -EBUSY);
    bare_stop();
}

/* rdpmc works only in a process that has mapped its own event. Returns 0 or a negative errno. */
static long open_cycle_counter(rb_control *control) {
    /* An initialiser would call memset, which the runner lacks. */
    struct perf_event_attr attributes, *cycles = &attributes;
    for (size_t byte = 0; byte < sizeof attributes; byte++)
        ((volatile char *)cycles)[byte] = 0;
    cycles->type = PERF_TYPE_HARDWARE;
    cycles->size = sizeof *cycles;
    /* Without a PMU in the top half, a hybrid processor counts only on its large cores. */
    cycles->config = (uint64_t)control->counter_pmu << 32 | PERF_COUNT_HW_CPU_CYCLES;
    cycles->pinned = cycles->exclude_kernel = cycles->exclude_hv = 1;
    if (!RB_CAN_READ_CYCLE_COUNTER)
        return -EOPNOTSUPP;
    long event = bare_syscall((long)cycles, 0, -1, -1, 0, 0, __NR_perf_event_open);
    if (failed(event))
        return event;
    long page = bare_syscall(0, (long)control->page_bytes, PROT_READ, MAP_SHARED, event, 0, __NR_mmap);
    bare_syscall(event, 0, 0, 0, 0, 0, __NR_close); /* the mapping keeps the event alive */
    if (failed(page))
        return page;
    if (!((const volatile struct perf_event_mmap_page *)page)->cap_user_rdpmc)
        return -EPERM;
    control->counter_page = (uint64_t)page;
    return 0;
}

static long install_filter(void) {
#define LOAD(field, half)                                                                                    \
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field) + 4 * (half))
#define REQUIRE(test, value)                                                                                 \
    BPF_JUMP(BPF_JMP | (test) | BPF_K, (uint32_t)(value), 1, 0), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP)
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
    uint64_t site = (uint64_t)bare_syscall_return;
    struct sock_filter rules[] = {
        LOAD(arch, 0),
        REQUIRE(BPF_JEQ, BARE_AUDIT_ARCH),
        LOAD(instruction_pointer, 0),
        REQUIRE(BPF_JEQ, site),
        LOAD(instruction_pointer, 1),
        REQUIRE(BPF_JEQ, site >> 32),
        LOAD(nr, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, __NR_munmap, 0, 1),
        ALLOW,
        REQUIRE(BPF_JEQ, __NR_mmap),
        LOAD(args[2], 0),
        REQUIRE(BPF_JEQ, PROT_READ | PROT_WRITE),
        LOAD(args[4], 0),
        REQUIRE(BPF_JEQ, RB_SHARED_FD),
        LOAD(args[5], 0),
        REQUIRE(BPF_JGE, RB_FRAMES_OFFSET),
        ALLOW,
    };
    struct sock_fprog program = {sizeof rules / sizeof *rules, rules};
    long result = bare_syscall(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0, 0, __NR_prctl);
    if (failed(result))
        return result;
    /* Without SPEC_ALLOW, kernels before 5.16 make every load wait for all earlier stores. */
    result = bare_syscall(SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, (long)&program, 0, 0, 0,
                          __NR_seccomp);
    /* gVisor has neither the flag nor the mitigation. */
    return result == -EINVAL ? bare_syscall(SECCOMP_SET_MODE_FILTER, 0, (long)&program, 0, 0, 0, __NR_seccomp)
                             : result;
}

_Noreturn void runner_start(rb_control *control, uint64_t first_stack) {
    if (failed(map_shared((uint64_t)control, RB_CONTROL_BYTES, PROT_READ | PROT_WRITE, 0)))
        bare_stop();
    control->job_entry = (uint64_t)run_job;
    control->job_done = (uint64_t)bare_stopped;
    long result = map_shared(RB_CODE_ADDRESS, RB_CODE_BYTES, PROT_READ | PROT_EXEC, RB_CODE_OFFSET);
    if (failed(result))
        give_up(control, RB_FAILED_RUNNER_SETUP, result);
    if (control->use_counter)
        control->counter_error = (int32_t)-open_cycle_counter(control);
    bare_allow_all_registers();
    /* Make the linker's one writable page read-only. */
    long page_bytes = (long)control->page_bytes;
    bare_syscall((long)_DYNAMIC & -page_bytes, page_bytes, PROT_READ, 0, 0, 0, __NR_mprotect);
    result = install_filter();
    if (failed(result))
        give_up(control, RB_FAILED_SECCOMP, result);

    /* This stack has held the control area's address. Jobs have their own, and the first unmaps this one:
     * the kernel starts it at 128 KiB, and puts at most a few pages above the first frame. */
    uint64_t page = (first_stack & -control->page_bytes) - 48 * control->page_bytes;
    for (control->unmap_count = 0; control->unmap_count < 64; page += control->page_bytes)
        control->unmaps[control->unmap_count++] = page;
    bare_stop();
}
