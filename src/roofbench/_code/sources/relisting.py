"""Turns a listing back into assembly that gives the bytes, at the alignment, that were listed."""

import io
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from roofbench._base.errors import InputError
from roofbench._code.isa.native import native_isa
from roofbench._code.sources.assembler import assemble_object
from roofbench._code.sources.elf import Elf
from roofbench._code.sources.listings import Line, Listed
from roofbench._code.sources.pieces import LINE_BYTES
from roofbench._code.sources.symbols import Names
from roofbench._code.sources.text import MARK_PREFIX

_LONGEST_INSTRUCTION = 15
_REMARK = re.compile(r"\s+(#\s|//|;).*")
_TARGET = re.compile(r"(?<=[\s,])(?:0x)?(?P<address>[0-9a-f]+)(?: <.*>)?$")


def _split_target(line: Line) -> tuple[str, int | None]:
    """The text up to the address that a branch goes to, and that address."""
    text = _REMARK.sub("", line.text)
    if not (branch := native_isa().toolchain.listed_branch.match(text)):
        return text, None
    if found := _TARGET.search(text):
        return text[: found.start()], int(found["address"], 16)
    # perf gives a callee's name alone. Where a call goes makes no difference.
    return (
        (f"{branch[0]} ", -1)
        if re.match(r"\s+[A-Za-z_][\w:<@.]*($|[(<+])", text[branch.end() :])
        and not native_isa().toolchain.names_register(text[branch.end() :])
        else (text, None)
    )


def _relative(line: Line) -> str:
    text, target = _split_target(line)
    assert line.address is not None
    return text if target is None else f"{text}.{0 if target < 0 else target - line.address:+d}"


def _encodings(
    lines: Sequence[Line], name: str, syntax: str | None, written: list[str]
) -> Iterator[list[bytes]]:
    """Assembles each line in every form that the disassembler would have printed alike."""
    toolchain = native_isa().toolchain
    statements = [""] * len(written)
    marks: dict[int, list[str]] = {}
    for line in lines:
        forms = toolchain.listed_forms(_relative(line))
        marks[line.number] = own = [f"{MARK_PREFIX}{line.number}_{at}" for at in range(len(forms) + 1)]
        statements[line.number - 1] = "".join(
            f"{mark}: {form}; " for mark, form in zip(own, [*forms, ""], strict=True)
        )
    text = toolchain.choose_syntax("\n".join(statements) + "\n", syntax)
    elf = Elf(io.BytesIO(assemble_object(text, name, written, Path())), name)
    symbols = {symbol.name: symbol for symbol in elf.symbols}
    for line in lines:
        own_symbols = [symbols[mark] for mark in marks[line.number]]
        yield [
            elf.code(start.section or 0, elf.address(start), end.value - start.value)
            for start, end in pairwise(own_symbols)
        ]


def _with_bytes(
    function: Listed, encodings: dict[int, list[bytes]], name: str
) -> Iterator[tuple[Line, bytes]]:
    """The next line's address gives an instruction's length, which picks among its encodings."""
    for line, following in zip(function.lines, [*function.lines[1:], None], strict=True):
        assert line.address is not None
        forms = [line.code] if line.code else encodings[line.number]
        size = (
            len(forms[0])
            if following is None or following.address is None
            else following.address - line.address
        )
        code = next((form for form in forms if len(form) == size), None)
        if code is None and not line.code and size <= _LONGEST_INSTRUCTION:
            code = native_isa().toolchain.lengthened(forms, size)
        if code is None:
            raise InputError(
                f"{name}:{line.number}: the next address does not follow this instruction, so lines are "
                f"missing "
                "or out of order. Paste one unbroken stretch, or give the binary"
            )
        yield line, code


def _by_labels(function: Listed, rank: int) -> Iterator[tuple[Line, str]]:
    """perf's browser gives addresses only where branches go."""
    known = {line.address for line in function.lines}
    for line in function.lines:
        text, target = _split_target(line)
        label = "" if line.address is None else f".Llisted{rank}_{line.address:x}: "
        goal = "" if target is None else f".Llisted{rank}_{target:x}" if target in known else "outside"
        yield line, label + native_isa().toolchain.listed_forms(text + goal)[0]


def as_assembly(functions: Sequence[Listed], text: str, name: str, syntax: str | None, names: Names) -> str:
    """Each statement stays on its line, so that messages quote the listing."""
    if not functions:
        raise InputError(f"{name} looks like a disassembler's listing, but holds no instructions")
    written = text.split("\n")
    addressed = [each for each in functions if all(line.address is not None for line in each.lines)]
    without_bytes = [line for function in addressed for line in function.lines if not line.code]
    numbers = (line.number for line in without_bytes)
    encodings = (
        dict(zip(numbers, _encodings(without_bytes, name, syntax, written), strict=True))
        if without_bytes
        else {}
    )
    statements = [""] * len(written)
    for rank, function in enumerate(functions):
        first, last = function.lines[0], function.lines[-1]
        offset = 0
        if all(line.address is not None for line in function.lines):
            offset = (first.address or 0) % LINE_BYTES
            for line, code in _with_bytes(function, encodings, name):
                statements[line.number - 1] = f".byte {','.join(map(str, code))}"
        else:
            for line, statement in _by_labels(function, rank):
                statements[line.number - 1] = statement
        # A writable section holds no constants, so code is never read as the data of a neighbour.
        start = f'.pushsection .listing.{rank},"awx"; .balign {LINE_BYTES}; .fill {offset}; '
        label = names.fresh(function.name or name)
        statements[first.number - 1] = (
            f"{start}.type {label},%function; {label}: {statements[first.number - 1]}"
        )
        statements[last.number - 1] += f"; .size {label},.-{label}; .popsection"
    return "\n".join(statements)
