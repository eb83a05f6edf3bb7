"""Decides which edges get counters, and works out every block's count from those.

As much flows into a block as out of it, so the edges of a spanning tree need no counter (Knuth and Stevenson,
1973). The tree takes the edges that run most. A call leaves the function and its return enters it anew, so
exceptions, `longjmp` and `fork` keep the balance.
"""

import math
from collections.abc import Iterator, Sequence
from enum import IntEnum
from operator import itemgetter
from typing import NamedTuple

from roofbench._code.isa.flow import Control
from roofbench._code.isa.graph import NO_LOOP
from roofbench._code.x86.counting.routine import Routine
from roofbench._code.x86.counting.sites import Sites


class Place(IntEnum):
    """Where an edge's counter would go, relative to a block."""

    INSIDE = 0
    TAKEN = 1
    NEXT = 2
    ENTRY = 3
    NOWHERE = 4


class Edge(NamedTuple):
    cost: float  # of a counter on it
    source: int  # Block n begins at node 2n, and ends at the next. The last node is the world outside.
    target: int
    place: Place
    block: int


_TRIPS, _DEEPEST = 8, 6
# An edge's counter may have to spare the flags, and on a taken branch it needs a jump too.
_ON_EDGE, _ON_TAKEN, _RARELY = 1.25, 2.0, 0.5


class _Edges:
    def __init__(self, routine: Routine, sites: Sites, sampled: set[int]) -> None:
        self._graph = graph = routine.graph
        self._sites = sites
        self._outside = 2 * len(graph.starts)
        depths = (0 if loop == NO_LOOP else min(graph.loops[loop].depth, _DEEPEST) for loop in graph.loop_of)
        self._often = [_TRIPS**depth * (3 if block in sampled else 1) for block, depth in enumerate(depths)]
        self._callers = {block for block in routine.calls if graph.successors[block]}
        self._known = {graph.numbers[address] for address in routine.entries}
        self._arrivals = self._known | {graph.numbers[address] for address in routine.possible_entries}
        self._after_unpatched = {
            other for block in sites.in_original - self._callers for other in graph.successors[block]
        }

    def inside(self, block: int, *, is_probed: bool) -> Edge:
        cost = 0 if is_probed else math.inf if block in self._sites.in_original else self._often[block]
        return Edge(cost, 2 * block, 2 * block + 1, Place.INSIDE, block)

    def arriving(self) -> Iterator[Edge]:
        for block in self._arrivals:
            if block in self._sites.patches and block - 1 not in self._callers:
                yield Edge(
                    _ON_EDGE * min(self._often[block], 3), self._outside, 2 * block, Place.ENTRY, block
                )
            elif block not in self._sites.patches and block in self._known:
                yield Edge(math.inf, self._outside, 2 * block, Place.NOWHERE, block)

    def leaving(self, block: int) -> Iterator[Edge]:
        closing = self._graph.closings[block]
        if block in self._callers:
            yield from self._call(block)
        elif closing is None:
            yield self._branch(block, Place.NEXT, self._graph.ends[block], _ON_EDGE)
        elif closing.target is None:
            yield self._exit(block)
        elif closing.control is Control.CONDITIONAL:
            yield self._branch(block, Place.NEXT, self._graph.ends[block], _ON_EDGE / 2)
            yield self._branch(block, Place.TAKEN, closing.target, _ON_TAKEN / 2)
        else:
            yield self._branch(block, Place.TAKEN, closing.target, _ON_TAKEN)

    def _exit(self, block: int) -> Edge:
        return Edge(math.inf, 2 * block + 1, self._outside, Place.NOWHERE, block)

    def _call(self, block: int) -> Iterator[Edge]:
        after, cost = block + 1, _ON_EDGE * self._often[block]
        is_only_a_return = after not in self._arrivals and after not in self._after_unpatched
        if after not in self._sites.patches:  # The call is taken to return, since nothing could tell.
            yield Edge(math.inf, 2 * block + 1, 2 * after, Place.NOWHERE, block)
        elif block in self._sites.in_original and is_only_a_return:  # Its return has to stand for it.
            yield Edge(cost, 2 * block + 1, 2 * after, Place.ENTRY, after)
        else:
            yield self._exit(block)
            yield Edge(cost, self._outside, 2 * after, Place.ENTRY, after)

    def _branch(self, block: int, place: Place, address: int, factor: float) -> Edge:
        other = self._graph.numbers.get(address)
        if block not in self._sites.in_original:
            runs = (
                self._often[block] * _RARELY if other is None else min(self._often[block], self._often[other])
            )
            return Edge(
                factor * runs, 2 * block + 1, self._outside if other is None else 2 * other, place, block
            )
        # A patch counts all that passes it as arriving from outside.
        if other is None or (
            other in self._sites.patches and (other in self._arrivals or other - 1 in self._callers)
        ):
            return self._exit(block)
        return Edge(math.inf, 2 * block + 1, 2 * other, Place.NOWHERE, block)


def _edges(routine: Routine, sites: Sites, probed: set[int], sampled: set[int]) -> Iterator[Edge]:
    edges = _Edges(routine, sites, sampled)
    yield from edges.arriving()
    for block in routine.reachable:
        yield edges.inside(block, is_probed=block in probed)
        yield from edges.leaving(block)


class Network:
    def __init__(self, routine: Routine, sites: Sites, probed: set[int], sampled: set[int]) -> None:
        """`probed` are the blocks that are counted for free, and `sampled` those that are known to run."""
        self._node_count = 2 * len(routine.graph.starts) + 1
        self.tree: list[Edge] = []
        self.counted: list[Edge] = []
        roots = list(range(self._node_count))
        for edge in sorted(_edges(routine, sites, probed, sampled), key=itemgetter(0), reverse=True):
            one, other = edge.source, edge.target
            while roots[one] != one:
                roots[one] = one = roots[roots[one]]
            while roots[other] != other:
                roots[other] = other = roots[roots[other]]
            roots[one] = other
            (self.counted if one == other else self.tree).append(edge)

    def solve(self, measured: Sequence[int]) -> Iterator[tuple[Edge, int]]:
        """Yields each edge with its flow, given those of `counted`. A leaf's unknown edge must balance it."""
        outside = self._node_count - 1
        surplus, unknown, index_sums = ([0] * self._node_count for _ in range(3))
        for edge, flow in zip(self.counted, measured, strict=True):
            surplus[edge.target] += flow
            surplus[edge.source] -= flow
            yield edge, flow
        for index, edge in enumerate(self.tree):
            for node in (edge.source, edge.target):
                unknown[node] += 1
                index_sums[node] += index  # With one edge left, this is that edge's index.
        for node in range(outside):
            while unknown[node] == 1 and node != outside:
                edge = self.tree[index_sums[node]]
                other = edge.source + edge.target - node
                yield edge, surplus[node] if edge.source == node else -surplus[node]
                surplus[other] += surplus[node]
                index_sums[other] -= index_sums[node]
                unknown[other] -= 1
                unknown[node], node = 0, other
