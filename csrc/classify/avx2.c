#include "classify/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>
#define TARGET __attribute__((target("avx2,popcnt")))

enum { LANES = 4 };
typedef __m256d vector;
typedef __m256d mask;

TARGET RB_INLINE vector splat(double value) {
    return _mm256_set1_pd(value);
}

TARGET RB_INLINE vector load(const void *from, bool is_float) {
    return is_float ? _mm256_cvtps_pd(_mm_loadu_ps(from)) : _mm256_loadu_pd(from);
}

TARGET RB_INLINE void store(void *to, vector values, bool is_float) {
    if (is_float)
        _mm_storeu_ps(to, _mm256_cvtpd_ps(values));
    else
        _mm256_storeu_pd(to, values);
}

TARGET RB_INLINE vector magnitude(vector a) {
    return _mm256_andnot_pd(splat(-0.0), a);
}

TARGET RB_INLINE vector choose(mask where, vector a, vector b) {
    return _mm256_blendv_pd(b, a, where);
}

TARGET RB_INLINE vector lesser(vector a, vector b) {
    return _mm256_min_pd(a, b);
}

TARGET RB_INLINE vector greater(vector a, vector b) {
    return _mm256_max_pd(a, b);
}

TARGET RB_INLINE mask below(vector a, vector b) {
    return _mm256_cmp_pd(a, b, _CMP_LT_OQ);
}

TARGET RB_INLINE mask at_least(vector a, vector b) {
    return _mm256_cmp_pd(a, b, _CMP_GE_OQ);
}

TARGET RB_INLINE mask both(mask a, mask b) {
    return _mm256_and_pd(a, b);
}

TARGET RB_INLINE mask without(mask a, mask b) {
    return _mm256_andnot_pd(b, a);
}

TARGET RB_INLINE unsigned mask_bits(mask lanes) {
    return (unsigned)_mm256_movemask_pd(lanes);
}

TARGET RB_INLINE void stream_line(char *to, const char *from) {
    _mm256_stream_si256((__m256i *)to, _mm256_load_si256((const __m256i *)from));
    _mm256_stream_si256((__m256i *)to + 1, _mm256_load_si256((const __m256i *)from + 1));
}

TARGET RB_INLINE void fence(void) {
    _mm_sfence();
}

#include "classify/vector_kernel.h"

RB_DEFINE_KERNELS(rb_kernels_avx2, TARGET);
#endif
