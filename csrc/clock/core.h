/* Facts about the design of a core that cannot be measured, since a core that is shared throughout hides
 * them. */
#ifndef ROOFBENCH_CLOCK_CORE_H
#define ROOFBENCH_CLOCK_CORE_H

#include <stdbool.h>

/* This is the `stores_per_cycle` of a core whose design is not known, or has no sibling thread. */
enum { RB_UNKNOWN_RATE = 0 };

typedef struct {
    int stores_per_cycle;
    unsigned store_queue; /* its entries, where a shared core can still store at the full rate; else 0 */
    int unthrottled_loads_per_cycle; /* the full rate of a core that throttles its loads; 0 for others */
    bool has_vector_probe;
    bool has_two_way_cache; /* its L1 has only two ways, and is indexed by physical address */
} rb_core_design;

/* What cpuid says of an x86-64 core. */
typedef struct {
    enum { RB_OTHER_MAKER, RB_INTEL, RB_AMD } maker; /* Hygon's cores are AMD's */
    unsigned family, model;
    bool has_avx, has_fma, has_fast_short_moves;
} rb_x86_identity;

rb_core_design rb_x86_design(rb_x86_identity identity);

/* Describes the calling thread's core. Ask once, since cpuid is slow in a virtual machine. */
rb_core_design rb_this_core(void);

#endif
