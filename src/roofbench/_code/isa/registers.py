"""An instruction set's registers. They are kept apart so that checking options imports no decoder."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

NO_REGISTER = -1


@dataclass(frozen=True, eq=False)
class Registers:
    names: tuple[str, ...]  # of the general registers, in encoding order
    parts: Mapping[str, tuple[int, int, int]]  # number, first bit and width of each general register or part
    vectors: Mapping[str, tuple[int, int]]  # number and width in bits of each vector register
    others: re.Pattern[str]  # matches the registers that users cannot set
    settable: str  # describes those that they can set, for a message
    stack: int
    accumulator: int
    thread_base: str


@lru_cache(maxsize=4096)
def members(bit_set: int) -> tuple[int, ...]:
    """Returns the numbers in a bit set, ascending."""
    return tuple([number for number in range(bit_set.bit_length()) if bit_set >> number & 1])
