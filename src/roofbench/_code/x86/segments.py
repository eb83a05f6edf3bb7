"""Rewrites a block's uses of gs to fs. The two cost the same, and the harness keeps its data behind gs."""

import re

import iced_x86 as iced
from iced_x86 import Mnemonic, Register

_FS_PREFIX, _GS_PREFIX = b"\x64", b"\x65"
_PREFIXES = b"\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3" + bytes(range(0x40, 0x50))
# This quick test never misses a use. It matches the prefix, segment moves, push, pop, lgs and rd/wrgsbase.
MAY_USE_GS = re.compile(rb"[\x65\x8c\x8e]|\x0f[\xa8\xa9\xb5\xae]")
_REGISTER_FIELD = 0x08  # gs is one more than fs in each ModRM or opcode byte below


def without_gs(encoding: bytes, instruction: iced.Instruction) -> bytes:
    """Returns the same instruction on fs. Its length does not change."""
    if not MAY_USE_GS.search(encoding):
        return encoding
    body = bytearray(encoding.lstrip(_PREFIXES))
    prefixes = encoding[: len(encoding) - len(body)].replace(_GS_PREFIX, _FS_PREFIX)
    mnemonic = instruction.mnemonic
    if mnemonic in (Mnemonic.RDGSBASE, Mnemonic.WRGSBASE):
        body[2] -= _REGISTER_FIELD
    elif mnemonic == Mnemonic.LGS:
        body[1] -= 1
    elif Register.GS in (instruction.op0_register, instruction.op1_register):  # mov, push and pop
        body[1] -= _REGISTER_FIELD
    return prefixes + bytes(body)
