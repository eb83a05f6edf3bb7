/* Removes nodes from a graph without following any edge twice. A dropped node that only one edge leads to is
 * traversed in place. If several edges lead to it, its kept ancestors are listed once and reused. */
#include <stdlib.h>
#include <string.h>

#include "chakra/graph.h"

typedef struct {
    /* The node's kept ancestors are this range of the pool. */
    int64_t first, count;
    /* The last node that took this one as a parent, plus one. It filters out duplicate edges. */
    int64_t taken_by;
} node_state;

typedef struct {
    rb_graph graph;
    uint8_t *keep;
    /* How many edges need each dropped node: 0, 1, or 2 for more. */
    uint8_t *uses;
    node_state *nodes;
    int64_t *pending, *pool;
    size_t pool_size, pool_capacity;
} bypass;

static void count_uses(bypass *job, const int64_t *order) {
    rb_graph graph = job->graph;
    for (int64_t position = graph.count; position-- > 0;) {
        int64_t node = order[position];
        if (!job->keep[node] && job->uses[node] == 0)
            continue;
        for (int64_t edge = graph.offsets[node]; edge < graph.offsets[node + 1]; edge++) {
            int64_t parent = graph.parents[edge];
            if (parent != RB_NO_NODE && !job->keep[parent] && job->uses[parent] < 2)
                job->uses[parent]++;
        }
    }
}

static bool take(bypass *job, int64_t node, int64_t parent) {
    if (job->nodes[parent].taken_by == node + 1)
        return true;
    if (job->pool_size == job->pool_capacity) {
        int64_t *larger = realloc(job->pool, 2 * job->pool_capacity * sizeof *larger);
        if (!larger)
            return false;
        job->pool = larger;
        job->pool_capacity *= 2;
    }
    job->nodes[parent].taken_by = node + 1;
    job->nodes[node].count++;
    job->pool[job->pool_size++] = parent;
    return true;
}

/* Pushes the parents in reverse, so that they are popped in their original order. */
static size_t push_parents(bypass *job, int64_t node, size_t waiting) {
    for (int64_t edge = job->graph.offsets[node + 1]; edge-- > job->graph.offsets[node];)
        if (job->graph.parents[edge] != RB_NO_NODE)
            job->pending[waiting++] = job->graph.parents[edge];
    return waiting;
}

static bool list_ancestors(bypass *job, int64_t node) {
    job->nodes[node].first = (int64_t)job->pool_size;
    bool has_memory = true;
    for (size_t waiting = push_parents(job, node, 0); has_memory && waiting > 0;) {
        int64_t parent = job->pending[--waiting];
        if (job->keep[parent])
            has_memory = take(job, node, parent);
        else if (job->uses[parent] == 1)
            waiting = push_parents(job, parent, waiting);
        else
            for (int64_t index = 0; has_memory && index < job->nodes[parent].count; index++)
                has_memory = take(job, node, job->pool[job->nodes[parent].first + index]);
    }
    return has_memory;
}

static int64_t *collect(const bypass *job, int64_t *offsets) {
    int64_t count = job->graph.count;
    offsets[0] = 0;
    for (int64_t node = 0; node < count; node++)
        offsets[node + 1] = offsets[node] + (job->keep[node] ? job->nodes[node].count : 0);
    int64_t *parents = malloc(((size_t)offsets[count] + 1) * sizeof *parents);
    for (int64_t node = 0; parents && node < count; node++)
        memcpy(parents + offsets[node], job->pool + job->nodes[node].first,
               (size_t)(offsets[node + 1] - offsets[node]) * sizeof *parents);
    return parents;
}

int64_t *rb_graph_bypass(rb_graph graph, const int64_t *order, int64_t limit, uint8_t *keep,
                         int64_t *offsets) {
    size_t nodes = (size_t)graph.count + 1, edges = (size_t)graph.offsets[graph.count] + 1;
    bypass job = {.graph = graph,
                  .keep = keep,
                  .uses = calloc(nodes, 1),
                  .nodes = calloc(nodes, sizeof(node_state)),
                  .pending = malloc(edges * sizeof(int64_t)),
                  .pool = malloc(edges * sizeof(int64_t)),
                  .pool_capacity = edges};
    bool has_memory = job.uses && job.nodes && job.pending && job.pool;
    if (has_memory)
        count_uses(&job, order);
    for (int64_t position = 0; has_memory && position < graph.count; position++) {
        int64_t node = order[position];
        if (keep[node] || job.uses[node] > 1)
            has_memory = list_ancestors(&job, node);
        if (job.nodes[node].count > limit)
            keep[node] = 1;
    }
    int64_t *parents = has_memory ? collect(&job, offsets) : NULL;
    free(job.uses);
    free(job.nodes);
    free(job.pending);
    free(job.pool);
    return parents;
}
