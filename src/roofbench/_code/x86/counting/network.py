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
_ON_EDGE, _ON_TAKEN, _RARELY = 1.25, 2.0, 0.01


def _edges(routine: Routine, sites: Sites, probed: set[int], sampled: set[int]) -> list[Edge]:
    graph, outside = routine.graph, 2 * len(routine.graph.starts)
    depths = (0 if loop == NO_LOOP else min(graph.loops[loop].depth, _DEEPEST) for loop in graph.loop_of)
    often = [_TRIPS**depth * (3 if block in sampled else 1) for block, depth in enumerate(depths)]
    edges, returned_to = [], set()
    for block in routine.reachable:
        closing, out, runs = graph.closings[block], 2 * block + 1, often[block]
        can_count = block not in sites.in_original
        inside = 0 if block in probed else runs if can_count else math.inf
        edges.append(Edge(inside, 2 * block, out, Place.INSIDE, block))
        if closing and closing.control is Control.CALL and graph.successors[block]:
            returned_to.add(following := block + 1)
            if following not in sites.patches:  # The call is taken to return, since nothing could tell.
                edges.append(Edge(math.inf, out, 2 * following, Place.NOWHERE, block))
                continue
            edges.append(
                Edge(_ON_EDGE * runs, outside if can_count else out, 2 * following, Place.ENTRY, following)
            )
            if not can_count:
                continue
        ways = []
        if closing is None or closing.control is Control.CONDITIONAL:
            ways.append((Place.NEXT, graph.ends[block], _ON_EDGE))
        if closing and closing.target is not None:
            ways.append((Place.TAKEN, closing.target, _ON_TAKEN))
        if not ways:
            edges.append(Edge(math.inf, out, outside, Place.NOWHERE, block))
        for place, address, factor in ways:
            other = graph.numbers.get(address)
            share = (
                _RARELY if other is None and len(ways) > 1 else min(runs, often[other or block]) / len(ways)
            )
            cost = factor * share if can_count else math.inf
            edges.append(Edge(cost, out, outside if other is None else 2 * other, place, block))
    for address in routine.entries | routine.possible_entries:
        block = graph.numbers[address]
        if block in sites.patches and block not in returned_to:
            runs = often[block] if address == routine.start or not graph.loops else often[block] / _TRIPS
            edges.append(Edge(_ON_EDGE * min(runs, 3), outside, 2 * block, Place.ENTRY, block))
        elif block not in sites.patches and address in routine.entries:
            edges.append(Edge(math.inf, outside, 2 * block, Place.NOWHERE, block))
    return edges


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
