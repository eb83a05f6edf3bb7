#include "chakra/graph.h"

#include <stdlib.h>

static bool is_consecutive(const uint64_t *ids, size_t count) {
    for (size_t index = 1; index < count; index++)
        if (ids[index] != ids[0] + index)
            return false;
    return true;
}

/* Returns the slot that holds `id`, or the free one where it belongs. A slot holds a position plus one. */
static size_t *find_slot(size_t *slots, int bits, const uint64_t *ids, uint64_t id) {
    uint64_t hash = id * 0x9e3779b97f4a7c15u;
    size_t slot = (size_t)((hash ^ hash >> 32) * 0x9e3779b97f4a7c15u >> (64 - bits));
    while (slots[slot] && ids[slots[slot] - 1] != id)
        slot = (slot + 1) & (((size_t)1 << bits) - 1);
    return &slots[slot];
}

bool rb_find_ids(const uint64_t *ids, size_t count, const uint64_t *wanted, size_t wanted_count,
                 int64_t *positions) {
    if (is_consecutive(ids, count)) {
        for (size_t index = 0; index < wanted_count; index++)
            positions[index] =
                count && wanted[index] - ids[0] < count ? (int64_t)(wanted[index] - ids[0]) : RB_NO_NODE;
        return true;
    }
    int bits = 1;
    while ((size_t)1 << bits < count + count / 2 + 1)
        bits++;
    size_t *slots = calloc((size_t)1 << bits, sizeof *slots);
    if (!slots)
        return false;
    for (size_t index = count; index > 0; index--)
        *find_slot(slots, bits, ids, ids[index - 1]) = index;
    for (size_t index = 0; index < wanted_count; index++)
        positions[index] = (int64_t)*find_slot(slots, bits, ids, wanted[index]) - 1;
    free(slots);
    return true;
}

/* A step of a depth-first walk towards the parents: the node, and the next of its edges to follow. */
typedef struct {
    int64_t node, edge;
} step;

static step *new_path(rb_graph graph) {
    return malloc(((size_t)graph.count + 1) * sizeof(step));
}

int64_t rb_graph_order(rb_graph graph, int64_t *order) {
    /* A node counts as stuck while it is on the path, so that meeting it again marks a cycle. */
    enum { UNSEEN, STUCK, STARTED };
    uint8_t *state = calloc((size_t)graph.count + 1, 1);
    step *path = new_path(graph);
    int64_t reached = state && path ? 0 : -1;
    for (int64_t root = 0; reached >= 0 && root < graph.count; root++) {
        if (state[root] != UNSEEN)
            continue;
        int64_t depth = 0;
        state[root] = STUCK;
        path[depth++] = (step){root, graph.offsets[root]};
        while (depth > 0) {
            step *top = &path[depth - 1];
            if (top->edge == graph.offsets[top->node + 1]) {
                state[top->node] = STARTED;
                order[reached++] = top->node;
                depth--;
                continue;
            }
            int64_t parent = graph.parents[top->edge++];
            if (parent == RB_NO_NODE || state[parent] == STARTED)
                continue;
            if (state[parent] == STUCK)
                break; /* Every node on the path waits for it. */
            state[parent] = STUCK;
            path[depth++] = (step){parent, graph.offsets[parent]};
        }
    }
    free(state);
    free(path);
    return reached;
}

/* Gabow's path-based algorithm. While a node is open, its label holds its place in `open`, as -2 - place. */
int64_t rb_graph_components(rb_graph graph, int64_t *labels) {
    enum { UNSEEN = -1 };
    step *path = new_path(graph);
    int64_t *open = malloc(((size_t)graph.count + 1) * sizeof *open);
    int64_t *starts = malloc(((size_t)graph.count + 1) * sizeof *starts);
    int64_t found = path && open && starts ? 0 : -1, open_count = 0, start_count = 0;
    for (int64_t node = 0; node < graph.count; node++)
        labels[node] = UNSEEN;
    for (int64_t root = 0; found >= 0 && root < graph.count; root++) {
        int64_t depth = 0, next = root;
        do {
            if (next != RB_NO_NODE && labels[next] == UNSEEN) {
                labels[next] = -2 - open_count;
                starts[start_count++] = open_count;
                open[open_count++] = next;
                path[depth++] = (step){next, graph.offsets[next]};
            } else if (next != RB_NO_NODE && labels[next] < UNSEEN) {
                while (starts[start_count - 1] > -2 - labels[next])
                    start_count--;
            }
            for (; depth > 0 && path[depth - 1].edge == graph.offsets[path[depth - 1].node + 1]; depth--) {
                if (starts[start_count - 1] != -2 - labels[path[depth - 1].node])
                    continue;
                for (start_count--; open_count > starts[start_count];)
                    labels[open[--open_count]] = found;
                found++;
            }
            if (depth > 0)
                next = graph.parents[path[depth - 1].edge++];
        } while (depth > 0);
    }
    free(path);
    free(open);
    free(starts);
    return found;
}

void rb_graph_finish_times(rb_graph graph, const int64_t *order, int64_t reached, const double *weights,
                           double *finish, int64_t *previous) {
    for (int64_t position = 0; position < reached; position++) {
        int64_t node = order[position], latest = RB_NO_NODE;
        for (int64_t edge = graph.offsets[node]; edge < graph.offsets[node + 1]; edge++) {
            int64_t parent = graph.parents[edge];
            if (parent != RB_NO_NODE && (latest == RB_NO_NODE || finish[parent] > finish[latest]))
                latest = parent;
        }
        previous[node] = latest;
        finish[node] = weights[node] + (latest == RB_NO_NODE ? 0 : finish[latest]);
    }
}

int64_t rb_graph_follow(const int64_t *previous, int64_t last, int64_t *path) {
    int64_t length = 0;
    for (int64_t node = last; node != RB_NO_NODE; node = previous[node])
        path[length++] = node;
    return length;
}
