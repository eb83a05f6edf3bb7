"""The control flow of AArch64 instructions."""

from roofbench._code.aarch64.relative import PAGE_BYTES, pages_between, target_of, with_distance
from roofbench._code.aarch64.statement import WORD_BYTES, parse, split, words
from roofbench._code.isa.flow import Control, Located
from roofbench._code.isa.instruction import by_mnemonic

_CONTROLS = {
    r"b|br(a[ab]z?)?|e?ret(a[ab])?|drps": Control.JUMP,
    r"bc?\.\w+|[ct]bn?z": Control.CONDITIONAL,
    r"bl|blr(a[ab]z?)?": Control.CALL,
    r"brk|udf|hlt": Control.TRAP,
    r"nop|bti": Control.PADDING,
}
control_of = by_mnemonic(_CONTROLS, Control.NEXT)


def locate(code: bytes, address: int) -> list[Located]:
    located = []
    for statement in split(code):
        control = control_of(statement.mnemonic) if statement else Control.NEXT
        named = target_of(statement, address) if statement else None
        target = named if control > Control.CALL else None
        refers_to = named if control < Control.CALL else None
        located.append(Located(address, address + WORD_BYTES, control, target, refers_to))
        address += WORD_BYTES
    if spare := len(code) % WORD_BYTES:
        located.append(Located(address, address + spare, Control.NEXT, None, None))
    return located


def move(encoding: bytes, address: int, block_address: int, offset: int) -> bytes:
    """Hex has no address, so adrp is re-encoded as if the block started on a page boundary."""
    (word,) = words(encoding)
    statement = parse(word)
    assert statement
    assert statement.distance is not None
    if statement.mnemonic == "adrp":
        moved = pages_between(block_address, address) - offset // PAGE_BYTES * PAGE_BYTES
    else:
        moved = address - block_address - offset
    return with_distance(word, statement.distance + moved).to_bytes(WORD_BYTES, "little")
