"""Works out which of a block's inputs are pointers and which are offsets.

An input is a register's start value, or what some memory holds at the start. The analysis need not be
exact: a wrong guess ends in a fault, and other start values are tried.
"""

from collections.abc import Sequence

import msgspec

from roofbench._code.isa.instruction import Flow, Instruction, Operand
from roofbench._code.isa.registers import NO_REGISTER, members
from roofbench._native import core

# Inputs 0 to 31 are the registers. These two are pointers that no register holds, though an instruction
# may name them among its sources. Memory inputs follow.
THREAD_BASE, ABSOLUTE, FIRST_MEMORY_INPUT = 32, 33, 34
_MAX_INPUTS = FIRST_MEMORY_INPUT + 30
_SURE_POINTERS = 1 << THREAD_BASE | 1 << ABSOLUTE
_OWN_VALUES = [1 << source for source in range(FIRST_MEMORY_INPUT)]
_LOWEST_ADDRESS = 65536
_READ_AND_WRITE = core.ACCESS_READ | core.ACCESS_WRITE
_SCALED = Flow.SCALED  # looking up an enum's member is slow


class Slot(msgspec.Struct, frozen=True, gc=False):
    """Memory that an input is loaded from."""

    owner: int  # the input that points at it
    offset: int | None  # None if the address varies
    size: int


class Roles(msgspec.Struct, frozen=True, gc=False):
    pointers: list[int]  # inputs, by first use
    offsets: int  # bit set of inputs
    slots: list[Slot]  # of inputs from FIRST_MEMORY_INPUT on
    origins: list[int]  # for each memory operand of the block, the input that it points through
    narrowest: dict[int, int] = {}  # the bytes of the smallest load of each input whose address varies
    updates_by_index: bool = False  # It reads and writes an array at places that such inputs choose.


class _Tracker:
    """Follows inputs through the registers. A value is two bit sets: inputs added in, and inputs scaled."""

    def __init__(self, written: int) -> None:
        self.written = written
        self.added = _OWN_VALUES.copy()
        self.scaled = [0] * FIRST_MEMORY_INPUT
        self.pointers: dict[int, None] = {}
        self.pointer_set = 0
        self.offsets = 0
        self.slots: dict[Slot, int] = {}
        self.narrowest: dict[int, int] = {}
        self.indexed: dict[int, int] = {}  # for each pointer, the inputs that are added to it
        self.kinds: dict[int, int] = {}  # and the kinds of access through it

    def address(self, operand: Operand) -> int:
        """Notes the roles that this operand gives to inputs, and returns its origin."""
        base, index, scale, kind = operand.base, operand.index_register, operand.scale, operand.kind
        first = added = self.added[base] if base != NO_REGISTER else 0
        scaled = self.scaled[base] if base != NO_REGISTER else 0
        if index != NO_REGISTER:
            scaled |= self.scaled[index] | (self.added[index] if scale > 1 else 0)
            added |= self.added[index] if scale == 1 else 0
        if kind & core.ACCESS_THREAD_BASE:
            chosen = 1 << THREAD_BASE
        elif operand.displacement >= _LOWEST_ADDRESS and not first:
            chosen = 1 << ABSOLUTE
        else:
            unclaimed = ~self.offsets
            known = added & _SURE_POINTERS or added & self.pointer_set
            chosen = known or first & unclaimed or added & unclaimed or added or scaled
            chosen = chosen & -chosen or 1 << ABSOLUTE
        origin = chosen.bit_length() - 1
        self.pointers[origin] = None
        self.pointer_set |= chosen
        self.offsets |= (added | scaled) & ~chosen
        if self.narrowest:
            self.indexed[origin] = self.indexed.get(origin, 0) | (added | scaled) & ~chosen
            self.kinds[origin] = self.kinds.get(origin, 0) | kind
        return origin

    def loaded(self, operand: Operand, origin: int) -> int:
        """Returns the input that a load of this operand yields, as a bit set."""
        base = operand.base
        is_fixed = operand.index_register == NO_REGISTER and (
            base == NO_REGISTER or not self.written >> base & 1
        )
        if is_fixed:
            slot = Slot(origin, operand.displacement, min(operand.size, 8))
        elif origin >= FIRST_MEMORY_INPUT and list(self.slots)[origin - FIRST_MEMORY_INPUT].offset is None:
            return 1 << origin  # a chain of pointers ends in memory that points at itself
        else:
            slot = Slot(origin, None, 8)
        if slot not in self.slots and FIRST_MEMORY_INPUT + len(self.slots) == _MAX_INPUTS:
            return 0
        loaded = self.slots.setdefault(slot, FIRST_MEMORY_INPUT + len(self.slots))
        if not is_fixed:
            self.narrowest[loaded] = min(self.narrowest.get(loaded, 8), operand.size)
        return 1 << loaded

    def updates_by_index(self) -> bool:
        varying = sum(1 << loaded for loaded in self.narrowest) & ~self.pointer_set
        return any(
            inputs & varying and self.kinds[origin] & _READ_AND_WRITE == _READ_AND_WRITE
            for origin, inputs in self.indexed.items()
        )

    def follow(self, instructions: Sequence[Instruction]) -> list[int]:
        origins = []
        for instruction in instructions:
            if not (instruction.flow or instruction.operands):
                continue
            added = scaled = 0
            for operand in instruction.operands:
                origin = self.address(operand)
                origins.append(origin)
                if instruction.flow and operand.kind & core.ACCESS_READ:
                    added |= self.loaded(operand, origin)
            if instruction.wants_small:
                for register in members(instruction.wants_small):
                    self.offsets |= self.added[register] | self.scaled[register]
            if not instruction.flow:
                continue
            for register in members(instruction.sources):
                added |= self.added[register]
                scaled |= self.scaled[register]
            for register in members(instruction.scaled_sources):
                scaled |= self.added[register] | self.scaled[register]
            if instruction.flow is _SCALED:
                added, scaled = 0, scaled | added
            for register in members(instruction.targets):
                self.added[register], self.scaled[register] = added, scaled
        return origins


def find_roles(instructions: Sequence[Instruction], written: int, carried: int) -> Roles:
    """`carried` holds the registers whose values pass from one iteration to the next."""
    if not instructions:
        return Roles([], 0, [], [])
    tracker = _Tracker(written)
    origins = tracker.follow(instructions)
    # Only a second iteration shows that what is added to a pointer at the end is a stride.
    if carried & (tracker.pointer_set | tracker.offsets):
        tracker.follow(instructions)
    offsets = tracker.offsets & ~tracker.pointer_set
    updates = bool(carried and tracker.indexed) and tracker.updates_by_index()
    return Roles(list(tracker.pointers), offsets, list(tracker.slots), origins, tracker.narrowest, updates)
