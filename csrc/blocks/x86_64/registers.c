#include <elf.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "blocks/arch.h"

/* The state of a process that has not run yet. A monitor has one runner at a time. */
static struct user_regs_struct first_registers;
static uint8_t first_extended_state[16384];
static struct iovec extended_state;
static long extended_state_kind;

static bool save_extended_state(pid_t runner, long kind) {
    extended_state = (struct iovec){first_extended_state, sizeof first_extended_state};
    extended_state_kind = kind;
    return ptrace(PTRACE_GETREGSET, runner, kind, &extended_state) == 0;
}

bool rb_arch_init_registers(pid_t runner, uint64_t control_address) {
    if (ptrace(PTRACE_GETREGS, runner, 0, &first_registers) != 0)
        return false;
    if (!save_extended_state(runner, NT_X86_XSTATE) && !save_extended_state(runner, NT_PRFPREG))
        return false;
    struct user_regs_struct registers = first_registers;
    registers.rdi = control_address;
    return ptrace(PTRACE_SETREGS, runner, 0, &registers) == 0;
}

bool rb_arch_reset_extended_state(pid_t runner) {
    struct iovec state = extended_state;
    return ptrace(PTRACE_SETREGSET, runner, extended_state_kind, &state) == 0;
}

bool rb_arch_set_entry(pid_t runner, uint64_t entry, uint64_t control_address, uint64_t thread_base) {
    struct user_regs_struct registers = first_registers;
    registers.orig_rax = (uint64_t)-1; /* not in a system call, so none is restarted */
    registers.rip = entry;
    registers.rdi = registers.gs_base = control_address;
    registers.rsp = control_address + sizeof(rb_control) - 8;
    registers.fs_base = thread_base;
    return ptrace(PTRACE_SETREGS, runner, 0, &registers) == 0;
}

bool rb_arch_instruction_pointer(pid_t runner, uint64_t *pointer) {
    struct user_regs_struct registers;
    if (ptrace(PTRACE_GETREGS, runner, 0, &registers) != 0)
        return false;
    *pointer = registers.rip;
    return true;
}

uint64_t rb_arch_faulting_address(uint64_t pointer, int signal) {
    return pointer - (signal == SIGTRAP || signal == SIGSYS);
}
