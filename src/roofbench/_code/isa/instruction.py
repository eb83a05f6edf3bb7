"""What one instruction does, as far as running it needs to know."""

import re
from collections.abc import Callable
from enum import IntEnum
from functools import cache
from typing import TypeVar

import msgspec

_T = TypeVar("_T")


class Operand(msgspec.Struct, frozen=True, gc=False):
    """A memory operand."""

    base: int
    index_register: int
    scale: int
    displacement: int
    size: int
    kind: int


class Flow(IntEnum):
    """How the general registers that an instruction writes relate to what it reads."""

    NONE = 0
    ADDITIVE = 1  # a pointer among the inputs stays a pointer
    SCALED = 2  # the result can serve only as an offset


class Instruction(msgspec.Struct, frozen=True, gc=False):
    """An instruction with several unrelated results is described as a series of these."""

    reads: int = 0  # bit sets of general registers
    writes: int = 0
    operands: tuple[Operand, ...] = ()
    flow: Flow = Flow.NONE
    sources: int = 0  # the registers whose values, not whose addresses, reach `targets`
    scaled_sources: int = 0
    targets: int = 0
    wants_small: int = 0  # registers that serve as counts or strides
    drains: int = 0  # those that it counts down to zero
    wants_zero: int = 0  # the high half of a dividend
    vectors: int = 0
    vector_bytes: int = 0
    traits: int = 0
    x87_increment: int = 0
    relative_field: int = 0  # offset of a 32-bit displacement from the instruction pointer, or 0
    refusal: str = ""
    divides: bool = False  # An integer division takes longer for larger operands on most cores.
    # On every core, its result comes at least this many cycles after each input. None if that is not sure.
    least_latency: int | None = None


SYSTEM_CALL = "makes a system call"
BRANCH = "changes the flow of control, so this is not a basic block"


def by_mnemonic(table: dict[str, _T], default: _T) -> Callable[[str], _T]:
    """Makes a cached function that gives the value of the first pattern to match a whole mnemonic."""
    return cache(lambda name: next((table[each] for each in table if re.fullmatch(each, name)), default))
