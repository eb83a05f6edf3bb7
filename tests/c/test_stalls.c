/* Random plans, whose end states must be consistent. Under the sanitizers, this also guards the heaps. */
#include "chakra/stalls.h"
#include "check.h"

enum { RANKS = 3, NODES_OF_A_RANK = 40, NODES = RANKS * NODES_OF_A_RANK, MOST_PARENTS = 2, PLANS = 2000 };
enum { MESSAGE_CHANNELS = 2, GROUP_CHANNEL = MESSAGE_CHANNELS };

static unsigned seed = 1;

static int64_t below(int64_t limit) {
    return rand_r(&seed) % limit;
}

static void check_random_plan(int64_t action_count) {
    int64_t rank_starts[RANKS + 1], parent_starts[NODES + 1] = {0}, parents[NODES * MOST_PARENTS];
    const int64_t member_counts[] = {[GROUP_CHANNEL] = RANKS};
    uint64_t ids[NODES];
    uint8_t slots[NODES], actions[NODES], states[NODES];
    int32_t channels[NODES], signatures[NODES];
    double durations[NODES];
    for (int rank = 0; rank <= RANKS; rank++)
        rank_starts[rank] = rank * NODES_OF_A_RANK;
    for (int node = 0; node < NODES; node++) {
        const int earlier = node % NODES_OF_A_RANK;
        parent_starts[node + 1] = parent_starts[node];
        for (int64_t left = earlier ? below(MOST_PARENTS + 1) : 0; left > 0; left--)
            parents[parent_starts[node + 1]++] = node - 1 - below(earlier);
        ids[node] = (uint64_t)below(1000);
        actions[node] = (uint8_t)below(action_count);
        slots[node] = actions[node] == RB_ACTION_RECEIVE ? RB_SLOT_NONE
                      : actions[node] >= RB_ACTION_SEND  ? RB_SLOT_COMM
                                                         : (uint8_t)below(RB_SLOT_NONE);
        channels[node] =
            actions[node] == RB_ACTION_COLLECTIVE ? GROUP_CHANNEL : (int32_t)below(MESSAGE_CHANNELS);
        signatures[node] = below(20) == 0;
        durations[node] = (double)below(4);
    }
    const rb_stall_plan plan = {RANKS, NODES,   GROUP_CHANNEL + 1, rank_starts, parent_starts, parents,  ids,
                                slots, actions, channels,          signatures,  member_counts, durations};
    int64_t turns[NODES];
    CHECK(rb_find_stalls(&plan, states, turns));
    for (int64_t node = 0; node < NODES; node++)
        for (int64_t edge = parent_starts[node]; edge < parent_starts[node + 1]; edge++)
            CHECK(states[node] < RB_NODE_STARTED || turns[parents[edge]] < turns[node]);

    int undelivered[MESSAGE_CHANNELS] = {0}, waiting[MESSAGE_CHANNELS] = {0}, collectives[RANKS] = {0};
    for (int node = 0; node < NODES; node++) {
        bool is_free = true;
        for (int64_t edge = parent_starts[node]; edge < parent_starts[node + 1]; edge++)
            is_free = is_free && states[parents[edge]] == RB_NODE_DONE;
        const bool is_done = states[node] == RB_NODE_DONE;
        CHECK(is_free == (states[node] != RB_NODE_WAITING));
        CHECK(is_done || action_count > RB_ACTION_SKIPPED);
        if (actions[node] == RB_ACTION_COLLECTIVE) {
            collectives[node / NODES_OF_A_RANK] += is_done;
        } else if (actions[node] == RB_ACTION_RECEIVE) {
            undelivered[channels[node]] -= is_done;
            waiting[channels[node]] += states[node] == RB_NODE_STARTED;
        } else {
            CHECK(states[node] != RB_NODE_STARTED);
            undelivered[channels[node]] += is_done && actions[node] == RB_ACTION_SEND;
        }
    }
    for (int channel = 0; channel < MESSAGE_CHANNELS; channel++)
        CHECK(undelivered[channel] == 0 || (undelivered[channel] > 0 && waiting[channel] == 0));
    for (int rank = 1; rank < RANKS; rank++)
        CHECK(collectives[rank] == collectives[0]);
}

int main(void) {
    for (int plan = 0; plan < PLANS; plan++)
        check_random_plan(1 + plan % (RB_ACTION_COLLECTIVE + 1));
    return 0;
}
