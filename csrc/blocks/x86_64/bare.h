/* What the runner needs in place of a C library: its entry, system calls and a way to stop. */
#ifndef ROOFBENCH_BLOCKS_X86_64_BARE_H
#define ROOFBENCH_BLOCKS_X86_64_BARE_H

#include <linux/audit.h>

#define BARE_AUDIT_ARCH AUDIT_ARCH_X86_64

/* Every system call goes through one instruction, so that the filter can refuse all others. */
long bare_syscall(long first, long second, long third, long fourth, long fifth, long sixth, long number);
__attribute__((visibility("hidden"))) extern const char bare_syscall_return[];

/* Hands control to the monitor, which sees the instruction pointer at `bare_stopped`. */
_Noreturn void bare_stop(void);
__attribute__((visibility("hidden"))) extern const char bare_stopped[];

/* The monitor has put the first argument in place before the first instruction runs. */
__asm__(".text\n"
        ".globl _start\n"
        "_start: mov %rsp, %rsi\n"
        "        and $-16, %rsp\n"
        "        call runner_start\n"
        "bare_syscall: mov %rcx, %r10\n"
        "        mov 8(%rsp), %rax\n"
        "        syscall\n"
        "bare_syscall_return: ret\n"
        "bare_stop: int3\n"
        "bare_stopped: ud2\n");

#endif
