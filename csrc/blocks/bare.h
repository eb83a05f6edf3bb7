/* What the runner needs in place of a C library: its entry, system calls and a way to stop. The monitor has
 * put the first argument of runner_start() in place before the first instruction runs. */
#ifndef ROOFBENCH_BLOCKS_BARE_H
#define ROOFBENCH_BLOCKS_BARE_H

#include <asm/unistd.h>
#include <linux/audit.h>
#include <stdint.h>

/* Every system call goes through one instruction, so that the filter can refuse all others. */
long bare_syscall(long first, long second, long third, long fourth, long fifth, long sixth, long number);
__attribute__((visibility("hidden"))) extern const char bare_syscall_return[];

/* Hands control to the monitor, which sees the instruction pointer at `bare_stopped`. */
_Noreturn void bare_stop(void);
__attribute__((visibility("hidden"))) extern const char bare_stopped[];

/* Synchronises the instruction cache with the code that was written at these addresses. */
static inline void bare_sync_code(uint64_t start, uint64_t end);

/* Asks for the registers that Linux gives only on request. Where it refuses, using them is illegal. */
static inline void bare_allow_all_registers(void);

#ifdef __aarch64__
#include "blocks/aarch64/bare.h"
#else
#include "blocks/x86_64/bare.h"
#endif

#endif
