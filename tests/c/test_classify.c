/* Each kernel must give the scalar kernel's bits. An argument names the instruction set to expect. */
#include "check.h"
#include "classify/kernels.h"
#include "classify/place.h"

#include <fenv.h>
#include <float.h>
#include <math.h>
#include <string.h>

enum { MOST = (1 << 20) + 77, GUARD = 128, UNWRITTEN = 0xa5 };

static const rb_roof roof = {355.79e9, 83e9};

static uint64_t next_random(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state ^ state >> 29;
}

/* One value in `rarity` is an edge case or a random bit pattern, which takes in NaNs of any payload. */
static void fill(void *values, size_t count, bool is_float, double scale, unsigned rarity) {
    double ridge = roof.compute / roof.bandwidth;
    const double edges[] = {0,     -0.0,    INFINITY,     -INFINITY,           NAN,
                            -NAN,  -1,      DBL_TRUE_MIN, nextafter(ridge, 0), nextafter(ridge, 9),
                            ridge, DBL_MAX, roof.compute, FLT_TRUE_MIN,        1e-6};
    for (size_t at = 0; at < count; at++) {
        uint64_t pick = next_random() >> 8, bits = next_random();
        double value = ldexp(scale * (1 + (double)(bits >> 40) / (1 << 24)), (int)(bits >> 8 & 15) - 8);
        bool special = rarity && pick % rarity == 0;
        if (special)
            value = edges[(pick >> 20) % (sizeof edges / sizeof *edges)];
        if (special && pick >> 40 & 1 && pick >> 41 & 1)
            memcpy((char *)values + at * rb_item_size(is_float), &bits, rb_item_size(is_float));
        else if (is_float)
            ((float *)values)[at] = (float)value;
        else
            ((double *)values)[at] = value;
    }
}

static size_t padded(size_t count) {
    return (count * sizeof(double) / GUARD + 3) * GUARD;
}

/* The three arrays lie in one block with guards between them, so one comparison finds a stray write too. */
static char *classify_into_block(const rb_samples *samples, size_t count, size_t skew,
                                 rb_batch_options options) {
    char *block = aligned_alloc(GUARD, 3 * padded(count));
    CHECK(block);
    memset(block, UNWRITTEN, 3 * padded(count));
    char *start = block + GUARD + skew;
    rb_classify(roof, samples,
                (rb_results){(uint8_t *)start, start + padded(count), start + 2 * padded(count)}, options);
    CHECK(count == 0 || (uint8_t)start[count - 1] < RB_BOUND_COUNT);
    CHECK((uint8_t)start[count] == UNWRITTEN);
    return block;
}

static void compare(rb_batch_options options, size_t count, bool is_float, unsigned rarity, size_t skew) {
    /* Of exact size, so that AddressSanitizer sees a read past the end. */
    ptrdiff_t length = (ptrdiff_t)count, stride = (ptrdiff_t)rb_item_size(is_float);
    char *intensity = malloc(count * stride + !count), *achieved = malloc(count * stride + !count);
    fill(intensity, count, is_float, 4, rarity);
    fill(achieved, count, is_float, 1e11, rarity);
    rb_samples samples = {1, &length, {intensity, &stride, is_float}, {achieved, &stride, is_float}};
    rb_batch_options reference = {RB_ISA_SCALAR, 1};

    char *expected = classify_into_block(&samples, count, skew, reference);
    char *actual = classify_into_block(&samples, count, skew, options);
    CHECK(memcmp(expected, actual, 3 * padded(count)) == 0);

    static rb_summary expected_summary, actual_summary;
    rb_summarize(roof, &samples, &expected_summary, reference);
    rb_summarize(roof, &samples, &actual_summary, options);
    CHECK(memcmp(&expected_summary, &actual_summary, sizeof actual_summary) == 0);
    uint64_t binned = 0;
    for (int bin = 0; bin < RB_BIN_COUNT; bin++)
        binned += actual_summary.bins[bin];
    CHECK(binned == count);
    free(intensity), free(achieved), free(expected), free(actual);
}

