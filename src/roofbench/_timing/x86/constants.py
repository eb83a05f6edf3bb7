"""Gives a block the constants that it loads, at the addresses where it will look for them when timed."""

from collections.abc import Callable

import iced_x86 as iced
from iced_x86 import OpAccess, Register

from roofbench._native import core
from roofbench._timing.results import NotTimeableError
from roofbench._timing.sources.block import MemoryValue, memory_values
from roofbench._timing.x86.block import decode
from roofbench._timing.x86.work import transfers

_info_factory = iced.InstructionInfoFactory()


def _loads(code: bytes, address: int) -> list[tuple[iced.Instruction, int, int]]:
    """Vector and x87 loads from fixed addresses. What a general register loads may be a stale pointer."""
    loads = []
    for instruction in iced.Decoder(64, code, ip=address):
        if Register.AL <= instruction.op0_register <= Register.R15:
            continue
        for memory in transfers(instruction, _info_factory.info(instruction)):
            is_fixed = not (memory.base or memory.index) and memory.segment not in (Register.FS, Register.GS)
            if is_fixed and memory.access in (OpAccess.READ, OpAccess.COND_READ):
                loads.append((instruction, memory.displacement, iced.MemorySizeExt.size(memory.memory_size)))
    return loads


def find_constants(
    code: bytes, address: int, read_constant: Callable[[int, int], bytes | None]
) -> tuple[MemoryValue, ...]:
    """`read_constant` gives the bytes of read-only data by address and size."""
    loads = _loads(code, address)
    if not loads:
        return ()
    try:
        slots = {address + end: core.NEAR_DATA + slot for _, end, slot in decode(code).relocations}
    except NotTimeableError:
        return ()
    contents: dict[int, bytes] = {}
    for instruction, target, size in loads:
        where = slots.get(instruction.next_ip, target)
        if size > len(contents.get(where, b"")) and (data := read_constant(target, size)):
            contents[where] = data
    return tuple(value for where, data in contents.items() for value in memory_values(where, data))
