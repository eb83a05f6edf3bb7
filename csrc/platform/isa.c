#include "platform/isa.h"

#include <stdlib.h>
#include <strings.h>

const char *rb_isa_name(rb_isa isa) {
    static const char *const names[RB_ISA_COUNT] = {"scalar", "neon", "avx2", "avx512"};
    return names[isa];
}

bool rb_isa_supported(rb_isa isa) {
    switch (isa) {
#if defined(__x86_64__)
    /* The compiler's runtime reports these only if XCR0 shows that the system saves the wide registers. */
    case RB_ISA_AVX2:
        return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
               __builtin_cpu_supports("popcnt");
    case RB_ISA_AVX512:
        return rb_isa_supported(RB_ISA_AVX2) && __builtin_cpu_supports("avx512f") &&
               __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
               __builtin_cpu_supports("avx512vl");
#elif defined(__aarch64__)
    case RB_ISA_NEON: /* The AArch64 ABI requires it. */
#endif
    case RB_ISA_SCALAR:
        return true;
    default:
        return false;
    }
}

bool rb_isa_select(rb_isa *selected) {
    const char *cap = getenv("ROOFBENCH_ISA");
    int isa = RB_ISA_COUNT - 1;
    if (cap && *cap)
        while (strcasecmp(cap, rb_isa_name(isa)) != 0)
            if (--isa < 0)
                return false;
    while (!rb_isa_supported(isa))
        isa--;
    *selected = isa;
    return true;
}
