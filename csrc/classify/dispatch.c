#include "classify/kernels.h"

const rb_kernels *rb_kernels_for(rb_isa isa) {
    static const rb_kernels *const table[RB_ISA_COUNT] = {
        [RB_ISA_SCALAR] = &rb_kernels_scalar,
#if defined(__x86_64__)
        [RB_ISA_AVX2] = &rb_kernels_avx2,
        [RB_ISA_AVX512] = &rb_kernels_avx512,
#elif defined(__aarch64__)
        [RB_ISA_NEON] = &rb_kernels_neon,
#endif
    };
    return table[isa];
}
