"""Describes one AArch64 instruction."""

import re
from collections.abc import Iterable
from functools import lru_cache

from msgspec.structs import replace

from roofbench._code.aarch64.effects import PRODUCT_SUMS, Effects, displacement, effects_of, is_bulk
from roofbench._code.aarch64.flow import control_of
from roofbench._code.aarch64.registers import FIRST_PREDICATE, FIRST_VECTOR
from roofbench._code.aarch64.statement import Statement
from roofbench._code.isa.flow import Control
from roofbench._code.isa.instruction import BRANCH, SYSTEM_CALL, Flow, Instruction, Operand
from roofbench._code.isa.pointers import ABSOLUTE, THREAD_BASE
from roofbench._code.isa.registers import NO_REGISTER
from roofbench._native import core

_ADDITIVE = re.compile(
    r"movk?|(ad[cd]|sub|sbc|and|bic)s?|orr|eor|cs(el|inc)|cinc|add[vp]l|(inc|dec)[bhwdp]|(pac|aut|xpac)(?!ga)\w+"
    r"|m(add|sub)|[su]m(add|sub)l|addg|subg|irg"
)
_FLOAT_ARITHMETIC = re.compile(r"f(?!mov|csel|abs|neg)\w+")
_FLOAT_TRAITS = {4: core.TRAIT_SINGLE, 8: core.TRAIT_DOUBLE}
_EXTENSIONS = {"": 0, "uxtw": core.ACCESS_INDEX_UXTW, "sxtw": core.ACCESS_INDEX_SXTW}
_VECTOR_BYTES = 16


def _general(numbers: Iterable[int]) -> int:
    return sum({1 << number for number in numbers if 0 <= number < FIRST_VECTOR})


def _refusal(statement: Statement) -> str:
    if statement.mnemonic in ("svc", "hvc", "smc"):
        return SYSTEM_CALL
    if control_of(statement.mnemonic) >= Control.CALL:
        return BRANCH
    return "uses SME, whose streaming mode cannot be timed" if statement.uses_matrix else ""


def _traits(statement: Statement, effects: Effects) -> int:
    traits = core.TRAIT_MASKS * statement.is_scalable | core.TRAIT_UNTRACEABLE * (not effects.is_traceable)
    if any(transfer.is_store for transfer in effects.transfers):
        traits |= core.TRAIT_STORES
    if statement.mnemonic == "msr":
        traits |= core.TRAIT_SETS_CONTROL
    if _FLOAT_ARITHMETIC.fullmatch(statement.mnemonic):
        traits |= _FLOAT_TRAITS.get(statement.registers[-1].element, 0)
    return traits


def _value_flow(statement: Statement, whole: Instruction) -> Instruction:
    """Adds how values flow between the registers of an instruction that touches no memory."""
    mnemonic, registers = statement.mnemonic, statement.registers
    if mnemonic.startswith("whilel"):
        # A small counter stays below its limit, so that every lane is active.
        return replace(whole, flow=Flow.SCALED, wants_small=_general([registers[1].number]))
    if not whole.writes:
        return whole
    whole = replace(whole, flow=Flow.ADDITIVE, targets=whole.writes)
    if mnemonic in ("adr", "adrp"):
        return replace(whole, sources=1 << ABSOLUTE)
    if mnemonic == "mrs" and statement.operands.endswith("tpidr_el0"):
        return replace(whole, sources=1 << THREAD_BASE)
    if not _ADDITIVE.fullmatch(mnemonic) or (registers and registers[0].size != 8):
        return replace(whole, flow=Flow.SCALED, scaled_sources=whole.reads)
    scaled = registers[:0]
    if PRODUCT_SUMS.fullmatch(mnemonic):
        scaled = registers[1:3]
    elif len(registers) == 3 and (statement.is_shifted or mnemonic.startswith(("sub", "sbc", "bic"))):
        scaled = registers[2:]
    scaled_sources = _general(register.number for register in scaled)
    return replace(whole, sources=whole.reads & ~scaled_sources, scaled_sources=scaled_sources)


def _operands(effects: Effects) -> list[Operand]:
    """Returns an operand for each register, since that is how a core splits a pair or a structure."""
    memory = effects.memory
    assert memory
    base, index = (
        each if each < FIRST_VECTOR else NO_REGISTER for each in (memory.base, memory.index_register)
    )
    offset, extension = displacement(effects), _EXTENSIONS[memory.extension]
    operands = []
    for _, size, is_load, is_store in effects.transfers:
        kind = core.ACCESS_READ * is_load | core.ACCESS_WRITE * is_store | extension
        operands.append(Operand(base, index, memory.scale, offset, size or 1, kind))
        offset += size or 0
    return operands or [Operand(base, index, memory.scale, offset, 1, extension)]


def _bulk_parts(statement: Statement, whole: Instruction) -> tuple[Instruction, ...]:
    registers = statement.registers[: 3 if "cpy" in statement.mnemonic else 2]
    *pointers, count = (register.number for register in registers)
    operands = tuple(Operand(pointer, NO_REGISTER, 1, 0, 1, 0) for pointer in pointers)
    return (replace(whole, operands=operands, wants_small=_general([count]), drains=_general([count])),)


def _memory_parts(effects: Effects, whole: Instruction) -> tuple[Instruction, ...]:
    """Each loaded general register has a value of its own. One that was part of the address comes last."""
    memory = effects.memory
    assert memory
    address, stride = _general([memory.base, memory.index_register]), _general([memory.step_register])
    updated = _general([memory.base]) if memory.step is not None or stride else 0
    whole = replace(
        whole, reads=whole.reads | address | stride, writes=whole.writes | updated, wants_small=stride
    )
    operands = _operands(effects)
    results = _general(effects.writes)
    loaded = [results & _general([each.register]) if each.is_load else 0 for each in effects.transfers]
    if not any(loaded):
        flow = Flow.SCALED if results else Flow.NONE  # the status of an exclusive store
        return (replace(whole, operands=tuple(operands), flow=flow, targets=results),)
    parts = [
        Instruction(
            operands=(operand,), flow=Flow.ADDITIVE if operand.size == 8 else Flow.SCALED, targets=target
        )
        for operand, target in zip(operands, loaded, strict=True)
    ]
    return whole, *sorted(parts, key=lambda part: bool(part.targets & address))


@lru_cache(maxsize=32768)
def describe(statement: Statement) -> tuple[Instruction, ...]:
    """A pc-relative operand has no base here. block.py gives it an address later."""
    effects = effects_of(statement)
    used = effects.reads | effects.writes
    if effects.memory:
        used |= {effects.memory.base, effects.memory.index_register}
    vectors = sum(1 << number - FIRST_VECTOR for number in used if FIRST_VECTOR <= number < FIRST_PREDICATE)
    whole = Instruction(
        reads=_general(effects.reads),
        writes=_general(effects.writes),
        vectors=vectors,
        vector_bytes=_VECTOR_BYTES if vectors else 0,
        traits=_traits(statement, effects),
        refusal=_refusal(statement),
    )
    if is_bulk(statement):
        return _bulk_parts(statement, whole)
    return _memory_parts(effects, whole) if effects.memory else (_value_flow(statement, whole),)
