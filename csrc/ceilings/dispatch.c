#include "ceilings/kernels.h"
#include "ceilings/tiles.h"

static size_t append(const rb_ceiling_kernel **kernels, size_t count, const rb_ceiling_kernel *table,
                     rb_isa isa) {
    for (; table->name && count < RB_CEILING_MOST_KERNELS; table++)
        if (rb_extension_supported(table->extension, isa))
            kernels[count++] = table;
    return count;
}

#ifdef __x86_64__
static void do_nothing(void *argument) {
    (void)argument;
}

size_t rb_ceiling_kernels(rb_isa isa, const rb_ceiling_kernel *kernels[RB_CEILING_MOST_KERNELS]) {
    /* SSE2 is part of x86-64, so it is what the lowest cap leaves. */
    size_t count = append(kernels, 0, rb_ceilings_sse2, isa);
    if (isa >= RB_ISA_AVX2)
        count = append(kernels, count, rb_ceilings_avx2, isa);
    if (isa >= RB_ISA_AVX512)
        count = append(kernels, count, rb_ceilings_avx512, isa);
    size_t with_tiles = append(kernels, count, rb_ceilings_amx, isa);
    return with_tiles > count && rb_call_with_tiles(do_nothing, NULL) == 0 ? with_tiles : count;
}
#else
size_t rb_ceiling_kernels(rb_isa isa, const rb_ceiling_kernel *kernels[RB_CEILING_MOST_KERNELS]) {
    /* NEON is part of AArch64, so no cap removes it. */
    return append(kernels, 0, rb_ceilings_neon, isa);
}
#endif
