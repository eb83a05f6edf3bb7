/* Dependency graphs. Every routine takes linear time and memory, and none recurses. Those that return false
 * or a negative count ran out of memory. */
#ifndef ROOFBENCH_CHAKRA_GRAPH_H
#define ROOFBENCH_CHAKRA_GRAPH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { RB_NO_NODE = -1 };

/* Node i waits for parents[offsets[i]] up to parents[offsets[i + 1]]. `offsets` ascends from 0. A parent is
 * below `count`, or is RB_NO_NODE, which is ignored. */
typedef struct {
    int64_t count;
    const int64_t *offsets, *parents;
} rb_graph;

/* Finds the first position of each wanted id in `ids`, or RB_NO_NODE. */
bool rb_find_ids(const uint64_t *ids, size_t count, const uint64_t *wanted, size_t wanted_count,
                 int64_t *positions);

/* Fills `order` with the nodes that can start, each after its parents, and returns how many they are. The
 * others lie on a cycle or behind one. If every parent precedes its children, the order is 0, 1, 2 and so on.
 */
int64_t rb_graph_order(rb_graph graph, int64_t *order);

/* Labels the strongly connected components from 0, parents' components first. Returns their number. */
int64_t rb_graph_components(rb_graph graph, int64_t *labels);

/* For each node in `order`, which rb_graph_order made, sets the weight of the heaviest path that ends with
 * it, and its parent on that path or RB_NO_NODE. Other nodes' entries are left alone. */
void rb_graph_finish_times(rb_graph graph, const int64_t *order, int64_t reached, const double *weights,
                           double *finish, int64_t *previous);

/* Fills `path` with `last`, its `previous` node, and so on. Returns their number. */
int64_t rb_graph_follow(const int64_t *previous, int64_t last, int64_t *path);

/* Gives each kept node the kept nodes that it waits for, directly or through dropped ones alone, once each.
 *
 * A dropped node with m parents and n children would turn m + n edges into m * n. So one that would hand more
 * than `limit` parents to more than one child is marked in `keep`, and the result has at most `limit` times
 * the edges.
 *
 * `order` lists every node, after its dropped parents. `offsets` gets count + 1 entries, with no parents for
 * the nodes that are dropped. Returns the parents, which the caller frees, or NULL. */
int64_t *rb_graph_bypass(rb_graph graph, const int64_t *order, int64_t limit, uint8_t *keep,
                         int64_t *offsets);

#endif
