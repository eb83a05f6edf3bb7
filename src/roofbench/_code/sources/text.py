"""Prepares assembly for the assembler, keeping every statement on its own line number."""

import re
from typing import NamedTuple

from roofbench._base.errors import InputError
from roofbench._code.isa.native import native_isa

MARK_PREFIX = "__roofbench_line_"

_TOKENS = (
    r"""(?P<literal>"(?:\\.|[^"\\\n])*"|'\\?.'?)"""
    r"|/\*(?P<long>(?s:.*?))\*/|(?:{hash_comment}|//|{semicolon})(?P<short>.*)"
    r"|(?P<space>[^\S \t\n]|\u200b)|(?P<dropped>^[ \t]*(?:\.addrsig|```).*)"
)
_NOTE = re.compile(r"[\s#*;]*(LLVM-(?:MCA|EXEGESIS)-\S+|OSACA-(?:BEGIN|END))(.*)")
_PREPROCESSOR = re.compile(r'^[ \t]*#(?:include[ \t]*["<]|define[ \t]+\w|endif\b)', re.MULTILINE)
_C_CODE = re.compile(r"\)\s*\{|^\s*return\b.*;|^\s*(for|while) \(", re.MULTILINE)
_PREFIX_OR_DIRECTIVE = re.compile(r"\s*(?:[\w.$]+:\s*)*(?:rep\w*|lock|\..*)?\s*")
NOT_COMPILED = "is source code: compile it first, as with `cc -O2 -c`, and give the object file"


class Note(NamedTuple):
    """A comment meant for llvm-mca, OSACA or llvm-exegesis."""

    line: int
    keyword: str
    text: str
    mark: str  # the label that replaces it, if it bounds a region


def without_comments(text: str, name: str, *, semicolons_end_lines: bool) -> tuple[str, list[Note]]:
    """Assemblers disagree on comments, and some would renumber the lines. A leading `;` always starts one."""
    if found := _PREPROCESSOR.search(text):
        line = text.count("\n", 0, found.start()) + 1
        if _C_CODE.search(text):
            raise InputError(f"{name} {NOT_COMPILED}")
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
            keyword = note[1].replace("OSACA", "LLVM-MCA")
            notes.append(Note(line, keyword, note[2].strip(), f"{MARK_PREFIX}{line}_{len(notes)}"))
            replacement = f";{notes[-1].mark}: " if keyword.startswith("LLVM-MCA") else " "
        return replacement + "\n" * token[0].count("\n")

    semicolon = ";" if semicolons_end_lines else r"^[ \t]*;"
    tokens = _TOKENS.format(hash_comment=native_isa().toolchain.hash_comment, semicolon=semicolon)
    return re.sub(tokens, replace, text, flags=re.MULTILINE), notes


def doubtful_tails(statements: str) -> dict[int, str]:
    """What follows a `;` that may have been meant to start a comment, by line.

    A text of one line, or one that joins instructions as `a; b` throughout, leaves no doubt.
    """
    lines = {number: line for number, line in enumerate(statements.split("\n"), 1) if line.strip()}
    parts = {number: re.sub(r'"(?:\\.|[^"\\])*"', "", line).partition(";") for number, line in lines.items()}
    tails = {
        number: (head, tail.strip())
        for number, (head, _, tail) in parts.items()
        if tail.strip() and MARK_PREFIX not in tail and not _PREFIX_OR_DIRECTIVE.fullmatch(head)
    }
    is_habit = 2 * len(tails) >= len(lines) and not any(head[-1].isspace() for head, _ in tails.values())
    return {} if is_habit or len(lines) == 1 else {number: tail for number, (_, tail) in tails.items()}
