"""The values that registers and memory hold when a block starts, and the order in which to try them."""

import struct
from collections.abc import Iterator
from functools import cache, lru_cache

from msgspec import Struct, field
from msgspec.structs import replace

from roofbench._blocks.settings import Settings
from roofbench._code.isa.block import Block
from roofbench._code.isa.pointers import ABSOLUTE, FIRST_MEMORY_INPUT, THREAD_BASE
from roofbench._code.isa.registers import members
from roofbench._native import core

_UNIFORM = 0x12345600
_WORD_MASK = 2**64 - 1
_PAGE, _LINE = 4096, 64
_FIRST_REGION, _REGION_BYTES, _REGIONS = 0x10000000, 1 << 20, 64
# These are just above 1, with a full mantissa, so that products stay finite and dividers take no shortcut.
_SINGLE, _DOUBLE = struct.unpack("<QQ", struct.pack("<ffd", 1.0001234, 1.0001234, 1.0001234567))
_SINGLE_AND_DOUBLE = _DOUBLE >> 32 << 32 | _SINGLE >> 32
_FLOAT_WORDS = {
    core.TRAIT_SINGLE: _SINGLE,
    core.TRAIT_DOUBLE: _DOUBLE,
    core.TRAIT_SINGLE | core.TRAIT_DOUBLE: _SINGLE_AND_DOUBLE,
}


class Start(Struct, gc=False):
    name: str
    registers: list[int]
    thread_base: int
    memory_word: int
    vector_word: int
    fills: list[tuple[int, int, int]] = field(default_factory=list)  # start, end, word
    vectors: dict[int, int] = field(default_factory=dict)
    shared_page: bool = False
    reloaded: int = 0  # bit set of the registers that are set again before each copy

    def describe(self, block: Block) -> str:
        """Lists the values that the block can see."""
        names = block.registers.names
        parts = [f"{names[register]}={self.registers[register]:#x}" for register in members(block.inputs)]
        if THREAD_BASE in block.roles.pointers:
            parts.append(f"{block.registers.thread_base}={self.thread_base:#x}")
        if block.vectors:
            parts.append(f"vectors={self.vector_word:#x}")
            parts += [f"v{number}={value:#x}" for number, value in self.vectors.items()]
        if block.accesses:
            parts.append(f"memory={self.memory_word:#x}")
            parts += [f"[{start:#x}:{end:#x}]={word:#x}" for start, end, word in self.fills]
        return " ".join(parts)


@lru_cache(maxsize=4096)
def _region_pointer(region: int, page_offset: int) -> int:
    """Regions differ in their low page bits too, which pick the TLB set and AMD's L1 way tag."""
    region %= _REGIONS
    return _FIRST_REGION + region * _REGION_BYTES + _REGION_BYTES // 2 + region % 16 * _PAGE + page_offset


@cache
def _spare_pointers(count: int) -> list[int]:
    return [_region_pointer(_REGIONS - 1 - register, register * 4 * _LINE) for register in range(count)]


def _float_word(block: Block) -> int | None:
    word = _FLOAT_WORDS.get(block.traits & (core.TRAIT_SINGLE | core.TRAIT_DOUBLE))
    return _SINGLE_AND_DOUBLE if block.traits & core.TRAIT_X87 else word


