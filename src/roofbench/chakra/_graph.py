"""The dependency graph of a trace. Nodes are positions in the trace, not ids.

Everything here takes linear time and memory, and nothing recurses.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from roofbench._native import core
from roofbench.chakra._columns import Dependencies
from roofbench.chakra._edits import check_offsets

NO_NODE = -1

Indices = NDArray[np.int64]


class Graph(NamedTuple):
    """Node i waits for `parents[offsets[i]:offsets[i + 1]]`. An absent parent is NO_NODE."""

    offsets: Indices
    parents: Indices

    @classmethod
    def of(cls, dependencies: Dependencies, ids: ArrayLike) -> "Graph":
        """Looks up dependencies among the nodes' `ids`. `parents` runs parallel to `dependencies.ids`."""
        return cls(dependencies.offsets, find_ids(ids, dependencies.ids))

    def children(self) -> Indices:
        """Returns the waiting node for each entry of `parents`."""
        return np.repeat(np.arange(len(self.offsets) - 1, dtype=np.int64), np.diff(self.offsets))

    def with_edges(self, keep: ArrayLike) -> "Graph":
        """Keeps only the edges that a Boolean mask over `parents` marks."""
        mask = np.asarray(keep, bool)
        kept_before = np.zeros(len(mask) + 1, np.int64)
        np.cumsum(mask, out=kept_before[1:])
        return Graph(kept_before[self.offsets], self.parents[mask])

    def merged(self, other: "Graph") -> "Graph":
        """Gives each node its parents here, followed by those in another graph of the same nodes."""
        if not len(self.parents) or not len(other.parents):
            return self if len(self.parents) else other
        parents = np.empty(len(self.parents) + len(other.parents), np.int64)
        for graph, shifts in ((self, other.offsets[:-1]), (other, self.offsets[1:])):
            parents[np.arange(len(graph.parents)) + np.repeat(shifts, np.diff(graph.offsets))] = graph.parents
        return Graph(self.offsets + other.offsets, parents)

    def dependencies(self, ids: ArrayLike) -> Dependencies:
        """Returns the edges as `rewrite` takes them, given every node's id. Absent parents are left out."""
        graph = self.with_edges(self.parents != NO_NODE)
        return Dependencies(graph.offsets, np.asarray(ids, np.uint64)[graph.parents])


class Order(NamedTuple):
    """`reached` has each node after its parents. `unreached`, ascending, lie on a cycle or behind one."""

    reached: Indices
    unreached: Indices


class LongestPath(NamedTuple):
    """`nodes` runs from first to last. `finish` weighs the heaviest path to each node, or is NaN if none."""

    length: float
    nodes: Indices
    finish: NDArray[np.float64]


def find_ids(ids: ArrayLike, wanted: ArrayLike) -> Indices:
    """Returns the first position of each wanted id in `ids`, or NO_NODE."""
    return core.find_ids(np.ascontiguousarray(ids, np.uint64), np.ascontiguousarray(wanted, np.uint64))


def topological_order(graph: Graph) -> Order:
    """Ignores absent parents. If every parent comes before its children, the order is the trace's."""
    reached = core.graph_order(*_checked(graph))
    is_unreached = np.ones(len(graph.offsets) - 1, bool)
    is_unreached[reached] = False
    return Order(reached, np.flatnonzero(is_unreached))


def strong_components(graph: Graph) -> Indices:
    """Numbers the strongly connected components from 0, parents first, and returns each node's number.

    An edge lies on a cycle exactly if its ends have the same number.
    """
    return core.graph_components(*_checked(graph))


def longest_path(graph: Graph, weights: ArrayLike) -> LongestPath:
    """Finds the heaviest chain of reachable nodes, given a non-negative weight for each node."""
    each = np.ascontiguousarray(np.broadcast_to(weights, len(graph.offsets) - 1), np.float64)
    finish, nodes = core.graph_longest_path(*_checked(graph), each)
    return LongestPath(float(finish[nodes[-1]]) if len(nodes) else 0.0, nodes, finish)


def bypass(graph: Graph, keep: ArrayLike, *, limit: int = 16) -> tuple[Graph, NDArray[np.bool_]]:
    """Drops the nodes outside the mask `keep`. Their children inherit their parents, so a kept node waits for
    exactly the kept nodes that it did before. Absent and repeated parents are removed; positions stay.

    Dropping a node with m parents and n children turns m + n edges into m * n. So a node that would hand more
    than `limit` parents to several children stays, and the returned mask marks it as kept. The edges then
    grow at most `limit` times. Raises ValueError if dropped nodes alone form a cycle.
    """
    graph = _checked(graph)
    kept = np.array(np.broadcast_to(keep, len(graph.offsets) - 1), bool)
    order = topological_order(graph.with_edges(~kept[graph.parents]))
    if len(order.unreached):
        raise ValueError("the nodes to drop form a cycle")
    return Graph(*core.graph_bypass(*graph, order.reached, limit, kept.view(np.uint8))), kept


def _checked(graph: Graph) -> Graph:
    offsets, parents = (np.ascontiguousarray(array, np.int64) for array in graph)
    count = max(len(offsets) - 1, 0)
    check_offsets(offsets, count, parents)
    if len(parents) and not NO_NODE <= parents.min() <= parents.max() < count:
        raise ValueError(f"a parent is outside the graph's {count} nodes")
    return Graph(offsets, parents)
