"""Catches hex that was copied from a disassembler.

Blocks are given in memory order, as on x86-64. objdump and gdb print each instruction as a number, which is
the other way round, and a third of all numbers are some instruction.
"""

import re
import struct
from functools import lru_cache

from msgspec.structs import replace

from roofbench._base.status import NotTimeableError, Status
from roofbench._code.aarch64.statement import WORD_BYTES, Statement, parse, words
from roofbench._code.isa.block import Block
from roofbench._code.isa.interface import Decoded

_AS_NUMBERS = re.compile(r"\s*(0x[0-9a-f]{8}[\s,]*)+|\s*[0-9a-f]{8}(\s+[0-9a-f]{8})+\s*", re.IGNORECASE)
# These are rare in programs, though they take up much of the encoding space.
_RARE = re.compile(
    r"(ld|st)(np|t\w+|l?x\w+|[al][pu]\w+|l[al]\w+|z?2?g\w*|psw|ra[ab]|(clr|eor|set|[su]m[ai]|add)\w*)|(cpy|set)\w+"
    r"|bc\.\w+|eon|bics|extr|(add|sub)g|udf|sysl?|[su]q\w+|sm[34]\w+|bcax|xar|eor3"
)
_ODD_OPERAND = re.compile(r"\bror #|\b(asr|ls[lr]) #[3-6]\d|\bs\d_\d|\[x\d+\]?, #-?0x[0-9a-f]{3}(\]!|$)")
_NEAR, _NEAR_PAGE = 1 << 14, 1 << 26
_MAX_DIGITS_SHOWN = 64
_UNKNOWN = 4


@lru_cache(maxsize=32768)
def _oddness(word: int) -> int:
    """Scores 0 for a common instruction, 1 for a rare one, and more for a word that is none."""
    if not (statement := parse(word)):
        return _UNKNOWN
    reach = _NEAR_PAGE if statement.mnemonic in ("adrp", "bl") else _NEAR
    return (
        statement.is_scalable
        or statement.uses_matrix
        or abs(statement.distance or 0) > reach
        or bool(_RARE.fullmatch(statement.mnemonic) or _ODD_OPERAND.search(statement.operands))
    )


def _reversed(code: bytes) -> bytes:
    return struct.pack(f">{len(code) // WORD_BYTES}I", *words(code))


def _explanation(other: bytes) -> str:
    shown = f": {other.hex()}" if len(other.hex()) <= _MAX_DIGITS_SHOWN else ""
    return f"hex is read in memory order, so reverse the four bytes of each word that objdump prints{shown}"


def _advice(code: bytes) -> str:
    """Returns text to append to a failure's detail, if the other byte order makes more sense."""
    other = _reversed(code)
    given_oddness, other_oddness = (sum(map(_oddness, words(each))) for each in (code, other))
    makes_more_sense = other_oddness < given_oddness and all(map(parse, words(other)))
    return f"; {_explanation(other)}" if makes_more_sense else ""


def check_order(decoded: Decoded[Statement | None]) -> Block:
    code = decoded.code
    try:
        block = decoded.block
    except NotTimeableError as refusal:
        advice = "" if len(code) % WORD_BYTES else _advice(code)
        raise NotTimeableError(refusal.status, refusal.detail + advice) from None
    # It is probably reversed if it has a rare instruction, and has only common ones when read the other way.
    if any(map(_oddness, words(code))) and not any(map(_oddness, words(_reversed(code)))):
        return replace(block, flags=(*block.flags, "byte_order"), advice=_advice(code))
    return block


def check_hex(text: str, code: bytes) -> None:
    """Rejects hex that is written as disassemblers print words: eight digits after 0x, or in groups."""
    other = _reversed(code)
    if _AS_NUMBERS.fullmatch(text) and other != code and all(map(parse, words(other))):
        raise NotTimeableError(
            Status.INVALID,
            f"these look like 32-bit numbers; {_explanation(other)}. If they are in memory order already, "
            "write them without spaces or 0x",
        )