static double random_significand(int bits) {
    return 1 + ldexp((double)(next_random() >> 11 >> (54 - bits)), 1 - bits);
}

/* A double of full length that lies within 2^-38 to 2^-53 of the middle between two floats, or on it. */
static double near_a_tie(int exponent) {
    double offset = ldexp((double)(next_random() >> 61) - 4, -40 - (int)(next_random() >> 60));
    return ldexp(random_significand(24) + 0x1p-24 + offset, exponent);
}

/* A kernel may work in floats if it can tell how the doubles would round. Random samples are seldom hard to
 * round, so here the roof is made to fit one sample, which fills a whole tile. */
static void test_floats_that_are_hard_to_round(rb_isa isa) {
    enum { COUNT = 64 };
    const int modes[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    for (int round = 0; round < 40000; round++) {
        int spread = round % 5 ? 16 : 256, exponents[3];
        for (int which = 0; which < 3; which++)
            exponents[which] = (int)((next_random() >> 32) % spread) - spread / 2;
        float one_intensity = (float)ldexp(random_significand(24), exponents[0]);
        float one_rate = (float)ldexp(random_significand(24), exponents[1]);
        /* The other modes round the other way at a float itself, and not between two. */
        int mode = round / 7 % 8 < 5 ? 0 : round / 7 % 8 - 4;
        double hard = near_a_tie(exponents[2]) - (mode ? ldexp(0x1p-24, exponents[2]) : 0);
        double peak = round % 2 ? hard : one_rate / hard, bandwidth = peak / one_intensity;
        const rb_roof roofs[] = {{peak * 3, bandwidth},
                                 {peak, bandwidth * 3},
                                 {peak, bandwidth},
                                 {nextafter(one_intensity * 3.0, INFINITY), 3}};
        rb_roof fitted = roofs[next_random() >> 62];
        if (!isnormal(fitted.compute) || !isnormal(fitted.bandwidth))
            continue;

        float intensity[COUNT], achieved[COUNT];
        for (int at = 0; at < COUNT; at++)
            intensity[at] = one_intensity, achieved[at] = one_rate;
        struct {
            uint8_t bound[COUNT];
            float peak[COUNT], efficiency[COUNT];
        } found[2];
        fesetround(modes[mode]);
        for (int which = 0; which < 2; which++) {
            rb_results to = {found[which].bound, found[which].peak, found[which].efficiency};
            rb_kernels_for(which ? isa : RB_ISA_SCALAR)
                ->classify[true](fitted, intensity, achieved, COUNT, to, false);
        }
        fesetround(FE_TONEAREST);
        CHECK(memcmp(&found[0], &found[1], sizeof found[0]) == 0);
    }
}

static void test_kernel(rb_isa isa) {
    for (int is_float = 0; is_float < 2; is_float++) {
        for (size_t count = 0; count < 200; count++)
            compare((rb_batch_options){isa, 1}, count, is_float, count % 3 ? 2 : 100, count % 8 * 8);
        const unsigned rarities[] = {0, 1, 40, 3000};
        for (int which = 0; which < 4; which++)
            compare((rb_batch_options){isa, which + 1}, 140001, is_float, rarities[which], 0);
        /* Long enough to bypass the cache, which only the aligned one may do. */
        compare((rb_batch_options){isa, 3}, MOST, is_float, 2000, 0);
        compare((rb_batch_options){isa, 2}, MOST, is_float, 2000, 8);
    }
    test_floats_that_are_hard_to_round(isa);
    printf("%s agrees with scalar\n", rb_isa_name(isa));
}

static void test_scalar_rules(void) {
    const double intensity[] = {1, 10, 0, INFINITY, NAN, -1, 1, 1},
                 achieved[] = {5, 50, 5, 200, 5, 5, -5, NAN};
    const double peaks[] = {10, 100, 0, 100, NAN, NAN, NAN, 10};
    const double efficiencies[] = {0.5, 0.5, NAN, 2, NAN, NAN, NAN, NAN};
    const uint8_t bounds[] = {0, 1, 0, 1, 2, 2, 2, 0};
    double peak[8], efficiency[8];
    uint8_t bound[8];
    rb_kernels_scalar.classify[false]((rb_roof){100, 10}, intensity, achieved, 8,
                                      (rb_results){bound, peak, efficiency}, false);
    CHECK(!memcmp(bound, bounds, sizeof bound) && !memcmp(peak, peaks, sizeof peak));
    CHECK(!memcmp(efficiency, efficiencies, sizeof efficiency));
}

static void test_a_roof_for_each_point(void) {
    /* An even mix of two precisions, a point that L2 binds, a copy, and a point that is marked invalid. */
    const double flops[] = {300, 100, 0, 1}, achieved[] = {30, 10, 0, 1};
    const double slow_share[] = {0.5, 1, 0, 1}, fast_share[] = {0.5, 0, 0, 0};
    const double l2_bytes[] = {3, 400, 40, 1}, l2_intensity[] = {100, 0.25, 0, 1};
    const double dram_bytes[] = {3, 10, 20, 1}, dram_intensity[] = {100, 10, 0, 1}, dram_rate = 2, nan = NAN;
    const rb_precision precisions[] = {{100, {fast_share, 1}}, {50, {slow_share, 1}}};
    const rb_level levels[] = {{40, {l2_intensity, 1}, {l2_bytes, 1}, {&nan, 0}, INFINITY, {&nan, 0}},
                               {10, {dram_intensity, 1}, {dram_bytes, 1}, {&dram_rate, 0}, 1, {&nan, 0}}};
    const uint8_t is_invalid[] = {0, 0, 0, 1}, bounds[] = {1, 0, 0, 2};
    for (int overlap = 0; overlap < 2; overlap++) {
        rb_points points = {4, {flops, 1}, {achieved, 1}, is_invalid, precisions, levels,
                            2, 2,          overlap,       NULL};
        uint8_t bound[4];
        int32_t precision[4], level[4];
        double intensity[4], peak[4], efficiency[4], distance[4], ideal[4];
        static rb_summary summary;
        rb_place(&points, (rb_placed){bound, precision, level, intensity, peak, efficiency, distance, ideal},
                 &summary);
        CHECK(!memcmp(bound, bounds, sizeof bound));
        CHECK(fabs(ideal[0] - (overlap ? 3 : 4.5)) < 1e-12 && precision[0] == 1);
        CHECK(level[1] == 0 && intensity[1] == 0.25 && efficiency[1] == 1 && distance[1] == 5);
        CHECK(level[2] == 1 && peak[2] == 0 && efficiency[2] == 0.2 && ideal[2] == 2);
        CHECK(isnan(peak[3]) && isnan(efficiency[3]) && isnan(ideal[3]));
        CHECK(summary.bounds[RB_BOUND_MEMORY] == 2 && summary.lowest == 0.2 && summary.highest == 1);
    }
}

int main(int argc, char **argv) {
    test_scalar_rules();
    test_a_roof_for_each_point();
    rb_isa selected;
    CHECK(unsetenv("ROOFBENCH_ISA") == 0 && rb_isa_select(&selected));
    CHECK(argc < 2 || strcmp(rb_isa_name(selected), argv[1]) == 0);
#ifdef __aarch64__
    CHECK(selected == RB_ISA_NEON);
#endif
#ifdef EMULATED_ISA
    test_kernel(EMULATED_ISA);
#else
    for (int isa = 0; isa < RB_ISA_COUNT; isa++)
        if (rb_isa_supported(isa) && (argc < 2 || isa == (int)selected))
            test_kernel(isa);
#endif
    return 0;
}
