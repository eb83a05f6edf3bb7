/* The rules of scalar.c on vectors, written once. An instruction set's file includes this after defining:
 *
 *   TARGET, LANES          its function attribute, and the doubles in a vector
 *   vector, mask           vectors take the operators * and /
 *   splat, load, store     the last two widen and narrow floats
 *   magnitude, choose      |a|; mask ? a : b
 *   lesser, greater        a < b ? a : b and a > b ? a : b, so `b` if either is NaN
 *   below, at_least        comparisons that NaN fails
 *   both, without          a & b, a & ~b
 *   mask_bits              a bit for each lane
 *   stream_line, fence     a non-temporal copy of one cache line, and what orders such copies
 *
 * It may also define HAS_STORE_BOUNDS with a quicker store_bounds, and FLOAT_TILE_HEADER with a first attempt
 * at tiles of floats.
 *
 * Most samples are ordinary: positive and finite. So a tile is first worked out with the bare formulas, in
 * half the instructions, and again with every rule only if that shows an exception.
 */
#include "classify/kernels.h"

#include <math.h>
#include <string.h>

enum {
    /* A tile's bounds fill one cache line. Streaming a part of a line at a time is ten times slower. */
    TILE = RB_CACHE_LINE,
    /* Exceptions tend to come together, so this many tiles after one go straight to the full rules. */
    WARY_TILES = 8,
    /* The doubles in a cache line. Unrolling a whole tile makes GCC spill registers. */
    LINE = 8,
    PREFETCH_BYTES = 2048,
    ALL_LANES = (1 << LANES) - 1,
};

typedef uint64_t integers __attribute__((vector_size(sizeof(vector))));

typedef struct {
    vector compute, bandwidth, ridge;
} roofs;

typedef struct {
    vector peak, efficiency;
    unsigned compute_bound, invalid; /* A bit for each lane. */
} points;

TARGET RB_INLINE roofs splat_roof(rb_roof roof) {
    return (roofs){splat(roof.compute), splat(roof.bandwidth), splat(roof.compute / roof.bandwidth)};
}

TARGET RB_INLINE points by_full_rules(roofs roof, vector intensity, vector achieved) {
    vector zero = splat(0), nan = splat(NAN);
    mask valid = without(at_least(intensity, zero), below(achieved, zero));
    vector peak = choose(valid, lesser(magnitude(intensity) * roof.bandwidth, roof.compute), nan);
    mask has_efficiency = both(below(zero, peak), at_least(achieved, zero));
    return (points){
        .peak = peak,
        .efficiency = choose(has_efficiency, magnitude(achieved) / peak, nan),
        .compute_bound = mask_bits(both(valid, at_least(intensity, roof.ridge))),
        .invalid = mask_bits(valid) ^ ALL_LANES,
    };
}

/* Right wherever the peak and the efficiency both come out positive. A NaN reaches the efficiency. */
TARGET RB_INLINE points by_bare_formulas(roofs roof, vector intensity, vector achieved) {
    vector peak = lesser(roof.compute, intensity * roof.bandwidth);
    return (points){peak, achieved / peak, mask_bits(at_least(intensity, roof.ridge)), 0};
}

TARGET RB_INLINE points classify_lanes(roofs roof, const char *intensity, const char *achieved, size_t at,
                                       bool bare, bool is_float) {
    size_t offset = at * rb_item_size(is_float);
    vector first = load(intensity + offset, is_float), second = load(achieved + offset, is_float);
    return bare ? by_bare_formulas(roof, first, second) : by_full_rules(roof, first, second);
}

/* The hardware's prefetcher stops at each 4 KiB boundary. A prefetch past the end cannot fault. */
RB_INLINE void prefetch_beyond(const char *values, size_t at, bool is_float) {
    __builtin_prefetch((const void *)((uintptr_t)values + at * rb_item_size(is_float) + PREFETCH_BYTES));
}

