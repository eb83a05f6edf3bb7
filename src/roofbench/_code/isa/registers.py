"""An instruction set's registers. These need no decoder, so checking options loads none."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

NO_REGISTER = -1


@dataclass(frozen=True, eq=False)
class Registers:
    names: tuple[str, ...]
    """Of the general registers, in encoding order."""
    parts: Mapping[str, tuple[int, int, int]]
    """For each name of a general register or of a part of one: its number, first bit and width."""
    vectors: Mapping[str, tuple[int, int]]
    """For each name of a vector register: its number and width in bits."""
    others: re.Pattern[str]
    """The names of the registers that users cannot set."""
    settable: str
    """Those that they can, in words."""
    stack: int
    accumulator: int
    thread_base: str


@lru_cache(maxsize=4096)
def members(bit_set: int) -> tuple[int, ...]:
    """The numbers in a bit set, ascending."""
    return tuple([number for number in range(bit_set.bit_length()) if bit_set >> number & 1])
