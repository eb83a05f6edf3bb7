/* Places points that each have a roof of their own, from several precisions and memory levels.
 *
 * scalar.c states the rules. Both functions are thread-safe and keep no pointer after they return. */
#ifndef ROOFBENCH_CLASSIFY_PLACE_H
#define ROOFBENCH_CLASSIFY_PLACE_H

#include "classify/classify.h"

/* A figure for each point, or with a step of 0 one for all. NaN means that it is not known. */
typedef struct {
    const double *values;
    size_t step;
} rb_figures;

/* A compute ceiling, and the share of each point's FLOPs that it serves. */
typedef struct {
    double peak;
    rb_figures share;
} rb_precision;

/* A bandwidth ceiling, and each point's traffic there. Its bytes and their rate matter only to a point
 * without FLOPs. */
typedef struct {
    double bandwidth;
    rb_figures intensity, bytes, byte_rate;
    double read_bandwidth;   /* The ceiling of the loads alone; infinite if it is not known. */
    rb_figures loaded_share; /* The part of the traffic that is loads. */
} rb_level;

/* There is at least one precision and one level, and the levels are in order from the fastest. */
typedef struct {
    size_t count;
    rb_figures flops, achieved;
    const uint8_t *is_invalid; /* Marks points that get no place whatever their figures; may be NULL. */
    const rb_precision *precisions;
    const rb_level *levels;
    int32_t precision_count, level_count;
    bool precisions_overlap; /* Otherwise they take turns on one unit, and their times add up. */
    const uint8_t *overlaps; /* Marks points whose precisions overlap in any case; may be NULL. */
} rb_points;

/* Each array has room for every point. */
typedef struct {
    uint8_t *bound;
    int32_t *precision, *level; /* The index of the ceiling of each kind that takes longest. */
    double *intensity;          /* At that level. */
    double *peak, *efficiency, *distance_to_ridge, *ideal_seconds;
} rb_placed;

/* Also overwrites `summary`, unless that is NULL. */
void rb_place(const rb_points *points, rb_placed placed, rb_summary *summary);

typedef struct {
    uint8_t bound;
    double peak, efficiency, distance_to_ridge;
} rb_point;

/* What rb_classify gives for one sample, and its distance to the ridge. */
rb_point rb_classify_one(rb_roof roof, double intensity, double achieved);

#endif