def _separate(block: Block, settings: Settings) -> Start:
    """Each pointer gets a region of its own, spread evenly over the page offsets; each offset is small."""
    roles, count = block.roles, len(block.registers.names)
    stagger = max(_PAGE // _LINE // max(len(roles.pointers), 1), 1) * _LINE
    values = {
        pointer: _region_pointer(rank, rank * stagger % _PAGE) for rank, pointer in enumerate(roles.pointers)
    }
    # Odd multiples of a line keep vector operands aligned, and make strides visit every cache set.
    for rank, offset in enumerate(members(roles.offsets)):
        values[offset] = (2 * (rank % 4) + 1) * _LINE
    if block.zeroed:
        values |= {register: 0 for register in members(block.zeroed) if register not in roles.pointers}
    values[ABSOLUTE] = 0
    values.update(settings.general_registers)

    float_word = _float_word(block)
    memory_word = float_word or _region_pointer(_REGIONS - 1 - count, 0)
    regions, words = [], []
    for loaded, slot in enumerate(roles.slots, FIRST_MEMORY_INPUT):
        if loaded not in values or slot.owner not in values:
            continue
        owner = values[slot.owner]
        if slot.offset is not None:
            start = (owner + slot.offset) & _WORD_MASK
            words.append((start, min(start + slot.size, _WORD_MASK), values[loaded]))
        elif slot.owner == ABSOLUTE:
            memory_word = values[loaded]
        else:
            start = owner - owner % _REGION_BYTES
            regions.append((start, min(start + _REGION_BYTES, _WORD_MASK), values[loaded]))
    registers = list(map(values.get, range(count), _spare_pointers(count)))
    thread_base = values.get(THREAD_BASE, _UNIFORM)
    return Start("separate", registers, thread_base, memory_word, float_word or _SINGLE, regions + words)


def _aligned(start: Start, block: Block) -> Start:
    """Moves each pointer so that its first vector operand is aligned, as in `movaps xmm0, [rcx-0x74]`."""
    skews: dict[int, int] = {}
    for (_, operand), origin in zip(block.accesses, block.roles.origins, strict=True):
        if operand.size in (16, 32, 64) and operand.base == origin:
            skews.setdefault(origin, -operand.displacement % operand.size)
    registers = [value + skews.get(register, 0) for register, value in enumerate(start.registers)]
    return replace(start, name="aligned", registers=registers)


def _uniform(block: Block) -> Start:
    registers = [_UNIFORM] * len(block.registers.names)
    return Start("uniform", registers, _UNIFORM, _UNIFORM, _float_word(block) or _SINGLE)


def _high(block: Block) -> Start:
    """Gives pointers that stay valid when their low half is cleared, and a small accumulator."""
    registers = [1 << 32] * len(block.registers.names)
    registers[block.registers.accumulator], registers[block.registers.stack] = 0x40, 0x200000800
    return replace(_uniform(block), name="high", registers=registers, memory_word=1 << 32)


def _candidates(block: Block, settings: Settings) -> Iterator[Start]:
    first = _separate(block, settings) if settings.memory == "separate" else _uniform(block)
    yield first
    # In "paired", neither half of a memory word is zero, which suits 32-bit divisors and pointers.
    others = [_high(block), replace(first, name="paired", memory_word=_UNIFORM << 32 | _UNIFORM)]
    if settings.memory == "separate":
        others.insert(0, _uniform(block))
    else:
        others.append(on_one_page(_separate(block, settings), block, settings))
    aligned = _aligned(first, block)
    if aligned.registers != first.registers:
        others.insert(0, aligned)
    yield from others
    if block.carried:
        for start in (first, *others):
            yield replace(start, reloaded=block.carried)


def _with_users_values(start: Start, settings: Settings) -> Start:
    if not settings.changes_start:
        return start
    start = replace(start, shared_page=settings.memory == "bhive")
    start.registers = [settings.general_registers.get(n, value) for n, value in enumerate(start.registers)]
    if settings.memory_fill is not None:
        start.memory_word, start.fills = settings.memory_fill, []
    start.fills = start.fills + settings.memory_ranges
    start.vectors = settings.vector_registers
    return start


def starts(block: Block, settings: Settings) -> Iterator[Start]:
    """Yields the start states to try in turn, until one does not fault."""
    for start in _candidates(block, settings):
        # Without a reload, `rep` would have a count of zero in every copy after the first.
        start.reloaded |= block.drained
        yield _with_users_values(start, settings)


def on_one_page(start: Start, block: Block, settings: Settings) -> Start:
    """Keeps the registers and backs all memory with one physical page, for data that outgrows L1."""
    loads_pointers = any(pointer >= FIRST_MEMORY_INPUT for pointer in block.roles.pointers)
    word = _UNIFORM if loads_pointers and settings.memory_fill is None else start.memory_word
    return replace(start, shared_page=True, fills=[], memory_word=word)
