"""Counts a block's floating-point operations and the bytes that it moves. docs/sources.md has the rules."""

import re
from collections import Counter
from functools import cache
from typing import NamedTuple

import iced_x86 as iced
from iced_x86 import MemorySize, Mnemonic, OpKind

from roofbench._code.isa.work import Work, overall_kind
from roofbench._code.x86.instruction import MNEMONIC_NAMES, READS, WRITES, info_of, memory_bytes
from roofbench._roofline.labels import FlopKind, Precision

_ELEMENTS = {"D": (Precision.FP64, 8), "S": (Precision.FP32, 4), "H": (Precision.FP16, 2)}
# These give the FLOPs per element of the result, and the elements of a scalar form (two if it is complex).
_OPERATIONS = {
    r"V?(?:H?ADD|H?SUB|ADDSUB|MUL|DIV|SQRT|MIN|MAX|(?:RCP|RSQRT)(?:14|28)?)": (1, 1),
    r"VFN?M(?:ADD|SUB|ADDSUB|SUBADD)\d*": (2, 1),
    r"VFC?MULC": (3, 2),
    r"VFC?MADDC": (4, 2),
}
# A tile is counted in its largest shape, which is the one that blocks are timed with.
_TILE_ROWS, _TILE_ROW_BYTES = 16, 64
_TILE_PRODUCTS = {
    "TDPBF16PS": Precision.BF16,
    **dict.fromkeys(["TDPFP16PS", "TCMMRLFP16PS", "TCMMIMFP16PS"], Precision.FP16),
}
_FUSED = re.compile(r"VF(N?M(ADD|SUB)|C?MADDC)")
_X87_ARITHMETIC = re.compile(r"FI?(ADD|SUBR?|MUL|DIVR?)P?|FSQRT")
_DOT_PRODUCT = re.compile(r"V?DPP([SD])")
_CACHE_HINT = re.compile(r"PREFETCH|CLFLUSH|CLWB|CLDEMOTE|V(GATHER|SCATTER)PF")
_LANE_BYTES = 16
_register_bytes = cache(iced.RegisterExt.size)


class _Arithmetic(NamedTuple):
    precision: Precision
    flops: int
    per_bytes: int | None = None  # the FLOPs are for this many bytes of the result; None for a scalar
    kind: FlopKind = FlopKind.OTHER


@cache
def arithmetic_of(mnemonic: int) -> _Arithmetic | None:
    """Returns None for an instruction that does not count as FLOPs."""
    name = MNEMONIC_NAMES[mnemonic]
    for stem, (flops, scalar_elements) in _OPERATIONS.items():
        if found := re.fullmatch(stem + "([PS])([DSH])", name):
            precision, size = _ELEMENTS[found[2]]
            kind = FlopKind.FMA if _FUSED.match(name) else FlopKind.OTHER
            if found[1] == "P":
                return _Arithmetic(precision, flops, size, kind)
            return _Arithmetic(precision, flops * scalar_elements, kind=kind)
    if name in _TILE_PRODUCTS:
        # Each of 16 by 16 sums takes a product and an addition for every two-byte factor in a row.
        return _Arithmetic(_TILE_PRODUCTS[name], _TILE_ROWS**2 * _TILE_ROW_BYTES, kind=FlopKind.MATRIX)
    if found := _DOT_PRODUCT.fullmatch(name):
        precision, size = _ELEMENTS[found[1]]
        return _Arithmetic(precision, 2 * _LANE_BYTES // size - 1, _LANE_BYTES)
    if mnemonic == Mnemonic.VDPBF16PS:
        return _Arithmetic(Precision.BF16, 2, 2, FlopKind.FMA)
    return _Arithmetic(Precision.FP64, 1) if _X87_ARITHMETIC.fullmatch(name) else None


def transfers(instruction: iced.Instruction, info: iced.InstructionInfo) -> list[iced.UsedMemory]:
    """Returns the memory operands that move data, which cache hints do not."""
    used = info.used_memory()
    return [] if used and _CACHE_HINT.match(MNEMONIC_NAMES[instruction.mnemonic]) else used


def _transfer_bytes(instruction: iced.Instruction, memory: iced.UsedMemory) -> int:
    """Returns 0 if the size is unknown."""
    if memory.memory_size == MemorySize.TILE:
        return _TILE_ROWS * _TILE_ROW_BYTES
    size = memory_bytes(memory.memory_size)
    if not memory.vsib_size:
        return size
    data = instruction.op1_register if instruction.op0_kind == OpKind.MEMORY else instruction.op0_register
    return min(_register_bytes(data), _register_bytes(memory.index) // memory.vsib_size * size)


def count_work(instructions: list[iced.Instruction]) -> Work:
    flops: Counter[Precision] = Counter()
    kinds = set()
    loaded = stored = 0
    is_known = True
    for instruction in instructions:
        if arithmetic := arithmetic_of(instruction.mnemonic):
            precision, each, per_bytes, kind = arithmetic
            kinds.add(kind)
            count = _register_bytes(instruction.op0_register) // per_bytes if per_bytes else 1
            flops[precision] += each * count
        for memory in transfers(instruction, info_of(instruction)):
            size = _transfer_bytes(instruction, memory)
            is_known &= size > 0
            loaded += size * (memory.access in READS)
            stored += size * (memory.access in WRITES)
    work = Work(dict(flops), loaded, stored, overall_kind(kinds))
    return work if is_known else work._replace(bytes_loaded=None, bytes_stored=None)
