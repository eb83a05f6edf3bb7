/* A sample holds x16 to x30 and then sp, which include all that finds a function's caller. */
#include <string.h>
#include <unistd.h>

#define RB_PERF_REGISTER_MASK 0xffff0000ULL
enum { RB_SAMPLED_STACK_POINTER = 15 };

static inline void rb_order_perf_registers(const uint64_t *perf, uint64_t *sampled) {
    memcpy(sampled, perf, RB_SAMPLED_REGISTERS * sizeof *sampled);
}

static inline void rb_order_registers(const rb_registers *registers, uint64_t *sampled) {
    memcpy(sampled, &registers->regs[16], RB_SAMPLED_STACK_POINTER * sizeof *sampled);
    sampled[RB_SAMPLED_STACK_POINTER] = registers->sp;
}

static inline uint64_t rb_program_counter(const rb_registers *registers) {
    return registers->pc;
}

/* The kernel forgets the call before it stops the thread, which is then after `svc`, or on it to restart. */
static inline bool rb_is_in_system_call(const rb_registers *registers, int memory) {
    const uint32_t svc = 0xd4000001;
    uint32_t words[2];
    return pread(memory, words, sizeof words, (off_t)(registers->pc - 4)) == sizeof words &&
           (words[0] == svc || words[1] == svc);
}

static inline bool rb_may_follow_fault(const rb_registers *registers) {
    (void)registers;
    return false;
}
