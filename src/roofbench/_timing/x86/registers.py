"""The names and numbers of registers; the general ones are in encoding order."""

import re
from functools import lru_cache

NAMES = ("rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", *(f"r{number}" for number in range(8, 16)))
RAX, RCX, RDX, RBX, RSP, RBP = range(6)
NO_REGISTER = -1
VECTOR_NAME = re.compile(r"([xyz])mm([12]?[0-9]|3[01])")
VECTOR_BITS = {"x": 128, "y": 256, "z": 512}


@lru_cache(maxsize=4096)
def members(bit_set: int) -> tuple[int, ...]:
    """The numbers in a bit set, ascending."""
    return tuple([number for number in range(bit_set.bit_length()) if bit_set >> number & 1])
