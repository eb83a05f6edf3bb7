/* Counting copies of functions in a running program. docs/profile-method.md explains why they are safe.
 * Only x86-64 has them: elsewhere these functions do nothing. */
#ifndef ROOFBENCH_SAMPLING_COUNTING_H
#define ROOFBENCH_SAMPLING_COUNTING_H

#include "sampling/program.h"

void rb_define_copy(const rb_definition *definition, size_t bytes);
void rb_order_copy(rb_space *space, const rb_order *order);
/* Installs the copies that were ordered. Returns false if that has to be tried again. */
bool rb_carry_out_orders(rb_space *space);
/* Restores the space's functions, and moves its threads out of the copies. */
void rb_withdraw_copies(rb_space *space);

void rb_inherit_counting(rb_space *child, const rb_space *parent);
void rb_free_counting(rb_space *space);
bool rb_holds_only_copies(const rb_space *space, rb_range range);

/* Gives a stopped thread counters of its own, if its space needs them. */
void rb_give_slot(rb_thread *thread);
void rb_release_slot(rb_thread *thread);
/* Returns the sums over all threads, which the caller frees. */
uint64_t *rb_sum_counters(size_t *count);

/* Puts the sample in the original code. Returns false if its stack pointer is not the original's. */
bool rb_translate_sample(const rb_space *space, rb_program_sample *sample);
/* Moves the thread to the original code, so that a handler sees no copy. Returns the signal to deliver. */
int rb_prepare_for_signal(rb_thread *thread, int signal);
/* Counts the iterations of a loop that the thread's end cuts short. */
void rb_count_last_iterations(rb_thread *thread);

#endif
