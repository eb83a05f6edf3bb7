/* The runner's part in sampling: it goes from one block's rounds to the next one's without stopping. */
#ifndef ROOFBENCH_BLOCKS_RUNNER_ROUNDS_H
#define ROOFBENCH_BLOCKS_RUNNER_ROUNDS_H

#include <linux/perf_event.h>
#include <stddef.h>

#include "blocks/control.h"

/* Gives the block's data its start contents, whatever the block before it left there. */
static void write_lines(const rb_control *control, const rb_slot *slot) {
    for (uint32_t index = slot->first_line; index < slot->first_line + slot->line_count; index++) {
        const rb_restored_line *line = &control->restored[index];
        const uint64_t *contents = (const uint64_t *)((const char *)control + line->contents);
        for (size_t word = 0; word < RB_LINE_BYTES / sizeof *contents; word++)
            ((volatile uint64_t *)line->address)[word] = contents[word];
    }
}

/* Whether two loads collide in an L1 bank depends on which ways their lines happen to lie in. Pushing a
 * random number of other lines through each set gives every round a different arrangement. */
static void shuffle_cache_ways(const rb_control *control, uint64_t sets) {
    uint64_t random = rb_timestamp();
    for (; sets; sets &= sets - 1) {
        random = random * 6364136223846793005u + 1442695040888963407u;
        size_t extra = random >> 61, offset = (size_t)__builtin_ctzll(sets) * RB_LINE_BYTES;
        for (size_t page = 0; page < 15; page++)
            (void)*(const volatile uint8_t *)&control->evictors[page < 8 + extra ? page : 0][offset];
    }
}

static void fetch_written_lines(const rb_control *control) {
    for (uint64_t index = 0; index < control->fetched_count; index++)
        (void)*(const volatile uint8_t *)control->fetched[index];
}

static void time_both_lengths(const void *context, rb_sample *sample) {
    rb_control *control = (rb_control *)context;
    const rb_slot *slot = &control->slots[control->current_slot];
    const rb_placement *placement = &slot->placements[slot->rounds_done];
    if (placement->long_routine) {
        /* Both lengths lose the same iterations, so their difference is exact. */
        uint32_t seed = rb_sampler_random(&control->sampler);
        control->trip_random = seed;
        sample->subject_short = ((rb_routine *)placement->short_routine)();
        control->trip_random = seed;
        sample->subject_long = ((rb_routine *)placement->long_routine)();
    } else {
        sample->subject_short = sample->subject_long = 0;
    }
}

/* Times all of a round's samples as one subject, with only the queue probe between them. `last` is the last.
 */
static void time_whole_round(const void *context, rb_sample *last) {
    const rb_control *control = context;
    const rb_sampler *sampler = &control->sampler;
    for (rb_sample *sample = last + 1 - control->slots[control->current_slot].sample_count; sample < last;
         sample++) {
        time_both_lengths(control, sample);
        sample->probes[RB_PROBE_QUEUE] = rb_time_queue(sampler->counter, sampler->gate.queued_stores);
    }
    time_both_lengths(control, last);
}

static bool take_round(rb_control *control, rb_slot *slot) {
    rb_sampler *sampler = &control->sampler;
    rb_sample *samples = slot->samples[slot->rounds_done];
    uint32_t count = slot->sample_count;
    if (!slot->shares_references) {
        for (rb_sample *sample = samples; sample < samples + count; sample++)
            if (!rb_sampler_take(sampler, time_both_lengths, control, sample))
                return false;
        return true;
    }
    rb_sample *last = &samples[count - 1];
    if (!rb_sampler_take(sampler, time_whole_round, control, last))
        return false;
    /* No other sample outvotes a chain that was disturbed, so the chain before the round stands in for it. */
    uint32_t before = sampler->chains[1];
    if (last->chain_long > before + before / 128)
        last->chain_long = before;
    for (rb_sample *sample = samples; sample < last; sample++) {
        for (int probe = 0; probe < RB_THROUGHPUT_PROBES; probe++)
            sample->probes[probe] = last->probes[probe];
        sample->chain_short = last->chain_short, sample->chain_long = last->chain_long;
        sample->additions = last->additions;
    }
    return true;
}

/* The kernel can move the event to another counter, or off them all, whenever it schedules this process. A
 * round in which it moves reads another counter, and its reference chain shows that. */
static bool find_counter(rb_control *control) {
    uint32_t index = 0;
    if (control->use_counter)
        index = ((const volatile struct perf_event_mmap_page *)control->counter_page)->index;
    control->sampler.counter = index ? (int32_t)index - 1 : RB_NO_COUNTER;
    return index || !control->use_counter;
}

/* Once the deadline has passed, a slot ends as soon as it finds the gate closed. */
static bool take_rounds(rb_control *control, rb_slot *slot) {
    rb_sampler *sampler = &control->sampler;
    sampler->gate = slot->gate;
    write_lines(control, slot);
    for (; slot->rounds_done < slot->round_count && rb_sampler_unthrottle(sampler); slot->rounds_done++) {
        if (!find_counter(control))
            return false;
        shuffle_cache_ways(control, slot->shuffled_sets);
        if (RB_WRITES_BYPASS_CACHE)
            fetch_written_lines(control);
        if (!take_round(control, slot))
            break;
    }
    return true;
}

/* Returns false if the cycle counter is lost. */
static bool rb_run_sampling_job(rb_control *control) {
    rb_sampler *sampler = &control->sampler;
    control->current_slot = control->checks_done = 0;
    for (uint32_t index = 0; index < control->slot_count; index++)
        control->slots[index].rounds_done = 0;
    if (!find_counter(control))
        return false;
    uint64_t start = rb_timestamp();
    sampler->deadline = start + control->max_wait_ticks;
    rb_sampler_time_chain(sampler);
    rb_sampler_probe(sampler);
    while (control->job == RB_JOB_CHECK_CLOCK &&
           control->checks_done < RB_CHECK_ROUNDS * RB_CHECK_ROUND_SAMPLES &&
           rb_sampler_take(sampler, rb_sample_additions, sampler, &control->checks[control->checks_done]))
        control->checks_done++;
    for (; control->current_slot < control->slot_count; control->current_slot++)
        if (!take_rounds(control, &control->slots[control->current_slot]))
            return false;
    control->elapsed = rb_timestamp() - start;
    return true;
}

#endif
