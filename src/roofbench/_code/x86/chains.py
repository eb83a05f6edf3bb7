"""The latencies and dependencies of x86-64 instructions."""

import re
from functools import cache
from typing import Any

import iced_x86 as iced
from iced_x86 import Mnemonic, OpAccess, OpKind, Register, RflagsBits

from roofbench._code.isa.chains import STACKED, Address, Chain, Step, longest_chain
from roofbench._code.isa.instruction import by_mnemonic
from roofbench._code.x86.instruction import MNEMONIC_NAMES, READS, WRITES, info_of
from roofbench._code.x86.work import arithmetic_of, transfers

_LATENCIES = {
    r"V?MOV([AU]P[SD]|S[SD]|DQ[AU]\d*)?|MOVZX|FXCH|FLD|FSTP?": 0,
    r"V?SQRT\w+|FSQRT": 16,
    r"(V|FI?|I)?DIV\w*": 13,
    r"V?DPP[SD]": 11,
    r"V?H(ADD|SUB)P[SD]": 6,
    r"VFN?M\w+|V?(MUL|RCP|RSQRT|CVT|ROUND|AES|PMUL|PMADD|PCLMUL|PDP)\w+|FI?MULP?": 4,
    r"V?(ADD|SUB|ADDSUB)[PS][SDH]|FI?(ADD|SUB)\w*|I?MUL|CRC32|PDEP|PEXT|VPERM\w+|V(EXTRACT|INSERT)[FI]\w+": 3,
    r"V?(MIN|MAX)[PS][SDH]": 2,
}
_STEP = re.compile(r"ADD|SUB|INC|DEC|LEA|V?P(ADD|SUB)[BWDQ]")
_SIGNS = {Mnemonic.ADD: 1, Mnemonic.INC: 1, Mnemonic.SUB: -1, Mnemonic.DEC: -1}
_IMMEDIATES = {OpKind.IMMEDIATE8TO32, OpKind.IMMEDIATE8TO64, OpKind.IMMEDIATE32, OpKind.IMMEDIATE32TO64}
_CARRY, _OTHER_FLAGS = -1, -2
_latency = by_mnemonic(_LATENCIES, 1)


@cache
def _full(register: Any) -> int:
    full: int = iced.RegisterExt.full_register(register)
    return STACKED[full - Register.ST0] if Register.ST0 <= full <= Register.ST7 else full


def _flags(bits: int) -> set[int]:
    groups = {_CARRY: RflagsBits.CF, _OTHER_FLAGS: RflagsBits.ZF | RflagsBits.SF | RflagsBits.OF}
    return {place for place, group in groups.items() if bits & group}


def constant_step_of(instruction: iced.Instruction) -> tuple[int, int] | None:
    mnemonic, register = instruction.mnemonic, _full(instruction.op0_register)
    if mnemonic == Mnemonic.LEA and instruction.memory_base == register and not instruction.memory_index:
        amount = instruction.memory_displacement
    elif mnemonic in _SIGNS and instruction.op_count == 1:
        amount = _SIGNS[mnemonic]
    elif mnemonic in _SIGNS and instruction.op1_kind in _IMMEDIATES:
        amount = _SIGNS[mnemonic] * instruction.immediate(1)
    else:
        return None
    return (register, amount) if register else None


def _address(memory: iced.UsedMemory) -> Address:
    return Address(_full(memory.base), _full(memory.index), memory.scale, memory.displacement)


def step_of(instruction: iced.Instruction) -> Step:
    info, name = info_of(instruction), MNEMONIC_NAMES[instruction.mnemonic]
    memory = transfers(instruction, info)
    reads, writes = _flags(instruction.rflags_read), _flags(instruction.rflags_modified)
    # Clearing the upper halves waits for nothing, and leaves the lower ones as they are.
    for used in () if instruction.mnemonic == Mnemonic.VZEROUPPER else info.used_registers():
        register, access = used.register, used.access
        keeps_old_value = access == OpAccess.COND_WRITE or register < Register.EAX
        if access in READS or keeps_old_value:
            reads.add(_full(register))
        if access in WRITES:
            writes.add(_full(register))
    constant_step = constant_step_of(instruction)
    if instruction.stack_pointer_increment:
        reads.discard(Register.RSP)
        constant_step = Register.RSP, instruction.stack_pointer_increment
    return Step(
        reads,
        writes,
        [_address(operand) for operand in memory if operand.access in READS],
        [_address(operand) for operand in memory if operand.access in WRITES],
        _latency(name),
        instruction.is_string_instruction or bool(_STEP.fullmatch(name)),
        constant_step,
        arithmetic_of(instruction.mnemonic) is not None,
        instruction.fpu_stack_increment_info().increment,
    )


def find_chain(instructions: list[iced.Instruction]) -> Chain:
    return longest_chain(list(map(step_of, instructions)), len(instructions))
