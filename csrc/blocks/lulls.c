#include "blocks/lulls.h"

#include <math.h>

/* The doubt is a share of the figure. It grows with the block's share of the issue slots that the sibling
 * left, since code that needs them all may never find a lull long enough. */
static const double LEAST_DOUBT = 0.06, DOUBT_PER_SHARE = 0.32, MOST_DOUBT = 0.36;

static void keep_if_fast(double *fastest, double cycles) {
    int rank = RB_KEPT_LULLS - 1;
    if (!(cycles < fastest[rank]))
        return;
    for (; rank > 0 && fastest[rank - 1] > cycles; rank--)
        fastest[rank] = fastest[rank - 1];
    fastest[rank] = cycles;
}

void rb_lulls_add(rb_lulls *lulls, uint32_t counted_copies, const rb_findings *findings) {
    const rb_ungated_rounds *ungated = &findings->ungated;
    if (!ungated->count)
        return;
    if (counted_copies != lulls->counted_copies) {
        *lulls = (rb_lulls){.counted_copies = counted_copies};
        for (int rank = 0; rank < RB_KEPT_LULLS; rank++)
            lulls->shorts[rank] = lulls->longs[rank] = INFINITY;
    }
    for (uint32_t index = 0; index < ungated->count * RB_ROUND_SAMPLES; index++) {
        keep_if_fast(lulls->shorts, ungated->short_runs[index]);
        keep_if_fast(lulls->longs, ungated->long_runs[index]);
    }
    lulls->sample_count += ungated->count * RB_ROUND_SAMPLES;
    lulls->issue_rate = ungated->issue_rate;
}

rb_estimate rb_lulls_estimate(const rb_lulls *lulls, uint32_t instruction_count) {
    /* The short run fits a lull more often than the long one, so its very fastest would be no fair match. */
    double cycles = fmax(lulls->longs[0] - lulls->shorts[RB_KEPT_LULLS - 1], 0);
    double share = instruction_count / cycles / lulls->issue_rate;
    double doubt = fmin(LEAST_DOUBT + DOUBT_PER_SHARE * share, MOST_DOUBT);
    return (rb_estimate){cycles, hypot(doubt * cycles, lulls->shorts[RB_KEPT_LULLS - 1] - lulls->shorts[0])};
}
