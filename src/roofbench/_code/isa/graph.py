"""A function's basic blocks, the edges between them, and its loops."""

from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from roofbench._code.isa.flow import Control, Located

NO_LOOP = -1


class Loop(NamedTuple):
    headers: list[int]  # the blocks by which it is entered; nearly always one
    blocks: list[int]  # in order, with those of the loops inside it
    parent: int
    depth: int  # from 1


class FlowGraph:
    """Blocks are numbered by address. A call ends its block, and is taken to return."""

    def __init__(
        self,
        span: range,
        branches: Sequence[Located],
        leaders: Collection[int] = (),
        indirect_jumps: Collection[int] = (),
        indirect_targets: Collection[int] | None = None,
    ) -> None:
        """Without `indirect_targets`, an indirect jump may go to any block that nothing else leads to."""
        ends = {branch.end: branch for branch in branches}
        found = {span.start, *leaders, *ends, *(branch.target or -1 for branch in branches)}
        self.starts = sorted(address for address in found if address in span)
        self.ends = [*self.starts[1:], span.stop]
        self.closings = [ends.get(end) for end in self.ends]
        self.numbers = numbers = {start: number for number, start in enumerate(self.starts)}
        self.successors: list[list[int]] = []
        for number, closing in enumerate(self.closings):
            goes_on = closing is None or closing.control in (Control.CALL, Control.CONDITIONAL)
            following = [number + 1] if goes_on and self.ends[number] in numbers else []
            if closing and closing.target in numbers:
                following.append(numbers[closing.target])
            self.successors.append(following)
        self.loops: list[Loop] = []
        self.loop_of = [NO_LOOP] * len(self.starts)
        """Each block's innermost loop."""
        if indirect_jumps or any(branch.target and branch.target < branch.end for branch in branches):
            self._find_loops(self._with_indirect_edges(indirect_jumps, indirect_targets))

    def block_at(self, address: int) -> int:
        return bisect_right(self.starts, address) - 1

    def innermost_loops(self) -> list[Loop]:
        parents = {loop.parent for loop in self.loops}
        return [loop for number, loop in enumerate(self.loops) if number not in parents]

    def _with_indirect_edges(
        self, jumps: Collection[int], targets: Collection[int] | None
    ) -> list[list[int]]:
        """The edges go through one more node, since an interpreter has hundreds of jumps and of targets."""
        hub, edges = len(self.starts), [*self.successors]
        for block in map(self.block_at, jumps):
            edges[block] = [hub]
        if targets is not None:
            return [*edges, [self.numbers[target] for target in targets]]
        reached = {0, *(other for following in self.successors for other in following)}
        return [*edges, [block for block in range(hub) if block not in reached]]

    def _find_loops(self, edges: list[list[int]]) -> None:
        """A loop is a strongly connected set. Those inside it remain so without the edges to its entries."""
        hub = len(self.starts)
        sources: list[list[int]] = [[] for _ in edges]
        for block, following in enumerate(edges):
            for other in following:
                sources[other].append(block)
        regions = [(set(range(len(edges))), NO_LOOP)]
        while regions:
            region, parent = regions.pop()
            for cycle in _cycles(region, edges):
                entries = [one for one in cycle if one == 0 or not cycle.issuperset(sources[one])]
                blocks = sorted(cycle - {hub})
                headers = sorted({*entries} - {hub}) or blocks[:1]
                depth = 1 if parent == NO_LOOP else self.loops[parent].depth + 1
                for block in blocks:
                    self.loop_of[block] = len(self.loops)
                regions.append((cycle - {hub, *headers}, len(self.loops)))
                self.loops.append(Loop(headers, blocks, parent, depth))


def _cycles(region: set[int], edges: list[list[int]]) -> Iterator[set[int]]:
    """Tarjan's strongly connected components, without recursion, leaving out single nodes on no cycle."""
    lowest: dict[int, int] = {}
    stack: list[int] = []
    finished = len(edges) + 1
    for root in sorted(region):
        if root in lowest:
            continue
        lowest[root] = 0
        stack.append(root)
        path = [(root, 0, iter(edges[root]))]
        while path:
            node, place, following = path[-1]
            for other in following:
                if other not in region:
                    continue
                if other not in lowest:
                    lowest[other] = len(stack)
                    path.append((other, len(stack), iter(edges[other])))
                    stack.append(other)
                    break
                lowest[node] = min(lowest[node], lowest[other])
            else:
                path.pop()
                if lowest[node] < place:
                    lowest[path[-1][0]] = min(lowest[path[-1][0]], lowest[node])
                    continue
                component = stack[place:]
                del stack[place:]
                for member in component:
                    lowest[member] = finished
                if len(component) > 1 or node in edges[node]:
                    yield set(component)
