/* The monitor's interface to an architecture. Each port implements it in a folder of its own. */
#ifndef ROOFBENCH_BLOCKS_ARCH_H
#define ROOFBENCH_BLOCKS_ARCH_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "blocks/control.h"

/* A request, with the arrays that followed it. */
typedef struct {
    rb_request request;
    rb_access *accesses;
    rb_fill *fills;
    rb_relocation *relocations;
    uint8_t *code;
} rb_task;

/* Where code is being written: `next` in the monitor is `address` in the runner. */
typedef struct {
    uint8_t *next;
    uint64_t address;
    uint64_t control_address; /* in the runner */
} rb_writer;

/* A generated function, and where the copies of the block lie in it. */
typedef struct {
    uint64_t entry, first_copy;
    uint32_t copy_bytes, copies;
    uint32_t preamble_bytes; /* of each copy, before the block itself */
    bool traced;
    bool records_branch; /* in rb_control's `taken` */
} rb_layout;

typedef struct {
    uint32_t copies;
    uint32_t repeats;      /* runs between the two clock reads */
    uint32_t warm_repeats; /* more runs before the first read, on a core that adapts to its work */
    uint32_t first_line,
        restored_lines; /* entries of rb_control's `restored` to write back before each run */
    uint32_t trip_bits; /* a loop's runs lose a random number of iterations with this many bits */
    uint32_t overrun;   /* copies in a row past the last, with the start values left as they are */
    bool loop;
    rb_clock_kind clock;
} rb_shape;

/* Returns an upper bound on the size of a trial or timed routine. */
size_t rb_arch_routine_bytes(const rb_task *task, uint32_t copies, bool traced);

/* Returns whether the architecture can encode such a routine. */
bool rb_arch_can_emit(const rb_task *task, uint32_t copies, bool traced);

/* Returns how many copies of the block lie between two of a loop's branches. */
uint32_t rb_arch_copies_per_iteration(const rb_task *task);

/* Writes one run of the copies as a function, and returns its address. It records what `layout` says, and
 * fills in the rest of `layout` except the entry. Fences make each run start and end with an idle core. */
uint64_t rb_arch_emit_run(rb_writer *writer, const rb_task *task, const rb_shape *shape, rb_layout *layout);

/* Starts a routine, and returns its entry. The code saves the runner's registers and calls `run` once. */
uint64_t rb_arch_emit_prologue(rb_writer *writer, const rb_task *task, uint64_t run);

/* Writes calls of `run` between two clock reads, whose difference becomes the routine's return value. */
void rb_arch_emit_timed_repeats(rb_writer *writer, const rb_shape *shape, uint64_t run);

void rb_arch_emit_epilogue(rb_writer *writer);

/* Returns the size of the code that a traced routine puts before an instruction to record one access. */
uint32_t rb_arch_tracing_bytes(const rb_access *access);

/* Copies into the control area the values that this task's routines read. */
void rb_arch_prepare(rb_control *control, const rb_task *task);

/* Returns whether the block can leave nothing behind that another block's routines would not set again, and
 * can reach no other block's figures. It may then follow others in one job. */
bool rb_arch_may_share_job(const rb_task *task);

/* Returns whether the routines left a sign of floating-point microcode assists in the control area. */
bool rb_arch_saw_float_assists(const rb_control *control, const rb_task *task);

/* These read and set the registers of a stopped runner. Each returns false if the runner is gone. */
bool rb_arch_init_registers(pid_t runner, uint64_t control_address);
bool rb_arch_reset_extended_state(pid_t runner);
bool rb_arch_set_entry(pid_t runner, uint64_t entry, uint64_t control_address, uint64_t thread_base);
bool rb_arch_instruction_pointer(pid_t runner, uint64_t *pointer);

/* Returns an address inside the instruction that raised a signal, as some signals report the next one's. */
uint64_t rb_arch_faulting_address(uint64_t pointer, int signal);

#endif
