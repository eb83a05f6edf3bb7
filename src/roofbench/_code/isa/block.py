"""What the monitor needs to know of a block in order to run it."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from roofbench._base.status import NotTimeableError, Status
from roofbench._code.isa.instruction import Instruction, Operand
from roofbench._code.isa.pointers import Roles, find_roles
from roofbench._code.isa.registers import Registers, members
from roofbench._native import core

Relocation = tuple[int, int, int]  # offsets of the field, its instruction's end, and its target in NEAR_DATA

DATA_FLAG = "data_dependent"
_X87_REGISTERS = 8
LEAST_MULTIPLY_LATENCY = 3


class Gathers(NamedTuple):
    """The inputs that a block's gathers and scatters need. The dictionaries give the bytes of an index."""

    index_vectors: dict[int, int]  # by register
    index_loads: dict[int, int]  # by the offset of the instruction
    mask_vectors: tuple[int, ...]
    drained: int  # the masks that one copy clears and nothing sets again, as bits of a start's `reloaded`


class Block(msgspec.Struct, frozen=True, gc=False):
    code: bytes
    registers: Registers
    instruction_count: int
    accesses: list[tuple[int, Operand]]  # with the offset of the instruction
    relocations: list[Relocation]
    traits: int
    vectors: int
    vector_bytes: int
    vector_work: int  # the widths of its vector instructions, added up
    x87_depth: int
    free_register: int
    inputs: int  # bit set of the registers that it reads before writing them
    carried: int  # those of them that it also writes
    drained: int  # those that one copy counts down to zero, as `rep movsb` does to rcx
    zeroed: int  # those that should start at zero
    roles: Roles
    chain_cycles: int = 0  # a sure lower bound on a copy's cycles, for a block with a chain of multiplies
    flags: tuple[str, ...] = ()
    advice: str = ""  # appended to the detail if the block fails
    gathers: Gathers | None = None


def _recurrence(instructions: Sequence[Instruction], register: int) -> int:
    """Returns the least cycles from a register's value in one copy to its value in the next, or 0."""
    depths = {register: 0}
    for instruction in instructions:
        inputs = [depths[read] for read in members(instruction.reads) if read in depths]
        for written in members(instruction.writes):
            if inputs and instruction.least_latency is not None:
                depths[written] = max(inputs) + instruction.least_latency
            else:
                depths.pop(written, None)
    return depths.get(register, 0)


def _chain_cycles(instructions: Sequence[Instruction], carried: int) -> int:
    cycles = max(_recurrence(instructions, register) for register in members(carried))
    return cycles if cycles >= LEAST_MULTIPLY_LATENCY else 0


def build_block(
    code: bytes,
    registers: Registers,
    offsets: Sequence[int],
    instructions: Sequence[Instruction],
    relocations: list[Relocation],
) -> Block:
    """`offsets` says where each instruction starts. The parts of one instruction share an offset."""
    accesses: list[tuple[int, Operand]] = []
    inputs = written = drained = zeroed = traits = vectors = vector_bytes = vector_work = 0
    x87_depth = deepest = 0
    divides = multiplies = False
    for offset, instruction in zip(offsets, instructions, strict=True):
        for operand in instruction.operands:
            accesses.append((offset, operand))
        inputs |= instruction.reads & ~written
        if instruction.wants_small:
            drained |= instruction.drains & ~written
            zeroed |= instruction.wants_zero
        divides |= instruction.divides
        multiplies |= instruction.least_latency == LEAST_MULTIPLY_LATENCY
        written |= instruction.writes
        traits |= instruction.traits
        if instruction.vector_bytes:
            vectors |= instruction.vectors
            vector_work += instruction.vector_bytes
            if instruction.vector_bytes > vector_bytes:
                vector_bytes = instruction.vector_bytes
        if instruction.x87_increment:
            x87_depth -= instruction.x87_increment
            deepest = max(deepest, x87_depth)
    if len(accesses) > core.MAX_ACCESSES:
        raise NotTimeableError(Status.REJECTED, f"it has over {core.MAX_ACCESSES} memory operands, the limit")

    carried = inputs & written
    unused = (1 << len(registers.names)) - 1 & ~(inputs | written | 1 << registers.stack)
    roles = find_roles(instructions if accesses or zeroed else (), written, carried)
    return Block(
        code,
        registers,
        len(set(offsets)),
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
        zeroed,
        roles,
        _chain_cycles(instructions, carried) if multiplies and carried else 0,
        (DATA_FLAG,) if divides or roles.updates_by_index else (),
    )
