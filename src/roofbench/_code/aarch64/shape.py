"""The vector width of an AArch64 loop, and the elements that an iteration moves on by."""

from collections import Counter

from roofbench._code.aarch64 import scalable
from roofbench._code.aarch64.chains import steps_of
from roofbench._code.aarch64.effects import effects_of
from roofbench._code.aarch64.statement import Statement
from roofbench._code.isa.shape import Shape, shape_of

_NEON_BYTES = 16


def _element_bytes(statements: list[Statement], own: Statement) -> int:
    """A whole q register has the type of the arithmetic on it."""
    data = own.registers[0]
    if data.element < _NEON_BYTES:
        return min(data.element, effects_of(own).transfers[0].size or data.element)
    uses = (each for other in statements if other.mnemonic != "mov" for each in other.registers)
    return next(
        (each.element for each in uses if each.number == data.number and each.element < _NEON_BYTES), 8
    )


def find_shape(_code: bytes, instructions: list[Statement | None]) -> Shape:
    statements = list(filter(None, instructions))
    steps: Counter[int] = Counter()
    irregular: set[int] = set()
    for step in (step for statement in statements for step in steps_of(statement)):
        register, amount = step.constant_step or (-1, 0)
        steps[register] += amount
        irregular |= step.writes - {register}
    strides = [
        (steps[memory.base] + steps[memory.index_register] * memory.scale, _element_bytes(statements, each))
        for each in statements
        if (memory := each.memory) and effects_of(each).transfers and each.registers
        if not {memory.base, memory.index_register} & irregular
    ]
    vectors = [
        each for one in statements if one.mnemonic != "mov" for each in one.registers if each.is_vector
    ]
    sizes = [
        each.size or scalable.vector_length() or _NEON_BYTES
        for each in vectors
        if each.size != each.element or each.size == _NEON_BYTES
    ]
    return shape_of(8 * max(sizes, default=0), strides)
