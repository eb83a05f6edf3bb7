"""Turns an instruction word into its mnemonic and operands.

Capstone gives the text and nothing else: its lists of what an instruction reads and writes are wrong for
comparisons, atomics and others. The syntax is regular enough that effects.py works those out instead.
"""

import re
import struct
import threading
from functools import lru_cache
from typing import NamedTuple

import capstone

from roofbench._code.aarch64.registers import FIRST_PREDICATE, FIRST_VECTOR, REGISTERS, WIDTHS
from roofbench._code.isa.interface import Decoded, Listing
from roofbench._code.isa.registers import NO_REGISTER

WORD_BYTES = 4

_REGISTER = re.compile(
    r"(?<![\w#.])(?:(?P<general>[xw](?:\d\d?|zr)|w?sp|fp|lr)|(?P<letter>[bhsdqvzp])(?P<number>\d\d?)"
    r"(?:\.(?P<lanes>\d*)(?P<element>[bhsdq]))?)\b"
)
_ADDRESS = re.compile(r"\[((?:[xz]\d|sp|fp|lr)[^\]]*)\](!?)(.*)")
_INTEGER = re.compile(r"#(-?(?:0x[0-9a-f]+|\d+))(?![\w.])")
_MODIFIER = re.compile(r"\b(lsl|lsr|asr|ror|[su]xt[bhwx])\b(?: #(\d+))?")
_LANE = re.compile(r"\[(?:0x)?[0-9a-f]+\]")
_RELATIVE = re.compile(r"adrp?|ldr(sw)?|prfm|bl?|bc?\.\w+|[ct]bn?z")
_MATRIX = re.compile(r"\bza|svcr")
_local = threading.local()


class Register(NamedTuple):
    number: int  # NO_REGISTER for the zero register
    size: int  # the bytes that it names; 0 if they depend on SVE's vector length
    element: int  # the bytes of one lane
    is_lane: bool = False

    @property
    def is_general(self) -> bool:
        return self.number < FIRST_VECTOR

    @property
    def is_vector(self) -> bool:
        return FIRST_VECTOR <= self.number < FIRST_PREDICATE


class Memory(NamedTuple):
    """The address in square brackets, and any update of its base register."""

    base: int
    index_register: int = NO_REGISTER
    extension: str = ""  # uxtw or sxtw if the index is a register's low half
    scale: int = 1
    offset: int = 0
    in_vector_lengths: bool = False  # the offset counts vectors, not bytes
    step: int | None = None  # a constant that pre- or post-indexing adds to the base register
    step_register: int = NO_REGISTER  # a register that post-indexing adds to it


class Statement(NamedTuple):
    mnemonic: str
    operands: str
    registers: tuple[Register, ...]  # outside the address
    memory: Memory | None
    immediate: int | None  # the first outside the address, shifted
    is_shifted: bool  # its last register is shifted or extended
    distance: int | None  # to an address that is relative to the instruction; for adrp, to its page
    is_scalable: bool  # it needs SVE
    uses_matrix: bool  # it needs SME


def words(code: bytes) -> tuple[int, ...]:
    """Ignores any bytes after the last whole word."""
    return struct.unpack_from(f"<{len(code) // WORD_BYTES}I", code)


def _integers(text: str) -> list[int]:
    return [int(number, 0) for number in _INTEGER.findall(text)]


def _register(found: re.Match[str], is_lane: bool = False) -> Register:
    if name := found["general"]:
        size = 4 if name[0] == "w" else 8
        return Register(NO_REGISTER if name.endswith("zr") else REGISTERS.parts[name][0], size, size)
    letter, number = found["letter"], int(found["number"])
    element = WIDTHS.get(found["element"] or letter, 1)
    size = 0 if letter in "zp" else element * int(found["lanes"] or 1)
    return Register((FIRST_PREDICATE if letter == "p" else FIRST_VECTOR) + number, size, element, is_lane)


def _memory(inside: str, mark: str, after: str) -> Memory:
    base, index = [*(_register(found).number for found in _REGISTER.finditer(inside)), NO_REGISTER][:2]
    modifier = _MODIFIER.search(inside)
    (offset,) = _integers(_MODIFIER.sub("", inside)) or [0]
    stride = _REGISTER.search(after)
    return Memory(
        base,
        index,
        modifier[1] if modifier and modifier[1] in ("uxtw", "sxtw") else "",
        1 << int(modifier[2] or 0) if modifier else 1,
        offset,
        "mul vl" in inside,
        offset if mark else next(iter(_integers(after)), None),
        _register(stride).number if stride else NO_REGISTER,
    )


@lru_cache(maxsize=32768)
def parse(word: int) -> Statement | None:
    """Returns None unless the word is an instruction."""
    if not hasattr(_local, "decoder"):  # Threads cannot share a Capstone handle.
        _local.decoder = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
    if not (decoded := list(_local.decoder.disasm_lite(word.to_bytes(WORD_BYTES, "little"), 0))):
        return None
    _, _, mnemonic, operands = decoded[0]
    # The brackets of SVE's adr hold no address, and those of a bulk copy hold several.
    address = None if mnemonic.startswith(("adr", "cpy", "set")) else _ADDRESS.search(operands)
    outside = operands[: address.start()] if address else operands
    # A lane index after a list applies to each register in the list.
    registers = tuple(
        _register(found, bool(_LANE.match(outside, found.end())) or "}[" in outside)
        for found in _REGISTER.finditer(outside)
    )
    modifier, integers = _MODIFIER.search(outside), _integers(_MODIFIER.sub("", outside))
    immediate = integers[0] << int(modifier[2] or 0 if modifier else 0) if integers else None
    distance = None
    if integers and not address and _RELATIVE.fullmatch(mnemonic):
        distance = (integers[-1] + 2**63) % 2**64 - 2**63
        operands = f"{operands.rpartition('#')[0]}.{distance:+#x}"
    return Statement(
        mnemonic,
        operands,
        registers,
        _memory(*address.groups()) if address else None,
        immediate,
        bool(modifier) and not integers,
        distance,
        word >> 25 & 15 == 2,
        mnemonic in ("smstart", "smstop") or bool(_MATRIX.search(operands)),
    )


def split(code: bytes) -> list[Statement | None]:
    return list(map(parse, words(code)))


def disassemble(decoded: Decoded[Statement | None]) -> Listing:
    listing = []
    for number, (word, statement) in enumerate(zip(words(decoded.code), decoded.instructions, strict=True)):
        text = f"{statement.mnemonic} {statement.operands}".rstrip() if statement else f".inst {word:#010x}"
        listing.append((number * WORD_BYTES, text))
    return listing
