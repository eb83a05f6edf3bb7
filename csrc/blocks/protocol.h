/* The messages between a client and a monitor. Both come from one build, so structs are sent as they are.
 *
 *   client --pipes--> monitor (one per core; owns the tracing) --ptrace--> runner (runs the block)
 *
 * Start `roofbench-monitor RUNNER CPU CLIENT_PID CLOCK PMU`, where CLOCK is "auto" or RB_TIMESTAMP_NAME, and
 * PMU is the perf type of a hybrid processor's core, or 0. It writes one rb_handshake, then answers each
 * request on its standard input with one rb_result on its standard output, in any order. It ends, with its
 * runner, on end of input, on SIGTERM, or when the client is gone. Three more arguments, those of
 * rb_turns_open, make it take turns with other monitors on its core.
 *
 * The client decodes blocks, and must send only straight-line code; the monitor closes a loop. System calls
 * are stopped here regardless. Pages have the system's size.
 *
 * A request is a block with one start state. The monitor visits it until its goal is met: see blocks/tally.h.
 * A visit takes several rounds, each of which reduces a few samples to one figure. A sample is clean if the
 * probes around it saw no other thread on the core.
 *
 * x86-64: a block must leave the gs segment alone, because the timings are stored behind gs.
 *
 * AArch64:
 * - Registers 0 to 30 are x0 to x30, and 31 is sp. xzr is RB_NO_REGISTER. `thread_base` is tpidr_el0.
 * - nzcv and fpsr start at 0. fpcr rounds to nearest and flushes denormals to zero.
 * - A loop never has its own branch. It counts with `sub` and `cbnz` on `free_register`, which is never sp.
 * If there is none, the copies follow one another, each behind a taken branch.
 * - Each adr, adrp and literal load has a relocation, whose `field` is the instruction's offset;
 *   `instruction_end` is not read. adr becomes adrp, so the target of both is a multiple of 4,096 below 2^31.
 *   A literal load reads a copy of its target's start contents.
 * - A block stops with SIGSEGV; SIGBUS for a misaligned sp, atomic or exclusive access; SIGILL; SIGTRAP for
 *   brk; or SIGSYS for svc. Division never faults.
 * - The clock is always cntvct_el0. `counter_error` is EOPNOTSUPP, or ECANCELED unless CLOCK is "auto". */
#ifndef ROOFBENCH_BLOCKS_PROTOCOL_H
#define ROOFBENCH_BLOCKS_PROTOCOL_H

#include <stdint.h>

#include "clock/sample.h"

#ifdef __aarch64__
enum {
    RB_REGISTER_COUNT = 32,
    RB_VECTOR_BYTES = 16,
    RB_RELOAD_BYTES = 32,              /* the most that reloading one register adds to a copy */
    RB_MIN_RELOCATED_BYTES = 4,        /* of an instruction that has a relocation */
    RB_MAX_UNROLLED_BYTES = 768 << 10, /* a literal load reaches 1 MiB */
};
#define RB_TIMESTAMP_NAME "cntvct"
/* Data that operands relative to the instruction pointer can reach, within 39 address bits. */
#define RB_NEAR_DATA UINT64_C(0x4040000000)
#else
enum {
    RB_REGISTER_COUNT = 16,
    RB_VECTOR_BYTES = 64,
    RB_RELOAD_BYTES = 10,
    RB_MIN_RELOCATED_BYTES = 6,
    RB_MAX_UNROLLED_BYTES = 4 << 20,
};
#define RB_TIMESTAMP_NAME "tsc"
#define RB_NEAR_DATA UINT64_C(0x500040000000)
#endif

enum {
    RB_MAX_BLOCK_BYTES = 32768,
    RB_MAX_ACCESSES = 32768,
    RB_MAX_RELOCATIONS = RB_MAX_BLOCK_BYTES / RB_MIN_RELOCATED_BYTES + 1,
    RB_MAX_FILLS = 256,
    RB_MAX_PAGES = 1024,
    RB_MAX_COPIES = 1 << 20,
    RB_MAX_OWN_TRIPS = 4096, /* iterations of a loop with its own branch */
    RB_MAX_ROUNDS = 16,
    RB_VECTOR_COUNT = 32,
    RB_NO_REGISTER = -1,
};

