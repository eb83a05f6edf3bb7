/* See blocks/bare.h. */
#ifndef ROOFBENCH_BLOCKS_X86_64_BARE_H
#define ROOFBENCH_BLOCKS_X86_64_BARE_H

#define BARE_AUDIT_ARCH AUDIT_ARCH_X86_64

/* x86-64 keeps its instruction cache coherent in hardware. */
static inline void bare_sync_code(uint64_t start, uint64_t end) {
    (void)start, (void)end;
}

static inline void bare_allow_all_registers(void) {
    enum { REQUEST_STATE_PERMISSION = 0x1023, TILE_DATA = 18 };
    bare_syscall(REQUEST_STATE_PERMISSION, TILE_DATA, 0, 0, 0, 0, __NR_arch_prctl);
}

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
