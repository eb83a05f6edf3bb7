"""Prepares assembly for the assembler, keeping every statement on its own line number."""

import re
from typing import NamedTuple

from roofbench._base.errors import InputError
from roofbench._code.isa.native import native_isa

MARK_PREFIX = "__roofbench_line_"

_TOKENS = (
    r"""(?P<literal>"(?:\\.|[^"\\\n])*"|'\\?.'?)"""
    r"|/\*(?P<long>(?s:.*?))\*/|(?:{hash_comment}|//|^[ \t]*;(?=;*[ \t]))(?P<short>.*)"
    r"|(?P<space>[^\S \t\n]|\u200b)|(?P<llvm_only>^[ \t]*\.addrsig.*)"
)
_NOTE = re.compile(r"[\s#*]*(LLVM-(?:MCA|EXEGESIS)-\S+)(.*)")
_PREPROCESSOR = re.compile(r'^[ \t]*#(?:include[ \t]*["<]|define[ \t]+\w|endif\b)', re.MULTILINE)


class Note(NamedTuple):
    """A comment meant for llvm-mca or llvm-exegesis."""

    line: int
    keyword: str
    text: str
    mark: str  # the label that replaces it, if it is for llvm-mca


def prepare(text: str, name: str, syntax: str | None) -> tuple[str, list[Note]]:
    """Takes out comments, since assemblers disagree on them, and some would renumber the lines."""
    if found := _PREPROCESSOR.search(text):
        line = text.count("\n", 0, found.start()) + 1
        raise InputError(f"{name}:{line}: this needs the C preprocessor; give the output of `cc -E` instead")
    notes: list[Note] = []
    counted, line = 0, 1

    def replace(token: re.Match[str]) -> str:
        nonlocal counted, line
        if token["literal"]:
            return token[0]
        replacement = " "
        if note := _NOTE.match(token["long"] or token["short"] or ""):
            counted, line = token.start(), line + text.count("\n", counted, token.start())
            notes.append(Note(line, note[1], note[2].strip(), f"{MARK_PREFIX}{line}_{len(notes)}"))
            replacement = f";{notes[-1].mark}: " if note[1].startswith("LLVM-MCA") else " "
        return replacement + "\n" * token[0].count("\n")

    toolchain = native_isa().toolchain
    statements = re.sub(
        _TOKENS.format(hash_comment=toolchain.hash_comment), replace, text, flags=re.MULTILINE
    )
    return toolchain.choose_syntax(statements + "\n", syntax), notes
