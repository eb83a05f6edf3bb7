"""The values that registers and memory hold when a block starts, and the order in which to try them."""

import struct
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache

from msgspec import Struct, field
from msgspec.structs import replace

from roofbench._blocks.settings import Settings
from roofbench._code.isa.block import Block, Gathers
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


# These are the random bits of a word of indices, by the bytes of one. An index is below 256, so that it is
# valid in any table. The widest may be an offset in bytes, and so keeps an alignment.
_INDEX_BITS = {1: _WORD_MASK, 2: 0x00FF00FF00FF00FF, 4: 0x000000FF000000FF, 8: 0xF8}
_VECTOR_BITS, _VEX_REGISTERS = 512, 16
Fill = tuple[int, int, int, int]  # start, end, word, and the bits of it that are random


def _word_text(word: int, varied_bits: int) -> str:
    return f"random&{varied_bits:#x}" if varied_bits else f"{word:#x}"


class Start(Struct, gc=False):
    name: str
    registers: list[int]
    thread_base: int
    memory_word: int
    vector_word: int
    fills: list[Fill] = field(default_factory=list)
    vectors: dict[int, int] = field(default_factory=dict)
    shared_page: bool = False
    reloaded: int = 0  # bit set of the registers that are set again before each copy
    varied_bits: int = 0  # of `memory_word`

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
            parts.append(f"memory={_word_text(self.memory_word, self.varied_bits)}")
            parts += [f"[{start:#x}:{end:#x}]={_word_text(*word)}" for start, end, *word in self.fills]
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


def _whole_region(pointer: int, word: int, varied_bits: int) -> Fill:
    start = pointer - pointer % _REGION_BYTES
    return start, min(start + _REGION_BYTES, _WORD_MASK), word, varied_bits


def _gather_vectors(gathers: Gathers) -> dict[int, int]:
    """Masks are set. The lanes of an index all differ, unless loaded indices vary already: it may then be
    what limits them to a table."""
    vectors = dict.fromkeys(gathers.mask_vectors, 2**_VECTOR_BITS - 1)
    for register, size in gathers.index_vectors.items():
        lanes = range(_VECTOR_BITS // 8 // size)
        indices = (255 if gathers.index_loads else 17 * lane % 256 for lane in lanes)
        vectors[register] = sum(index << 8 * size * lane for lane, index in enumerate(indices))
    return vectors


def _separate(
    block: Block, settings: Settings, skews: Mapping[int, int] = {}, *, varies_indices: bool = True
) -> Start:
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
    for pointer, skew in skews.items():
        values[pointer] += skew
    values[ABSOLUTE] = 0
    values.update(settings.general_registers)

    float_word = _float_word(block)
    memory_word = float_word or _region_pointer(_REGIONS - 1 - count, 0)
    arrays: list[tuple[int, int, int]] = []  # the input that points at each, its word, and its random bits
    words: list[Fill] = []
    for loaded, slot in enumerate(roles.slots, FIRST_MEMORY_INPUT):
        if loaded not in values or slot.owner not in values:
            continue
        if slot.offset is not None:
            start = (values[slot.owner] + slot.offset) & _WORD_MASK
            words.append((start, min(start + slot.size, _WORD_MASK), values[loaded], 0))
        elif varies_indices and roles.offsets >> loaded & 1:
            arrays.append((slot.owner, 0, _INDEX_BITS.get(roles.narrowest[loaded], _INDEX_BITS[8])))
        else:
            arrays.append((slot.owner, values[loaded], 0))
    if block.gathers:
        for (instruction, _), origin in zip(block.accesses, roles.origins, strict=True):
            if size := block.gathers.index_loads.get(instruction):
                arrays.append((origin, 0, _INDEX_BITS[size]))
    regions, varied_bits = [], 0
    for owner, word, bits in dict.fromkeys(arrays):
        if owner == ABSOLUTE:
            memory_word, varied_bits = word, bits
        else:
            regions.append(_whole_region(values[owner], word, bits))
    registers = list(map(values.get, range(count), _spare_pointers(count)))
    thread_base = values.get(THREAD_BASE, _UNIFORM)
    vector_word = float_word or _SINGLE
    return Start(
        "separate", registers, thread_base, memory_word, vector_word, regions + words, varied_bits=varied_bits
    )


def _skews(block: Block) -> dict[int, int]:
    """Returns how far to move each pointer to align its vector operands, as in `movaps xmm0, [rcx-0x74]`."""
    operands = zip((operand for _, operand in block.accesses), block.roles.origins, strict=True)
    strict = [each for each, origin in operands if each.kind & core.ACCESS_ALIGNED and each.base == origin]
    # The widest decides, by coming last. In a real frame, that aligns the narrower ones too.
    strict.sort(key=lambda operand: operand.size)
    return {operand.base: -operand.displacement % operand.size for operand in strict}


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
    others = [
        _high(block),
        replace(first, name="paired", varied_bits=0, memory_word=_UNIFORM << 32 | _UNIFORM),
    ]
    if settings.memory == "separate":
        others.insert(0, _uniform(block))
    else:
        others.append(on_one_page(_separate(block, settings), block, settings))
    if first.varied_bits or any(fill[3] for fill in first.fills):
        others.insert(0, replace(_separate(block, settings, varies_indices=False), name="steady"))
    if any((skews := _skews(block)).values()):
        if settings.memory == "separate":
            aligned = _separate(block, settings, skews)
        else:
            aligned = replace(
                first, registers=[_UNIFORM + skews.get(n, 0) for n in range(len(first.registers))]
            )
        others.insert(0, replace(aligned, name="aligned"))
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
        start.memory_word, start.varied_bits, start.fills = settings.memory_fill, 0, []
    start.fills = start.fills + [(*each, 0) for each in settings.memory_ranges]
    start.vectors = start.vectors | settings.vector_registers
    start.reloaded &= ~sum(
        1 << core.FIRST_VECTOR_MASK + n for n in settings.vector_registers if n < _VEX_REGISTERS
    )
    return start


def starts(block: Block, settings: Settings) -> Iterator[Start]:
    """Yields the start states to try in turn, until one does not fault."""
    for start in _candidates(block, settings):
        # Without a reload, `rep` would have a count of zero in every copy after the first.
        start.reloaded |= block.drained
        if block.gathers:
            start.reloaded |= block.gathers.drained
            start.vectors = _gather_vectors(block.gathers)
        yield _with_users_values(start, settings)


def on_one_page(start: Start, block: Block, settings: Settings) -> Start:
    """Keeps the registers and backs all memory with one physical page, for data that outgrows L1."""
    loads_pointers = any(pointer >= FIRST_MEMORY_INPUT for pointer in block.roles.pointers)
    word = _UNIFORM if loads_pointers and settings.memory_fill is None else start.memory_word
    return replace(start, shared_page=True, fills=[], memory_word=word, varied_bits=0)
