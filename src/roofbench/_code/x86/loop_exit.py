"""Follows the arithmetic of an x86-64 loop up to the comparison that its closing branch tests.

Halves of registers count as the whole, which holds for the small values that a timing starts with. The
monitor checks the resulting trip count by running it.
"""

from collections import Counter
from collections.abc import Iterator

import iced_x86 as iced
from iced_x86 import ConditionCode, Mnemonic, OpKind, Register

from roofbench._code.isa.registers import members
from roofbench._code.isa.trips import CONSTANT, Linear, LoopExit
from roofbench._code.x86.instruction import WRITES, describe, general_register, info_of, memory_bytes

_NOT_EQUAL = b"\x75\x00"
_COPIES = {Mnemonic.MOV, Mnemonic.MOVSXD}
_SUMS = {Mnemonic.ADD: 1, Mnemonic.SUB: -1, Mnemonic.CMP: -1}
_STEPS = {Mnemonic.INC: 1, Mnemonic.DEC: -1}
_COMPARISONS = {Mnemonic.CMP, Mnemonic.TEST}
_IMMEDIATES = {
    OpKind.IMMEDIATE8,
    OpKind.IMMEDIATE32,
    OpKind.IMMEDIATE64,
    OpKind.IMMEDIATE8TO32,
    OpKind.IMMEDIATE8TO64,
    OpKind.IMMEDIATE32TO64,
}
_TRUE_AT_ZERO = {ConditionCode.LE, ConditionCode.BE, ConditionCode.GE, ConditionCode.AE, ConditionCode.NS}
_Values = dict[int, Linear | None]


def _sum(*terms: tuple[int, Linear | None]) -> Linear | None:
    total: Counter[int] = Counter()
    for factor, linear in terms:
        if linear is None:
            return None
        total.update({register: factor * each for register, each in linear.items()})
    return {register: factor for register, factor in total.items() if factor}


def _signed(value: int, bits: int) -> int:
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def _register(register: int, values: _Values) -> Linear | None:
    if register == Register.NONE:
        return {}
    number = general_register(register)
    return values.get(number, {number: 1}) if Register.EAX <= register <= Register.R15 else None


def _operand(instruction: iced.Instruction, index: int, values: _Values) -> Linear | None:
    kind = instruction.op_kind(index)
    if kind in _IMMEDIATES:
        return {CONSTANT: _signed(instruction.immediate(index), 64 if kind == OpKind.IMMEDIATE64 else 32)}
    return _register(instruction.op_register(index), values) if kind == OpKind.REGISTER else None


def _result(instruction: iced.Instruction, values: _Values) -> Linear | None:
    """Returns what the instruction writes to its first operand, or compares with zero."""
    mnemonic = instruction.mnemonic
    if not (instruction.op_count and Register.EAX <= instruction.op0_register <= Register.R15):
        return None
    own = _operand(instruction, 0, values)
    if mnemonic in _COPIES:
        return _operand(instruction, 1, values)
    if mnemonic in _SUMS:
        return _sum((1, own), (_SUMS[mnemonic], _operand(instruction, 1, values)))
    if mnemonic in _STEPS:
        return _sum((1, own), (_STEPS[mnemonic], {CONSTANT: 1}))
    if mnemonic == Mnemonic.SHL and instruction.op1_kind == OpKind.IMMEDIATE8:
        return _sum((1 << instruction.immediate8 % 64, own))
    if mnemonic == Mnemonic.LEA:
        return _sum(
            (1, _register(instruction.memory_base, values)),
            (instruction.memory_index_scale, _register(instruction.memory_index, values)),
            (_signed(instruction.memory_displacement, 32), {CONSTANT: 1}),
        )
    return own if mnemonic == Mnemonic.TEST and instruction.op0_register == instruction.op1_register else None


def _written(code: bytes, instruction: iced.Instruction, result: Linear | None) -> _Values:
    written = members(describe(code[instruction.ip : instruction.next_ip]).writes)
    return dict.fromkeys(written, result if len(written) == 1 else None)


