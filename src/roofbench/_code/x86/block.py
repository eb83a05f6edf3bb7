"""Turns decoded instructions into a block that the monitor can run."""

import iced_x86 as iced
from iced_x86 import CodeSize, OpAccess, Register
from msgspec.structs import replace

from roofbench._base.status import NotTimeableError, Status
from roofbench._code.isa.block import DATA_FLAG, Block, Relocation, build_block
from roofbench._code.isa.instruction import Instruction
from roofbench._code.isa.interface import Decoded, Listing
from roofbench._code.isa.registers import NO_REGISTER
from roofbench._code.isa.work import Load
from roofbench._code.x86.gathers import find_gathers
from roofbench._code.x86.instruction import describe, info_of, memory_bytes
from roofbench._code.x86.registers import REGISTERS
from roofbench._code.x86.segments import MAY_USE_GS, without_gs
from roofbench._code.x86.work import transfers
from roofbench._native import core

_LINE_BYTES = 64
# This spacing varies the arrays' page offsets, and keeps as many as a block can name within reach of rip.
_ARRAY_BYTES = (1 << 17) + 21 * _LINE_BYTES


def disassemble(decoded: Decoded[iced.Instruction]) -> Listing:
    formatter = iced.Formatter(iced.FormatterSyntax.INTEL)
    formatter.hex_prefix, formatter.hex_suffix, formatter.uppercase_hex = "0x", "", False
    formatter.rip_relative_addresses = formatter.space_after_operand_separator = True
    formatter.branch_leading_zeros = formatter.show_branch_size = False
    return [(instruction.ip, formatter.format(instruction)) for instruction in decoded.instructions]


def _invalid(code: bytes, offset: int) -> NotTimeableError:
    decoder = iced.Decoder(64, code[offset:])
    decoder.decode()
    if decoder.last_error == iced.DecoderError.NO_MORE_BYTES:
        return NotTimeableError(Status.INVALID, f"the instruction at byte {offset} is cut off")
    # In 64-bit code, 0xd5 can only be APX's REX2 prefix, and 0x62 only an EVEX prefix.
    first = code[offset:].lstrip(b"\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3")[:1]
    if prefix := {b"\xd5": "a REX2", b"\x62": "an EVEX"}.get(first):
        return NotTimeableError(
            Status.INVALID,
            f"the decoder knows no instruction with {prefix} prefix like that at byte {offset}; "
            "it reads neither APX nor AVX10.2",
        )
    return NotTimeableError(Status.INVALID, f"no x86-64 instruction starts at byte {offset}")


def _point_at_slot(
    instruction: Instruction, encoding: bytes, offset: int, slots: dict[int, int]
) -> tuple[Instruction, Relocation]:
    """Points a rip-relative operand at a cache line that all copies share. `lea` gets room for an array."""
    field = instruction.relative_field
    reach = len(encoding) + int.from_bytes(encoding[field : field + 4], "little", signed=True)
    place = len(slots) * _LINE_BYTES if instruction.operands else (len(slots) + 4) * _ARRAY_BYTES
    target = slots.setdefault(offset + reach, place)
    operands = tuple(
        replace(operand, displacement=core.NEAR_DATA + target) if operand.base == NO_REGISTER else operand
        for operand in instruction.operands
    )
    return replace(instruction, operands=operands), (offset + field, offset + len(encoding), target)


def to_block(decoded: Decoded[iced.Instruction]) -> Block:
    code = decoded.code
    if not all(decoded.instructions):
        raise _invalid(code, next(each.ip for each in decoded.instructions if each.is_invalid))
    if MAY_USE_GS.search(code):
        code = b"".join([without_gs(code[each.ip : each.next_ip], each) for each in decoded.instructions])
    offsets, instructions, relocations = [], [], []
    slots: dict[int, int] = {}
    offset = 0
    for length in map(len, decoded.instructions):
        encoding = code[offset : offset + length]
        instruction = describe(encoding)
        if instruction.refusal:
            culprit = decoded.name_instruction(offset)
            raise NotTimeableError(Status.REJECTED, f"{culprit} {instruction.refusal}")
        if instruction.relative_field:
            instruction, relocation = _point_at_slot(instruction, encoding, offset, slots)
            relocations.append(relocation)
        offsets.append(offset)
        instructions.append(instruction)
        offset += length
    block = build_block(code, REGISTERS, offsets, instructions, relocations)
    if block.traits & core.TRAIT_UNTRACEABLE and any(each.is_vsib for each in decoded.instructions):
        return replace(block, gathers=find_gathers(decoded.instructions), flags=(DATA_FLAG,))
    return block


def fixed_loads(decoded: Decoded[iced.Instruction], address: int) -> list[Load]:
    loads = []
    for instruction in decoded.instructions:
        if Register.AL <= instruction.op0_register <= Register.R15:
            continue
        for memory in transfers(instruction, info_of(instruction)):
            is_fixed = not (memory.base or memory.index) and memory.segment not in (Register.FS, Register.GS)
            if is_fixed and memory.access in (OpAccess.READ, OpAccess.COND_READ):
                # The block was decoded at address 0.
                target = memory.displacement + address * instruction.is_ip_rel_memory_operand
                target %= 2**32 if memory.address_size == CodeSize.CODE32 else 2**64
                loads.append((instruction.next_ip, target, memory_bytes(memory.memory_size)))
    slots = {end: core.NEAR_DATA + slot for _, end, slot in decoded.block.relocations} if loads else {}
    return [Load(target, size, slots.get(end, target)) for end, target, size in loads]
