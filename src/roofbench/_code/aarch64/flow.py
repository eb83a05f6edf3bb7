"""Where AArch64 instructions lead."""

import re
from functools import cache

from roofbench._code.aarch64.relative import PAGE_BYTES, target_of, with_distance
from roofbench._code.aarch64.statement import WORD_BYTES, Statement, parse, words
from roofbench._code.isa.flow import Control, Located

_CONTROLS = {
    r"b|br(a[ab]z?)?|e?ret(a[ab])?|drps": Control.JUMP,
    r"bc?\.\w+|[ct]bn?z": Control.CONDITIONAL,
    r"bl|blr(a[ab]z?)?": Control.CALL,
    r"brk|udf|hlt": Control.TRAP,
    r"nop|bti": Control.PADDING,
}


@cache
def _control(mnemonic: str) -> Control:
    return next((kind for names, kind in _CONTROLS.items() if re.fullmatch(names, mnemonic)), Control.NEXT)


def control_of(statement: Statement) -> Control:
    return _control(statement.mnemonic)


def locate(code: bytes, address: int) -> list[Located]:
    located = []
    for word in words(code):
        statement = parse(word)
        control = control_of(statement) if statement else Control.NEXT
        target = target_of(statement, address) if statement else None
        jumps, refers = control > Control.CALL, control < Control.CALL
        located.append(
            Located(
                address, address + WORD_BYTES, control, target if jumps else None, target if refers else None
            )
        )
        address += WORD_BYTES
    if spare := len(code) % WORD_BYTES:
        located.append(Located(address, address + spare, Control.NEXT, None, None))
    return located


def move(encoding: bytes, address: int, block_address: int, offset: int) -> bytes:
    """Hex does not say where in a page it starts, so for adrp a block starts at the beginning of one."""
    (word,) = words(encoding)
    statement = parse(word)
    assert statement
    assert statement.distance is not None
    if statement.mnemonic == "adrp":
        moved = (address // PAGE_BYTES - block_address // PAGE_BYTES - offset // PAGE_BYTES) * PAGE_BYTES
    else:
        moved = address - block_address - offset
    return with_distance(word, statement.distance + moved).to_bytes(WORD_BYTES, "little")
