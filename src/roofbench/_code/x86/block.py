"""Decodes a block into what the monitor needs in order to run it."""

import iced_x86 as iced

from roofbench._base.status import NotTimeableError, Status
from roofbench._code.isa.block import Block, Listing, Relocation, build_block, name_instruction
from roofbench._code.isa.instruction import Instruction
from roofbench._code.isa.registers import NO_REGISTER
from roofbench._code.x86.instruction import describe
from roofbench._code.x86.registers import REGISTERS
from roofbench._code.x86.segments import may_use_gs, without_gs
from roofbench._native import core

_LINE_BYTES = 64
# At differing page offsets, and so close that as many as a block can name stay within reach of the code.
_ARRAY_BYTES = (1 << 17) + 21 * _LINE_BYTES


def disassemble(code: bytes) -> Listing:
    """In Intel syntax."""
    formatter = iced.Formatter(iced.FormatterSyntax.INTEL)
    formatter.hex_prefix, formatter.hex_suffix, formatter.uppercase_hex = "0x", "", False
    formatter.rip_relative_addresses = formatter.space_after_operand_separator = True
    formatter.branch_leading_zeros = formatter.show_branch_size = False
    return [(instruction.ip, formatter.format(instruction)) for instruction in iced.Decoder(64, code)]


def _split(code: bytes) -> list[bytes]:
    encodings = []
    decoder = iced.Decoder(64, code)
    suspects_gs = may_use_gs(code)
    for instruction in decoder:
        offset = instruction.ip
        if instruction.is_invalid:
            if decoder.last_error == iced.DecoderError.NO_MORE_BYTES:
                raise NotTimeableError(Status.INVALID, f"the instruction at byte {offset} is cut off")
            raise NotTimeableError(Status.INVALID, f"no x86-64 instruction starts at byte {offset}")
        encoding = code[offset : instruction.next_ip]
        encodings.append(without_gs(encoding, instruction) if suspects_gs else encoding)
    return encodings


def _point_at_slot(
    instruction: Instruction, encoding: bytes, offset: int, slots: dict[int, int]
) -> tuple[Instruction, Relocation]:
    """Gives an operand relative to rip a line, the same for every copy, and `lea` room for an array."""
    field = instruction.relative_field
    reach = len(encoding) + int.from_bytes(encoding[field : field + 4], "little", signed=True)
    place = len(slots) * _LINE_BYTES if instruction.operands else (len(slots) + 4) * _ARRAY_BYTES
    target = slots.setdefault(offset + reach, place)
    operands = tuple(
        operand._replace(displacement=core.NEAR_DATA + target) if operand.base == NO_REGISTER else operand
        for operand in instruction.operands
    )
    return instruction._replace(operands=operands), (offset + field, offset + len(encoding), target)


def decode(code: bytes) -> Block:
    """Raises NotTimeableError unless `code` is a basic block."""
    encodings = _split(code)
    offsets, instructions, relocations = [], [], []
    slots: dict[int, int] = {}
    offset = 0
    for encoding in encodings:
        instruction = describe(encoding)
        if instruction.refusal:
            culprit = name_instruction(disassemble(code), offset)
            raise NotTimeableError(Status.REJECTED, f"{culprit} {instruction.refusal}")
        if instruction.relative_field:
            instruction, relocation = _point_at_slot(instruction, encoding, offset, slots)
            relocations.append(relocation)
        offsets.append(offset)
        instructions.append(instruction)
        offset += len(encoding)
    return build_block(b"".join(encodings), REGISTERS, offsets, instructions, relocations)
