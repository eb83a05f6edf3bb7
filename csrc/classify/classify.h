/* Classifies arrays of samples under one roof. scalar.c states the rules.
 *
 * Results have the same bits whatever the instruction set, thread count or layout. Every function is
 * thread-safe and keeps no pointer after it returns. */
#ifndef ROOFBENCH_CLASSIFY_CLASSIFY_H
#define ROOFBENCH_CLASSIFY_CLASSIFY_H

#include "platform/isa.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { RB_BOUND_MEMORY, RB_BOUND_COMPUTE, RB_BOUND_INVALID, RB_BOUND_COUNT };
enum { RB_MAX_DIMENSIONS = 64 };

/* Both ceilings, and their ratio, are positive and finite. */
typedef struct {
    double compute, bandwidth;
} rb_roof;

/* Floats or doubles at any alignment. Strides are in bytes, and may be zero or negative. */
typedef struct {
    const char *data;
    const ptrdiff_t *strides;
    bool is_float;
} rb_operand;

typedef struct {
    int dimensions;
    const ptrdiff_t *shape;
    rb_operand intensity, achieved;
} rb_samples;

/* Packed arrays in row-major order that overlap nothing else. `peak` and `efficiency` hold floats if both
 * operands do, and otherwise doubles. Large batches are fastest if all three start on a cache line. */
typedef struct {
    uint8_t *bound;
    void *peak, *efficiency;
} rb_results;

/* Efficiencies are counted in bins that split each power of two evenly, and include their upper edge.
 * Bin 0 takes all up to 2^RB_LOWEST_OCTAVE, and RB_OVERFLOW_BIN all above 2^RB_HIGHEST_OCTAVE. */
enum {
    RB_BIN_BITS = 8,
    RB_LOWEST_OCTAVE = -40,
    RB_HIGHEST_OCTAVE = 24,
    RB_OVERFLOW_BIN = ((RB_HIGHEST_OCTAVE - RB_LOWEST_OCTAVE) << RB_BIN_BITS) + 1,
    RB_NO_EFFICIENCY_BIN,
    RB_BIN_COUNT
};

typedef struct {
    uint64_t bounds[RB_BOUND_COUNT];
    double lowest, highest; /* Efficiencies; +infinity and -infinity when no sample has one. */
    uint64_t bins[RB_BIN_COUNT];
} rb_summary;

typedef struct {
    rb_isa isa;  /* One that rb_isa_supported accepts. */
    int threads; /* At most this many; 0 for one on each allowed CPU. */
} rb_batch_options;

void rb_classify(rb_roof roof, const rb_samples *samples, rb_results results, rb_batch_options options);

/* Overwrites `summary`. Its memory does not grow with the samples. */
void rb_summarize(rb_roof roof, const rb_samples *samples, rb_summary *summary, rb_batch_options options);

#endif
