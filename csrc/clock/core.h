/* Facts about the design of the calling thread's core. Ask once, since cpuid is slow in a virtual machine. */
#ifndef ROOFBENCH_CLOCK_CORE_H
#define ROOFBENCH_CLOCK_CORE_H

#include "clock/contention.h"

typedef struct {
    int stores_per_cycle;
    int unthrottled_loads_per_cycle; /* the full rate of a core that throttles its loads; 0 for others */
    bool has_vector_probe;
    bool has_two_way_cache; /* its L1 has only two ways, and is indexed by physical address */
} rb_core_design;

#ifdef __aarch64__
#include <sys/auxv.h>

/* Arm cores are from two to ten instructions wide, and all but a few run one thread. */
static inline rb_core_design rb_this_core(void) {
    enum { MAKER_AND_PART = 0x7f00fff0, CORTEX_A57 = 0x4100d070, CORTEX_A72 = 0x4100d080 };
    uint64_t design = 0;
    if (getauxval(AT_HWCAP) & HWCAP_CPUID)
        __asm__ volatile("mrs %0, midr_el1" : "=r"(design));
    design &= MAKER_AND_PART;
    return (rb_core_design){.stores_per_cycle = RB_UNKNOWN_RATE,
                            .has_two_way_cache = design == CORTEX_A57 || design == CORTEX_A72};
}

#else
#include <cpuid.h>

static inline rb_core_design rb_this_core(void) {
    unsigned eax, ebx, ecx, edx;
    bool has_fma = __builtin_cpu_supports("fma");
    __cpuid(0, eax, ebx, ecx, edx);
    if (ebx != signature_AMD_ebx) {
        /* Intel's cores store twice a cycle from Ice Lake on, the first with fast short `rep movsb`. */
        int has_fsrm = __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && edx >> 4 & 1;
        return (rb_core_design){has_fsrm ? 2 : 1, 0, has_fma, false};
    }
    __cpuid(1, eax, ebx, ecx, edx);
    unsigned family = (eax >> 8 & 0xf) + (eax >> 20 & 0xff), model_group = eax >> 16 & 0xf;
    int is_zen3 = family == 0x19 && model_group != 1 && model_group <= 5;
    return (rb_core_design){family >= 0x19 ? 2 : 1, is_zen3 ? 3 : 0, has_fma, false};
}

#endif

#endif
