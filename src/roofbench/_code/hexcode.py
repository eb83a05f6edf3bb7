"""Converts a block that a user gives, as hex or as a buffer, to bytes."""

import re

from roofbench._base.status import NotTimeableError, Status
from roofbench._code.isa.native import native_isa
from roofbench._native import core

BlockLike = str | bytes | bytearray | memoryview

# Debuggers, C arrays and Python literals put these marks around bytes, as in 0x48, 0x0f and \x48\x0f.
_BYTE_MARKS = re.compile(r"(?:,?\s*\b0x|\\x)(?=[0-9a-f])|(?<=0x[0-9a-f]{2}),\s*$", re.IGNORECASE)
_SCIENTIFIC = re.compile(r"\d([.,]\d+)?e[+-]\d+", re.IGNORECASE)
LONGEST_TEXT = 8 * core.MAX_BLOCK_BYTES
_TOO_LONG = f"it is longer than {core.MAX_BLOCK_BYTES} bytes, the limit"


def _parse(text: str) -> bytes:
    if len(text) > LONGEST_TEXT:
        raise NotTimeableError(Status.REJECTED, _TOO_LONG)
    digits = " ".join(_BYTE_MARKS.sub(" ", text).split())
    try:
        return bytes.fromhex(digits)
    except ValueError:
        stray = re.search(r"[^0-9a-fA-F ]", digits)
        cause = f"it contains {stray[0]!r}" if stray else "a byte has only one digit"
        if _SCIENTIFIC.fullmatch(digits):
            cause = "a spreadsheet has made a number of it; import that column as text"
        raise NotTimeableError(Status.INVALID, f"not hex: {cause}") from None


def to_code(block: BlockLike) -> bytes:
    """Raises NotTimeableError for what is not hex, is empty, or is too long."""
    if isinstance(block, str):
        try:
            code = bytes.fromhex(block)
        except ValueError:
            code = _parse(block)
        if len(block) != 2 * len(code):
            native_isa().check_hex(block, code)
    elif isinstance(block, bytes | bytearray | memoryview):
        code = bytes(block)
    else:
        raise NotTimeableError(
            Status.INVALID, f"a block is a hex string or bytes, not {type(block).__name__}"
        )
    if not code:
        raise NotTimeableError(Status.INVALID, "the block is empty")
    if len(code) > core.MAX_BLOCK_BYTES:
        raise NotTimeableError(Status.REJECTED, _TOO_LONG)
    return code
