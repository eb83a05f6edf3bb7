"""All that timing needs to know of an instruction set. A port fills this in, in a package of its own."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass
from re import Pattern
from typing import NamedTuple

from roofbench._base.status import Status
from roofbench._code.isa.block import Block, Listing
from roofbench._code.isa.chains import Chain
from roofbench._code.isa.flow import Located
from roofbench._code.isa.work import Load, Work
from roofbench._native import core


class Reference(NamedTuple):
    """What a relocation in an object file can put in its field."""

    kind: int
    place: int  # the field's own address
    target: int  # the symbol's, with the addend
    table_entry: int  # that of its entry in the global offset table, with the addend
    thread_offset: int  # its distance from the thread pointer, if it is thread-local
    addend: int


@dataclass(frozen=True)
class Toolchain:
    """How assemblers and ELF files write this instruction set."""

    assemblers: Mapping[str, Sequence[str]]
    """Programs in the order to try them, with their options."""
    comment: str
    """What starts a comment after an instruction."""
    hash_comment: str
    """A pattern for a `#` that starts a comment."""
    choose_syntax: Callable[[str, str | None], str]
    """From statements and the syntax that was asked for, to statements that say their syntax."""
    prefixed_register: Pattern[str] | None
    """Names that are registers only after a `%`."""
    elf_machine: str
    relocate: Callable[[bytearray, int, Reference], None]
    """Fills in the field at an offset. A kind that it does not know leaves the field as it is."""
    bare_word_relocations: Set[int]
    """The kinds that an assembler gives to an operand that it does not know."""


@dataclass(frozen=True)
class InstructionSet:
    name: str
    toolchain: Toolchain
    decode: Callable[[bytes], Block]
    """Raises NotTimeableError unless the code is a basic block."""
    decode_given: Callable[[bytes], Block]
    """The same for code that no assembler or file vouches for, and whose bytes may be in the wrong order."""
    disassemble: Callable[[bytes], Listing]
    explain_signal: Callable[[core.Reply, bytes, str], tuple[Status, str] | None]
    """From a reply, the code and the culprit's name, to a failure that is particular to this set."""
    count_work: Callable[[bytes], Work]
    find_chain: Callable[[bytes], Chain]
    locate: Callable[[bytes, int], list[Located]]
    """The instructions of any code at an address."""
    move: Callable[[bytes, int, int, int], bytes]
    """A relative instruction, its address, its block's address and its new offset there, to its new bytes."""
    fixed_loads: Callable[[bytes, int], list[Load]]
    """Of a block at an address. What a general register loads may be a stale pointer, and is left out."""
    check_hex: Callable[[str, bytes], None] = lambda text, code: None
    """Raises NotTimeableError if the way that hex is written leaves its meaning in doubt."""
