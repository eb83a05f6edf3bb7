#include "clock/core.h"

enum { ZEN = 0x17, ZEN_3_AND_4 = 0x19, ZEN_5 = 0x1a };

rb_core_design rb_x86_design(rb_x86_identity identity) {
    rb_core_design design = {.stores_per_cycle = RB_UNKNOWN_RATE, .has_vector_probe = identity.has_fma};
    /* Intel's cores without AVX include the Atoms up to Tremont, which are narrow and run one thread. The
     * others store twice a cycle from Ice Lake on, the first with fast short `rep movsb`. */
    if (identity.maker == RB_INTEL && identity.has_avx)
        design.stores_per_cycle = identity.has_fast_short_moves ? 2 : 1;
    if (identity.maker == RB_AMD && identity.family >= ZEN) {
        unsigned model_group = identity.model >> 4;
        bool is_zen3 = identity.family == ZEN_3_AND_4 && model_group != 1 && model_group <= 5;
        design.stores_per_cycle = identity.family >= ZEN_3_AND_4 ? 2 : 1;
        design.store_queue = identity.family >= ZEN_5 ? 104 : identity.family == ZEN_3_AND_4 ? 64 : 0;
        design.unthrottled_loads_per_cycle = is_zen3 ? 3 : 0;
    }
    return design;
}

#if defined(__aarch64__) && defined(__linux__)
#include <stdint.h>
#include <sys/auxv.h>

/* Arm cores are from two to ten instructions wide, and all but a few run one thread. */
rb_core_design rb_this_core(void) {
    enum { MAKER_AND_PART = 0x7f00fff0, CORTEX_A57 = 0x4100d070, CORTEX_A72 = 0x4100d080 };
    uint64_t design = 0;
    if (getauxval(AT_HWCAP) & HWCAP_CPUID)
        __asm__ volatile("mrs %0, midr_el1" : "=r"(design));
    design &= MAKER_AND_PART;
    return (rb_core_design){.stores_per_cycle = RB_UNKNOWN_RATE,
                            .has_two_way_cache = design == CORTEX_A57 || design == CORTEX_A72};
}

#elif defined(__x86_64__) && defined(__linux__)
#include <cpuid.h>

rb_core_design rb_this_core(void) {
    enum { HYGON_EBX = 0x6f677948 };
    rb_x86_identity identity = {0};
    unsigned eax, ebx, ecx, edx;
    __cpuid(0, eax, ebx, ecx, edx);
    if (ebx == signature_INTEL_ebx)
        identity.maker = RB_INTEL;
    if (ebx == signature_AMD_ebx || ebx == HYGON_EBX)
        identity.maker = RB_AMD;
    __cpuid(1, eax, ebx, ecx, edx);
    identity.family = (eax >> 8 & 0xf) + (eax >> 20 & 0xff);
    identity.model = (eax >> 4 & 0xf) | (eax >> 12 & 0xf0);
    identity.has_avx = ecx & bit_AVX;
    identity.has_fma = __builtin_cpu_supports("fma");
    identity.has_fast_short_moves = __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && edx >> 4 & 1;
    return rb_x86_design(identity);
}

#endif
