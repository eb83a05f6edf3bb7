"""Makes a function's counting copy, and turns its counters into the work of each block."""

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np
from elftools.elf.dynamic import DynamicSegment
from iced_x86 import Mnemonic

from roofbench._code.isa.counts import BlockCounts, UncountableError
from roofbench._code.isa.graph import NO_LOOP
from roofbench._code.isa.work import COUNTED
from roofbench._code.linked.module import Extent, Module
from roofbench._code.x86.counting.assembler import Assembler
from roofbench._code.x86.counting.block_work import block_work
from roofbench._code.x86.counting.network import Network, Place
from roofbench._code.x86.counting.probes import find_probes
from roofbench._code.x86.counting.references import References
from roofbench._code.x86.counting.routine import Routine
from roofbench._code.x86.counting.sites import choose_sites
from roofbench._code.x86.instruction import memory_bytes

MAX_COUNTERS = 1 << 19  # RB_MAX_COUNTERS
_TEXT_RELOCATIONS = 4  # in DT_FLAGS
# Whether each repetition loads, and whether it stores. Comparisons stop early, and are counted once.
_REPEATED = {
    getattr(Mnemonic, f"{stem}{size}"): sides
    for stem, sides in {"MOVS": (1, 1), "STOS": (0, 1), "LODS": (1, 0)}.items()
    for size in "BWDQ"
}
_MOVED = [COUNTED.index("bytes_loaded"), COUNTED.index("bytes_stored")]


class Copier:
    """Copies the functions of one module."""

    def __init__(self, module: Module) -> None:
        self._module = module

    @cached_property
    def _refusal(self) -> str | None:
        elf = self._module.elf
        if elf.section_numbers.keys() & {".gopclntab", ".go.buildinfo", ".note.go.buildid"}:
            return "Go's runtime inspects its own code"
        if "__rseq_cs" in elf.section_numbers:
            return "its library has restartable sequences"
        dynamic = (one for one in elf.file.iter_segments() if isinstance(one, DynamicSegment))
        tags = (tag for segment in dynamic for tag in segment.iter_tags())
        for tag in tags:
            if tag["d_tag"] == "DT_TEXTREL" or (
                tag["d_tag"] == "DT_FLAGS" and tag["d_val"] & _TEXT_RELOCATIONS
            ):
                return "the loader rewrites its code"
        return None

    @cached_property
    def _references(self) -> References:
        return References(self._module)

    def copy(self, extent: Extent, sampled: Mapping[int, float], first_counter: int) -> "Copy":
        """`sampled` has the seconds at each address so far. Raises UncountableError."""
        if self._refusal:
            raise UncountableError(self._refusal)
        return Copy(Routine(self._module, self._references, extent, sampled), sampled, first_counter)


class Copy:
    def __init__(self, routine: Routine, sampled: Mapping[int, float], first_counter: int) -> None:
        self.graph = graph = routine.graph
        heat: dict[int, float] = {}
        for address, seconds in sampled.items():
            block = graph.block_at(address)
            heat[block] = heat.get(block, 0) + seconds
        if not routine.reachable.issuperset(heat):
            raise UncountableError("it is entered in a way that was not found")
        sites = choose_sites(routine)
        if not sites.patches:
            raise UncountableError("it is too short for a jump")
        probes = {probe.stepping_block: probe for probe in find_probes(routine, sites.in_original)}
        self._network = Network(routine, sites, set(probes), set(heat))
        self._first, self._probes, counters = list[int](), {}, dict[tuple[Place, int], int]()
        self.counters_end = first_counter
        for edge in self._network.counted:
            self._first.append(self.counters_end)
            if edge.place is Place.INSIDE and edge.block in probes:
                self._probes[self.counters_end] = probes[edge.block]
                self.counters_end += 1
            elif edge.place is not Place.NOWHERE:
                counters[edge.place, edge.block] = self.counters_end
            self.counters_end += 1
        repeats = self._find_repeats(routine)
        if self.counters_end > MAX_COUNTERS:
            raise UncountableError("there are no counters left")
        assembler = Assembler(
            routine, sites, counters, [(one, at) for at, one in self._probes.items()], repeats
        )
        hottest = max(heat, key=heat.__getitem__, default=0)
        if graph.loop_of[hottest] != NO_LOOP:
            hottest = graph.loops[graph.loop_of[hottest]].blocks[0]
        self.definition = assembler.assemble(hottest, self.counters_end)
        """For the tracer."""
        self._added_cost = assembler.added_cost
        self._work = block_work(routine.work_classes, [routine.index_of[start] for start in graph.starts])
        self._unmeasured = [edge.block for edge in self._network.counted if edge.cost == math.inf]

    def _find_repeats(self, routine: Routine) -> dict[int, int]:
        self._repeats: list[tuple[int, int, list[int]]] = []
        counters = {}
        for one in routine.instructions if b"\xf3" in routine.code else ():
            if one.has_rep_prefix and one.is_string_instruction and one.mnemonic in _REPEATED:
                moved = [memory_bytes(one.memory_size) * side for side in _REPEATED[one.mnemonic]]
                self._repeats.append((self.counters_end, self.graph.block_at(one.ip), moved))
                counters[one.ip] = self.counters_end
                self.counters_end += 1
        return counters

    def counts(self, counters: list[int]) -> BlockCounts:
        """`counters` are the sums over all threads."""
        measured = [
            self._probes[at].runs(*counters[at : at + 2]) if at in self._probes else counters[at]
            for at in self._first
        ]
        blocks = len(self.graph.starts)
        flows, added, busiest = [0] * blocks, [0] * blocks, [0] * blocks
        for (_, _, _, place, block), flow in self._network.solve(measured):
            if place is Place.INSIDE:
                flows[block] = flow
            if flow > 0 and (pieces := self._added_cost.get((place, block))):
                added[block] += flow * pieces
                busiest[block] = max(busiest[block], flow)
        runs = np.array(flows, float)
        work = np.maximum(runs, 0)[:, None] * self._work.astype(np.float64)
        for counter, block, moved in self._repeats:
            work[block, _MOVED] += np.multiply(moved, float(counters[counter]))
        is_exact = not any(flows[block] > 0 for block in self._unmeasured)
        return BlockCounts(runs, work, np.array(added, float), np.array(busiest, float), is_exact)
