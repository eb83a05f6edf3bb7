"""What explaining a block needs of an instruction set. Each port has a `Rewriter`, in `rewriting.py`."""

from collections.abc import Collection, Sequence
from enum import Flag, StrEnum, auto
from importlib import import_module
from typing import Any, NamedTuple, Protocol

from roofbench._code.isa import native
from roofbench._code.isa.chains import Step
from roofbench._code.isa.interface import Decoded


class Unit(StrEnum):
    """A kind of execution unit. Vector integer arithmetic shares the floating-point pipes."""

    DIVIDE = "divide"
    MULTIPLY = "multiply"
    SHUFFLE = "shuffle"
    STORE = "store"
    LOAD = "load"
    FLOATING_POINT = "floating_point"
    INTEGER = "integer"


class Part(Flag):
    """The parts of an instruction that go to different units."""

    OPERATION = auto()
    LOAD = auto()
    STORE = auto()


class Operation(NamedTuple):
    """One instruction, as the units see it."""

    steps: Sequence[Step]
    unit: Unit | None  # None if it only moves data, or if no one unit is known to run it
    parts: Part
    is_renamable: bool  # Otherwise it is tied to its registers, as string and x87 instructions are.
    sets_flags: bool = False

    @property
    def addressing(self) -> set[int]:
        addresses = [address for step in self.steps for address in (*step.loads, *step.stores)]
        return {register for address in addresses for register in (address.base, address.index_register)}

    @property
    def reads(self) -> set[int]:
        return self.addressing.union(*(step.reads for step in self.steps))

    @property
    def writes(self) -> set[int]:
        return set().union(*(step.writes for step in self.steps))

    def parts_for(self, units: Sequence[Unit]) -> Part:
        wanted = Part.OPERATION if self.unit in units else Part(0)
        wanted |= Part.LOAD if Unit.LOAD in units else Part(0)
        wanted |= Part.STORE if Unit.STORE in units else Part(0)
        return self.parts & wanted


class Rewriter(Protocol):
    """Makes stand-ins for the instructions of one block, which it knows by their numbers."""

    operations: Sequence[Operation]

    def independent(self, wanted: Sequence[tuple[int, Part]], copies: int) -> bytes:
        """Copies of those parts of those instructions, in which none waits for another.

        Sources are registers that nothing writes, results go to the others in rotation, and loads never
        meet stores. Accesses keep their width and their alignment.
        """

    def filler(self, number: int, busy: Collection[int]) -> bytes:
        """An instruction of the same length that needs no unit, and writes none of the `busy` registers."""

    def move(self, number: int, target: int, sources: Sequence[int]) -> bytes | None:
        """Sets a register that the instruction writes to the first source of its class, or else to a
        constant. Returns None if no move can write it."""


def rewriter_for(decoded: Decoded[Any]) -> Rewriter:
    rewriter: Rewriter = import_module(f"roofbench._code.{native.PACKAGE}.rewriting").BlockRewriter(decoded)
    return rewriter
