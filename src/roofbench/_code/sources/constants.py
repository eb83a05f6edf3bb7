"""Moves data out of the code. Compiler Explorer hides the `.section` lines that kept them apart."""

import re
from collections import Counter

from roofbench._code.isa.native import native_isa

_LABEL = re.compile(r"[ \t]*(?:\.type \S+; )?([\w.$]+):")
_NUMBERS = "byte|short|value|hword|word|long|int|quad|xword|octa|[248]byte"
_NEVER_CODE = r"string\d*|ascii|asciz|base64|float|single|double|tfloat|zero"
_DATA = re.compile(rf"[ \t]*\.(?:{_NUMBERS}|(?P<never_code>{_NEVER_CODE}))\b")
_SECTION = re.compile(
    r"\.(?:(?P<code>text\b|(?:push)?section\s+\"?\.text|previous|popsection)|data\b|bss\b|(?:push)?section\b)"
)
_WORD = re.compile(r"[A-Za-z_.][\w.$]*")


def with_data_apart(text: str) -> str:
    """A label's numbers are data if an operand names the label; if only branches do, they are
    machine code."""
    lines, toolchain = text.split("\n"), native_isa().toolchain
    in_branches, in_operands = Counter[str](), Counter[str]()
    for statement in re.split(r"[\n;]", text):
        body = statement[label.end() :].strip() if (label := _LABEL.match(statement)) else statement.strip()
        if not body.startswith("."):
            (in_branches if toolchain.listed_branch.match(body) else in_operands).update(_WORD.findall(body))
    is_in_code, has_instructions, run = True, False, list[int]()

    def finish_run() -> None:
        labels = [found[1] for number in run if (found := _LABEL.match(lines[number]))]
        data = [(number, found) for number in run if (found := _DATA.match(_LABEL.sub("", lines[number], 1)))]
        is_named = any(in_operands[label] or re.match(r"\.LC", label) for label in labels)
        is_named &= not (toolchain.marks_data and has_instructions)  # Arm's literals must stay within reach.
        is_certain = any(found["never_code"] not in (None, "zero") for _, found in data)
        if data and (is_certain or (is_named and not any(in_branches[label] for label in labels))):
            lines[run[0]] = ".pushsection .rodata; .balign 64; " + re.sub(r"\.type \S+; ", "", lines[run[0]])
            lines[data[-1][0]] += "; .popsection"
        run.clear()

    for number, line in enumerate(lines):
        label = _LABEL.match(line)
        body = line[label.end() :] if label else line
        if label:
            finish_run()
        if section := [*_SECTION.finditer(body)]:
            finish_run()
            is_in_code = bool(section[-1]["code"]) or bool(re.search(r'"\w*x\w*"', body))
        elif is_in_code and ";" not in body and (_DATA.match(body) or (not body.strip() and (label or run))):
            run.append(number)
        else:
            finish_run()
            has_instructions |= bool(body.strip()) and not body.strip().startswith(".")
    finish_run()
    return "\n".join(lines)
