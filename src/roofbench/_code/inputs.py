"""Opens what holds blocks: files of hex, assembly and ELF files, and assembly text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

from roofbench._base.errors import InputError
from roofbench._base.files import STANDARD_INPUT, StrPath
from roofbench._base.inputs import InputFile
from roofbench._code.sources.block import SourceBlock, Symbol, names_branch

if TYPE_CHECKING:
    from roofbench._code.sources.program import Program

_ASSEMBLY_SUFFIXES = (".s", ".asm")
_SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".cu", ".f", ".f90", ".rs", ".go", ".zig")
# A mnemonic and a register start the line, or follow a listing's figures. In a table they would follow
# a cell.
_ASSEMBLY_LINE = re.compile(
    r"^(?:[^\n,;\"#]*[:│][^\n,;\"#]*?[^\w,;\"#]|[ \t]*)"
    r"[a-z]\w{1,15}[ \t]+(?:%?(?:[re][a-ds][xip]|r\d\d?d?|[xyz]mm\d+)|[xwvdq]\d+)[,.]",
    re.MULTILINE,
)
_SNIFFED_LETTERS = 1 << 13
_BINARY_STARTS = (b"\x7fELF", b"!<arch>\n")


class Assembly(NamedTuple):
    text: str
    name: str = "asm"


class TypedPath(str):
    """A path exactly as the user typed it. `Path` would normalise it, and a plain `str` is hex."""

    def __fspath__(self) -> str:
        return str(self)


def open_file(path: StrPath) -> InputFile:
    return InputFile(path, standard_input_name=STANDARD_INPUT)


def holds_code(file: InputFile) -> bool:
    """Whether its name or its start says that it is assembly or a binary, and so not hex."""
    if file.name.lower().endswith(_ASSEMBLY_SUFFIXES) or is_source_code(file.name):
        return True
    return file.head.startswith(_BINARY_STARTS) or bool(
        _ASSEMBLY_LINE.search(file.head_text[:_SNIFFED_LETTERS])
    )


def is_source_code(name: str) -> bool:
    return name.lower().endswith(_SOURCE_SUFFIXES)


@contextmanager
def open_programs(inputs: Iterable[InputFile | Assembly], syntax: str | None) -> Iterator[list[Program]]:
    from roofbench._code.sources.program import from_text, open_program  # The ELF reader is slow to load.

    with ExitStack() as stack:
        yield [
            from_text(one.text, one.name, syntax)
            if isinstance(one, Assembly)
            else stack.enter_context(open_program(one.path, one.name, syntax))
            for one in inputs
        ]


def source_blocks(
    inputs: Sequence[InputFile | Assembly],
    symbol: str | Sequence[str] | None,
    syntax: str | None,
    take: str | Sequence[str] | None = None,
) -> list[list[SourceBlock]]:
    """The blocks of each input. Each symbol must be found in at least one of them."""
    from roofbench._code.sources.program import choose_functions

    names_file, branches = len(inputs) > 1, as_list(take or ())
    with open_programs(inputs, syntax) as programs:
        chosen = choose_functions(programs, as_list(symbol)) if symbol else [None] * len(programs)
        found = [
            [] if functions == [] else program.blocks(functions, names_file=names_file, take=branches)
            for program, functions in zip(programs, chosen, strict=True)
        ]
        if branches:
            usual = [each.blocks(own) for each, own in zip(programs, chosen, strict=True) if own != []]
            _check_taken(branches, [*chain(*found)], [*chain(*usual)])
        return found


def _check_taken(take: Sequence[str], blocks: list[SourceBlock], usual: list[SourceBlock]) -> None:
    known = [branch for block in blocks for branch in block.branches]
    unchanged = {(block.hex, block.branches) for block in usual}
    changed = [block for block in blocks if (block.hex, block.branches) not in unchanged]
    for choice in take:
        if not any(names_branch([choice], branch) for branch in known):
            hint = f"the loops have {', '.join(known[:12])}" if known else "no loop has a branch inside"
            raise InputError(f"{choice} is no conditional branch on a loop's path; {hint}")
        if not any(names_branch([choice], branch) for block in changed for branch in block.branches):
            raise InputError(f"the branch at {choice} leaves its loop, or leads into an inner one")


def find_symbols(
    inputs: Sequence[InputFile | Assembly], symbol: str | Sequence[str] | None, syntax: str | None
) -> list[tuple[str, Symbol]]:
    """The functions that `symbol` matches, or all of them, each after the name of its input."""
    from roofbench._code.sources.program import choose_functions

    with open_programs(inputs, syntax) as programs:
        chosen = (
            choose_functions(programs, as_list(symbol)) if symbol else [one.functions for one in programs]
        )
        return [
            (program.name, function.as_symbol())
            for program, functions in zip(programs, chosen, strict=True)
            for function in functions
        ]


def as_list(names: str | Sequence[str]) -> Sequence[str]:
    listed = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    return [f"{name:#x}" if isinstance(name, int) else str(name) for name in listed]
