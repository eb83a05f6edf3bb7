/* On AArch64 a program is only sampled. */
#include "sampling/counting.h"
#include "sampling/repair.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

void rb_define_copy(const rb_definition *definition, size_t bytes) {}
void rb_order_copy(rb_space *space, const rb_order *order) {}
void rb_withdraw_copies(rb_space *space) {}
void rb_inherit_counting(rb_space *child, const rb_space *parent) {}
void rb_free_counting(rb_space *space) {}
void rb_give_slot(rb_thread *thread) {}
void rb_release_slot(rb_thread *thread) {}
void rb_count_last_iterations(rb_thread *thread) {}
void rb_repair_call(rb_thread *thread) {}
void rb_abandon_continuation(rb_thread *thread) {}

bool rb_carry_out_orders(rb_space *space) {
    return true;
}

bool rb_holds_only_copies(const rb_space *space, rb_range range) {
    return false;
}

uint64_t *rb_sum_counters(size_t *count) {
    *count = 0;
    return NULL;
}

bool rb_translate_sample(const rb_space *space, rb_program_sample *sample) {
    return true;
}

int rb_prepare_for_signal(rb_thread *thread, int signal) {
    return signal;
}

bool rb_follow_call(rb_thread *thread) {
    return false;
}
