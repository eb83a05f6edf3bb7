"""Stand-ins for AArch64 instructions, from which a block's variants are built."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import cycle

from roofbench._code.aarch64.chains import steps_of
from roofbench._code.aarch64.effects import effects_of
from roofbench._code.aarch64.registers import FIRST_PREDICATE, FIRST_VECTOR, FLAGS, SP
from roofbench._code.aarch64.statement import WORD_BYTES, Statement, parse, words
from roofbench._code.isa.instruction import by_mnemonic
from roofbench._code.isa.interface import Decoded
from roofbench._code.isa.rewriting import Operation, Part, Unit

_NOP, _MOVE, _MOVE_VECTOR, _MOVE_64, _ZERO_VECTOR = 0xD503201F, 0xAA0003E0, 0x4EA01C00, 0xD2800800, 0x6F00E400
# These are the first bits of the fields that can name a register. The first is the result's or the data's.
_FIELDS, _FIELD_MASK = (0, 5, 10, 16), 31
_SOURCES, _RESULTS = (1, 2, 3), range(12, 28)
# An access that updates its base needs a base of its own, or the updates would make a chain.
_LOAD_BASES, _STORE_BASES = (4, 5, 6, 7), (8, 9, 10, 11)
_REGISTER_NUMBER = re.compile(r"(?<![\w#.])([xwbhsdqvz])\d+|\b(?:sp|fp|lr)\b")
_SYSTEM = re.compile(r"m[rs][rs]|[di][sm]b|hint|yield|sys\w*|[di]c|(pac|aut|xpac)\w+|prf\w+")
_unit_by_name: Callable[[str], Unit | None] = by_mnemonic(
    {
        r"[fsu]divr?|fsqrt": Unit.DIVIDE,
        r"(zip|uzp|trn)[12]|ext|tb[lx]|dup|ins|[su]?xtl2?|xtn2?|[su]unpk\w+": Unit.SHUFFLE,
    },
    None,
)
_MULTIPLY = re.compile(r"[su]?(mul[hl]?|m(add|sub|neg)l?)")


def _word(word: int) -> bytes:
    return word.to_bytes(WORD_BYTES, "little")


def _unit(statement: Statement) -> Unit | None:
    registers, mnemonic = statement.registers, statement.mnemonic
    is_copy = mnemonic == "mov" and len(registers) == 2 and not any(each.is_lane for each in registers)
    if not registers or is_copy:
        return None
    if all(each.is_general for each in registers):
        return _unit_by_name(mnemonic) or (Unit.MULTIPLY if _MULTIPLY.fullmatch(mnemonic) else Unit.INTEGER)
    return _unit_by_name(mnemonic) or (Unit.SHUFFLE if mnemonic == "mov" else Unit.FLOATING_POINT)


def _operation(statement: Statement) -> Operation:
    effects, parts = effects_of(statement), Part(0)
    for transfer in effects.transfers:
        parts |= Part.LOAD if transfer.is_load else Part(0)
        parts |= Part.STORE if transfer.is_store else Part(0)
    is_tied = (
        _SYSTEM.fullmatch(statement.mnemonic)
        or not effects.is_traceable
        or Part.LOAD | Part.STORE in parts
        or any(FIRST_PREDICATE <= each < FLAGS for each in effects.writes)
    )
    unit = None if parts or _SYSTEM.fullmatch(statement.mnemonic) else _unit(statement)
    steps = list(steps_of(statement))
    return Operation(steps, unit, parts or Part.OPERATION, not is_tied, FLAGS in effects.writes)


def _form(statement: Statement | None) -> tuple[str, str] | None:
    """The instruction without the numbers of its registers."""
    if statement is None:
        return None
    return statement.mnemonic, _REGISTER_NUMBER.sub(lambda found: found[1] or "x", statement.operands)


def _with_field(word: int, field: int, number: int) -> int:
    """A field names a register if changing it changes nothing else. Otherwise the word stays as it is."""
    for bits in (_FIELD_MASK, _FIELD_MASK >> 1):  # A lane's index can take the top bit.
        changed = word & ~(bits << field) | (number & bits) << field
        if _form(parse(changed)) == _form(parse(word)):
            return changed
    return word


class BlockRewriter:
    def __init__(self, decoded: Decoded[Statement | None]) -> None:
        self._words, self._statements = words(decoded.code), list(filter(None, decoded.instructions))
        self.operations = list(map(_operation, self._statements))
        self._changing = set().union(*(operation.writes for operation in self.operations))

    def independent(self, wanted: Sequence[tuple[int, Part]], copies: int) -> bytes:
        results = {is_general: cycle(_RESULTS) for is_general in (True, False)}
        bases = {Part.LOAD: cycle(_LOAD_BASES), Part.STORE: cycle(_STORE_BASES)}
        return b"".join(
            _word(self._independent(number, results, bases)) for _ in range(copies) for number, _ in wanted
        )

    def _independent(
        self, number: int, results: Mapping[bool, Iterator[int]], bases: Mapping[Part, Iterator[int]]
    ) -> int:
        word, statement, parts = self._words[number], self._statements[number], self.operations[number].parts
        if not statement.registers:
            return word
        pool = results[statement.registers[0].is_general]
        chosen = dict(zip(_FIELDS, (_SOURCES[0], *_SOURCES), strict=True))
        if effects_of(statement).writes - {FLAGS}:
            chosen[0] = next(pool)
        if parts in bases:
            chosen[5] = next(bases[parts])
        if parts is Part.LOAD and len(statement.registers) == 2:
            chosen[10] = next(pool)
        for field, register in chosen.items():
            word = _with_field(word, field, register)
        return word

    def filler(self, number: int, busy: Collection[int]) -> bytes:
        return _word(_NOP)

    def move(self, number: int, target: int, sources: Sequence[int]) -> bytes | None:
        if target < SP:
            source = next((each for each in sources if 0 <= each < SP), None)
            return _word(_MOVE_64 | target if source is None else _MOVE | source << 16 | target)
        vectors = range(FIRST_VECTOR, FIRST_PREDICATE)
        if target not in vectors:
            return b"" if target == SP or target > FLAGS else None
        constants = (each for each in vectors if each not in self._changing)
        source = next((each - FIRST_VECTOR for each in (*sources, *constants) if each in vectors), None)
        word = _ZERO_VECTOR if source is None else _MOVE_VECTOR | source << 16 | source << 5
        return _word(word | target - FIRST_VECTOR)
