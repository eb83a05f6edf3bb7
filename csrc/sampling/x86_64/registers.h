/* A sample holds the general registers in the order of their encoding. */
#include <string.h>

#define RB_PERF_REGISTER_MASK 0xff00ffULL
enum { RB_SAMPLED_STACK_POINTER = 4 };

static inline void rb_order_perf_registers(const uint64_t *perf, uint64_t *sampled) {
    static const uint8_t places[RB_SAMPLED_REGISTERS] = {0, 2, 3,  1,  7,  6,  4,  5,
                                                         8, 9, 10, 11, 12, 13, 14, 15};
    for (int number = 0; number < RB_SAMPLED_REGISTERS; number++)
        sampled[number] = perf[places[number]];
}

static inline void rb_order_registers(const rb_registers *r, uint64_t *sampled) {
    uint64_t ordered[] = {r->rax, r->rcx, r->rdx, r->rbx, r->rsp, r->rbp, r->rsi, r->rdi,
                          r->r8,  r->r9,  r->r10, r->r11, r->r12, r->r13, r->r14, r->r15};
    memcpy(sampled, ordered, sizeof ordered);
}

static inline uint64_t rb_program_counter(const rb_registers *registers) {
    return registers->rip;
}

static inline bool rb_is_in_system_call(const rb_registers *registers, int memory) {
    (void)memory;
    return (int64_t)registers->orig_rax >= 0;
}

/* A fault sets the resume flag, and so can an interrupt in a repeated string instruction. */
static inline bool rb_may_follow_fault(const rb_registers *registers) {
    return registers->eflags >> 16 & 1;
}
