"""Decodes a block into what the monitor needs in order to run it."""

from dataclasses import dataclass

import iced_x86 as iced

from roofbench._native import core
from roofbench._timing.results import NotTimeableError, Status
from roofbench._timing.x86.instruction import Instruction, Operand, describe
from roofbench._timing.x86.pointers import Roles, find_roles
from roofbench._timing.x86.registers import NO_REGISTER, RSP
from roofbench._timing.x86.segments import may_use_gs, without_gs

_LINE_BYTES = 64
# At differing page offsets, and so close that as many as a block can name stay within reach of the code.
_ARRAY_BYTES = (1 << 17) + 21 * _LINE_BYTES
_X87_REGISTERS = 8


@dataclass(slots=True)
class Block:
    code: bytes
    instruction_count: int
    accesses: list[tuple[int, Operand]]  # with the offset of the instruction
    relocations: list[tuple[int, int, int]]  # field, end of its instruction, target within the near data
    traits: int
    vectors: int
    vector_bytes: int
    vector_work: int  # the widths of its vector instructions, added up
    x87_depth: int
    free_register: int
    inputs: int  # bit set of the registers that it reads before writing them
    carried: int  # those of them that it also writes
    drained: int  # those that one copy uses up: the count of a repeated string instruction
    divides: bool
    roles: Roles

    @property
    def origins(self) -> list[int]:
        return self.roles.origins


def disassemble(code: bytes) -> list[tuple[int, str]]:
    """The offset and Intel-syntax text of each instruction."""
    formatter = iced.Formatter(iced.FormatterSyntax.INTEL)
    formatter.hex_prefix, formatter.hex_suffix, formatter.uppercase_hex = "0x", "", False
    formatter.rip_relative_addresses = formatter.space_after_operand_separator = True
    formatter.branch_leading_zeros = formatter.show_branch_size = False
    return [(instruction.ip, formatter.format(instruction)) for instruction in iced.Decoder(64, code)]


def name_instruction(code: bytes, offset: int) -> str:
    """The instruction that covers an offset, as messages name it."""
    start, text = [entry for entry in disassemble(code) if entry[0] <= offset][-1]
    return f"`{text}` at byte {start}"


def first_of_widest_registers(code: bytes) -> int:
    """The offset of the first instruction whose vector or mask registers need the newest processor."""

    def need(one: iced.Instruction) -> int:
        instruction = describe(code[one.ip : one.next_ip])
        needs_avx512 = instruction.traits & core.TRAIT_MASKS or instruction.vectors >> 16
        return 64 if needs_avx512 else instruction.vector_bytes

    return max(iced.Decoder(64, code), key=need).ip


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
) -> tuple[Instruction, tuple[int, int, int]]:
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
    instructions, relocations = [], []
    accesses: list[tuple[int, Operand]] = []
    slots: dict[int, int] = {}
    offset = inputs = written = drained = traits = vectors = vector_bytes = x87_depth = deepest = 0
    vector_work = 0
    divides = False
    for encoding in encodings:
        instruction = describe(encoding)
        if instruction.refusal:
            raise NotTimeableError(Status.REJECTED, f"{name_instruction(code, offset)} {instruction.refusal}")
        if instruction.relative_field:
            instruction, relocation = _point_at_slot(instruction, encoding, offset, slots)
            relocations.append(relocation)
        instructions.append(instruction)
        for operand in instruction.operands:
            accesses.append((offset, operand))
        inputs |= instruction.reads & ~written
        if instruction.wants_small and not instruction.divides:
            drained |= instruction.wants_small & ~written
        written |= instruction.writes
        traits |= instruction.traits
        divides |= instruction.divides
        vectors |= instruction.vectors
        vector_work += instruction.vector_bytes
        if instruction.vector_bytes > vector_bytes:
            vector_bytes = instruction.vector_bytes
        if instruction.x87_increment:
            x87_depth -= instruction.x87_increment
            deepest = max(deepest, x87_depth)
        offset += len(encoding)
    if len(accesses) > core.MAX_ACCESSES:
        raise NotTimeableError(Status.REJECTED, f"it has over {core.MAX_ACCESSES} memory operands, the limit")

    carried = inputs & written
    unused = 0xFFFF & ~(inputs | written | 1 << RSP)
    return Block(
        b"".join(encodings),
        len(instructions),
        accesses,
        relocations,
        traits,
        vectors,
        vector_bytes,
        vector_work,
        max(_X87_REGISTERS - deepest, 0),
        unused.bit_length() - 1,
        inputs,
        carried,
        drained,
        divides,
        find_roles(instructions if accesses or divides else (), written, carried),
    )