#ifndef HAS_STORE_BOUNDS
RB_INLINE void store_bounds(uint8_t *bounds, unsigned compute_bound, unsigned invalid, int lanes) {
    /* Bit n of the index is byte n of the value. */
    static const uint32_t spread[16] = {
        0x00000000, 0x00000001, 0x00000100, 0x00000101, 0x00010000, 0x00010001, 0x00010100, 0x00010101,
        0x01000000, 0x01000001, 0x01000100, 0x01000101, 0x01010000, 0x01010001, 0x01010100, 0x01010101};
    for (int lane = 0; lane < lanes; lane += 4) {
        uint32_t bytes = spread[compute_bound >> lane & 15] * RB_BOUND_COMPUTE +
                         spread[invalid >> lane & 15] * RB_BOUND_INVALID;
        memcpy(bounds + lane, &bytes, lanes < 4 ? lanes : 4);
    }
}
#endif

#ifdef FLOAT_TILE_HEADER
#include FLOAT_TILE_HEADER
#endif

/* False if the bare formulas met an exception, and so wrote wrong results. */
TARGET RB_INLINE bool classify_tile(roofs roof, const char *intensity, const char *achieved,
                                    rb_results results, bool bare, bool is_float) {
    mask ordinary = at_least(splat(0), splat(0));
#pragma GCC unroll 2
    for (size_t line = 0; line < TILE; line += LINE) {
        prefetch_beyond(intensity, line, is_float);
        prefetch_beyond(achieved, line, is_float);
#pragma GCC unroll 4
        for (size_t lane = 0; lane < LINE; lane += LANES) {
            size_t at = line + lane;
            points some = classify_lanes(roof, intensity, achieved, at, bare, is_float);
            rb_results to = rb_results_from(results, at, is_float);
            ordinary = both(ordinary, below(splat(0), lesser(some.peak, some.efficiency)));
            store_bounds(to.bound, some.compute_bound, some.invalid, LANES);
            store(to.peak, some.peak, is_float);
            store(to.efficiency, some.efficiency, is_float);
        }
    }
    return !bare || mask_bits(ordinary) == ALL_LANES;
}

TARGET RB_INLINE void stream(void *to, const void *from, size_t bytes) {
#pragma GCC unroll 8
    for (size_t offset = 0; offset < bytes; offset += RB_CACHE_LINE)
        stream_line((char *)to + offset, (const char *)from + offset);
}

TARGET RB_INLINE void classify(rb_roof roof, const char *intensity, const char *achieved, size_t count,
                               rb_results results, bool bypass_cache, bool is_float) {
    size_t tile_bytes = TILE * rb_item_size(is_float);
    roofs wide = splat_roof(roof);
#ifdef FLOAT_TILE_HEADER
    float_roof narrow = is_float ? narrow_roof(roof) : (float_roof){.is_usable = false};
#endif
    for (int wary = 0; count >= TILE; count -= TILE, intensity += tile_bytes, achieved += tile_bytes) {
        _Alignas(RB_CACHE_LINE) uint8_t bound[TILE];
        _Alignas(RB_CACHE_LINE) double peak[TILE], efficiency[TILE];
        rb_results to = bypass_cache ? (rb_results){bound, peak, efficiency} : results;
        bool is_done = false;
#ifdef FLOAT_TILE_HEADER
        is_done = narrow.is_usable && !wary && classify_float_tile(narrow, intensity, achieved, to);
#endif
        if (!is_done && (wary || !classify_tile(wide, intensity, achieved, to, true, is_float))) {
            classify_tile(wide, intensity, achieved, to, false, is_float);
            wary = wary ? wary - 1 : WARY_TILES;
        }
        if (bypass_cache) {
            stream(results.peak, peak, tile_bytes);
            stream(results.efficiency, efficiency, tile_bytes);
            stream(results.bound, bound, TILE);
        }
        results = rb_results_from(results, TILE, is_float);
    }
    if (bypass_cache)
        fence();
    rb_kernels_scalar.classify[is_float](roof, intensity, achieved, count, results, false);
}

