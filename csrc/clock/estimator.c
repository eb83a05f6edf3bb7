#include "clock/estimator.h"

#include <math.h>

static void sort(double *values, size_t count) {
    for (size_t next = 1; next < count; next++) {
        double value = values[next];
        size_t place = next;
        for (; place > 0 && values[place - 1] > value; place--)
            values[place] = values[place - 1];
        values[place] = value;
    }
}

static double mean(const double *values, size_t count) {
    double sum = 0;
    for (size_t index = 0; index < count; index++)
        sum += values[index];
    return sum / (double)count;
}

/* A minimum or a median would land on one of the clock's steps, which can be 32 cycles apart. */
double rb_interquartile_mean(double *values, size_t count) {
    sort(values, count);
    size_t cut = (count + 1) / 4;
    return mean(values + cut, count - 2 * cut);
}

/* Returns the cycles by which the long chain exceeds the short one. */
static double chain_cycles(const rb_clock *clock) {
    return ((RB_CHAIN_LONG - RB_CHAIN_SHORT) << clock->doublings) * clock->multiply_latency;
}

/* Trimming pulls a mean towards the nearest step, and samples whose period fits the clock's are all rounded
 * the same way. A step of the subject and a step of the chain allow for that. */
double rb_resolution(const rb_clock *clock, double ticks_per_cycle, double cycles) {
    return clock->step / ticks_per_cycle * hypot(1, cycles / chain_cycles(clock));
}

rb_round rb_reduce_round(const rb_clock *clock, const rb_sample *samples, size_t count) {
    double values[RB_MAX_ROUND_SAMPLES];
#define MIDDLE(into, expression)                                                                             \
    for (size_t index = 0; index < count; index++) {                                                         \
        const rb_sample *sample = &samples[index];                                                           \
        values[index] = (expression);                                                                        \
    }                                                                                                        \
    into = rb_interquartile_mean(values, count)

    rb_round round = {.ticks_per_cycle = 1};
    double stretch = 1 << clock->doublings;
    MIDDLE(double chain_short, sample->chain_short);
    if (clock->kind == RB_CLOCK_TIMESTAMP) {
        MIDDLE(double chain_long, sample->chain_long);
        round.ticks_per_cycle = (chain_long - chain_short) / chain_cycles(clock);
    }
    double cycles_per_tick = 1 / round.ticks_per_cycle;
    round.overhead = chain_short * cycles_per_tick - RB_CHAIN_SHORT * stretch * clock->multiply_latency;
    MIDDLE(round.difference, ((double)sample->subject_long - sample->subject_short) * cycles_per_tick);
    MIDDLE(round.subject_long, sample->subject_long * cycles_per_tick);
    for (int probe = 0; probe < RB_PROBE_COUNT; probe++) {
        MIDDLE(round.probes[probe], (sample->probes[probe] * cycles_per_tick - round.overhead) / stretch);
    }
#undef MIDDLE
    round.step = clock->step * cycles_per_tick;
    round.resolution = rb_resolution(clock, round.ticks_per_cycle, round.difference);
    return round;
}

/* The 97.5th percentile of Student's t. */
static double student_t(size_t freedom) {
    static const double table[] = {INFINITY, 12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31};
    return freedom < sizeof table / sizeof *table ? table[freedom] : 1.96 + 2.7 / (double)freedom;
}

/* The 20% trimmed mean, with the interval of Tukey and McLaughlin (1963). */
rb_estimate rb_combine(double *values, size_t count) {
    sort(values, count);
    size_t cut = count / 5, kept = count - 2 * cut;
    const double *middle = values + cut;
    rb_estimate estimate = {mean(middle, kept), INFINITY};
    if (kept < 2)
        return estimate;
    double low = middle[0], high = middle[kept - 1];
    double centre = (estimate.value * (double)kept + (low + high) * (double)cut) / (double)count;
    double squares = (double)cut * ((low - centre) * (low - centre) + (high - centre) * (high - centre));
    for (size_t index = 0; index < kept; index++)
        squares += (middle[index] - centre) * (middle[index] - centre);
    estimate.uncertainty = student_t(kept - 1) * sqrt(squares / (double)(kept * (kept - 1)));
    return estimate;
}

/* The reference chain itself can be off by this share, as the known-answer check shows. */
static const double CALIBRATION_ERROR = 0.003;
/* With this many, a visit that went wrong is trimmed away. */
enum { ENOUGH_VISITS = 5 };

rb_estimate rb_combine_visits(double *rounds, const size_t *sizes, size_t visit_count) {
    double means[RB_MAX_VISITS], within = 0, inverse_sizes = 0;
    size_t count = 0;
    for (size_t visit = 0; visit < visit_count; count += sizes[visit++]) {
        double *own = rounds + count;
        means[visit] = rb_combine(own, sizes[visit]).value;
        for (size_t index = 0; index < sizes[visit]; index++)
            within += (own[index] - means[visit]) * (own[index] - means[visit]);
        inverse_sizes += 1 / (double)sizes[visit];
    }
    rb_estimate estimate = rb_combine(rounds, count);
    double visits = (double)visit_count;
    if (visit_count >= ENOUGH_VISITS) {
        estimate.uncertainty = fmax(estimate.uncertainty, rb_combine(means, visit_count).uncertainty);
    } else if (visit_count > 1) {
        /* The variance between visits, by the method of moments. */
        double centre = mean(means, visit_count), between = 0;
        for (size_t visit = 0; visit < visit_count; visit++)
            between += (means[visit] - centre) * (means[visit] - centre) / (visits - 1);
        if (count > visit_count)
            between -= within / (double)(count - visit_count) * inverse_sizes / visits;
        estimate.uncertainty = hypot(estimate.uncertainty, 1.96 * sqrt(fmax(between, 0) / visits));
    }
    estimate.uncertainty = hypot(estimate.uncertainty, CALIBRATION_ERROR * estimate.value);
    return estimate;
}
