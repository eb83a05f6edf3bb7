"""Writes a function's copy, with its counters, and the patches that lead to it.

The copy is assembled as if it lay at the function's own address, and the tracer adjusts the distances between
the two. csrc/sampling/protocol.h defines what it gets.
"""

import math
import struct
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from enum import IntEnum

from roofbench._code.isa.flow import Control, Located
from roofbench._code.x86.counting import added_code
from roofbench._code.x86.counting.added_code import Added
from roofbench._code.x86.counting.liveness import place_for_increment
from roofbench._code.x86.counting.network import Place
from roofbench._code.x86.counting.probes import Probe
from roofbench._code.x86.counting.routine import Routine
from roofbench._code.x86.counting.sites import JUMP_BYTES, SHORT_JUMP_BYTES, Sites
from roofbench._code.x86.registers import RCX

_LANDMARK, _PROBE, _DISTANCE = struct.Struct("<IiHBB"), struct.Struct("<IHH"), struct.Struct("<i")
_LINE_BYTES = 64
_JUMP, _SHORT_JUMP, _BREAKPOINT = b"\xe9", b"\xeb", b"\xcc"
_NOPS = (
    "",
    "90",
    "6690",
    "0f1f00",
    "0f1f4000",
    "0f1f440000",
    "660f1f440000",
    "0f1f8000000000",
    "0f1f840000000000",
)


class _Role(IntEnum):
    BYPASSED = 0
    IN_USE = 1
    OVERWRITTEN = 2
    TRAMPOLINE = 3


