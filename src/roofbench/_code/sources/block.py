"""A block together with what its source says about it."""

from collections.abc import Iterable
from itertools import groupby

import msgspec

MAX_MEMORY_VALUES = 32
MemoryValue = tuple[range, int]


class SourceBlock(msgspec.Struct, frozen=True, kw_only=True):
    """A loop or a basic block out of a file or assembly. The timing functions take it as they do hex."""

    name: str
    """Where it came from, such as `saxpy+0x30`."""
    hex: str
    is_loop: bool = False
    """A loop is timed in loop mode, unless another is asked for."""
    flags: tuple[str, ...] = ()
    """Such as `branch_dropped`. Its timing has those that still hold."""
    flops: int | None = 0
    """For one iteration; None if they cannot be counted."""
    bytes_loaded: int | None = 0
    """None if only running it would tell, as for `rep movsb`."""
    bytes_stored: int | None = 0
    registers: tuple[tuple[str, int], ...] = ()
    """Start values from annotations."""
    memory_values: tuple[MemoryValue, ...] = ()
    """From annotations: addresses, and the 64-bit word that repeats over them."""
    constants: tuple[MemoryValue, ...] = ()
    """The read-only data that it loads, in the same form."""
    from_hex: bool = False
    """It is a row of a file of hex, so no assembler has checked it."""
    closing_branch: str = ""
    """The hex of the branch that closes a loop, which `hex` lacks."""
    line_offset: int = 0
    """Where a loop starts in its 64-byte line of code."""
    function: str | None = None
    """The demangled name of the function that holds it."""
    source: str | None = None
    """A loop's `file:line`, if there is debug information."""
    vector_bits: int | None = None
    """The width of a loop's widest vectors; 0 if it is scalar."""
    elements: float | None = None
    """The array elements that a loop moves on by in an iteration; None if no address has a constant step."""
    branches: tuple[str, ...] = ()
    """The conditional branches on a loop's path, by the names that `take` accepts."""


class Symbol(msgspec.Struct, frozen=True, kw_only=True):
    """A function in a file."""

    name: str
    """Ends in `#1`, `#2` and so on if the file defines it more than once."""
    address: int
    """In an object file or assembly, the offset in its section."""
    size: int
    source: str | None = None
    """The source file of a local function, where recorded."""


def names_branch(choices: Iterable[str], branch: str) -> bool:
    """A branch such as `find+0x2c` can also be called `+0x2c` or `0x2c`."""
    offset = branch.rpartition("+")[2]
    return any(choice == branch or choice.lower().removeprefix("+") == offset for choice in choices)


def memory_values(address: int, data: bytes) -> list[MemoryValue]:
    """Bytes as runs of equal words."""
    values = []
    for word, run in groupby(data[start : start + 8] for start in range(0, len(data), 8)):
        end = address + sum(map(len, run))
        values.append((range(address, end), int.from_bytes(word, "little")))
        address = end
    return values
