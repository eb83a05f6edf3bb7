#include <elf.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "blocks/arch.h"

/* Older headers lack the modes of 8-bit floating point, and the protection keys. */
enum { NOTE_FPMR = 0x40e, NOTE_POE = 0x40f };

/* The state of a process that has not run yet. A monitor has one runner at a time. Writing the NEON registers
 * also clears what SVE adds to them. */
static struct user_regs_struct first_registers;
static struct {
    long kind;
    size_t size; /* 0 if this processor or kernel has no such registers */
    uint8_t contents[sizeof(struct user_fpsimd_struct)];
} first_extended[] = {{.kind = NT_PRFPREG}, {.kind = NT_ARM_TLS}, {.kind = NOTE_FPMR}, {.kind = NOTE_POE}};
enum { EXTENDED_KINDS = sizeof first_extended / sizeof *first_extended };

static bool transfer(int request, pid_t runner, struct user_regs_struct *registers) {
    return ptrace(request, runner, (long)NT_PRSTATUS, &(struct iovec){registers, sizeof *registers}) == 0;
}

bool rb_arch_init_registers(pid_t runner, uint64_t control_address) {
    if (!transfer(PTRACE_GETREGSET, runner, &first_registers))
        return false;
    for (int index = 0; index < EXTENDED_KINDS; index++) {
        struct iovec state = {first_extended[index].contents, sizeof first_extended[index].contents};
        bool exists = ptrace(PTRACE_GETREGSET, runner, first_extended[index].kind, &state) == 0;
        first_extended[index].size = exists ? state.iov_len : 0;
    }
    struct user_regs_struct registers = first_registers;
    registers.regs[0] = control_address;
    return transfer(PTRACE_SETREGSET, runner, &registers);
}

bool rb_arch_reset_extended_state(pid_t runner) {
    bool reset = true;
    for (int index = 0; index < EXTENDED_KINDS; index++) {
        struct iovec state = {first_extended[index].contents, first_extended[index].size};
        if (state.iov_len)
            reset &= ptrace(PTRACE_SETREGSET, runner, first_extended[index].kind, &state) == 0;
    }
    return reset;
}

/* Routines set tpidr_el0 themselves. */
bool rb_arch_set_entry(pid_t runner, uint64_t entry, uint64_t control_address, uint64_t thread_base) {
    (void)thread_base;
    struct user_regs_struct registers = first_registers;
    registers.pc = entry;
    registers.regs[0] = control_address;
    registers.sp = control_address + sizeof(rb_control);
    return transfer(PTRACE_SETREGSET, runner, &registers);
}

bool rb_arch_instruction_pointer(pid_t runner, uint64_t *pointer) {
    struct user_regs_struct registers;
    if (!transfer(PTRACE_GETREGSET, runner, &registers))
        return false;
    *pointer = registers.pc;
    return true;
}

uint64_t rb_arch_faulting_address(uint64_t pointer, int signal) {
    return signal == SIGSYS ? pointer - 4 : pointer;
}
