/* What each instruction set provides: loops over packed, naturally aligned arrays, on one thread. */
#ifndef ROOFBENCH_CLASSIFY_KERNELS_H
#define ROOFBENCH_CLASSIFY_KERNELS_H

#include "classify/classify.h"

enum { RB_CACHE_LINE = 64, RB_BIN_SHIFT = 52 - RB_BIN_BITS };

/* An efficiency is clamped to these, and NaN replaced by the third, so that its bits give its bin. */
#define RB_BIN_FLOOR (1.0 / (double)(UINT64_C(1) << -RB_LOWEST_OCTAVE))
#define RB_BIN_CEILING ((double)(UINT64_C(1) << RB_HIGHEST_OCTAVE) * (1 + 1.0 / (1 << RB_BIN_BITS)))
#define RB_BIN_ABSENT ((double)(UINT64_C(1) << RB_HIGHEST_OCTAVE) * (1 + 2.0 / (1 << RB_BIN_BITS)))

/* From the bits of a clamped double, or a vector of them. The borrow moves a value on an edge to the bin
 * below. */
#define RB_BIN_OF(bits) (((bits) - (RB_FLOOR_BITS - (UINT64_C(1) << RB_BIN_SHIFT) + 1)) >> RB_BIN_SHIFT)
#define RB_FLOOR_BITS ((uint64_t)(1023 + RB_LOWEST_OCTAVE) << 52)

static inline size_t rb_item_size(bool is_float) {
    return is_float ? sizeof(float) : sizeof(double);
}

static inline rb_results rb_results_from(rb_results results, size_t first, bool is_float) {
    size_t offset = first * rb_item_size(is_float);
    return (rb_results){results.bound + first, (char *)results.peak + offset,
                        (char *)results.efficiency + offset};
}

/* `bypass_cache` allows non-temporal stores, and promises that each result starts on a cache line. */
typedef void rb_classify_kernel(rb_roof roof, const void *intensity, const void *achieved, size_t count,
                                rb_results results, bool bypass_cache);

void rb_clear_summary(rb_summary *summary);

/* Adds the samples to `summary`. */
typedef void rb_summarize_kernel(rb_roof roof, const void *intensity, const void *achieved, size_t count,
                                 rb_summary *summary);

/* Each array is indexed by whether the samples are floats rather than doubles. */
typedef struct {
    rb_classify_kernel *classify[2];
    rb_summarize_kernel *summarize[2];
} rb_kernels;

extern const rb_kernels rb_kernels_scalar, rb_kernels_neon, rb_kernels_avx2, rb_kernels_avx512;

/* NULL for an instruction set of another architecture. */
const rb_kernels *rb_kernels_for(rb_isa isa);

/* Defines a table from functions `classify` and `summarize` that take a last argument `is_float`. They are
 * inlined, so that no loop tests it. */
#define RB_DEFINE_KERNELS(table, attributes)                                                                 \
    RB_SPECIALIZE(doubles, false, attributes)                                                                \
    RB_SPECIALIZE(floats, true, attributes)                                                                  \
    const rb_kernels table = {{classify_doubles, classify_floats}, {summarize_doubles, summarize_floats}}

#define RB_SPECIALIZE(type, is_float, attributes)                                                            \
    attributes static void classify_##type(rb_roof roof, const void *intensity, const void *achieved,        \
                                           size_t count, rb_results results, bool bypass_cache) {            \
        classify(roof, intensity, achieved, count, results, bypass_cache, is_float);                         \
    }                                                                                                        \
    attributes static void summarize_##type(rb_roof roof, const void *intensity, const void *achieved,       \
                                            size_t count, rb_summary *summary) {                             \
        summarize(roof, intensity, achieved, count, summary, is_float);                                      \
    }

#define RB_INLINE static inline __attribute__((always_inline))

#endif
