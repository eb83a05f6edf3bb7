#include "ceilings/kernels.h"

const rb_ceiling_kernel *rb_ceiling_kernels(rb_isa isa) {
#ifdef __x86_64__
    /* SSE2 is part of x86-64, so it is what the lowest cap leaves. */
    return isa == RB_ISA_AVX512 ? rb_ceilings_avx512
           : isa == RB_ISA_AVX2 ? rb_ceilings_avx2
                                : rb_ceilings_sse2;
#else
    /* NEON is part of AArch64, so no cap removes it. */
    (void)isa;
    return rb_ceilings_neon;
#endif
}
