"""Finds the constants that a block loads."""

import iced_x86 as iced
from iced_x86 import OpAccess, Register

from roofbench._code.isa.work import Load
from roofbench._code.x86.block import decode
from roofbench._code.x86.work import transfers
from roofbench._native import core

_info_factory = iced.InstructionInfoFactory()


def fixed_loads(code: bytes, address: int) -> list[Load]:
    loads = []
    for instruction in iced.Decoder(64, code, ip=address):
        if Register.AL <= instruction.op0_register <= Register.R15:
            continue
        for memory in transfers(instruction, _info_factory.info(instruction)):
            is_fixed = not (memory.base or memory.index) and memory.segment not in (Register.FS, Register.GS)
            if is_fixed and memory.access in (OpAccess.READ, OpAccess.COND_READ):
                size = iced.MemorySizeExt.size(memory.memory_size)
                loads.append((instruction.next_ip, memory.displacement, size))
    if not loads:
        return []
    slots = {address + end: core.NEAR_DATA + slot for _, end, slot in decode(code).relocations}
    return [Load(target, size, slots.get(end, target)) for end, target, size in loads]
