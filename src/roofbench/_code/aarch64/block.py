"""Turns decoded instructions into a block that the monitor can run."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from roofbench._base.status import NotTimeableError, Status
from roofbench._code.aarch64.effects import displacement, effects_of, is_bulk
from roofbench._code.aarch64.instruction import describe
from roofbench._code.aarch64.registers import REGISTERS
from roofbench._code.aarch64.relative import PAGE_BYTES, target_of
from roofbench._code.aarch64.statement import WORD_BYTES, Statement
from roofbench._code.isa.block import Block, Relocation, build_block
from roofbench._code.isa.instruction import Instruction
from roofbench._code.isa.interface import Decoded
from roofbench._code.isa.registers import NO_REGISTER
from roofbench._code.isa.work import Load
from roofbench._native import core

_LINE_BYTES = 64
# This spacing keeps as many arrays as a block can name within reach of pc. The first four hold the literals.
_ARRAY_BYTES, _FIRST_ARRAY = (1 << 17) + PAGE_BYTES, 4


class _Fixed(NamedTuple):
    """An address that is computed from pc, in the original program and when the block is timed."""

    original: int  # counted from the start of the block; after adrp, from the start of its page
    is_from_page: bool
    timed: int

    def plus(self, amount: int) -> "_Fixed":
        return _Fixed(self.original + amount, self.is_from_page, self.timed + amount)


def _relocations(statements: Sequence[Statement]) -> list[Relocation]:
    """A literal gets a cache line that all copies share. A target of adr or adrp gets room for an array."""
    slots: dict[tuple[str, int], int] = {}
    relocations = []
    for number, statement in enumerate(statements):
        offset = number * WORD_BYTES
        if (target := target_of(statement, offset)) is not None:
            if statement.mnemonic.startswith("adr"):
                kind, place = statement.mnemonic, (_FIRST_ARRAY + len(slots)) * _ARRAY_BYTES
            else:
                kind, place = "literal", len(slots) * _LINE_BYTES
            relocations.append((offset, offset + WORD_BYTES, slots.setdefault((kind, target), place)))
    return relocations


def _fixed_bases(statements: Sequence[Statement], relocations: list[Relocation]) -> Iterator[_Fixed | None]:
    """Yields each instruction's base address, if it loads a literal or the base comes from adr or adrp."""
    slots = {offset: core.NEAR_DATA + slot for offset, _, slot in relocations}
    known: dict[int, _Fixed] = {}
    for number, statement in enumerate(statements):
        offset, mnemonic, effects = number * WORD_BYTES, statement.mnemonic, effects_of(statement)
        value = None
        if (target := target_of(statement, offset)) is not None:
            value = _Fixed(target, mnemonic == "adrp", slots[offset])
        elif mnemonic in ("add", "sub", "mov") and [each.size for each in statement.registers] == [8, 8]:
            source, amount = known.get(statement.registers[1].number), statement.immediate or 0
            value = source and source.plus(-amount if mnemonic == "sub" else amount)
        memory = effects.memory
        yield memory and (value or known.get(memory.base))
        if memory and memory.base in known:
            known[memory.base] = known[memory.base].plus(memory.step or 0)
            if memory.step_register != NO_REGISTER:
                del known[memory.base]
        for register in effects.writes:
            known.pop(register, None)
            if value and not memory:
                known[register] = value


def _at(instruction: Instruction, base: int) -> Instruction:
    operands = (
        replace(each, base=NO_REGISTER, displacement=base + each.displacement)
        for each in instruction.operands
    )
    return replace(instruction, operands=tuple(operands))


def _statements(decoded: Decoded[Statement | None]) -> list[Statement]:
    """Raises NotTimeableError unless they make a basic block."""
    code, statements = decoded.code, list(filter(None, decoded.instructions))
    if spare := len(code) % WORD_BYTES:
        raise NotTimeableError(
            Status.INVALID,
            f"the instruction at byte {len(code) - spare} is cut off: this host runs AArch64 code, "
            "four bytes to an instruction",
        )
    if None in decoded.instructions:
        offset = decoded.instructions.index(None) * WORD_BYTES
        raise NotTimeableError(Status.INVALID, f"no known AArch64 instruction starts at byte {offset}")
    for number, statement in enumerate(statements):
        if refusal := describe(statement)[0].refusal:
            culprit = decoded.name_instruction(number * WORD_BYTES)
            raise NotTimeableError(Status.REJECTED, f"{culprit} {refusal}")
    return statements


def to_block(decoded: Decoded[Statement | None]) -> Block:
    statements = _statements(decoded)
    relocations = _relocations(statements)
    bases = _fixed_bases(statements, relocations) if relocations else [None] * len(statements)
    offsets, instructions = [], []
    for number, (statement, base) in enumerate(zip(statements, bases, strict=True)):
        for part in describe(statement):
            offsets.append(number * WORD_BYTES)
            instructions.append(_at(part, base.timed) if base and not is_bulk(statement) else part)
    return build_block(decoded.code, REGISTERS, offsets, instructions, relocations)


def fixed_loads(decoded: Decoded[Statement | None], address: int) -> list[Load]:
    statements = _statements(decoded)
    loads = []
    for statement, base in zip(statements, _fixed_bases(statements, _relocations(statements)), strict=True):
        effects = effects_of(statement)
        is_indexed = effects.memory and effects.memory.index_register != NO_REGISTER
        if not base or is_indexed or not any(transfer.is_load for transfer in effects.transfers):
            continue
        is_literal = statement.distance is not None  # `ldr x0, =0x1234` is how assembly writes a constant
        if is_literal or statement.registers[0].is_vector:
            first = base.plus(displacement(effects))
            origin = address - address % PAGE_BYTES if base.is_from_page else address
            size = sum(transfer.size or 0 for transfer in effects.transfers)
            loads.append(Load(origin + first.original, size, first.timed))
    return loads