/* A prefetch is neither a read nor a write. */
enum {
    RB_ACCESS_READ = 1,
    RB_ACCESS_WRITE = 2,
    RB_ACCESS_THREAD_BASE = 4,
    RB_ACCESS_32_BIT = 8,
    RB_ACCESS_INDEX_UXTW = 16, /* the index is its register's low half, zero-extended */
    RB_ACCESS_INDEX_SXTW = 32, /* or sign-extended */
    RB_ACCESS_ALIGNED = 64,    /* it faults unless its address is a multiple of its size */
};

/* A memory operand: base + index * scale + displacement, before its instruction runs. */
typedef struct {
    int64_t displacement;
    uint32_t instruction; /* offset in the block; ascending */
    uint16_t size;
    uint16_t origin; /* equal for operands whose addresses derive from the same pointer */
    int8_t base, index;
    uint8_t scale, kind;
} rb_access;

/* A 32-bit field that each copy must point at RB_NEAR_DATA + target. */
typedef struct {
    uint32_t field, instruction_end, target;
} rb_relocation;

/* Bytes from `start` up to `end` hold `word`, repeated. Later fills cover earlier ones. */
typedef struct {
    uint64_t start, end, word;
    uint64_t varied_bits; /* these bits of each word are random, but depend on its address alone */
} rb_fill;

enum {
    RB_TRAIT_STORES = 1,
    RB_TRAIT_UNTRACEABLE = 2, /* some address does not follow from the rb_access list */
    RB_TRAIT_X87 = 4,
    RB_TRAIT_MMX = 8,
    RB_TRAIT_MASKS = 16,        /* AVX-512 masks, or any SVE: predicates are true, and z repeats v */
    RB_TRAIT_SETS_CONTROL = 32, /* changes control flags, floating-point modes or a system register */
    RB_TRAIT_SINGLE = 64,       /* its vectors are floats */
    RB_TRAIT_DOUBLE = 128,
    RB_TRAIT_TILES = 256, /* AMX: all eight tiles have 16 rows of 64 bytes */
};

typedef struct {
    uint32_t size, instruction_count, access_count, relocation_count;
    uint32_t traits;
    uint32_t vectors;      /* bit set of the vector registers it uses */
    uint32_t vector_bytes; /* the widest of them */
    uint32_t vector_work;  /* the widths in bytes of its vector instructions, added up */
    uint32_t x87_depth;    /* values to put on the x87 stack */
    uint32_t chain_cycles; /* that a chain of dependencies surely takes for each copy; 0 if none is known */
    int32_t free_register; /* one that it does not use, or RB_NO_REGISTER */
} rb_block;

/* On x86-64, rb_start's `reloaded` can also name the masks of gathers, which get all their bits set. */
enum { RB_FIRST_VECTOR_MASK = 32, RB_FIRST_MASK_REGISTER = 48 };

typedef struct {
    uint64_t registers[RB_REGISTER_COUNT];
    uint64_t thread_base;
    uint64_t memory_word, varied_bits; /* outside every fill */
    uint32_t fill_count;
    uint32_t shared_page; /* one physical page backs all memory */
    uint64_t reloaded;    /* bit set of the registers to set again before each copy */
    uint8_t vectors[RB_VECTOR_COUNT][RB_VECTOR_BYTES];
} rb_start;

/* A loop's own closing branch. It runs n times if `trip_register` starts at trip_base + n * trip_step. */
typedef struct {
    uint32_t bytes; /* of the branch; 0 if the monitor is to count the iterations */
    uint32_t condition;
    int32_t trip_register;
    uint32_t moves_data; /* a shorter run touches the end of a longer one's data, not its start */
    uint64_t trip_base, trip_step;
} rb_own_branch;

typedef struct {
    uint32_t loop;
    uint32_t line_offset;          /* of a loop's first byte */
    uint32_t copies_per_iteration; /* in a loop that the monitor counts; 0 means 1 */
    uint32_t replaced_bytes; /* of the comparison that ends the block, if the counting takes its place */
    uint32_t varies_trips;   /* each run is a few iterations shorter, at random */
    rb_own_branch own_branch;
    uint32_t short_copies, long_copies; /* wanted; both shrink in proportion if the data does not fit */
    uint32_t least_copies;              /* long_copies never shrinks below this */
    uint32_t may_overflow_cache;        /* at least_copies, run even if the data does not fit */
    double timeout;                     /* CPU seconds that the block may take */

    /* These are for one visit, and the monitor sets them. */
    uint32_t rounds;
    uint32_t gated;      /* wait for clean samples */
    double known_cycles; /* per copy, from an earlier visit; 0 for none */
    double max_wait;     /* seconds */
} rb_method;

