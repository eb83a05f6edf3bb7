#include "classify/kernels.h"

#ifdef __aarch64__
#include <arm_neon.h>
#include <string.h>
#define TARGET

enum { LANES = 2 };
typedef float64x2_t vector;
typedef uint64x2_t mask;

TARGET RB_INLINE vector splat(double value) {
    return vdupq_n_f64(value);
}

TARGET RB_INLINE vector load(const void *from, bool is_float) {
    return is_float ? vcvt_f64_f32(vld1_f32(from)) : vld1q_f64(from);
}

TARGET RB_INLINE void store(void *to, vector values, bool is_float) {
    float32x2_t narrow = vcvt_f32_f64(values);
    if (is_float)
        memcpy(to, &narrow, sizeof narrow);
    else
        memcpy(to, &values, sizeof values);
}

TARGET RB_INLINE vector magnitude(vector a) {
    return vabsq_f64(a);
}

TARGET RB_INLINE vector choose(mask where, vector a, vector b) {
    return vbslq_f64(where, a, b);
}

TARGET RB_INLINE vector lesser(vector a, vector b) {
    return choose(vcltq_f64(a, b), a, b);
}

TARGET RB_INLINE vector greater(vector a, vector b) {
    return choose(vcgtq_f64(a, b), a, b);
}

TARGET RB_INLINE mask below(vector a, vector b) {
    return vcltq_f64(a, b);
}

TARGET RB_INLINE mask at_least(vector a, vector b) {
    return vcgeq_f64(a, b);
}

TARGET RB_INLINE mask both(mask a, mask b) {
    return vandq_u64(a, b);
}

TARGET RB_INLINE mask without(mask a, mask b) {
    return vbicq_u64(a, b);
}

TARGET RB_INLINE unsigned mask_bits(mask lanes) {
    return (unsigned)vaddvq_u64(vandq_u64(lanes, (mask){1, 2}));
}

TARGET RB_INLINE void stream_line(char *to, const char *from) {
    /* Arm cores notice whole lines written in a row, and stop fetching them first. */
    memcpy(to, from, RB_CACHE_LINE);
}

TARGET RB_INLINE void fence(void) {}

#include "classify/vector_kernel.h"

RB_DEFINE_KERNELS(rb_kernels_neon, TARGET);
#endif
