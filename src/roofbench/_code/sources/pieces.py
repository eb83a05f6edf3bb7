"""Makes a block that can be timed out of a piece of an ELF file's code."""

from roofbench._base.status import NotTimeableError
from roofbench._code.isa.chains import CHAIN_FLAG
from roofbench._code.isa.flow import Piece
from roofbench._code.isa.native import decoded, native_isa
from roofbench._code.isa.work import UNCOUNTED_FLAG, Load
from roofbench._code.sources.block import MemoryValue, SourceBlock, memory_values
from roofbench._code.sources.elf import Elf

LINE_BYTES = 64


def block_of(elf: Elf, name: str, piece: Piece, *, lacks_data: bool = False) -> SourceBlock:
    work, flags = decoded(piece.code).work, piece.flags
    if piece.is_loop and decoded(piece.code).chain.dominates:
        flags += (CHAIN_FLAG,)
    if work.flops is None:
        flags += (UNCOUNTED_FLAG,)
    if lacks_data and _fixed_loads(piece):
        flags += ("constants_replaced",)
    shape = decoded(piece.code).shape if piece.is_loop else None
    return SourceBlock(
        name=name,
        hex=piece.code.hex(),
        is_loop=piece.is_loop,
        flags=flags,
        flops=work.total_flops,
        bytes_loaded=work.bytes_loaded,
        bytes_stored=work.bytes_stored,
        constants=_constants(elf, piece),
        closing_branch=piece.branch.hex(),
        line_offset=piece.address % LINE_BYTES if piece.is_loop else 0,
        vector_bits=shape.vector_bits if shape else None,
        elements=shape.elements if shape else None,
    )


def _fixed_loads(piece: Piece) -> list[Load]:
    try:
        return native_isa().fixed_loads(decoded(piece.code), piece.address)
    except NotTimeableError:
        return []


def _constants(elf: Elf, piece: Piece) -> tuple[MemoryValue, ...]:
    """Returns the read-only data that a block loads, at the addresses that it will use when timed."""
    contents: dict[int, bytes] = {}
    for address, size, where in _fixed_loads(piece):
        if size > len(contents.get(where, b"")) and (data := elf.constant(address, size)):
            contents[where] = data
    return tuple(value for where, data in contents.items() for value in memory_values(where, data))
