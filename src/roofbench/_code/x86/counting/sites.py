"""Chooses where the original function jumps to its copy."""

from bisect import bisect_left
from typing import NamedTuple

from roofbench._code.isa.flow import Control
from roofbench._code.x86.counting.routine import Routine

JUMP_BYTES, SHORT_JUMP_BYTES = 5, 2


class Sites(NamedTuple):
    patches: dict[int, int | None]
    """For each patched block, the address of its trampoline if only a short jump fits."""
    sizes: dict[int, int]
    """The bytes that each patched block gives up, with the trampolines that it holds."""
    in_original: set[int]
    """The blocks that run unpatched, on the way from an entry to a patch."""


class _Chooser:
    def __init__(self, routine: Routine) -> None:
        self._points, self._graph, self._reachable = routine.fixed_points, routine.graph, routine.reachable
        self.sites = Sites({}, {}, set())

    def _room(self, block: int) -> int:
        start, closing = self._graph.starts[block], self._graph.closings[block]
        if closing and closing.address == start and closing.control <= Control.CALL:
            return 0  # Calls and traps run in the original.
        return self._points[bisect_left(self._points, start + 1)] - start

    def _trampoline(self, origin: int) -> int | None:
        """A patched block has room to spare, since nothing runs the rest of it."""
        for point in self._points[
            bisect_left(self._points, origin - 192) : bisect_left(self._points, origin + 128)
        ]:
            donor = self._graph.numbers.get(point)
            if donor not in self._reachable or donor in self.sites.in_original:
                continue
            used = self.sites.sizes.get(donor, JUMP_BYTES)
            if -128 <= point + used - origin < 128 and used + JUMP_BYTES <= self._room(donor):
                self.sites.patches[donor], self.sites.sizes[donor] = None, used + JUMP_BYTES
                return point + used
        return None

    def patch(self, block: int) -> bool:
        if block in self.sites.patches:
            return True
        room = self._room(block)
        if room >= JUMP_BYTES:
            self.sites.patches[block], self.sites.sizes[block] = None, JUMP_BYTES
        elif room >= SHORT_JUMP_BYTES and (
            place := self._trampoline(self._graph.starts[block] + SHORT_JUMP_BYTES)
        ):
            self.sites.patches[block], self.sites.sizes[block] = place, room
        return block in self.sites.patches


def choose_sites(routine: Routine) -> Sites:
    """Patches the entries and the returns from calls; and the loops, for a thread that is already in one."""
    graph, chooser = routine.graph, _Chooser(routine)
    returns = (block + 1 for block in routine.calls if graph.successors[block])
    pending = sorted({*map(graph.numbers.__getitem__, routine.entries), *returns}, reverse=True)
    while pending:
        block = pending.pop()
        if block not in chooser.sites.in_original and not chooser.patch(block):
            chooser.sites.in_original.add(block)
            pending += graph.successors[block]
    headers = (graph.starts[block] for loop in graph.loops for block in loop.headers)
    for address in sorted({*headers, *routine.possible_entries} & {*routine.fixed_points}):
        block = graph.numbers[address]
        if block in routine.reachable and block not in chooser.sites.in_original:
            chooser.patch(block)
    return chooser.sites
