"""The names and numbers of the general registers, in encoding order."""

from collections.abc import Iterator

NAMES = ("rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", *(f"r{number}" for number in range(8, 16)))
RAX, RCX, RDX, RBX, RSP, RBP = range(6)
NO_REGISTER = -1


def members(bit_set: int) -> Iterator[int]:
    """The numbers in a bit set, ascending."""
    while bit_set:
        lowest = bit_set & -bit_set
        yield lowest.bit_length() - 1
        bit_set ^= lowest
