/* The AVX-512 kernel on SIMDe's portable intrinsics, with a dispatch table that offers it. */
#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_NO_NATIVE
#include <simde/x86/avx512.h>

#include "check.h"

#include <math.h>
#include <string.h>

/* What SIMDe 0.7 lacks. */
#undef _mm512_cvtps_pd
#undef _mm512_cvtpd_ps
#undef _mm512_stream_si512
#define __mmask8 simde__mmask8
#define _mm512_cvtps_pd(floats) __builtin_convertvector(floats, simde__m512d)
#define _mm512_cvtpd_ps(doubles) __builtin_convertvector(doubles, simde__m256)
#define _mm512_stream_si512 store_aligned

/* The real instruction faults at any other address. */
static void store_aligned(void *to, simde__m512i line) {
    CHECK((uintptr_t)to % sizeof line == 0);
    memcpy(to, &line, sizeof line);
}

/* SIMDe rounds the product first. */
static simde__m512 fused(simde__m512 a, simde__m512 b, simde__m512 c) {
    for (int lane = 0; lane < 16; lane++)
        c[lane] = fmaf(a[lane], b[lane], c[lane]);
    return c;
}

#undef _mm512_fmadd_ps
#undef _mm512_fmsub_ps
#undef _mm512_fnmadd_ps
#undef _mm512_mask_cmp_ps_mask
#define __mmask16 simde__mmask16
#define _mm512_fmadd_ps fused
#define _mm512_fmsub_ps(a, b, c) fused(a, b, -(c))
#define _mm512_fnmadd_ps(a, b, c) fused(-(a), b, c)
#define _mm512_mask_cmp_ps_mask(lanes, a, b, test) ((lanes) & _mm512_cmp_ps_mask(a, b, test))

#define RB_EMULATED
#include "classify/avx512.c"

const rb_kernels *rb_kernels_for(rb_isa isa) {
    return isa == RB_ISA_AVX512 ? &rb_kernels_avx512 : &rb_kernels_scalar;
}
