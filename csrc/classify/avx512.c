#include "classify/kernels.h"

#include <string.h>

/* The tests define RB_EMULATED, with portable intrinsics, to run this kernel on any CPU. */
#if defined(RB_EMULATED)
#define TARGET
#elif defined(__x86_64__)
#include <immintrin.h>
#define TARGET __attribute__((target("avx512f,avx512dq,avx512bw,avx512vl,popcnt")))
#endif

#ifdef TARGET
enum { LANES = 8 };
typedef __m512d vector;
typedef __mmask8 mask;

TARGET RB_INLINE vector splat(double value) {
    return _mm512_set1_pd(value);
}

TARGET RB_INLINE vector load(const void *from, bool is_float) {
    return is_float ? _mm512_cvtps_pd(_mm256_loadu_ps(from)) : _mm512_loadu_pd(from);
}

TARGET RB_INLINE void store(void *to, vector values, bool is_float) {
    if (is_float)
        _mm256_storeu_ps(to, _mm512_cvtpd_ps(values));
    else
        _mm512_storeu_pd(to, values);
}

TARGET RB_INLINE vector magnitude(vector a) {
    return _mm512_andnot_pd(splat(-0.0), a);
}

TARGET RB_INLINE vector choose(mask where, vector a, vector b) {
    return _mm512_mask_blend_pd(where, b, a);
}

TARGET RB_INLINE vector lesser(vector a, vector b) {
    return _mm512_min_pd(a, b);
}

TARGET RB_INLINE vector greater(vector a, vector b) {
    return _mm512_max_pd(a, b);
}

TARGET RB_INLINE mask below(vector a, vector b) {
    return _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ);
}

TARGET RB_INLINE mask at_least(vector a, vector b) {
    return _mm512_cmp_pd_mask(a, b, _CMP_GE_OQ);
}

TARGET RB_INLINE mask both(mask a, mask b) {
    return a & b;
}

TARGET RB_INLINE mask without(mask a, mask b) {
    return a & ~b;
}

TARGET RB_INLINE unsigned mask_bits(mask lanes) {
    return lanes;
}

TARGET RB_INLINE void stream_line(char *to, const char *from) {
    _mm512_stream_si512((void *)to, _mm512_load_si512(from));
}

TARGET RB_INLINE void fence(void) {
    _mm_sfence();
}

#define HAS_STORE_BOUNDS
TARGET RB_INLINE void store_bounds(uint8_t *bounds, unsigned compute_bound, unsigned invalid, int lanes) {
    __m128i bytes = _mm_maskz_mov_epi8(compute_bound, _mm_set1_epi8(RB_BOUND_COMPUTE));
    /* The compiler keeps a move under an empty mask, and a test at run time would be mispredicted. */
    if (!__builtin_constant_p(invalid) || invalid)
        bytes = _mm_mask_mov_epi8(bytes, invalid, _mm_set1_epi8(RB_BOUND_INVALID));
    memcpy(bounds, &bytes, lanes);
}

#define FLOAT_TILE_HEADER "classify/avx512_floats.h"
#include "classify/vector_kernel.h"

RB_DEFINE_KERNELS(rb_kernels_avx512, TARGET);
#endif
