/* The stall finder. It simulates all ranks by ASTRA-sim's rules for starting nodes, to see if they finish.
 *
 * A rank starts its ready nodes, lowest id first, whenever one of its nodes ends and their slots are free.
 * The caller supplies every duration, so there is no model of a network here. */
#ifndef ROOFBENCH_CHAKRA_STALLS_H
#define ROOFBENCH_CHAKRA_STALLS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A running node occupies a slot. A rank has one of each of the first three. */
enum { RB_SLOT_CPU, RB_SLOT_GPU, RB_SLOT_COMM, RB_SLOT_NONE, RB_SLOT_COUNT };

enum {
    RB_ACTION_TIMED,      /* ends after its duration */
    RB_ACTION_SKIPPED,    /* ends at once, but its dependents wait until another node of the rank ends */
    RB_ACTION_SEND,       /* ends after its duration, whether or not the receive has started */
    RB_ACTION_RECEIVE,    /* ends once a send on its channel has ended */
    RB_ACTION_COLLECTIVE, /* runs once its channel's members have all started one of the same signature */
};

enum { RB_NODE_WAITING, RB_NODE_READY, RB_NODE_STARTED, RB_NODE_DONE };

/* Nodes are numbered consecutively across all ranks. Every index must be in range, and a parent must be on
 * its child's rank. */
typedef struct {
    size_t rank_count, node_count, channel_count;
    const int64_t *rank_starts;   /* rank_count + 1 */
    const int64_t *parent_starts; /* node_count + 1, into parents */
    const int64_t *parents;
    const uint64_t *ids;
    const uint8_t *slots, *actions;
    const int32_t *channels, *signatures; /* read for communication only */
    const int64_t *member_counts;         /* by channel; read for collectives only */
    const double *durations;
} rb_stall_plan;

/* Fills `states` with the state of each node once nothing more can happen. The workload stalls if any is not
 * RB_NODE_DONE. Unless `turns` is NULL, it numbers the nodes that start, in their order. Returns false if
 * memory ran out. */
bool rb_find_stalls(const rb_stall_plan *plan, uint8_t *states, int64_t *turns);

#endif
