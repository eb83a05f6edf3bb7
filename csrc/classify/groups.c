#include "classify/groups.h"

#include <math.h>
#include <stdlib.h>

enum { FIRST_TABLE_BITS = 12 };

/* Open addressing. A slot holds a group's number plus one. It stops as soon as it has found more
 * than `most` groups. */
static ptrdiff_t number_in_table(const uint64_t *keys, size_t count, uint32_t *groups, uint32_t *first_rows,
                                 int bits, size_t most) {
    size_t mask = ((size_t)1 << bits) - 1;
    uint32_t *slots = calloc(mask + 1, sizeof *slots), found = 0;
    if (!slots)
        return -1;
    for (size_t row = 0; row < count && found <= most; row++) {
        size_t at = keys[row] * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits);
        while (slots[at] && keys[first_rows[slots[at] - 1]] != keys[row])
            at = (at + 1) & mask;
        if (!slots[at]) {
            first_rows[found] = (uint32_t)row;
            slots[at] = ++found;
        }
        groups[row] = slots[at] - 1;
    }
    free(slots);
    return found;
}

ptrdiff_t rb_number_keys(const uint64_t *keys, size_t count, uint32_t *groups, uint32_t *first_rows) {
    /* Most tables have few names, and a table for every row would take longer to clear than to fill. */
    ptrdiff_t few = 1 << (FIRST_TABLE_BITS - 3);
    ptrdiff_t found = number_in_table(keys, count, groups, first_rows, FIRST_TABLE_BITS, (size_t)few);
    if (found <= few)
        return found;
    int bits = FIRST_TABLE_BITS;
    while (((size_t)1 << bits) < 2 * count)
        bits++;
    return number_in_table(keys, count, groups, first_rows, bits, count);
}

void rb_sum_groups(const uint32_t *groups, size_t count, const double *seconds, const double *ideal_seconds,
                   const double *efficiency, rb_group_sums *sums) {
    for (size_t row = 0; row < count; row++) {
        rb_group_sums *own = &sums[groups[row]];
        double taken = seconds[row], ideal = ideal_seconds[row];
        own->samples++;
        if (!isnan(ideal))
            own->ideal_seconds += ideal;
        if (!isnan(taken + ideal)) {
            own->timed++;
            own->seconds += taken;
            own->timed_ideal += ideal;
            own->seconds_to_gain += taken > ideal ? taken - ideal : 0;
        }
        if (!isnan(efficiency[row])) {
            own->with_efficiency++;
            own->efficiencies += efficiency[row];
        }
    }
}