typedef enum {
    RB_FULL_EFFORT,
    RB_FIRST_FIGURE,  /* samples at any moment, for the budget or until the clean ones are enough */
    RB_SHARED_FIGURE, /* the same, but only from moments when the core is shared, to benchmark such figures */
} rb_effort;

typedef struct {
    double tolerance; /* a share of the figure */
    double budget;    /* seconds of sampling and waiting */
    uint32_t max_rounds, effort;
} rb_goal;

/* A request with this id has no block. The monitor gives back all that it holds, with the outcome
 * RB_RECALLED. A result with this id only says how the core is doing. */
#define RB_NO_BLOCK UINT64_MAX

/* The accesses, the fills, the relocations and the code follow it. A block of size 0 only runs the probes. */
typedef struct {
    uint64_t id;
    rb_goal goal;
    rb_block block;
    rb_start start;
    rb_method method;
} rb_request;

typedef enum {
    RB_RAN,
    RB_SIGNALLED, /* see rb_report's signal */
    RB_TIMED_OUT,
    RB_TOO_MANY_PAGES,
    RB_OVERFLOWS_CACHE,
    RB_RUNNER_LOST,
    RB_WRONG_TRIP_COUNT, /* the loop's own branch would not end it where the client said */
    RB_RECALLED,
} rb_outcome;

enum {
    RB_FLAG_ALIASING = 1,
    RB_FLAG_MISALIGNED = 2,
    RB_FLAG_CACHE_MISSES = 4,
    RB_FLAG_FP_ASSISTS = 8,
    RB_FLAG_PAGE_OFFSET_ALIASING = 16,
    RB_FLAG_STORE_FORWARDING = 32,
    RB_FLAG_OP_CACHE_MISSES = 64,
    RB_FLAG_PLACEMENT_DEPENDENT = 128,
};

/* Why rounds that got through the gate were dropped. */
typedef enum { RB_NONE_DROPPED, RB_DROPPED_FOR_DRIFT, RB_DROPPED_FOR_OTHER_CORE } rb_drop_cause;

/* How a block ran, or failed to. */
typedef struct {
    uint32_t outcome;
    int32_t signal, signal_code;
    int32_t instruction; /* offset of the one that stopped the block, or -1 */
    uint32_t copy;
    uint64_t address;
    uint32_t pages, flags;
    uint32_t short_copies, long_copies;
} rb_report;

typedef enum {
    RB_UNDECIDED,
    RB_SETTLED,
    RB_TOO_FEW_ROUNDS,
    RB_KNOWN_BLOCKS_WRONG,
    RB_CLOCK_TOO_COARSE,
    RB_UNSTEADY,
    RB_OUT_OF_BUDGET,
    RB_ROUGH,       /* the figure is from a few brief samples that were clean */
    RB_NEVER_CLEAN, /* the figure is from a shared core */
} rb_verdict;

typedef struct {
    uint64_t id;
    rb_report report;
    uint32_t verdict, rounds, drop_cause;
    uint32_t clock;             /* an rb_clock_kind; it changes if the cycle counter is lost */
    double cycles, uncertainty; /* per copy */
    double multiply_latency;    /* of the core that the clean rounds were on; 0 if there were none */
    double sampling_seconds, shared_seconds; /* the second is part of the first */

    /* These are about the core. */
    double block_error; /* relative, on blocks whose figures are known; 0 if they read true */
    double loop_error;  /* cycles a run by which a short loop disagrees with a long one; 0 if they agree */
    uint32_t baseline_is_plausible;
    double starved_seconds; /* of waiting since the last clean round */
    double recent_clean_share;
} rb_result;

typedef enum {
    RB_READY,
    RB_FAILED_PIN,
    RB_FAILED_MEMORY,
    RB_FAILED_FORK,
    RB_FAILED_PTRACE,
    RB_FAILED_EXEC,
    RB_FAILED_RUNNER_SETUP,
    RB_FAILED_SECCOMP,
    RB_FAILED_CLOCK,
} rb_startup;

typedef struct {
    uint32_t startup;
    int32_t error_number;
    uint32_t clock;          /* an rb_clock_kind */
    int32_t counter_error;   /* why the cycle counter is not used: an errno, or 0 if its check failed */
    double multiply_latency; /* cycles */
    double check_error;      /* relative error on the known answer */
    double ticks_per_cycle;
    double timestamp_hertz;
} rb_handshake;

#endif
