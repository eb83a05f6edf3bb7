#include "chakra/stalls.h"

#include <stdlib.h>
#include <string.h>

enum { NO_NODE = -1 };

typedef struct {
    double time;
    uint64_t order;
    int64_t node;
} entry;

typedef struct {
    entry *entries;
    size_t size;
} heap;

typedef struct {
    heap ready[RB_SLOT_COUNT];
    bool busy[RB_SLOT_COUNT];
} rank_state;

/* A channel queues the started nodes that wait for a partner, and counts messages not yet received. */
typedef struct {
    int64_t first, last, waiting, delivered;
} channel_state;

typedef struct {
    const rb_stall_plan *plan;
    uint8_t *states;
    int64_t *turns, turn_count;
    int64_t *child_starts, *children;
    int64_t *blockers; /* for each node, the parents that have not ended */
    int64_t *next;     /* links a started node into its channel's queue, or into the list of skipped nodes */
    entry *ready_entries;
    rank_state *ranks;
    channel_state *channels;
    heap events;
    uint64_t event_count;
    double now;
} simulation;

static bool precedes(entry a, entry b) {
    return a.time < b.time || (a.time == b.time && a.order < b.order);
}

static void push(heap *queue, entry added) {
    size_t place = queue->size++;
    for (; place > 0 && precedes(added, queue->entries[(place - 1) / 2]); place = (place - 1) / 2)
        queue->entries[place] = queue->entries[(place - 1) / 2];
    queue->entries[place] = added;
}

static entry pop(heap *queue) {
    entry *entries = queue->entries;
    const entry first = entries[0], moved = entries[--queue->size];
    size_t place = 0;
    for (size_t child = 1; child < queue->size; place = child, child = 2 * child + 1) {
        if (child + 1 < queue->size && precedes(entries[child + 1], entries[child]))
            child++;
        if (!precedes(entries[child], moved))
            break;
        entries[place] = entries[child];
    }
    entries[place] = moved;
    return first;
}

static rank_state *rank_of(const simulation *s, int64_t node) {
    size_t low = 0, high = s->plan->rank_count;
    while (high - low > 1) {
        const size_t middle = low + (high - low) / 2;
        if (s->plan->rank_starts[middle] <= node)
            low = middle;
        else
            high = middle;
    }
    return &s->ranks[low];
}

static void end_after(simulation *s, int64_t node, double duration) {
    push(&s->events, (entry){s->now + duration, s->event_count++, node});
}

static void make_ready(simulation *s, rank_state *rank, int64_t node) {
    s->states[node] = RB_NODE_READY;
    push(&rank->ready[s->plan->slots[node]], (entry){0, s->plan->ids[node], node});
}

static void complete(simulation *s, rank_state *rank, int64_t node) {
    s->states[node] = RB_NODE_DONE;
    for (int64_t edge = s->child_starts[node]; edge < s->child_starts[node + 1]; edge++)
        if (--s->blockers[s->children[edge]] == 0)
            make_ready(s, rank, s->children[edge]);
}

static void enqueue(simulation *s, channel_state *channel, int64_t node) {
    s->next[node] = NO_NODE;
    if (channel->waiting++ == 0)
        channel->first = node;
    else
        s->next[channel->last] = node;
    channel->last = node;
}

static void deliver(simulation *s, channel_state *channel) {
    if (channel->waiting == 0 || channel->delivered == 0)
        return;
    channel->waiting--;
    channel->delivered--;
    end_after(s, channel->first, 0);
    channel->first = s->next[channel->first];
}

static void join_collective(simulation *s, int64_t node) {
    const rb_stall_plan *plan = s->plan;
    channel_state *channel = &s->channels[plan->channels[node]];
    enqueue(s, channel, node);
    if (channel->waiting != plan->member_counts[plan->channels[node]])
        return;
    for (int64_t member = channel->first; member != NO_NODE; member = s->next[member])
        if (plan->signatures[member] != plan->signatures[node])
            return;
    for (int64_t member = channel->first; member != NO_NODE; member = s->next[member])
        end_after(s, member, plan->durations[node]);
    channel->waiting = 0;
}

static void start(simulation *s, int64_t node) {
    const rb_stall_plan *plan = s->plan;
    s->states[node] = RB_NODE_STARTED;
    if (plan->actions[node] == RB_ACTION_COLLECTIVE) {
        join_collective(s, node);
    } else if (plan->actions[node] == RB_ACTION_RECEIVE) {
        enqueue(s, &s->channels[plan->channels[node]], node);
        deliver(s, &s->channels[plan->channels[node]]);
    } else {
        end_after(s, node, plan->durations[node]);
    }
}

