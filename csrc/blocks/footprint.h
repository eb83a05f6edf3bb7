/* Analyses a trace of a block's addresses, without running anything. It finds how many copies keep their data
 * in L1, which cache lines must be restored before each run, and which hazards the harness causes. */
#ifndef ROOFBENCH_BLOCKS_FOOTPRINT_H
#define ROOFBENCH_BLOCKS_FOOTPRINT_H

#include "blocks/arch.h"

/* Every current large core has at least this L1 and first-level TLB. TLBs hold 32 entries or more on AArch64
 * and 64 on x86-64, and the harness needs a few. */
#ifdef __aarch64__
enum { RB_L1_SETS = 128, RB_L1_WAYS = 4, RB_RESIDENT_PAGES = 24 };
#else
enum { RB_L1_SETS = 64, RB_L1_WAYS = 8, RB_RESIDENT_PAGES = 48 };
#endif

enum { RB_MAX_TOUCHED_LINES = 512 };

typedef struct {
    uint32_t pages, flags;
    uint32_t restored_count; /* lines both read and written; may exceed the array */
    uint64_t restored[RB_MAX_RESTORED_LINES];
    uint32_t written_count; /* as many as fit; none unless RB_WRITES_BYPASS_CACHE */
    uint64_t written[RB_MAX_RESTORED_LINES];
    uint32_t touched_count; /* may exceed the array */
    uint64_t touched[RB_MAX_TOUCHED_LINES];
} rb_footprint;

uint64_t rb_access_address(const rb_task *task, const rb_access *access, const rb_traced *traced);

/* Returns how many of the `traced` copies keep their data in L1 and the first-level TLB. */
uint32_t rb_footprint_resident_copies(const rb_task *task, const rb_traced *trace, uint32_t traced,
                                      uint64_t page_bytes, bool has_two_way_cache);

/* Describes the first `copies` copies. It is not reentrant. */
void rb_footprint_describe(const rb_task *task, const rb_traced *trace, uint32_t copies, uint64_t page_bytes,
                           rb_footprint *footprint);

#endif