typedef struct {
    vector lowest, highest;
    uint64_t compute_bound, invalid;
} tally;

/* Finds each sample's bin. False, with `total` unchanged, if the bare formulas met an exception. */
TARGET RB_INLINE bool summarize_tile(roofs roof, const char *intensity, const char *achieved, tally *total,
                                     uint64_t bins[TILE], bool bare, bool is_float) {
    tally next = *total;
    vector floor = splat(RB_BIN_FLOOR), ceiling = splat(RB_BIN_CEILING);
    mask ordinary = at_least(floor, floor);
#pragma GCC unroll 2
    for (size_t line = 0; line < TILE; line += LINE) {
        prefetch_beyond(intensity, line, is_float);
#pragma GCC unroll 4
        for (size_t lane = 0; lane < LINE; lane += LANES) {
            size_t at = line + lane;
            points some = classify_lanes(roof, intensity, achieved, at, bare, is_float);
            next.compute_bound += __builtin_popcount(some.compute_bound);
            next.invalid += __builtin_popcount(some.invalid);
            next.lowest = lesser(some.efficiency, next.lowest);
            next.highest = greater(some.efficiency, next.highest);
            vector clamped = lesser(ceiling, some.efficiency);
            if (bare)
                ordinary = both(ordinary, below(floor, lesser(some.peak, some.efficiency)));
            else
                clamped = lesser(greater(floor, clamped), splat(RB_BIN_ABSENT));
            integers found = RB_BIN_OF((integers)clamped);
            memcpy(bins + at, &found, sizeof found);
        }
    }
    if (mask_bits(ordinary) != ALL_LANES)
        return false;
    *total = next;
    return true;
}

/* All eight are loaded before any is counted. Where a host forbids a load to pass a store of unknown address,
 * as cloud hosts may, each would otherwise wait for the one before. */
RB_INLINE void count_line(uint64_t *counts, const uint64_t bins[LINE]) {
    uint64_t a = bins[0], b = bins[1], c = bins[2], d = bins[3], e = bins[4], f = bins[5], g = bins[6],
             h = bins[7];
    __asm__ volatile("" ::: "memory");
    counts[a]++, counts[b]++, counts[c]++, counts[d]++, counts[e]++, counts[f]++, counts[g]++, counts[h]++;
}

TARGET RB_INLINE void summarize(rb_roof roof, const char *intensity, const char *achieved, size_t count,
                                rb_summary *summary, bool is_float) {
    size_t tile_bytes = TILE * rb_item_size(is_float), whole_tiles = count - count % TILE;
    roofs wide = splat_roof(roof);
    tally total = {splat(summary->lowest), splat(summary->highest), 0, 0};
    for (int wary = 0; count >= TILE; count -= TILE, intensity += tile_bytes, achieved += tile_bytes) {
        _Alignas(RB_CACHE_LINE) uint64_t bins[TILE];
        if (wary || !summarize_tile(wide, intensity, achieved, &total, bins, true, is_float)) {
            summarize_tile(wide, intensity, achieved, &total, bins, false, is_float);
            wary = wary ? wary - 1 : WARY_TILES;
        }
        for (size_t line = 0; line < TILE; line += LINE) {
            /* Half of the prefetches fall here, so that memory stays busy during the counting. */
            prefetch_beyond(achieved, line, is_float);
            count_line(summary->bins, bins + line);
        }
    }
    summary->bounds[RB_BOUND_MEMORY] += whole_tiles - total.compute_bound - total.invalid;
    summary->bounds[RB_BOUND_COMPUTE] += total.compute_bound;
    summary->bounds[RB_BOUND_INVALID] += total.invalid;
    for (int lane = 0; lane < LANES; lane++) {
        summary->lowest = fmin(summary->lowest, total.lowest[lane]);
        summary->highest = fmax(summary->highest, total.highest[lane]);
    }
    rb_kernels_scalar.summarize[is_float](roof, intensity, achieved, count, summary);
}
