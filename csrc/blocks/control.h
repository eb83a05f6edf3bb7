/* The memory that a monitor shares with its runner: one file, in three parts.
 *
 * The control area holds the runner's stack and the timings. It lies at a random address that is in none of
 * a block's registers: x86-64 code reaches it through a segment base, and AArch64 code through immediates.
 * The code arena is read-only in the runner. Frames back the block's pages, and are all that the runner can
 * still map. */
#ifndef ROOFBENCH_BLOCKS_CONTROL_H
#define ROOFBENCH_BLOCKS_CONTROL_H

#include "blocks/protocol.h"
#include "clock/sampler.h"

/* The control area starts at one of RB_CONTROL_PLACES pages of the largest size, between the near data and
 * the kernel's own choices. */
#ifdef __aarch64__
enum { RB_LARGEST_PAGE_BYTES = 65536 };
#define RB_FIRST_CONTROL_ADDRESS UINT64_C(0x4400000000)
#define RB_CONTROL_PLACES (UINT64_C(1) << 20)
#define RB_ADDRESS_BITS (UINT64_MAX >> 8) /* the top byte is a tag, which the processor ignores */
#else
enum { RB_LARGEST_PAGE_BYTES = 4096 };
#define RB_FIRST_CONTROL_ADDRESS UINT64_C(0x600000000000)
#define RB_CONTROL_PLACES (UINT64_C(1) << 32)
#define RB_ADDRESS_BITS UINT64_MAX
#endif

enum {
    RB_SMALLEST_PAGE_BYTES = 4096,
    RB_LINE_BYTES = 64,
    RB_SHARED_FD = 3,
    RB_MAX_TRACED = 16384,
    RB_MAX_RESTORED_LINES = 2048,
    RB_MAX_SLOTS = 32,
    RB_ROUND_SAMPLES = 4,
    RB_CONTROL_BYTES = 1 << 20,
    RB_CODE_BYTES = 16 << 20,
    RB_CODE_OFFSET = RB_CONTROL_BYTES,
    RB_FRAMES_OFFSET = RB_CODE_OFFSET + RB_CODE_BYTES,
    RB_SHARED_BYTES = RB_FRAMES_OFFSET + RB_MAX_PAGES * RB_LARGEST_PAGE_BYTES,
};

/* On Arm's cores, atomics and streams of whole-line stores use a line that is in L1, but never fetch one. */
#ifdef __aarch64__
enum { RB_WRITES_BYPASS_CACHE = 1 };
#else
enum { RB_WRITES_BYPASS_CACHE = 0 };
#endif

/* Of the linear congruential generator that varies trip counts. */
#define RB_TRIP_MULTIPLIER UINT32_C(2891336453)

#define RB_CODE_ADDRESS (RB_NEAR_DATA - (1 << 30))

typedef enum { RB_JOB_TRACE, RB_JOB_SAMPLE, RB_JOB_CHECK_CLOCK } rb_job;

/* Generated functions. A timed one returns its ticks. */
typedef uint32_t rb_routine(void);
typedef struct {
    uint64_t short_routine, long_routine;
} rb_placement;

/* One visit in a job. */
typedef struct {
    rb_gate gate;
    uint32_t round_count, sample_count;
    uint32_t shares_references; /* a round has one set of chains and of throughput probes, not one a sample */
    uint32_t first_line, line_count; /* entries of rb_control's `restored` to write before the first round */
    uint64_t shuffled_sets;          /* bit set of the L1 sets that its data is in */
    rb_placement placements[RB_MAX_ROUNDS];

    uint32_t rounds_done;
    rb_sample samples[RB_MAX_ROUNDS][RB_ROUND_SAMPLES];
} rb_slot;

typedef struct {
    uint64_t address, offset;
} rb_mapping;

typedef struct {
    uint64_t base, index;
} rb_traced;

/* Most lines have the same contents, and share them, since these take room in L1 too. */
typedef struct {
    uint64_t address;
    uint64_t contents; /* an offset in rb_control */
} rb_restored_line;

typedef struct {
    /* What generated code reads and writes. */
    uint8_t vectors[RB_VECTOR_COUNT][RB_VECTOR_BYTES];
    uint8_t tile_configuration[RB_LINE_BYTES];
    uint64_t saved_stack, loop_counter, trip_count;
    uint32_t started, float_modes, fence;
    uint32_t trip_random; /* the state of the generator that varies trip counts */
    uint16_t x87_status;
    rb_sampler sampler;

    /* Set once by the runner. */
    uint64_t job_entry, job_done, counter_page;
    int32_t failed_step, error_number, counter_error;

    /* The next job. The runner applies `unmaps` and `maps` before it starts. */
    uint32_t job, unmap_count, map_count;
    uint32_t counter_pmu, use_counter, slot_count;
    uint64_t max_wait_ticks, trace_routine;
    uint64_t unmaps[RB_MAX_PAGES];
    rb_mapping maps[RB_MAX_PAGES];

    /* The job's results. */
    uint32_t current_slot, checks_done;
    uint64_t elapsed;
    rb_sample checks[RB_CHECK_ROUNDS * RB_CHECK_ROUND_SAMPLES];
    rb_slot slots[RB_MAX_SLOTS];
    rb_traced trace[RB_MAX_TRACED];
    uint8_t taken[RB_MAX_OWN_TRIPS]; /* whether a loop's own branch would be, after each copy of a trial */

    _Alignas(RB_LINE_BYTES) rb_restored_line restored[RB_MAX_RESTORED_LINES];
    uint8_t restored_contents[RB_MAX_RESTORED_LINES][RB_LINE_BYTES];

    /* Set by the monitor: the system's page size, and the code written since the last job. */
    uint64_t page_bytes, new_code_start, new_code_end;
    /* Lines to load before each round: see RB_WRITES_BYPASS_CACHE. */
    uint64_t fetched_count, fetched[RB_MAX_RESTORED_LINES];

    _Alignas(RB_SMALLEST_PAGE_BYTES) uint8_t evictors[16][RB_SMALLEST_PAGE_BYTES];
    uint8_t stack[4 * RB_SMALLEST_PAGE_BYTES];
} rb_control;

_Static_assert(sizeof(rb_control) <= RB_CONTROL_BYTES, "the control area outgrew its part of the file");

#endif
