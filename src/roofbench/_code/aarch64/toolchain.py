"""How assemblers and ELF files write AArch64 code."""

import re
import struct

from roofbench._base.errors import InputError
from roofbench._code.aarch64.relative import PAGE_BYTES, pages_between, with_distance, with_field
from roofbench._code.isa.interface import Reference, Toolchain

# LLVM ignores the features that it does not know, and knows `all` from release 15.
_FEATURES = "+all,+v8.6a,+fullfp16,+fp16fml,+aes,+sha2,+sha3,+sm4,+sve2,+f32mm,+f64mm,+mte,+rand,+mops"

# These are relocation types. Their names in the comments lack the prefix R_AARCH64_.
_LITERAL, _ABS64 = 273, 257  # LD_PREL_LO19
_RELATIVE = {_LITERAL, 274, 279, 280, 282, 283}  # ADR_PREL_LO21, TSTBR14, CONDBR19, JUMP26, CALL26
_PAGE = {275, 276}  # ADR_PREL_PG_HI21, and its _NC
# With the shift of the field's value: ADD_ABS_LO12_NC, and LDST8_ABS_LO12_NC to LDST128_ABS_LO12_NC.
_IN_PAGE = {277: 0, 278: 0, 284: 1, 285: 2, 286: 3, 299: 4}
_TABLE_LITERAL = 309  # GOT_LD_PREL19
_TABLE_PAGE = {311, 541, 562}  # ADR_GOT_PAGE, TLSIE_ADR_GOTTPREL_PAGE21, TLSDESC_ADR_PAGE21
# LD64_GOT_LO12_NC, LD64_GOTPAGE_LO15, TLSIE_LD64_GOTTPREL_LO12_NC, TLSDESC_LD64_LO12
_IN_TABLE_PAGE = {312, 313, 542, 563}
_THREAD_OFFSET = {549: 12, 550: 0, 551: 0}  # TLSLE_ADD_TPREL_HI12, _LO12 and _LO12_NC
_MOVES = {263: 0, 264: 0, 265: 16, 266: 16, 267: 32, 268: 32, 269: 48}  # MOVW_UABS_G0 to G3


def _choose_syntax(statements: str, syntax: str | None) -> str:
    if syntax:
        raise InputError(f"{syntax} syntax is x86-64's, and this host runs AArch64 code")
    return statements


def _relocate(code: bytearray, offset: int, reference: Reference) -> None:
    kind, place, target, entry, thread_offset, addend = reference
    (word,) = struct.unpack_from("<I", code, offset)
    if kind == _ABS64:
        struct.pack_into("<Q", code, offset, target % 2**64)
        return
    if kind in _RELATIVE or kind == _TABLE_LITERAL:
        word = with_distance(word, (entry if kind == _TABLE_LITERAL else target) - place)
    elif kind in _PAGE or kind in _TABLE_PAGE:
        word = with_distance(word, pages_between(place, target if kind in _PAGE else entry))
    elif kind in _IN_PAGE:
        word = with_field(word, 10, 12, target % PAGE_BYTES >> _IN_PAGE[kind])
    elif kind in _IN_TABLE_PAGE:
        word = with_field(word, 10, 12, entry % PAGE_BYTES >> 3)
    elif kind in _THREAD_OFFSET:
        word = with_field(word, 10, 12, thread_offset + addend >> _THREAD_OFFSET[kind])
    elif kind in _MOVES:
        word = with_field(word, 5, 16, target >> _MOVES[kind])
    struct.pack_into("<I", code, offset, word)


TOOLCHAIN = Toolchain(
    assemblers={
        "as": ["-march=all"],
        "llvm-mc": ["-triple=aarch64-linux-gnu", f"-mattr={_FEATURES}", "-filetype=obj", "-save-temp-labels"],
    },
    comment="//",
    # Anywhere else, `#` starts a constant.
    hash_comment=r"^[ \t]*#|#(?=[ \t]*LLVM-)",
    choose_syntax=_choose_syntax,
    prefixed_register=None,
    elf_machine="EM_AARCH64",
    relocate=_relocate,
    bare_word_relocations={_LITERAL},
    names_register=lambda operand: bool(re.match(r"\s*[xwbhsdqvz]\d", operand)),
    markers=(bytes.fromhex("e10d80d2d503201f"), bytes.fromhex("c11b80d2d503201f")),
    listed_branch=re.compile(r"(?:bl?|bc?\.\w+|b(?:eq|ne|[lg][te]|h[is]|l[os]|c[cs]|mi|pl)|[ct]bn?z)\b"),
    listed_forms=lambda text: [re.sub(r"^(adrp?\s.*|ldr\s[^[]*), (0x)?[0-9a-f]+ <.*>$", r"\1, .", text)],
    marks_data=True,
)
