"""Reads the listings of objdump, gdb and perf annotate as lines with an address, bytes and text."""

import re
from itertools import pairwise
from typing import NamedTuple

_FUNCTION = re.compile(
    r"[\s:│]*(?:\d+ +)?[0-9a-f]{8,16} <(?P<objdump>.+)>:\s*"
    r"|\s*Dump of assembler code for function (?P<gdb>.+):\s*"
)
_BYTES = r"(?:(?P<bytes>[0-9a-f]{8}|[0-9a-f]{2}(?: [0-9a-f]{2})*)(?:\s+(?=[a-z.(<{])|\s*$))?"
_GDB = re.compile(rf"\s*(?:=> )?\s*0x(?P<address>[0-9a-f]+)(?: <.*?>)?:\s+{_BYTES}(?P<text>.*)")
_SHARES = r"\s*(?P<share>(?:\d+[.,]\d\d%?\s+)*)"
_ARROWS = "[\\s│┌├└─→←↑↓╭╰|/\\\\>+-]*"
_ADDRESSED = re.compile(
    rf"{_SHARES}(?P<bar>[:│])?\s*(?P<address>[0-9a-f]{{1,16}}):{_ARROWS}{_BYTES}(?P<text>.*)"
)
_UNADDRESSED = re.compile(rf"{_SHARES}(?P<bar>│){_ARROWS}(?P<text>.*)")
_INSTRUCTION = re.compile(r"(?!(?:else|do|return|case|default)\b)[a-z][a-z0-9.]*(?:\s[^;=]*(?<![{;]))?")
_RELOCATION = re.compile(r"R_[A-Z0-9_]+\b")
_LONGEST_INSTRUCTION = 15


class Line(NamedTuple):
    number: int
    address: int | None
    code: bytes | None
    text: str


class Listed(NamedTuple):
    """A function, or a stretch of one."""

    name: str | None
    lines: list[Line]


def _code(digits: str | None) -> bytes | None:
    """Arm's listings give words, whose bytes lie the other way round."""
    return None if digits is None else bytes.fromhex(digits)[:: 1 if " " in digits else -1]


def _line(number: int, text: str) -> Line | None:
    if found := _GDB.fullmatch(text) or _ADDRESSED.fullmatch(text):
        line = Line(number, int(found["address"], 16), _code(found["bytes"]), found["text"].strip())
        return None if _RELOCATION.match(line.text) or not (line.text or line.code) else line
    found = _UNADDRESSED.fullmatch(text)
    # perf mixes in lines of source code, which never have a share of the samples.
    if found and (found["share"] or _INSTRUCTION.fullmatch(found["text"].partition("#")[0].strip())):
        return Line(number, None, None, found["text"].strip())
    return None


def is_listing(text: str) -> bool:
    """Assembly can have labels such as `1:`, so addresses alone count only if they are on every line."""
    lines = [line.rstrip() for line in text.split("\n") if line.strip() and not line.startswith("```")][:2000]
    addressed = list(filter(None, map(_ADDRESSED.fullmatch, lines)))
    if any(
        _FUNCTION.fullmatch(line) or _GDB.fullmatch(line) or _UNADDRESSED.fullmatch(line) for line in lines
    ):
        return True
    if any(
        each["bar"] or (each["bytes"] and each["text"] and each["bytes"] not in ("db", "dd"))
        for each in addressed
    ):
        return True
    steps = [
        int(later["address"], 16) - int(earlier["address"], 16) for earlier, later in pairwise(addressed)
    ]
    return (
        len(addressed) == len(lines) > 2
        and max(steps) > 1
        and all(0 < step <= _LONGEST_INSTRUCTION for step in steps)
    )


def read_listing(text: str) -> list[Listed]:
    functions = [Listed(None, [])]
    for number, written in enumerate(text.split("\n"), 1):
        lines = functions[-1].lines
        if header := _FUNCTION.fullmatch(written):
            functions.append(Listed(header["objdump"] or header["gdb"], []))
        elif (line := _line(number, written.rstrip())) is None:
            continue
        elif line.code and not line.text and lines and lines[-1].code and line.address == _end(lines[-1]):
            lines[-1] = lines[-1]._replace(code=lines[-1].code + line.code)  # A long instruction goes on.
        else:
            lines.append(line)
    return [function for function in functions if function.lines]


def _end(line: Line) -> int:
    return (line.address or 0) + len(line.code or b"")
