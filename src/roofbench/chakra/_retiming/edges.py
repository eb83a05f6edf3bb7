"""Finds the critical path through a rank's dependencies, and removes nodes from them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from roofbench.chakra._graph import NO_NODE, Graph, bypass, find_ids, longest_path, topological_order
from roofbench.chakra._trace import Trace

# Dropping a node multiplies its parents by its children. It stays if that would exceed both of these limits.
_MOST_EDGES, _LEAST_GROWTH = 1 << 26, 16


class Edges(NamedTuple):
    data: Graph
    control: Graph

    @classmethod
    def if_valid(cls, trace: Trace, ids: NDArray[np.uint64]) -> "Edges | None":
        """Returns None unless ids are unique, every parent exists, and every node can start."""
        if not (ids[1:] > ids[:-1]).all() and (find_ids(ids, ids) != np.arange(len(ids))).any():
            return None
        data, control = Graph.of(trace.dependencies("data"), ids), Graph.of(trace.dependencies("ctrl"), ids)
        graph = data.merged(control)
        is_broken = NO_NODE in graph.parents or len(topological_order(graph).unreached)
        return None if is_broken else cls(data, control)

    def has_parents(self) -> NDArray[np.bool_]:
        return np.diff(self.data.offsets + self.control.offsets) > 0

    def critical_path(self, durations: NDArray[np.float64]) -> float:
        return longest_path(self.data.merged(self.control), durations).length

    def without(self, dropped: NDArray[np.bool_]) -> tuple["Edges", NDArray[np.bool_]]:
        """Returns the remaining edges and a mask of the kept nodes. Inherited edges are data dependencies."""
        stays = ~(dropped[self.control.parents] | dropped[self.control.children()])
        graph = self.data.merged(self.control.with_edges(~stays))
        growth = max(_LEAST_GROWTH, _MOST_EDGES // max(len(graph.parents), 1))
        graph, keep = bypass(graph, ~dropped, limit=growth)
        return Edges(graph, self.control.with_edges(stays)), keep
