"""The vector width of an x86-64 loop, and the elements that an iteration moves on by."""

import re
from collections.abc import Set

import iced_x86 as iced
from iced_x86 import MemorySizeExt, Register, RegisterExt

from roofbench._code.isa.shape import Shape, shape_of
from roofbench._code.x86.instruction import MNEMONIC_NAMES, READS, WRITES, info_of, memory_bytes
from roofbench._code.x86.loop_exit import address_steps
from roofbench._code.x86.work import transfers

# Compilers use these on any type of element, and on scalars.
_UNTYPED = re.compile(
    r"V?MOV(NT)?([AU]?P[SD]|DQ[AU]?\d*|[DQ]|[HL]P[SD])|V?P?(ANDN?|X?OR)(P[SD]|[DQ])?|VPTERNLOG.|V?LDDQU"
    r"|V(INSERT|EXTRACT|PERM2|SHUF)[FI]\w+|V?BLENDVP.|VPERMQ|VZEROUPPER"
)
_GATHERING = re.compile(r"V?PUNPCK[HL]\w+")
_LANE_BYTES = 16


def _vectors(instruction: iced.Instruction, accesses: Set[object]) -> set[int]:
    used = [each.register for each in info_of(instruction).used_registers() if each.access in accesses]
    return {RegisterExt.number(each) for each in used if Register.XMM0 <= each <= Register.ZMM31}


def _is_typed(instruction: iced.Instruction) -> bool:
    return not _UNTYPED.fullmatch(MNEMONIC_NAMES[instruction.mnemonic])


def _element_bytes(instructions: list[iced.Instruction], number: int, is_load: bool) -> int:
    """A plain vector move has the type of the nearest arithmetic on its data."""
    own = instructions[number]
    if not _is_typed(own):
        others = instructions[number + 1 :] if is_load else instructions[:number][::-1]
        linked, passed_on = (READS, WRITES) if is_load else (WRITES, READS)
        data, sizes = _vectors(own, passed_on), list[int]()
        for other in others:
            if data & _vectors(other, linked):
                name = MNEMONIC_NAMES[other.mnemonic]
                if _is_typed(other) and (size := MemorySizeExt.element_size(other.op_code().memory_size)):
                    sizes.append(size // 2 if "PACK" in name and not is_load else size)
                    # Before a store, wide shuffles often just gather what narrower ones have cut down.
                    if is_load or not _GATHERING.fullmatch(name):
                        break
                data |= _vectors(other, passed_on)
        if sizes:
            return min(sizes)
    return min(MemorySizeExt.element_size(own.memory_size), 8) or memory_bytes(own.memory_size)


def _vector_bits(instruction: iced.Instruction) -> int:
    moved = [memory_bytes(each.memory_size) for each in transfers(instruction, info_of(instruction))]
    if not _is_typed(instruction):
        is_move = "MOV" in MNEMONIC_NAMES[instruction.mnemonic] and not instruction.is_ip_rel_memory_operand
        return 8 * max(moved) if is_move and moved and max(moved) >= _LANE_BYTES else 0
    if not MemorySizeExt.is_packed(instruction.op_code().memory_size):
        return 0
    registers = [instruction.op_register(at) for at in range(instruction.op_count)]
    return 8 * max((RegisterExt.size(each) for each in registers if each >= Register.XMM0), default=0)


def find_shape(code: bytes, instructions: list[iced.Instruction]) -> Shape:
    strides = [
        (step, _element_bytes(instructions, number, memory.access in READS))
        for number, memory, step in address_steps(code, instructions)
    ]
    return shape_of(max(map(_vector_bits, instructions), default=0), strides)
