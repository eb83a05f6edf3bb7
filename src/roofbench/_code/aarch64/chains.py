"""The latencies and dependencies of AArch64 instructions."""

import re
from collections.abc import Iterator

from roofbench._code.aarch64.effects import PRODUCT_SUMS, displacement, effects_of
from roofbench._code.aarch64.registers import FLAGS
from roofbench._code.aarch64.statement import Statement
from roofbench._code.aarch64.work import is_arithmetic
from roofbench._code.isa.chains import Address, Chain, Step, longest_chain
from roofbench._code.isa.instruction import by_mnemonic
from roofbench._code.isa.registers import NO_REGISTER

_LATENCIES = {
    r"f?mov|movprfx": 0,
    r"fsqrt": 16,
    r"[fsu]divr?": 13,
    r"fadda": 8,
    r"f(add|m(ax|in)(nm)?)v": 6,
    r"f(addp?|subr?|abd|cadd)|[su]?mul[hl]?|mneg|crc32\w+|\w*addl?v": 3,
    r"fm(ax|in)\w*|aes\w+": 2,
    r"b?f(n?m\w+|cmla|dot|cvt\w*|rint\w+|recp\w|rsqrt\w)|[su]cvtf|sha\d\w+|\w*(mul|ml[as]|dot)\w*": 4,
}
# An integer multiply-add forwards its addend in one cycle, so the product is a step with its own register.
_PRODUCT_LATENCY, _PRODUCT = 2, FLAGS + 1
_STEP = re.compile(r"(add|sub)s?|add[vp]l|([su]q)?(inc|dec)[bhwd]")
_latency = by_mnemonic(_LATENCIES, 1)


def _constant_step(statement: Statement) -> tuple[int, int] | None:
    numbers = [register.number for register in statement.registers if register.is_general]
    sign = {"add": 1, "adds": 1, "sub": -1, "subs": -1}.get(statement.mnemonic)
    if sign and statement.immediate is not None and len(numbers) == 2 and numbers[0] == numbers[1]:
        return numbers[0], sign * statement.immediate
    return None


def steps_of(statement: Statement) -> Iterator[Step]:
    mnemonic, effects = statement.mnemonic, effects_of(statement)
    reads, writes, memory = set(effects.reads), set(effects.writes), effects.memory
    if PRODUCT_SUMS.fullmatch(mnemonic):
        _, *factors, addend = (register.number for register in statement.registers)
        yield Step(set(factors), {_PRODUCT}, [], [], _PRODUCT_LATENCY)
        reads = {_PRODUCT, addend}
    if not memory:
        may_be_induction = bool(_STEP.fullmatch(mnemonic))
        step = _constant_step(statement)
        yield Step(reads, writes, [], [], _latency(mnemonic), may_be_induction, step, is_arithmetic(mnemonic))
        return
    offset, loads, stores = displacement(effects), [], []
    for _, size, is_load, is_store in effects.transfers:
        address = Address(memory.base, memory.index_register, memory.scale, offset)
        loads += [address] * is_load
        stores += [address] * is_store
        offset += size or 0
    yield Step(reads, writes, loads, stores, int(bool(loads and reads & writes)))
    if memory.step is not None:
        yield Step({memory.base}, {memory.base}, [], [], 1, True, (memory.base, memory.step))
    elif memory.step_register != NO_REGISTER:
        yield Step({memory.base, memory.step_register}, {memory.base}, [], [], 1, True)


def find_chain(instructions: list[Statement | None]) -> Chain:
    statements = list(filter(None, instructions))
    return longest_chain([step for statement in statements for step in steps_of(statement)], len(statements))
