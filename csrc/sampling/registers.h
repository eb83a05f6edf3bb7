/* What sampling needs to know of the architecture's registers. */
#ifndef ROOFBENCH_SAMPLING_REGISTERS_H
#define ROOFBENCH_SAMPLING_REGISTERS_H

#include <elf.h>
#include <stdbool.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "sampling/protocol.h"

typedef struct user_regs_struct rb_registers;

/* Fails for a 32-bit thread, whose registers take less room. */
static inline bool rb_get_registers(pid_t thread, rb_registers *registers) {
    struct iovec buffer = {registers, sizeof *registers};
    return ptrace(PTRACE_GETREGSET, thread, NT_PRSTATUS, &buffer) == 0 && buffer.iov_len == sizeof *registers;
}

static inline bool rb_set_registers(pid_t thread, rb_registers *registers) {
    return ptrace(PTRACE_SETREGSET, thread, NT_PRSTATUS, &(struct iovec){registers, sizeof *registers}) == 0;
}

#ifdef __x86_64__
#include "sampling/x86_64/registers.h"
#else
#include "sampling/aarch64/registers.h"
#endif

#endif
