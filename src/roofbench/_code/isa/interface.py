"""The interface to an instruction set. Each port implements it in a package of its own."""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property, lru_cache
from re import Pattern
from typing import Generic, NamedTuple, TypeVar

from roofbench._base.status import Status
from roofbench._code.isa.block import Block
from roofbench._code.isa.chains import Chain
from roofbench._code.isa.flow import Located, Move
from roofbench._code.isa.shape import Shape
from roofbench._code.isa.trips import LoopExit
from roofbench._code.isa.work import Load, Work
from roofbench._native import core

_T = TypeVar("_T")  # an instruction, in the decoder's own form
Listing = list[tuple[int, str]]  # the offset and text of each instruction


class Reference(NamedTuple):
    """The values that a relocation in an object file can put in its field."""

    kind: int
    place: int  # the field's own address
    target: int  # the symbol's address, plus the addend
    table_entry: int  # the address of its entry in the global offset table, plus the addend
    thread_offset: int  # its distance from the thread pointer, if it is thread-local
    addend: int


@dataclass(frozen=True)
class Toolchain:
    """How assemblers and ELF files write this instruction set."""

    assemblers: Mapping[str, Sequence[str]]  # the programs to try in turn, with their options
    comment: str  # starts a comment after an instruction
    hash_comment: str  # a pattern for a `#` that starts a comment
    choose_syntax: Callable[[str, str | None], str]  # adds the directive for a requested or detected syntax
    prefixed_register: Pattern[str] | None  # matches names that are registers only after a `%`
    elf_machine: str
    relocate: Callable[[bytearray, int, Reference], None]  # fills in a field, unless its kind is unknown
    bare_word_relocations: Set[int]  # the kinds emitted for an unknown word, such as a mistyped register
    names_register: Callable[[str], bool]  # whether an operand starts with one
    markers: tuple[bytes, bytes]  # with which IACA or OSACA begins and ends a region
    listed_branch: Pattern[str]  # matches an instruction's mnemonic if it is a branch or a call
    listed_forms: Callable[[str], list[str]] = lambda text: [text]  # the statements that are listed alike
    lengthened: Callable[[Sequence[bytes], int], bytes | None] = lambda forms, size: None
    has_semicolon_comments: Callable[[str], bool] = lambda text: False
    translate: Callable[[str, str, bool], str] = lambda text, name, is_foreign: text  # from other assemblers
    marks_data: bool = False  # Its assemblers mark the data that lies among code.


class Decoded(Generic[_T]):
    """Any bytes, decoded once. Everything else is derived from the instructions when it is first needed."""

    def __init__(self, isa: "InstructionSet[_T]", code: bytes) -> None:
        self.isa, self.code = isa, code
        self.instructions = isa.split(code)

    @cached_property
    def block(self) -> Block:
        """Raises NotTimeableError unless the code is a basic block."""
        return self.isa.to_block(self)

    @cached_property
    def work(self) -> Work:
        return self.isa.count_work(self.instructions)

    @cached_property
    def chain(self) -> Chain:
        return self.isa.find_chain(self.instructions)

    @cached_property
    def shape(self) -> Shape:
        return self.isa.find_shape(self.code, self.instructions)

    @cached_property
    def listing(self) -> Listing:
        return self.isa.disassemble(self)

    def name_instruction(self, offset: int) -> str:
        """Names the instruction that covers an offset, for a message."""
        start, text = [entry for entry in self.listing if entry[0] <= offset][-1]
        return f"`{text}` at byte {start}"


# A decoded block takes over 100 times its own size, so few long ones are kept.
_MAX_SHORT_BYTES = 512
short_blocks, long_blocks = lru_cache(maxsize=512)(Decoded), lru_cache(maxsize=32)(Decoded)


@dataclass(frozen=True, eq=False)
class InstructionSet(Generic[_T]):
    name: str
    toolchain: Toolchain
    split: Callable[[bytes], list[_T]]
    """Runs the decoder over any bytes. What is not an instruction gets an entry too."""
    to_block: Callable[[Decoded[_T]], Block]
    disassemble: Callable[[Decoded[_T]], Listing]
    count_work: Callable[[list[_T]], Work]
    find_chain: Callable[[list[_T]], Chain]
    find_shape: Callable[[bytes, list[_T]], Shape]
    fixed_loads: Callable[[Decoded[_T], int], list[Load]]
    """Finds the constants of a block at an address. It skips general registers, which may load pointers."""
    explain_signal: Callable[[core.Reply, Decoded[_T], str], tuple[Status, str] | None]
    """Explains a failure that is particular to this set, given the name of the instruction that failed."""
    locate: Callable[[bytes, int], list[Located]]
    """Finds the instructions and branch targets of any code at an address."""
    move: Move
    find_loop_exit: Callable[[bytes, list[_T], bytes], LoopExit | None] = lambda code, instructions, branch: (
        None
    )
    """Analyses a loop with its closing branch, or else with the one that its comparison suggests."""
    check_hex: Callable[[str, bytes], None] = lambda text, code: None
    """Raises NotTimeableError if the way that the hex is written makes its byte order ambiguous."""
    check_order: Callable[[Decoded[_T]], Block] = lambda decoded: decoded.block
    """Returns the block of bytes that a user gave, with a flag and advice if they seem to be reversed."""

    def decoded(self, code: bytes) -> Decoded[_T]:
        return (short_blocks if len(code) <= _MAX_SHORT_BYTES else long_blocks)(self, code)
