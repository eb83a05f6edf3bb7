"""How assemblers and ELF files write x86-64 code."""

import re
import struct

from roofbench._code.isa.interface import Reference, Toolchain
from roofbench._code.x86 import dialects, listed

_REGISTER = re.compile(
    r"[re]?(?:[abcd]x|[sd]i|[sb]p)|[abcd][lh]|(?:[sd]i|[sb]p)l|r(?:[89]|1[0-5])[dwb]?|rip|[xyzt]?mm\d+|k[0-7]|st",
    re.IGNORECASE,
)
_PREFIXED_REGISTER = re.compile(rf"%(?:{_REGISTER.pattern}|[fg]s)\b", re.IGNORECASE)
_INTEL_OPERAND = re.compile(
    rf"\[|\bptr\b|(?<=\w)[ \t]+(?:{_REGISTER.pattern})\b|\bpush[ \t]+-?\d", re.IGNORECASE
)
_REGISTER_FIRST = re.compile(rf"\s*(?:\$\w+,\s*)?[%\[(*]*(?:{_REGISTER.pattern}|[dq]word)\b", re.IGNORECASE)
_STRING = re.compile(r'"(?:\\.|[^"\\\n])*"')
_BARE_INTEL_DIRECTIVE = re.compile(r"\.intel_syntax(?=[ \t]*(?:;|$))", re.MULTILINE)

# These are relocation types. Their names in the comments lack the prefix R_X86_64_.
_ABSOLUTE = {1, 10, 11}  # 64, 32, 32S
_RELATIVE = {2, 4, 24}  # PC32, PLT32, PC64
_THROUGH_TABLE = {9, 19, 20, 22, 41, 42}  # GOTPCREL, TLSGD, TLSLD, GOTTPOFF, GOTPCRELX, REX_GOTPCRELX
_THREAD_OFFSET = {21, 23}  # DTPOFF32, TPOFF32
_WIDE = {1, 24}


def _choose_syntax(statements: str, syntax: str | None) -> str:
    words = _STRING.sub("", statements)
    has_prefixes = bool(_PREFIXED_REGISTER.search(words))
    if not has_prefixes:
        # LLVM takes the bare directive to mean this, and GNU as would read each register as a symbol.
        statements = _BARE_INTEL_DIRECTIVE.sub(".intel_syntax noprefix", statements)
    if syntax == "intel" or (syntax is None and not has_prefixes and _INTEL_OPERAND.search(words)):
        statements = ".intel_syntax noprefix;" + statements
    return statements


def _relocate(code: bytearray, offset: int, reference: Reference) -> None:
    kind = reference.kind
    if kind in _ABSOLUTE:
        value = reference.target
    elif kind in _RELATIVE:
        value = reference.target - reference.place
    elif kind in _THROUGH_TABLE:
        value = reference.table_entry - reference.place
    elif kind in _THREAD_OFFSET:
        value = reference.addend - reference.thread_offset
    else:
        return
    form, bits = ("<Q", 64) if kind in _WIDE else ("<I", 32)
    struct.pack_into(form, code, offset, value % 2**bits)


TOOLCHAIN = Toolchain(
    assemblers={
        "as": ["--64"],
        "llvm-mc": ["-triple=x86_64-linux-gnu", "-filetype=obj", "-save-temp-labels"],
    },
    comment="#",
    hash_comment="#",
    choose_syntax=_choose_syntax,
    prefixed_register=_REGISTER,
    elf_machine="EM_X86_64",
    relocate=_relocate,
    bare_word_relocations=_ABSOLUTE,
    names_register=lambda operand: bool(_REGISTER_FIRST.match(operand)),
    markers=(bytes.fromhex("bb6f000000646790"), bytes.fromhex("bbde000000646790")),
    listed_branch=listed.BRANCH,
    listed_forms=listed.listed_forms,
    lengthened=listed.lengthened,
    has_semicolon_comments=dialects.has_semicolon_comments,
    translate=dialects.translate,
)
