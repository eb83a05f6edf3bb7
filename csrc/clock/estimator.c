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

double rb_median(double *values, size_t count) {
    sort(values, count);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

double rb_interquartile_mean(double *values, size_t count) {
    sort(values, count);
    size_t cut = (count + 1) / 4;
    return mean(values + cut, count - 2 * cut);
}

/* Leaves out interrupted readings, but none that differs from the middle half by rounding alone. Those are
 * what makes the mean true: without them it leans towards the nearest step, the same way in every round. */
static double mean_of_readings(double *ticks, size_t count, double rounding) {
    sort(ticks, count);
    size_t cut = (count + 1) / 4, first = 0, end = count;
    while (ticks[first] < ticks[cut] - rounding)
        first++;
    while (ticks[end - 1] > ticks[count - 1 - cut] + rounding)
        end--;
    return mean(ticks + first, end - first);
}

/* This is the width of the gap that a duration typically falls into. It ignores the small gaps that a counter
 * leaves when its step is not a whole number of ticks. */
double rb_step_of_readings(double *ticks, size_t count) {
    sort(ticks, count);
    double widths = 0, squares = 0;
    for (size_t index = count / 8; index < count - count / 4; index++) {
        double gap = ticks[index + 1] - ticks[index];
        widths += gap, squares += gap * gap;
    }
    return widths > 0 ? squares / widths : 1;
}

/* Returns the multiplies by which the long chain exceeds the short one. */
static double chain_links(const rb_clock *clock) {
    return (RB_CHAIN_LONG - RB_CHAIN_SHORT) << clock->doublings;
}

/* Samples whose period fits a slow clock's are all rounded the same way. The subject's difference and the
 * chain's each have two roundings, with a variance of a sixth of a step squared. */
double rb_resolution(const rb_clock *clock, double ticks_per_cycle, double cycles) {
    double chain_cycles = chain_links(clock) * clock->multiply_latency;
    return 1.96 * sqrt(2.0 / 6) * rb_unaveraged_step(clock) / ticks_per_cycle *
           hypot(1, cycles / chain_cycles);
}

/* A cycle counter gives the latency itself. Otherwise additions, which take one cycle on every core, do. */
static double multiply_latency(const rb_clock *clock, double link_ticks, double addition_ticks) {
    if (clock->kind == RB_CLOCK_CYCLE_COUNTER)
        return round(link_ticks);
    if (!(addition_ticks > 0))
        return clock->multiply_latency;
    /* A sibling can slow the additions, which would pass for a faster multiplier. */
    return fmax(round(link_ticks / addition_ticks), fmax(clock->least_multiply_latency, 1));
}

rb_round rb_reduce_round(const rb_clock *clock, const rb_sample *samples, size_t count) {
    double values[RB_MAX_ROUND_SAMPLES];
    /* Each duration can be a step off, and the half allows for steps that are not whole ticks. */
#define MEAN(into, durations, expression)                                                                    \
    for (size_t index = 0; index < count; index++) {                                                         \
        const rb_sample *sample = &samples[index];                                                           \
        values[index] = (expression);                                                                        \
    }                                                                                                        \
    into = mean_of_readings(values, count, (durations + 0.5) * clock->step)

    double stretch = 1 << clock->doublings;
    MEAN(double chain_short, 1, sample->chain_short);
    MEAN(double chain_long, 1, sample->chain_long);
    MEAN(double additions, 1, sample->additions);
    MEAN(double difference, 2, (double)sample->subject_long - sample->subject_short);
    MEAN(double subject_long, 1, sample->subject_long);
    double link = (chain_long - chain_short) / chain_links(clock);
    double overhead = chain_short - RB_CHAIN_SHORT * stretch * link;
    double addition = additions ? (additions - overhead) / (RB_CHAIN_ADDITIONS * stretch) : 0;

    rb_round round = {.multiply_latency = multiply_latency(clock, link, addition)};
    round.ticks_per_cycle = clock->kind == RB_CLOCK_TIMESTAMP ? link / round.multiply_latency : 1;
    double cycles_per_tick = 1 / round.ticks_per_cycle;
    round.overhead = overhead * cycles_per_tick;
    round.difference = difference * cycles_per_tick;
    round.subject_long = subject_long * cycles_per_tick;
    for (int probe = 0; probe < RB_PROBE_COUNT; probe++) {
        MEAN(double ticks, 1, sample->probes[probe]);
        round.probes[probe] = (ticks - overhead) * cycles_per_tick / stretch;
    }
#undef MEAN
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
    return estimate;
}
