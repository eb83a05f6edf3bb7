"""Prepares assembly for the assembler, keeping every statement on its own line number."""

import re
from typing import NamedTuple

from roofbench._base.errors import InputError

MARK_PREFIX = "__roofbench_line_"
REGISTER = re.compile(
    r"[re]?(?:[abcd]x|[sd]i|[sb]p)|[abcd][lh]|(?:[sd]i|[sb]p)l|r(?:[89]|1[0-5])[dwb]?|rip|[xyzt]?mm\d+|k[0-7]|st",
    re.IGNORECASE,
)

_TOKENS = re.compile(
    r"""(?P<literal>"(?:\\.|[^"\\\n])*"|'\\?.'?)"""
    r"|/\*(?P<long>(?s:.*?))\*/|(?:#|//|^[ \t]*;(?=;*[ \t]))(?P<short>.*)"
    r"|(?P<space>[^\S \t\n]|\u200b)|(?P<llvm_only>^[ \t]*\.addrsig.*)",
    re.MULTILINE,
)
_NOTE = re.compile(r"[\s#*]*(LLVM-(?:MCA|EXEGESIS)-\S+)(.*)")
_PREPROCESSOR = re.compile(r'^[ \t]*#(?:include[ \t]*["<]|define[ \t]+\w|endif\b)', re.MULTILINE)
_PREFIXED_REGISTER = re.compile(rf"%(?:{REGISTER.pattern}|[fg]s)\b", re.IGNORECASE)
_INTEL_OPERAND = re.compile(
    rf"\[|\bptr\b|(?<=\w)[ \t]+(?:{REGISTER.pattern})\b|\bpush[ \t]+-?\d", re.IGNORECASE
)
_STRING = re.compile(r'"(?:\\.|[^"\\\n])*"')
_BARE_INTEL_DIRECTIVE = re.compile(r"\.intel_syntax(?=[ \t]*(?:;|$))", re.MULTILINE)


class Note(NamedTuple):
    """A comment meant for llvm-mca or llvm-exegesis."""

    line: int
    keyword: str
    text: str
    mark: str  # for llvm-mca's, the label that now stands in its place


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

    statements = _TOKENS.sub(replace, text) + "\n"
    words = _STRING.sub("", statements)
    has_prefixes = bool(_PREFIXED_REGISTER.search(words))
    if not has_prefixes:
        # LLVM takes the bare directive to mean this, and GNU as would read each register as a symbol.
        statements = _BARE_INTEL_DIRECTIVE.sub(".intel_syntax noprefix", statements)
    if syntax == "intel" or (syntax is None and not has_prefixes and _INTEL_OPERAND.search(words)):
        statements = ".intel_syntax noprefix;" + statements
    return statements, notes