class Assembler:
    def __init__(
        self,
        routine: Routine,
        sites: Sites,
        counters: Mapping[tuple[Place, int], int],
        probes: Sequence[tuple[Probe, int]],
        repeats: Mapping[int, int],
    ) -> None:
        """Each probe comes with its first counter. `repeats` has a counter for each `rep` by its address."""
        self._routine, self._graph, self._sites = routine, routine.graph, sites
        self._counters, self._probes, self._repeats = counters, probes, repeats
        self._probe_of = {block: number for number, (one, _) in enumerate(probes, 1) for block in one.blocks}
        self._relative = routine.relative_fields
        self._code, self._landmarks = bytearray(), bytearray()
        self._fixups: list[int] = []
        self._labels: dict[object, int] = {}
        self._references: list[tuple[int, object]] = []
        self._side_paths: list[tuple[int, int]] = []
        self.added_cost: dict[tuple[Place, int], int] = {}
        """The jumps and pieces of added code on each edge."""

    def assemble(self, hottest: int, counters_end: int) -> bytes:
        """The block `hottest` keeps its place in its line of code. Returns an `rb_definition`."""
        graph, blocks = self._graph, sorted(self._routine.reachable)
        short_loops = {loop.blocks[0]: loop.blocks[-1] for loop in graph.innermost_loops()}
        line_offset = None
        for block in blocks:
            if block in self._sites.patches and not self._is_fallen_into(block):
                self._entry(block)
            if block == hottest:
                line_offset = (graph.starts[block] - len(self._code)) % _LINE_BYTES
            elif block in short_loops and block in self._probe_of and line_offset is not None:
                self._align(block, short_loops[block], line_offset)
            self._block(block)
        for block, target in self._side_paths:
            self._labels[Place.TAKEN, block] = len(self._code)
            self._edge(Place.TAKEN, block, target)
            self._jump(target, self._probe_at(target))
        for block in self._sites.patches:
            self._charge((Place.ENTRY, block), 1)
            if self._is_fallen_into(block) and self._has_code(Place.ENTRY, block, graph.starts[block]):
                self._entry(block)
                self._jump(graph.starts[block], self._probe_of.get(block, 0))
        for field, label in self._references:
            _DISTANCE.pack_into(self._code, field, self._labels[label] - field - 4)
        return self._definition(line_offset or 0, counters_end)

    def _is_fallen_into(self, block: int) -> bool:
        closing = self._graph.closings[block - 1]
        if block - 1 in self._sites.in_original:
            return False
        return block - 1 in self._routine.reachable and (
            not closing or closing.control is Control.CONDITIONAL
        )

    def _probe_at(self, address: int) -> int:
        return self._probe_of.get(self._graph.numbers.get(address, -1), 0)

    def _mark(self, original: int, probe: int, *, is_verbatim: bool = False, stack_shift: int = 0) -> None:
        offset = original - self._routine.start
        self._landmarks += _LANDMARK.pack(len(self._code), offset, probe, is_verbatim, stack_shift)

    def _charge(self, edge: tuple[Place, int], pieces: int) -> None:
        self.added_cost[edge] = self.added_cost.get(edge, 0) + pieces

    def _add(self, added: Added, original: int, edge: tuple[Place, int], before: int, after: int) -> None:
        """`before` and `after` are the probes that are open."""
        self._charge(edge, len(added))
        for part in added:
            self._mark(original, after if part.follows_update else before, stack_shift=part.stack_shift)
            self._code += part.code

    def _align(self, first: int, last: int, line_offset: int) -> None:
        """Pads a short loop only if it would span more lines than the original."""
        start, size = self._graph.starts[first], self._graph.ends[last] - self._graph.starts[first]
        here = (line_offset + len(self._code)) % _LINE_BYTES
        if (here + size - 1) // _LINE_BYTES > (start % _LINE_BYTES + size - 1) // _LINE_BYTES:
            whole, rest = divmod(_LINE_BYTES - here, len(_NOPS) - 1)
            self._mark(start, self._probe_of[first])
            self._code += bytes.fromhex(_NOPS[-1] * whole + _NOPS[rest])

    def _copy(self, start: int, end: int, probe: int) -> None:
        if start == end:
            return
        self._mark(start, probe, is_verbatim=True)
        shift = len(self._code) - start
        self._code += self._routine.code[start - self._routine.start : end - self._routine.start]
        for field in self._relative[bisect_left(self._relative, start) : bisect_left(self._relative, end)]:
            (distance,) = _DISTANCE.unpack_from(self._code, field + shift)
            _DISTANCE.pack_into(self._code, field + shift, distance - shift - self._routine.start)
            self._fixups.append(field + shift)

    def _to_original(self, opcode: bytes, address: int) -> None:
        self._code += opcode
        self._fixups.append(len(self._code))
        self._code += _DISTANCE.pack(address - self._routine.start - len(self._code) - 4)

    def _branch(self, short: bytes, long: bytes, target: int, label: object = None) -> None:
        label = label or self._graph.numbers.get(target)
        if label is None:
            self._to_original(long, target)
        elif (back := self._labels.get(label, -math.inf) - len(self._code) - SHORT_JUMP_BYTES) >= -128:
            self._code += short + struct.pack("b", int(back))
        else:
            self._code += long + bytes(4)
            self._references.append((len(self._code) - 4, label))

    def _jump(self, target: int, probe: int) -> None:
        self._mark(target, probe)
        self._branch(_SHORT_JUMP, _JUMP, target)

    def _has_code(self, place: Place, block: int, target: int) -> bool:
        if not self._probes:
            return (place, block) in self._counters
        leaves = 0 if place is Place.ENTRY else self._probe_of.get(block, 0)
        return (place, block) in self._counters or leaves != self._probe_at(target)

    def _edge(self, place: Place, block: int, target: int) -> None:
        if not self._has_code(place, block, target):
            return
        routine, edge = self._routine, (place, block)
        index = routine.index_of.get(target, len(routine.instructions))
        left, entered = 0 if place is Place.ENTRY else self._probe_of.get(block, 0), self._probe_at(target)
        if left and left != entered:
            probe, counter = self._probes[left - 1]
            if probe.is_wide:
                added = added_code.addition(routine, index, counter + 1, probe.register)
            else:
                added = added_code.distance_32(counter, probe.register, is_rising=probe.step > 0)
            self._add(added, target, edge, left, 0)
        if edge in self._counters:
            added = added_code.addition(routine, index, self._counters[edge])
            staying = left if left == entered else 0
            self._add(added, target, edge, staying, staying)
        if entered and left != entered:
            probe, counter = self._probes[entered - 1]
            if probe.is_wide:
                added = added_code.addition(routine, index, counter, probe.register)
            else:
                added = added_code.store_32(counter, probe.register)
            self._add(added, target, edge, 0, entered)

    def _entry(self, block: int) -> None:
        self._labels[Place.ENTRY, block] = len(self._code)
        self._edge(Place.ENTRY, block, self._graph.starts[block])

    def _insertions(self, block: int) -> list[tuple[int, Added]]:
        routine, start, end = self._routine, self._graph.starts[block], self._graph.ends[block]
        found = [
            (address, added_code.addition(routine, routine.index_of[address], counter, RCX))
            for address, counter in self._repeats.items()
            if start <= address < end
        ]
        if (counter := self._counters.get((Place.INSIDE, block))) is not None:
            if (index := place_for_increment(routine, block)) is not None:
                found.append((routine.addresses[index], added_code.increment(counter)))
            else:
                found.append((start, added_code.addition(routine, routine.index_of[start], counter)))
        return sorted(found)

    def _block(self, block: int) -> None:
        self._labels[block] = len(self._code)
        address, end, closing = (
            self._graph.starts[block],
            self._graph.ends[block],
            self._graph.closings[block],
        )
        if block in self._sites.in_original:  # Its flow is known only if it always takes the same way.
            self._mark(address, 0, is_verbatim=True)
            self._to_original(_JUMP, address)
            return
        probe = self._probe_of.get(block, 0)
        has_insertions = self._repeats or (Place.INSIDE, block) in self._counters
        for place, added in self._insertions(block) if has_insertions else ():
            self._copy(address, place, probe)
            self._add(added, place, (Place.INSIDE, block), probe, probe)
            address = place
        is_kept_as_it_is = closing is None or (closing.control is Control.JUMP and closing.target is None)
        self._copy(address, end if is_kept_as_it_is or not closing else closing.address, probe)
        if closing and not is_kept_as_it_is:
            self._mark(closing.address, probe, is_verbatim=True)
            self._close(block, closing)
        if closing is None or closing.control is Control.CONDITIONAL:
            self._edge(Place.NEXT, block, end)
            if end == self._routine.end:
                self._jump(end, 0)

    def _close(self, block: int, closing: Located) -> None:
        if closing.target is None:  # Calls and traps run in the original, where unwinders know the address.
            self._to_original(_JUMP, closing.address)
            self._charge((Place.INSIDE, block), 1)
            return
        label = (Place.TAKEN, block) if self._has_code(Place.TAKEN, block, closing.target) else None
        if label:
            self._side_paths.append((block, closing.target))
            self._charge(label, 1)
        instruction = self._routine.closing_of(block)
        encoding = self._routine.code[
            closing.address - self._routine.start : closing.end - self._routine.start
        ]
        if closing.control is Control.JUMP:
            self._branch(_SHORT_JUMP, _JUMP, closing.target, label)
        elif instruction.is_jcc_short_or_near:
            condition = encoding[-2 if instruction.is_jcc_short else -5] & 15
            self._branch(bytes([0x70 | condition]), bytes([0x0F, 0x80 | condition]), closing.target, label)
        else:  # `loop` and `jrcxz` have no long form, so they hop over a jump that skips the real one.
            probe = self._probe_of.get(block, 0)
            self._code += encoding[:-1] + bytes([SHORT_JUMP_BYTES])
            self._mark(closing.end, probe)
            self._code += _SHORT_JUMP + bytes([JUMP_BYTES])
            self._mark(closing.target, probe)
            end = len(self._code) + JUMP_BYTES
            self._branch(_SHORT_JUMP, _JUMP, closing.target, label)
            self._code += _BREAKPOINT * (end - len(self._code))

    def _patches(self) -> tuple[bytearray, bytearray, list[int]]:
        routine, graph = self._routine, self._graph
        patched, roles, fixups = bytearray(routine.code), bytearray(len(routine.code)), []

        def assign(start: int, end: int, role: _Role) -> None:
            roles[start - routine.start : end - routine.start] = bytes([role]) * (end - start)

        def write(address: int, code: bytes, role: _Role) -> None:
            patched[address - routine.start : address - routine.start + len(code)] = code
            roles[address - routine.start] = role

        for block in routine.reachable:
            if block in self._sites.in_original:
                assign(graph.starts[block], graph.ends[block], _Role.IN_USE)
            elif (closing := graph.closings[block]) and closing.control <= Control.CALL:
                assign(closing.address, closing.end, _Role.IN_USE)
        for block, size in self._sites.sizes.items():
            start = graph.starts[block]
            end = routine.addresses[bisect_left(routine.addresses, start + size)]
            assign(start, end, _Role.OVERWRITTEN)
            write(start, _BREAKPOINT * (end - start), _Role.IN_USE)
        for block, trampoline in self._sites.patches.items():
            start = graph.starts[block]
            if trampoline:
                write(
                    start, _SHORT_JUMP + struct.pack("b", trampoline - start - SHORT_JUMP_BYTES), _Role.IN_USE
                )
            offset = (trampoline or start) - routine.start
            target = self._labels.get((Place.ENTRY, block), self._labels[block])
            role = _Role.TRAMPOLINE if trampoline else _Role.IN_USE
            write(trampoline or start, _JUMP + _DISTANCE.pack(target - offset - JUMP_BYTES), role)
            fixups.append(offset + 1)
        return patched, roles, fixups

    def _definition(self, line_offset: int, counters_end: int) -> bytes:
        patched, roles, patch_fixups = self._patches()
        fixups = [*self._fixups, *patch_fixups]
        counts = (
            len(self._landmarks) // _LANDMARK.size,
            len(self._probes),
            len(self._fixups),
            len(patch_fixups),
        )
        sizes = struct.pack("<8I", *counts, len(self._code), len(patched), line_offset, counters_end)
        probes = (
            _PROBE.pack(counter, probe.register, 0 if probe.is_wide else 1 if probe.step > 0 else 2)
            for probe, counter in self._probes
        )
        arrays = [bytes(self._landmarks), *probes, struct.pack(f"<{len(fixups)}I", *fixups)]
        return b"".join([sizes, *arrays, self._code, self._routine.code, patched, roles])