static void start_ready_nodes(simulation *s, rank_state *rank) {
    int64_t skipped = NO_NODE;
    for (int slot = 0; slot < RB_SLOT_COUNT; slot++) {
        while (!rank->busy[slot] && rank->ready[slot].size > 0) {
            const int64_t node = pop(&rank->ready[slot]).node;
            if (s->turns)
                s->turns[node] = s->turn_count++;
            if (s->plan->actions[node] == RB_ACTION_SKIPPED) {
                s->next[node] = skipped;
                skipped = node;
            } else {
                rank->busy[slot] = slot != RB_SLOT_NONE;
                start(s, node);
            }
        }
    }
    for (; skipped != NO_NODE; skipped = s->next[skipped])
        complete(s, rank, skipped);
}

static void list_children(simulation *s) {
    const rb_stall_plan *plan = s->plan;
    const int64_t node_count = (int64_t)plan->node_count;
    for (int64_t edge = 0; edge < plan->parent_starts[node_count]; edge++)
        s->child_starts[plan->parents[edge]]++;
    for (int64_t node = 0; node < node_count; node++)
        s->child_starts[node + 1] += s->child_starts[node];
    for (int64_t node = 0; node < node_count; node++) {
        s->blockers[node] = plan->parent_starts[node + 1] - plan->parent_starts[node];
        for (int64_t edge = plan->parent_starts[node]; edge < plan->parent_starts[node + 1]; edge++)
            s->children[--s->child_starts[plan->parents[edge]]] = node;
    }
}

static void start_rank(simulation *s, size_t number) {
    rank_state *rank = &s->ranks[number];
    const int64_t first = s->plan->rank_starts[number], end = s->plan->rank_starts[number + 1];
    size_t capacities[RB_SLOT_COUNT] = {0};
    for (int64_t node = first; node < end; node++)
        capacities[s->plan->slots[node]]++;
    entry *room = s->ready_entries + first;
    for (int slot = 0; slot < RB_SLOT_COUNT; room += capacities[slot++])
        rank->ready[slot].entries = room;
    for (int64_t node = first; node < end; node++)
        if (s->blockers[node] == 0)
            make_ready(s, rank, node);
    start_ready_nodes(s, rank);
}

static void simulate(simulation *s) {
    const rb_stall_plan *plan = s->plan;
    memset(s->states, RB_NODE_WAITING, plan->node_count);
    list_children(s);
    for (size_t number = 0; number < plan->rank_count; number++)
        start_rank(s, number);
    while (s->events.size > 0) {
        const entry event = pop(&s->events);
        s->now = event.time;
        rank_state *rank = rank_of(s, event.node);
        rank->busy[plan->slots[event.node]] = false;
        complete(s, rank, event.node);
        start_ready_nodes(s, rank);
        if (plan->actions[event.node] == RB_ACTION_SEND) {
            s->channels[plan->channels[event.node]].delivered++;
            deliver(s, &s->channels[plan->channels[event.node]]);
        }
    }
}

bool rb_find_stalls(const rb_stall_plan *plan, uint8_t *states, int64_t *turns) {
    /* Each array has a spare entry, since calloc may return NULL for a size of zero. */
    const size_t nodes = plan->node_count + 1, edges = (size_t)plan->parent_starts[plan->node_count] + 1;
    simulation s = {
        .plan = plan,
        .states = states,
        .turns = turns,
        .child_starts = calloc(nodes, sizeof(int64_t)),
        .children = calloc(edges, sizeof(int64_t)),
        .blockers = calloc(nodes, sizeof(int64_t)),
        .next = calloc(nodes, sizeof(int64_t)),
        .ready_entries = calloc(nodes, sizeof(entry)),
        .ranks = calloc(plan->rank_count + 1, sizeof(rank_state)),
        .channels = calloc(plan->channel_count + 1, sizeof(channel_state)),
        .events.entries = calloc(nodes, sizeof(entry)),
    };
    void *blocks[] = {s.child_starts,  s.children, s.blockers, s.next,
                      s.ready_entries, s.ranks,    s.channels, s.events.entries};
    bool allocated = true;
    for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++)
        allocated = allocated && blocks[i] != NULL;
    if (allocated)
        simulate(&s);
    for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++)
        free(blocks[i]);
    return allocated;
}
