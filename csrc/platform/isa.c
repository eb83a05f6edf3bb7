#include "platform/isa.h"

#include <stdlib.h>
#include <strings.h>

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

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

#if defined(__x86_64__)
enum { EAX, EBX, ECX, EDX };

/* Older compilers' __builtin_cpu_supports does not know these features. */
static bool has_leaf_7_bit(unsigned subleaf, int word, int bit) {
    unsigned words[4];
    if (!__get_cpuid_count(7, 0, &words[EAX], &words[EBX], &words[ECX], &words[EDX]) || words[EAX] < subleaf)
        return false;
    __cpuid_count(7, subleaf, words[EAX], words[EBX], words[ECX], words[EDX]);
    return words[word] >> bit & 1;
}
#endif

bool rb_extension_supported(rb_extension extension, rb_isa isa) {
    (void)isa;
    switch (extension) {
#if defined(__x86_64__)
    case RB_AVX_VNNI:
        return isa >= RB_ISA_AVX2 && has_leaf_7_bit(1, EAX, 4);
    case RB_AVX512_VNNI:
        return isa >= RB_ISA_AVX512 && has_leaf_7_bit(0, ECX, 11);
    case RB_AVX512_BF16:
        return isa >= RB_ISA_AVX512 && has_leaf_7_bit(1, EAX, 5);
    case RB_AVX512_FP16:
        return isa >= RB_ISA_AVX512 && has_leaf_7_bit(0, EDX, 23);
    case RB_AMX_BF16:
        return isa >= RB_ISA_AVX512 && has_leaf_7_bit(0, EDX, 22);
    case RB_AMX_FP16:
        return isa >= RB_ISA_AVX512 && has_leaf_7_bit(1, EAX, 21);
    case RB_AMX_INT8:
        return isa >= RB_ISA_AVX512 && has_leaf_7_bit(0, EDX, 25);
#elif defined(__aarch64__) && defined(__linux__)
    /* These are the bits of ASIMDHP, BF16, ASIMDDP and I8MM, some of which older headers lack. */
    case RB_NEON_FP16:
        return getauxval(AT_HWCAP) >> 10 & 1;
    case RB_NEON_BF16:
        return getauxval(AT_HWCAP2) >> 14 & 1;
    case RB_NEON_DOT:
        return getauxval(AT_HWCAP) >> 20 & 1;
    case RB_NEON_I8MM:
        return getauxval(AT_HWCAP2) >> 13 & 1;
#endif
    default:
        return extension == RB_NO_EXTENSION;
    }
}
