"""Finds the loops that can be counted from outside, by how far their induction register has moved."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from iced_x86 import Register

from roofbench._code.isa.flow import Control
from roofbench._code.isa.graph import Loop
from roofbench._code.x86.chains import constant_step_of
from roofbench._code.x86.counting.routine import Routine
from roofbench._code.x86.instruction import WRITES, general_register, info_of
from roofbench._code.x86.registers import RSP

# A longer loop hides a counter of its own.
_MAX_INSTRUCTIONS = 96


class Probe(NamedTuple):
    blocks: frozenset[int]
    stepping_block: int
    register: int
    step: int
    is_wide: bool  # 64 bits, and not 32

    def runs(self, on_entry: int, on_exit: int) -> int:
        """How often the stepping block ran, from the probe's two counters."""
        if not self.is_wide:
            return on_exit // abs(self.step)
        return ((on_exit - on_entry + 2**63) % 2**64 - 2**63) // self.step


def find_probes(routine: Routine, in_original: set[int]) -> Iterator[Probe]:
    for loop in routine.graph.innermost_loops():
        is_short = sum(len(routine.span_of(block)) for block in loop.blocks) <= _MAX_INSTRUCTIONS
        stays_in_copy = routine.reachable.issuperset(loop.blocks) and in_original.isdisjoint(loop.blocks)
        if (
            is_short
            and stays_in_copy
            and _has_only_branches(routine, loop)
            and (probe := _probe(routine, loop))
        ):
            yield probe


def _has_only_branches(routine: Routine, loop: Loop) -> bool:
    closings = (routine.graph.closings[block] for block in loop.blocks)
    return all(one is None or (one.control > Control.CALL and one.target is not None) for one in closings)


def _probe(routine: Routine, loop: Loop) -> Probe | None:
    blocks, writes, candidates = frozenset(loop.blocks), Counter[int](), []
    for block in loop.blocks:
        for one in routine.in_block(block):
            used = info_of(one).used_registers()
            writes.update({general_register(each.register) for each in used if each.access in WRITES})
            if Register.EAX <= one.op0_register <= Register.R15 and (stepped := constant_step_of(one)):
                step = (stepped[1] + 2**31) % 2**32 - 2**31
                is_wide = one.op0_register >= Register.RAX
                candidates.append(Probe(blocks, block, general_register(one.op0_register), step, is_wide))
    usable = [one for one in candidates if one.step and writes[one.register] == 1 and one.register != RSP]
    return max(usable, key=lambda one: one.is_wide, default=None)
