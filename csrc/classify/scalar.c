/* The specification: every other kernel gives these bits. Floats are widened first and narrowed last. */
#include "classify/kernels.h"

#include <math.h>
#include <string.h>

typedef struct {
    uint8_t bound;
    double peak, efficiency;
} point;

RB_INLINE point classify_one(rb_roof roof, double ridge, double intensity, double achieved) {
    if (!(intensity >= 0) || achieved < 0)
        return (point){RB_BOUND_INVALID, NAN, NAN};
    /* fabs turns -0 into 0. A NaN is always the constant, because payloads propagate differently by CPU. */
    double slope = fabs(intensity) * roof.bandwidth;
    double peak = slope < roof.compute ? slope : roof.compute;
    double efficiency = peak > 0 && achieved >= 0 ? fabs(achieved) / peak : NAN;
    return (point){intensity < ridge ? RB_BOUND_MEMORY : RB_BOUND_COMPUTE, peak, efficiency};
}

RB_INLINE double get(const void *values, size_t index, bool is_float) {
    return is_float ? ((const float *)values)[index] : ((const double *)values)[index];
}

RB_INLINE void put(void *values, size_t index, double value, bool is_float) {
    if (is_float)
        ((float *)values)[index] = (float)value;
    else
        ((double *)values)[index] = value;
}

RB_INLINE void classify(rb_roof roof, const void *intensity, const void *achieved, size_t count,
                        rb_results results, bool bypass_cache, bool is_float) {
    (void)bypass_cache;
    double ridge = roof.compute / roof.bandwidth;
    for (size_t at = 0; at < count; at++) {
        point one = classify_one(roof, ridge, get(intensity, at, is_float), get(achieved, at, is_float));
        results.bound[at] = one.bound;
        put(results.peak, at, one.peak, is_float);
        put(results.efficiency, at, one.efficiency, is_float);
    }
}

static size_t bin_of(double efficiency) {
    if (isnan(efficiency))
        return RB_NO_EFFICIENCY_BIN;
    if (efficiency < RB_BIN_FLOOR)
        return 0;
    if (efficiency > RB_BIN_CEILING)
        return RB_OVERFLOW_BIN;
    uint64_t bits;
    memcpy(&bits, &efficiency, sizeof bits);
    return RB_BIN_OF(bits);
}

RB_INLINE void summarize(rb_roof roof, const void *intensity, const void *achieved, size_t count,
                         rb_summary *summary, bool is_float) {
    double ridge = roof.compute / roof.bandwidth;
    for (size_t at = 0; at < count; at++) {
        point one = classify_one(roof, ridge, get(intensity, at, is_float), get(achieved, at, is_float));
        summary->bounds[one.bound]++;
        summary->bins[bin_of(one.efficiency)]++;
        if (one.efficiency < summary->lowest)
            summary->lowest = one.efficiency;
        if (one.efficiency > summary->highest)
            summary->highest = one.efficiency;
    }
}

RB_DEFINE_KERNELS(rb_kernels_scalar, );
