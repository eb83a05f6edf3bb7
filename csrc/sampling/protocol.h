/* What the tracer and its client say to each other. src/roofbench/_programs/tracer.py is the other side.
 * A message is a header, a fixed part, and whatever the comment on its kind says follows. */
#ifndef ROOFBENCH_SAMPLING_PROTOCOL_H
#define ROOFBENCH_SAMPLING_PROTOCOL_H

#include <stdint.h>

/* A thread's counters start at the lowest displacement from its gs base. If the program ever sets that base
 * itself, a counter then lies 2 GiB from the program's data, where it faults instead of doing harm. */
#define RB_COUNTER_DISPLACEMENT INT32_MIN

enum { RB_MAX_COUNTERS = 1 << 19, RB_SAMPLED_REGISTERS = 16, RB_SAMPLED_STACK_BYTES = 2048 };

typedef struct {
    uint32_t kind, size;
} rb_header;

typedef enum {
    RB_ATTACH,  /* rb_attach */
    RB_DEFINE,  /* rb_definition, then its arrays in the order of its fields */
    RB_INSTALL, /* an array of rb_order */
    RB_PAUSE,   /* a space's number: its threads are held */
    RB_RELEASE, /* a space's number: its held threads run on, once the orders so far are carried out */
    RB_FORWARD, /* a signal's number: the program gets it, unless it got one of its own */
    RB_FINISH,  /* nothing: the program runs on untraced */
} rb_request_kind;

typedef struct {
    int32_t pid;
    uint8_t starts_at_exec; /* What the process does before its next exec is not the program's. */
    uint8_t holds_new_code; /* A thread that maps code waits for RB_RELEASE. */
    uint8_t avoids_perf;
    uint8_t unused;
} rb_attach;

/* What a byte of a function is for while its copy is installed. */
typedef enum {
    RB_BYPASSED,    /* intact, but only a thread that was put there runs it */
    RB_IN_USE,      /* run by threads that are being counted */
    RB_OVERWRITTEN, /* no thread may be here */
    RB_TRAMPOLINE,  /* the start of a jump that lies on overwritten bytes */
} rb_role;

/* Says what the copy's bytes stand for, up to the next landmark. */
typedef struct {
    uint32_t copy_offset;
    int32_t original_offset;
    uint16_t probe;      /* from 1, the probe whose loop has been entered and not yet left */
    uint8_t is_verbatim; /* Otherwise the bytes are added code, which comes before `original_offset`. */
    uint8_t stack_shift; /* how far added code has lowered the stack pointer */
} rb_landmark;

typedef enum { RB_PROBE_64, RB_PROBE_32_UP, RB_PROBE_32_DOWN } rb_probe_kind;

/* Measures a loop by its induction register. For 64 bits, one counter sums the values on entry and the next
 * those on exit. For 32, one holds the latest value on entry and the next sums the distances covered. */
typedef struct {
    uint32_t counter;
    uint16_t register_number, kind;
} rb_probe;

/* A function's counting copy. Both are assembled as if the copy lay at the function's own address, and each
 * fixup is the offset of a 32-bit distance from the one to the other. Copies are numbered as they come. */
typedef struct {
    uint32_t landmark_count, probe_count, copy_fixup_count, patch_fixup_count;
    uint32_t copy_bytes;
    uint32_t function_bytes; /* of each of three arrays: the original, the patched function, and the roles */
    uint32_t line_offset;    /* where the copy starts in its 64-byte line */
    uint32_t counters_end;   /* one more than the highest counter that it uses */
} rb_definition;

typedef struct {
    uint32_t space, copy;
    uint64_t address; /* of the function */
} rb_order;

typedef enum {
    RB_ATTACHED, /* an errno, or 0 */
    RB_SPACE,    /* rb_new_space, then the path of its executable */
    RB_MAPS,     /* a space's number, then the executable lines of /proc/PID/maps */
    RB_HELD,     /* a space's number */
    RB_SAMPLE,   /* rb_program_sample, then for some samples the top of the stack */
    RB_NOTICE,   /* rb_notice */
    RB_GONE,     /* a space's number */
    RB_TOTALS,   /* rb_totals, then each counter's sum over all threads. It is the last message. */
} rb_report_kind;

/* An address space. `parent` is 0 unless it was forked. */
typedef struct {
    uint32_t space, parent;
} rb_new_space;

typedef struct {
    uint32_t space, is_counted;
    uint64_t address; /* in the original, if the thread was in a copy */
    int32_t thread;
    uint32_t nanoseconds;
    double busy_threads; /* of the whole program, lately */
    uint64_t registers[RB_SAMPLED_REGISTERS];
} rb_program_sample;

typedef enum {
    RB_USES_GS,
    RB_HAS_SECCOMP_FILTER,
    RB_HAS_MEMORY_LIMIT,
    RB_CANNOT_MAP,
    RB_TOO_MANY_THREADS,
    RB_IS_32_BIT,
    RB_CODE_DIFFERS,
    RB_NO_ROOM_NEARBY,
    RB_FAULTED,
} rb_cause;

/* Why counts are missing. From RB_CODE_DIFFERS on, the cause concerns one copy. */
typedef struct {
    uint32_t space, copy, cause;
} rb_notice;

typedef struct {
    double wall_seconds, cpu_seconds;
    double unsampled_seconds; /* CPU time that may be the program's or the kernel's */
    uint32_t left_running;    /* processes */
    uint16_t uses_perf;
    uint16_t outlived; /* The program's first process is among those left. */
} rb_totals;

#endif