def _frame_slot(instruction: iced.Instruction) -> int | None:
    """A key, apart from the registers' numbers, for an integer variable on the stack."""
    is_in_frame = instruction.memory_base in (Register.RBP, Register.RSP) and not instruction.memory_index
    if (
        not is_in_frame
        or instruction.mnemonic == Mnemonic.LEA
        or memory_bytes(instruction.memory_size) not in (4, 8)
    ):
        return None
    return instruction.memory_base << 64 | instruction.memory_displacement


def _changes(code: bytes, instruction: iced.Instruction, values: _Values) -> _Values:
    """Also follows variables on the stack, where unoptimised code keeps its counters and pointers."""
    if instruction.mnemonic == Mnemonic.CDQE:
        return {}
    if (slot := _frame_slot(instruction)) is None or not (memory := info_of(instruction).used_memory()):
        return _written(code, instruction, _result(instruction, values))
    held, mnemonic = values.get(slot, {slot: 1}), instruction.mnemonic
    first, *others = (
        held if instruction.op_kind(at) == OpKind.MEMORY else _operand(instruction, at, values)
        for at in range(instruction.op_count)
    )
    result = others[0] if mnemonic in _COPIES else None
    if mnemonic in _SUMS or mnemonic in _STEPS:
        result = _sum((1, first), ((_SUMS | _STEPS)[mnemonic], others[0] if others else {CONSTANT: 1}))
    return _written(code, instruction, result) | ({slot: result} if memory[0].access in WRITES else {})


def address_steps(
    code: bytes, instructions: list[iced.Instruction]
) -> Iterator[tuple[int, iced.UsedMemory, int]]:
    """Yields each access whose address moves by a constant: its instruction's number, itself and the step."""
    values: _Values = {}
    earlier: dict[tuple[int, int], Linear | None] = {}
    # A register that copies another lags by an iteration, so the second and third are compared.
    for iteration in range(3):
        for number, instruction in enumerate(instructions):
            for rank, memory in enumerate(info_of(instruction).used_memory()):
                address = _sum(
                    (1, _register(memory.base, values)), (memory.scale, _register(memory.index, values))
                )
                step = _sum((1, address), (-1, earlier.get((number, rank))))
                earlier[number, rank] = address
                if iteration == 2 and step and step.keys() == {CONSTANT}:
                    yield number, memory, step[CONSTANT]
            values |= _changes(code, instruction, values)


def _ends_in_comparison(instructions: list[iced.Instruction]) -> bool:
    """A comparison whose flags nothing reads was there for a branch."""
    for instruction in reversed(instructions):
        if instruction.rflags_modified or instruction.rflags_read:
            return instruction.mnemonic in _COMPARISONS
    return False


def find_loop_exit(code: bytes, instructions: list[iced.Instruction], branch: bytes) -> LoopExit | None:
    if not (branch or _ends_in_comparison(instructions)):
        return None
    closing = iced.Decoder(64, branch or _NOT_EQUAL).decode()
    if not closing.is_jcc_short_or_near:
        return None
    values: _Values = {}
    compared, adds = None, False
    for instruction in instructions:
        result = _result(instruction, values)
        if instruction.rflags_modified & closing.rflags_read:
            compared, adds = result, instruction.mnemonic == Mnemonic.ADD
        values |= _written(code, instruction, result)
    last = instructions[-1]
    only_compares = last.mnemonic in _COMPARISONS and OpKind.MEMORY not in (last.op0_kind, last.op1_kind)
    # An addition that reaches zero carries, where a subtraction does not borrow.
    carries = adds and closing.condition_code == ConditionCode.AE
    return LoopExit(
        len(closing),
        closing.condition_code - ConditionCode.O,
        compared,
        closing.condition_code in _TRUE_AT_ZERO and not carries,
        values,
        len(last) if only_compares else 0,
    )
