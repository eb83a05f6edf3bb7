/* See blocks/bare.h. */
#ifndef ROOFBENCH_BLOCKS_AARCH64_BARE_H
#define ROOFBENCH_BLOCKS_AARCH64_BARE_H

#define BARE_AUDIT_ARCH AUDIT_ARCH_AARCH64

/* The runner does this, not the monitor that wrote the code, because an instruction cache may be indexed by
 * virtual address. */
static inline void bare_sync_code(uint64_t start, uint64_t end) {
    enum { DATA_IS_COHERENT = 1 << 28, INSTRUCTIONS_ARE_COHERENT = 1 << 29 };
    uint64_t caches;
    __asm__ volatile("mrs %0, ctr_el0" : "=r"(caches));
    uint64_t data_line = 4 << (caches >> 16 & 15), instruction_line = 4 << (caches & 15);
    if (!(caches & DATA_IS_COHERENT))
        for (uint64_t line = start & -data_line; line < end; line += data_line)
            __asm__ volatile("dc cvau, %0" : : "r"(line) : "memory");
    __asm__ volatile("dsb ish" : : : "memory");
    if (!(caches & INSTRUCTIONS_ARE_COHERENT))
        for (uint64_t line = start & -instruction_line; line < end; line += instruction_line)
            __asm__ volatile("ic ivau, %0" : : "r"(line) : "memory");
    __asm__ volatile("dsb ish; isb" : : : "memory");
}

static inline void bare_allow_all_registers(void) {}

__asm__(".text\n"
        ".globl _start\n"
        "_start: mov x1, sp\n"
        "        bl runner_start\n"
        "bare_syscall: mov x8, x6\n"
        "        svc #0\n"
        "bare_syscall_return: ret\n"
        "bare_stop:\n"
        "bare_stopped: brk #0\n");

#endif
