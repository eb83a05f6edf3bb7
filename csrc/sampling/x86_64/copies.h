/* What the files that implement counting.h share. */
#ifndef ROOFBENCH_SAMPLING_X86_64_COPIES_H
#define ROOFBENCH_SAMPLING_X86_64_COPIES_H

#include "sampling/counting.h"

enum { RB_REMEMBERED_FRAMES = 128 };

typedef struct {
    rb_definition sizes;
    uint32_t number;
    const rb_landmark *landmarks;
    const rb_probe *probes;
    const uint32_t *copy_fixups, *patch_fixups;
    const uint8_t *code, *original, *patched, *roles;
} rb_copy;

/* A copy in one space. It stays mapped after its function is restored, since a thread may be in it. */
typedef struct {
    const rb_copy *copy;
    uint64_t function, address;
    bool is_patched;
    bool has_faulted; /* It is then never patched again. */
} rb_installed;

typedef struct {
    rb_range range;
    uint64_t free; /* the first unused address */
} rb_arena;

/* Where a signal found a thread. Its handler may not have returned there yet. */
typedef struct {
    uint64_t address, stack_pointer;
} rb_signal_frame;

typedef struct rb_counting {
    rb_installed *installed;
    rb_arena *arenas;
    rb_order *orders;
    size_t installed_count, arena_count, order_count;
    int attempts;
    bool is_refused;
    uint64_t counters; /* their address, or 0 */
    rb_signal_frame frames[RB_REMEMBERED_FRAMES];
    size_t next_frame;
} rb_counting;

/* Where an address lies: in a copy if `landmark` is set, or else in a patched function if `installed` is. */
typedef struct {
    rb_installed *installed;
    const rb_landmark *landmark;
    uint64_t original;
} rb_location;

/* copies.c */
rb_counting *rb_counting_of(rb_space *space);
const rb_copy *rb_copy_numbered(uint32_t number);
size_t rb_counters_in_use(void);
rb_location rb_locate(const rb_space *space, uint64_t address);
rb_role rb_role_at(const rb_copy *copy, uint64_t offset);
void rb_refuse_space(rb_space *space, rb_cause cause);

/* counters.c */
int rb_counters_file(void);
size_t rb_counters_bytes(void);
bool rb_has_foreign_gs(const rb_thread *thread, const rb_registers *registers);
void rb_close_probe(const rb_thread *thread, const rb_registers *registers, rb_location location);

/* inject.c. The space must be stopped, and `thread` be one that `rb_can_inject`. */
bool rb_can_inject(const rb_thread *thread);
/* Returns room for a copy within reach of a function, or 0. It maps the counters too. */
uint64_t rb_allocate_copy(rb_thread *thread, const rb_copy *copy, uint64_t function);

/* install.c */
void rb_restore_function(const rb_space *space, rb_installed *installed);

/* eviction.c */
/* Steps a thread off the bytes that a copy's patches will overwrite. Returns false if it cannot. */
bool rb_step_clear_of(rb_thread *thread, const rb_copy *copy, uint64_t function);
bool rb_has_frame_in(const rb_space *space, const rb_copy *copy, uint64_t function);
void rb_forget_frames_at(rb_counting *counting, uint64_t stack_pointer);
/* Moves a stopped thread off a trampoline, to the jump that led there. */
void rb_leave_trampoline(const rb_thread *thread, const rb_installed *installed);
/* Moves a thread out of a copy, if it is in one. */
void rb_evict(rb_thread *thread);

#endif
