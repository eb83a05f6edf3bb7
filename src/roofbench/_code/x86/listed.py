"""From what a disassembler prints back to the encoding that it was given."""

import re
from collections.abc import Sequence

BRANCH = re.compile(r"(?:(?:bnd|notrack|ds|cs|addr32) )*(?:j[a-z]{1,4}|callq?|loopn?[ez]?|xbegin)\b")
_NOP = re.compile(r"(?:(?:data16|data32|cs) )*(?:nop[lw]?\b.*|xchg\s+%?ax,\s*%?ax)")
_ZERO_OFFSET = re.compile(r"\b0x0\(|\+0x0\]")
# These are the nops of each length that GNU as pads with.
_NOPS = [
    bytes.fromhex(digits)
    for digits in (
        *("90", "6690", "0f1f00", "0f1f4000", "0f1f440000", "660f1f440000", "0f1f8000000000"),
        *("0f1f840000000000", "660f1f840000000000", "662e0f1f840000000000"),
    )
]
_IGNORED_PREFIX = b"\x2e"


def listed_forms(text: str) -> list[str]:
    """The shortest comes first."""
    if _NOP.fullmatch(text):
        return ["nop"]
    if pushed := re.fullmatch(r"pushq?\s+\$?(0x[0-9a-f]{1,7})", text):
        return [text, f".byte 0x68; .long {pushed[1]}"]
    text = re.sub(r"\+[er]iz\*\d|,%[er]iz,\d", "", text).replace("%st(0)", "%st")
    is_flexible = BRANCH.match(text) or _ZERO_OFFSET.search(text)
    return [text, f"{{disp8}} {text}", f"{{disp32}} {text}"] if is_flexible and "call" not in text else [text]


def lengthened(forms: Sequence[bytes], size: int) -> bytes | None:
    """An equal instruction of `size` bytes, for an encoding that the text does not reveal."""
    if size < len(forms[0]):
        return None
    if forms[0] == _NOPS[0]:
        return _NOPS[min(size, len(_NOPS)) - 1].rjust(size, b"\x66")
    # A redundant prefix, or a longer VEX or EVEX one, adds no more. A wider gap is a missing line.
    return (
        forms[0].rjust(size, _IGNORED_PREFIX) if size - len(forms[0]) <= 2 - (forms[0][0] != 0xC5) else None
    )
