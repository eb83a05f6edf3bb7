/* Classifies ordinary floats without widening them, which fills twice the lanes and halves the divisions.
 *
 * scalar.c works in doubles and then narrows. Here each figure is the sum of two floats, and is rounded
 * twice: once nudged down and once nudged up, by more than its error. Rounding is monotonic, so where the two
 * agree they have scalar.c's bits. About one tile in a thousand has a pair that differs, and is redone in
 * doubles.
 *
 * It takes more instructions than the doubles do, so with AVX2's narrower vectors it is no gain. */

/* In any rounding mode, the slope's relative error is under 2^-44, and the efficiency's under 2^-41. */
#define SLOPE_NUDGE 0x1p-43
#define EFFICIENCY_NUDGE 0x1p-40f
/* With ceilings between the first two and figures above the third, underflow adds nothing to those errors. */
#define LOWEST_CEILING 0x1p-40
#define HIGHEST_CEILING 0x1p80
#define LOWEST_FIGURE 0x1p-60f

/* A tail is what a ceiling loses when it is narrowed. */
typedef struct {
    bool is_usable;
    float ridge, compute, compute_tail, bandwidth, low_bandwidth_tail, high_bandwidth_tail;
} float_roof;

RB_INLINE float_roof narrow_roof(rb_roof roof) {
    if (roof.compute < LOWEST_CEILING || roof.compute > HIGHEST_CEILING || roof.bandwidth < LOWEST_CEILING ||
        roof.bandwidth > HIGHEST_CEILING)
        return (float_roof){.is_usable = false};
    double ridge = roof.compute / roof.bandwidth;
    float_roof narrow = {.ridge = (float)ridge, .compute = (float)roof.compute};
    if (narrow.ridge < ridge)
        narrow.ridge = nextafterf(narrow.ridge, INFINITY);
    narrow.compute_tail = (float)(roof.compute - narrow.compute);
    narrow.bandwidth = (float)roof.bandwidth;
    /* Without a tail the slope is exact, and a nudge would only cast doubt on its frequent ties. */
    double tail = roof.bandwidth - narrow.bandwidth, nudge = tail == 0 ? 0 : roof.bandwidth * SLOPE_NUDGE;
    narrow.low_bandwidth_tail = (float)(tail - nudge);
    narrow.high_bandwidth_tail = (float)(tail + nudge);
    /* A compute-bound sample takes the compute ceiling's tail, so its peak must be that ceiling. */
    narrow.is_usable = (float)(narrow.ridge * roof.bandwidth) >= narrow.compute;
    return narrow;
}

/* False if a sample is exceptional or a rounding is in doubt, so that the results may be wrong. */
TARGET RB_INLINE bool classify_float_tile(float_roof roof, const char *intensities, const char *rates,
                                          rb_results results) {
    enum { FLOATS = 16, ALL_FLOATS = 0xffff };
    __m512 bandwidth = _mm512_set1_ps(roof.bandwidth), nudge = _mm512_set1_ps(EFFICIENCY_NUDGE);
    __mmask16 certain = ALL_FLOATS;
#pragma GCC unroll 4
    for (size_t at = 0; at < TILE; at += FLOATS) {
        prefetch_beyond(intensities, at, true);
        prefetch_beyond(rates, at, true);
        __m512 intensity = _mm512_loadu_ps((const float *)intensities + at);
        __m512 achieved = _mm512_loadu_ps((const float *)rates + at);
        __mmask16 compute_bound = _mm512_cmp_ps_mask(intensity, _mm512_set1_ps(roof.ridge), _CMP_GE_OQ);

        __m512 low_tail = intensity * roof.low_bandwidth_tail;
        __m512 slope = _mm512_fmadd_ps(intensity, bandwidth, low_tail);
        __m512 high_slope = _mm512_fmadd_ps(intensity, bandwidth, intensity * roof.high_bandwidth_tail);
        __m512 peak = _mm512_min_ps(_mm512_set1_ps(roof.compute), slope);
        __m512 slope_tail = _mm512_fmsub_ps(intensity, bandwidth, peak) + low_tail;
        __m512 peak_tail = _mm512_mask_blend_ps(compute_bound, slope_tail, _mm512_set1_ps(roof.compute_tail));

        __m512 reciprocal = 1 / peak, estimate = achieved * reciprocal;
        __m512 remainder = _mm512_fnmadd_ps(estimate, peak_tail, _mm512_fnmadd_ps(estimate, peak, achieved));
        __m512 low = _mm512_fmadd_ps(_mm512_fnmadd_ps(achieved, nudge, remainder), reciprocal, estimate);
        __m512 high = _mm512_fmadd_ps(_mm512_fmadd_ps(achieved, nudge, remainder), reciprocal, estimate);

        __m512 least = _mm512_min_ps(_mm512_min_ps(peak, achieved), low);
        certain = _mm512_mask_cmp_ps_mask(certain, least, _mm512_set1_ps(LOWEST_FIGURE), _CMP_GE_OQ);
        certain = _mm512_mask_cmp_ps_mask(certain, slope, high_slope, _CMP_EQ_OQ);
        certain = _mm512_mask_cmp_ps_mask(certain, low, high, _CMP_EQ_OQ);
        store_bounds(results.bound + at, compute_bound, 0, FLOATS);
        _mm512_storeu_ps((float *)results.peak + at, peak);
        _mm512_storeu_ps((float *)results.efficiency + at, low);
    }
    return certain == ALL_FLOATS;
}
