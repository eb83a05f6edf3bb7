/* The roofline rule. Every other kernel gives these bits. Floats are widened first and narrowed last. */
#include "classify/kernels.h"
#include "classify/place.h"

#include <math.h>
#include <string.h>

RB_INLINE rb_point classify_one(rb_roof roof, double intensity, double achieved) {
    if (!(intensity >= 0) || achieved < 0)
        return (rb_point){RB_BOUND_INVALID, NAN, NAN, NAN};
    /* fabs turns -0 into 0. A NaN is always the constant, because payloads propagate differently by CPU. */
    double ridge = roof.compute / roof.bandwidth, slope = fabs(intensity) * roof.bandwidth;
    double peak = slope < roof.compute ? slope : roof.compute;
    double efficiency = peak > 0 && achieved >= 0 ? fabs(achieved) / peak : NAN;
    uint8_t bound = intensity < ridge ? RB_BOUND_MEMORY : RB_BOUND_COMPUTE;
    return (rb_point){bound, peak, efficiency, ridge / fabs(intensity)};
}

rb_point rb_classify_one(rb_roof roof, double intensity, double achieved) {
    return classify_one(roof, intensity, achieved);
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
    for (size_t at = 0; at < count; at++) {
        rb_point one = classify_one(roof, get(intensity, at, is_float), get(achieved, at, is_float));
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

RB_INLINE void add_to_summary(rb_summary *summary, rb_point one) {
    summary->bounds[one.bound]++;
    summary->bins[bin_of(one.efficiency)]++;
    if (one.efficiency < summary->lowest)
        summary->lowest = one.efficiency;
    if (one.efficiency > summary->highest)
        summary->highest = one.efficiency;
}

RB_INLINE void summarize(rb_roof roof, const void *intensity, const void *achieved, size_t count,
                         rb_summary *summary, bool is_float) {
    for (size_t at = 0; at < count; at++)
        add_to_summary(summary,
                       classify_one(roof, get(intensity, at, is_float), get(achieved, at, is_float)));
}

RB_DEFINE_KERNELS(rb_kernels_scalar, );

RB_INLINE double cell(rb_figures figures, size_t at) {
    return figures.values[at * figures.step];
}

/* The fastest rate for a point's mix of precisions. `slowest` receives the one that takes longest. */
RB_INLINE double compute_roof(const rb_points *points, size_t at, int32_t *slowest) {
    double lowest = INFINITY, seconds_per_flop = 0;
    int used = 0;
    *slowest = 0;
    for (int32_t index = 0; index < points->precision_count; index++) {
        double peak = points->precisions[index].peak, share = cell(points->precisions[index].share, at);
        if (!(share > 0))
            continue;
        double alone = share == 1 ? peak : peak / share;
        if (alone < lowest)
            lowest = alone, *slowest = index;
        if (points->precision_count > 1)
            seconds_per_flop += share / peak;
        used++;
    }
    /* A point without FLOPs is memory-bound under any ceiling. */
    if (isinf(lowest))
        return points->precisions[0].peak;
    bool overlap = points->precisions_overlap || (points->overlaps && points->overlaps[at]);
    return overlap || used == 1 ? lowest : 1 / seconds_per_flop;
}

/* The fastest rate for a point's mix of loads and stores, which must move all its bytes under one ceiling
 * and its loads under the other. */
RB_INLINE double bandwidth_roof(const rb_level *level, size_t at) {
    double loaded = cell(level->loaded_share, at);
    return loaded * level->bandwidth > level->read_bandwidth ? level->read_bandwidth / loaded
                                                             : level->bandwidth;
}

/* The level whose traffic takes longest. A tie goes to the slower one. */
RB_INLINE int32_t tightest_level(const rb_points *points, size_t at) {
    int32_t tightest = points->level_count - 1;
    double longest = -1;
    for (int32_t index = 0; points->level_count > 1 && index < points->level_count; index++) {
        const rb_level *level = &points->levels[index];
        double intensity = cell(level->intensity, at), bytes = cell(level->bytes, at);
        double traffic = isnan(bytes) ? cell(level->byte_rate, at) : bytes;
        /* Without FLOPs every intensity is 0, and only the traffic tells the levels apart. */
        double time =
            (intensity == 0 && !isnan(traffic) ? traffic : 1 / intensity) / bandwidth_roof(level, at);
        if (time >= longest)
            longest = time, tightest = index;
    }
    return tightest;
}

RB_INLINE void place_one(const rb_points *points, const rb_level *level, rb_roof roof, size_t at,
                         rb_placed placed, rb_summary *summary) {
    double intensity = cell(level->intensity, at);
    bool is_invalid = points->is_invalid && points->is_invalid[at];
    rb_point one = classify_one(roof, is_invalid ? NAN : intensity, cell(points->achieved, at));
    double ideal_seconds = cell(points->flops, at) / one.peak;
    /* A copy has no FLOP/s to reach, so its efficiency is its share of the bandwidth. */
    if (one.peak == 0) {
        one.efficiency = cell(level->byte_rate, at) / roof.bandwidth;
        ideal_seconds = cell(level->bytes, at) / roof.bandwidth;
    }
    placed.bound[at] = one.bound;
    placed.intensity[at] = intensity;
    placed.peak[at] = one.peak;
    placed.efficiency[at] = one.efficiency;
    placed.distance_to_ridge[at] = one.distance_to_ridge;
    placed.ideal_seconds[at] = ideal_seconds;
    if (summary)
        add_to_summary(summary, one);
}

static bool have_one_roof(const rb_points *points) {
    return points->precision_count == 1 && points->precisions[0].share.step == 0 &&
           points->level_count == 1 && points->levels[0].loaded_share.step == 0;
}

/* The usual case, with the roof found once. The copies stay in registers, since no store can reach them. */
static void place_under_one_roof(rb_points points, rb_placed placed, rb_summary *summary) {
    int32_t precision;
    rb_level level = points.levels[0];
    rb_roof roof = {compute_roof(&points, 0, &precision), bandwidth_roof(&level, 0)};
    memset(placed.precision, 0, points.count * sizeof *placed.precision);
    memset(placed.level, 0, points.count * sizeof *placed.level);
    for (size_t at = 0; at < points.count; at++)
        place_one(&points, &level, roof, at, placed, summary);
}

void rb_place(const rb_points *points, rb_placed placed, rb_summary *summary) {
    if (summary)
        rb_clear_summary(summary);
    if (points->count > 0 && have_one_roof(points)) {
        place_under_one_roof(*points, placed, summary);
        return;
    }
    for (size_t at = 0; at < points->count; at++) {
        const rb_level *level = &points->levels[placed.level[at] = tightest_level(points, at)];
        rb_roof roof = {compute_roof(points, at, &placed.precision[at]), bandwidth_roof(level, at)};
        place_one(points, level, roof, at, placed, summary);
    }
}
